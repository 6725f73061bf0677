#include "env/site/tasks.h"

#include "base/lines.h"
#include "base/random.h"
#include "env/backend.h"
#include "env/browser/action.h"
#include "env/browser/origin.h"

#include <string.h>

#define bad(error, ...) hp_fail(error, HP_ERROR_INPUT, __VA_ARGS__)

enum { N_BUCKETS = 10 };

static const struct Key {
    const char *name;
    bool is_required, is_list, is_one_line;
} KEYS[] = {
    {"goal", .is_required = true, .is_one_line = true},
    {"url", .is_required = true, .is_one_line = true},
    {"success", .is_required = true},
    {.name = "end"},
    {.name = "id"},
    {.name = "split"},
    {.name = "kind"},
    {"values", .is_list = true, .is_one_line = true},
    {"answer", .is_one_line = true},
    {"solution", .is_list = true, .is_one_line = true},
};

typedef struct {
    const char *path;
    GPtrArray *origins;
    json_t *tasks, *lines_by_id;
} Loader;

static bool tidy_text(const struct Key *key, json_t *value, GError **error)
{
    g_autofree char *line = hp_one_line_dup(json_string_value(value), SIZE_MAX);
    if (!*line)
        return bad(error, "\"%s\" must be %s", key->name,
                   key->is_list ? "a list of texts that are not empty"
                                : "a text that is not empty");
    if (key->is_one_line)
        json_string_set(value, line);
    return true;
}

static bool tidy_value(const struct Key *key, json_t *value, GError **error)
{
    if (!value)
        return !key->is_required || bad(error, "\"%s\" is missing", key->name);
    if (!key->is_list)
        return tidy_text(key, value, error);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!tidy_text(key, json_array_get(value, i), error))
            return false;
    return json_is_array(value) || bad(error, "\"%s\" must be a list of texts", key->name);
}

static bool check_keys(json_t *task, GError **error)
{
    g_autoptr(json_t) unknown = json_copy(task);
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(KEYS); i++) {
        json_object_del(unknown, KEYS[i].name);
        g_string_append_printf(known, "%s%s", i ? ", " : "", KEYS[i].name);
        if (json_is_null(json_object_get(task, KEYS[i].name)))
            json_object_del(task, KEYS[i].name);
    }
    if (json_object_size(unknown))
        return bad(error, "unknown key \"%s\"; the keys are %s",
                   json_object_iter_key(json_object_iter(unknown)), known->str);
    for (size_t i = 0; i < G_N_ELEMENTS(KEYS); i++)
        if (!tidy_value(&KEYS[i], json_object_get(task, KEYS[i].name), error))
            return false;
    return true;
}

static bool check_url(const char *url, GPtrArray *origins, GError **error)
{
    g_autofree char *origin = hp_origin_dup(url);
    if (!origin)
        return bad(error, "\"url\" must be an http or https address with no user name in it");
    if (g_ptr_array_find_with_equal_func(origins, origin, g_str_equal, NULL))
        return true;
    if (!hp_origin_is_loopback(origin))
        return bad(error,
                   "%s is not on this machine, and an agent's actions there would be real. To "
                   "allow them, add ,origins=%s to the environment",
                   origin, origin);
    g_ptr_array_add(origins, g_steal_pointer(&origin));
    return true;
}

/* Without "values", they are what the goal quotes. What the answer quotes comes later. */
static bool check_values(json_t *task, GError **error)
{
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    if (!json_object_get(task, "values")) {
        hp_web_values_add_quoted(known, hp_json_get_string(task, "goal"));
        json_object_set_new(task, "values", json_array());
        for (size_t i = 0; i < known->len; i++)
            json_array_append_new(json_object_get(task, "values"), json_string(known->pdata[i]));
    }
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(task, "values"), i, entry)
        g_ptr_array_add(known, g_strdup(json_string_value(entry)));
    if (json_object_get(task, "answer"))
        hp_web_values_add_quoted(known, hp_json_get_string(task, "answer"));
    json_array_foreach(json_object_get(task, "solution"), i, entry)
    {
        const char *action = json_string_value(entry), *colon = strstr(action, ": ");
        if (g_str_has_prefix(action, "type ") && colon &&
            !g_ptr_array_find_with_equal_func(known, colon + 2, g_str_equal, NULL))
            return bad(error, "the solution types \"%s\", so add that to \"values\"", colon + 2);
    }
    return true;
}

static void set_default(json_t *task, const char *key, const char *value)
{
    if (!json_object_get(task, key))
        json_object_set_new(task, key, json_string(value));
}

/* Or "Test" would be a split of its own, which no run plays. */
static void fold_split(json_t *split)
{
    g_autofree char *name = g_ascii_strdown(json_string_value(split), -1);
    if (g_strv_contains((const char *[]){"train", "validation", "test", NULL}, g_strstrip(name)))
        json_string_set(split, name);
}

/* Neither depends on the task's place in the file, and equal goals share a split. */
static void name_task(json_t *task)
{
    const char *goal = hp_json_get_string(task, "goal");
    uint64_t bucket = hp_hash_bytes(goal, strlen(goal)) % N_BUCKETS;
    const char *held_out = bucket == 0 ? "test" : "validation";
    g_autofree char *both = g_strconcat(goal, "\n", hp_json_get_string(task, "url"), NULL);
    g_autofree char *id =
        g_strdup_printf("%012" G_GINT64_MODIFIER "x", hp_hash_bytes(both, strlen(both)) >> 16);
    set_default(task, "id", id);
    set_default(task, "split", bucket > 1 ? "train" : held_out);
    set_default(task, "kind", "site");
    fold_split(json_object_get(task, "split"));
}

static bool read_task(void *data, const GString *line, size_t number, GError **error)
{
    Loader *loader = data;
    g_autoptr(json_t) task = hp_line_parse(line, error);
    const json_t *given = json_object_get(task, "id");
    if (json_is_integer(given))
        json_object_set_new(task, "id",
                            json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(given)));
    if (!task || !hp_check_task_count(json_object_size(loader->lines_by_id) + 1, error) ||
        !check_keys(task, error) ||
        !check_url(hp_json_get_string(task, "url"), loader->origins, error) ||
        !check_values(task, error))
        return false;
    name_task(task);
    const char *id = hp_json_get_string(task, "id");
    if (json_object_get(loader->lines_by_id, id))
        return bad(error, "this repeats the task on line %.0f; give each its own \"id\"",
                   hp_json_get_number(loader->lines_by_id, id));
    json_object_set_new(loader->lines_by_id, id, json_integer((json_int_t)number));
    g_autofree char *place = g_strdup_printf("%s, line %zu", loader->path, number);
    json_object_set_new(task, "place", hp_json_string_new(place));
    json_array_append(loader->tasks, task);
    return true;
}

json_t *hp_site_tasks_load(const char *path, GPtrArray *origins, GError **error)
{
    g_autoptr(json_t) tasks = json_array(), lines_by_id = json_object();
    Loader loader = {path, origins, tasks, lines_by_id};
    bool ok = hp_lines_read_file(path, read_task, &loader, error) &&
              (json_array_size(tasks) || bad(error, "%s has no tasks", path));
    return ok ? g_steal_pointer(&tasks) : NULL;
}
