#include "train/driver.h"

#include "base/cluster.h"
#include "base/halt.h"
#include "learn/dataset.h"
#include "run/checkpoint.h"
#include "run/evaluation.h"
#include "teacher/judge.h"

/* ---- Opening ---- */

/* Comes before the model is opened, which may take a long download. */
static bool open_env(HpDriver *driver, GError **error)
{
    const HpRecipe *recipe = driver->recipe;
    if (!recipe->env)
        return true;
    driver->env = hp_env_open_with(recipe->env, &recipe->env_settings, error);
    if (!driver->env)
        return false;
    for (size_t i = 0; i < recipe->n_stages; i++) {
        const HpMethod *method = hp_stage_method(&recipe->stages[i]);
        if (!method->read_example && !hp_env_get_tasks(driver->env, "train", NULL, error))
            return false;
        /* The expert is asked at each turn of an episode that is over. */
        bool asks_later = method->uses_teacher && !method->only_demonstrates;
        bool goes_back = method->branches || (asks_later && g_str_equal(recipe->teacher, "expert"));
        if (goes_back && !hp_env_check_branching(driver->env, error)) {
            g_prefix_error(error, "%s can't run here: ", method->name);
            return false;
        }
    }
    if (recipe->eval_tasks == 0)
        return true;
    driver->eval_tasks =
        hp_sample_tasks(driver->env, recipe->eval_split, recipe->eval_tasks, error);
    return driver->eval_tasks;
}

static bool open_agent(HpDriver *driver, HpOrigin start, HpProgress download, GError **error)
{
    const HpRecipe *recipe = driver->recipe;
    if (!hp_is_hosted(recipe->policy.model)) {
        HpPolicy *policy = hp_policy_open(&recipe->policy, start, recipe->seed, download, error);
        driver->policy = policy;
        if (policy && driver->env)
            driver->agent =
                hp_agent_new(policy->engine, policy->model, driver->env, &recipe->agent, error);
        return driver->agent || (policy && !driver->env);
    }
    for (size_t i = 0; i < recipe->n_stages; i++)
        if (!hp_method_find(recipe->stages[i].method)->searches)
            return hp_fail(error, HP_ERROR_USAGE,
                           "%s can't train a hosted model; agentq can gather its pairs, for export",
                           recipe->stages[i].method);
    if (hp_cluster()->n_ranks > 1)
        return hp_fail(error, HP_ERROR_USAGE,
                       "a hosted model needs one rank: raise hosted.concurrency instead");
    driver->policy = g_new0(HpPolicy, 1);
    driver->agent = hp_agent_new_hosted(recipe->policy.model, driver->teacher_factory->account,
                                        driver->env, &recipe->agent, error);
    return driver->agent;
}

static bool open_teachers(HpDriver *driver, GError **error)
{
    const HpRecipe *recipe = driver->recipe;
    bool teaches = false, scores = false, ranks = false;
    for (const HpStageSettings *stage = recipe->stages; stage < recipe->stages + recipe->n_stages;
         stage++) {
        const HpMethod *method = hp_stage_method(stage);
        teaches |= hp_stage_asks_teacher(stage);
        scores |= method->needs_scorer && method->needs_scorer(stage);
        ranks |= method->searches && hp_recipe_get_critic(recipe);
    }
    if (teaches && !driver->teacher) {
        driver->teacher =
            hp_teacher_open(recipe->teacher, driver->agent, driver->teacher_factory, error);
        if (!driver->teacher || (scores && !hp_teacher_check_scores(driver->teacher, error)))
            return false;
        driver->teacher->error_rate = recipe->teacher_errors;
    }
    if (driver->critic != driver->teacher)
        hp_teacher_free(driver->critic);
    driver->critic = NULL;
    if (!ranks)
        return true;
    const char *critic = hp_recipe_get_critic(recipe);
    driver->critic = teaches && g_str_equal(critic, recipe->teacher)
                         ? driver->teacher
                         : hp_teacher_open(critic, driver->agent, driver->teacher_factory, error);
    return driver->critic;
}

bool hp_driver_read_stages(HpDriver *driver, GError **error)
{
    for (size_t i = 0; i < driver->recipe->n_stages; i++) {
        HpDataset *dataset = driver->stages[i].dataset;
        driver->stages[i] = driver->recipe->stages[i];
        driver->stages[i].dataset = dataset;
    }
    return open_teachers(driver, error);
}

