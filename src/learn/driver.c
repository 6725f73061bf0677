#include "learn/driver.h"

#include "base/cluster.h"
#include "learn/dataset.h"
#include "learn/length.h"
#include "learn/steps.h"
#include "learn/validation.h"
#include "run/answers.h"
#include "run/checkpoint.h"
#include "run/evaluation.h"
#include "run/recipe_file.h"
#include "run/records.h"
#include "run/task_lists.h"
#include "run/warnings.h"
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
    driver->agent = hp_agent_new_hosted(recipe->policy.model, driver->faculty->account, driver->env,
                                        &recipe->agent, error);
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
        driver->teacher = hp_teacher_open(recipe->teacher, driver->agent, driver->faculty, error);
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
                         : hp_teacher_open(critic, driver->agent, driver->faculty, error);
    return driver->critic;
}

const char *hp_recipe_get_critic(const HpRecipe *recipe)
{
    const char *critic = recipe->search.critic;
    if (g_str_equal(critic, "none"))
        return NULL;
    return g_str_equal(critic, "teacher") ? recipe->teacher : critic;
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

HpDriver *hp_driver_new(const HpRecipe *recipe, HpOrigin start, const HpFaculty *faculty,
                        HpProgress download, GError **error)
{
    g_autoptr(HpDriver) driver = g_new(HpDriver, 1);
    *driver = (HpDriver){.recipe = recipe, .faculty = faculty, .held = HP_STAGE_START};
    bool opened =
        open_env(driver, error) && open_agent(driver, start, download, error) &&
        (!driver->agent || hp_judge_appoint(driver->agent, faculty, &driver->judge, error)) &&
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
    hp_agent_free(driver->scribe);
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

static bool open_data(HpDriver *driver, HpStageSettings *stage, GError **error)
{
    HpDataKind reader = hp_stage_method(stage)->read_example;
    if (!reader || stage->dataset)
        return true;
    const HpPolicy *policy = driver->policy;
    HpAgentSettings plain = {.context = "transcript", .live_episodes = 1, .temperature = 1};
    if (!driver->scribe)
        driver->scribe = hp_agent_new(policy->engine, policy->model, NULL, &plain, NULL);
    stage->dataset = hp_dataset_open(stage, reader, driver->scribe, error);
    return stage->dataset;
}

bool hp_driver_open_data(HpDriver *driver, GError **error)
{
    for (size_t i = 0; i < driver->recipe->n_stages; i++)
        if (!open_data(driver, &driver->stages[i], error))
            return false;
    return true;
}

json_t *hp_driver_plan_stages_new(HpDriver *driver, GError **error)
{
    if (!hp_driver_open_data(driver, error) || !hp_validations_check(driver, error))
        return NULL;
    g_autoptr(json_t) stages = json_array();
    for (size_t i = 0; i < driver->recipe->n_stages; i++) {
        HpStageSettings *stage = &driver->stages[i];
        g_autofree char *digest = stage->dataset ? hp_dataset_digest_dup(stage->dataset) : NULL;
        json_array_append_new(
            stages,
            json_pack("{s:s, s:I, s:s*, s:o*}", "method", stage->method, "steps",
                      (json_int_t)hp_stage_method(stage)->n_steps(stage), "data_digest", digest,
                      "data", stage->dataset ? hp_dataset_report_new(stage->dataset) : NULL));
    }
    return g_steal_pointer(&stages);
}

const HpStageSettings *hp_driver_get_stage(const HpDriver *driver, size_t stage)
{
    return &driver->stages[stage];
}

static bool check_data(const HpDriver *driver, int stage, GError **error)
{
    const HpStageSettings *settings = &driver->stages[stage];
    const json_t *stages = json_object_get(hp_store_get_plan(driver->store), "stages");
    const char *planned = hp_json_get_string(json_array_get(stages, (size_t)stage), "data_digest");
    g_autofree char *digest = settings->dataset ? hp_dataset_digest_dup(settings->dataset) : NULL;
    return g_strcmp0(digest, planned) == 0 ||
           hp_fail(error, HP_ERROR_INPUT,
                   "%s has changed since the run began; put it back, or start a new run",
                   settings->data);
}

/* ---- Weights ---- */

static bool load(HpDriver *driver, const HpPosition *position, GError **error)
{
    g_autofree char *folder = hp_store_checkpoint_folder_dup(driver->store, position);
    return hp_checkpoint_load(driver->policy->engine, folder, !position->finished, error);
}

bool hp_driver_load_weights(HpDriver *driver, HpPosition position, GError **error)
{
    g_autofree char *folder = hp_store_checkpoint_folder_dup(driver->store, &position);
    return hp_checkpoint_load(driver->policy->engine, folder, false, error);
}

/* Gives the engine the last weights of a finished stage. */
static bool hold(HpDriver *driver, int stage, GError **error)
{
    if (driver->held == stage)
        return true;
    driver->held = stage;
    return load(driver, hp_store_find_checkpoint(driver->store, stage), error);
}

static float *weights_dup(const HpEngine *engine)
{
    size_t n = hp_engine_n_trained(engine);
    float *weights = g_new(float, n);
    hp_engine_read(engine, HP_STATE_WEIGHTS, 0, n, weights);
    return weights;
}

static void zero_moments(HpEngine *engine)
{
    if (!engine)
        return;
    hp_engine_write(engine, HP_STATE_MOMENT1, 0, hp_engine_n_trained(engine), NULL);
    hp_engine_write(engine, HP_STATE_MOMENT2, 0, hp_engine_n_trained(engine), NULL);
}

/* ---- Training ---- */

static bool recall(HpDriver *driver, int stage, GError **error)
{
    return hp_validations_recall(driver, stage, error) && hp_allowance_recall(driver, stage, error);
}

/* The run may have stopped between a stage's last checkpoint and its last validation. */
static bool train(HpDriver *driver, int stage, GError **error)
{
    if (!recall(driver, stage, error))
        return false;
    const HpPosition *saved = hp_store_find_checkpoint(driver->store, stage);
    if (saved && saved->finished && !hp_validation_is_due(driver, *saved))
        return true;
    HpStageSettings *settings = &driver->stages[stage];
    const HpMethod *method = hp_stage_method(settings);
    bool refers = method->needs_reference && method->needs_reference(settings);
    if (!open_data(driver, settings, error) || !check_data(driver, stage, error) ||
        ((refers || !saved) && !hold(driver, stage - 1, error)))
        return false;
    g_autofree float *reference = refers ? weights_dup(driver->policy->engine) : NULL;
    if (saved)
        return load(driver, saved, error) && hp_driver_take_steps(driver, *saved, reference, error);
    zero_moments(driver->policy->engine);
    return hp_driver_take_steps(driver, (HpPosition){.stage = stage}, reference, error);
}

/* ---- The run ---- */

/* Collective. Sets *is_due unless the store has that evaluation, or the run makes none. */
static bool check_evaluated(HpDriver *driver, int stage, bool *is_due, GError **error)
{
    g_autoptr(json_t) stored =
        hp_is_leader() ? hp_read_evaluation(driver->store, stage, error) : json_null();
    if (!stored)
        return false;
    *is_due = !hp_cluster_any(!json_is_null(stored)) && driver->eval_tasks;
    return hp_cluster_check(error);
}

/* Of the weights that the engine holds. */
static bool evaluate(HpDriver *driver, int stage, GError **error)
{
    driver->audience.began(driver->audience.watcher.data, stage, (HpPace){0});
    g_autoptr(GPtrArray) trees = hp_evaluate(
        driver->agent, (const char *const *)driver->eval_tasks->pdata, driver->eval_tasks->len,
        driver->recipe->eval_seed, driver->audience.watcher, error);
    if (!hp_driver_check_uncut(driver, error) || !trees)
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) evaluation = hp_evaluation_new(driver->agent, episodes);
    return hp_evaluation_check(evaluation, error) &&
           hp_record_evaluation(driver->store, stage, evaluation, trees, error) &&
           hp_store_commit(driver->store, error) &&
           (stage == HP_STAGE_ACCEPTED ||
            hp_feed_evaluation(driver->feed, stage, evaluation, error));
}

static bool evaluate_stage(HpDriver *driver, int stage, GError **error)
{
    bool is_due = false;
    return check_evaluated(driver, stage, &is_due, error) &&
           (!is_due || (hold(driver, stage, error) && evaluate(driver, stage, error)));
}

/* Weights that were accepted inside a stage are not those that its evaluation played. */
static bool evaluate_accepted(HpDriver *driver, GError **error)
{
    const HpPosition *chosen = hp_is_leader() ? hp_store_chosen_checkpoint(driver->store) : NULL;
    bool is_inside = chosen && !chosen->finished, is_due = false;
    HpPosition position = {.stage =
                               (int)hp_cluster_count(is_inside ? (size_t)chosen->stage : 0, NULL),
                           .n_steps = hp_cluster_count(is_inside ? chosen->n_steps : 0, NULL)};
    if (!check_evaluated(driver, HP_STAGE_ACCEPTED, &is_due, error))
        return false;
    return !is_due || position.n_steps == 0 ||
           (hp_driver_load_weights(driver, position, error) &&
            evaluate(driver, HP_STAGE_ACCEPTED, error));
}

static const HpPosition the_start = {.stage = HP_STAGE_START, .finished = true};

/* Weights from another run or an adapter are copied, so that this one outlives it. So are any that
 * validation may have to go back to. */
static bool keep_start(HpDriver *driver, GError **error)
{
    if (!recall(driver, HP_STAGE_START, error))
        return false;
    bool is_needed =
        driver->recipe->from || driver->recipe->policy.adapter ||
        (driver->stages[0].validations > 0 && !hp_store_last_checkpoint(driver->store));
    return !is_needed || hp_store_find_checkpoint(driver->store, HP_STAGE_START) ||
           hp_store_checkpoint(driver->store, driver->policy->engine, the_start, error);
}

static bool take_start(HpDriver *driver, GError **error)
{
    if (!keep_start(driver, error) || !evaluate_stage(driver, HP_STAGE_START, error))
        return false;
    if (!hp_validation_is_due(driver, the_start))
        return true;
    driver->audience.began(driver->audience.watcher.data, HP_STAGE_START, (HpPace){0});
    return hp_validate(driver, the_start, NULL, error);
}

static bool prepare_folder(HpDriver *driver, GError **error)
{
    g_autofree char *damage = NULL;
    if (!hp_store_recover(driver->store, driver->policy->engine, &damage, error))
        return false;
    if (damage)
        driver->audience.went_back(driver->audience.watcher.data, damage);
    if (!hp_is_leader())
        return true;
    driver->feed = hp_feed_new(driver->store, error);
    return driver->feed && hp_store_write_recipe(driver->store, error);
}

static bool check_same_tasks(const HpDriver *driver, GError **error)
{
    const json_t *lists = json_object_get(hp_store_get_plan(driver->store), "task_lists");
    g_autofree char *change = hp_task_lists_change_dup(lists, driver->env);
    return !change ||
           hp_fail(
               error, HP_ERROR_INPUT,
               "the environment's tasks have changed since the run began: %s. Put them back, or "
               "start a new run, which may take from=RUN@STAGE",
               change);
}

/* Collective. What only this process has seen goes into the plan, where later commands find it. */
static bool keep_warnings(HpDriver *driver, GError **error)
{
    const json_t *kept = json_object_get(hp_store_get_plan(driver->store), "warnings");
    g_autoptr(json_t) warnings = json_is_array(kept) ? json_deep_copy(kept) : json_array();
    hp_warnings_add_play(warnings, driver->agent);
    return json_array_size(warnings) == json_array_size(kept) ||
           hp_store_set_warnings(driver->store, warnings, error);
}

bool hp_driver_run(HpDriver *driver, HpStore *store, HpAudience audience, GError **error)
{
    driver->store = store;
    driver->audience = audience;
    if (!check_same_tasks(driver, error) || !prepare_folder(driver, error))
        return false;
    HpAccount *account = driver->faculty->account;
    account->goes_on = hp_driver_watch_wait;
    account->data = driver;
    if (account->is_used) {
        driver->answers = hp_answers_open(hp_store_get_folder(store), account, error);
        if (!driver->answers)
            return false;
    }
    for (int stage = HP_STAGE_START; stage < (int)driver->recipe->n_stages; stage++) {
        bool is_done = stage == HP_STAGE_START
                           ? take_start(driver, error)
                           : train(driver, stage, error) && evaluate_stage(driver, stage, error);
        if (!is_done || !audience.finished(audience.watcher.data, stage, error))
            return false;
    }
    return evaluate_accepted(driver, error) && keep_warnings(driver, error) &&
           hp_store_finish(store, error);
}
