#include "run/step_record.h"

#include <math.h>

const char *hp_metric_name(HpMetricId id)
{
    static const char *const names[HP_N_METRICS] = {
        [HP_METRIC_EPISODES] = "episodes",
        [HP_METRIC_SUCCESS] = "success",
        [HP_METRIC_TRUNCATED] = "truncated",
        [HP_METRIC_ERRORS] = "errors",
        [HP_METRIC_LOSS] = "loss",
        [HP_METRIC_HELD_OUT_LOSS] = "held_out_loss",
        [HP_METRIC_HELD_OUT_LOSS_BEFORE] = "held_out_loss_before",
        [HP_METRIC_SOLVED] = "solved",
        [HP_METRIC_RESOLVED] = "resolved",
        [HP_METRIC_CONFIRMED] = "confirmed",
        [HP_METRIC_EQUAL_GROUPS] = "equal_groups",
        [HP_METRIC_REPLIES] = "replies",
        [HP_METRIC_CUT_REPLIES] = "cut_replies",
        [HP_METRIC_HOSTED_QUESTIONS] = "hosted_questions",
        [HP_METRIC_HOSTED_FAILED] = "hosted_failed",
        [HP_METRIC_HOSTED_TOKENS] = "hosted_tokens",
        [HP_METRIC_TEACHER_REVIEWS] = "teacher_reviews",
        [HP_METRIC_TEACHER_ACTIONS] = "teacher_actions",
        [HP_METRIC_TEACHER_RANKINGS] = "teacher_rankings",
        [HP_METRIC_TEACHER_CALLS] = "teacher_calls",
    };
    return names[id];
}

double hp_step_record_get(const HpStepRecord *record, HpMetricId id)
{
    const json_t *value = json_object_get(record->metrics, hp_metric_name(id));
    return value ? json_number_value(value) : NAN;
}

double hp_step_record_count(const HpStepRecord *record, HpMetricId id)
{
    return hp_json_get_number(record->metrics, hp_metric_name(id));
}

HpStepRecord hp_history_step(const json_t *history, size_t index)
{
    const json_t *row = json_array_get(history, index);
    return (HpStepRecord){
        .stage = (int)json_integer_value(json_object_get(row, "stage")),
        .step = (size_t)json_integer_value(json_object_get(row, "step")),
        .seconds = hp_json_get_number(row, "seconds"),
        .requested_tokens = (uint64_t)json_integer_value(json_object_get(row, "requested_tokens")),
        .forward_tokens = (uint64_t)json_integer_value(json_object_get(row, "forward_tokens")),
        .backward_tokens = (uint64_t)json_integer_value(json_object_get(row, "backward_tokens")),
        .phases = json_object_get(row, "phases"),
        .metrics = json_object_get(row, "metrics"),
        .teaching = hp_json_get_given(row, "teaching"),
    };
}

double hp_history_count(const json_t *history, HpMetricId id)
{
    double sum = 0;
    for (size_t i = 0; i < json_array_size(history); i++) {
        HpStepRecord record = hp_history_step(history, i);
        sum += hp_step_record_count(&record, id);
    }
    return sum;
}
