/* What a teacher is asked, with room for its answers: advice, reviews and verdicts. */
#pragma once

#include "agent/episode.h"

/* The actions that a teacher would take at a state. They are its own words: see resolve.h. */
typedef struct {
    HpTurn *turn;
    char **actions;    /* best first; NULL if it gave no answer */
    bool failed;       /* the state could not be restored */
    HpEnvState *state; /* lent, if the asker has one at `turn`: the expert then opens no other */
} HpAdvice;

/* An empty array of HpAdvice that owns their actions. */
GArray *hp_advice_array_new(void);
/* The same, with a question about the state that each of the turns answered. */
GArray *hp_advice_array_new_before(const GPtrArray *turns);
/* A new array, ending with NULL, that lends those of the actions that resolve after `turn`. */
const char **hp_advice_resolve(char **named, const HpTurn *turn);
/* `named` is what `turn` should have done. The first that resolves becomes its gold action, unless
 * it has one or, without even_if_right, took one of them. Returns whether any resolves. */
bool hp_advice_mark(char **named, HpTurn *turn, bool even_if_right);

typedef struct {
    size_t max_candidates; /* turns that the teacher may name */
    bool names_earliest;   /* the earliest mistakes, and not the most decisive */
} HpReviewSettings;

/* The review itself, and a further question about each candidate. */
size_t hp_review_count_most_calls(HpReviewSettings settings);

typedef struct {
    const HpEpisode *episode;
    HpReviewSettings settings;
    char *lesson;       /* one short sentence, or NULL */
    GArray *candidates; /* HpAdvice: turns that may be mistakes, and what each should have done */
    bool failed;        /* the episode could not be reviewed */
    size_t n_misplaced; /* turns that the teacher named and the episode doesn't have */
} HpReview;

/* One with no answer yet. It owns memory, which an array of hp_questions_new frees. */
HpReview hp_review_new(const HpEpisode *episode, HpReviewSettings settings);
/* Adds a candidate, whose actions it takes. The first also gives the lesson, if there is none. */
void hp_review_add_take(HpReview *review, HpTurn *turn, char **actions);

typedef struct {
    const HpEpisode *episode;
    bool answered, won; /* no answer is not a loss */
    double score;       /* from 0 to 1 by a rubric, and else 1 for a win */
    char *reason;       /* for the score, or for there being no answer; may be NULL */
} HpVerdict;

typedef enum { HP_DUTY_REVIEW, HP_DUTY_ADVISE, HP_DUTY_RANK, HP_DUTY_JUDGE, HP_DUTY_SCORE } HpDuty;

/* For the duty to review, advise or judge: the size of its HpReview, HpAdvice or HpVerdict, and an
 * empty array that owns such questions. */
size_t hp_question_size(HpDuty duty);
GArray *hp_questions_new(HpDuty duty);
