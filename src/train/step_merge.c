/* Each rank takes a step on its share of the tasks. This puts their results together. */
#include "train/steps.h"

#include "base/cluster.h"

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
    bool has_tasks = result->n_episodes > 0;
    for (size_t i = 0; has_tasks && i < result->notes->len; i++) {
        g_autofree char *note = g_strdup_printf("rank %zu: %s", hp_cluster()->rank,
                                                (const char *)result->notes->pdata[i]);
        json_array_append_new(notes, hp_json_string_new(note));
    }
    return json_pack("{s:o, s:o, s:i}", "metrics", metrics, "notes", notes, "busy",
                     has_tasks && !result->is_idle);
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
        hp_metric_add_shared(result, g_intern_string(json_object_iter_key(at)),
                             count > 0 ? sum / count : sum);
    }
    g_ptr_array_set_size(result->notes, 0);
    for (size_t i = 0; i < json_array_size(notes); i++)
        hp_step_result_note(result, "%s", json_string_value(json_array_get(notes, i)));
    result->is_idle = hp_json_get_number(all, "busy") == 0;

    result->success = hp_mean_pool(result->success);
    result->n_episodes = hp_cluster_count(result->n_episodes, NULL);
    result->n_expert_actions = hp_cluster_count(result->n_expert_actions, NULL);
}
