/* The warm start: a teacher's demonstrations, and examples that teach the model to obey hints. */
#include "learn/methods/sft.h"

#include "learn/demonstration.h"
#include "learn/methods/sft_logs.h"
#include "learn/obedience.h"
#include "learn/tasks.h"
#include "teacher/expert.h"

#define EPISODES_PER_STEP 4

static size_t n_steps(const HpStageSettings *settings)
{
    if (settings->steps)
        return MIN(settings->steps, settings->episodes);
    return (settings->episodes + EPISODES_PER_STEP - 1) / EPISODES_PER_STEP;
}

/* The expert's word counts without an outcome. */
static bool is_kept(const HpStageSettings *settings, const HpTeacher *teacher,
                    const HpEpisode *episode)
{
    if (settings->min_reward)
        return hp_episode_return(episode) >= g_ascii_strtod(settings->min_reward, NULL);
    return (teacher->ops->is_expert && teacher->error_rate == 0) ||
           hp_episode_get_last(episode)->success;
}

static void add_turns(const HpStepContext *context, const HpEpisode *episode, HpBatch *batch)
{
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        if (!turn->gold)
            hp_batch_add(batch, turn, 1);
        hp_obedience_add(context->agent, turn, context->settings->hinted, batch);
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

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const HpStageSettings *settings = context->settings;
    const HpAgent *agent = context->agent;
    size_t first = settings->episodes * context->step / n_steps(settings);
    size_t end = settings->episodes * (context->step + 1) / n_steps(settings);
    g_autoptr(HpTeacher) expert = hp_stage_asks_teacher(settings)
                                      ? NULL
                                      : hp_teacher_new(&hp_expert_teacher, "expert", agent);
    const HpTeacher *teacher = expert ? expert : context->teacher;
    if (!hp_tasks_draw(context, first, end - first, result, error) ||
        !hp_demonstrate(context, teacher, result->trees, settings->noise, error))
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_DEMONSTRATION);
    if ((!teacher->ops->is_expert && agent->referee.score &&
         !agent->referee.score(agent->referee.data, episodes, error)) ||
        !hp_tasks_account(context, episodes, result, error))
        return false;

    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_IMITATE);
    size_t n_kept = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        if (!is_kept(settings, teacher, episodes->pdata[i]))
            continue;
        add_turns(context, episodes->pdata[i], batch);
        n_kept++;
    }
    hp_obedience_add_for_chats(agent, settings->hinted, batch);
    hp_step_result_add(result, "kept", (double)n_kept);
    if (n_kept == 0 && episodes->len > 0)
        explain_none_kept(episodes, result);
    if (!hp_batch_update(batch, result, error))
        return false;
    hp_obedience_account(result->trees, batch, result);
    if (expert)
        hp_step_result_add(result, "teacher_actions",
                           hp_json_get_number(json_object_get(expert->spent, "advise"), "calls"));
    return true;
}

double hp_sft_lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 1e-3;
}

const HpMethod hp_sft = {
    .name = "sft",
    .from_data = &hp_sft_logs,
    .uses_teacher = true,
    .only_demonstrates = true,
    .lr = hp_sft_lr,
    .n_steps = n_steps,
    .step = step,
};
