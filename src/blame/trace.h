/* An episode that was played elsewhere, played again, with the distance to the goal at each turn.
 */
#pragma once

#include "agent/episode.h"
#include "base/json.h"

typedef struct {
    HpTree *tree;
    HpEpisode *episode;
    GArray *distances; /* int, by depth, as from hp_env_distance */
    /* The turns that set it back, by the distance where that is known. The first has its `gold`. */
    GPtrArray *pivots;

    /* What a log says of an episode that is not replayed. */
    bool has_outcome; /* its last turn's `success` is the log's, so that it needs no judge */
    struct {
        HpTurn *turn;                /* at which it parts from a won trial of its task; or NULL */
        char *won_action;            /* what that trial did there */
        size_t won_number, won_turn; /* that trial's line, and its turn */
        bool is_exact;               /* see HpDivergence */
    } divergence;
} HpTrace;

void hp_trace_free(HpTrace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTrace, hp_trace_free)

/* `script` has "task", "seed" and "turns". A turn has "text", "action" (or null) and, optionally,
 * an "observation" that must contain what the environment answers, spacing aside. `index` tells the
 * random streams of different traces apart. With a NULL `env` it is a chat that is taken at its
 * word: "start" is its first observation, and no turn lacks one. With "stored", those are a
 * run's own, and so may guide a replay: see hp_env_step_again. */
HpTrace *hp_trace_new(const HpEnv *env, const json_t *script, uint64_t seed, size_t index,
                      GError **error);

bool hp_trace_knows_distances(const HpTrace *trace);
int hp_trace_distance(const HpTrace *trace, const HpTurn *turn);

/* The action that leaves the fewest turns to go, as a new string. Among equals it is one of the
 * expert's, who needn't know what is hidden. NULL if there is no way to tell. */
char *hp_best_action_dup(HpTurn *after);
