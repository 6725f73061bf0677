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

/* ---- The record of a step ---- */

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

static void log_bill(HpBill bill, HpStepResult *result)
{
    hp_metric_add(result, hp_metric_name(HP_METRIC_HOSTED_QUESTIONS), (double)bill.questions);
    hp_metric_add(result, "hosted_cached", (double)bill.cached);
    hp_metric_add(result, "hosted_retries", (double)bill.retries);
    hp_metric_add(result, hp_metric_name(HP_METRIC_HOSTED_FAILED), (double)bill.failed);
    hp_metric_add(result, hp_metric_name(HP_METRIC_HOSTED_TOKENS), (double)bill.tokens);
}

/* Returns the calls that count towards max_teacher_calls, which the judge's don't. */
static double log_teacher_calls(const json_t *teaching, HpStepResult *result)
{
    double n_reviews = (double)hp_duty_count_calls(teaching, HP_DUTY_REVIEW);
    double n_actions =
        (double)(hp_duty_count_calls(teaching, HP_DUTY_ADVISE) + result->n_expert_actions);
    double n_rankings = (double)hp_duty_count_calls(teaching, HP_DUTY_RANK);
    double n_verdicts = (double)hp_duty_count_calls(teaching, HP_DUTY_JUDGE);
    double n_limited = n_reviews + n_actions + n_rankings;
    hp_metric_add_shared(result, hp_metric_name(HP_METRIC_TEACHER_REVIEWS), n_reviews);
    hp_metric_add_shared(result, hp_metric_name(HP_METRIC_TEACHER_ACTIONS), n_actions);
    hp_metric_add_shared(result, hp_metric_name(HP_METRIC_TEACHER_RANKINGS), n_rankings);
    hp_metric_add_shared(result, hp_metric_name(HP_METRIC_TEACHER_CALLS), n_limited + n_verdicts);
    return n_limited;
}

static json_t *metrics_new(const HpStepResult *result)
{
    json_t *metrics = json_object();
    for (size_t i = 0; i < result->metrics->len; i++) {
        const HpMetric *metric = &g_array_index(result->metrics, HpMetric, i);
        json_object_set_new(metrics, metric->name, json_real(metric->value));
    }
    return metrics;
}

/* The counters as a step began. */
typedef struct {
    gint64 time_us;
    HpEngineInfo engine;
    HpBill bill;
} Counters;

/* Collective. Completes the result of the step that led to `position`, and makes it all ranks'.
 * Then stores it, and adds it to what the stage has spent. */
static bool record_step(HpDriver *driver, HpPosition position, Counters before,
                        HpStepResult *result, GError **error)
{
    const HpAccount *account = driver->teacher_factory->account;
    HpBill bill = hp_bill_since(before.bill, account->bill);
    HpReplyCounts replies = hp_replies_count(result->trees);
    if (account->is_used)
        log_bill(bill, result);
    hp_replies_log(replies, result);
    hp_step_result_merge(result);
    hp_replies_explain_idle(result, replies, bill, account->last_failure);
    g_autoptr(json_t) teaching = teaching_new(driver);
    double n_calls = log_teacher_calls(teaching, result);

    HpEngineInfo after = hp_policy_info(driver->policy);
    double seconds = hp_leader_seconds_since(before.time_us);
    g_autoptr(json_t) phases = phases_new(seconds, &before.engine, &after);
    g_autoptr(json_t) metrics = metrics_new(result);
    HpStepRecord record = {position.stage,   position.n_steps,   seconds,
                           .phases = phases, .metrics = metrics, .teaching = teaching};
    record.requested_tokens =
        hp_cluster_count(after.requested_tokens - before.engine.requested_tokens, NULL);
    record.forward_tokens =
        hp_cluster_count(after.forward_tokens - before.engine.forward_tokens, NULL);
    record.backward_tokens =
        hp_cluster_count(after.backward_tokens - before.engine.backward_tokens, NULL);
    if (!hp_record_step(driver->store, &record, result->trees, error) || !hp_cluster_check(error) ||
        !hp_feed_step(driver->feed, &record, error))
        return false;

    driver->spent.tokens += (double)record.forward_tokens;
    driver->spent.seconds += seconds;
    driver->spent.calls += n_calls;
    driver->callbacks.stepped(driver->callbacks.watcher.data, &record, result->notes);
    return true;
}

