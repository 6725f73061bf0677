/* On-policy distillation: a token's advantage is how much likelier a second model finds it. Rewards
 * play no part. */
#include "learn/distil.h"
#include "learn/groups.h"

#include <math.h>

typedef struct {
    size_t group;
    HpPpoSettings ppo;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_INCLUDE_KEYS(Settings, ppo, hp_ppo_keys)},
    {0},
};

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    if (!hp_groups_play(context, settings->group, false, result, error))
        return false;
    g_autoptr(HpBatch) batch = hp_batch_new_policy(context, settings->ppo);
    /* Every turn starts with no weight. */
    hp_groups_add_advantages(batch, HP_SCALE_NONE, 0, result);
    g_autoptr(GPtrArray) episodes = hp_groups_list_unbroken(result->trees);

    g_autoptr(HpLogRatios) ratios =
        hp_log_ratios_new(context->agent, context->teacher->agent->engine);
    HpAdvantageTerm term = {.weight = 1, .bound = INFINITY};
    for (size_t i = 0; i < episodes->len; i++)
        hp_log_ratios_add_episode(ratios, batch, episodes->pdata[i], NULL, &term);
    hp_log_ratios_apply_as(ratios, context->teacher);

    hp_metric_add_mean(result, "d_opd", term.sum_d, term.n_replies);
    hp_metric_add(result, "notes_unscored", term.n_unscored);
    if (term.n_unscored > 0 && term.n_replies == 0)
        hp_step_result_set_idle(result, "no reply fits the context in which it must be scored");
    else if (term.mass == 0)
        hp_step_result_set_idle(result, "the teacher's log-probs equal the student's");
    return hp_batch_update(batch, result, error);
}

static HpNeeds needs(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return (HpNeeds){
        .teacher = true, .teacher_logprobs = true, .reference = settings->ppo.kl_weight > 0};
}

const HpMethod hp_opd = {.name = "opd", .lr = 3e-4, .step = step, .keys = keys, .needs = needs};
