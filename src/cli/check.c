/* hairpin check: what is wrong with an environment or a recipe, before a long run finds out. */
#include "agent/tool_schemas.h"
#include "base/progress.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/table.h"
#include "env/checkup.h"
#include "env/overlap.h"
#include "recipe/recipe.h"
#include "recipe/shipped.h"
#include "run/evaluation.h"
#include "run/verdict.h"
#include "run/warnings.h"
#include "train/forecast.h"

enum { MAX_EPISODES = 100000, MAX_SECONDS = 86400 };

static void describe(json_t *report, const HpEnv *env)
{
    json_t *tasks = json_object(), *notes = json_array();
    for (const char *const *split = hp_env_get_splits(env); *split; split++) {
        size_t n_tasks = 0;
        hp_env_get_tasks(env, *split, &n_tasks, NULL);
        json_object_set_new(tasks, *split, json_integer((json_int_t)n_tasks));
    }
    for (const char *const *note = hp_env_get_notes(env); *note; note++)
        json_array_append_new(notes, hp_json_string_new(*note));
    const char *way_back = hp_env_can_dup(env)                 ? "snapshots"
                           : hp_env_check_branching(env, NULL) ? "replay"
                                                               : "none";
    json_object_update_new(report,
                           json_pack("{s:o, s:o, s:b, s:s}", "tasks", tasks, "notes", notes,
                                     "chats", hp_env_has(env, HP_ENV_CHATS), "way_back", way_back));
}

static void print_each(const char *label, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        hp_print_text(stdout, label, json_string_value(json_array_get(sentences, i)));
}

static void print_env(const json_t *report)
{
    const json_t *tasks = json_object_get(report, "tasks"), *play = json_object_get(report, "play");
    printf("Tasks: %.0f train, %.0f validation and %.0f test, played %s.\n",
           hp_json_get_number(tasks, "train"), hp_json_get_number(tasks, "validation"),
           hp_json_get_number(tasks, "test"),
           json_is_true(json_object_get(report, "chats")) ? "as conversations" : "in plain text");
    printf("The way back to an earlier turn: %s.\n", hp_json_get_string(report, "way_back"));
    if (hp_json_get_number(play, "episodes") > 0)
        printf("Episodes played by %s: %.0f, of which %.0f ended and %.0f won.\n",
               hp_json_get_string(play, "player"), hp_json_get_number(play, "episodes"),
               hp_json_get_number(play, "ended"), hp_json_get_number(play, "won"));
}

static void print_splits(json_t *splits)
{
    double n_tasks = 0, n_read = 0;
    for (void *at = json_object_iter(splits); at; at = json_object_iter_next(splits, at)) {
        n_tasks += hp_json_get_number(json_object_iter_value(at), "tasks");
        n_read += hp_json_get_number(json_object_iter_value(at), "read");
    }
    if (splits)
        printf("The splits were compared by all ids, and by how %.0f of their %.0f tasks begin.\n",
               n_read, n_tasks);
}

static void add_row(HpTable *table, const char *name, const json_t *part)
{
    double seconds = hp_json_get_number(part, "seconds");
    double n_hosted = hp_json_get_number(part, "hosted_tokens");
    const char *bound = json_is_true(json_object_get(part, "at_least")) ? "over " : "";
    hp_table_add_row(table);
    hp_table_add(table, "%s", name);
    g_autofree char *time = hp_duration_dup(seconds);
    hp_table_add(table, "%s%s", bound, time);
    if (n_hosted > 0)
        hp_table_add(table, "%s%.0f", bound, n_hosted);
}

static void print_forecast(const json_t *report)
{
    const json_t *total = json_object_get(report, "estimate"),
                 *parts = json_object_get(report, "parts");
    if (!total)
        return;
    g_autoptr(HpTable) table = hp_table_new(1);
    hp_table_add_headings(table, "Roughly|time|hosted tokens");
    for (size_t i = 0; i < json_array_size(parts); i++)
        add_row(table, hp_json_get_string(json_array_get(parts, i), "name"),
                json_array_get(parts, i));
    add_row(table, "in all", total);
    hp_table_print(table);
    g_autofree char *memory = g_format_size((guint64)hp_json_get_number(total, "memory_bytes"));
    g_autofree char *disk = g_format_size((guint64)hp_json_get_number(total, "disk_bytes"));
    printf("\nThe models take up to %s of memory, and the run at its largest about %s of disk.\n",
           memory, disk);
}

static void print_report(const json_t *report)
{
    if (json_object_get(report, "tasks"))
        print_env(report);
    print_splits(json_object_get(report, "splits"));
    print_forecast(report);
    print_each("Note: ", json_object_get(report, "notes"));
    print_each("Warning: ", json_object_get(report, "warnings"));
    print_each("Fault: ", json_object_get(report, "faults"));
    if (json_is_true(json_object_get(report, "ok")))
        puts("No fault found.");
}

static size_t count_faults(const json_t *report)
{
    return json_array_size(json_object_get(report, "faults"));
}

