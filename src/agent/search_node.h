/* The nodes of a search and their arithmetic: selection, the critic's scores and backing up. */
#pragma once

#include "agent/episode.h"

typedef struct HpNode HpNode;

struct HpNode {
    HpTurn *turn;
    HpNode *parent;      /* NULL at the root */
    GPtrArray *children; /* HpNode, lent */
    size_t index;        /* among its search's nodes */
    size_t visits;       /* rollouts that passed through it */
    double value;        /* their mean outcome, or that of the first: see the two ways to back up */
    double ceiling;      /* the most that they show it may be worth */
    double score;        /* the critic's, from 0 to 1; 0.5 unless its parent is `ranked` */
    size_t n_expansions; /* times that proposals were made at it; UCB1 makes them once */
    bool ranked;         /* the critic has ordered its children */
    bool closed;         /* nothing is left to try below it */
    bool dropped;        /* an error cut it off, so it has no part in any preference */
};

/* An empty array that owns the nodes added to it. */
GPtrArray *hp_nodes_new(void);
/* Adds a node to `nodes` and, unless that is NULL, to `parent`. */
HpNode *hp_node_add(GPtrArray *nodes, HpNode *parent, HpTurn *turn);

/* Follows UCB1 down from the root, past closed nodes, to one that is not yet expanded. It is due a
 * rollout if it is an unvisited child, and else an expansion. NULL if the root is closed. */
HpNode *hp_node_select(HpNode *root, double exploration);

/* Scores the n children of one parent by their places, lower being better: rank i of n gets
 * (n - i) / (n - 1), and those that are tied share the mean of their ranks. */
void hp_node_score(HpNode *const *children, const size_t *places, size_t n);

/* Counts a rollout in the node and all its ancestors. The value and the ceiling are the mean. */
void hp_node_back_up(HpNode *node, double outcome);
/* The same, where later rollouts leave the policy's path on purpose, and so say nothing of what a
 * node is worth to the policy. The value stays the first outcome, and the ceiling is the highest.
 */
void hp_node_back_up_first(HpNode *node, double outcome);
/* Closes the node, and every expanded ancestor that this leaves with no open child. */
void hp_node_close(HpNode *node);
/* The same, but the node itself only if it is expanded and has no open child. */
void hp_node_close_if_spent(HpNode *node);
