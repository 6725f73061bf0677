#include "learn/step.h"

#include "base/cluster.h"

#include <math.h>

double hp_mean_get(HpMean mean)
{
    return mean.count > 0 ? mean.sum / mean.count : NAN;
}

HpMean hp_mean_pool(HpMean own)
{
    double sums[] = {own.sum, own.count};
    hp_cluster_sum(sums, G_N_ELEMENTS(sums));
    return (HpMean){sums[0], sums[1]};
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

void hp_metric_add(HpStepResult *result, const char *name, double value)
{
    HpMetric metric = {name, .value = value};
    g_array_append_val(result->metrics, metric);
}

void hp_metric_add_shared(HpStepResult *result, const char *name, double value)
{
    HpMetric metric = {name, value, .is_shared = true};
    g_array_append_val(result->metrics, metric);
}

void hp_metric_add_mean(HpStepResult *result, const char *name, double sum, double count)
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
