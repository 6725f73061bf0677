/* Supervised fine-tuning on a teacher's demonstrations or on a log, with examples that teach the
 * model to obey hints. */
#include "learn/dataset.h"
#include "learn/demonstration.h"
#include "learn/hint_examples.h"
#include "learn/imitation_replay.h"
#include "learn/tasks.h"
#include "teacher/expert.h"

#include <math.h>

enum { EPISODES_PER_STEP = 4 };

typedef struct {
    const char *demonstrator;
    size_t episodes;
    double hinted, noise;
} Settings;

static const HpKey keys[] = {
    {HP_KEY(Settings, demonstrator), "teacher",
     "Who plays the demonstrations: the run's teacher, or the environment's expert whoever that "
     "is.",
     HP_CHOICES("teacher", "expert")},
    {HP_KEY(Settings, episodes), "200",
     "Demonstrations, spread over the steps. A stage that names no length takes up to 1,280.",
     .min = 1, .max = 1e6},
    {HP_KEY(Settings, hinted), "0",
     "Examples that obey a random hint, on average for each turn. Where pivotopd follows, the "
     "default is 0.5.",
     .max = 16},
    {HP_KEY(Settings, noise), "0",
     "The chance that a turn plays a random action, which is not trained.", .max = 1},
    {0},
};

static const HpLength length = {"episodes", .most = 1280, .under_budget = HP_ENDLESS};

/* The steps of one pass over the demonstrations. The teacher plays them in the first. */
static size_t n_steps_of_pass(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    if (stage->steps)
        return MIN((size_t)ceil((double)stage->steps / hp_stage_count_passes(stage)),
                   settings->episodes);
    return (settings->episodes + EPISODES_PER_STEP - 1) / EPISODES_PER_STEP;
}

static size_t n_steps(const HpStageSettings *stage)
{
    size_t n = (size_t)ceil((double)n_steps_of_pass(stage) * hp_stage_count_passes(stage));
    return stage->steps ? MIN(stage->steps, n) : n;
}

static HpDefault choose_default(G_GNUC_UNUSED const HpStageSettings *stage, HpRecipeFacts facts)
{
    return facts.hints_follow ? (HpDefault){"hinted", "0.5"} : (HpDefault){0};
}

static HpNeeds needs(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return (HpNeeds){.teacher = g_str_equal(settings->demonstrator, "teacher"),
                     .only_demonstrations = true};
}

/* ---- From demonstrations ---- */

/* The expert's demonstrations are kept even where they lose. */
static bool is_kept(const char *min_reward, const HpTeacher *teacher, const HpEpisode *episode)
{
    if (min_reward)
        return hp_episode_return(episode) >= g_ascii_strtod(min_reward, NULL);
    return (teacher->ops->is_expert && teacher->error_rate == 0) ||
           hp_episode_get_last(episode)->success;
}

/* `shown` gets the turns that the teacher chose. */
static void add_turns(const HpStepContext *context, const HpEpisode *episode, HpBatch *batch,
                      GPtrArray *shown)
{
    const Settings *settings = hp_own_settings(context->settings);
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        if (!turn->gold) {
            hp_batch_add(batch, turn, 1);
            g_ptr_array_add(shown, episode->turns->pdata[i]);
        }
        hp_hint_examples_add(context->agent, turn, settings->hinted, batch);
    }
}

static void explain_none_kept(const GPtrArray *episodes, HpStepResult *result)
{
    size_t n_open = 0;
    for (size_t i = 0; i < episodes->len; i++)
        n_open += ((const HpEpisode *)episodes->pdata[i])->end == HP_END_OPEN;
    if (n_open == episodes->len)
        hp_step_result_set_idle(result,
                                "in every demonstration, the teacher came to name no allowed "
                                "action; set instructions, or another teacher");
    else
        hp_step_result_set_idle(result, "the teacher won none of its demonstrations; raise "
                                        "max_turns, or set min_reward or another teacher");
}

/* Has the teacher play the step's share of the stage's episodes. Returns a new array that lends
 * them. */
static GPtrArray *demonstrate(const HpStepContext *context, const HpTeacher *teacher,
                              HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    size_t first = settings->episodes * context->step / n_steps_of_pass(context->settings);
    size_t end = settings->episodes * (context->step + 1) / n_steps_of_pass(context->settings);
    if (!hp_tasks_draw(context, first, end - first, result, error) ||
        !hp_demonstrate(context, teacher, result->trees, settings->noise, error))
        return NULL;
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_DEMONSTRATION);
    HpRewardModel reward_model = context->agent->reward_model;
    bool is_judged = reward_model.score && !teacher->ops->is_expert;
    if (is_judged && !reward_model.score(reward_model.data, episodes, error))
        return NULL;
    return hp_tasks_log_outcomes(context, episodes, result, error) ? g_steal_pointer(&episodes)
                                                                   : NULL;
}

