/* The keys style, max_turns, max_reply_tokens and steps can leave their value to the environment or
 * the method. A run's settings keep that wish, since it must still hold when the run plays another
 * environment. The rows of its plan's "stages" keep the values that it really used, so that a later
 * change of a default can't alter the run. */
#pragma once

#include "recipe/recipe.h"

/* The "agent" of such a row. */
json_t *hp_resolved_agent_new(const HpAgent *agent);
/* The recipe's settings, with the run's values in the place of those that it left open. A key that
 * the command line sets keeps that value. */
HpAgentSettings hp_resolved_agent_settings(const HpRecipe *recipe, const HpStore *store);
/* For a run that resumes: sets those, and the steps of each stage that left them open. */
void hp_resolved_restore(HpRecipe *recipe, const HpStore *store);
