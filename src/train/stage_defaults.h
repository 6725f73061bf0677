/* The defaults of a stage that depend on the rest of the recipe, or on what the driver has opened.
 * A new run stores them like any other key, so it doesn't change when they do. */
#pragma once

#include "recipe/recipe.h"
#include "train/driver.h"

/* Adds an entry for each such key that the recipe leaves out, and has the recipe and its driver
 * read them. The keys are those of a stage's length, its validations, its rate and its hinted
 * examples. */
bool hp_stage_defaults_add(HpRecipe *recipe, GPtrArray *entries, HpDriver *driver, GError **error);

/* Sets `stages.STAGE.KEY`, unless the entries have it. */
void hp_stage_suggest(GPtrArray *entries, size_t stage, const char *key, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
