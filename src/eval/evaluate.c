#include "eval/evaluate.h"

#include "base/cluster.h"
#include "eval/judge_accuracy.h"
#include "eval/result.h"
#include "eval/search_evaluation.h"
#include "run/evaluation.h"
#include "run/warnings.h"
#include "teacher/judge.h"
#include "train/meter.h"
#include "train/model_pool.h"

/* The default where it can be had, as in agentq. docs/results.md sets it beside UCB1. */
static bool searches_unsure(const HpEvalRequest *request, const HpAgent *agent)
{
    return request->selection ? g_str_equal(request->selection, "unsure")
                              : request->searches && agent->ops->has_logprobs;
}

/* The policy's own probabilities guide that search, so it pays for a critic only if the command
 * names one. */
static bool prepare_unsure_search(const HpEvalRequest *request, const HpAgent *agent,
                                  HpRecipe *recipe, GError **error)
{
    if (!agent->ops->has_logprobs)
        return hp_fail(error, HP_ERROR_USAGE,
                       "--selection unsure needs a local model, since a hosted one doesn't say how "
                       "sure it is; give --selection ucb");
    for (char **override = request->overrides; *override; override++)
        if (g_str_has_prefix(*override, "search.critic="))
            return true;
    return hp_recipe_set(recipe, "search.critic", "none", "search.critic", error);
}

static json_t *search(HpModelPool *pool, const HpAgent *agent, const GPtrArray *tasks,
                      bool where_unsure, HpWatcher watcher, GError **error)
{
    const HpRecipe *recipe = pool->recipe;
    const char *spec = hp_recipe_get_critic(recipe);
    g_autoptr(HpTeacher) critic =
        spec ? hp_teacher_open(spec, agent, &pool->teacher_factory, error) : NULL;
    if (spec && !critic)
        return NULL;
    return hp_search_evaluation_new(agent, critic, tasks, recipe->eval_seed, &recipe->search,
                                    where_unsure, watcher, error);
}

/* Adds a try at each task to the evaluation, and its trees to `trees` unless that is NULL. */
static bool try_tasks(const HpAgent *agent, const GPtrArray *tasks, uint64_t seed,
                      HpWatcher watcher, json_t *evaluation, GPtrArray *trees, GError **error)
{
    GPtrArray *played =
        hp_evaluate(agent, (const char *const *)tasks->pdata, tasks->len, seed, watcher, error);
    if (!played)
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(played, HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) own = hp_evaluation_new(agent, episodes);
    json_array_extend(json_object_get(evaluation, "outcomes"), json_object_get(own, "outcomes"));
    json_object_update_missing(evaluation, own);
    if (trees)
        g_ptr_array_extend_and_steal(trees, played);
    else
        g_ptr_array_unref(played);
    return hp_cluster_check(error);
}

/* Shows a watcher all the tries at the tasks as one piece of work. */
typedef struct {
    HpWatcher watcher;
    uint64_t n_tries;
    HpTally earlier, through; /* in the tries before this one, and with it */
} Tries;

static bool report_tries(void *data, const char *phase, const HpTally *through, size_t n_episodes,
                         GError **error)
{
    Tries *tries = data;
    tries->through = (HpTally){.episodes = tries->earlier.episodes + through->episodes,
                               .successes = tries->earlier.successes + through->successes};
    return hp_watcher_report(tries->watcher, phase, &tries->through, tries->n_tries * n_episodes,
                             error);
}

static json_t *play(HpModelPool *pool, const HpAgent *agent, const GPtrArray *tasks,
                    uint64_t n_tries, const char *judge_spec, HpWatcher watcher, GError **error)
{
    g_autoptr(HpTeacher) judge =
        judge_spec ? hp_teacher_open(judge_spec, agent, &pool->teacher_factory, error) : NULL;
    if (judge_spec && !judge)
        return NULL;
    g_autoptr(json_t) evaluation = json_object();
    g_autoptr(GPtrArray) trees = hp_trees_new();
    Tries tries = {watcher, .n_tries = n_tries};
    /* eval_seed has 32 bits and the try's number goes above them, so no two tries share a seed. */
    for (uint64_t i = 0; i < n_tries; i++) {
        if (!try_tasks(agent, tasks, pool->recipe->eval_seed + (i << 32),
                       (HpWatcher){report_tries, &tries}, evaluation, judge ? trees : NULL, error))
            return NULL;
        tries.earlier = tries.through;
    }
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    if (judge && json_object_set_new(evaluation, "judge", hp_verdicts_new(judge, episodes, error)))
        return NULL;
    return hp_evaluation_summary_new(evaluation);
}

