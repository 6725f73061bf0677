/* The recipes that come with hairpin, wherever it is installed. */
#pragma once

#include "recipe/entries.h"

/* Their names, such as "quickstart", sorted. */
GStrv hp_shipped_list(void);

/* Whether `name` is one of them, and no file has that path. */
bool hp_shipped_has(const char *name);

/* Adds the entries of the recipe at that path, or else of the shipped one of that name. A shipped
 * recipe's `env` gets the whole path of the examples that it names. */
bool hp_recipe_load(GPtrArray *entries, const char *name, GError **error);
