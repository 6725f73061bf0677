#include "train/driver.h"

#include "agent/style.h"
#include "base/cluster.h"
#include "base/halt.h"
#include "learn/dataset.h"
#include "run/evaluation.h"
#include "teacher/judge.h"

/* ---- Opening ---- */

static bool check_stage_fits_env(const HpDriver *driver, const HpStageSettings *stage,
                                 GError **error)
{
    if (!stage->data.path && !hp_env_get_tasks(driver->env, "train", NULL, error))
        return false;
    /* To review an episode that is over, the expert must go back to each of its turns. */
    HpNeeds needs = hp_stage_needs(stage);
    bool expert_reviews = needs.teacher && !needs.only_demonstrations &&
                          g_str_equal(driver->recipe->teacher, "expert");
    if ((needs.branching || expert_reviews) && !hp_env_check_branching(driver->env, error)) {
        g_prefix_error(error, "%s can't run here: ", stage->method->name);
        return false;
    }
    return true;
}

/* Comes before the model is opened, which may take a long download. */
static bool open_env(HpDriver *driver, GError **error)
{
    const HpRecipe *recipe = driver->recipe;
    if (!recipe->env)
        return true;
    driver->env = hp_env_open_with(recipe->env, &recipe->env_settings, error);
    if (!driver->env)
        return false;
    for (size_t i = 0; i < recipe->n_stages; i++)
        if (!check_stage_fits_env(driver, &recipe->stages[i], error))
            return false;
    if (recipe->eval_tasks == 0)
        return true;
    driver->eval_tasks =
        hp_sample_tasks(driver->env, recipe->eval_split, recipe->eval_tasks, error);
    return driver->eval_tasks;
}

static bool check_hosted_fits(const HpRecipe *recipe, GError **error)
{
    for (size_t i = 0; i < recipe->n_stages; i++)
        if (!hp_stage_needs(&recipe->stages[i]).search)
            return hp_fail(error, HP_ERROR_USAGE,
                           "%s can't train a hosted model; agentq can gather its pairs, for export",
                           recipe->stages[i].method->name);
    if (hp_cluster()->n_ranks > 1)
        return hp_fail(error, HP_ERROR_USAGE,
                       "a hosted model needs one rank: raise hosted.concurrency instead");
    return true;
}

static bool open_agent(HpDriver *driver, HpOrigin start, GError **error)
{
    const HpRecipe *recipe = driver->recipe;
    bool is_hosted = hp_is_hosted(recipe->policy.model);
    if (is_hosted && !check_hosted_fits(recipe, error))
        return false;
    driver->policy =
        is_hosted
            ? hp_hosted_policy_new(recipe->policy.model, driver->teacher_factory->account)
            : hp_policy_open(&recipe->policy, start, recipe->seed, hp_progress_download(), error);
    if (!driver->policy)
        return false;
    if (!driver->env)
        return true;
    driver->agent =
        driver->policy->ops->agent_new(driver->policy, driver->env, &recipe->agent, error);
    return driver->agent &&
           hp_judge_appoint(driver->agent, driver->teacher_factory, &driver->judge, error);
}

static HpTeacher *open_teacher(const HpDriver *driver, const char *spec, GError **error)
{
    return hp_teacher_open(spec, driver->agent, driver->teacher_factory, error);
}

bool hp_driver_open_teachers(HpDriver *driver, GError **error)
{
    const HpRecipe *recipe = driver->recipe;
    HpNeeds any = {0};
    for (size_t i = 0; i < recipe->n_stages; i++) {
        HpNeeds needs = hp_stage_needs(&recipe->stages[i]);
        any.teacher |= needs.teacher;
        any.teacher_logprobs |= needs.teacher_logprobs;
        any.search |= needs.search;
    }
    if (any.teacher) {
        driver->teacher = open_teacher(driver, recipe->teacher, error);
        if (!driver->teacher)
            return false;
        if (any.teacher_logprobs && !hp_teacher_check_scores(driver->teacher, error))
            return false;
        driver->teacher->error_rate = recipe->teacher_errors;
    }

    const char *critic = hp_recipe_get_critic(recipe);
    if (!any.search || !critic)
        return true;
    bool is_teacher = any.teacher && g_str_equal(critic, recipe->teacher);
    driver->critic = is_teacher ? driver->teacher : open_teacher(driver, critic, error);
    return driver->critic;
}

HpDriver *hp_driver_new(HpRecipe *recipe, HpOrigin start, const HpTeacherFactory *teacher_factory,
                        GError **error)
{
    g_autoptr(HpDriver) driver = g_new(HpDriver, 1);
    *driver = (HpDriver){recipe, teacher_factory, .loaded_stage = HP_STAGE_START};
    bool opened = open_env(driver, error) && open_agent(driver, start, error) &&
                  hp_driver_open_teachers(driver, error);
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
        hp_dataset_free(driver->datasets[i]);
    hp_agent_free(driver->log_agent);
    hp_agent_free(driver->agent);
    hp_policy_free(driver->policy);
    g_clear_pointer(&driver->eval_tasks, g_ptr_array_unref);
    hp_env_free(driver->env);
    g_free(driver);
}

/* A model that is held to lines gets no chance to reason unasked, so logs must not teach it to. */
static const char *get_log_thinking(const HpDriver *driver)
{
    const HpAgent *agent = driver->agent;
    if (agent && !agent->thinks && !agent->style->chats && agent->settings.constrain)
        return "false";
    return driver->recipe->agent.thinking;
}

bool hp_driver_open_data(HpDriver *driver, size_t stage, GError **error)
{
    HpStageSettings *settings = &driver->recipe->stages[stage];
    const HpDataMethod *method = hp_stage_data_method(settings);
    if (!method || driver->datasets[stage])
        return true;
    HpAgentSettings plain = {.context = "transcript",
                             .thinking = get_log_thinking(driver),
                             .live_episodes = 1,
                             .temperature = 1};
    if (!driver->log_agent)
        driver->log_agent = driver->policy->ops->agent_new(driver->policy, NULL, &plain, NULL);
    driver->datasets[stage] =
        hp_dataset_open(&settings->data, method->kind, driver->log_agent, error);
    if (!driver->datasets[stage])
        return false;
    settings->data.n_examples = hp_dataset_count_trained(driver->datasets[stage]);
    return true;
}

/* ---- Steps and weights ---- */

HpStepContext hp_driver_step_context(const HpDriver *driver, size_t stage)
{
    return (HpStepContext){
        .agent = driver->datasets[stage] ? driver->log_agent : driver->agent,
        .settings = &driver->recipe->stages[stage],
        .search = &driver->recipe->search,
        .teacher = driver->teacher,
        .critic = driver->critic,
        .dataset = driver->datasets[stage],
        .seed = driver->recipe->seed,
        .stage = stage,
    };
}

float *hp_driver_reference_dup(const HpDriver *driver, const HpStageSettings *stage)
{
    if (!hp_stage_needs(stage).reference)
        return NULL;
    size_t n = hp_engine_n_trained(driver->policy->engine);
    float *weights = g_new(float, n);
    hp_engine_read(driver->policy->engine, HP_STATE_WEIGHTS, 0, n, weights);
    return weights;
}

bool hp_driver_load(HpDriver *driver, HpPosition position, bool with_moments, GError **error)
{
    g_autofree char *folder = hp_store_checkpoint_folder_dup(driver->store, &position);
    return driver->policy->ops->load(driver->policy, folder, with_moments, error);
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

bool hp_driver_check_halt(HpDriver *driver, GError **error)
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
