/* What an environment's author should know before training on it. */
#pragma once

#include "base/json.h"
#include "env/env.h"

/* Runs the conformance suite with n_episodes in each split, and then plays more to see whether
 * there is anything to learn. The report has "faults" and "warnings", which are lists of sentences,
 * and "play": the "player", and the "episodes" that were played, "ended" and "won". */
json_t *hp_env_checkup_new(const HpEnv *env, size_t n_episodes, unsigned max_turns, uint64_t seed);

/* An object with the simplest value for each property that the JSON schema requires, and an action
 * that calls a tool's "function" with that. */
json_t *hp_simplest_object_new(const json_t *schema);
char *hp_simplest_call_dup(const json_t *function);

/* Plays short scripts several times each, for a few seconds at most, so that hp_env_divergence_dup
 * can tell. It does nothing unless the environment has effects and may be replayed. */
void hp_env_probe_seed(const HpEnv *env, unsigned max_turns, uint64_t seed);
