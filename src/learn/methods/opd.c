/* A token's advantage is how much likelier the teacher finds it. Rewards play no part. */
#include "learn/methods/opd.h"

#include "learn/distil.h"
#include "learn/methods/grpo.h"
#include "learn/pivots.h"

#include <math.h>

static bool step(const HpStepContext *context, bool from_self, HpStepResult *result, GError **error)
{
    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_POLICY);
    if (!hp_grpo_play(context, from_self, 0, batch, result, error))
        return false;
    g_autoptr(GPtrArray) episodes = hp_grpo_list_trained(result->trees);
    g_autoptr(GArray) reviews =
        from_self ? hp_review_for_lessons(context, episodes, 1, result, error) : NULL;
    if (from_self && !reviews)
        return false;

    const HpAgent *scorer = from_self ? context->agent : context->teacher->voice;
    g_autoptr(HpGaps) gaps = hp_gaps_new(context->agent, scorer->engine);
    HpTerm term = {.weight = 1, .bound = INFINITY};
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (!from_self || episode->lesson)
            hp_gaps_add_episode(gaps, batch, episode, episode->lesson, &term);
    }
    if (from_self)
        hp_gaps_apply(gaps);
    else
        hp_gaps_apply_as(gaps, context->teacher);
    hp_step_result_add_mean(result, from_self ? "d_traj" : "d_opd", term.sum_d, term.n_replies);
    hp_step_result_add(result, "notes_unscored", term.n_unscored);
    if (term.n_unscored > 0 && term.n_replies == 0)
        hp_step_result_set_idle(result, "no reply fits the context in which it must be scored");
    else if (term.mass == 0)
        hp_step_result_set_idle(result, "%s",
                                from_self && term.n_replies == 0
                                    ? "the teacher gave no lesson"
                                    : "the teacher's log-probs equal the student's");
    return hp_batch_update(batch, result, error);
}

static bool opd_step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    return step(context, false, result, error);
}

static bool opsd_step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    return step(context, true, result, error);
}

static bool always(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return true;
}

static double opd_lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 3e-4;
}

const HpMethod hp_opd = {
    .name = "opd",
    .uses_teacher = true,
    .needs_scorer = always,
    .lr = opd_lr,
    .n_steps = hp_grpo_n_steps,
    .needs_reference = hp_grpo_needs_reference,
    .step = opd_step,
};

const HpMethod hp_opsd = {
    .name = "opsd",
    .uses_teacher = true,
    .lr = hp_grpo_lr,
    .n_steps = hp_grpo_n_steps,
    .needs_reference = hp_grpo_needs_reference,
    .step = opsd_step,
};
