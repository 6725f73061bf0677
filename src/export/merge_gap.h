/* How much of an adapter was rounded away when it was merged into bf16 weights. */
#pragma once

#include "recipe/target.h"

/* Scores the last turn of a few of the stage's episodes under the run's weights and under the model
 * in the folder `merged`. Adds "mean_logprob_gap" and "max_logprob_gap", in nats for each token, to
 * `result`, unless no such turn is stored. */
bool hp_measure_merge_gap(const HpTarget *target, const char *merged, json_t *result,
                          GError **error);
