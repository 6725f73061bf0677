#include "train/validation.h"

#include "base/cluster.h"
#include "learn/dataset.h"
#include "run/acceptance.h"
#include "run/evaluation.h"
#include "run/records.h"

#include <math.h>

#define SPLIT "validation"

/* ---- Whether and when ---- */

static bool has_tasks(const HpDriver *driver)
{
    return driver->env && hp_env_get_tasks(driver->env, SPLIT, NULL, NULL);
}

static bool has_held_out(const HpDataset *dataset)
{
    return dataset && hp_dataset_count_held_out(dataset) > 0;
}

bool hp_validation_is_possible(const HpDriver *driver, size_t stage)
{
    return driver->policy->ops->has_weights &&
           (has_tasks(driver) || has_held_out(driver->datasets[stage]));
}

bool hp_validations_check(const HpDriver *driver, GError **error)
{
    for (size_t i = 0; i < driver->recipe->n_stages; i++) {
        if (driver->recipe->stages[i].validations == 0 || hp_validation_is_possible(driver, i))
            continue;
        if (!driver->policy->ops->has_weights || !driver->env)
            return hp_fail(error, HP_ERROR_USAGE, "stages.%zu.validations needs %s", i,
                           driver->env ? "a model that is trained, not a hosted one"
                                       : "an env, or enough data to hold some out");
        hp_env_get_tasks(driver->env, SPLIT, NULL, error);
        g_prefix_error(error, "stages.%zu.validations: ", i);
        return false;
    }
    return true;
}

/* Collective: the leader's records of a stage's validations. NULL if they can't be read. */
static json_t *read_validations(const HpDriver *driver, int stage, GError **error)
{
    json_t *rows = hp_is_leader() ? hp_read_validations(driver->store, stage, error) : json_array();
    return rows ? hp_cluster_merge_take(rows) : NULL;
}

bool hp_validations_load(HpDriver *driver, int stage, GError **error)
{
    g_autoptr(json_t) rows = read_validations(driver, stage, error);
    const json_t *last = json_array_get(rows, json_array_size(rows) - 1);
    driver->is_validated = last != NULL;
    driver->validated_step = (size_t)hp_json_get_number(last, "step");
    driver->validated_tokens = hp_json_get_number(last, "forward_tokens");
    return rows && hp_cluster_check(error);
}

/* How many of the stage's evenly spaced validations have come due, by steps or by budget. */
static size_t count_marks(const HpStageSettings *stage, size_t n_steps, double n_tokens)
{
    size_t by_steps = stage->validations * n_steps / hp_stage_n_steps(stage);
    size_t by_budget =
        stage->budget_tokens ? stage->validations * (size_t)n_tokens / stage->budget_tokens : 0;
    return MAX(by_steps, by_budget);
}

static bool any_stage_validates(const HpDriver *driver)
{
    for (size_t i = 0; i < driver->recipe->n_stages; i++)
        if (driver->recipe->stages[i].validations > 0)
            return true;
    return false;
}

/* The end of a stage that has no validations is still put on record, as accepted without one. */
bool hp_validation_is_due(const HpDriver *driver, HpPosition position)
{
    if (position.stage == HP_STAGE_START)
        return driver->recipe->stages[0].validations > 0 && !driver->is_validated &&
               !hp_store_find_checkpoint(driver->store, 0);
    const HpStageSettings *stage = &driver->recipe->stages[position.stage];
    if (!any_stage_validates(driver) || position.n_steps == driver->validated_step)
        return false;
    return position.finished ||
           count_marks(stage, position.n_steps, driver->spent.tokens) >
               count_marks(stage, driver->validated_step, driver->validated_tokens);
}

/* ---- Measuring one set of weights ---- */

typedef struct {
    HpPosition position;
    json_t *record; /* as for hp_record_validation; NULL if there are no such weights */
} Candidate;

typedef struct {
    HpDriver *driver;
    Candidate accepted, latest;
    const Candidate *loaded; /* whose weights the engine holds */
} Comparison;

static void comparison_clear(Comparison *comparison)
{
    json_decref(comparison->accepted.record);
    json_decref(comparison->latest.record);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)

