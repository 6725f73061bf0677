#include "agent/search_unsure.h"

#include <math.h>

/* Branches that are tried side by side. Of those that win, the latest is nearest to the mistake. */
enum { N_AT_ONCE = 3 };

/* A mistake spoils the turns after it, so each later turn is this much less worth a branch. */
#define PER_TURN 0.85
/* A branch at the root only starts again, and says little of where the first try went wrong. */
#define AT_ROOT 0.5
/* A node's priority is multiplied by this for each branch that it has had, and again if it is not
 * on the first try's path. */
#define PER_EXPANSION 0.25

static double reply_probability(const HpReply *reply)
{
    double logp = 0;
    for (size_t i = 0; i < reply->logp->len; i++)
        logp += g_array_index(reply->logp, float, i);
    return exp(logp);
}

static double priority(const HpSearch *search, const HpNode *node, size_t max_children)
{
    size_t n_listed = node->turn->actions ? g_strv_length(node->turn->actions) : SIZE_MAX;
    if (node->dropped || node->children->len == 0 || node->n_expansions + 1 >= max_children ||
        node->children->len >= MIN(max_children, n_listed))
        return 0;
    const HpTurn *taken = ((const HpNode *)node->children->pdata[0])->turn;
    size_t n_detours = node->n_expansions + (taken->episode != search->rollouts->pdata[0]);
    /* A floor on the priority, so that even a turn that the policy was sure of is tried in the
     * end. */
    return (1.001 - reply_probability(taken->reply)) * pow(PER_TURN, (double)node->turn->depth) *
           (node->parent ? 1 : AT_ROOT) * pow(PER_EXPANSION, (double)n_detours);
}

/* The child that the critic likes best, of those that are untried; the first of equals. */
static HpNode *untried_child(const HpNode *node)
{
    HpNode *best = NULL;
    for (size_t i = 0; i < node->children->len; i++) {
        HpNode *child = node->children->pdata[i];
        if (child->visits == 0 && !child->dropped && (!best || child->score > best->score))
            best = child;
    }
    return best;
}

static size_t count_tried(const HpNode *node)
{
    size_t n = 0;
    for (size_t i = 0; i < node->children->len; i++) {
        const HpNode *child = node->children->pdata[i];
        n += child->visits > 0 || child->dropped;
    }
    return n;
}

static bool is_solved(const HpSearch *search)
{
    for (size_t i = 0; i < search->rollouts->len; i++) {
        const HpEpisode *episode = search->rollouts->pdata[i];
        if (episode->end != HP_END_ERROR && hp_episode_get_last(episode)->success)
            return true;
    }
    return false;
}

void hp_unsure_select(const HpSearch *search, size_t n_left, size_t max_children,
                      GPtrArray *to_expand, GPtrArray *to_roll_out)
{
    const GPtrArray *nodes = search->nodes;
    if (search->rollouts->len == 0) {
        g_ptr_array_add(to_roll_out, nodes->pdata[0]);
        return;
    }
    /* Each expansion earns one try. */
    for (size_t i = 0; i < nodes->len && to_roll_out->len < n_left; i++) {
        const HpNode *node = nodes->pdata[i];
        if (count_tried(node) <= node->n_expansions && untried_child(node))
            g_ptr_array_add(to_roll_out, untried_child(node));
    }
    if (to_roll_out->len > 0 || is_solved(search))
        return;
    while (to_expand->len < MIN(N_AT_ONCE, n_left)) {
        HpNode *best = NULL;
        double highest = 0;
        for (size_t i = 0; i < nodes->len; i++) {
            double own = priority(search, nodes->pdata[i], max_children);
            if (own > highest && !g_ptr_array_find(to_expand, nodes->pdata[i], NULL)) {
                best = nodes->pdata[i];
                highest = own;
            }
        }
        if (!best)
            return;
        g_ptr_array_add(to_expand, best);
    }
}
