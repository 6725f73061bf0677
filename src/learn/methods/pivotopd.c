/* PivotOPD: GRPO, plus what the policy itself would do if it were given the teacher's hints, at the
 * turns where it went wrong and at those just after. */
#include "learn/methods/pivotopd.h"

#include "agent/prompt.h"
#include "learn/distil.h"
#include "learn/hint_practice.h"
#include "learn/methods/grpo.h"
#include "learn/obedience.h"
#include "learn/pivots.h"
#include "learn/recovery.h"

#include <math.h>

typedef struct {
    const HpStepContext *context;
    HpBatch *batch;
    HpGaps *own, *teachers; /* by who scores them; the second is NULL if the teacher doesn't */
    HpTerm prevention, lesson, recovery, distillation;
} Step;

static bool teacher_prevents(const HpStageSettings *settings)
{
    return settings->w_prev > 0 && g_str_equal(settings->scorer, "teacher");
}

static bool needs_scorer(const HpStageSettings *settings)
{
    return settings->w_opd > 0 || teacher_prevents(settings);
}

/* The sum of the absolute advantages, while they are still the group's alone. */
static double reward_mass(const HpBatch *batch, const GPtrArray *episodes)
{
    double mass = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        for (size_t j = 0; j < episode->turns->len; j++) {
            const HpSample *sample = hp_batch_get(batch, episode->turns->pdata[j]);
            for (size_t k = 0; k < sample->turn->reply->ids->len; k++)
                mass += hp_reply_chose(sample->turn->reply, k) ? fabsf(sample->weight[k]) : 0;
        }
    }
    return mass;
}

static void prevent(Step *step, const GPtrArray *pivots)
{
    const HpStepContext *context = step->context;
    for (size_t i = 0; i < pivots->len; i++) {
        const HpTurn *turn = pivots->pdata[i];
        const char *hint = hp_hint_choose_at_pivot(context->settings, turn);
        if (hint)
            hp_gaps_add_recorded(teacher_prevents(context->settings) ? step->teachers : step->own,
                                 hp_batch_get(step->batch, turn),
                                 hp_prompt_new_hinted(context->agent, turn->parent, hint),
                                 &step->prevention);
    }
}

static void teach_lessons(Step *step, const GPtrArray *episodes)
{
    const HpStepContext *context = step->context;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i], *source = episode;
        if (hp_hints_are_shuffled(context->settings)) {
            HpRandom random = hp_episode_random(episode, 0, "lesson");
            source = episodes->pdata[hp_random_below(&random, episodes->len)];
        }
        if (source->lesson)
            hp_gaps_add_episode(step->own, step->batch, episode, source->lesson, &step->lesson);
    }
}

static bool recovers(const HpStageSettings *settings)
{
    return settings->w_rec > 0 && settings->recovery_turns > 0;
}

static bool corrects(const HpStageSettings *settings)
{
    return settings->w_rec > 0 && settings->correct;
}

static bool samples_with_hints(const HpStageSettings *settings)
{
    return recovers(settings) || corrects(settings);
}

static bool needs_obedience(const HpStageSettings *settings)
{
    return (settings->w_prev > 0 && !teacher_prevents(settings)) || samples_with_hints(settings);
}

/* Takes the hinted turns, which are NULL if they could not be played. */
static bool imitate_take(Step *step, GPtrArray *played)
{
    g_autoptr(GPtrArray) turns = played;
    for (size_t i = 0; turns && i < turns->len; i++)
        hp_gaps_add_hinted(step->own, hp_batch_add(step->batch, turns->pdata[i], 0),
                           &step->recovery);
    return turns != NULL;
}

/* Nothing else trains on a hinted prompt, so the policy can forget how to obey, and D falls to 0.
 */
static void rehearse(const Step *step, const GPtrArray *episodes)
{
    const HpStepContext *context = step->context;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        for (size_t j = 0; j < episode->turns->len; j++)
            hp_obedience_add(context->agent, episode->turns->pdata[j], context->settings->rehearsal,
                             step->batch);
    }
    hp_obedience_add_for_chats(context->agent, context->settings->rehearsal, step->batch);
}

static void account(const Step *step, double rl_mass, HpStepResult *result)
{
    const HpTerm *prevention = &step->prevention, *lesson = &step->lesson;
    const HpTerm *recovery = &step->recovery, *distillation = &step->distillation;
    hp_step_result_add(result, "notes_unscored",
                       prevention->n_unscored + lesson->n_unscored + distillation->n_unscored);
    hp_step_result_add_mean(result, "d_opd", distillation->sum_d, distillation->n_replies);
    hp_step_result_add_mean(result, "d_prev", prevention->sum_d, prevention->n_replies);
    hp_step_result_add_mean(result, "d_traj", lesson->sum_d, lesson->n_replies);
    hp_step_result_add_mean(result, "d_rec", recovery->sum_d, recovery->n_replies);
    hp_step_result_add_mean(result, "hinted_prob", recovery->sum_noted_prob, recovery->n_followed);
    hp_step_result_add_mean(result, "unhinted_prob", recovery->sum_plain_prob,
                            recovery->n_followed);
    hp_step_result_add_mean(result, "hint_lift",
                            recovery->sum_noted_prob - recovery->sum_plain_prob,
                            recovery->n_followed);
    double mass = rl_mass + prevention->mass + lesson->mass + recovery->mass + distillation->mass;
    hp_step_result_add_mean(result, "share_rl", rl_mass, mass);
    hp_step_result_add_mean(result, "share_prev", prevention->mass, mass);
    hp_step_result_add_mean(result, "share_traj", lesson->mass, mass);
    hp_step_result_add_mean(result, "share_rec", recovery->mass, mass);
    if (distillation->weight > 0)
        hp_step_result_add_mean(result, "share_opd", distillation->mass, mass);
}

