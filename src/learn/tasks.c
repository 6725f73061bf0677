/* Tasks are found by position, so that a resumed run needs no record of what was drawn. */
#include "learn/tasks.h"

#include "base/cluster.h"

size_t *hp_indices_draw(const HpStepContext *context, size_t first, size_t n, size_t n_items)
{
    HpRandom stage = hp_random_fork(hp_random_seed(context->seed), context->stage);
    g_autofree size_t *order = g_new(size_t, n_items);
    size_t *drawn = g_new0(size_t, n);
    for (size_t position = first; position < first + n; position++) {
        if (position == first || position % n_items == 0) {
            HpRandom pass = hp_random_fork(hp_random_fork_text(stage, "tasks"), position / n_items);
            for (size_t i = 0; i < n_items; i++)
                order[i] = i;
            hp_random_shuffle(&pass, order, n_items, sizeof *order);
        }
        drawn[position - first] = order[position % n_items];
    }
    return drawn;
}

bool hp_tasks_draw(const HpStepContext *context, size_t first, size_t n, HpStepResult *result,
                   GError **error)
{
    const HpEnv *env = context->agent->env;
    size_t n_tasks = 0;
    const char *const *tasks = hp_env_get_tasks(env, "train", &n_tasks, error);
    if (!tasks)
        return false;

    HpRandom stage = hp_random_fork(hp_random_seed(context->seed), context->stage);
    HpRandom step = hp_random_fork(stage, context->step);
    HpShare own = hp_own_share(n);
    first += own.first;
    n = own.end - own.first;
    g_autofree size_t *drawn = hp_indices_draw(context, first, n, n_tasks);
    for (size_t i = 0; i < n; i++)
        g_ptr_array_add(result->trees,
                        hp_tree_new(env, tasks[drawn[i]], hp_random_fork(step, first + i)));
    return true;
}

static bool has_trainable_turn(const GPtrArray *episodes)
{
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (!episode->error || (episode->end == HP_END_TRUNCATED && episode->turns->len > 0))
            return true;
    }
    return false;
}

bool hp_tasks_log_outcomes(const HpStepContext *context, const GPtrArray *episodes,
                           HpStepResult *result, GError **error)
{
    HpTally tally = hp_tally(episodes);
    double n = (double)tally.episodes;
    result->n_episodes = tally.episodes;
    result->success = (HpMean){(double)tally.successes, n - (double)tally.unjudged};
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_SUCCESS), result->success.sum,
                       result->success.count);
    hp_metric_add_mean(result, "reward", tally.reward, n - (double)tally.unjudged);
    hp_metric_add_mean(result, "turns", (double)tally.turns, n);
    hp_metric_add(result, hp_metric_name(HP_METRIC_EPISODES), n);
    hp_metric_add(result, hp_metric_name(HP_METRIC_TRUNCATED), (double)tally.truncated);
    hp_metric_add(result, hp_metric_name(HP_METRIC_ERRORS), (double)tally.errors);
    if (context->agent->reward_model.score)
        hp_metric_add(result, "unjudged", (double)tally.unjudged);

    const HpEpisode *first = episodes->len ? episodes->pdata[0] : NULL;
    return hp_tasks_check_trainable(context, has_trainable_turn(episodes), first,
                                    first ? first->from->tree->task : NULL, result, error);
}

bool hp_tasks_check_trainable(const HpStepContext *context, bool has_work, const HpEpisode *cause,
                              const char *place, HpStepResult *result, GError **error)
{
    *context->n_untrainable = hp_cluster_any(has_work) ? 0 : *context->n_untrainable + 1;
    /* Only the leader goes on to fail. It always has an episode to name as the cause, and its error
     * reaches the other ranks. */
    if (*context->n_untrainable == 0 || !hp_is_leader())
        return true;
    g_assert(cause);
    hp_step_result_note(result, "no episode can be trained on; in %s: %s", place, cause->error);
    size_t n_steps = hp_stage_n_steps(context->settings);
    if (*context->n_untrainable < MIN(HP_MAX_FAILING_STEPS, n_steps))
        return true;
    return hp_fail(error, cause->end == HP_END_TRUNCATED ? HP_ERROR_LIMIT : HP_ERROR_INPUT,
                   "no episode of the last %zu step(s) can be trained on; in %s: %s",
                   *context->n_untrainable, place, cause->error);
}

/* Collective. `why` is NULL on a rank where none failed. */
static char *majority_dup(size_t n_failed, size_t n, const char *noun, const char *why)
{
    g_autoptr(json_t) all = hp_cluster_merge_take(
        json_pack("{s:I, s:I, s:o*}", "failed", (json_int_t)n_failed, "all", (json_int_t)n, "why",
                  why ? hp_json_string_new(why) : NULL));
    if (2 * hp_json_get_number(all, "failed") <= hp_json_get_number(all, "all"))
        return NULL;
    return g_strdup_printf("%.0f of %.0f %s failed, one of them with: %s",
                           hp_json_get_number(all, "failed"), hp_json_get_number(all, "all"), noun,
                           hp_json_get_string(all, "why"));
}

char *hp_trees_failure_dup(const GPtrArray *trees)
{
    size_t n_episodes = 0, n_broken = 0, n_replays = 0, n_lost = 0;
    const char *why_broken = NULL, *why_lost = NULL;
    for (size_t i = 0; i < trees->len; i++) {
        const HpTree *tree = trees->pdata[i];
        n_replays += tree->n_replays;
        n_lost += tree->n_lost;
        why_lost = tree->why_lost ? tree->why_lost : why_lost;
        for (size_t j = 0; j < tree->episodes->len; j++) {
            const HpEpisode *episode = tree->episodes->pdata[j];
            n_episodes += episode->end != HP_END_OPEN;
            n_broken += episode->end == HP_END_ERROR;
            why_broken = episode->end == HP_END_ERROR ? episode->error : why_broken;
        }
    }
    char *failure = majority_dup(n_broken, n_episodes, "episodes", why_broken);
    return failure ? failure : majority_dup(n_lost, n_replays, "replays", why_lost);
}

const char *hp_random_action(const HpTurn *turn, HpRandom random)
{
    if (!turn->actions)
        return NULL;
    return turn->actions[hp_random_below(&random, g_strv_length(turn->actions))];
}
