/* GiGPO (Feng et al., arXiv 2505.10978): GRPO, plus an advantage for each turn against the task's
 * other turns that answered the same observation. */
#include "learn/groups.h"
#include "learn/loss.h"

typedef struct {
    size_t group;
    bool normalise;
    HpPpoSettings ppo;
    double discount, w_turn;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_INCLUDE_KEYS(Settings, normalise, hp_normalise_key)},
    {HP_INCLUDE_KEYS(Settings, ppo, hp_ppo_keys)},
    {HP_INCLUDE_KEYS(Settings, discount, hp_discount_key)},
    {HP_KEY(Settings, w_turn), "1", "The weight of a turn's advantage beside its episode's.",
     .max = 1e3},
    {0},
};

/* The turns that answered one observation, and the discounted return from each. */
typedef struct {
    GPtrArray *turns;
    GArray *returns;
} Anchor;

static void anchor_free(void *data)
{
    Anchor *anchor = data;
    g_ptr_array_unref(anchor->turns);
    g_array_unref(anchor->returns);
    g_free(anchor);
}

static void add_episode(GHashTable *anchors, const HpEpisode *episode, double discount)
{
    double to_come = 0;
    for (size_t i = episode->turns->len; i-- > 0;) {
        HpTurn *turn = episode->turns->pdata[i];
        /* A turn holds the observation that followed it, so its parent has the one it answered. */
        Anchor *anchor = g_hash_table_lookup(anchors, turn->parent->observation);
        if (!anchor) {
            anchor = g_new(Anchor, 1);
            *anchor = (Anchor){g_ptr_array_new(), g_array_new(FALSE, FALSE, sizeof(double))};
            g_hash_table_insert(anchors, turn->parent->observation, anchor);
        }
        to_come = turn->reward + discount * to_come;
        g_ptr_array_add(anchor->turns, turn);
        g_array_append_val(anchor->returns, to_come);
    }
}

/* Adds each turn's own advantage to its weights in the batch, for one task. Returns the number of
 * turns whose anchor holds unequal returns. */
static size_t weigh_turns(const Settings *settings, const HpTree *tree, HpBatch *batch)
{
    g_autoptr(GHashTable) anchors =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, anchor_free);
    for (size_t i = 0; i < tree->episodes->len; i++) {
        const HpEpisode *episode = tree->episodes->pdata[i];
        if (episode->end != HP_END_ERROR)
            add_episode(anchors, episode, settings->discount);
    }
    size_t n_weighed = 0;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, anchors);
    for (void *value = NULL; g_hash_table_iter_next(&iter, NULL, &value);) {
        const Anchor *anchor = value;
        size_t n = anchor->turns->len;
        g_autofree double *advantages = g_new(double, n);
        if (hp_group_advantages((const double *)anchor->returns->data, n,
                                hp_scale_of(settings->normalise), advantages))
            n_weighed += n;
        for (size_t i = 0; i < n; i++) {
            HpSample *sample = hp_batch_get(batch, anchor->turns->pdata[i]);
            for (size_t j = 0; j < sample->turn->reply->ids->len; j++)
                sample->weight[j] += (float)(settings->w_turn * advantages[i]);
        }
    }
    return n_weighed;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    if (!hp_groups_play(context, settings->group, false, result, error))
        return false;

    g_autoptr(HpBatch) batch = hp_batch_new_policy(context, settings->ppo);
    bool rewards_differ =
        hp_groups_add_advantages(batch, hp_scale_of(settings->normalise), 1, result);
    size_t n_weighed = 0;
    for (size_t i = 0; i < result->trees->len; i++)
        n_weighed += weigh_turns(settings, result->trees->pdata[i], batch);
    g_autoptr(GPtrArray) episodes = hp_groups_list_unbroken(result->trees);
    hp_metric_add_mean(result, "compared_turns", (double)n_weighed,
                       (double)hp_tally(episodes).turns);

    return hp_groups_update(batch, rewards_differ, result, error);
}

static HpNeeds needs(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return (HpNeeds){.reference = settings->ppo.kl_weight > 0};
}

const HpMethod hp_gigpo = {.name = "gigpo", .lr = 1e-4, .step = step, .keys = keys, .needs = needs};
