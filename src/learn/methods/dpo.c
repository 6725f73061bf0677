/* DPO (Rafailov et al., arXiv 2305.18290) between whole episodes, played or from a log. */
#include "learn/dataset.h"
#include "learn/groups.h"
#include "learn/preference.h"

typedef struct {
    size_t group;
    HpDpoSettings dpo;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_INCLUDE_KEYS(Settings, dpo, hp_dpo_keys)},
    {0},
};

/* ---- From the environment ---- */

/* Pairs the task's nth win with its nth loss. */
static void add_pairs(const HpTree *tree, GPtrArray *pairs)
{
    g_autoptr(GPtrArray) won = g_ptr_array_new();
    g_autoptr(GPtrArray) lost = g_ptr_array_new();
    for (size_t i = 0; i < tree->episodes->len; i++) {
        HpEpisode *episode = tree->episodes->pdata[i];
        if (episode->end != HP_END_ERROR && episode->turns->len > 0)
            g_ptr_array_add(hp_episode_get_last(episode)->success ? won : lost, episode);
    }
    for (size_t i = 0; i < MIN(won->len, lost->len); i++) {
        HpPair *pair = hp_pairs_add(pairs, tree->task);
        const HpEpisode *episodes[HP_N_SIDES] = {won->pdata[i], lost->pdata[i]};
        for (HpSide side = 0; side < HP_N_SIDES; side++)
            for (size_t j = 0; j < episodes[side]->turns->len; j++)
                hp_pair_add_turn(pair, side, episodes[side]->turns->pdata[j]);
        hp_turns_mark_pair(hp_episode_get_last(episodes[HP_CHOSEN]),
                           hp_episode_get_last(episodes[HP_REJECTED]));
    }
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    if (!hp_groups_play(context, settings->group, false, result, error))
        return false;
    g_autoptr(GPtrArray) pairs = hp_pairs_new();
    for (size_t i = 0; i < result->trees->len; i++)
        add_pairs(result->trees->pdata[i], pairs);
    if (pairs->len == 0)
        hp_step_result_note(result,
                            "no pairs: no task was both won and lost in its %zu attempt(s), and "
                            "%.0f%% of all episodes succeeded",
                            settings->group, 100 * hp_mean_get(result->success));
    return hp_preferences_learn(context, settings->dpo, pairs, NULL, result, error);
}

/* ---- From a log ---- */

/* A pair that outgrows the context on either side is left out. No policy sampled these pairs, so
 * their reference is the policy as the stage began. */
static GPtrArray *pairs_new(const HpStepContext *context, const GArray *examples, GPtrArray *trees)
{
    GPtrArray *pairs = hp_pairs_new();
    for (size_t i = 0; i < examples->len; i++) {
        HpPair *pair = hp_pairs_add(pairs, "");
        bool fits = true;
        for (HpSide side = 0; side < HP_N_SIDES; side++) {
            g_autoptr(GArray) turns =
                hp_example_script(&g_array_index(examples, HpExample, i), side, context->agent,
                                  hp_random_seed(0), trees);
            const HpTree *tree = trees->pdata[trees->len - 1];
            fits &= !((const HpEpisode *)tree->episodes->pdata[0])->error;
            for (size_t j = 0; j < turns->len; j++)
                hp_pair_add_turn(pair, side, g_array_index(turns, HpLoggedTurn, j).turn);
        }
        if (!fits)
            g_ptr_array_remove_index(pairs, pairs->len - 1);
    }
    hp_preferences_score_reference(context, pairs);
    return pairs;
}

static bool measure_held_out(const HpStepContext *context, HpMean *loss, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    g_autoptr(GArray) examples = hp_dataset_read_held_out(context->dataset, error);
    if (!examples)
        return false;
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(GPtrArray) pairs = pairs_new(context, examples, trees);
    *loss = (HpMean){hp_preferences_sum_loss(context, settings->dpo, pairs), pairs->len};
    return true;
}

static bool step_on_log(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    g_autoptr(GArray) examples = hp_dataset_draw(context, result, error);
    if (!examples)
        return false;
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(GPtrArray) pairs = pairs_new(context, examples, trees);
    hp_metric_add(result, "pairs", pairs->len);
    return hp_dataset_log_step(context, trees, pairs->len > 0, result, error) &&
           hp_preferences_train(context, settings->dpo, pairs, result, error) &&
           hp_dataset_log_final_loss(context, result, error);
}

static const HpDataMethod from_log = {HP_DATA_PREFERENCES, .needs_reference = true, step_on_log,
                                      measure_held_out};

const HpMethod hp_dpo = {
    .name = "dpo", .lr = 1e-4, .step = step, .keys = keys, .from_data = &from_log};
