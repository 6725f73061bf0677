#include "train/stages.h"

#include "base/cluster.h"
#include "learn/dataset.h"
#include "recipe/resolved.h"
#include "run/answers.h"
#include "run/checkpoint_store.h"
#include "run/evaluation.h"
#include "run/recipe_file.h"
#include "run/records.h"
#include "run/task_lists.h"
#include "run/warnings.h"
#include "train/limits.h"
#include "train/steps.h"
#include "train/validation.h"

json_t *hp_driver_plan_stages_new(const HpDriver *driver, GError **error)
{
    if (!hp_validations_check(driver, error))
        return NULL;
    json_t *stages = json_array();
    for (size_t i = 0; i < driver->recipe->n_stages; i++) {
        const HpStageSettings *stage = &driver->recipe->stages[i];
        const HpDataset *dataset = driver->datasets[i];
        g_autofree char *digest = dataset ? hp_dataset_digest_dup(dataset) : NULL;
        json_array_append_new(
            stages, json_pack("{s:s, s:I, s:s*, s:o*, s:o*}", "method", stage->method->name,
                              "steps", (json_int_t)hp_stage_n_steps(stage), "data_digest", digest,
                              "data", dataset ? hp_dataset_report_new(dataset) : NULL, "agent",
                              driver->agent ? hp_resolved_agent_new(driver->agent) : NULL));
    }
    return stages;
}

static bool check_data(const HpDriver *driver, int stage, GError **error)
{
    const HpStageSettings *settings = &driver->recipe->stages[stage];
    const json_t *stages = json_object_get(hp_store_get_plan(driver->store), "stages");
    const char *planned = hp_json_get_string(json_array_get(stages, (size_t)stage), "data_digest");
    g_autofree char *digest =
        driver->datasets[stage] ? hp_dataset_digest_dup(driver->datasets[stage]) : NULL;
    return g_strcmp0(digest, planned) == 0 ||
           hp_fail(error, HP_ERROR_INPUT,
                   "%s has changed since the run began; put it back, or start a new run",
                   settings->data.path);
}

/* Gives the policy the last weights of a finished stage. */
static bool load_stage(HpDriver *driver, int stage, GError **error)
{
    if (driver->loaded_stage == stage)
        return true;
    driver->loaded_stage = stage;
    return hp_driver_load(driver, *hp_store_find_checkpoint(driver->store, stage), false, error);
}

/* ---- Training ---- */

/* Reads from the store how far the stage has come, so that a resumed run goes on alike. */
static bool load_progress(HpDriver *driver, int stage, GError **error)
{
    return hp_validations_load(driver, stage, error) && hp_budget_load(driver, stage, error);
}

static bool train(HpDriver *driver, int stage, GError **error)
{
    if (!load_progress(driver, stage, error))
        return false;
    /* The run may have stopped between a stage's last checkpoint and its last validation. */
    const HpPosition *saved = hp_store_find_checkpoint(driver->store, stage);
    if (saved && saved->finished && !hp_validation_is_due(driver, *saved))
        return true;
    if (!hp_driver_open_data(driver, (size_t)stage, error) || !check_data(driver, stage, error))
        return false;

    const HpStageSettings *settings = &driver->recipe->stages[stage];
    bool needs_first_weights = !saved || hp_stage_needs(settings).reference;
    if (needs_first_weights && !load_stage(driver, stage - 1, error))
        return false;
    g_autofree float *reference = hp_driver_reference_dup(driver, settings);

    if (!saved)
        driver->policy->ops->reset_optimiser(driver->policy);
    else if (!hp_driver_load(driver, *saved, !saved->finished, error))
        return false;
    return hp_driver_take_steps(driver, saved ? *saved : (HpPosition){.stage = stage}, reference,
                                error);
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
    driver->callbacks.began(driver->callbacks.watcher.data, stage, (HpStageProgress){0});
    g_autoptr(GPtrArray) trees = hp_evaluate(
        driver->agent, (const char *const *)driver->eval_tasks->pdata, driver->eval_tasks->len,
        driver->recipe->eval_seed, driver->callbacks.watcher, error);
    if (!hp_driver_check_halt(driver, error) || !trees)
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) evaluation = hp_evaluation_new(driver->agent, episodes);
    if (!hp_evaluation_check(evaluation, error) ||
        !hp_record_evaluation(driver->store, stage, evaluation, trees, error) ||
        !hp_store_commit(driver->store, error))
        return false;
    if (stage == HP_STAGE_ACCEPTED)
        return true; /* the feed has a place only for the end of a stage */
    return hp_feed_evaluation(driver->feed, stage, evaluation, error);
}

