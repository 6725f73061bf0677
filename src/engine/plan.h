/* Fits an engine into its memory budget. */
#pragma once

#include "engine/state.h"

/* Sets engine->plan, giving up speed and then unasked-for context until it fits. */
bool hp_plan_choose(HpEngine *engine, GError **error);