/* ---- A step that fails ---- */

static const HpState trained_states[] = {HP_STATE_WEIGHTS, HP_STATE_MOMENT1, HP_STATE_MOMENT2};

/* Collective. A copy of the weights and moments, so that a step which is interrupted after its
 * first update can be undone. That can happen only where more work follows: further updates, or a
 * held-out loss. NULL for any other step, and for full training, where the copy would be too
 * large. */
static float *rollback_state_dup(const HpPolicy *policy, const HpStageSettings *settings)
{
    bool ends_with_first_update = settings->updates == 1 && !settings->data.path;
    if (hp_policy_info(policy).train != HP_TRAIN_LORA || ends_with_first_update)
        return NULL;
    size_t n = hp_engine_n_trained(policy->engine);
    float *copy = g_new(float, G_N_ELEMENTS(trained_states) * n);
    for (size_t i = 0; i < G_N_ELEMENTS(trained_states); i++)
        hp_engine_read(policy->engine, trained_states[i], 0, n, copy + i * n);
    return copy;
}

static void roll_back(HpEngine *engine, const float *state)
{
    size_t n = hp_engine_n_trained(engine);
    for (size_t i = 0; i < G_N_ELEMENTS(trained_states); i++)
        hp_engine_write(engine, trained_states[i], 0, n, state + i * n);
}

/* Collective. Saves a checkpoint at `position`, where the policy stands, so that the steps before a
 * failed one are not lost. It does so only for failures that leave the weights sound: the step was
 * cancelled, had nothing to train on, or lost a hosted model. A failure to save takes the place of
 * that error. */
static void save_before_failed_step(HpDriver *driver, HpPosition position, bool is_untrainable,
                                    GError **error)
{
    bool service_failed = error && g_error_matches(*error, HP_ERROR, HP_ERROR_SERVICE);
    bool is_sound = hp_cluster_any(driver->cancelled || is_untrainable || service_failed);
    if (!is_sound)
        return;
    if (!hp_cluster_check(NULL))
        return; /* a rank has left, and holds a shard of the moments */
    const HpPosition *saved = hp_store_find_checkpoint(driver->store, position.stage);
    if (position.n_steps == (saved ? saved->n_steps : 0))
        return;

    GError *failure = NULL;
    if (hp_store_undo_step(driver->store, &failure) &&
        hp_store_checkpoint(driver->store, driver->policy, position, &failure))
        return;
    g_clear_error(error);
    g_propagate_error(error, failure);
}

/* ---- The loop ---- */

static bool take_step(HpDriver *driver, HpStepContext *context, HpPosition *position,
                      HpStepResult *result, GError **error)
{
    /* A step then costs the same whether or not the run was resumed before it. */
    if (context->settings->budget_tokens)
        driver->policy->ops->clear_cache(driver->policy);
    HpPosition start = *position;
    g_autofree float *rollback_state = rollback_state_dup(driver->policy, context->settings);
    Counters before = {g_get_monotonic_time(), hp_policy_info(driver->policy),
                       driver->teacher_factory->account->bill};
    context->step = position->n_steps;
    json_decref(teaching_new(driver)); /* an evaluation's judge is no part of the step */
    hp_budget_limit_calls(driver);

    bool ok = hp_store_begin_step(driver->store, error) && hp_take_step(context, result, error);
    ok = hp_driver_check_halt(driver, error) && ok;
    if (hp_cluster_regroup(ok, error)) {
        position->n_steps++;
        return record_step(driver, *position, before, result, error);
    }

    bool weights_changed = hp_cluster_any(position->n_updates > start.n_updates);
    if (weights_changed && !rollback_state)
        return false;
    if (weights_changed)
        roll_back(driver->policy->engine, rollback_state);
    save_before_failed_step(driver, start, *context->n_untrainable >= HP_MAX_FAILING_STEPS, error);
    return false;
}