/* The optimiser's moments stay as they are. */
static bool load(Comparison *comparison, const Candidate *candidate, GError **error)
{
    if (comparison->loaded == candidate)
        return true;
    comparison->loaded = candidate;
    return hp_driver_load(comparison->driver, candidate->position, false, error);
}

static bool watch(void *data, G_GNUC_UNUSED const char *phase, const HpTally *through,
                  size_t n_episodes, GError **error)
{
    const HpDriver *driver = data;
    return hp_watcher_report(driver->callbacks.watcher, "validation", through, n_episodes, error);
}

/* Lets the candidate play those of the tasks that it hasn't played yet. */
static bool play(Comparison *comparison, Candidate *candidate, const GPtrArray *tasks,
                 GError **error)
{
    HpDriver *driver = comparison->driver;
    json_t *outcomes = json_object_get(candidate->record, "outcomes");
    g_autoptr(json_t) played = hp_outcomes_group_new(outcomes, "task");
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    for (size_t i = 0; i < tasks->len; i++)
        if (!json_object_get(played, tasks->pdata[i]))
            g_ptr_array_add(missing, tasks->pdata[i]);
    if (missing->len == 0)
        return true;
    if (!load(comparison, candidate, error))
        return false;
    g_autoptr(GPtrArray) trees =
        hp_evaluate(driver->agent, (const char *const *)missing->pdata, missing->len,
                    driver->recipe->eval_seed, (HpWatcher){watch, driver}, error);
    if (!hp_driver_check_halt(driver, error) || !trees)
        return false;
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) evaluation = hp_evaluation_new(driver->agent, episodes);
    if (!hp_cluster_check(error) || !hp_evaluation_check(evaluation, error)) {
        g_prefix_error(error, "in validation: ");
        return false;
    }
    json_array_extend(outcomes, json_object_get(evaluation, "outcomes"));
    json_object_set(candidate->record, "decoding", json_object_get(evaluation, "decoding"));
    return true;
}

static bool measure_loss(Comparison *comparison, const Candidate *candidate,
                         const HpStepContext *context, double *loss, GError **error)
{
    HpMean own = {0};
    if (!load(comparison, candidate, error) ||
        !hp_stage_data_method(context->settings)->measure_held_out(context, &own, error) ||
        !hp_driver_check_halt(comparison->driver, error))
        return false;
    *loss = hp_mean_get(hp_mean_pool(own));
    return hp_cluster_check(error);
}

/* ---- Deciding ---- */

/* Each adds its figures to the decision, and clears "accepted" there if the latest weights lose. */

static bool compare_by_loss(Comparison *comparison, const HpStepContext *context, json_t *decision,
                            GError **error)
{
    double loss = NAN, rival = NAN;
    const json_t *known =
        json_object_get(json_object_get(comparison->accepted.record, "decision"), "loss");
    bool is_known =
        known && comparison->accepted.position.stage == comparison->latest.position.stage;
    if (is_known)
        rival = json_number_value(known);
    if (!measure_loss(comparison, &comparison->latest, context, &loss, error))
        return false;
    bool measures_rival = comparison->accepted.record && !is_known;
    if (measures_rival && !measure_loss(comparison, &comparison->accepted, context, &rival, error))
        return false;
    /* JSON has no number for what is not finite, so that is left out. */
    json_object_set_new(decision, "loss", json_real(loss));
    json_object_set_new(decision, "rival_loss", json_real(rival));
    if (loss > rival || (!isfinite(loss) && isfinite(rival)))
        json_object_set_new(decision, "accepted", json_false());
    return true;
}

