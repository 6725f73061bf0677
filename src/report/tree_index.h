/* What a run has played, tree by tree, found without reading a turn. */
#pragma once

#include "run/store.h"

/* All that one step or evaluation played on one task. Its rows in each table are consecutive. */
typedef struct {
    json_int_t first_episode, last_episode, first_turn, last_turn;
    int stage;
    size_t step;           /* counted from 1; 0 in an evaluation */
    unsigned task_hash;    /* the same in every run */
    const char *task_kind; /* interned; NULL if the store has none */
    size_t n_episodes;
    size_t n_tries, n_won; /* the policy's own episodes, played to an end */
    bool is_searched, has_pivot, was_cut_short;
    bool is_kept; /* for the report to set */
} HpStoredTree;

/* The HpStoredTree of the episodes up to that id, in order. It reads a little at a time, since a
 * writer can't commit during a read. */
GArray *hp_stored_trees_list(HpStore *store, json_int_t last_episode, GError **error);
