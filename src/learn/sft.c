/* The warm start: the expert's demonstrations, and examples that teach the model to obey hints. */
#include "learn/sft.h"

#include "agent/draft.h"
#include "learn/obedience.h"
#include "learn/sft_logs.h"
#include "learn/tasks.h"
#include "teacher/expert.h"

#define EPISODES_PER_STEP 4

static size_t n_steps(const HpStageSettings *settings)
{
    if (settings->steps)
        return MIN(settings->steps, settings->episodes);
    return (settings->episodes + EPISODES_PER_STEP - 1) / EPISODES_PER_STEP;
}

/* A random action for the episode's next turn, as often as the setting `noise` says; else NULL. */
static const char *draw_noise(const HpStepContext *context, const HpEpisode *episode)
{
    const HpTurn *last = hp_episode_get_last(episode);
    HpRandom random = hp_episode_random(episode, last->depth + 1, "noise");
    if (hp_random_uniform(&random) >= context->settings->noise)
        return NULL;
    return hp_random_action(last, random);
}

static bool demonstrate(const HpStepContext *context, HpEpisode *episode, HpBatch *batch,
                        double *n_asked, GError **error)
{
    g_autoptr(HpEnvState) state = hp_episode_restore(episode);
    while (hp_episode_goes_on(episode, context->agent->settings.max_turns)) {
        const char *const *expert = hp_expert_get_actions(state, error);
        if (!expert)
            return false;
        ++*n_asked;
        const char *noise = draw_noise(context, episode);
        g_autofree char *gold = g_strdup(expert[0]);
        HpTurn *turn = hp_script_turn(context->agent, episode, noise ? noise : gold);
        if (!turn || !hp_turn_play(turn, state, true))
            break;
        if (noise)
            turn->gold = g_steal_pointer(&gold);
        else
            hp_batch_add(batch, turn, 1);
        hp_obedience_add(context->agent, turn, context->settings->hinted, batch);
    }
    return true;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const HpStageSettings *settings = context->settings;
    size_t first = settings->episodes * context->step / n_steps(settings);
    size_t end = settings->episodes * (context->step + 1) / n_steps(settings);
    if (!hp_tasks_draw(context, first, end - first, result, error))
        return false;

    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_IMITATE);
    double n_asked = 0;
    for (size_t i = 0; i < result->trees->len; i++) {
        const HpTree *tree = result->trees->pdata[i];
        HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_DEMONSTRATION);
        if (!demonstrate(context, episode, batch, &n_asked, error))
            return false;
    }
    hp_obedience_add_for_chats(context->agent, settings->hinted, batch);
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_DEMONSTRATION);
    if (!hp_tasks_account(context, episodes, result, error) ||
        !hp_batch_update(batch, result, error))
        return false;
    hp_obedience_account(result->trees, batch, result);
    hp_step_result_add(result, "teacher_actions", n_asked);
    return true;
}

double hp_sft_lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 1e-3;
}

const HpMethod hp_sft = {
    .name = "sft",
    .from_data = &hp_sft_logs,
    .lr = hp_sft_lr,
    .n_steps = n_steps,
    .step = step,
};