static bool compare_by_success(Comparison *comparison, json_t *decision, GError **error)
{
    const HpDriver *driver = comparison->driver;
    size_t n_first = driver->recipe->validation_tasks;
    HpPaired paired = {0};
    for (size_t n = n_first; n <= HP_MOST_VALIDATION_GROWTH * n_first; n *= 2) {
        g_autoptr(GPtrArray) tasks = hp_sample_tasks(driver->env, SPLIT, n, error);
        if (!tasks || !play(comparison, &comparison->latest, tasks, error))
            return false;
        if (!comparison->accepted.record)
            return true;
        if (!play(comparison, &comparison->accepted, tasks, error))
            return false;
        paired = hp_outcomes_pair(json_object_get(comparison->accepted.record, "outcomes"),
                                  json_object_get(comparison->latest.record, "outcomes"));
        if (tasks->len < n || !hp_call_is_close(paired))
            break;
    }
    size_t won = paired.n_won_by_both + paired.n_gained;
    size_t rival_won = paired.n_won_by_both + paired.n_lost;
    json_object_update_new(decision,
                           json_pack("{s:I, s:I, s:I}", "tasks", (json_int_t)paired.n_tasks, "won",
                                     (json_int_t)won, "rival_won", (json_int_t)rival_won));
    if (!hp_accepts(paired))
        json_object_set_new(decision, "accepted", json_false());
    return true;
}

/* Collective. */
static bool find_accepted(Comparison *comparison, GError **error)
{
    const HpDriver *driver = comparison->driver;
    const HpPosition *best = hp_store_best_checkpoint(driver->store);
    g_autoptr(json_t) place = hp_cluster_merge_take(
        best ? json_pack("{s:i, s:I, s:b}", "stage", best->stage, "step", (json_int_t)best->n_steps,
                         "finished", best->finished)
             : json_object());
    if (json_object_size(place) == 0)
        return hp_cluster_check(error);
    HpPosition position = {.stage = (int)hp_json_get_number(place, "stage"),
                           .n_steps = (size_t)hp_json_get_number(place, "step"),
                           .finished = json_is_true(json_object_get(place, "finished"))};
    g_autoptr(json_t) rows = read_validations(driver, position.stage, error);
    comparison->accepted =
        (Candidate){position, json_incref(hp_validation_find(rows, position.n_steps))};
    return rows && hp_cluster_check(error);
}

/* A stage on a log must lower its held-out loss. Where there are tasks, it must not lose at those
 * either, since a log can be learnt well and still make a worse agent. */
static bool decide(Comparison *comparison, const HpStepContext *context, json_t *decision,
                   GError **error)
{
    if (context && context->settings->validations == 0)
        return true;
    if (context && !find_accepted(comparison, error))
        return false;
    if (comparison->accepted.record)
        json_object_set_new(decision, "rival",
                            json_pack("{s:i, s:I}", "stage", comparison->accepted.position.stage,
                                      "step", (json_int_t)comparison->accepted.position.n_steps));
    bool has_loss = context && has_held_out(context->dataset);
    if (has_loss && !compare_by_loss(comparison, context, decision, error))
        return false;
    if (!has_tasks(comparison->driver))
        return true;
    return compare_by_success(comparison, decision, error);
}

bool hp_validate(HpDriver *driver, HpPosition position, const HpStepContext *context,
                 GError **error)
{
    gint64 start_us = g_get_monotonic_time();
    json_t *record =
        json_pack("{s:i, s:I, s:I, s:n, s:[], s:{s:b}}", "stage", position.stage, "step",
                  (json_int_t)position.n_steps, "forward_tokens", (json_int_t)driver->spent.tokens,
                  "decoding", "outcomes", "decision", "accepted", true);
    g_auto(Comparison) comparison = {driver, .latest = {position, record}};
    comparison.loaded = &comparison.latest;
    if (!decide(&comparison, context, json_object_get(record, "decision"), error) ||
        !load(&comparison, &comparison.latest, error))
        return false;
    driver->policy->ops->clear_cache(driver->policy); /* or the next step would cost less */
    double seconds = hp_leader_seconds_since(start_us);
    json_object_set_new(record, "seconds", json_real(seconds));
    hp_outcomes_sort(json_object_get(record, "outcomes"));
    json_object_update_new(record, hp_outcomes_totals_new(json_object_get(record, "outcomes")));
    if (!hp_record_validation(driver->store, record, error) ||
        !hp_store_commit(driver->store, error) || !hp_feed_validation(driver->feed, record, error))
        return false;
    driver->spent.seconds += seconds;
    driver->is_validated = true;
    driver->validated_step = position.n_steps;
    driver->validated_tokens = driver->spent.tokens;
    driver->callbacks.validated(driver->callbacks.watcher.data, record);
    return true;
}
