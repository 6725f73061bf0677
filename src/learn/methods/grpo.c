/* GRPO: each attempt at a task is weighed against the others. */
#include "learn/methods/grpo.h"

#include "learn/loss.h"
#include "learn/tasks.h"

#define DEFAULT_STEPS 64 /* enough to come through the dip that the first twenty often bring */

double hp_grpo_lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 1e-4;
}

size_t hp_grpo_n_steps(const HpStageSettings *settings)
{
    return settings->steps ? settings->steps : DEFAULT_STEPS;
}

bool hp_grpo_needs_reference(const HpStageSettings *settings)
{
    return settings->kl_weight > 0;
}

/* Returns whether the group's rewards differ. */
static bool add_group(const HpTree *tree, bool normalise, double weight, HpBatch *batch)
{
    g_autoptr(GPtrArray) group = g_ptr_array_new();
    g_autofree double *rewards = g_new(double, tree->episodes->len);
    g_autofree double *advantages = g_new(double, tree->episodes->len);
    for (size_t i = 0; i < tree->episodes->len; i++) {
        HpEpisode *episode = tree->episodes->pdata[i];
        if (episode->end == HP_END_ERROR)
            continue;
        rewards[group->len] = hp_episode_return(episode);
        g_ptr_array_add(group, episode);
    }
    bool differ = hp_group_advantages(rewards, group->len, normalise, advantages);
    for (size_t i = 0; i < group->len; i++) {
        const HpEpisode *episode = group->pdata[i];
        for (size_t j = 0; j < episode->turns->len; j++)
            hp_batch_add(batch, episode->turns->pdata[j], weight * advantages[i]);
    }
    return differ;
}

/* The mean of -logp over sampled tokens estimates the policy's entropy at no cost. */
static void account_entropy(const GPtrArray *episodes, HpStepResult *result)
{
    double sum = 0, n_chosen = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        for (size_t j = 0; j < episode->turns->len; j++) {
            const HpTurn *turn = episode->turns->pdata[j];
            for (size_t k = 0; k < turn->reply->ids->len; k++) {
                sum -= g_array_index(turn->reply->logp, float, k);
                n_chosen += hp_reply_chose(turn->reply, k);
            }
        }
    }
    hp_step_result_add_mean(result, "entropy", sum, n_chosen);
}

bool hp_grpo_roll_out(const HpStepContext *context, bool keep_states, HpStepResult *result,
                      GError **error)
{
    const HpStageSettings *settings = context->settings;
    if (!hp_tasks_draw(context, context->step * settings->tasks, settings->tasks, result, error))
        return false;
    for (size_t i = 0; i < result->trees->len; i++) {
        const HpTree *tree = result->trees->pdata[i];
        for (size_t j = 0; j < settings->group; j++)
            hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT);
    }
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_ROLLOUT);
    HpRollout rollout = {"rollout", context->agent->settings.temperature,
                         .keep_states = keep_states, .watcher = context->watcher};
    if (!hp_rollout(context->agent, episodes, &rollout, error) ||
        !hp_tasks_account(context, episodes, result, error))
        return false;
    account_entropy(episodes, result);
    return true;
}

bool hp_grpo_play(const HpStepContext *context, bool keep_states, double weight, HpBatch *batch,
                  HpStepResult *result, GError **error)
{
    if (!hp_grpo_roll_out(context, keep_states, result, error))
        return false;
    const HpStageSettings *settings = context->settings;
    double n_equal = 0;
    for (size_t i = 0; i < result->trees->len; i++)
        n_equal += !add_group(result->trees->pdata[i], settings->normalise, weight, batch);
    hp_step_result_add_mean(result, "equal_groups", n_equal, result->trees->len);
    return true;
}

GPtrArray *hp_grpo_list_trained(const GPtrArray *trees)
{
    GPtrArray *episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    for (guint i = episodes->len; i-- > 0;) {
        const HpEpisode *episode = episodes->pdata[i];
        if (episode->end == HP_END_ERROR)
            g_ptr_array_remove_index(episodes, i);
    }
    return episodes;
}

bool hp_grpo_update(HpBatch *batch, HpStepResult *result, GError **error)
{
    if (!hp_batch_update(batch, result, error))
        return false;
    if (hp_step_result_get(result, "updates") == 0 && result->notes->len == 0 &&
        hp_step_result_get(result, "equal_groups") == 1 &&
        hp_step_result_get(result, "success") < 1)
        hp_step_result_note(result, "nothing was trained: in every group, the rewards were equal");
    return true;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_POLICY);
    return hp_grpo_play(context, false, 1, batch, result, error) &&
           hp_grpo_update(batch, result, error);
}

const HpMethod hp_grpo = {
    .name = "grpo",
    .lr = hp_grpo_lr,
    .n_steps = hp_grpo_n_steps,
    .needs_reference = hp_grpo_needs_reference,
    .step = step,
};
