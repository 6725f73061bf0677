#include "learn/driver.h"

#include "base/cluster.h"
#include "learn/dataset.h"
#include "learn/tasks.h"
#include "run/answers.h"
#include "run/checkpoint.h"
#include "run/evaluation.h"
#include "run/records.h"
#include "teacher/judge.h"

struct HpDriver {
    const HpRecipe *recipe;
    HpStageSettings stages[HP_MAX_STAGES]; /* the recipe's, with their data */
    HpEnv *env;            /* NULL if every stage has data, and the recipe names none */
    GPtrArray *eval_tasks; /* NULL if nothing is to be evaluated */
    HpPolicy *policy;
    HpAgent *agent;  /* likewise */
    HpAgent *scribe; /* writes out logged conversations; NULL until a stage has data */
    const HpFaculty *faculty;
    HpTeacher *teacher, *critic; /* NULL unless a stage needs them; they may be one */
    HpTeacher *judge;            /* NULL unless the recipe names one */
    int held;                    /* the stage whose last weights the engine holds, between stages */

    HpStore *store;
    HpDatabase *answers;
    HpAudience audience;
    bool cancelled;
    size_t n_spent; /* tokens that the stage under way has computed */
};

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
        bool goes_back =
            method->branches || (method->uses_teacher && g_str_equal(recipe->teacher, "expert"));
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
        teaches |= method->uses_teacher;
        scores |= method->needs_scorer && method->needs_scorer(stage);
        ranks |= method->searches && hp_recipe_get_critic(recipe);
    }
    if (teaches) {
        driver->teacher = hp_teacher_open(recipe->teacher, driver->agent, driver->faculty, error);
        if (!driver->teacher || (scores && !hp_teacher_check_scores(driver->teacher, error)))
            return false;
    }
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

HpDriver *hp_driver_new(const HpRecipe *recipe, HpOrigin start, const HpFaculty *faculty,
                        HpProgress download, GError **error)
{
    g_autoptr(HpDriver) driver = g_new(HpDriver, 1);
    *driver = (HpDriver){.recipe = recipe, .faculty = faculty, .held = HP_STAGE_START};
    memcpy(driver->stages, recipe->stages, sizeof driver->stages);
    bool opened =
        open_env(driver, error) && open_agent(driver, start, download, error) &&
        open_teachers(driver, error) &&
        (!driver->agent || hp_judge_appoint(driver->agent, faculty, &driver->judge, error));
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
    HpExampleReader reader = hp_stage_method(stage)->read_example;
    if (!reader || stage->dataset)
        return true;
    const HpPolicy *policy = driver->policy;
    HpAgentSettings plain = {.context = "transcript", .live_episodes = 1, .temperature = 1};
    if (!driver->scribe)
        driver->scribe = hp_agent_new(policy->engine, policy->model, NULL, &plain, NULL);
    driver->scribe->hints_apart = !driver->agent || driver->agent->hints_apart;
    stage->dataset = hp_dataset_open(stage, reader, policy->model->chat, error);
    return stage->dataset;
}

