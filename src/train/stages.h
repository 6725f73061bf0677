/* Runs a recipe's stages in order, evaluates before and after each, and records all of it. It does
 * whatever the store doesn't hold yet, so starting and resuming are the same call. */
#pragma once

#include "train/driver.h"

/* The "stages" of a new run's plan. Their logs must be open. */
json_t *hp_driver_plan_stages_new(const HpDriver *driver, GError **error);

/* May be called once. */
bool hp_driver_run(HpDriver *driver, HpStore *store, HpRunCallbacks callbacks, GError **error);
