#include "run/summary.h"

#include "run/evaluation.h"
#include "run/records.h"
#include "run/verdict.h"
#include "run/warnings.h"

#include <math.h>

static json_t *evaluation_summary_new(HpStore *store, int stage, GError **error)
{
    g_autoptr(json_t) evaluation = hp_read_evaluation(store, stage, error);
    if (!evaluation)
        return NULL;
    return json_is_null(evaluation) ? json_null() : hp_evaluation_summary_new(evaluation);
}

/* Adds `value`, which it consumes, unless reading that failed. */
static bool add_take(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new(object, key, value) == 0;
}

/* Adds each number of `part` to the same key of `sum`. */
static void add_numbers(json_t *sum, json_t *part)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(part, key, value)
        add_take(sum, key, json_real(hp_json_get_number(sum, key) + json_number_value(value)));
}

/* Null if a step didn't count them, as in a run that was upgraded to format 2. */
static json_t *sum_calls(const json_t *history, HpMetricId metric)
{
    double sum = 0;
    for (size_t i = 0; i < json_array_size(history); i++) {
        HpStepRecord step = hp_history_step(history, i);
        sum += hp_step_record_get(&step, metric);
    }
    return isnan(sum) ? json_null() : json_integer((json_int_t)sum);
}

static json_t *cost_new(const json_t *history)
{
    json_t *phases = json_object();
    double seconds = 0;
    json_int_t requested = 0, computed = 0;
    for (size_t i = 0; i < json_array_size(history); i++) {
        HpStepRecord step = hp_history_step(history, i);
        add_numbers(phases, step.phases);
        seconds += step.seconds;
        requested += (json_int_t)step.requested_tokens;
        computed += (json_int_t)step.forward_tokens;
    }
    json_t *cost = json_pack("{s:f, s:o, s:I, s:I}", "seconds", seconds, "phases", phases,
                             "requested_tokens", requested, "forward_tokens", computed);
    static const HpMetricId calls[] = {HP_METRIC_TEACHER_REVIEWS, HP_METRIC_TEACHER_ACTIONS,
                                       HP_METRIC_TEACHER_RANKINGS, HP_METRIC_TEACHER_CALLS};
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        add_take(cost, hp_metric_name(calls[i]), sum_calls(history, calls[i]));
    return cost;
}

/* Without the record of a stage's end that was accepted unmeasured. */
static json_t *validations_new(HpStore *store, int stage, GError **error)
{
    json_t *rows = hp_read_validations(store, stage, error);
    for (size_t i = json_array_size(rows); i-- > 0;)
        if (!hp_validation_has_figures(json_array_get(rows, i)))
            json_array_remove(rows, i);
    return rows;
}

static json_t *place_new(const HpPosition *position)
{
    return json_pack("{s:i, s:I}", "stage", position ? position->stage : HP_STAGE_START, "step",
                     (json_int_t)(position ? position->n_steps : 0));
}

static json_t *weights_new(HpStore *store, const json_t *before, GError **error)
{
    const HpPosition *position = hp_store_chosen_checkpoint(store);
    g_autoptr(json_t) weights = place_new(position);
    int stage = position ? position->stage : HP_STAGE_START;
    if (position && !position->finished)
        stage = HP_STAGE_ACCEPTED;
    if (!add_take(weights, "evaluation", evaluation_summary_new(store, stage, error)))
        return NULL;
    add_take(weights, "gain",
             hp_evaluation_gain_new(before, json_object_get(weights, "evaluation")));
    return g_steal_pointer(&weights);
}

static bool is_finished(const HpStore *store, const json_t *summary)
{
    const json_t *stages = json_object_get(summary, "stages");
    size_t index = json_array_size(stages) - 1;
    const HpPosition *last = hp_store_find_checkpoint(store, (int)index);
    const json_t *stage = json_array_get(stages, index);
    g_autofree char *key = g_strdup_printf("stages.%zu.validations", index);
    const char *planned = hp_json_get_string(json_object_get(summary, "settings"), key);
    if (!last || !last->finished)
        return false;
    bool is_validated =
        !planned || g_str_equal(planned, "0")
            ? hp_store_chosen_checkpoint(store) == last
            : hp_validation_find(json_object_get(stage, "validations"), last->n_steps) != NULL;
    bool is_evaluated =
        json_is_null(json_object_get(summary, "before")) ||
        (json_is_object(json_object_get(stage, "evaluation")) &&
         json_is_object(json_object_get(json_object_get(summary, "weights"), "evaluation")));
    return is_validated && is_evaluated;
}

json_t *hp_run_summary_new(HpStore *store, GError **error)
{
    g_autoptr(json_t) summary = json_deep_copy(hp_store_get_plan(store));
    add_take(summary, "run", hp_json_string_new(hp_store_get_folder(store)));
    if (!add_take(summary, "before", evaluation_summary_new(store, HP_STAGE_START, error)))
        return NULL;

    const json_t *stages = json_object_get(summary, "stages");
    const json_t *previous = json_object_get(summary, "before");
    for (size_t i = 0; i < json_array_size(stages); i++) {
        json_t *stage = json_array_get(stages, i);
        if (!add_take(stage, "history", hp_read_steps(store, (int)i, error)) ||
            !add_take(stage, "validations", validations_new(store, (int)i, error)) ||
            !add_take(stage, "evaluation", evaluation_summary_new(store, (int)i, error)))
            return NULL;
        add_take(stage, "cost", cost_new(json_object_get(stage, "history")));
        const json_t *evaluation = json_object_get(stage, "evaluation");
        add_take(stage, "gain",
                 json_is_null(evaluation) ? json_null()
                                          : hp_evaluation_gain_new(previous, evaluation));
        previous = evaluation;
    }

    g_autoptr(json_t) of_start = validations_new(store, HP_STAGE_START, error);
    if (!of_start || !add_take(summary, "weights",
                               weights_new(store, json_object_get(summary, "before"), error)))
        return NULL;
    json_object_set(summary, "start_validation",
                    json_array_size(of_start) ? json_array_get(of_start, 0) : json_null());
    const HpPosition *best = hp_store_best_checkpoint(store);
    add_take(summary, "best", best ? place_new(best) : json_null());
    add_take(summary, "finished", json_boolean(is_finished(store, summary)));
    json_t *warnings = json_array();
    hp_warnings_add_plan(warnings, summary);
    hp_warnings_add_results(warnings, summary);
    add_take(summary, "warnings", warnings);
    add_take(summary, "verdict", hp_verdict_new(summary));
    return g_steal_pointer(&summary);
}
