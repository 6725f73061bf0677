/* Evaluations side by side: pooled over seeds, and paired by task with the first group. */
#pragma once

#include "base/json.h"

/* `entrants` is a list of one or more evaluations, each with its "outcomes" and:
 *   "name", "env", "split"
 *   "trained"   whether a seed of training had a part in it
 *   "settings"  keys and their text, to show
 *   "traits"    the keys and texts that entrants must share to be pooled, and "seed", which they
 *               must not. Without traits, it stands alone
 *   "training" and "cost", which are passed on
 * docs/runs.md describes the result. It fails unless all played the same tasks, and, without
 * `any_env`, in the same environment. */
json_t *hp_comparison_new(const json_t *entrants, bool any_env, GError **error);
