/* Teachers: they read what the student played and answer in text, so their vocabulary is their own.
 * Questions come in batches, so that a teacher can work on many at once. To add a kind, write its
 * HpTeacherOps and open it in factory.c. */
#pragma once

#include "agent/search.h"
#include "teacher/questions.h"

/* What a recipe tells teachers and judges. recipe/keys.c describes each field. A text may be NULL,
 * and one that was given as a file has been read by now. */
typedef struct {
    const char *judge, *rubric, *instructions;
    const char *rubric_file, *instructions_file;
    double pass_score;
} HpTeacherSettings;

/* Ends a message that says there is no teacher. */
#define HP_TEACHER_WAYS_OUT                                                                        \
    "set teacher=URL#MODEL, teacher=MODEL or teacher=RUN, or leave out stages to learn from "      \
    "rewards alone"

typedef struct HpTeacher HpTeacher;

/* Each fills in the answers to an array of questions. An error means that the teacher can't work at
 * all: trouble with one question only leaves that one unanswered. */
typedef struct {
    /* HpReview, each with its episode and no candidates yet */
    bool (*review)(const HpTeacher *teacher, GArray *reviews, GError **error);
    /* HpAdvice, for just after each one's turn */
    bool (*advise)(const HpTeacher *teacher, GArray *advice, GError **error);
    bool (*rank)(const HpTeacher *teacher, GArray *rankings, GError **error); /* HpRanking */
    /* HpVerdict: the `score` if the teacher has a rubric, and else `won` */
    bool (*judge)(const HpTeacher *teacher, GArray *verdicts, GError **error);
    bool is_expert; /* its word counts without having been checked against outcomes */
} HpTeacherOps;

struct HpTeacher {
    const HpTeacherOps *ops;
    char *name;
    const HpAgent *student;
    HpAgent *agent; /* of a local teacher: its model, held to the listed actions. Else NULL. */
    HpSortedVocab *vocab; /* the agent's, if its model had none */
    HpClient *client;     /* of a hosted one. Else NULL. */
    bool owns_client;
    HpTeacherSettings settings; /* zeroed in the expert */
    double error_rate;          /* see noise.h */
    /* A duty's name -> its "seconds" and "tokens", until it is cleared. All but "score" also have
     * "calls": the episodes and states that were asked about. */
    json_t *spent;
    /* Of reviews, advice and rankings in `spent`. Further questions go unanswered. */
    size_t max_calls;
};

HpTeacher *hp_teacher_new(const HpTeacherOps *ops, const char *name, const HpAgent *student);
void hp_teacher_free(HpTeacher *teacher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTeacher, hp_teacher_free)

/* The calls for one duty in a teacher's `spent`, or in a sum of those. */
size_t hp_duty_count_calls(const json_t *spent, HpDuty duty);

/* A reading of the clock, and of the tokens that a teacher has computed or been billed for. */
typedef struct {
    gint64 time_us;
    uint64_t n_tokens;
} HpUsage;

HpUsage hp_teacher_usage(const HpTeacher *teacher);
/* Adds what it has spent since `before` to a duty. */
void hp_teacher_charge(const HpTeacher *teacher, HpDuty duty, HpUsage before);

size_t hp_teacher_count_calls_left(const HpTeacher *teacher);
/* Counts as many of n calls as are left towards a duty, and returns that number. The
 * judge's have no limit. */
size_t hp_teacher_take_calls(const HpTeacher *teacher, HpDuty duty, size_t n);

/* Fills in the answers to an array of hp_questions_new. */
bool hp_teacher_answer(const HpTeacher *teacher, HpDuty duty, GArray *questions, GError **error);
/* Sets whichever of `won` and `score` the teacher's own answer lacks. */
void hp_verdict_complete(HpVerdict *verdict, const HpTeacher *teacher);

/* A new array with an HpReview of each episode. */
GArray *hp_teacher_review_with(const HpTeacher *teacher, const GPtrArray *episodes,
                               HpReviewSettings settings, GError **error);
/* The same, for the most decisive mistakes. */
GArray *hp_teacher_review(const HpTeacher *teacher, const GPtrArray *episodes,
                          size_t max_candidates, GError **error);
bool hp_teacher_advise(const HpTeacher *teacher, GArray *advice, GError **error);
bool hp_teacher_rank(const HpTeacher *teacher, GArray *rankings, GError **error);
/* A new array with an HpVerdict on each episode. Only the expert is told how it went. */
GArray *hp_teacher_judge(const HpTeacher *teacher, const GPtrArray *episodes, GError **error);

/* Fails, saying why, unless the teacher is a second model that can score the student's ids. */
bool hp_teacher_check_scores(const HpTeacher *teacher, GError **error);
