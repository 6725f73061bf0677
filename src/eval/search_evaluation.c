#include "eval/search_evaluation.h"

#include "base/cluster.h"
#include "run/evaluation.h"
#include "run/statistics.h"
#include "teacher/critic.h"

/* One way of trying every task, and what came of it. */
typedef struct {
    GPtrArray *trees, *searches;
    uint64_t n_computed_tokens;
} Trial;

static void trial_clear(Trial *trial)
{
    g_clear_pointer(&trial->searches, g_ptr_array_unref);
    g_clear_pointer(&trial->trees, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, trial_clear)

static bool try_tasks(const HpAgent *agent, const GPtrArray *tasks, uint64_t seed,
                      const HpSearchPlan *plan, Trial *trial, GError **error)
{
    trial->trees =
        hp_evaluation_trees_new(agent->env, (const char *const *)tasks->pdata, tasks->len, seed);
    agent->ops->clear_cache(agent); /* or it would live off the trial before */
    uint64_t before = agent->ops->count_computed(agent);
    trial->searches = hp_search(agent, trial->trees, plan, error);
    trial->n_computed_tokens = agent->ops->count_computed(agent) - before;
    return trial->searches != NULL;
}

/* Sets a budget that `rollouts` plain episodes would use up. */
static bool measure_budget(const HpAgent *agent, const GPtrArray *tasks, uint64_t seed,
                           HpSearchSettings *settings, HpWatcher watcher, GError **error)
{
    HpSearchSettings once = *settings;
    once.rollouts = 1;
    HpSearchPlan plan = {&once, .best_of_n = true, .watcher = watcher};
    g_auto(Trial) trial = {0};
    if (!try_tasks(agent, tasks, seed, &plan, &trial, error))
        return false;
    size_t n_tokens = 0;
    for (size_t i = 0; i < trial.searches->len; i++)
        n_tokens += ((const HpSearch *)trial.searches->pdata[i])->n_tokens;
    n_tokens = hp_cluster_count(n_tokens, NULL);
    settings->tokens = MAX(1, (size_t)((double)(settings->rollouts * n_tokens) / tasks->len));
    return true;
}

static const HpEpisode *get_first(const HpSearch *search)
{
    return search->rollouts->pdata[0];
}

static json_t *summary_new(const HpAgent *agent, const Trial *trial,
                           const HpEpisode *(*choose)(const HpSearch *search))
{
    g_autoptr(GPtrArray) episodes = g_ptr_array_new();
    for (size_t i = 0; i < trial->searches->len; i++)
        g_ptr_array_add(episodes, (HpEpisode *)choose(trial->searches->pdata[i]));
    g_autoptr(json_t) evaluation = hp_evaluation_new(agent, episodes);
    return hp_evaluation_summary_new(evaluation);
}

static json_t *row_new(const HpAgent *agent, const Trial *trial)
{
    json_int_t n_tries = 0, n_tokens = 0, n_afresh = 0;
    json_t *dropped = json_array();
    for (size_t i = 0; i < trial->searches->len; i++) {
        const HpSearch *search = trial->searches->pdata[i];
        n_tries += search->rollouts->len;
        n_tokens += (json_int_t)search->n_tokens;
        n_afresh += (json_int_t)search->n_afresh_tokens;
        for (size_t j = 0; j < search->dropped->len; j++)
            json_array_append_new(dropped, hp_json_string_new(search->dropped->pdata[j]));
    }
    json_t *row = summary_new(agent, trial, hp_search_get_best);
    json_object_update_new(
        row, hp_cluster_merge_take(json_pack("{s:I, s:I, s:I, s:I, s:o}", "tries", n_tries,
                                             "tokens", n_tokens, "computed_tokens",
                                             (json_int_t)trial->n_computed_tokens, "afresh_tokens",
                                             n_afresh, "dropped", dropped)));
    return row;
}

static json_t *critic_account_new(const HpCritic *critic)
{
    json_t *account =
        json_pack("{s:s, s:I, s:I, s:I}", "name", hp_critic_get_name(critic), "rankings",
                  (json_int_t)critic->n_asked, "unreadable", (json_int_t)critic->n_unanswered,
                  "compared", (json_int_t)critic->n_compared);
    if (critic->n_compared > 0) {
        HpEstimate agreement = hp_estimate_rate(critic->n_agreed, critic->n_compared);
        json_object_update_new(account,
                               json_pack("{s:f, s:[f, f], s:f}", "agreement", agreement.value,
                                         "interval", agreement.low, agreement.high, "chance",
                                         critic->n_by_chance / critic->n_compared));
    }
    return account;
}

static json_t *sees_new(const HpCritic *critic, bool where_unsure)
{
    json_t *sees = json_pack(
        "[s, s]", "Search and best-of-n see the true reward of every try, and keep their best.",
        "Search may go back to any earlier turn; best-of-n starts each try afresh.");
    if (where_unsure)
        json_array_append_new(sees, json_string("Search branches where the agent was unsure, and "
                                                "plays on from there at eval_temperature."));
    if (hp_critic_is_expert(critic))
        json_array_append_new(
            sees, json_string("Search also asks the environment's expert; best-of-n does not."));
    return sees;
}

json_t *hp_search_evaluation_new(const HpAgent *agent, const HpTeacher *ranker,
                                 const GPtrArray *tasks, uint64_t seed,
                                 const HpSearchSettings *settings, bool where_unsure,
                                 HpWatcher watcher, GError **error)
{
    g_assert(tasks->len > 0);
    HpSearchSettings budgeted = *settings;
    HpCritic critic = {.teacher = ranker};
    if (!budgeted.tokens && !measure_budget(agent, tasks, seed, &budgeted, watcher, error))
        return NULL;
    HpSearchPlan tree = {&budgeted, hp_critic_ranker(&critic), .stop_at_success = true,
                         .where_unsure = where_unsure, .watcher = watcher};
    HpSearchPlan flat = {&budgeted, .stop_at_success = true, .best_of_n = true, .watcher = watcher};
    g_auto(Trial) searched = {0};
    g_auto(Trial) sampled = {0};
    if (!try_tasks(agent, tasks, seed, &tree, &searched, error) ||
        !try_tasks(agent, tasks, seed, &flat, &sampled, error))
        return NULL;

    hp_critic_sum_ranks(&critic);
    json_t *result = row_new(agent, &searched), *baseline = row_new(agent, &sampled);
    json_object_update_new(
        result,
        json_pack("{s:o, s:o, s:o, s:I, s:s, s:o, s:o}", "best_of_n", baseline, "one_try",
                  summary_new(agent, &sampled, get_first), "over_best_of_n",
                  hp_evaluation_gain_new(baseline, result), "budget_tokens",
                  (json_int_t)budgeted.tokens, "selection", where_unsure ? "unsure" : "ucb", "sees",
                  sees_new(&critic, where_unsure), "critic", critic_account_new(&critic)));
    return result;
}
