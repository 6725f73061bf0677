/* All that a run has to show, read from its store. */
#pragma once

#include "run/store.h"

/* The plan, with "run", "finished", "before" (the first evaluation's summary), "start_validation",
 * "best" (the "stage" and "step" of hp_store_best_checkpoint), "weights" (those of
 * hp_store_chosen_checkpoint, with their "evaluation" and its "gain" over the first), "warnings"
 * (all of run/warnings.h) and "verdict" (run/verdict.h). Each of "stages" gains "history" (its
 * steps' records), "cost", "validations" (as hp_read_validations), "evaluation" and "gain" (over
 * the evaluation before it). What the run doesn't have is null. */
json_t *hp_run_summary_new(HpStore *store, GError **error);
