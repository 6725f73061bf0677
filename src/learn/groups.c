#include "learn/groups.h"

#include "learn/tasks.h"

/* The mean of -logp over sampled tokens estimates the policy's entropy at no cost. */
static void log_entropy(const GPtrArray *episodes, HpStepResult *result)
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
    hp_metric_add_mean(result, "entropy", sum, n_chosen);
}

static bool play(const HpStepContext *context, size_t group_size, bool keep_states,
                 HpFollowUp follow_up, HpStepResult *result, GError **error)
{
    const HpStageSettings *settings = context->settings;
    if (!hp_tasks_draw(context, context->step * settings->tasks, settings->tasks, result, error))
        return false;
    for (size_t i = 0; i < result->trees->len; i++) {
        const HpTree *tree = result->trees->pdata[i];
        for (size_t j = 0; j < group_size; j++)
            hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT);
    }
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_ROLLOUT);
    HpRollout rollout = {"rollout", context->agent->settings.temperature,
                         .keep_states = keep_states, .watcher = context->watcher,
                         .follow_up = follow_up};
    if (!hp_rollout(context->agent, episodes, &rollout, error) ||
        !hp_tasks_log_outcomes(context, episodes, result, error))
        return false;
    log_entropy(episodes, result);
    return true;
}

bool hp_groups_play(const HpStepContext *context, size_t group_size, bool keep_states,
                    HpStepResult *result, GError **error)
{
    return play(context, group_size, keep_states, (HpFollowUp){0}, result, error);
}

bool hp_groups_play_followed(const HpStepContext *context, size_t group_size, HpFollowUp follow_up,
                             HpStepResult *result, GError **error)
{
    return play(context, group_size, true, follow_up, result, error);
}

GPtrArray *hp_groups_list_unbroken(const GPtrArray *trees)
{
    GPtrArray *episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    for (guint i = episodes->len; i-- > 0;) {
        const HpEpisode *episode = episodes->pdata[i];
        if (episode->end == HP_END_ERROR)
            g_ptr_array_remove_index(episodes, i);
    }
    return episodes;
}

/* Returns whether the group's rewards differ. */
static bool add_group(const HpTree *tree, HpScale scale, double weight, HpBatch *batch)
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
    bool differ = hp_group_advantages(rewards, group->len, scale, advantages);
    for (size_t i = 0; i < group->len; i++)
        hp_batch_add_episode(batch, group->pdata[i], weight * advantages[i]);
    return differ;
}

bool hp_groups_add_advantages(HpBatch *batch, HpScale scale, double weight, HpStepResult *result)
{
    size_t n_equal = 0;
    for (size_t i = 0; i < result->trees->len; i++)
        n_equal += !add_group(result->trees->pdata[i], scale, weight, batch);
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_EQUAL_GROUPS), (double)n_equal,
                       result->trees->len);
    return n_equal < result->trees->len;
}

bool hp_groups_update(HpBatch *batch, bool rewards_differ, HpStepResult *result, GError **error)
{
    if (!hp_batch_update(batch, result, error))
        return false;
    bool is_unexplained = result->made_no_update && result->notes->len == 0;
    if (is_unexplained && !rewards_differ && hp_mean_get(result->success) < 1)
        hp_step_result_note(result, "nothing was trained: in every group, the rewards were equal");
    return true;
}