/* Going by the tools of a few training tasks. */
static void warn_of_schemas(json_t *report, const HpEnv *env, const HpRecipe *recipe)
{
    enum { N_TASKS = 8 };
    if (!hp_env_has(env, HP_ENV_CHATS) || !recipe->agent.constrain || count_faults(report) > 0)
        return;
    g_autoptr(GPtrArray) tasks = hp_sample_tasks(env, "train", N_TASKS, NULL);
    g_autoptr(json_t) found = json_object();
    for (size_t i = 0; tasks && i < tasks->len; i++) {
        HpStep first;
        g_autoptr(HpEnvState) state =
            hp_env_reset(env, tasks->pdata[i], recipe->seed, &first, NULL);
        g_autoptr(json_t) start =
            state ? hp_json_parse(first.observation, strlen(first.observation), NULL) : NULL;
        hp_tools_find_unenforced(json_object_get(start, "tools"), found);
    }
    hp_warnings_add_unenforced(json_object_get(report, "warnings"), found);
}

static json_t *check_env(const HpArguments *arguments, GError **error)
{
    /* One set of overrides can then serve this check and the commands that follow it. */
    unsigned keys =
        HP_KEYS_PLAY | HP_KEYS_EVALUATION | HP_KEYS_MACHINE | HP_KEYS_HOSTED | HP_KEYS_TRAINING;
    uint64_t n_episodes = 3;
    g_autoptr(GPtrArray) entries = hp_entries_new();
    HpRecipe recipe = {0};
    if (!hp_flag_count(arguments, "episodes", 1, MAX_EPISODES, &n_episodes, error) ||
        !hp_recipe_override(entries, arguments->overrides, keys, error) ||
        !hp_recipe_read(&recipe, entries, error))
        return NULL;
    g_autoptr(HpEnv) env = hp_env_open_with(arguments->operand, &recipe.env_settings, error);
    if (!env)
        return NULL;
    size_t max_turns = recipe.agent.max_turns ? recipe.agent.max_turns : hp_env_turn_limit(env);
    json_t *report = hp_env_checkup_new(env, n_episodes, (unsigned)max_turns, recipe.seed);
    describe(report, env);
    warn_of_schemas(report, env, &recipe);
    return report;
}

/* A recipe's own turn limit may be too short for the expert, which is no fault of the environment.
 * One that is at fault may hang, so it is asked no more. */
static json_t *checkup_new(const HpEnv *env, const HpRecipe *recipe, size_t n_episodes,
                           double seconds)
{
    size_t max_turns = MAX(recipe->agent.max_turns, hp_env_turn_limit(env));
    json_t *report = hp_env_checkup_new(env, n_episodes, (unsigned)max_turns, recipe->seed);
    describe(report, env);
    warn_of_schemas(report, env, recipe);
    if (count_faults(report) == 0)
        hp_overlap_check(env, recipe->eval_tasks ? recipe->eval_split : NULL, seconds, report);
    return report;
}

static json_t *check_recipe(const HpArguments *arguments, GError **error)
{
    uint64_t n_episodes = 1, seconds = 20;
    g_auto(HpLaunch) launch = {.only_checks = true};
    if (!hp_flag_count(arguments, "episodes", 1, MAX_EPISODES, &n_episodes, error) ||
        !hp_flag_count(arguments, "seconds", 1, MAX_SECONDS, &seconds, error) ||
        !hp_launch_open(&launch, arguments->operand, arguments->overrides, NULL, error))
        return NULL;
    const HpEnv *env = hp_driver_get_env(launch.driver);
    g_autoptr(json_t) report =
        env ? checkup_new(env, &launch.recipe, n_episodes, (double)seconds / 2)
            : json_pack("{s:[], s:[], s:[]}", "faults", "warnings", "notes");
    hp_warnings_add_plan(json_object_get(report, "warnings"), launch.plan);
    hp_progress_clear();
    bool ok = count_faults(report) > 0 || hp_forecast(&launch, (double)seconds, report, error);
    if (env && count_faults(report) == 0)
        hp_warnings_add_take(json_object_get(report, "warnings"), hp_env_divergence_dup(env));
    hp_model_pool_report_bill(launch.pool, report);
    return ok ? g_steal_pointer(&report) : NULL;
}

/* An environment's name has neither dot nor slash before its colon. */
static bool names_recipe(const char *operand)
{
    return strcspn(operand, "./") < strcspn(operand, ":") || hp_shipped_has(operand);
}

static bool run_check(const HpArguments *arguments, GError **error)
{
    bool is_recipe = names_recipe(arguments->operand);
    g_autoptr(json_t) report = (is_recipe ? check_recipe : check_env)(arguments, error);
    if (!report)
        return false;
    size_t n_faults = count_faults(report);
    json_object_set_new(report, "ok", json_boolean(n_faults == 0));
    if (arguments->json)
        hp_print_json_take(json_incref(report));
    else
        print_report(report);
    return n_faults == 0 ||
           hp_fail(error, HP_ERROR_INPUT, "the %s has %zu fault%s",
                   is_recipe ? "recipe" : "environment", n_faults, n_faults == 1 ? "" : "s");
}

const HpCommand hp_command_check = {
    .name = "check",
    .operand = "RECIPE|ENV",
    .keys = HP_KEYS_ALL,
    .summary = "Try a recipe or an environment, with real actions, and say what is wrong with it.",
    .flags =
        (const HpFlag[]){
            {"episodes", "N", "how many to check in each split (default: 3, or 1 for a recipe)"},
            {"seconds", "N", "the most time for each trial of a recipe (default: 20)"},
            {0}},
    .run = run_check,
};
