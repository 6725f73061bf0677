/* From entries to a recipe, and back to the settings that a run stores. */
#pragma once

#include "recipe/entries.h"
#include "recipe/options.h"

/* Sets the `key=value` arguments, and refuses keys outside those groups. Then reads the files of
 * text that entries name. */
bool hp_recipe_override(GPtrArray *entries, GStrv overrides, unsigned groups, GError **error);

/* Fills the recipe with the defaults and then the entries. An error names the entry's place. */
bool hp_recipe_read(HpRecipe *recipe, const GPtrArray *entries, GError **error);
/* Fails, naming the file at `path`, unless the recipe has all that training needs. */
bool hp_recipe_check(const HpRecipe *recipe, const char *path, GError **error);
/* A sentence for each entry that its stage's method doesn't read. */
GStrv hp_recipe_list_ignored(const HpRecipe *recipe, const GPtrArray *entries);

/* Each key that the recipe uses, with its text. Defaults are spelt out, so that a run doesn't
 * change when they do. */
json_t *hp_recipe_settings_new(const HpRecipe *recipe, const GPtrArray *entries);
/* Adds a run's settings of those groups, where there is no such entry yet. */
void hp_recipe_inherit(GPtrArray *entries, const HpStore *store, unsigned groups);
/* Fails if the entries name a new place for a run's model, and either is a hosted one, whose
 * identity can't be checked. */
bool hp_recipe_check_moved_model(const GPtrArray *entries, const HpStore *store, GError **error);
