/* Plays an environment that was made from fuzzed input, or is given fuzzed actions, and asserts the
 * contracts of env/env.h. */
#pragma once

#include "env/env.h"

/* A few turns of the first task of each split. `script` is NULL-terminated, and may be NULL. Where
 * it has no action, or "expert" or "any", one is taken from the environment's lists. */
void hp_fuzz_play(const HpEnv *env, char *const *script);

/* The same, if `spec` opens. If not, the error must contain `place`. */
bool hp_fuzz_open_and_play(const char *spec, const char *place);
