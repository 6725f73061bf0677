/* hairpin eval: plays a split's tasks. It stores nothing. */
#include "base/cluster.h"
#include "cli/command.h"
#include "cli/print.h"
#include "eval/judge_accuracy.h"
#include "eval/result.h"
#include "eval/search_evaluation.h"
#include "eval/search_table.h"
#include "recipe/values.h"
#include "run/evaluation.h"
#include "run/warnings.h"
#include "teacher/judge.h"
#include "train/meter.h"
#include "train/model_pool.h"

enum { MAX_TRIES = 1000 };

static bool read_flags(HpRecipe *recipe, const HpArguments *arguments, GError **error)
{
    uint64_t n_tasks = recipe->eval_tasks;
    const HpOption *option = hp_option_find(HP_KEYS_EVALUATION, "eval_tasks");
    if (!hp_flag_count(arguments, "tasks", 1, (uint64_t)option->max, &n_tasks, error))
        return false;
    recipe->eval_tasks = n_tasks;
    recipe->eval_split = hp_flag_text(arguments, "split", recipe->eval_split);
    recipe->env = hp_flag_text(arguments, "env", recipe->env);
    if (!recipe->env)
        return hp_fail(error, HP_ERROR_USAGE, "eval needs --env, unless it is given a run");
    return n_tasks > 0 || hp_option_set(option, option->fallback, recipe, error);
}

static void print_summary(json_t *summary)
{
    hp_printf("The %s split, with %s decoding and 95%% intervals:\n",
              hp_json_get_string(summary, "split"), hp_json_get_string(summary, "decoding"));
    hp_print_judge(hp_json_get_string(summary, "scored_by"));
    hp_print_success("all", summary, NULL);
    json_t *kinds = json_object_get(summary, "by_kind");
    for (void *at = json_object_iter(kinds); at && json_object_size(kinds) > 1;
         at = json_object_iter_next(kinds, at))
        hp_print_success(json_object_iter_key(at), json_object_iter_value(at), NULL);
    const json_t *all = json_object_get(summary, "all_tries");
    if (all)
        printf("Won in all of %.0f tries: %.1f%% [%.1f, %.1f] of the tasks\n",
               hp_json_get_number(all, "tries"), 100 * hp_json_get_number(all, "success"),
               hp_interval_percent(all, 0), hp_interval_percent(all, 1));
    printf("On average: reward %.3f, %.1f turns, of which %.1f%% were invalid, and %.0f tokens\n",
           hp_json_get_number(summary, "reward"), hp_json_get_number(summary, "turns"),
           100 * hp_json_get_number(summary, "invalid"),
           hp_json_get_number(summary, "episode_tokens"));
    const json_t *judge = json_object_get(summary, "judge");
    if (judge)
        printf("The judge was right on %.0f episodes, took %.0f losses for wins and %.0f wins for "
               "losses, and gave no verdict on %.0f\n",
               hp_json_get_number(judge, "right"), hp_json_get_number(judge, "false_wins"),
               hp_json_get_number(judge, "false_losses"), hp_json_get_number(judge, "unanswered"));
    hp_print_first_cause(summary);
    hp_print_warnings(summary);
}

static void print_search(json_t *summary)
{
    g_autofree char *text = hp_search_table_new(summary);
    hp_print_text(stdout, "", text);
    hp_print_judge(hp_json_get_string(summary, "scored_by"));
    hp_print_first_cause(summary);
    hp_print_warnings(summary);
}

