/* From entries to a recipe, and back to the settings that a run stores. */
#pragma once

#include "recipe/entries.h"
#include "recipe/keys.h"

/* Sets the `key=value` arguments, and refuses keys outside those groups. Then reads the files of
 * prose that entries name. */
bool hp_recipe_override(GPtrArray *entries, GStrv overrides, unsigned groups, GError **error);
/* Adds a run's settings of those groups, where there is no such entry yet. */
void hp_entries_inherit(GPtrArray *entries, const HpStore *store, unsigned groups);
/* Fails if the entries name a new place for a run's model, and either is a hosted one, whose
 * identity can't be checked. */
bool hp_recipe_check_moved_model(const GPtrArray *entries, const HpStore *store, GError **error);

/* ---- Reading ---- */

/* Fills a zeroed recipe with the defaults and then the entries, to which it keeps a reference. An
 * error names the entry's place. The recipe is to be cleared either way. */
bool hp_recipe_read(HpRecipe *recipe, GPtrArray *entries, GError **error);
void hp_recipe_clear(HpRecipe *recipe);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpRecipe, hp_recipe_clear)
/* Fails, naming the file at `path`, unless the recipe has all that training needs. */
bool hp_recipe_check(const HpRecipe *recipe, const char *path, GError **error);
/* A sentence for each entry that its stage's method has no key for. */
GStrv hp_recipe_list_ignored(const HpRecipe *recipe);

/* What hp_teacher_open takes for its critic; NULL for none. */
const char *hp_recipe_get_critic(const HpRecipe *recipe);

/* ---- Changing a recipe that has been read ---- */

/* Sets one key, as if the user had written it at `place`. A stage's method must be its first. */
bool hp_recipe_set(HpRecipe *recipe, const char *key, const char *text, const char *place,
                   GError **error);
/* The same, unless the key has been given. */
bool hp_recipe_suggest(HpRecipe *recipe, const char *key, const char *text, GError **error);
/* Each does the same for the key stages.STAGE.KEY. */
bool hp_recipe_set_in_stage(HpRecipe *recipe, size_t stage, const char *key, const char *text,
                            GError **error);
bool hp_recipe_suggest_in_stage(HpRecipe *recipe, size_t stage, const char *key, const char *text,
                                GError **error);
bool hp_recipe_gives_in_stage(const HpRecipe *recipe, size_t stage, const char *key);
/* Sets the keys of those groups that have not been given to a run's values. */
bool hp_recipe_inherit(HpRecipe *recipe, const HpStore *store, unsigned groups, GError **error);

/* ---- Storing ---- */

/* Each key that the recipe uses, with its text. Defaults are spelt out, so that a run doesn't
 * change when they do. Paths are made absolute, so that it can be used from any folder. */
json_t *hp_recipe_settings_new(const HpRecipe *recipe);
/* That form of one value. */
char *hp_value_absolute_dup(HpKeyType type, const char *text);

/* If the recipe names an adapter, sets the keys that follow from it (its rank and alpha, its whole
 * path, and its base unless there is a model). */
bool hp_recipe_adopt_adapter(HpRecipe *recipe, GError **error);
