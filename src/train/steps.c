#include "train/steps.h"

#include "base/cluster.h"
#include "learn/tasks.h"
#include "run/checkpoint_store.h"
#include "run/records.h"
#include "train/limits.h"
#include "train/replies.h"
#include "train/validation.h"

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

/* What the teachers have spent since the last call, by duty. As with the phases, the seconds are
 * the leader's, and the tokens those of all ranks. */
static json_t *teaching_new(const HpDriver *driver)
{
    const HpTeacher *teachers[] = {driver->teacher, driver->critic, driver->judge};
    json_t *teaching = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(teachers); i++) {
        if (!teachers[i])
            continue;
        json_object_update(teaching, teachers[i]->spent);
        json_object_clear(teachers[i]->spent);
    }
    for (void *at = json_object_iter(teaching); at && !hp_is_leader();
         at = json_object_iter_next(teaching, at))
        json_object_del(json_object_iter_value(at), "seconds");
    return hp_cluster_merge_take(teaching);
}

/* An sft stage whose demonstrator is the expert counts its own actions. */
static void count_calls(json_t *metrics, const json_t *teaching)
{
    double n_reviews = hp_json_get_number(json_object_get(teaching, "review"), "calls");
    double n_actions = hp_json_get_number(json_object_get(teaching, "advise"), "calls") +
                       hp_json_get_number(metrics, "teacher_actions");
    double n_rankings = hp_json_get_number(json_object_get(teaching, "rank"), "calls");
    double n_verdicts = hp_json_get_number(json_object_get(teaching, "judge"), "calls");
    json_object_update_new(metrics, json_pack("{s:f, s:f, s:f, s:f}", "teacher_reviews", n_reviews,
                                              "teacher_actions", n_actions, "teacher_rankings",
                                              n_rankings, "teacher_calls",
                                              n_reviews + n_actions + n_rankings + n_verdicts));
}

