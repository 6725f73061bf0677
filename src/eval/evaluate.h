/* The work of `hairpin eval`: a model or a run plays a split's tasks. Nothing is stored. */
#pragma once

#include "recipe/keys.h"

enum {
    HP_KEYS_OF_EVAL = HP_KEYS_BASE_MODEL | HP_KEYS_OWN_MODEL | HP_KEYS_PLAY | HP_KEYS_EVALUATION |
                      HP_KEYS_SEARCH | HP_KEYS_MACHINE | HP_KEYS_HOSTED
};

typedef struct {
    const char *target; /* as for hp_target_open */
    GStrv overrides;    /* of those keys */
    /* NULL or 0 leaves each of these three to the keys. */
    const char *env, *split;
    size_t n_tasks;
    size_t n_tries;    /* of each task; at least 1 */
    const char *judge; /* a teacher whose verdicts are checked against the environment; or NULL */
    bool searches;     /* then n_tries is 1, and there is no such judge */
    const char *selection; /* the search's: "unsure", "ucb", or NULL for what suits the model */
} HpEvalRequest;

/* Collective. Returns the evaluation's summary with its origin (result.h), as --json prints it. */
json_t *hp_eval_new(const HpEvalRequest *request, GError **error);
