/* Stages for a recipe that names none, chosen by what the user has: logs, a teacher, an environment
 * that can branch, and a model that already wins sometimes. docs/training.md gives the rules. */
#pragma once

#include "recipe/recipe.h"
#include "train/pilot.h"

/* Collective. Adds the stages to the driver's recipe. Where there is an environment, it first plays
 * the pilot that it fills in. */
bool hp_planner_choose(HpDriver *driver, HpPilot *pilot, GError **error);

/* Says on standard error what the chosen stages are, and what they may cost. */
void hp_planner_announce(const HpDriver *driver, const HpPilot *pilot);