static void add_spending(HpSpending *spent, const json_t *record)
{
    const json_t *metrics = json_object_get(record, "metrics");
    spent->tokens += hp_json_get_number(record, "forward_tokens");
    spent->seconds += hp_json_get_number(record, "seconds");
    spent->calls += hp_json_get_number(metrics, "teacher_reviews") +
                    hp_json_get_number(metrics, "teacher_actions") +
                    hp_json_get_number(metrics, "teacher_rankings");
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

static const HpState trained_states[] = {HP_STATE_WEIGHTS, HP_STATE_MOMENT1, HP_STATE_MOMENT2};

/* Collective: a copy of the weights and moments, where the step has work that a halt may cut after
 * its first update: more updates, or a held-out loss. Only an adapter is small enough. Else NULL.
 */
static float *way_back_dup(const HpEngine *engine, const HpStageSettings *settings)
{
    if (hp_engine_info(engine).train != HP_TRAIN_LORA ||
        (settings->updates == 1 && !settings->dataset))
        return NULL;
    size_t n = hp_engine_n_trained(engine);
    float *copy = g_new(float, G_N_ELEMENTS(trained_states) * n);
    for (size_t i = 0; i < G_N_ELEMENTS(trained_states); i++)
        hp_engine_read(engine, trained_states[i], 0, n, copy + i * n);
    return copy;
}

static bool go_back(HpEngine *engine, const float *copy)
{
    size_t n = hp_engine_n_trained(engine);
    for (size_t i = 0; copy && i < G_N_ELEMENTS(trained_states); i++)
        hp_engine_write(engine, trained_states[i], 0, n, copy + i * n);
    return copy;
}

/* Saves the engine, which stands at `position`, if the step was cancelled, was barren, or was let
 * down by a hosted model. A failure to save takes the place of that error. */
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
    const HpAccount *account = driver->teacher_factory->account;
    HpBill bill = account->bill;
    /* A step then costs the same whether or not the run was resumed before it. */
    if (context->settings->budget_tokens && driver->policy->engine)
        hp_engine_clear_cache(driver->policy->engine);
    HpPosition start = *position;
    g_autofree float *way_back = way_back_dup(driver->policy->engine, context->settings);
    HpEngineInfo before = hp_engine_info(driver->policy->engine);
    gint64 start_us = g_get_monotonic_time();
    context->step = position->n_steps;
    json_decref(teaching_new(driver)); /* an evaluation's judge is no part of the step */
    hp_allowance_hand_out(driver);
    bool ok = hp_store_begin_step(driver->store, error) && method->step(context, result, error);
    if (!hp_cluster_regroup(hp_driver_check_uncut(driver, error) && ok, error)) {
        if (!hp_cluster_any(position->n_updates > start.n_updates) ||
            go_back(driver->policy->engine, way_back))
            save_before_broken_step(driver, start, *context->n_barren >= HP_MAX_FAILING_STEPS,
                                    error);
        return false;
    }
    position->n_steps++;
    if (account->is_used)
        account_bill(bill, account->bill, result);
    hp_replies_account(result);
    hp_step_result_merge(result);
    hp_replies_explain_idle(result, account);
    HpEngineInfo after = hp_engine_info(driver->policy->engine);
    g_autoptr(json_t) record =
        record_new(position, hp_leader_seconds_since(start_us), &before, &after, result);
    json_object_set_new(record, "teaching", teaching_new(driver));
    count_calls(json_object_get(record, "metrics"), json_object_get(record, "teaching"));
    if (!hp_record_step(driver->store, record, result->trees, error) || !hp_cluster_check(error) ||
        !hp_feed_step(driver->feed, record, error))
        return false;
    add_spending(&driver->spent, record);
    driver->callbacks.stepped(driver->callbacks.watcher.data, record, result->notes);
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

static bool validate(HpDriver *driver, HpPosition position, HpStepContext *context, GError **error)
{
    return hp_validate(driver, position, context, error) &&
           hp_ending_find(driver, position.stage, &context->ending, error);
}

bool hp_driver_take_steps(HpDriver *driver, HpPosition position, const float *reference,
                          GError **error)
{
    const HpStageSettings *settings = &driver->stages[position.stage];
    const HpMethod *method = hp_stage_method(settings);
    size_t n_steps = method->n_steps(settings), n_barren = 0;
    HpStepContext context = {
        .agent = settings->dataset ? driver->log_agent : driver->agent,
        .teacher = driver->teacher,
        .critic = driver->critic,
        .settings = settings,
        .seed = driver->recipe->seed,
        .stage = hp_store_count_earlier_stages(driver->store) + (size_t)position.stage,
        .n_updates = &position.n_updates,
        .n_barren = &n_barren,
        .reference = reference,
        .watcher = {hp_driver_watch, driver},
        .store = driver->store,
    };
    driver->callbacks.began(
        driver->callbacks.watcher.data, position.stage,
        (HpPace){position.n_steps, n_steps, (size_t)driver->spent.tokens, settings->budget_tokens});
    if (!hp_ending_find(driver, position.stage, &context.ending, error) ||
        (hp_validation_is_due(driver, position) && !validate(driver, position, &context, error)))
        return false;
    Streaks streaks = {0};
    for (gint64 saved_us = g_get_monotonic_time(); !position.finished;) {
        g_autoptr(HpStepResult) result = hp_step_result_new();
        context.spent_share = hp_allowance_spent_share(driver);
        if (!take_step(driver, method, &context, &position, result, error))
            return false;
        position.finished = position.n_steps >= n_steps ||
                            position.n_steps == context.ending.end_step ||
                            hp_allowance_spent_share(driver) >= 1;
        g_autofree char *objection =
            position.finished ? NULL : objection_dup(settings, result, &streaks);
        bool validates = hp_validation_is_due(driver, position);
        if (!position.finished && !objection && !validates &&
            !hp_cluster_any(seconds_since(saved_us) >= (double)driver->recipe->checkpoint_seconds))
            continue;
        if (!hp_store_checkpoint(driver->store, driver->policy->engine, position, error))
            return false;
        if (objection)
            return hp_fail(error, HP_ERROR_INPUT, "%s", objection);
        if (validates && !validate(driver, position, &context, error))
            return false;
        saved_us = g_get_monotonic_time();
    }
    driver->held = position.stage;
    return true;
}
