/* What is wrong with an environment or a recipe, before a long run finds out. Both reports have
 * lists of "faults", "warnings" and "notes". docs/reference.md describes the command. */
#pragma once

#include "train/launch.h"

/* Plays n_episodes of each split. */
json_t *hp_check_env_new(const char *spec, GStrv overrides, size_t n_episodes, GError **error);
/* The same for the recipe's environment. It then tries each stage for `seconds` at most, and
 * forecasts the run . */
json_t *hp_check_recipe_new(const char *path, GStrv overrides, size_t n_episodes, double seconds,
                            GError **error);

/* Probes the launch's driver in a scratch folder, as hp_driver_probe says. Unless that finds a
 * fault, it sets "estimate" to the run's "seconds", "hosted_tokens", "memory_bytes" and
 * "disk_bytes", with "at_least", and warns of what may not fit. */
bool hp_forecast(HpLaunch *launch, double seconds, json_t *report, GError **error);
