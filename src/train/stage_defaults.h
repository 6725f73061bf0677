/* The defaults of a stage that depend on the rest of the recipe, or on what the driver has opened.
 * Each function sets those that the recipe leaves out, and a new run stores them like any other
 * key. */
#pragma once

#include "train/driver.h"

/* Those that follow from the recipe alone, which may decide what teachers are opened. */
bool hp_stage_defaults_from_recipe(HpRecipe *recipe, GError **error);
/* Reads the stages' logs, and then sets each stage's length, learning rate and validations. */
bool hp_stage_defaults_from_driver(HpDriver *driver, GError **error);
