/* PivotOPD (He et al., arXiv 2609.40285): GRPO, plus what the policy itself would do if it were
 * given the teacher's hints, at the turns where it went wrong and at those just after. */
#include "agent/prompt.h"
#include "learn/consult.h"
#include "learn/distil.h"
#include "learn/hint_examples.h"
#include "learn/hint_practice.h"
#include "learn/pivots.h"
#include "learn/recovery.h"

#include <math.h>

/* ---- Keys ---- */

typedef struct {
    size_t group, candidates;
    bool normalise;
    HpPpoSettings ppo;
    const char *pivots, *scorer, *hints;
    size_t recovery_turns, max_recoveries;
    double w_rl, w_opd, w_prev, w_traj, w_rec, d_clip, rehearsal;
    bool correct;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_INCLUDE_KEYS(Settings, normalise, hp_normalise_key)},
    {HP_INCLUDE_KEYS(Settings, ppo, hp_ppo_keys)},
    {HP_INCLUDE_KEYS(Settings, candidates, hp_candidates_key)},
    {HP_KEY(Settings, pivots), "earliest",
     "Which turns get hints: the earliest mistakes that the teacher finds; those that it finds "
     "most decisive; as many at random, as a control; or the last of one lost episode in each "
     "group.",
     HP_CHOICES("earliest", "teacher", "random", "last")},
    {HP_KEY(Settings, recovery_turns), "8", "Hinted turns after a pivotal one.", .max = 1e4},
    {HP_KEY(Settings, max_recoveries), "64", "Pivotal turns that a step recovers from.",
     .max = 1e6},
    {HP_KEY(Settings, w_rl), "1", "The weight of the rewards' advantage.", .max = 1e3},
    {HP_KEY(Settings, w_opd), "0", "The weight of opd's advantage, on every turn.", .max = 1e3},
    {HP_KEY(Settings, scorer), "self", "Who scores a pivotal turn under its hint.",
     HP_CHOICES("self", "teacher")},
    {HP_KEY(Settings, w_prev), "0.1", "The weight of prevention, on pivotal turns.", .max = 1e3},
    {HP_KEY(Settings, w_traj), "0", "The weight of the teacher's lesson, on every turn.",
     .max = 1e3},
    {HP_KEY(Settings, w_rec), "3", "The weight of recovery.", .max = 1e3},
    {HP_KEY(Settings, correct), "false",
     "Also write each pivotal turn again under its hint, and train that as a recovery."},
    {HP_KEY(Settings, d_clip), "0.3", "The bound on a recovery token's log-ratio.", .max = 1e3},
    {HP_KEY(Settings, rehearsal), "0.03",
     "Examples that obey a random hint, on average for each turn played. Above 0, a student that "
     "doesn't obey yet is first taught to.",
     .max = 16},
    {HP_KEY(Settings, hints), "teacher",
     "Where hints come from; shuffled gives random actions, as a control.",
     HP_CHOICES("teacher", "shuffled")},
    {0},
};

static bool teacher_prevents(const Settings *settings)
{
    return settings->w_prev > 0 && g_str_equal(settings->scorer, "teacher");
}

static bool teacher_scores(const Settings *settings)
{
    return settings->w_opd > 0 || teacher_prevents(settings);
}

static bool recovers(const Settings *settings)
{
    return settings->w_rec > 0 && settings->recovery_turns > 0;
}

static bool corrects(const Settings *settings)
{
    return settings->w_rec > 0 && settings->correct;
}

static bool samples_with_hints(const Settings *settings)
{
    return recovers(settings) || corrects(settings);
}

static bool needs_hint_following(const Settings *settings)
{
    return (settings->w_prev > 0 && !teacher_prevents(settings)) || samples_with_hints(settings);
}

static bool shuffles_hints(const Settings *settings)
{
    return g_str_equal(settings->hints, "shuffled");
}

static bool rehearses(const Settings *settings)
{
    return needs_hint_following(settings) && settings->rehearsal > 0;
}

static bool needs_pivots(const Settings *settings)
{
    return settings->w_prev > 0 || settings->w_traj > 0 || samples_with_hints(settings);
}

static HpPivotSettings pivot_settings(const Settings *settings, GArray *reviews)
{
    return (HpPivotSettings){settings->pivots, settings->candidates, settings->w_traj > 0, reviews};
}

