/* On-policy self-distillation: a token's advantage is how much likelier the student finds it when
 * it is shown the teacher's lesson from that episode. Rewards play no part. */
#include "learn/consult.h"
#include "learn/distil.h"
#include "learn/pivots.h"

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
    g_autoptr(GArray) reviews = hp_groups_play_reviewed(
        context, settings->group, (HpReviewSettings){.max_candidates = 1}, result, error);
    if (!reviews)
        return false;
    g_autoptr(HpBatch) batch = hp_batch_new_policy(context, settings->ppo);
    /* Every turn starts with no weight. */
    hp_groups_add_advantages(batch, HP_SCALE_NONE, 0, result);
    g_autoptr(GPtrArray) episodes = hp_groups_list_unbroken(result->trees);
    hp_reviews_take_lessons(reviews, episodes, result);

    g_autoptr(HpLogRatios) ratios = hp_log_ratios_new(context->agent, context->agent->engine);
    HpAdvantageTerm term = {.weight = 1, .bound = INFINITY};
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (episode->lesson)
            hp_log_ratios_add_episode(ratios, batch, episode, episode->lesson, &term);
    }
    hp_log_ratios_apply(ratios);

    hp_metric_add_mean(result, "d_traj", term.sum_d, term.n_replies);
    hp_metric_add(result, "notes_unscored", term.n_unscored);
    if (term.n_unscored > 0 && term.n_replies == 0)
        hp_step_result_set_idle(result, "no reply fits the context in which it must be scored");
    else if (term.n_replies == 0)
        hp_step_result_set_idle(result, "the teacher gave no lesson");
    else if (term.mass == 0)
        hp_step_result_set_idle(result, "the teacher's log-probs equal the student's");
    return hp_batch_update(batch, result, error);
}

static HpNeeds needs(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return (HpNeeds){.teacher = true, .reference = settings->ppo.kl_weight > 0};
}

const HpMethod hp_opsd = {.name = "opsd", .lr = 1e-4, .step = step, .keys = keys, .needs = needs};