/* Any added text moves log-probs a little, so D is never quite 0. */
static bool ignores_hints(const Step *step, const HpStepResult *result)
{
    if (isnan(hp_step_result_get(result, "hints_followed")))
        return step->prevention.n_replies > 0 && !teacher_prevents(step->context->settings) &&
               hp_step_result_get(result, "d_prev") > -0.1;
    return hp_step_result_get(result, "hints_followed") < 0.5 &&
           !(hp_step_result_get(result, "hint_lift") >= 0.05);
}

/* Rehearsal gives an update even so, which would hide that the step teaches nothing. */
static void check_idle(const Step *step, double rl_mass, HpStepResult *result)
{
    if (rl_mass + step->lesson.mass + step->distillation.mass > 0)
        return;
    const char *rewards =
        step->context->settings->w_rl > 0 ? "in every group the rewards were equal, and " : "";
    if (ignores_hints(step, result))
        hp_step_result_set_idle(result,
                                "%sthe student ignores hints; teach it to obey with an sft stage "
                                "that has hinted above 0, or use pivotq, which needs none",
                                rewards);
    else if (step->prevention.mass + step->recovery.mass > 0)
        return;
    else if (hp_step_result_get(result, "resolved") == 0)
        hp_step_result_set_idle(result, "%snone of the teacher's actions is an allowed one",
                                rewards);
    else if (hp_step_result_get(result, "pivots") == 0)
        hp_step_result_set_idle(result, "%sthe teacher found no mistake (%.0f reviews failed)",
                                rewards, fmax(hp_step_result_get(result, "reviews_failed"), 0));
    else
        hp_step_result_set_idle(result, "%sno pivot gave a sample", rewards);
}

static bool take_step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const HpStageSettings *settings = context->settings;
    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_POLICY);
    if (!hp_grpo_play(context, true, settings->w_rl, batch, result, error))
        return false;
    g_autoptr(GPtrArray) episodes = hp_grpo_list_trained(result->trees);
    if (needs_obedience(settings) && settings->rehearsal > 0 &&
        hp_hint_practice_is_due(context, episodes, result))
        return hp_hint_practice(context, episodes, result, error);
    double rl_mass = reward_mass(batch, episodes);
    bool asks = settings->w_prev > 0 || settings->w_traj > 0 || samples_with_hints(settings);
    g_autoptr(GPtrArray) pivots =
        asks ? hp_pivots_find(context, episodes, result, error) : g_ptr_array_new();
    if (!pivots)
        return false;

    g_autoptr(HpGaps) own = hp_gaps_new(context->agent, context->agent->engine);
    g_autoptr(HpGaps) teachers = needs_scorer(settings)
                                     ? hp_gaps_new(context->agent, context->teacher->voice->engine)
                                     : NULL;
    Step step = {
        .context = context,
        .batch = batch,
        .own = own,
        .teachers = teachers,
        .prevention = {.weight = settings->w_prev, .bound = INFINITY},
        .lesson = {.weight = settings->w_traj, .bound = INFINITY},
        .recovery = {.weight = settings->w_rec, .bound = settings->d_clip},
        .distillation = {.weight = settings->w_opd, .bound = INFINITY},
    };
    for (size_t i = 0; settings->w_opd > 0 && i < episodes->len; i++)
        hp_gaps_add_episode(teachers, batch, episodes->pdata[i], NULL, &step.distillation);
    if (settings->w_prev > 0)
        prevent(&step, pivots);
    if (settings->w_traj > 0)
        teach_lessons(&step, episodes);
    if (recovers(settings) &&
        !imitate_take(&step, hp_pivots_recover(context, pivots, result, error)))
        return false;
    if (corrects(settings) &&
        !imitate_take(&step, hp_pivots_correct(context, pivots, result, error)))
        return false;
    hp_gaps_apply(own);
    if (teachers)
        hp_gaps_apply_as(teachers, context->teacher);
    if (needs_obedience(settings))
        rehearse(&step, episodes);
    account(&step, rl_mass, result);
    check_idle(&step, rl_mass, result);
    return hp_batch_update(batch, result, error);
}

/* Recoveries pull towards a target, as demonstrations do, and so bear a rate near theirs. Rewards
 * and prevention alone collapse a policy at that rate. */
static double lr(const HpStageSettings *settings)
{
    return samples_with_hints(settings) ? 6e-4 : hp_grpo_lr(settings);
}

const HpMethod hp_pivotopd = {
    .name = "pivotopd",
    .lr = lr,
    .branches = true,
    .gives_hints = true,
    .uses_teacher = true,
    .needs_scorer = needs_scorer,
    .n_steps = hp_grpo_n_steps,
    .needs_reference = hp_grpo_needs_reference,
    .step = take_step,
};
