/* Seeded tool calls with awkward arguments. */
#pragma once

#include "base/json.h"
#include "base/random.h"

/* A new list for "tool_calls", with ids. Each call is to a tool of its own, which is added to
 * `tools` with a schema that gives its arguments' types. Strings hold no text from `banned`, which
 * ends with NULL. */
json_t *hp_test_random_calls_new(HpRandom *random, size_t n_calls, const char *const *banned,
                                 json_t *tools);
/* What the strings of the syntax of that name can't hold, for `banned`. */
const char *const *hp_test_get_unspellable(const char *syntax);
