/* The teacher's action at a state of the student's is a demonstration of one turn, never played. */
#include "learn/dagger.h"

#include "agent/draft.h"
#include "agent/resolve.h"
#include "learn/grpo.h"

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

/* An episode that the teacher plays. */
typedef struct {
    HpEpisode *episode;
    HpEnvState *state; /* NULL once it is over */
} Lead;

static void lead_clear(void *data)
{
    g_clear_pointer(&((Lead *)data)->state, hp_env_state_free);
}

static void follow_advice(const HpAgent *agent, Lead *lead, char **named, GPtrArray *played)
{
    g_autofree const char **accepted = hp_advice_resolve(named, hp_episode_get_last(lead->episode));
    HpTurn *turn = accepted[0] ? hp_script_turn(agent, lead->episode, accepted[0]) : NULL;
    bool is_played = turn && hp_turn_play(turn, lead->state, false);
    if (is_played)
        g_ptr_array_add(played, turn);
    if (!is_played || !hp_episode_goes_on(lead->episode, agent->settings.max_turns))
        lead_clear(lead);
}

static bool lead_together(const HpStepContext *context, void *const *trees, size_t n_trees,
                          GPtrArray *played, GError **error)
{
    g_autoptr(GArray) leads = g_array_new(FALSE, FALSE, sizeof(Lead));
    g_array_set_clear_func(leads, lead_clear);
    for (size_t i = 0; i < n_trees; i++) {
        const HpTree *tree = trees[i];
        Lead lead = {.episode = hp_episode_branch(tree->root, HP_EPISODE_DEMONSTRATION)};
        lead.state = hp_episode_restore(lead.episode);
        if (lead.state && !hp_episode_goes_on(lead.episode, context->agent->settings.max_turns))
            lead_clear(&lead);
        g_array_append_val(leads, lead);
    }
    while (true) {
        g_autoptr(GPtrArray) open = g_ptr_array_new();
        g_autoptr(GArray) advice = hp_advice_array_new();
        for (size_t i = 0; i < leads->len; i++) {
            Lead *lead = &g_array_index(leads, Lead, i);
            if (!lead->state)
                continue;
            HpAdvice question = {.turn = hp_episode_get_last(lead->episode), .state = lead->state};
            g_array_append_val(advice, question);
            g_ptr_array_add(open, lead);
        }
        if (open->len == 0)
            return true;
        if (!hp_teacher_advise(context->teacher, advice, error))
            return false;
        for (size_t i = 0; i < open->len; i++)
            follow_advice(context->agent, open->pdata[i],
                          g_array_index(advice, HpAdvice, i).actions, played);
    }
}

static int by_depth(const void *a, const void *b)
{
    return (int)(*(const HpTurn *const *)a)->depth - (int)(*(const HpTurn *const *)b)->depth;
}

/* A student that strays early visits no late state, and would forget what to do there. */
static bool lead_tasks(const HpStepContext *context, const GPtrArray *trees, HpBatch *batch,
                       GError **error)
{
    g_autoptr(GPtrArray) played = g_ptr_array_new();
    size_t width = context->agent->settings.live_episodes;
    for (size_t i = 0; i < trees->len; i += width)
        if (!lead_together(context, trees->pdata + i, MIN(width, trees->len - i), played, error))
            return false;
    g_ptr_array_sort(played, by_depth); /* stably, so the order doesn't depend on the width */
    for (size_t i = 0; i < played->len; i++)
        hp_batch_add(batch, played->pdata[i], 1);
    return true;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    if (!hp_grpo_roll_out(context, true, result, error))
        return false;
    g_autoptr(GPtrArray) taken = list_taken(result->trees);
    g_autoptr(GArray) advice = hp_advice_array_new_before(taken);
    if (!hp_teacher_advise(context->teacher, advice, error))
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
