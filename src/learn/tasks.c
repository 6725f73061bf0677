/* Tasks are found by position, so that a resumed run needs no record of what was drawn. */
#include "learn/tasks.h"

#include <string.h>

#define MAX_BARREN_STEPS 3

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
    g_autofree const char **order = g_new(const char *, n_tasks);
    for (size_t position = first; position < first + n; position++) {
        if (position == first || position % n_tasks == 0) {
            HpRandom pass = hp_random_fork(hp_random_fork_text(stage, "tasks"), position / n_tasks);
            memcpy((void *)order, (const void *)tasks, n_tasks * sizeof *order);
            hp_random_shuffle(&pass, (void *)order, n_tasks, sizeof *order);
        }
        g_ptr_array_add(result->trees, hp_tree_new(env, order[position % n_tasks],
                                                   hp_random_fork(step, position)));
    }
    return true;
}

static bool is_barren(const GPtrArray *episodes)
{
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (!episode->error || (episode->end == HP_END_TRUNCATED && episode->turns->len > 0))
            return false;
    }
    return true;
}

bool hp_tasks_account(const HpStepContext *context, const GPtrArray *episodes, HpStepResult *result,
                      GError **error)
{
    HpTally tally = hp_tally(episodes);
    double n = (double)tally.episodes;
    hp_step_result_add_mean(result, "success", (double)tally.successes, n - (double)tally.unjudged);
    hp_step_result_add_mean(result, "reward", tally.reward, n - (double)tally.unjudged);
    hp_step_result_add(result, "turns", (double)tally.turns / n);
    hp_step_result_add(result, "episodes", n);
    hp_step_result_add(result, "truncated", (double)tally.truncated);
    hp_step_result_add(result, "errors", (double)tally.errors);
    if (context->agent->referee.score)
        hp_step_result_add(result, "unjudged", (double)tally.unjudged);

    *context->n_barren = is_barren(episodes) ? *context->n_barren + 1 : 0;
    size_t n_steps = hp_method_find(context->settings->method)->n_steps(context->settings);
    const HpEpisode *first = episodes->pdata[0];
    if (*context->n_barren > 0)
        hp_step_result_note(result, "no episode can be trained on; in %s: %s",
                            first->from->tree->task, first->error);
    if (*context->n_barren < MIN(MAX_BARREN_STEPS, n_steps))
        return true;
    return hp_fail(error, first->end == HP_END_TRUNCATED ? HP_ERROR_LIMIT : HP_ERROR_INPUT,
                   "no episode of the last %zu step(s) can be trained on; in %s: %s",
                   *context->n_barren, first->from->tree->task, first->error);
}

const char *hp_random_action(const HpTurn *turn, HpRandom random)
{
    if (!turn->actions)
        return NULL;
    return turn->actions[hp_random_below(&random, g_strv_length(turn->actions))];
}
