/* Adds checkpoints to a run's store, removes those that are no longer needed, and finds the one
 * that a run can go on from. */
#pragma once

#include "run/policy.h"
#include "run/store.h"

/* Collective, and the first that a writer does. If the last checkpoint is damaged, the run goes
 * back to the latest that is whole and forgets what came after. The leader's *damage is then a new
 * string that says what was wrong, and else NULL. A hosted model's run has no weights to check. */
bool hp_store_recover(HpStore *store, bool has_weights, char **damage, GError **error);
/* Writes the policy's state, commits it with all that was added, and only then removes older
 * checkpoints. It keeps the one before, the best, and those of finished stages. */
bool hp_store_checkpoint(HpStore *store, const HpPolicy *policy, HpPosition position,
                         GError **error);
/* Removes what only a run that goes on needs: the checkpoint before the last, and any moments. */
bool hp_store_finish(HpStore *store, GError **error);
