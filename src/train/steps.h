/* The loop over the steps of one stage. */
#pragma once

#include "learn/step.h"
#include "teacher/factory.h"
#include "train/driver.h"

/* Takes the stage's steps from `position` on, records them, saves checkpoints and validates. Of a
 * finished stage, only the last validation can be left. `reference` is as in HpStepContext. */
bool hp_driver_take_steps(HpDriver *driver, HpPosition position, const float *reference,
                          GError **error);

/* Collective: makes all of the result that of all ranks, but for its trees. */
void hp_step_result_merge(HpStepResult *result);
