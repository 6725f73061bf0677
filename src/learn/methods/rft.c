/* Each step plays a group of attempts at each task, and trains on those that won as sft would. */
#include "learn/methods/rft.h"

#include "learn/methods/grpo.h"

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    if (!hp_grpo_roll_out(context, false, result, error))
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_ROLLOUT);
    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_IMITATE);
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        for (size_t j = 0; j < episode->turns->len && hp_episode_get_last(episode)->success; j++)
            hp_batch_add(batch, episode->turns->pdata[j], 1);
    }
    if (hp_tally(episodes).successes == 0)
        hp_step_result_note(result, "nothing to imitate: none of the %u episodes succeeded",
                            episodes->len);
    return hp_batch_update(batch, result, error);
}

static double lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 2e-4;
}

const HpMethod hp_rft = {
    .name = "rft",
    .lr = lr,
    .n_steps = hp_grpo_n_steps,
    .step = step,
};
