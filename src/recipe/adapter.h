/* What the key `adapter` means for the other keys. */
#pragma once

#include "recipe/recipe.h"

/* If the recipe names an adapter, sets the keys that follow from it (its rank and alpha, its
 * whole path, and its base unless there is a model). */
bool hp_recipe_adopt_adapter(HpRecipe *recipe, GError **error);