json_t *hp_driver_plan_stages_new(HpDriver *driver, GError **error)
{
    g_autoptr(json_t) stages = json_array();
    for (size_t i = 0; i < driver->recipe->n_stages; i++) {
        HpStageSettings *stage = &driver->stages[i];
        if (!open_data(driver, stage, error))
            return NULL;
        g_autofree char *digest = stage->dataset ? hp_dataset_digest_dup(stage->dataset) : NULL;
        json_array_append_new(stages,
                              json_pack("{s:s, s:I, s:s*}", "method", stage->method, "steps",
                                        (json_int_t)hp_stage_method(stage)->n_steps(stage),
                                        "data_digest", digest));
    }
    return g_steal_pointer(&stages);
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

static bool watch(void *data, const char *phase, const HpTally *through, size_t n_episodes,
                  GError **error)
{
    HpDriver *driver = data;
    driver->cancelled =
        !hp_watcher_report(driver->audience.watcher, phase, through, n_episodes, error);
    return !driver->cancelled;
}

static bool watch_wait(void *data, GError **error)
{
    return watch(data, "asking a hosted model", &(HpTally){0}, 0, error);
}

static double seconds_since(gint64 start_us)
{
    return (double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC;
}

/* "other" is all that is not the engine's: environments, prompts, teachers and losses. */
static json_t *phases_new(double seconds, const HpEngineInfo *before, const HpEngineInfo *after)
{
    json_t *phases = json_object();
    for (size_t i = 0; i < HP_N_PHASES; i++) {
        double spent = after->seconds[i] - before->seconds[i];
        json_object_set_new(phases, hp_phase_names[i], json_real(spent));
        seconds -= spent;
    }
    json_object_set_new(phases, "other", json_real(MAX(seconds, 0)));
    return phases;
}

static json_t *record_new(const HpPosition *position, double seconds, const HpEngineInfo *before,
                          const HpEngineInfo *after, const HpStepResult *result)
{
    json_t *metrics = json_object();
    for (size_t i = 0; i < result->metrics->len; i++) {
        const HpMetric *metric = &g_array_index(result->metrics, HpMetric, i);
        json_object_set_new(metrics, metric->name, json_real(metric->value));
    }
    json_t *record = hp_cluster_merge_take(json_pack(
        "{s:I, s:I, s:I}", "requested_tokens",
        (json_int_t)(after->requested_tokens - before->requested_tokens), "forward_tokens",
        (json_int_t)(after->forward_tokens - before->forward_tokens), "backward_tokens",
        (json_int_t)(after->backward_tokens - before->backward_tokens)));
    json_object_update_new(record,
                           json_pack("{s:i, s:I, s:f, s:o, s:o}", "stage", position->stage, "step",
                                     (json_int_t)position->n_steps, "seconds", seconds, "phases",
                                     phases_new(seconds, before, after), "metrics", metrics));
    return record;
}

static void account_bill(HpBill before, HpBill after, HpStepResult *result)
{
    g_autoptr(json_t) bill = hp_bill_json_new(before, after);
    for (void *at = json_object_iter(bill); at; at = json_object_iter_next(bill, at)) {
        g_autofree char *name = g_strconcat("hosted_", json_object_iter_key(at), NULL);
        hp_step_result_add(result, g_intern_string(name),
                           json_number_value(json_object_iter_value(at)));
    }
}

/* A policy that wins every episode has nothing left to learn, which is no fault. */
static bool is_idle(const HpStepResult *result)
{
    return (result->is_idle || hp_step_result_get(result, "updates") == 0) &&
           hp_step_result_get(result, "success") < 1;
}

/* A step that was cancelled, was barren, or that a hosted model let down, has changed no weight, so
 * the engine still stands at `position`. A failure to save takes the place of that error. */
static void save_before_broken_step(HpDriver *driver, HpPosition position, bool is_barren,
                                    GError **error)
{
    bool is_let_down = error && g_error_matches(*error, HP_ERROR, HP_ERROR_SERVICE);
    if (!hp_cluster_any(driver->cancelled || is_barren || is_let_down) || !hp_cluster_check(NULL))
        return;
    const HpPosition *saved = hp_store_find_checkpoint(driver->store, position.stage);
    if (position.n_steps == (saved ? saved->n_steps : 0))
        return;
    GError *failure = NULL;
    if (hp_store_undo_step(driver->store, &failure) &&
        hp_store_checkpoint(driver->store, driver->policy->engine, position, &failure))
        return;
    g_clear_error(error);
    g_propagate_error(error, failure);
}

static bool take_step(HpDriver *driver, const HpMethod *method, HpStepContext *context,
                      HpPosition *position, HpStepResult *result, GError **error)
{
    const HpAccount *account = driver->faculty->account;
    HpBill bill = account->bill;
    /* A step then costs the same whether or not the run was resumed before it. */
    if (context->settings->budget_tokens && driver->policy->engine)
        hp_engine_clear_cache(driver->policy->engine);
    HpEngineInfo before = hp_engine_info(driver->policy->engine);
    gint64 start_us = g_get_monotonic_time();
    context->step = position->n_steps;
    bool ok = hp_store_begin_step(driver->store, error) && method->step(context, result, error);
    if (!hp_cluster_regroup(ok, error)) {
        save_before_broken_step(driver, *position, *context->n_barren >= HP_MAX_FAILING_STEPS,
                                error);
        return false;
    }
    position->n_steps++;
    if (account->is_used)
        account_bill(bill, account->bill, result);
    hp_step_result_merge(result);
    HpEngineInfo after = hp_engine_info(driver->policy->engine);
    g_autoptr(json_t) record =
        record_new(position, seconds_since(start_us), &before, &after, result);
    if (!hp_record_step(driver->store, record, result->trees, error) || !hp_cluster_check(error))
        return false;
    driver->n_spent += (size_t)hp_json_get_number(record, "forward_tokens");
    driver->audience.stepped(driver->audience.watcher.data, record, result->notes);
    return true;
}

/* Steps in a row that went wrong. */
typedef struct {
    size_t n_idle, n_failing;
} Streaks;

/* Why the run should stop after this step, as a new string; else NULL. */
static char *objection_dup(const HpStageSettings *settings, const HpStepResult *result,
                           Streaks *streaks)
{
    g_autofree char *failure = hp_trees_failure_dup(result->trees);
    streaks->n_failing = failure ? streaks->n_failing + 1 : 0;
    streaks->n_idle = is_idle(result) ? streaks->n_idle + 1 : 0;
    if (streaks->n_failing >= HP_MAX_FAILING_STEPS)
        return g_strdup_printf("the environment has kept failing for %d steps, so the run is saved "
                               "and stopped. In the last, %s",
                               HP_MAX_FAILING_STEPS, failure);
    if (!settings->patience || streaks->n_idle < settings->patience)
        return NULL;
    const GPtrArray *notes = result->notes;
    return g_strdup_printf(
        "%s has learnt nothing for %zu steps, so the run is saved and stopped (`resume` "
        "tries as many more). In the last, %s",
        settings->method, settings->patience,
        notes->len ? (const char *)notes->pdata[notes->len - 1] : "no turn had weight");
}

static bool recall_spending(HpDriver *driver, int stage, GError **error)
{
    g_autoptr(json_t) steps =
        hp_is_leader() ? hp_read_steps(driver->store, stage, error) : json_array();
    if (!steps)
        return false;
    size_t n_tokens = 0;
    for (size_t i = 0; i < json_array_size(steps); i++)
        n_tokens += (size_t)hp_json_get_number(json_array_get(steps, i), "forward_tokens");
    driver->n_spent = hp_cluster_count(n_tokens, NULL);
    return true;
}

static double spent_share(const HpDriver *driver, const HpStageSettings *settings)
{
    return settings->budget_tokens ? (double)driver->n_spent / (double)settings->budget_tokens : 0;
}

static bool take_steps(HpDriver *driver, HpPosition position, const float *reference,
                       GError **error)
{
    const HpStageSettings *settings = &driver->stages[position.stage];
    const HpMethod *method = hp_stage_method(settings);
    size_t n_steps = method->n_steps(settings), n_barren = 0;
    HpStepContext context = {
        .agent = settings->dataset ? driver->scribe : driver->agent,
        .teacher = driver->teacher,
        .critic = driver->critic,
        .settings = settings,
        .seed = driver->recipe->seed,
        .stage = hp_store_count_earlier_stages(driver->store) + (size_t)position.stage,
        .n_updates = &position.n_updates,
        .n_barren = &n_barren,
        .reference = reference,
        .watcher = {watch, driver},
        .store = driver->store,
    };
    driver->audience.began(driver->audience.watcher.data, position.stage, position.n_steps,
                           n_steps);
    Streaks streaks = {0};
    for (gint64 saved_us = g_get_monotonic_time(); !position.finished;) {
        g_autoptr(HpStepResult) result = hp_step_result_new();
        context.spent_share = spent_share(driver, settings);
        if (!take_step(driver, method, &context, &position, result, error))
            return false;
        position.finished = position.n_steps >= n_steps || spent_share(driver, settings) >= 1;
        g_autofree char *objection =
            position.finished ? NULL : objection_dup(settings, result, &streaks);
        if (!position.finished && !objection &&
            !hp_cluster_any(seconds_since(saved_us) >= (double)driver->recipe->checkpoint_seconds))
            continue;
        if (!hp_store_checkpoint(driver->store, driver->policy->engine, position, error))
            return false;
        if (objection)
            return hp_fail(error, HP_ERROR_INPUT, "%s", objection);
        saved_us = g_get_monotonic_time();
    }
    driver->held = position.stage;
    return true;
}

static bool train(HpDriver *driver, int stage, GError **error)
{
    const HpPosition *saved = hp_store_find_checkpoint(driver->store, stage);
    if (saved && saved->finished)
        return true;
    HpStageSettings *settings = &driver->stages[stage];
    if (!open_data(driver, settings, error) || !check_data(driver, stage, error) ||
        !recall_spending(driver, stage, error) || !hold(driver, stage - 1, error))
        return false;
    const HpMethod *method = hp_stage_method(settings);
    g_autofree float *reference = method->needs_reference && method->needs_reference(settings)
                                      ? weights_dup(driver->policy->engine)
                                      : NULL;
    if (saved)
        return load(driver, saved, error) && take_steps(driver, *saved, reference, error);
    zero_moments(driver->policy->engine);
    return take_steps(driver, (HpPosition){.stage = stage}, reference, error);
}

/* ---- The run ---- */

static bool evaluate(HpDriver *driver, int stage, GError **error)
{
    g_autoptr(json_t) stored =
        hp_is_leader() ? hp_read_evaluation(driver->store, stage, error) : json_null();
    if (!stored || hp_cluster_any(!json_is_null(stored)) || !driver->eval_tasks)
        return stored;
    if (!hp_cluster_check(error) || !hold(driver, stage, error))
        return false;
    driver->audience.began(driver->audience.watcher.data, stage, 0, 0);
    g_autoptr(GPtrArray) trees = hp_evaluate(
        driver->agent, (const char *const *)driver->eval_tasks->pdata, driver->eval_tasks->len,
        driver->recipe->eval_seed, driver->audience.watcher, error);
    if (!trees)
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) evaluation = hp_evaluation_new(driver->agent, episodes);
    return hp_evaluation_check(evaluation, error) &&
           hp_record_evaluation(driver->store, stage, evaluation, trees, error) &&
           hp_store_commit(driver->store, error);
}

/* Weights from another run or an adapter are copied, so that this one outlives it. */
static bool keep_start(HpDriver *driver, GError **error)
{
    HpPosition start = {.stage = HP_STAGE_START, .finished = true};
    bool is_given = driver->recipe->from || driver->recipe->policy.adapter;
    return !is_given || hp_store_find_checkpoint(driver->store, HP_STAGE_START) ||
           hp_store_checkpoint(driver->store, driver->policy->engine, start, error);
}

bool hp_driver_run(HpDriver *driver, HpStore *store, HpAudience audience, GError **error)
{
    driver->store = store;
    driver->audience = audience;
    HpAccount *account = driver->faculty->account;
    account->goes_on = watch_wait;
    account->data = driver;
    if (account->is_used) {
        driver->answers = hp_answers_open(hp_store_get_folder(store), account, error);
        if (!driver->answers)
            return false;
    }
    for (int stage = HP_STAGE_START; stage < (int)driver->recipe->n_stages; stage++) {
        bool trained =
            stage == HP_STAGE_START ? keep_start(driver, error) : train(driver, stage, error);
        if (!trained || !evaluate(driver, stage, error) ||
            !audience.finished(audience.watcher.data, stage, error))
            return false;
    }
    return true;
}
