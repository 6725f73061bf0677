#include "learn/siblings.h"

#include "run/statistics.h"

/* Values are ratios of small counts, so a gap that equals theta must not pass by rounding. */
#define ROUNDING 1e-9

static bool is_known(const HpNode *node)
{
    return node->visits > 0 && !node->dropped;
}

static void add_children(const HpNode *parent, GArray *siblings)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        for (size_t j = i + 1; j < parent->children->len; j++) {
            HpSiblings two = {parent->children->pdata[i], parent->children->pdata[j]};
            if (is_known(two.winner) && is_known(two.loser))
                g_array_append_val(siblings, two);
        }
    }
}

GArray *hp_siblings_new(const GPtrArray *searches)
{
    GArray *siblings = g_array_new(FALSE, FALSE, sizeof(HpSiblings));
    for (size_t i = 0; i < searches->len; i++) {
        const HpSearch *search = searches->pdata[i];
        for (size_t j = 0; j < search->nodes->len; j++)
            add_children(search->nodes->pdata[j], siblings);
    }
    return siblings;
}

static int sign(double gap)
{
    return (gap > ROUNDING) - (gap < -ROUNDING);
}

HpAgreement hp_siblings_agreement(const GArray *siblings)
{
    HpAgreement agreement = {0};
    for (size_t i = 0; i < siblings->len; i++) {
        HpSiblings two = g_array_index(siblings, HpSiblings, i);
        int product =
            sign(two.winner->value - two.loser->value) * sign(two.winner->score - two.loser->score);
        agreement.n += product != 0;
        agreement.n_agreed += product > 0;
    }
    return agreement;
}

bool hp_agreement_beats_chance(HpAgreement agreement)
{
    return agreement.n > 0 && hp_estimate_rate(agreement.n_agreed, agreement.n).low > 0.5;
}

static double blend(const HpNode *node, double outcome, double alpha)
{
    return node->parent->ranked ? alpha * outcome + (1 - alpha) * node->score : outcome;
}

GArray *hp_siblings_prefer(const GArray *siblings, double alpha, double theta, bool trusted)
{
    GArray *preferred = g_array_new(FALSE, FALSE, sizeof(HpSiblings));
    for (size_t i = 0; i < siblings->len; i++) {
        HpSiblings two = g_array_index(siblings, HpSiblings, i);
        if (blend(two.winner, two.winner->value, alpha) < blend(two.loser, two.loser->value, alpha))
            two = (HpSiblings){two.loser, two.winner};
        double won = two.winner->value, lost = two.loser->ceiling;
        if (sign(blend(two.winner, won, alpha) - blend(two.loser, lost, alpha) - theta) > 0 &&
            (trusted || sign(won - lost) > 0))
            g_array_append_val(preferred, two);
    }
    return preferred;
}
