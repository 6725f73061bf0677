/* A search that spends its tries where the policy was unsure. It plays a task once, and only if
 * that loses does it branch: at the turns where the policy gave most probability to other replies.
 */
#pragma once

#include "agent/search.h"

/* Adds the nodes that are due in this round to one of the arrays, or to neither if the search is
 * over. `n_left` is the tries that it may still make. The root is rolled out, as the first try. */
void hp_unsure_select(const HpSearch *search, size_t n_left, size_t max_children,
                      GPtrArray *to_expand, GPtrArray *to_roll_out);
