/* The work of `hairpin blame`: it opens a run or a log, the environment and the models, and blames
 * each episode. It changes no run. */
#pragma once

#include "recipe/keys.h"

enum {
    HP_KEYS_OF_BLAME =
        HP_KEYS_BASE_MODEL | HP_KEYS_PLAY | HP_KEYS_EVALUATION | HP_KEYS_MACHINE | HP_KEYS_HOSTED
};

/* The command's options, which its help describes. A text that was left out is NULL. */
typedef struct {
    const char *source; /* a run or a log */
    GStrv overrides;    /* of those keys */
    const char *env, *pairs, *tools, *min_reward, *policy, *teacher;
    size_t step; /* 0 for the evaluation */
    size_t n_replays, n_mistakes, n_candidates;
    bool only_recovery;
} HpBlameRequest;

/* Returns the report that docs/runs.md describes, and sets whether its episodes are conversations.
 * Work that was cut short is still reported, since it has been paid for. */
json_t *hp_blame_request_run(const HpBlameRequest *request, bool *chats, GError **error);
/* Fails, saying why, if the report is of such work. */
bool hp_blame_check_whole(const json_t *report, GError **error);
