#include "env/own_agent/task_file.h"

#include "base/lines.h"
#include "base/random.h"
#include "chat/calls.h"

#include <string.h>

enum { HELD_OUT_ONE_IN = 10 };

typedef struct {
    const char *id, *split, *kind, *line;
    uint64_t hash;   /* of its id */
    guint64 content; /* a hash of its other fields */
} Task;

typedef struct {
    GStringChunk *texts;
    GArray *tasks;
    GHashTable *numbers; /* id -> its line's */
} Reading;

/* ---- Lines ---- */

static bool read_label(Reading *reading, json_t *task, const char *key, const char **label,
                       GError **error)
{
    const json_t *value = hp_json_get_given(task, key);
    if (value && json_string_length(value) == 0)
        return hp_fail(error, HP_ERROR_INPUT, "its \"%s\" must be a name, such as \"%s\"", key,
                       *label);
    if (value)
        *label = g_string_chunk_insert_const(reading->texts, json_string_value(value));
    return true;
}

static const char *read_id(Reading *reading, const json_t *task, size_t number, GError **error)
{
    const json_t *value = json_object_get(task, "id");
    if (json_string_length(value) == 0 && !json_is_integer(value)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "a task needs an \"id\", which is a string or an integer");
        return NULL;
    }
    g_autofree char *digits = json_is_integer(value) ? hp_json_spaced_dup(value) : NULL;
    char *id = g_string_chunk_insert(reading->texts, digits ? digits : json_string_value(value));
    size_t earlier = GPOINTER_TO_SIZE(g_hash_table_lookup(reading->numbers, id));
    if (earlier) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "line %zu also has the id \"%.80s\"", earlier,
                    id);
        return NULL;
    }
    g_hash_table_insert(reading->numbers, id, GSIZE_TO_POINTER(number));
    return id;
}

/* By the id alone, so that adding tasks to the file moves none to another split. */
static const char *split_by_hash(uint64_t hash)
{
    uint64_t share = hash % HELD_OUT_ONE_IN;
    return share == 0 ? "test" : share == 1 ? "validation" : "train";
}

static bool read_line(void *data, const GString *line, size_t number, GError **error)
{
    Reading *reading = data;
    g_autoptr(json_t) fields = hp_line_parse(line, error);
    Task task = {.id = fields ? read_id(reading, fields, number, error) : NULL, .kind = "task"};
    if (!task.id || !hp_check_task_count(reading->tasks->len + 1, error))
        return false;
    HpRandom random = hp_random_fork_text(hp_random_seed(0), task.id);
    task.hash = hp_random_next(&random);
    task.split = split_by_hash(task.hash);
    if (!read_label(reading, fields, "split", &task.split, error))
        return false;
    /* The user's own field of that name may hold anything. */
    read_label(reading, fields, "kind", &task.kind, NULL);
    json_object_del(fields, "id");
    json_object_del(fields, "split");
    g_autofree char *content = json_dumps(fields, JSON_COMPACT | JSON_SORT_KEYS);
    task.content = hp_hash_bytes(content, strlen(content));
    task.line = g_string_chunk_insert(reading->texts, line->str);
    g_array_append_val(reading->tasks, task);
    return true;
}

/* ---- Splits ---- */

static size_t count_in(const GArray *tasks, const char *split)
{
    size_t n = 0;
    for (size_t i = 0; i < tasks->len; i++)
        n += g_str_equal(g_array_index(tasks, Task, i).split, split);
    return n;
}

static int by_hash(const void *a, const void *b)
{
    const Task *x = a, *y = b;
    return x->hash == y->hash ? strcmp(x->id, y->id) : (x->hash > y->hash) - (x->hash < y->hash);
}

/* The tasks are in the order of their hashes. */
static void hold_out(HpEnv *env, GArray *tasks, const char *split)
{
    size_t n_train = count_in(tasks, "train"), n_held = MAX(n_train / HELD_OUT_ONE_IN, 1);
    if (count_in(tasks, split) > 0)
        return;
    if (n_train <= n_held) {
        hp_env_add_note(env, "It has no %s tasks, and too few to hold out any.", split);
        return;
    }
    hp_env_add_note(env, "It has no %s tasks of its own, so hairpin holds out %zu.", split, n_held);
    for (Task *task = (Task *)tasks->data; n_held > 0; task++) {
        if (g_str_equal(task->split, "train")) {
            task->split = split;
            n_held--;
        }
    }
}

/* Where most tasks are alike but for their ids, the ids name them, as indices into a list do. */
static void note_copies(HpEnv *env, const GArray *tasks)
{
    g_autoptr(GHashTable) trained = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < tasks->len; i++) {
        Task *task = &g_array_index(tasks, Task, i);
        if (g_str_equal(task->split, "train"))
            g_hash_table_insert(trained, &task->content, task);
    }
    size_t n_copies = 0;
    const Task *copy = NULL, *original = NULL;
    for (size_t i = 0; i < tasks->len; i++) {
        const Task *task = &g_array_index(tasks, Task, i);
        const Task *twin = g_hash_table_lookup(trained, &task->content);
        if (twin && !g_str_equal(task->split, "train")) {
            n_copies++;
            copy = task;
            original = twin;
        }
    }
    size_t n_different = g_hash_table_size(trained);
    if (copy && n_different > 1 && 2 * n_different > count_in(tasks, "train"))
        hp_env_add_note(env,
                        "Held-out tasks that are a training task under another id overstate "
                        "success. There are %zu, such as %s, which is %s.",
                        n_copies, copy->id, original->id);
}

bool hp_task_file_read(HpEnv *env, const char *path, GStringChunk *lines, GError **error)
{
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(Task));
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    if (!hp_lines_read_file(path, read_line, &(Reading){lines, tasks, numbers}, error))
        return false;
    if (tasks->len == 0)
        return hp_fail(error, HP_ERROR_INPUT, "%s holds no task", path);
    g_array_sort(tasks, by_hash);
    hold_out(env, tasks, "test");
    hold_out(env, tasks, "validation");
    note_copies(env, tasks);
    for (size_t i = 0; i < tasks->len; i++) {
        const Task *task = &g_array_index(tasks, Task, i);
        hp_env_add_task(env, task->split, task->id, task->kind, task->line);
    }
    return true;
}
