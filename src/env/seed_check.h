/* Looks for chance that the seed doesn't fix. It often shows only after a well-formed action, and
 * then only now and again, so a few replays of random play miss it. */
#pragma once

#include "env/env.h"

/* Plays short scripts several times each, for a few seconds at most, so that hp_env_divergence_dup
 * can tell. It does nothing unless the environment has effects and may be replayed. */
void hp_env_probe_seed(const HpEnv *env, unsigned max_turns, uint64_t seed);
