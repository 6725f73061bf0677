/* Finding the pivotal turns of episodes. */
#pragma once

#include "learn/method.h"

/* Chooses turns as the stage's `pivots` says, and sets the gold action of each that is pivotal.
 * Returns a new array that lends those turns: every episode's first before any second. */
GPtrArray *hp_pivots_find(const HpStepContext *context, const GPtrArray *episodes,
                          HpStepResult *result, GError **error);

/* Has the teacher review the episodes, and sets each one's lesson. Returns the HpReview of each. */
GArray *hp_review_for_lessons(const HpStepContext *context, const GPtrArray *episodes,
                              size_t max_candidates, HpStepResult *result, GError **error);

/* Whether the stage is the control in which hints say nothing about the task. */
bool hp_hints_are_shuffled(const HpStageSettings *settings);
/* The action to hint after `turn` where the teacher names `gold`: that, or in the control a random
 * admissible one, which is NULL if none are listed. */
const char *hp_hint_choose(const HpStageSettings *settings, const HpTurn *turn, const char *gold,
                           HpRandom random);
/* That for the state which a pivotal turn answered. It is the same at each call. */
const char *hp_hint_choose_at_pivot(const HpStageSettings *settings, const HpTurn *pivot);
