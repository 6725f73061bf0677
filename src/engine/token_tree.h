/* Sequences merged by common prefix. Nodes are numbered depth first, so a node's ancestors come
 * before it, and any range of nodes needs only one path of them from outside. */
#pragma once

#include "engine/head.h"
#include "engine/pass.h"

/* The nodes that one sequence adds: its positions from `start`, where it leaves the sequence before
 * it, to `end`. */
typedef struct {
    HpText text;
    size_t start, end, first_node;
} HpBranch;

/* A response token that its mask doesn't force, and the node that predicts it. */
typedef struct {
    size_t node, sequence, index;
} HpTargetToken;

typedef struct {
    const HpSequence *sequences;
    GArray *branches; /* HpBranch, in order of node */
    GArray *targets;  /* HpTargetToken, in order of node */
    size_t n_nodes;
} HpTokenTree;

/* A sequence is kept only as far as its last target needs. This also zeroes the sequences' logp,
 * and counts them in the engine's requested_tokens. */
HpTokenTree *hp_token_tree_new(HpEngine *engine, const HpSequence *sequences, size_t n);
/* The same as several trees. In none do more than most_forks positions of one path have a branch
 * that starts there and comes after the path's end, and none has more than most_nodes, which is at
 * least a whole context. What two trees share is in both. */
GPtrArray *hp_token_trees_new(HpEngine *engine, const HpSequence *sequences, size_t n,
                              size_t most_forks, size_t most_nodes);
void hp_token_tree_free(HpTokenTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTokenTree, hp_token_tree_free)

const HpBranch *hp_token_tree_branch(const HpTokenTree *tree, size_t node);
/* 0 past the last node. */
size_t hp_token_tree_depth(const HpTokenTree *tree, size_t node);
/* The node of the first target at or after `node`; n_nodes if there is none. */
size_t hp_token_tree_next_target(const HpTokenTree *tree, size_t node);
/* A new array of size_t: the sequence of each target in the nodes [first, end). */
GArray *hp_token_tree_list_sequences(const HpTokenTree *tree, size_t first, size_t end);

/* Appends an HpChoice, owned by its HpTargetToken, for each target of n nodes that lie in
 * consecutive rows. */
void hp_token_tree_add_choices(const HpTokenTree *tree, size_t first_node, size_t n,
                               size_t first_row, GArray *choices);
/* Writes the choices' log-probs to the sequences that want them. */
void hp_token_tree_report(const HpTokenTree *tree, const GArray *choices);
