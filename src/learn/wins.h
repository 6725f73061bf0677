/* Won episodes, which a method that trains on pairs of single turns rehearses. Most pairs come from
 * a task's first turns, and training on those alone wears away what the policy knows of later ones.
 */
#pragma once

#include "learn/method.h"
#include "learn/pair.h"
#include "learn/shared_keys.h"

/* The last turn of the tree's shortest win; NULL if it has none. */
const HpTurn *hp_tree_find_win(const HpTree *tree);

/* Collective. A new array of HpPair with a chosen side alone: the shortest win of each tree, and
 * then this rank's share of `replay_wins` wins that earlier steps of the stage had to search for. A
 * win runs from the root, without the turns that the set `losers` holds or that only went in a
 * circle. Its weight is w_wins, and more the shorter it is. */
GPtrArray *hp_wins_new(const HpStepContext *context, HpWinsSettings settings,
                       const GPtrArray *trees, GHashTable *losers, GError **error);
