#include "train/pilot.h"

#include "base/cluster.h"
#include "learn/allowed.h"
#include "run/evaluation.h"

enum { N_TASKS = 16 };

static bool has_expert(const HpEnv *env, const char *task)
{
    HpStep first;
    g_autoptr(HpEnvState) state = hp_env_reset(env, task, 0, &first, NULL);
    return state && hp_env_get_expert(state);
}

/* Collective. At later turns the model has its own constrained replies to copy. */
static double measure_allowed(HpEngine *engine, const GPtrArray *episodes)
{
    HpMean own = {0};
    for (size_t i = 0; i < episodes->len; i++) {
        const GPtrArray *turns = ((const HpEpisode *)episodes->pdata[i])->turns;
        if (turns->len == 0)
            continue;
        own.sum += hp_turn_measure_allowed(engine, turns->pdata[0]);
        own.count++;
    }
    HpMean all = hp_mean_pool(own);
    return all.count > 0 ? hp_mean_get(all) : 1;
}

bool hp_driver_play_pilot(HpDriver *driver, HpWatcher watcher, HpPilot *pilot, GError **error)
{
    g_autoptr(GPtrArray) tasks = hp_sample_tasks(driver->env, "train", N_TASKS, error);
    if (!tasks)
        return false;
    HpEngine *engine = driver->policy->engine;
    uint64_t n_before = hp_engine_info(engine).forward_tokens;
    gint64 start_us = g_get_monotonic_time();
    g_autoptr(GPtrArray) trees = hp_evaluate(driver->agent, (const char *const *)tasks->pdata,
                                             tasks->len, driver->recipe->eval_seed, watcher, error);
    if (!trees)
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) evaluation = hp_evaluation_new(driver->agent, episodes);
    if (!hp_cluster_check(error) || !hp_evaluation_check(evaluation, error))
        return false;
    g_autoptr(json_t) totals = hp_outcomes_totals_new(json_object_get(evaluation, "outcomes"));
    size_t n_computed = hp_cluster_count(hp_engine_info(engine).forward_tokens - n_before, NULL);
    *pilot = (HpPilot){.n_episodes = tasks->len,
                       .success = hp_json_get_number(totals, "success"),
                       .turns = hp_json_get_number(totals, "turns"),
                       .seconds = hp_leader_seconds_since(start_us) / tasks->len,
                       .computed_tokens = (double)n_computed / tasks->len};
    pilot->allowed = measure_allowed(engine, episodes);
    pilot->has_expert = hp_cluster_any(hp_is_leader() && has_expert(driver->env, tasks->pdata[0]));
    hp_engine_clear_cache(engine);
    return hp_cluster_check(error);
}
