/* Two ways to judge a state: a scripted player that knows no more of a game's objects than its
 * observations have shown, and the true distance to a win. */
#pragma once

#include "env/home/rules.h"

/* Replaces the contents of `moves`, an array of HpHomeMove, with every admissible move that makes
 * progress as far as the player can tell, best first. There is always at least one. */
void hp_home_advise(const HpHomeGame *game, const HpHomeState *state, GArray *moves);

/* The fewest moves that win, knowing the whole state, or HP_DISTANCE_DEAD_END.
 * Lamps are taken to stay where they are, as none can be picked up in any ALFWorld room. */
int hp_home_distance(const HpHomeGame *game, const HpHomeState *state);
