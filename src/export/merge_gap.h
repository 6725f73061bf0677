/* How far a merged model is from the run: bf16 rounds part of an adapter away, and the run's own
 * base may have been quantised. */
#pragma once

#include "recipe/target.h"

/* Scores the last turn of a few of the stage's episodes under the run's weights and under the model
 * in the folder `merged`. Adds "mean_logprob_gap" and "max_logprob_gap", in nats for each token, to
 * `result`, unless no such turn is stored. */
bool hp_measure_merge_gap(const HpTarget *target, const char *merged, json_t *result,
                          GError **error);
