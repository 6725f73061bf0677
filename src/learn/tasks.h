/* The tasks of a training step, and the account of how they went. */
#pragma once

#include "learn/method.h"

enum { HP_MAX_FAILING_STEPS = 3 }; /* in a row, before a run stops */

/* A new array with the entries at the positions [first, first + n) of the stage's endless list of
 * the numbers below n_items, which the seed shuffles anew for each pass. */
size_t *hp_indices_draw(const HpStepContext *context, size_t first, size_t n, size_t n_items);

/* Adds a tree to the result for each task of the train split that is drawn so, and is in this
 * rank's share. */
bool hp_tasks_draw(const HpStepContext *context, size_t first, size_t n, HpStepResult *result,
                   GError **error);

/* Logs how the episodes went. Then calls hp_tasks_check_trainable, in case errors or the context's
 * limit left none of them with a turn to learn from. */
bool hp_tasks_log_outcomes(const HpStepContext *context, const GPtrArray *episodes,
                           HpStepResult *result, GError **error);
/* Collective. A step is untrainable if no rank `has_work`. `cause` is then an episode at `place`
 * that tells why, or NULL on a rank with none. Fails at the third untrainable step in a row, or at
 * the last step of a stage that has had no other kind. */
bool hp_tasks_check_trainable(const HpStepContext *context, bool has_work, const HpEpisode *cause,
                              const char *place, HpStepResult *result, GError **error);

/* Collective. Why most of the trees' episodes broke, or most of their replays did, as a new string;
 * else NULL.
 */
char *hp_trees_failure_dup(const GPtrArray *trees);

/* One of the actions that are admissible after `turn`; NULL if they are not listed. */
const char *hp_random_action(const HpTurn *turn, HpRandom random);
