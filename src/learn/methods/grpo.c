/* GRPO (Shao et al., arXiv 2402.03300): each attempt at a task is weighed against the others. */
#include "learn/groups.h"

typedef struct {
    size_t group;
    bool normalise;
    HpPpoSettings ppo;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_INCLUDE_KEYS(Settings, normalise, hp_normalise_key)},
    {HP_INCLUDE_KEYS(Settings, ppo, hp_ppo_keys)},
    {0},
};

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    if (!hp_groups_play(context, settings->group, false, result, error))
        return false;

    g_autoptr(HpBatch) batch = hp_batch_new_policy(context, settings->ppo);
    bool rewards_differ = hp_groups_add_advantages(batch, settings->normalise, 1, result);
    return hp_groups_update(batch, rewards_differ, result, error);
}

static HpNeeds needs(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return (HpNeeds){.reference = settings->ppo.kl_weight > 0};
}

const HpMethod hp_grpo = {.name = "grpo", .lr = 1e-4, .step = step, .keys = keys, .needs = needs};
