/* A blame report as text for people. */
#pragma once

#include "base/json.h"

/* Lists at most n_listed of the lost episodes, replayed ones first, and then the totals. */
void hp_print_blame(const json_t *report, bool chats, size_t n_listed);
