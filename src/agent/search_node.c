/* UCB1 and running means. */
#include "agent/search_node.h"

#include <math.h>

static void node_free(void *data)
{
    HpNode *node = data;
    g_ptr_array_unref(node->children);
    g_free(node);
}

GPtrArray *hp_nodes_new(void)
{
    return g_ptr_array_new_with_free_func(node_free);
}

HpNode *hp_node_add(GPtrArray *nodes, HpNode *parent, HpTurn *turn)
{
    HpNode *node = g_new(HpNode, 1);
    *node = (HpNode){turn, parent, g_ptr_array_new(), nodes->len, .score = 0.5};
    g_ptr_array_add(nodes, node);
    if (parent)
        g_ptr_array_add(parent->children, node);
    return node;
}

static double upper_bound(const HpNode *child, double exploration)
{
    double bonus = sqrt(log((double)MAX(child->parent->visits, 1)) / (double)(1 + child->visits));
    return (child->visits ? child->value : child->score) + exploration * bonus;
}

/* Of equals, the one with fewer visits, and then the earlier. NULL if all are closed. */
static HpNode *best_child(const HpNode *node, double exploration)
{
    HpNode *best = NULL;
    double best_bound = 0;
    for (size_t i = 0; i < node->children->len; i++) {
        HpNode *child = node->children->pdata[i];
        if (child->closed)
            continue;
        double bound = upper_bound(child, exploration);
        if (!best || bound > best_bound || (bound == best_bound && child->visits < best->visits)) {
            best = child;
            best_bound = bound;
        }
    }
    return best;
}

HpNode *hp_node_select(HpNode *root, double exploration)
{
    HpNode *node = root->closed ? NULL : root;
    while (node && node->n_expansions)
        node = best_child(node, exploration);
    return node;
}

void hp_node_score(HpNode *const *children, const size_t *places, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        double n_beaten = 0;
        for (size_t j = 0; j < n; j++)
            n_beaten += j != i && places[i] == places[j] ? 0.5 : places[i] < places[j];
        children[i]->score = n_beaten / (double)(n - 1);
        children[i]->parent->ranked = true;
    }
}

void hp_node_back_up(HpNode *node, double outcome)
{
    /* In this form the mean of equal outcomes is exact, so rounding makes no preference. */
    for (; node; node = node->parent) {
        node->value += (outcome - node->value) / (double)++node->visits;
        node->ceiling = node->value;
    }
}

void hp_node_back_up_first(HpNode *node, double outcome)
{
    for (; node; node = node->parent) {
        if (node->visits++ == 0)
            node->value = node->ceiling = outcome;
        node->ceiling = fmax(node->ceiling, outcome);
    }
}

void hp_node_close(HpNode *node)
{
    node->closed = true;
    hp_node_close_if_spent(node->parent);
}

void hp_node_close_if_spent(HpNode *node)
{
    for (; node && node->n_expansions && !best_child(node, 0); node = node->parent)
        node->closed = true;
}