/* ---- The algorithm ---- */

/* One step under way. A token's advantage is the group's, plus the four terms. */
typedef struct {
    const HpStepContext *context;
    const Settings *settings;
    HpBatch *batch;
    GPtrArray *episodes;
    GArray *reviews;             /* of those, if they were asked for during play */
    HpLogRatios *own, *teachers; /* by who scores them; the second is NULL if the teacher doesn't */
    HpAdvantageTerm prevention, lesson, recovery, distillation;

    /* For the diagnostics alone. */
    double reward_mass;
    bool found_no_pivot;
    HpPivotCounts pivot_counts;
    HpMean hints_followed;
} Step;

static double sum_reward_mass(const Step *step);
static void diagnose(const Step *step, HpStepResult *result);

/* A new array that lends the pivotal turns. It is empty where no term needs them. */
static GPtrArray *find_pivots(Step *step, HpStepResult *result, GError **error)
{
    if (!needs_pivots(step->settings))
        return g_ptr_array_new();
    HpPivotSettings how = pivot_settings(step->settings, step->reviews);
    GPtrArray *pivots =
        hp_pivots_find(step->context, how, step->episodes, &step->pivot_counts, result, error);
    step->found_no_pivot = pivots && pivots->len == 0;
    return pivots;
}

/* Prevention: a pivotal turn is scored again, under a hint at the right action. */
static void prevent(Step *step, const GPtrArray *pivots)
{
    HpLogRatios *ratios = teacher_prevents(step->settings) ? step->teachers : step->own;
    for (size_t i = 0; i < pivots->len; i++) {
        const HpTurn *turn = pivots->pdata[i];
        const char *hint = hp_hint_choose_at_pivot(shuffles_hints(step->settings), turn);
        if (hint)
            hp_log_ratios_add_recorded(
                ratios, hp_batch_get(step->batch, turn),
                hp_prompt_new_hinted(step->context->agent, turn->parent, hint), &step->prevention);
    }
}

/* Every turn is scored again, under the teacher's lesson from its episode. */
static void teach_lessons(Step *step)
{
    const GPtrArray *episodes = step->episodes;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i], *source = episode;
        if (shuffles_hints(step->settings)) {
            HpRandom random = hp_episode_random(episode, 0, "lesson");
            source = episodes->pdata[hp_random_below(&random, episodes->len)];
        }
        if (source->lesson)
            hp_log_ratios_add_episode(step->own, step->batch, episode, source->lesson,
                                      &step->lesson);
    }
}

/* Adds hinted turns to the recovery term. It takes the array, which is NULL if they could not be
 * played. */
static bool imitate_take(Step *step, GPtrArray *played)
{
    g_autoptr(GPtrArray) turns = played;
    for (size_t i = 0; turns && i < turns->len; i++)
        hp_log_ratios_add_hinted(step->own, hp_batch_add(step->batch, turns->pdata[i], 0),
                                 &step->recovery);
    return turns != NULL;
}

/* Recovery: the policy plays on from each pivot with hints, and learns those turns without them. */
static bool recover(Step *step, const GPtrArray *pivots, HpStepResult *result, GError **error)
{
    const Settings *settings = step->settings;
    HpRecoverySettings how = {settings->recovery_turns, settings->max_recoveries,
                              shuffles_hints(settings)};
    if (recovers(settings) &&
        !imitate_take(step, hp_pivots_recover(step->context, how, pivots, &step->hints_followed,
                                              result, error)))
        return false;
    if (!corrects(settings))
        return true;
    return imitate_take(step, hp_pivots_correct(step->context, how, pivots, result, error));
}

/* Nothing else trains on a hinted prompt, so without this the policy can forget how to obey. */
static void rehearse(const Step *step)
{
    const HpAgent *agent = step->context->agent;
    for (size_t i = 0; i < step->episodes->len; i++) {
        const HpEpisode *episode = step->episodes->pdata[i];
        for (size_t j = 0; j < episode->turns->len; j++)
            hp_hint_examples_add(agent, episode->turns->pdata[j], step->settings->rehearsal,
                                 step->batch);
    }
    hp_hint_examples_add_for_chats(agent, step->settings->rehearsal, step->batch);
}

