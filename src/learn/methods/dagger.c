/* DAgger (Ross et al., arXiv 1011.0686): imitates the teacher's action at the states that the
 * student visits. Each such action is a demonstration of one turn, which is never played. */
#include "agent/resolve.h"
#include "agent/script.h"
#include "learn/consult.h"
#include "learn/demonstration.h"
#include "learn/likeliest_advice.h"

typedef struct {
    size_t group;
    bool demonstrate;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_KEY(Settings, demonstrate), "true", "The teacher also plays each task once itself."},
    {0},
};

static GPtrArray *list_taken(const GPtrArray *trees)
{
    GPtrArray *taken = g_ptr_array_new();
    g_autoptr(GPtrArray) episodes = hp_groups_list_unbroken(trees);
    for (size_t i = 0; i < episodes->len; i++)
        g_ptr_array_extend(taken, ((const HpEpisode *)episodes->pdata[i])->turns, NULL, NULL);
    return taken;
}

static void add_label(const HpAgent *agent, HpTurn *after, const char *action, HpBatch *batch)
{
    HpTurn *turn =
        hp_script_turn(agent, hp_episode_branch(after, HP_EPISODE_DEMONSTRATION), action);
    if (!turn)
        return;
    hp_turn_keep(turn, NULL);
    hp_batch_add(batch, turn, 1);
}

/* A student that strays early visits no late state, and would forget what to do there. */
static bool add_teacher_episodes(const HpStepContext *context, const GPtrArray *trees,
                                 HpBatch *batch, GError **error)
{
    if (!hp_demonstrate(context, context->teacher, trees, 0, error))
        return false;
    for (size_t i = 0; i < trees->len; i++) {
        const GPtrArray *episodes = ((const HpTree *)trees->pdata[i])->episodes;
        hp_batch_add_episode(batch, episodes->pdata[episodes->len - 1], 1);
    }
    return true;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    g_autoptr(GArray) advice = hp_groups_play_advised(context, settings->group, result, error);
    if (!advice || !hp_advice_put_likeliest_first(context->agent, advice, false, error))
        return false;

    g_autoptr(GPtrArray) taken = list_taken(result->trees);
    g_autoptr(HpBatch) batch = hp_batch_new_imitation(context);
    double n_resolved = 0, n_agreed = 0;
    for (size_t i = 0; i < taken->len; i++) {
        HpTurn *turn = taken->pdata[i];
        g_autofree const char **accepted =
            hp_advice_resolve(g_array_index(advice, HpAdvice, i).actions, turn->parent);
        if (!accepted[0])
            continue;
        n_resolved++;
        n_agreed += hp_action_is_among(turn->action, accepted);
        add_label(context->agent, turn->parent, accepted[0], batch);
    }
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_RESOLVED), n_resolved, taken->len);
    hp_metric_add_mean(result, "agreement", n_agreed, n_resolved);
    if (n_resolved == 0 && taken->len > 0)
        hp_step_result_set_idle(result, "none of the teacher's actions is an allowed one");
    if (settings->demonstrate && !add_teacher_episodes(context, result->trees, batch, error))
        return false;
    return hp_batch_update(batch, result, error);
}

static HpNeeds needs(G_GNUC_UNUSED const HpStageSettings *stage)
{
    return (HpNeeds){.teacher = true};
}

const HpMethod hp_dagger = {
    .name = "dagger",
    .lr = 6e-4, /* as for pivotopd, whose targets are also the teacher's */
    .step = step,
    .keys = keys,
    .needs = needs,
};
