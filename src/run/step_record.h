/* The record of one training step. docs/runs.md describes it for users. */
#pragma once

#include "base/json.h"

#include <stdint.h>

/* The metrics that hairpin itself reads back, to stop a stage or to explain a run. A method may log
 * any others, which are only shown. */
typedef enum {
    HP_METRIC_EPISODES,
    HP_METRIC_SUCCESS,
    HP_METRIC_TRUNCATED,
    HP_METRIC_ERRORS,
    HP_METRIC_LOSS,
    HP_METRIC_HELD_OUT_LOSS,
    HP_METRIC_HELD_OUT_LOSS_BEFORE,
    HP_METRIC_SOLVED,       /* the share of tasks that any try won */
    HP_METRIC_RESOLVED,     /* the share of the teacher's actions that were allowed ones */
    HP_METRIC_CONFIRMED,    /* the share of the teacher's advice that outcomes bore out */
    HP_METRIC_EQUAL_GROUPS, /* the share of tasks whose attempts all earned the same */
    HP_METRIC_REPLIES,
    HP_METRIC_CUT_REPLIES,
    HP_METRIC_HOSTED_QUESTIONS,
    HP_METRIC_HOSTED_FAILED,
    HP_METRIC_HOSTED_TOKENS,
    HP_METRIC_TEACHER_REVIEWS,
    HP_METRIC_TEACHER_ACTIONS,
    HP_METRIC_TEACHER_RANKINGS,
    HP_METRIC_TEACHER_CALLS,
    HP_N_METRICS,
} HpMetricId;

const char *hp_metric_name(HpMetricId id);

/* It only lends its JSON objects. */
typedef struct {
    int stage;
    size_t step; /* counted from 1 */
    double seconds;
    uint64_t requested_tokens, forward_tokens, backward_tokens; /* as in HpEngineInfo */
    json_t *phases;   /* those seconds, by what they were spent on */
    json_t *metrics;  /* numbers, by name */
    json_t *teaching; /* what teachers spent, by duty; may be NULL */
} HpStepRecord;

/* NAN if the step has no such metric. */
double hp_step_record_get(const HpStepRecord *record, HpMetricId id);
/* The same for a metric that counts something, so 0 if the step has none. */
double hp_step_record_count(const HpStepRecord *record, HpMetricId id);

/* A history is a stage's steps as a JSON list, as hp_read_steps gives it and a summary holds it. */
HpStepRecord hp_history_step(const json_t *history, size_t index);
/* The sum of hp_step_record_count over its steps. */
double hp_history_count(const json_t *history, HpMetricId id);
