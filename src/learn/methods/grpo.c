/* GRPO (Shao et al., arXiv 2402.03300): each attempt at a task is weighed against the others. */
#include "learn/groups.h"

typedef struct {
    size_t group;
    bool normalise;
    const char *normalise_by;
    HpPpoSettings ppo;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_INCLUDE_KEYS(Settings, normalise, hp_normalise_key)},
    {HP_KEY(Settings, normalise_by), "deviation",
     "What normalise divides by: the deviation of the group's rewards, or their mean, which gives "
     "more weight to a task that is seldom won.",
     HP_CHOICES("deviation", "mean")},
    {HP_INCLUDE_KEYS(Settings, ppo, hp_ppo_keys)},
    {0},
};

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    if (!hp_groups_play(context, settings->group, false, result, error))
        return false;

    g_autoptr(HpBatch) batch = hp_batch_new_policy(context, settings->ppo);
    bool is_by_mean = settings->normalise && g_str_equal(settings->normalise_by, "mean");
    HpScale scale = is_by_mean ? HP_SCALE_MEAN : hp_scale_of(settings->normalise);
    bool rewards_differ = hp_groups_add_advantages(batch, scale, 1, result);
    return hp_groups_update(batch, rewards_differ, result, error);
}

static HpNeeds needs(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return (HpNeeds){.reference = settings->ppo.kl_weight > 0};
}

const HpMethod hp_grpo = {
    .name = "grpo",
    .purpose = "play each task several times, and learn from the better tries",
    .lr = 1e-4,
    .step = step,
    .keys = keys,
    .needs = needs,
};
