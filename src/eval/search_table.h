/* An evaluation with search, as lines for a person. */
#pragma once

#include "base/json.h"

/* `evaluation` is hp_search_evaluation_new's. */
char *hp_search_table_new(const json_t *evaluation);
