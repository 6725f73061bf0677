/* Monte Carlo tree search over the episode tree. Many tasks are searched at once, and what is found
 * for each depends on its own random streams alone. */
#pragma once

#include "agent/rollout.h"
#include "agent/search_node.h"

typedef struct {
    const char *critic; /* "none", "teacher" for the recipe's, or as for hp_teacher_open */
    size_t proposals;   /* K, the replies that are sampled at a node; at least 2 */
    size_t rollouts;    /* episodes that are played on a task; at least 1 */
    size_t tokens;      /* a task's budget of tokens, in place of `rollouts`; 0 for none */
    size_t picks;       /* most times that a critic is asked for the best; 0 for no limit */
    double exploration; /* c in UCB1 */
    bool graded;        /* back up the episode's reward, not 1 for success */
    size_t live_tasks;  /* most tasks under way at once, at least 1 */
} HpSearchSettings;

/* The search of one task. Read-only for callers. */
typedef struct {
    HpTree *tree;
    GPtrArray *nodes;    /* HpNode, in the order they were made: the root first */
    GPtrArray *rollouts; /* HpEpisode, lent: the tries, in order, those that broke included */
    GPtrArray *dropped;  /* a message for each branch that was lost to an error */
    /* What it costs if no prefix is computed twice, and if every prompt is computed afresh. The
     * budget counts the first, since the engine's own count depends on its memory. */
    size_t n_tokens, n_afresh_tokens;
    GHashTable *prefixes; /* hashes of those that were counted; NULL once the search is over */
} HpSearch;

/* Counts a prompt and the reply that was written to it. Both hold HpToken. */
void hp_search_spend(HpSearch *search, const GArray *prompt, const GArray *reply);
/* Its try that succeeded, or else earned the most; the first of equals. A try that broke is given
 * only if there is no other. */
const HpEpisode *hp_search_get_best(const HpSearch *search);

/* A question for the critic: in what order do a node's children come? */
typedef struct {
    HpSearch *search;
    HpTurn *turn;          /* the node's */
    GPtrArray *candidates; /* HpTurn, at least two, shuffled; one of them may have no action */
    size_t max_picks;      /* if above 0, a critic that picks one by one may tie the rest */
    /* The answer: a place for each candidate, lower being better, and equal ones tied. */
    size_t *places;
    bool answered; /* without an answer, the places mean nothing */
} HpRanking;

/* `rank` answers an array of HpRanking. It fails only if it can't work at all. NULL for none. */
typedef struct {
    bool (*rank)(void *data, GArray *rankings, GError **error);
    void *data;
} HpRanker;

typedef struct {
    const HpSearchSettings *settings;
    HpRanker ranker;
    bool stop_at_success;
    bool where_unsure; /* choose nodes as search_unsure.h says, and not by UCB1 */
    bool best_of_n;    /* the baseline: no tree, and every try starts from the beginning */
    HpWatcher watcher;
} HpSearchPlan;

/* Searches each HpTree, which must have no episodes yet, at the agent's training temperature.
 * Returns an array that owns an HpSearch for each, and must not outlive the trees. Every search has
 * at least one try. NULL if it was cancelled, the ranker failed or the environment may not be
 * branched. */
GPtrArray *hp_search(const HpAgent *agent, const GPtrArray *trees, const HpSearchPlan *plan,
                     GError **error);