static bool evaluate_stage(HpDriver *driver, int stage, GError **error)
{
    bool is_due = false;
    if (!check_evaluated(driver, stage, &is_due, error))
        return false;
    if (!is_due)
        return true;
    return load_stage(driver, stage, error) && evaluate(driver, stage, error);
}

/* A stage's evaluation plays its last weights. If validation accepted earlier ones, from inside a
 * stage, this evaluates those too. */
static bool evaluate_accepted(HpDriver *driver, GError **error)
{
    const HpPosition *chosen = hp_is_leader() ? hp_store_chosen_checkpoint(driver->store) : NULL;
    /* Only the leader knows which they are. The others add zeros, and so come to its position. */
    bool is_inside = chosen && !chosen->finished, is_due = false;
    HpPosition position = {.stage =
                               (int)hp_cluster_count(is_inside ? (size_t)chosen->stage : 0, NULL),
                           .n_steps = hp_cluster_count(is_inside ? chosen->n_steps : 0, NULL)};
    if (!check_evaluated(driver, HP_STAGE_ACCEPTED, &is_due, error))
        return false;
    if (!is_due || position.n_steps == 0)
        return true;
    return hp_driver_load(driver, position, false, error) &&
           evaluate(driver, HP_STAGE_ACCEPTED, error);
}

static const HpPosition the_start = {.stage = HP_STAGE_START, .finished = true};

/* Saves the starting weights where they will be needed. Weights from another run or an adapter are
 * copied, so that this run doesn't depend on those files. Validation needs the copy too, since it
 * may prefer the start to all later weights. */
static bool keep_start(HpDriver *driver, GError **error)
{
    if (!load_progress(driver, HP_STAGE_START, error))
        return false;
    bool is_needed =
        driver->recipe->from || driver->recipe->policy.adapter ||
        (driver->recipe->stages[0].validations > 0 && !hp_store_last_checkpoint(driver->store));
    if (!is_needed || hp_store_find_checkpoint(driver->store, HP_STAGE_START))
        return true;
    return hp_store_checkpoint(driver->store, driver->policy, the_start, error);
}

static bool take_start(HpDriver *driver, GError **error)
{
    if (!keep_start(driver, error) || !evaluate_stage(driver, HP_STAGE_START, error))
        return false;
    if (!hp_validation_is_due(driver, the_start))
        return true;
    driver->callbacks.began(driver->callbacks.watcher.data, HP_STAGE_START, (HpStageProgress){0});
    return hp_validate(driver, the_start, NULL, error);
}

static bool prepare_folder(HpDriver *driver, GError **error)
{
    g_autofree char *damage = NULL;
    if (!hp_store_recover(driver->store, driver->policy->ops->has_weights, &damage, error))
        return false;
    if (damage)
        driver->callbacks.went_back(driver->callbacks.watcher.data, damage);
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

/* Collective. Warnings that arose during play are stored in the plan, so that later commands can
 * show them. */
static bool keep_warnings(HpDriver *driver, GError **error)
{
    const json_t *kept = json_object_get(hp_store_get_plan(driver->store), "warnings");
    g_autoptr(json_t) warnings = json_is_array(kept) ? json_deep_copy(kept) : json_array();
    hp_warnings_add_play(warnings, driver->agent);
    return json_array_size(warnings) == json_array_size(kept) ||
           hp_store_set_warnings(driver->store, warnings, error);
}

bool hp_driver_run(HpDriver *driver, HpStore *store, HpRunCallbacks callbacks, GError **error)
{
    driver->store = store;
    driver->callbacks = callbacks;
    if (!check_same_tasks(driver, error) || !prepare_folder(driver, error))
        return false;
    HpAccount *account = driver->teacher_factory->account;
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
        if (!is_done || !callbacks.finished(callbacks.watcher.data, stage, error))
            return false;
    }
    return evaluate_accepted(driver, error) && keep_warnings(driver, error) &&
           hp_store_finish(store, error);
}
