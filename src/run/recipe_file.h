/* A run's settings as a recipe that `hairpin train` reads. */
#pragma once

#include "run/store.h"

/* `settings` is as in a store's plan: flat keys and their text. */
char *hp_settings_yaml_dup(const json_t *settings);

/* Writes the run's recipe.yaml, unless it has one. */
bool hp_store_write_recipe(const HpStore *store, GError **error);