static bool step_on_new(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    g_autoptr(HpTeacher) expert =
        needs(context->settings).teacher
            ? NULL
            : hp_teacher_new(&hp_expert_teacher, "expert", context->agent);
    const HpTeacher *teacher = expert ? expert : context->teacher;
    g_autoptr(GPtrArray) episodes = demonstrate(context, teacher, result, error);
    if (!episodes)
        return false;
    if (expert)
        result->n_expert_actions = hp_duty_count_calls(expert->spent, HP_DUTY_ADVISE);

    g_autoptr(HpBatch) batch = hp_batch_new_imitation(context);
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    size_t n_kept = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        if (!is_kept(context->settings->data.min_reward, teacher, episodes->pdata[i]))
            continue;
        add_turns(context, episodes->pdata[i], batch, shown);
        n_kept++;
    }
    hp_hint_examples_add_for_chats(context->agent, settings->hinted, batch);
    hp_metric_add(result, "kept", (double)n_kept);
    if (n_kept == 0 && episodes->len > 0)
        explain_none_kept(episodes, result);

    if (hp_stage_count_passes(context->settings) > 1 && !hp_imitation_save(context, shown, error))
        return false;
    if (!hp_batch_update(batch, result, error))
        return false;
    hp_hint_examples_log(result->trees, batch, result);
    return true;
}

/* Each later pass repeats the steps of the first, in an order of its own. */
static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    size_t n_of_pass = n_steps_of_pass(context->settings);
    if (context->step < n_of_pass)
        return step_on_new(context, result, error);
    g_autofree size_t *repeated = hp_indices_draw(context, context->step, 1, n_of_pass);
    return hp_imitation_replay(context, *repeated, result, error);
}

/* ---- From a log. Each reply is trained under the prompt that a server would have made. ---- */

/* The cross-entropy of each token of the replies. */
static bool measure_held_out(const HpStepContext *context, HpMean *loss, GError **error)
{
    g_autoptr(GArray) examples = hp_dataset_read_held_out(context->dataset, error);
    *loss = (HpMean){0};
    for (size_t i = 0; examples && i < examples->len; i++) {
        g_autoptr(GPtrArray) trees = hp_trees_new();
        g_autoptr(GArray) turns =
            hp_example_script(&g_array_index(examples, HpExample, i), HP_CHOSEN, context->agent,
                              hp_random_seed(0), trees);
        g_autofree HpSequence *sequences = g_new(HpSequence, turns->len);
        for (size_t j = 0; j < turns->len; j++) {
            const HpTurn *turn = g_array_index(turns, HpLoggedTurn, j).turn;
            sequences[j] =
                hp_reply_sequence(turn->reply, turn->prompt, 1, (float *)turn->reply->logp->data);
        }
        hp_engine_score(context->agent->engine, sequences, turns->len);
        for (size_t j = 0; j < turns->len; j++)
            for (size_t k = 0; k < sequences[j].n_response; k++) {
                if (hp_reply_is_filler(g_array_index(turns, HpLoggedTurn, j).turn->reply, k))
                    continue;
                loss->sum -= sequences[j].logp[k];
                loss->count++;
            }
    }

    return examples;
}

static bool step_on_log(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    g_autoptr(GArray) examples = hp_dataset_draw(context, result, error);
    if (!examples || !hp_dataset_log_first_loss(context, result, error))
        return false;
    /* The run's store gets none of these, since the user's file has them. */
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(HpBatch) batch = hp_batch_new_imitation(context);
    size_t n_trained = 0;
    for (size_t i = 0; i < examples->len; i++) {
        g_autoptr(GArray) turns =
            hp_example_script(&g_array_index(examples, HpExample, i), HP_CHOSEN, context->agent,
                              hp_dataset_random(context, i), trees);
        for (size_t j = 0; j < turns->len; j++) {
            HpLoggedTurn logged = g_array_index(turns, HpLoggedTurn, j);
            hp_batch_add(batch, logged.turn, logged.weight);
        }
        n_trained += turns->len;
    }
    hp_hint_examples_add_for_chats(context->agent, settings->hinted, batch);
    if (!hp_dataset_log_step(context, trees, n_trained > 0, result, error) ||
        !hp_batch_update(batch, result, error))
        return false;
    hp_hint_examples_log(trees, batch, result);
    return hp_dataset_log_final_loss(context, result, error);
}

static const HpDataMethod from_log = {HP_DATA_CONVERSATIONS, .step = step_on_log, measure_held_out,
                                      .purpose = "imitate the won episodes of the logs"};

const HpMethod hp_sft = {
    .name = "sft",
    .purpose = "imitate the teacher's demonstrations",
    .lr = 1e-3,
    .step = step,
    .keys = keys,
    .needs = needs,
    .from_data = &from_log,
    .choose_default = choose_default,
    .length = &length,
    .n_steps = n_steps,
};
