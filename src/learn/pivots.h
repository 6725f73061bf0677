/* Finding the pivotal turns of episodes. */
#pragma once

#include "learn/method.h"

typedef struct {
    const char *source;    /* a value of pivotopd's key `pivots` */
    size_t max_candidates; /* turns that the teacher may name in an episode */
    bool needs_lessons;    /* review the episodes even where the source is "last" */
    GArray *reviews; /* lent: the HpReview of each episode, if the teacher has been asked already */
} HpPivotSettings;

/* Whether hp_pivots_find has the episodes reviewed, and how. */
bool hp_pivots_need_reviews(HpPivotSettings settings);
HpReviewSettings hp_pivots_review_settings(HpPivotSettings settings);

typedef struct {
    double n_named, n_resolved; /* the teacher's actions: all, and those that are allowed ones */
    double n_failed_reviews;
} HpPivotCounts;

/* Chooses turns, and sets the gold action of each that is pivotal. Returns a new array that lends
 * those turns: every episode's first before any second. */
GPtrArray *hp_pivots_find(const HpStepContext *context, HpPivotSettings settings,
                          const GPtrArray *episodes, HpPivotCounts *counts, HpStepResult *result,
                          GError **error);

/* Moves each review's lesson to its episode, and logs how many reviews were faulty. */
void hp_reviews_take_lessons(GArray *reviews, const GPtrArray *episodes, HpStepResult *result);

/* The action to hint after `turn` where the teacher names `gold`: that, or with is_shuffled, which
 * is a control, a random admissible one. That is NULL if none are listed. */
const char *hp_hint_choose(bool is_shuffled, const HpTurn *turn, const char *gold, HpRandom random);
/* That for the state which a pivotal turn answered. It is the same at each call. */
const char *hp_hint_choose_at_pivot(bool is_shuffled, const HpTurn *pivot);
