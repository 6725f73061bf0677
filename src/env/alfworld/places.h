/* General knowledge of where things are kept in ALFWorld's rooms. */
#pragma once

#include "env/home/game.h"

/* Sets where to look for a type of object, such as "appletype", from the game's receptacles alone.
 * `holders` are those that can contain the type. Within a type, the lowest number comes first. */
void hp_alfworld_guess_places(const HpHomeGame *game, const char *object_type, HpHomeSet holders,
                              HpHomePrior *prior);