/* Collective. The time is this rank's, since all end together. */
static json_t *cost_new(const HpModelPool *pool, const HpAgent *agent, gint64 start_us)
{
    json_t *cost = hp_cluster_merge_take(
        json_pack("{s:I, s:I}", "computed_tokens", (json_int_t)agent->ops->count_computed(agent),
                  "hosted_tokens", (json_int_t)pool->account.bill.tokens));
    json_object_set_new(cost, "seconds",
                        json_real((double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC));
    return cost;
}

/* Collective. */
static json_t *warnings_new(const HpTarget *target, const HpAgent *agent, const json_t *summary)
{
    json_t *warnings = json_array();
    hp_warnings_add_take(warnings,
                         hp_target_tasks_warning_dup(target, target->recipe.env, agent->env));
    hp_warnings_add_evaluation(warnings, summary);
    hp_warnings_add_play(warnings, agent);
    return warnings;
}

static bool check_scored(const json_t *summary, GError **error)
{
    const json_t *first = json_array_get(json_object_get(summary, "outcomes"), 0);
    return !json_is_null(json_object_get(summary, "success")) ||
           hp_fail(error, HP_ERROR_SERVICE, "no episode was scored; in %s: %s",
                   hp_json_get_string(first, "task"), hp_json_get_string(first, "error"));
}

static bool apply_request(HpRecipe *recipe, const HpEvalRequest *request, GError **error)
{
    recipe->env = request->env ? request->env : recipe->env;
    recipe->eval_split = request->split ? request->split : recipe->eval_split;
    recipe->eval_tasks = request->n_tasks ? request->n_tasks : recipe->eval_tasks;
    if (!recipe->env)
        return hp_fail(error, HP_ERROR_USAGE, "eval needs --env, unless it is given a run");
    if (recipe->eval_tasks > 0)
        return true;
    /* The run evaluated nothing, but the user now asks for an evaluation. */
    const HpKey *key = hp_setting_find_key("eval_tasks");
    return hp_key_set(key, key->default_text, recipe, error);
}

static bool check_ranks_agree(const HpEvalRequest *request, const HpTarget *target,
                              const json_t *origin, GError **error)
{
    g_autofree char *keys = g_strjoinv(" ", request->overrides);
    g_autoptr(json_t) own =
        json_pack("{s:s?, s:o, s:o, s:o, s:o, s:I, s:I, s:b, s:s?, s:o}", "model_identity",
                  hp_json_get_string(json_object_get(origin, "digests"), "model"), "the checkpoint",
                  hp_json_nullable_new(target->checkpoint), "key=value", hp_json_string_new(keys),
                  "env", hp_json_nullable_new(request->env), "split",
                  hp_json_nullable_new(request->split), "tasks", (json_int_t)request->n_tasks,
                  "tries", (json_int_t)request->n_tries, "search", request->searches, "selection",
                  request->selection, "judge", hp_json_nullable_new(request->judge));
    return hp_cluster_check_same(own, "models or settings", error);
}

/* The summary of what the agent plays, with its cost and warnings. */
static json_t *measure_new(const HpEvalRequest *request, const HpTarget *target, HpModelPool *pool,
                           const HpAgent *agent, const GPtrArray *tasks, GError **error)
{
    gint64 start_us = g_get_monotonic_time();
    HpMeter meter;
    HpWatcher watcher = {hp_meter_report, &meter};
    hp_meter_start(&meter, agent->engine, target->recipe.eval_split, 0, 0);
    g_autoptr(json_t) summary =
        request->searches
            ? search(pool, agent, tasks, searches_unsure(request, agent), watcher, error)
            : play(pool, agent, tasks, request->n_tries, request->judge, watcher, error);
    hp_model_pool_report_bill(pool, summary);
    hp_progress_clear();
    if (!summary)
        return NULL;
    json_object_set_new(summary, "cost", cost_new(pool, agent, start_us));
    json_object_set_new(summary, "warnings", warnings_new(target, agent, summary));
    bool is_sound = hp_cluster_check(error) && hp_evaluation_check(summary, error) &&
                    check_scored(summary, error);
    return is_sound ? g_steal_pointer(&summary) : NULL;
}

json_t *hp_eval_new(const HpEvalRequest *request, GError **error)
{
    g_autoptr(HpTarget) target =
        hp_target_open(request->target, request->overrides, HP_KEYS_OF_EVAL, error);
    if (!target || !apply_request(&target->recipe, request, error))
        return NULL;

    const HpRecipe *recipe = &target->recipe;
    hp_env_settings_withhold_keys(&target->recipe.env_settings, request->judge);
    g_autoptr(HpEnv) env = hp_env_open_with(recipe->env, &recipe->env_settings, error);
    hp_progress_env_notes(env);
    g_autoptr(GPtrArray) tasks =
        env ? hp_sample_tasks(env, recipe->eval_split, recipe->eval_tasks, error) : NULL;
    g_autoptr(HpModelPool) pool = hp_model_pool_new(recipe);
    HpAgent *agent = tasks ? hp_model_pool_open_agent(pool, target, env, error) : NULL;
    /* With --judge and no key `judge`, any rubric is for the judge that is being checked, and the
     * environment still gives the rewards. */
    bool appoints = !request->judge || recipe->teacher_settings.judge;
    if (!agent ||
        (appoints && !hp_judge_appoint(agent, &pool->teacher_factory, &pool->judge, error)))
        return NULL;
    if (searches_unsure(request, agent) &&
        !prepare_unsure_search(request, agent, &target->recipe, error))
        return NULL;
    g_autoptr(json_t) origin = hp_result_origin_new(target, agent->model, request->searches, error);
    if (!origin || !check_ranks_agree(request, target, origin, error))
        return NULL;

    json_t *summary = measure_new(request, target, pool, agent, tasks, error);
    if (!summary)
        return NULL;
    if (pool->judge)
        json_object_set_new(summary, "scored_by", hp_json_string_new(pool->judge->name));
    json_object_set(summary, "env", json_object_get(json_object_get(origin, "settings"), "env"));
    json_object_set_new(summary, "split", hp_json_string_new(recipe->eval_split));
    json_object_update(summary, origin);
    return summary;
}
