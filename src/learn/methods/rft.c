/* Rejection fine-tuning: plays a group of attempts at each task, and imitates those that won. */
#include "learn/groups.h"

typedef struct {
    size_t group;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {0},
};

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    if (!hp_groups_play(context, settings->group, false, result, error))
        return false;

    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_ROLLOUT);
    g_autoptr(HpBatch) batch = hp_batch_new_imitation(context);
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (hp_episode_get_last(episode)->success)
            hp_batch_add_episode(batch, episode, 1);
    }
    if (hp_tally(episodes).successes == 0)
        hp_step_result_note(result, "nothing to imitate: none of the %u episodes succeeded",
                            episodes->len);
    return hp_batch_update(batch, result, error);
}

const HpMethod hp_rft = {.name = "rft", .lr = 2e-4, .step = step, .keys = keys};
