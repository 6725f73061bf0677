#include "run/evaluation.h"

#include "agent/conversation.h"
#include "agent/resolve.h"
#include "base/cluster.h"
#include "chat/calls.h"
#include "run/statistics.h"

#include <math.h>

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

static const json_t *function_name(const json_t *list, size_t index)
{
    return json_object_get(json_object_get(json_array_get(list, index), "function"), "name");
}

/* A call that is not well formed stays in the reply's content. */
static bool calls_known_tools(const HpTurn *turn)
{
    g_autoptr(json_t) reply = hp_reply_parse(turn->action);
    g_autoptr(json_t) tools = hp_turn_tools_new(turn->parent);
    const json_t *calls = json_object_get(reply, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        bool is_known = false;
        for (size_t j = 0; j < json_array_size(tools); j++)
            is_known |= json_equal(function_name(calls, i), function_name(tools, j));
        if (!is_known)
            return false;
    }
    const char *content = hp_json_get_string(reply, "content");
    return !content || !strstr(content, HP_CALL_OPEN);
}

static bool is_valid(const HpEnv *env, const HpTurn *turn)
{
    if (!turn->action)
        return false;
    if (hp_env_has(env, HP_ENV_CHATS))
        return calls_known_tools(turn);
    const char *const *listed = (const char *const *)turn->parent->actions;
    return !listed || hp_env_has_unlisted_actions(env) || g_strv_contains(listed, turn->action) ||
           hp_action_is_among(turn->action, listed);
}

static json_t *outcome_new(const HpEnv *env, const HpEpisode *episode)
{
    const char *task = episode->from->tree->task;
    const HpTurn *last = hp_episode_get_last(episode);
    size_t n_invalid = 0, n_cut = 0, n_tokens = 0;
    for (const HpTurn *turn = last; turn->parent; turn = turn->parent) {
        n_invalid += !is_valid(env, turn);
        n_cut += turn->is_cut;
        n_tokens += turn->n_billed + (turn->prompt ? turn->prompt->len : 0) +
                    (turn->reply ? turn->reply->ids->len : 0);
    }
    return json_pack("{s:s, s:s, s:b, s:f, s:I, s:I, s:I, s:s, s:o*, s:o*, s:o*}", "task", task,
                     "kind", hp_env_get_kind(env, task), "success", last->success, "reward",
                     hp_episode_return(episode), "turns", (json_int_t)last->depth, "invalid",
                     (json_int_t)n_invalid, "tokens", (json_int_t)n_tokens, "ending",
                     hp_end_name(episode->end), "error",
                     episode->error ? hp_json_string_new(episode->error) : NULL, "unjudged",
                     episode->unjudged ? json_true() : NULL, "cut_replies",
                     n_cut ? json_integer((json_int_t)n_cut) : NULL);
}

json_t *hp_evaluation_new(const HpAgent *agent, const GPtrArray *episodes)
{
    json_t *outcomes = json_array();
    /* An environment that says so has lists, even if no episode came as far as one. */
    bool actions_listed = hp_env_has_unlisted_actions(agent->env);
    for (size_t i = 0; i < episodes->len; i++) {
        actions_listed |= met_a_list(hp_episode_get_last(episodes->pdata[i]));
        json_array_append_new(outcomes, outcome_new(agent->env, episodes->pdata[i]));
    }
    bool constrained =
        agent->vocab || (agent->settings.constrain && hp_cluster_any(actions_listed));
    const char *held = agent->ops->constrained_decoding;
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

json_t *hp_outcomes_group_new(const json_t *outcomes, const char *key)
{
    json_t *groups = json_object();
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        json_t *outcome = json_array_get(outcomes, i);
        const char *name = hp_json_get_string(outcome, key);
        if (!json_object_get(groups, name))
            json_object_set_new(groups, name, json_array());
        json_array_append(json_object_get(groups, name), outcome);
    }
    return groups;
}

double hp_tries_share_won(const json_t *tries)
{
    double n_won = 0;
    for (size_t i = 0; i < json_array_size(tries); i++)
        n_won += is_unjudged(tries, i) ? NAN : (double)won(tries, i);
    return n_won / (double)json_array_size(tries);
}

static double sum_of(const json_t *outcomes, const char *key)
{
    double sum = 0;
    for (size_t i = 0; i < json_array_size(outcomes); i++)
        sum += hp_json_get_number(json_array_get(outcomes, i), key);
    return sum;
}

static json_t *success_new(HpScores scores)
{
    HpEstimate rate = scores.n_tasks ? hp_estimate_pooled(scores) : (HpEstimate){.high = 1};
    return json_pack("{s:o, s:[f, f]}", "success",
                     scores.n_tasks ? json_real(rate.value) : json_null(), "interval", rate.low,
                     rate.high);
}

