#include "run/evaluation.h"

#include "agent/episode.h"
#include "base/cluster.h"
#include "run/statistics.h"

static int by_id(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

GPtrArray *hp_sample_tasks(const HpEnv *env, const char *split, size_t n, GError **error)
{
    size_t n_tasks = 0;
    const char *const *all = hp_env_get_tasks(env, split, &n_tasks, error);
    if (!all)
        return NULL;
    GPtrArray *tasks = g_ptr_array_new();
    for (size_t i = 0; i < n_tasks; i++)
        g_ptr_array_add(tasks, (char *)all[i]);
    HpRandom random = hp_random_fork_text(hp_random_seed(0), "evaluation tasks");
    hp_random_shuffle(&random, tasks->pdata, tasks->len, sizeof *tasks->pdata);
    g_ptr_array_set_size(tasks, (int)MIN(n, n_tasks));
    g_ptr_array_sort(tasks, by_id);
    return tasks;
}

static bool met_a_list(const HpTurn *turn)
{
    return turn->actions || (turn->parent && met_a_list(turn->parent));
}

json_t *hp_evaluation_new(const HpAgent *agent, const GPtrArray *episodes)
{
    json_t *outcomes = json_array();
    /* An environment that says so has lists, even if no episode came as far as one. */
    bool actions_listed = hp_env_has_unlisted_actions(agent->env);
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        const HpTree *tree = episode->from->tree;
        const HpTurn *last = hp_episode_get_last(episode);
        actions_listed |= met_a_list(last);
        json_array_append_new(
            outcomes, json_pack("{s:s, s:s, s:b, s:f, s:I, s:s, s:o*, s:o*}", "task", tree->task,
                                "kind", hp_env_get_kind(agent->env, tree->task), "success",
                                last->success, "reward", hp_episode_return(episode), "turns",
                                (json_int_t)last->depth, "ending", hp_end_name(episode->end),
                                "error", episode->error ? hp_json_string_new(episode->error) : NULL,
                                "unjudged", episode->unjudged ? json_true() : NULL));
    }
    bool constrained =
        agent->lexicon || (agent->settings.constrain && hp_cluster_any(actions_listed));
    const char *held = agent->client ? "listed" : "constrained";
    return json_pack("{s:s, s:o}", "decoding", constrained ? held : "free", "outcomes",
                     hp_cluster_merge_take(outcomes));
}

static bool won(const json_t *outcomes, size_t index)
{
    return json_is_true(json_object_get(json_array_get(outcomes, index), "success"));
}

static bool is_unjudged(const json_t *outcomes, size_t index)
{
    return json_is_true(json_object_get(json_array_get(outcomes, index), "unjudged"));
}

static bool ended(const json_t *outcome, HpEnd end)
{
    return g_strcmp0(hp_json_get_string(outcome, "ending"), hp_end_name(end)) == 0;
}

bool hp_evaluation_check(const json_t *evaluation, GError **error)
{
    const json_t *outcomes = json_object_get(evaluation, "outcomes"), *last = NULL;
    size_t n_broken = 0;
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        if (ended(json_array_get(outcomes, i), HP_END_ERROR) && !is_unjudged(outcomes, i)) {
            last = json_array_get(outcomes, i);
            n_broken++;
        }
    }
    return 2 * n_broken <= json_array_size(outcomes) ||
           hp_fail(error, HP_ERROR_INPUT, "%zu of the evaluation's %zu episodes failed; in %s: %s",
                   n_broken, json_array_size(outcomes), hp_json_get_string(last, "task"),
                   hp_json_get_string(last, "error"));
}

static json_t *totals_new(const json_t *outcomes)
{
    size_t n = json_array_size(outcomes), n_won = 0, n_scored = 0;
    json_int_t n_truncated = 0, n_errors = 0;
    double reward = 0, turns = 0;
    for (size_t i = 0; i < n; i++) {
        const json_t *outcome = json_array_get(outcomes, i);
        n_won += won(outcomes, i);
        n_scored += !is_unjudged(outcomes, i);
        n_truncated += ended(outcome, HP_END_TRUNCATED);
        n_errors += ended(outcome, HP_END_ERROR);
        reward += hp_json_get_number(outcome, "reward");
        turns += hp_json_get_number(outcome, "turns");
    }
    HpEstimate rate = n_scored ? hp_estimate_rate(n_won, n_scored) : (HpEstimate){.high = 1};
    return json_pack("{s:I, s:o, s:[f, f], s:o, s:f, s:I, s:I, s:o*}", "tasks", (json_int_t)n,
                     "success", n_scored ? json_real(rate.value) : json_null(), "interval",
                     rate.low, rate.high, "reward",
                     n_scored ? json_real(reward / (double)n_scored) : json_null(), "turns",
                     turns / (double)MAX(n, 1), "truncated", n_truncated, "errors", n_errors,
                     "unjudged", n_scored < n ? json_integer((json_int_t)(n - n_scored)) : NULL);
}

static json_t *totals_by_kind_new(const json_t *outcomes)
{
    g_autoptr(json_t) groups = json_object();
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        json_t *outcome = json_array_get(outcomes, i);
        const char *kind = hp_json_get_string(outcome, "kind");
        if (!json_object_get(groups, kind))
            json_object_set_new(groups, kind, json_array());
        json_array_append(json_object_get(groups, kind), outcome);
    }
    json_t *totals = json_object(), *group = NULL;
    const char *kind = NULL;
    json_object_foreach(groups, kind, group) json_object_set_new(totals, kind, totals_new(group));
    return totals;
}

json_t *hp_evaluation_summary_new(const json_t *evaluation)
{
    const json_t *outcomes = json_object_get(evaluation, "outcomes");
    json_t *summary = totals_new(outcomes);
    json_object_set_new(summary, "by_kind", totals_by_kind_new(outcomes));
    json_object_update(summary, (json_t *)evaluation);
    return summary;
}

static bool have_same_tasks(const json_t *first, const json_t *second)
{
    for (size_t i = 0; i < json_array_size(first); i++)
        if (!json_equal(json_object_get(json_array_get(first, i), "task"),
                        json_object_get(json_array_get(second, i), "task")))
            return false;
    return json_array_size(first) > 0 && json_array_size(first) == json_array_size(second);
}

json_t *hp_evaluation_gain_new(const json_t *before, const json_t *after)
{
    const json_t *first = json_object_get(before, "outcomes");
    const json_t *second = json_object_get(after, "outcomes");
    if (!have_same_tasks(first, second))
        return json_null();
    size_t n = 0, n_gained = 0, n_lost = 0;
    for (size_t i = 0; i < json_array_size(first); i++) {
        if (is_unjudged(first, i) || is_unjudged(second, i))
            continue;
        n++;
        n_gained += !won(first, i) && won(second, i);
        n_lost += won(first, i) && !won(second, i);
    }
    if (n == 0)
        return json_null();
    HpEstimate gain = hp_estimate_paired_gain(n_gained, n_lost, n);
    return json_pack("{s:f, s:[f, f], s:I, s:I}", "gain", gain.value, "interval", gain.low,
                     gain.high, "gained", (json_int_t)n_gained, "lost", (json_int_t)n_lost);
}

double hp_interval_percent(const json_t *object, size_t end)
{
    return 100 * json_number_value(json_array_get(json_object_get(object, "interval"), end));
}
