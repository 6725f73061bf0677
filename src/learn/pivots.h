/* Finding the pivotal turns of episodes. */
#pragma once

#include "learn/method.h"

typedef struct {
    const char *source;    /* a value of pivotopd's key `pivots` */
    size_t max_candidates; /* turns that the teacher may name in an episode */
    bool needs_lessons;    /* review the episodes even where the source is "last" */
} HpPivotSettings;

typedef struct {
    double n_named, n_resolved; /* the teacher's actions: all, and those that are allowed ones */
    double n_failed_reviews;
} HpPivotCounts;

/* Chooses turns, and sets the gold action of each that is pivotal. Returns a new array that lends
 * those turns: every episode's first before any second. */
GPtrArray *hp_pivots_find(const HpStepContext *context, HpPivotSettings settings,
                          const GPtrArray *episodes, HpPivotCounts *counts, HpStepResult *result,
                          GError **error);

/* Has the teacher review the episodes, and sets each one's lesson. Returns the HpReview of each. */
GArray *hp_review_for_lessons(const HpStepContext *context, const GPtrArray *episodes,
                              size_t max_candidates, HpStepResult *result, GError **error);

/* The action to hint after `turn` where the teacher names `gold`: that, or with is_shuffled, which
 * is a control, a random admissible one. That is NULL if none are listed. */
const char *hp_hint_choose(bool is_shuffled, const HpTurn *turn, const char *gold, HpRandom random);
/* That for the state which a pivotal turn answered. It is the same at each call. */
const char *hp_hint_choose_at_pivot(bool is_shuffled, const HpTurn *pivot);
