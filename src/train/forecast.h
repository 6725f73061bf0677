/* What a recipe will take of the machine and of hosted models, and whether there is that much. */
#pragma once

#include "train/launch.h"

/* Probes the launch's driver in a scratch folder, as hp_driver_probe says. Unless that finds a
 * fault, it sets "estimate" to the run's "seconds", "hosted_tokens", "memory_bytes" and
 * "disk_bytes", with "at_least", and warns of what may not fit. */
bool hp_forecast(HpLaunch *launch, double seconds, json_t *report, GError **error);
