/* What the key `adapter` means for the other keys. */
#pragma once

#include "recipe/recipe.h"

/* If the recipe names an adapter, sets the entries that follow from it (its rank and alpha, its
 * whole path, and its base unless there is a model) and reads the recipe again. */
bool hp_recipe_adopt_adapter(HpRecipe *recipe, GPtrArray *entries, GError **error);
