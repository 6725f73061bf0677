#include "train/check.h"

#include "agent/tool_schemas.h"
#include "env/checkup.h"
#include "env/overlap.h"
#include "run/evaluation.h"
#include "run/warnings.h"
#include "train/agent_check.h"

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
    const char *branching = hp_env_can_dup(env)                 ? "snapshots"
                            : hp_env_check_branching(env, NULL) ? "replay"
                                                                : "none";
    json_object_update_new(report, json_pack("{s:o, s:o, s:b, s:s}", "tasks", tasks, "notes", notes,
                                             "chats", hp_env_has(env, HP_ENV_CHATS), "way_back",
                                             branching));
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

/* As many episodes as the check of another environment plays in its three splits. */
static json_t *own_agent_report_new(const HpEnv *env, const HpAgent *agent, const HpRecipe *recipe,
                                    size_t n_episodes, double seconds, GError **error)
{
    size_t max_turns = recipe->agent.max_turns ? recipe->agent.max_turns : hp_env_turn_limit(env);
    json_t *report = hp_agent_check_new(env, agent, HP_ENV_N_STANDARD_SPLITS * n_episodes,
                                        max_turns, seconds, error);
    if (report)
        describe(report, env);
    return report;
}

json_t *hp_check_env_new(const char *spec, GStrv overrides, size_t n_episodes, GError **error)
{
    /* One set of overrides can then serve this check and the commands that follow it. */
    unsigned keys =
        HP_KEYS_PLAY | HP_KEYS_EVALUATION | HP_KEYS_MACHINE | HP_KEYS_HOSTED | HP_KEYS_TRAINING;

    g_autoptr(GPtrArray) entries = hp_entries_new();
    g_auto(HpRecipe) recipe = {0};
    if (!hp_recipe_override(entries, overrides, keys, error) ||
        !hp_recipe_read(&recipe, entries, error))
        return NULL;
    g_autoptr(HpEnv) env = hp_env_open_with(spec, &recipe.env_settings, error);
    if (!env)
        return NULL;
    if (hp_env_has(env, HP_ENV_OWNS_LOOP))
        return own_agent_report_new(env, NULL, &recipe, n_episodes, 0, error);
    size_t max_turns = recipe.agent.max_turns ? recipe.agent.max_turns : hp_env_turn_limit(env);
    json_t *report = hp_env_checkup_new(env, n_episodes, (unsigned)max_turns, recipe.seed);
    describe(report, env);
    warn_of_schemas(report, env, &recipe);
    return report;
}

/* A recipe's own turn limit may be too short for the expert, which is no fault of the environment.
 * One that is at fault may hang, so it is asked no more. */
static json_t *checkup_new(const HpDriver *driver, size_t n_episodes, double seconds,
                           GError **error)
{
    const HpEnv *env = driver->env;
    const HpRecipe *recipe = driver->recipe;
    if (hp_env_has(env, HP_ENV_OWNS_LOOP))
        return own_agent_report_new(env, driver->agent, recipe, n_episodes, seconds, error);
    size_t max_turns = MAX(recipe->agent.max_turns, hp_env_turn_limit(env));
    json_t *report = hp_env_checkup_new(env, n_episodes, (unsigned)max_turns, recipe->seed);
    describe(report, env);
    warn_of_schemas(report, env, recipe);
    if (count_faults(report) == 0)
        hp_overlap_check(env, recipe->eval_tasks ? recipe->eval_split : NULL, seconds / 2, report);
    return report;
}

json_t *hp_check_recipe_new(const char *path, GStrv overrides, size_t n_episodes, double seconds,
                            GError **error)
{
    g_auto(HpLaunch) launch = {.only_checks = true};
    if (!hp_launch_open(&launch, path, overrides, NULL, error))
        return NULL;
    const HpEnv *env = launch.driver->env;
    g_autoptr(json_t) report = env ? checkup_new(launch.driver, n_episodes, seconds, error)
                                   : json_pack("{s:[], s:[], s:[]}", "faults", "warnings", "notes");
    if (!report)
        return NULL;
    hp_warnings_add_plan(json_object_get(report, "warnings"), launch.plan);
    hp_progress_clear();
    bool ok = count_faults(report) > 0 || hp_forecast(&launch, seconds, report, error);
    if (env && count_faults(report) == 0)
        hp_warnings_add_take(json_object_get(report, "warnings"), hp_env_divergence_dup(env));
    hp_model_pool_report_bill(launch.pool, report);
    return ok ? g_steal_pointer(&report) : NULL;
}
