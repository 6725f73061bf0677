/* A tree search on each of a step's tasks, as the source of pairs of sibling turns. */
#pragma once

#include "learn/siblings.h"
#include "learn/step.h"

typedef struct {
    GPtrArray *searches; /* HpSearch, one for each of the result's trees */
    GArray *siblings;    /* HpSiblings */
    bool solved_all;     /* there were tasks, and some try won each */
    /* The critic's word alone may make a pair: it is the expert, or its rankings in this step agree
     * with outcomes more often than chance would. */
    bool trusts_critic;
} HpStepSearch;

/* Draws the step's tasks, searches them, and logs what came of that. where_unsure is as in
 * HpSearchPlan. `found` is zeroed at first, and is to be cleared either way. */
bool hp_step_search(const HpStepContext *context, bool where_unsure, HpStepSearch *found,
                    HpStepResult *result, GError **error);
void hp_step_search_clear(HpStepSearch *found);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpStepSearch, hp_step_search_clear)
