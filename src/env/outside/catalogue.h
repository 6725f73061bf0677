/* The tasks of an outside environment, and what its list of them says about it. */
#pragma once

#include "env/outside/outside.h"

/* Asks for each split, holds out from `train` those that are missing, and describes `env`. */
bool hp_outside_read_catalogue(HpEnv *env, HpOutside *outside, GError **error);
