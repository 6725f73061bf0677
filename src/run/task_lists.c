#include "run/task_lists.h"

#include <string.h>

static json_t *list_new(const HpEnv *env, const char *split)
{
    size_t n_tasks = 0;
    const char *const *tasks = hp_env_get_tasks(env, split, &n_tasks, NULL);
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < n_tasks; i++)
        g_checksum_update(digest, (const guchar *)tasks[i], (gssize)strlen(tasks[i]) + 1);
    return json_pack("{s:I, s:s#}", "tasks", (json_int_t)n_tasks, "digest",
                     g_checksum_get_string(digest), 16);
}

json_t *hp_task_lists_new(const HpEnv *env)
{
    json_t *record = json_object();
    for (const char *const *split = hp_env_get_splits(env); *split; split++)
        json_object_set_new(record, *split, list_new(env, *split));
    return record;
}

char *hp_task_lists_change_dup(const json_t *record, const HpEnv *env)
{
    json_t *lists = env ? (json_t *)record : NULL;
    for (void *at = json_object_iter(lists); at; at = json_object_iter_next(lists, at)) {
        const char *split = json_object_iter_key(at);
        g_autoptr(json_t) now = list_new(env, split);
        if (json_equal(now, json_object_iter_value(at)))
            continue;
        double n_before = hp_json_get_number(json_object_iter_value(at), "tasks");
        double n_now = hp_json_get_number(now, "tasks");
        return n_now == n_before
                   ? g_strdup_printf("the %s split has as many tasks, but other ones", split)
                   : g_strdup_printf("the %s split had %.0f tasks, and now has %.0f", split,
                                     n_before, n_now);
    }
    return NULL;
}
