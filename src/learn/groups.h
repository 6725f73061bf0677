/* Groups of attempts at each task, and the advantage of each attempt over its group. */
#pragma once

#include "learn/batch.h"
#include "learn/loss.h"

/* Draws the step's tasks, plays group_size attempts at each, and logs how they went. The result
 * then has a tree for each task, whose episodes are those attempts. keep_states makes it cheaper to
 * go back to their turns, as a method that branches or asks the expert does. */
bool hp_groups_play(const HpStepContext *context, size_t group_size, bool keep_states,
                    HpStepResult *result, GError **error);
/* The same with keep_states, and each attempt is followed up as soon as it ends. The attempt at
 * place p is of the result's tree p / group_size. The log leaves out what the follow-up adds. */
bool hp_groups_play_followed(const HpStepContext *context, size_t group_size, HpFollowUp follow_up,
                             HpStepResult *result, GError **error);
/* A new array that lends the attempts, less those that ended in an error and so have no reward. */
GPtrArray *hp_groups_list_unbroken(const GPtrArray *trees);

/* Adds every turn of those attempts to the batch, with `weight` times its episode's advantage (see
 * hp_group_advantages). Returns whether the rewards differed in any group. */
bool hp_groups_add_advantages(HpBatch *batch, HpScale scale, double weight, HpStepResult *result);

/* As hp_batch_update, and tells the user if equal rewards left nothing to train on. */
bool hp_groups_update(HpBatch *batch, bool rewards_differ, HpStepResult *result, GError **error);