HpDriver *hp_driver_new(const HpRecipe *recipe, HpOrigin start,
                        const HpTeacherFactory *teacher_factory, HpProgress download,
                        GError **error)
{
    g_autoptr(HpDriver) driver = g_new(HpDriver, 1);
    *driver =
        (HpDriver){.recipe = recipe, .teacher_factory = teacher_factory, .held = HP_STAGE_START};
    bool opened = open_env(driver, error) && open_agent(driver, start, download, error) &&
                  (!driver->agent ||
                   hp_judge_appoint(driver->agent, teacher_factory, &driver->judge, error)) &&
                  hp_driver_read_stages(driver, error);
    return opened ? g_steal_pointer(&driver) : NULL;
}

void hp_driver_free(HpDriver *driver)
{
    if (!driver)
        return;
    if (driver->critic != driver->teacher)
        hp_teacher_free(driver->critic);
    hp_teacher_free(driver->teacher);
    hp_teacher_free(driver->judge);
    hp_feed_free(driver->feed);
    hp_database_free(driver->answers);
    for (size_t i = 0; i < driver->recipe->n_stages; i++)
        hp_dataset_free(driver->stages[i].dataset);
    hp_agent_free(driver->log_agent);
    hp_agent_free(driver->agent);
    hp_policy_free(driver->policy);
    g_clear_pointer(&driver->eval_tasks, g_ptr_array_unref);
    hp_env_free(driver->env);
    g_free(driver);
}

const HpPolicy *hp_driver_get_policy(const HpDriver *driver)
{
    return driver->policy;
}

const HpEnv *hp_driver_get_env(const HpDriver *driver)
{
    return driver->env;
}

/* ---- Data ---- */

bool hp_driver_open_stage_data(HpDriver *driver, HpStageSettings *stage, GError **error)
{
    HpDataKind reader = hp_stage_method(stage)->read_example;
    if (!reader || stage->dataset)
        return true;
    const HpPolicy *policy = driver->policy;
    HpAgentSettings plain = {.context = "transcript", .live_episodes = 1, .temperature = 1};
    if (!driver->log_agent)
        driver->log_agent = hp_agent_new(policy->engine, policy->model, NULL, &plain, NULL);
    stage->dataset = hp_dataset_open(stage, reader, driver->log_agent, error);
    return stage->dataset;
}

bool hp_driver_open_data(HpDriver *driver, GError **error)
{
    for (size_t i = 0; i < driver->recipe->n_stages; i++)
        if (!hp_driver_open_stage_data(driver, &driver->stages[i], error))
            return false;
    return true;
}

const HpStageSettings *hp_driver_get_stage(const HpDriver *driver, size_t stage)
{
    return &driver->stages[stage];
}

/* ---- Weights ---- */

bool hp_driver_load_weights(HpDriver *driver, HpPosition position, GError **error)
{
    g_autofree char *folder = hp_store_checkpoint_folder_dup(driver->store, &position);
    return hp_checkpoint_load(driver->policy->engine, folder, false, error);
}

/* ---- Progress and cancelling ---- */

bool hp_driver_watch(void *data, const char *phase, const HpTally *through, size_t n_episodes,
                     GError **error)
{
    HpDriver *driver = data;
    driver->cancelled =
        !hp_watcher_report(driver->callbacks.watcher, phase, through, n_episodes, error);
    return !driver->cancelled;
}

bool hp_driver_watch_wait(void *data, GError **error)
{
    return hp_driver_watch(data, "asking a hosted model", &(HpTally){0}, 0, error);
}

bool hp_driver_check_uncut(HpDriver *driver, GError **error)
{
    if (!hp_halt_has_cut())
        return true;
    g_clear_error(error);
    bool goes_on = hp_driver_watch(driver, "stopping", &(HpTally){0}, 0, error);
    g_assert(!goes_on);
    return false;
}

double hp_leader_seconds_since(gint64 start_us)
{
    double seconds =
        hp_is_leader() ? (double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC : 0;
    hp_cluster_sum(&seconds, 1);
    return seconds;
}
