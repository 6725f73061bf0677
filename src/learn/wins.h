/* Won episodes, which a method that trains on pairs of single turns rehearses. */
#pragma once

#include "learn/pair.h"

/* Adds the shortest win among one task's episodes, if there is any, as a pair with a chosen side
 * alone. It runs from the root, without the turns that the set `losers` holds. */
void hp_wins_add_shortest(GPtrArray *wins, const GPtrArray *episodes, GHashTable *losers);
