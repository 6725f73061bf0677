/* What the rows of a blame report add up to. */
#pragma once

#include "base/json.h"

/* The keys of the report that sum up its rows. */
json_t *hp_blame_totals_new(const json_t *rows, bool chats);