static bool add_terms(Step *step, HpStepResult *result, GError **error)
{
    const Settings *settings = step->settings;
    g_autoptr(GPtrArray) pivots = find_pivots(step, result, error);
    if (!pivots)
        return false;
    for (size_t i = 0; settings->w_opd > 0 && i < step->episodes->len; i++)
        hp_log_ratios_add_episode(step->teachers, step->batch, step->episodes->pdata[i], NULL,
                                  &step->distillation);
    if (settings->w_prev > 0)
        prevent(step, pivots);
    if (settings->w_traj > 0)
        teach_lessons(step);
    if (!recover(step, pivots, result, error))
        return false;

    hp_log_ratios_apply(step->own);
    if (step->teachers)
        hp_log_ratios_apply_as(step->teachers, step->context->teacher);
    return true;
}

/* The teacher reviews each attempt as it ends, unless the step may turn out to be practice, which
 * pays no teacher. *reviews is then left NULL. */
static bool play(const HpStepContext *context, const Settings *settings, GArray **reviews,
                 HpStepResult *result, GError **error)
{
    HpPivotSettings how = pivot_settings(settings, NULL);
    bool may_practise = rehearses(settings) && hp_hint_practice_may_be_due(context);
    if (may_practise || !needs_pivots(settings) || !hp_pivots_need_reviews(how))
        return hp_groups_play(context, settings->group, true, result, error);
    *reviews = hp_groups_play_reviewed(context, settings->group, hp_pivots_review_settings(how),
                                       result, error);
    return *reviews;
}

static bool take_step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    g_autoptr(GArray) reviews = NULL;
    if (!play(context, settings, &reviews, result, error))
        return false;
    g_autoptr(HpBatch) batch = hp_batch_new_policy(context, settings->ppo);
    hp_groups_add_advantages(batch, hp_scale_of(settings->normalise), settings->w_rl, result);

    g_autoptr(GPtrArray) episodes = hp_groups_list_unbroken(result->trees);
    if (rehearses(settings) && hp_hint_practice_is_due(context, episodes, result))
        return hp_hint_practice(context, episodes, result, error);

    g_autoptr(HpLogRatios) own = hp_log_ratios_new(context->agent, context->agent->engine);
    g_autoptr(HpLogRatios) teachers =
        teacher_scores(settings)
            ? hp_log_ratios_new(context->agent, context->teacher->agent->engine)
            : NULL;
    Step step = {context,
                 settings,
                 batch,
                 episodes,
                 reviews,
                 own,
                 teachers,
                 .prevention = {.weight = settings->w_prev, .bound = INFINITY},
                 .lesson = {.weight = settings->w_traj, .bound = INFINITY},
                 .recovery = {.weight = settings->w_rec, .bound = settings->d_clip},
                 .distillation = {.weight = settings->w_opd, .bound = INFINITY}};
    step.reward_mass = sum_reward_mass(&step);
    if (!add_terms(&step, result, error))
        return false;
    if (rehearses(settings))
        rehearse(&step);

    diagnose(&step, result);
    return hp_batch_update(batch, result, error);
}

static HpNeeds needs(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return (HpNeeds){.teacher = true,
                     .teacher_logprobs = teacher_scores(settings),
                     .reference = settings->ppo.kl_weight > 0,
                     .branching = true,
                     .hint_following = true};
}

/* Recoveries pull towards a target, as demonstrations do, and so bear a rate near theirs. Rewards
 * and prevention alone collapse a policy at that rate, so they get GRPO's. */
static double choose_lr(const HpStageSettings *stage)
{
    return samples_with_hints(hp_own_settings(stage)) ? 6e-4 : 1e-4;
}

/* At the higher rate, a policy soon forgets how to act without the constraint. */
static HpDefault choose_default(const HpStageSettings *stage, G_GNUC_UNUSED HpRecipeFacts facts)
{
    return samples_with_hints(hp_own_settings(stage)) ? (HpDefault){"w_allowed", "1"}
                                                      : (HpDefault){0};
}

const HpMethod hp_pivotopd = {
    .name = "pivotopd",
    .step = take_step,
    .keys = keys,
    HP_DEFAULTS({"updates", "2"}, {"group", "1"}),
    .needs = needs,
    .choose_lr = choose_lr,
    .choose_default = choose_default,
};

/* ---- Diagnostics, which change no weight ---- */

