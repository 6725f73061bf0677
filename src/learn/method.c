/* The table of methods, and the result of a step. */
#include "learn/method.h"

#include "base/cluster.h"
#include "learn/methods/agentq.h"
#include "learn/methods/dagger.h"
#include "learn/methods/dpo.h"
#include "learn/methods/gigpo.h"
#include "learn/methods/grpo.h"
#include "learn/methods/opd.h"
#include "learn/methods/pivotopd.h"
#include "learn/methods/pivotq.h"
#include "learn/methods/rft.h"
#include "learn/methods/sft.h"

#include <math.h>

static const HpMethod *const methods[] = {&hp_sft, &hp_dagger, &hp_grpo,     &hp_gigpo,
                                          &hp_opd, &hp_opsd,   &hp_pivotopd, &hp_rft,
                                          &hp_dpo, &hp_agentq, &hp_pivotq};

const char *hp_method_name(size_t index)
{
    return index < G_N_ELEMENTS(methods) ? methods[index]->name : NULL;
}

const HpMethod *hp_method_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (g_str_equal(methods[i]->name, name))
            return methods[i];
    return NULL;
}

const HpMethod *hp_stage_method(const HpStageSettings *settings)
{
    const HpMethod *method = hp_method_find(settings->method);
    return settings->data && method->from_data ? method->from_data : method;
}

bool hp_stage_asks_teacher(const HpStageSettings *settings)
{
    const HpMethod *method = hp_stage_method(settings);
    return method->uses_teacher &&
           !(method->only_demonstrates && g_strcmp0(settings->demonstrator, "expert") == 0);
}

HpStepResult *hp_step_result_new(void)
{
    HpStepResult *result = g_new0(HpStepResult, 1);
    result->trees = hp_trees_new();
    result->metrics = g_array_new(FALSE, FALSE, sizeof(HpMetric));
    result->notes = g_ptr_array_new_with_free_func(g_free);
    return result;
}

void hp_step_result_free(HpStepResult *result)
{
    if (!result)
        return;
    g_ptr_array_unref(result->trees);
    g_array_unref(result->metrics);
    g_ptr_array_unref(result->notes);
    g_free(result);
}

void hp_step_result_add(HpStepResult *result, const char *name, double value)
{
    HpMetric metric = {name, .value = value};
    g_array_append_val(result->metrics, metric);
}

void hp_step_result_add_shared(HpStepResult *result, const char *name, double value)
{
    HpMetric metric = {name, value, .is_shared = true};
    g_array_append_val(result->metrics, metric);
}

void hp_step_result_add_mean(HpStepResult *result, const char *name, double sum, double count)
{
    if (count <= 0)
        return;
    HpMetric metric = {name, sum / count, sum, count, false};
    g_array_append_val(result->metrics, metric);
}

void hp_step_result_note(HpStepResult *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(result->notes, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

void hp_step_result_set_idle(HpStepResult *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    hp_step_result_note(result, "nothing was learnt: %s", cause);
    result->is_idle = true;
}

static json_t *parts_new(const HpStepResult *result)
{
    json_t *metrics = json_object(), *notes = json_array();
    for (size_t i = 0; i < result->metrics->len; i++) {
        const HpMetric *metric = &g_array_index(result->metrics, HpMetric, i);
        if (!metric->is_shared || hp_is_leader())
            json_object_set_new(metrics, metric->name,
                                json_pack("{s:f, s:f}", "sum",
                                          metric->count > 0 ? metric->sum : metric->value, "count",
                                          metric->count));
    }
    /* A rank that had no task has nothing to say. */
    bool speaks = hp_step_result_get(result, "episodes") > 0;
    for (size_t i = 0; speaks && i < result->notes->len; i++) {
        g_autofree char *note = g_strdup_printf("rank %zu: %s", hp_cluster()->rank,
                                                (const char *)result->notes->pdata[i]);
        json_array_append_new(notes, hp_json_string_new(note));
    }
    return json_pack("{s:o, s:o, s:i}", "metrics", metrics, "notes", notes, "busy",
                     speaks && !result->is_idle);
}

void hp_step_result_merge(HpStepResult *result)
{
    if (hp_cluster()->n_ranks == 1)
        return;
    g_autoptr(json_t) all = hp_cluster_merge_take(parts_new(result));
    json_t *metrics = json_object_get(all, "metrics"), *notes = json_object_get(all, "notes");
    g_array_set_size(result->metrics, 0);
    for (void *at = json_object_iter(metrics); at; at = json_object_iter_next(metrics, at)) {
        double sum = hp_json_get_number(json_object_iter_value(at), "sum");
        double count = hp_json_get_number(json_object_iter_value(at), "count");
        hp_step_result_add_shared(result, g_intern_string(json_object_iter_key(at)),
                                  count > 0 ? sum / count : sum);
    }
    g_ptr_array_set_size(result->notes, 0);
    for (size_t i = 0; i < json_array_size(notes); i++)
        hp_step_result_note(result, "%s", json_string_value(json_array_get(notes, i)));
    result->is_idle = hp_json_get_number(all, "busy") == 0;
}

double hp_step_result_get(const HpStepResult *result, const char *name)
{
    for (size_t i = 0; i < result->metrics->len; i++) {
        const HpMetric *metric = &g_array_index(result->metrics, HpMetric, i);
        if (g_str_equal(metric->name, name))
            return metric->value;
    }
    return NAN;
}
