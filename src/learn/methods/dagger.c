/* The teacher's action at a state of the student's is a demonstration of one turn, never played. */
#include "learn/methods/dagger.h"

#include "agent/draft.h"
#include "agent/resolve.h"
#include "learn/demonstration.h"
#include "learn/favourite.h"
#include "learn/methods/grpo.h"

static GPtrArray *list_taken(const GPtrArray *trees)
{
    GPtrArray *taken = g_ptr_array_new();
    g_autoptr(GPtrArray) episodes = hp_grpo_list_trained(trees);
    for (size_t i = 0; i < episodes->len; i++)
        g_ptr_array_extend(taken, ((const HpEpisode *)episodes->pdata[i])->turns, NULL, NULL);
    return taken;
}

static void demonstrate(const HpAgent *agent, HpTurn *after, const char *action, HpBatch *batch)
{
    HpTurn *turn =
        hp_script_turn(agent, hp_episode_branch(after, HP_EPISODE_DEMONSTRATION), action);
    if (!turn)
        return;
    hp_turn_keep(turn, NULL);
    hp_batch_add(batch, turn, 1);
}

/* A student that strays early visits no late state, and would forget what to do there. */
static bool lead_tasks(const HpStepContext *context, const GPtrArray *trees, HpBatch *batch,
                       GError **error)
{
    if (!hp_demonstrate(context, context->teacher, trees, 0, error))
        return false;
    for (size_t i = 0; i < trees->len; i++) {
        const GPtrArray *episodes = ((const HpTree *)trees->pdata[i])->episodes;
        const HpEpisode *led = episodes->pdata[episodes->len - 1];
        for (size_t j = 0; j < led->turns->len; j++)
            hp_batch_add(batch, led->turns->pdata[j], 1);
    }
    return true;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    if (!hp_grpo_roll_out(context, true, result, error))
        return false;
    g_autoptr(GPtrArray) taken = list_taken(result->trees);
    g_autoptr(GArray) advice = hp_advice_array_new_before(taken);
    if (!hp_teacher_advise(context->teacher, advice, error) ||
        !hp_advice_put_favourite_first(context->agent, advice, false, error))
        return false;

    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_IMITATE);
    double n_resolved = 0, n_agreed = 0;
    for (size_t i = 0; i < taken->len; i++) {
        HpTurn *turn = taken->pdata[i];
        g_autofree const char **accepted =
            hp_advice_resolve(g_array_index(advice, HpAdvice, i).actions, turn->parent);
        if (!accepted[0])
            continue;
        n_resolved++;
        n_agreed += hp_action_is_among(turn->action, accepted);
        demonstrate(context->agent, turn->parent, accepted[0], batch);
    }
    hp_step_result_add_mean(result, "resolved", n_resolved, taken->len);
    hp_step_result_add_mean(result, "agreement", n_agreed, n_resolved);
    if (n_resolved == 0 && taken->len > 0)
        hp_step_result_set_idle(result, "none of the teacher's actions is an allowed one");
    return (!context->settings->demonstrate || lead_tasks(context, result->trees, batch, error)) &&
           hp_batch_update(batch, result, error);
}

/* pivotopd's, whose targets are also the teacher's. */
static double lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 6e-4;
}

const HpMethod hp_dagger = {
    .name = "dagger",
    .uses_teacher = true,
    .lr = lr,
    .n_steps = hp_grpo_n_steps,
    .step = step,
};