/* The totals that count tasks, where the others count episodes. */
static json_t *task_totals_new(const json_t *outcomes)
{
    g_autoptr(json_t) tasks = hp_outcomes_group_new(outcomes, "task");
    size_t n = json_object_size(tasks), n_scored = 0;
    size_t n_tries = json_array_size(outcomes) / MAX(n, 1);
    g_autofree double *shares = g_new(double, n + 1), *sweeps = g_new(double, n + 1);
    double reward = 0;
    for (void *at = json_object_iter(tasks); at; at = json_object_iter_next(tasks, at)) {
        double share = hp_tries_share_won(json_object_iter_value(at));
        if (isnan(share))
            continue;
        reward += sum_of(json_object_iter_value(at), "reward");
        shares[n_scored] = share;
        sweeps[n_scored++] = share == 1;
    }
    json_t *totals = json_pack("{s:I}", "tasks", (json_int_t)n);
    json_object_update_new(totals, success_new((HpScores){shares, 1, n_scored, n_tries}));
    json_object_set_new(totals, "reward",
                        n_scored ? json_real(reward / (double)(n_scored * n_tries)) : json_null());
    if (n_scored < n)
        json_object_set_new(totals, "unjudged", json_integer((json_int_t)(n - n_scored)));
    if (n_tries > 1) {
        json_t *all = success_new((HpScores){sweeps, 1, n_scored, 1});
        json_object_set_new(all, "tries", json_integer((json_int_t)n_tries));
        json_object_set_new(totals, "all_tries", all);
    }
    return totals;
}

json_t *hp_outcomes_totals_new(const json_t *outcomes)
{
    json_int_t n_truncated = 0, n_errors = 0;
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        n_truncated += ended(json_array_get(outcomes, i), HP_END_TRUNCATED);
        n_errors += ended(json_array_get(outcomes, i), HP_END_ERROR);
    }
    double n = (double)MAX(json_array_size(outcomes), 1), turns = sum_of(outcomes, "turns");
    json_t *totals = task_totals_new(outcomes);
    json_object_update_new(totals, json_pack("{s:f, s:I, s:I}", "turns", turns / n, "truncated",
                                             n_truncated, "errors", n_errors));
    if (json_object_get(json_array_get(outcomes, 0), "invalid"))
        json_object_update_new(totals, json_pack("{s:f, s:f}", "invalid",
                                                 sum_of(outcomes, "invalid") / fmax(turns, 1),
                                                 "episode_tokens", sum_of(outcomes, "tokens") / n));
    return totals;
}

json_t *hp_evaluation_summary_new(const json_t *evaluation)
{
    const json_t *outcomes = json_object_get(evaluation, "outcomes");
    json_t *summary = hp_outcomes_totals_new(outcomes);
    json_t *kinds = hp_outcomes_group_new(outcomes, "kind");
    for (void *at = json_object_iter(kinds); at; at = json_object_iter_next(kinds, at))
        json_object_iter_set_new(kinds, at, hp_outcomes_totals_new(json_object_iter_value(at)));
    json_object_set_new(summary, "by_kind", kinds);
    json_object_update(summary, (json_t *)evaluation);
    return summary;
}

static int by_task(const void *a, const void *b)
{
    return g_strcmp0(hp_json_get_string(*(json_t *const *)a, "task"),
                     hp_json_get_string(*(json_t *const *)b, "task"));
}

void hp_outcomes_sort(json_t *outcomes)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(outcomes); i++)
        g_ptr_array_add(sorted, json_incref(json_array_get(outcomes, i)));
    g_ptr_array_sort(sorted, by_task);
    for (size_t i = 0; i < sorted->len; i++)
        json_array_set_new(outcomes, i, sorted->pdata[i]);
}

static void add_pair(HpPaired *paired, const json_t *before, size_t i, const json_t *after,
                     size_t j)
{
    if (is_unjudged(before, i) || is_unjudged(after, j))
        return;
    paired->n_tasks++;
    paired->n_gained += !won(before, i) && won(after, j);
    paired->n_lost += won(before, i) && !won(after, j);
    paired->n_won_by_both += won(before, i) && won(after, j);
}

HpPaired hp_outcomes_pair(const json_t *before, const json_t *after)
{
    g_autoptr(json_t) tasks = hp_outcomes_group_new(before, "task");
    HpPaired paired = {0};
    for (size_t i = 0; i < json_array_size(after); i++) {
        const json_t *tries =
            json_object_get(tasks, hp_json_get_string(json_array_get(after, i), "task"));
        if (tries)
            add_pair(&paired, tries, 0, after, i);
    }
    return paired;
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
    HpPaired paired = {0};
    for (size_t i = 0; i < json_array_size(first); i++)
        add_pair(&paired, first, i, second, i);
    if (paired.n_tasks == 0)
        return json_null();
    HpEstimate gain = hp_estimate_paired_gain(paired.n_gained, paired.n_lost, paired.n_tasks);
    return json_pack("{s:f, s:[f, f], s:I, s:I}", "gain", gain.value, "interval", gain.low,
                     gain.high, "gained", (json_int_t)paired.n_gained, "lost",
                     (json_int_t)paired.n_lost);
}

double hp_interval_percent(const json_t *object, size_t end)
{
    return 100 * json_number_value(json_array_get(json_object_get(object, "interval"), end));
}
