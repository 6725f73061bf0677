/* Predictions for SWE-bench's official harness. */
#pragma once

#include "run/store.h"

typedef struct {
    size_t n_lines;
    size_t n_empty;    /* of those, the ones with no patch */
    size_t n_left_out; /* episodes in which the environment broke */
} HpPredictionCounts;

/* {"instance_id", "model_name_or_path", "model_patch"} for each episode of a stage's evaluation.
 * The file appears whole or not at all, and never replaces one. */
bool hp_export_swebench(HpStore *store, int stage, const char *out, HpPredictionCounts *counts,
                        GError **error);