/* A policy that wins every episode has nothing left to learn, which is no fault. */
static bool is_idle(const HpStepResult *result)
{
    return (result->is_idle || result->made_no_update) && hp_mean_get(result->success) < 1;
}

/* Steps in a row that went wrong. */
typedef struct {
    size_t n_idle, n_failing;
} Streaks;

/* Why the run should stop after this step, as a new string; else NULL. */
static char *stop_reason_dup(const HpStageSettings *settings, const HpStepResult *result,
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
        settings->method->name, settings->patience,
        notes->len ? (const char *)notes->pdata[notes->len - 1] : "no turn had weight");
}

static bool validate(HpDriver *driver, HpPosition position, HpStepContext *context, GError **error)
{
    return hp_validate(driver, position, context, error) &&
           hp_cooldown_find(driver, position.stage, &context->cooldown, error);
}

bool hp_driver_take_steps(HpDriver *driver, HpPosition position, const float *reference,
                          GError **error)
{
    HpStepContext context = hp_driver_step_context(driver, (size_t)position.stage);
    const HpStageSettings *settings = context.settings;
    size_t n_steps = hp_stage_n_steps(settings), n_untrainable = 0;
    context.stage += hp_store_count_earlier_stages(driver->store);
    context.reference = reference;
    context.store = driver->store;
    context.watcher = (HpWatcher){hp_driver_watch, driver};
    context.n_updates = &position.n_updates;
    context.n_untrainable = &n_untrainable;
    driver->callbacks.began(
        driver->callbacks.watcher.data, position.stage,
        (HpStageProgress){position.n_steps, n_steps, &driver->spent, driver->allowed,
                          hp_may_stop_early(settings) ? &context.cooldown.end_step : NULL});
    if (!hp_cooldown_find(driver, position.stage, &context.cooldown, error))
        return false;
    if (hp_validation_is_due(driver, position) && !validate(driver, position, &context, error))
        return false;
    Streaks streaks = {0};
    for (gint64 saved_us = g_get_monotonic_time(); !position.finished;) {
        g_autoptr(HpStepResult) result = hp_step_result_new();
        context.spent_share = hp_budget_spent_share(driver);
        if (!take_step(driver, &context, &position, result, error))
            return false;
        if (hp_mean_get(result->success) == 1 &&
            !hp_cooldown_find(driver, position.stage, &context.cooldown, error))
            return false;
        size_t end_step = context.cooldown.end_step ? context.cooldown.end_step : n_steps;
        position.finished =
            position.n_steps >= MIN(n_steps, end_step) || hp_budget_spent_share(driver) >= 1;
        g_autofree char *stop_reason =
            position.finished ? NULL : stop_reason_dup(settings, result, &streaks);
        bool validates = hp_validation_is_due(driver, position);
        bool must_save = position.finished || stop_reason || validates;
        /* Clocks differ, so the ranks must agree on whether the time for a checkpoint has come. */
        if (!must_save)
            must_save = hp_cluster_any(seconds_since(saved_us) >=
                                       (double)driver->recipe->checkpoint_seconds);
        if (!must_save)
            continue;
        if (!hp_store_checkpoint(driver->store, driver->policy, position, error))
            return false;
        if (stop_reason)
            return hp_fail(error, HP_ERROR_INPUT, "%s", stop_reason);
        if (validates && !validate(driver, position, &context, error))
            return false;
        saved_us = g_get_monotonic_time();
    }
    driver->loaded_stage = position.stage;
    return true;
}
