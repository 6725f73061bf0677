/* No policy sampled these pairs, so their reference is the policy as the stage began. */
#include "learn/methods/dpo_file.h"

#include "base/cluster.h"
#include "learn/dataset.h"
#include "learn/methods/dpo.h"
#include "learn/preference.h"

/* A pair that outgrows the context on either side is left out. */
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

static bool measure(const HpStepContext *context, HpStepResult *result, GError **error)
{
    g_autoptr(GArray) examples = hp_dataset_read_held_out(context->settings->dataset, error);
    if (!examples)
        return false;
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(GPtrArray) pairs = pairs_new(context, examples, trees);
    hp_step_result_add_mean(result, "held_out_loss", hp_preferences_sum_loss(context, pairs),
                            pairs->len);
    return true;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    g_autoptr(GArray) examples = hp_dataset_draw(context, result, error);
    if (!examples)
        return false;
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(GPtrArray) pairs = pairs_new(context, examples, trees);
    hp_step_result_add(result, "pairs", pairs->len);
    size_t n_before = 0, n_groups = hp_cluster_count(pairs->len, &n_before);
    for (size_t i = 0; i < pairs->len; i++)
        ((HpPair *)pairs->pdata[i])->group = n_before + i;
    return hp_dataset_account(context, trees, pairs->len == 0, result, error) &&
           hp_preferences_train(context, pairs, n_groups, NULL, result, error) &&
           (context->step + 1 < hp_dataset_n_steps(context->settings) ||
            measure(context, result, error));
}

static bool needs_reference(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return true;
}

const HpMethod hp_dpo_file = {
    .name = "dpo",
    .read_example = HP_DATA_PREFERENCES,
    .lr = hp_dpo_lr,
    .n_steps = hp_dataset_n_steps,
    .needs_reference = needs_reference,
    .measure_held_out = measure,
    .step = step,
};
