/* Validation: when it is due, and the comparison of the latest weights with those that the run has
 * accepted so far. It always follows a checkpoint, so the weights that it measures can be kept, and
 * a run that stops in the middle of one loses no step. */
#pragma once

#include "train/driver.h"

/* Whether there is anything to validate a stage by: tasks, or lines of its data that are held out.
 * The stage's data must be open. */
bool hp_validation_is_possible(const HpDriver *driver, size_t stage);
/* Fails, naming the key, if a stage asks for validations that can't be made. */
bool hp_validations_check(const HpDriver *driver, GError **error);

/* Collective: reads where the stage was last validated. */
bool hp_validations_load(HpDriver *driver, int stage, GError **error);
bool hp_validation_is_due(const HpDriver *driver, HpPosition position);

/* Collective. The engine holds the weights of the checkpoint at `position`, before and after.
 * `context` is that of the stage's steps, and NULL for the start. */
bool hp_validate(HpDriver *driver, HpPosition position, const HpStepContext *context,
                 GError **error);
