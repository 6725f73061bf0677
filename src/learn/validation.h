/* Validation during a stage: when it is due, and playing it. It always follows a checkpoint, so the
 * weights that it measures can be kept, and a run that stops in the middle of one loses no step. */
#pragma once

#include "learn/driver.h"

/* Turns each stage's HP_VALIDATIONS_AUTO into a number. The stages' data must be open. */
void hp_validations_plan(HpDriver *driver);
/* Samples the tasks, if a stage asks for a number of validations. */
bool hp_validations_open(HpDriver *driver, GError **error);

/* Collective: reads what the stage has computed so far, and where it was last validated. */
bool hp_validations_recall(HpDriver *driver, int stage, GError **error);
bool hp_validation_is_due(const HpDriver *driver, HpPosition position);
/* Collective. The engine holds the weights of the last checkpoint, which is at `position`. */
bool hp_validate(HpDriver *driver, HpPosition position, GError **error);
