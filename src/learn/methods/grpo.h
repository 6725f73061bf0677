/* GRPO, and the parts of it that other methods build on. */
#pragma once

#include "learn/batch.h"

extern const HpMethod hp_grpo;

double hp_grpo_lr(const HpStageSettings *settings);
size_t hp_grpo_n_steps(const HpStageSettings *settings);
bool hp_grpo_needs_reference(const HpStageSettings *settings);

/* Plays a group of attempts at each of the step's tasks, and adds their metrics. */
bool hp_grpo_roll_out(const HpStepContext *context, bool keep_states, HpStepResult *result,
                      GError **error);

/* Does that, and adds every turn to the batch with `weight` times its episode's advantage. An
 * episode that ended in an error has no reward to compare, so it is counted and left out. */
bool hp_grpo_play(const HpStepContext *context, bool keep_states, double weight, HpBatch *batch,
                  HpStepResult *result, GError **error);

/* A new array that lends the episodes whose turns that added. */
GPtrArray *hp_grpo_list_trained(const GPtrArray *trees);

/* As hp_batch_update, with a note if equal rewards left nothing to learn. */
bool hp_grpo_update(HpBatch *batch, HpStepResult *result, GError **error);