/* The sum of the absolute advantages, while they are still the group's alone. */
static double sum_reward_mass(const Step *step)
{
    double mass = 0;
    for (size_t i = 0; i < step->episodes->len; i++) {
        const HpEpisode *episode = step->episodes->pdata[i];
        for (size_t j = 0; j < episode->turns->len; j++) {
            const HpSample *sample = hp_batch_get(step->batch, episode->turns->pdata[j]);
            for (size_t k = 0; k < sample->turn->reply->ids->len; k++)
                mass += hp_reply_chose(sample->turn->reply, k) ? fabsf(sample->weight[k]) : 0;
        }
    }
    return mass;
}

static void log_terms(const Step *step, HpStepResult *result)
{
    const HpAdvantageTerm *prevention = &step->prevention, *lesson = &step->lesson;
    const HpAdvantageTerm *recovery = &step->recovery, *distillation = &step->distillation;
    hp_metric_add(result, "notes_unscored",
                  prevention->n_unscored + lesson->n_unscored + distillation->n_unscored);
    hp_metric_add_mean(result, "d_opd", distillation->sum_d, distillation->n_replies);
    hp_metric_add_mean(result, "d_prev", prevention->sum_d, prevention->n_replies);
    hp_metric_add_mean(result, "d_traj", lesson->sum_d, lesson->n_replies);
    hp_metric_add_mean(result, "d_rec", recovery->sum_d, recovery->n_replies);
    hp_metric_add_mean(result, "hinted_prob", recovery->sum_noted_prob, recovery->n_followed);
    hp_metric_add_mean(result, "unhinted_prob", recovery->sum_plain_prob, recovery->n_followed);
    hp_metric_add_mean(result, "hint_lift", recovery->sum_noted_prob - recovery->sum_plain_prob,
                       recovery->n_followed);
    double mass =
        step->reward_mass + prevention->mass + lesson->mass + recovery->mass + distillation->mass;
    hp_metric_add_mean(result, "share_rl", step->reward_mass, mass);
    hp_metric_add_mean(result, "share_prev", prevention->mass, mass);
    hp_metric_add_mean(result, "share_traj", lesson->mass, mass);
    hp_metric_add_mean(result, "share_rec", recovery->mass, mass);
    if (distillation->weight > 0)
        hp_metric_add_mean(result, "share_opd", distillation->mass, mass);
}

/* Any added text moves log-probs a little, so the log-ratio is never quite 0. */
static bool ignores_hints(const Step *step)
{
    const HpAdvantageTerm *prevention = &step->prevention, *recovery = &step->recovery;
    if (step->hints_followed.count == 0)
        return prevention->n_replies > 0 && !teacher_prevents(step->settings) &&
               prevention->sum_d / prevention->n_replies > -0.1;
    HpMean lift = {recovery->sum_noted_prob - recovery->sum_plain_prob, recovery->n_followed};
    return hp_mean_get(step->hints_followed) < 0.5 && !(hp_mean_get(lift) >= 0.05);
}

/* Tells the user if no term taught anything about the task. The number of updates can't show that,
 * since rehearsal always gives one. */
static void check_idle(const Step *step, HpStepResult *result)
{
    if (step->reward_mass + step->lesson.mass + step->distillation.mass > 0)
        return;
    const char *rewards =
        step->settings->w_rl > 0 ? "in every group the rewards were equal, and " : "";
    if (ignores_hints(step))
        hp_step_result_set_idle(result,
                                "%sthe student ignores hints; teach it to obey with an sft stage "
                                "that has hinted above 0, or use pivotq, which needs none",
                                rewards);
    else if (step->prevention.mass + step->recovery.mass > 0)
        return;
    else if (step->pivot_counts.n_named > 0 && step->pivot_counts.n_resolved == 0)
        hp_step_result_set_idle(result, "%snone of the teacher's actions is an allowed one",
                                rewards);
    else if (step->found_no_pivot)
        hp_step_result_set_idle(result, "%sthe teacher found no mistake (%.0f reviews failed)",
                                rewards, step->pivot_counts.n_failed_reviews);
    else
        hp_step_result_set_idle(result, "%sno pivot gave a sample", rewards);
}

static void diagnose(const Step *step, HpStepResult *result)
{
    log_terms(step, result);
    check_idle(step, result);
}
