/* Checks that an environment keeps the promises of env.h, by playing it. */
#pragma once

#include "base/random.h"
#include "env/env.h"

/* Checks the splits, then plays n_episodes in each standard one with a mix of expert, random and
 * senseless actions that `seed` fixes. Stops at the first fault. Its message names the task, the
 * turn and the broken promise. No action is repeated unless hp_env_check_branching allows it. */
bool hp_env_check(const HpEnv *env, size_t n_episodes, uint64_t seed, GError **error);

/* The same, but an outside environment with snapshots need not replay. If it doesn't, that and what
 * follows from it are added to `remarks` as strings. */
bool hp_env_check_leniently(const HpEnv *env, size_t n_episodes, uint64_t seed, GPtrArray *remarks,
                            GError **error);

/* An admissible action, or senseless text if there is no list. */
const char *hp_env_get_random_action(HpEnvState *state, HpRandom *random);
