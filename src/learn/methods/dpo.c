/* Each step plays a group of attempts at each task, and pairs its nth win with its nth loss. */
#include "learn/methods/dpo.h"

#include "learn/methods/dpo_file.h"
#include "learn/methods/grpo.h"
#include "learn/preference.h"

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
    if (!hp_grpo_roll_out(context, false, result, error))
        return false;
    g_autoptr(GPtrArray) pairs = hp_pairs_new();
    for (size_t i = 0; i < result->trees->len; i++)
        add_pairs(result->trees->pdata[i], pairs);
    if (pairs->len == 0)
        hp_step_result_note(result,
                            "no pairs: no task was both won and lost in its %zu attempt(s), and "
                            "%.0f%% of all episodes succeeded",
                            context->settings->group, 100 * hp_step_result_get(result, "success"));
    return hp_preferences_learn(context, pairs, NULL, result, error);
}

double hp_dpo_lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 1e-4;
}

const HpMethod hp_dpo = {
    .name = "dpo",
    .from_data = &hp_dpo_file,
    .lr = hp_dpo_lr,
    .n_steps = hp_grpo_n_steps,
    .step = step,
};
