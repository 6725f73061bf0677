/* All the memory that an engine takes under its plan. One walk over it serves to count it and to
 * allocate it, so the two can't disagree. Sizes are doubles, which no config can overflow. */
#pragma once

#include "engine/state.h"

double hp_memory_count(HpEngine *engine);
/* Also sets the plan's n_bytes. */
bool hp_memory_allocate(HpEngine *engine, GError **error);