static json_t *search(HpModelPool *pool, const HpAgent *agent, const GPtrArray *tasks,
                      HpWatcher watcher, GError **error)
{
    const HpRecipe *recipe = pool->recipe;
    const char *spec = hp_recipe_get_critic(recipe);
    g_autoptr(HpTeacher) critic =
        spec ? hp_teacher_open(spec, agent, &pool->teacher_factory, error) : NULL;
    if (spec && !critic)
        return NULL;
    return hp_search_evaluation_new(agent, critic, tasks, recipe->eval_seed, &recipe->search,
                                    watcher, error);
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

static json_t *play(HpModelPool *pool, const HpAgent *agent, const GPtrArray *tasks,
                    uint64_t n_tries, const char *judge_spec, HpWatcher watcher, GError **error)
{
    g_autoptr(HpTeacher) judge =
        judge_spec ? hp_teacher_open(judge_spec, agent, &pool->teacher_factory, error) : NULL;
    if (judge_spec && !judge)
        return NULL;
    g_autoptr(json_t) evaluation = json_object();
    g_autoptr(GPtrArray) trees = hp_trees_new();
    /* A seed has 32 bits, so no try repeats one of another eval_seed. */
    for (uint64_t i = 0; i < n_tries; i++)
        if (!try_tasks(agent, tasks, pool->recipe->eval_seed + (i << 32), watcher, evaluation,
                       judge ? trees : NULL, error))
            return NULL;
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    if (judge && json_object_set_new(evaluation, "judge", hp_verdicts_new(judge, episodes, error)))
        return NULL;
    return hp_evaluation_summary_new(evaluation);
}

/* Collective. The time is this rank's, since all end together. */
static json_t *cost_new(const HpModelPool *pool, const HpAgent *agent, gint64 start_us)
{
    json_t *cost = hp_cluster_merge_take(json_pack(
        "{s:I, s:I}", "computed_tokens", (json_int_t)hp_engine_info(agent->engine).forward_tokens,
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

static bool check_ranks_agree(const HpArguments *arguments, const HpTarget *target,
                              const json_t *origin, GError **error)
{
    g_autofree char *keys = g_strjoinv(" ", arguments->overrides);
    g_autoptr(json_t) own =
        json_pack("{s:s?, s:o, s:o}", "model_identity",
                  hp_json_get_string(json_object_get(origin, "digests"), "model"), "the checkpoint",
                  hp_json_nullable_new(target->checkpoint), "key=value", hp_json_string_new(keys));
    for (const HpFlag *flag = hp_command_eval.flags; flag->name; flag++)
        json_object_set_new(own, flag->name,
                            hp_json_nullable_new(hp_flag_text(arguments, flag->name, NULL)));
    return hp_cluster_check_same(own, "models or settings", error);
}

static bool run_eval(const HpArguments *arguments, GError **error)
{
    bool searches = hp_flag_text(arguments, "search", NULL);
    const char *judge = hp_flag_text(arguments, "judge", NULL);
    uint64_t n_tries = 1;
    if (!hp_flag_count(arguments, "tries", 1, MAX_TRIES, &n_tries, error))
        return false;
    if (searches && (judge || n_tries > 1))
        return hp_fail(error, HP_ERROR_USAGE, "--%s is for an evaluation without --search",
                       judge ? "judge" : "tries");
    g_autoptr(HpTarget) target =
        hp_target_open(arguments->operand, arguments->overrides, hp_command_eval.keys, error);
    if (!target || !read_flags(&target->recipe, arguments, error))
        return false;
    const HpRecipe *recipe = &target->recipe;
    g_autoptr(HpEnv) env = hp_env_open_with(recipe->env, &recipe->env_settings, error);
    hp_progress_env_notes(env);
    g_autoptr(GPtrArray) tasks =
        env ? hp_sample_tasks(env, recipe->eval_split, recipe->eval_tasks, error) : NULL;
    g_autoptr(HpModelPool) pool = hp_model_pool_new(recipe);
    HpAgent *agent = tasks ? hp_model_pool_open_agent(pool, target, env, error) : NULL;
    /* With --judge alone, a rubric is that one's, to be checked against the environment. */
    bool appoints = !judge || recipe->standards.judge;
    if (!agent ||
        (appoints && !hp_judge_appoint(agent, &pool->teacher_factory, &pool->judge, error)))
        return false;
    g_autoptr(json_t) origin = hp_result_origin_new(target, agent->model, searches, error);
    if (!origin || !check_ranks_agree(arguments, target, origin, error))
        return false;
    gint64 start_us = g_get_monotonic_time();
    HpMeter meter;
    HpWatcher watcher = {hp_meter_report, &meter};
    hp_meter_start(&meter, agent->engine, recipe->eval_split, 0, 0);
    g_autoptr(json_t) summary = searches ? search(pool, agent, tasks, watcher, error)
                                         : play(pool, agent, tasks, n_tries, judge, watcher, error);
    hp_model_pool_report_bill(pool, summary);
    hp_progress_clear();
    if (summary) {
        json_object_set_new(summary, "cost", cost_new(pool, agent, start_us));
        json_object_set_new(summary, "warnings", warnings_new(target, agent, summary));
    }
    if (!summary || !hp_cluster_check(error) || !hp_evaluation_check(summary, error) ||
        !check_scored(summary, error))
        return false;
    if (pool->judge)
        json_object_set_new(summary, "scored_by", hp_json_string_new(pool->judge->name));
    json_object_set(summary, "env", json_object_get(json_object_get(origin, "settings"), "env"));
    json_object_set_new(summary, "split", hp_json_string_new(recipe->eval_split));
    json_object_update(summary, origin);
    if (arguments->json)
        hp_print_json_take(g_steal_pointer(&summary));
    else
        (searches ? print_search : print_summary)(summary);
    return true;
}

const HpCommand hp_command_eval = {
    .name = "eval",
    .operand = "MODEL|RUN",
    .keys = HP_KEYS_BASE_MODEL | HP_KEYS_OWN_MODEL | HP_KEYS_PLAY | HP_KEYS_EVALUATION |
            HP_KEYS_SEARCH | HP_KEYS_MACHINE | HP_KEYS_HOSTED,
    .summary = "Play held-out tasks, and print success with its interval.",
    .flags =
        (const HpFlag[]){
            {"env", "ENV", "the environment (default: the run's)"},
            {"split", "SPLIT", "the split (default: eval_split)"},
            {"tasks", "N", "the most tasks to play (default: eval_tasks)"},
            {"tries", "K",
             "play each task K times, and also give the share won in all (default: 1)"},
            {"search", NULL, "play by tree search, beside best-of-n sampling at the same cost"},
            {"judge", "TEACHER",
             "also have it say which episodes were won, and print how often it is right"},
            {0}},
    .shares_out = true,
    .run = run_eval,
};
