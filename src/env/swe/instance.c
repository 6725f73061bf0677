#include "env/swe/instance.h"

#include "base/lines.h"
#include "base/random.h"
#include "env/backend.h"
#include "env/swe/diff.h"

#include <string.h>

/* An instance that names no split draws one by a hash of its id. */
static const char *const SPLITS[] = {"train", "train", "train", "validation", "test"};

typedef struct {
    GPtrArray *instances;
    GHashTable *ids;
} Reader;

static void instance_free(HpSweInstance *instance)
{
    g_free(instance->id);
    g_free(instance->repo);
    g_free(instance->tree_name);
    g_free(instance->issue);
    g_free(instance->patch);
    g_free(instance->test_patch);
    g_strfreev(instance->test_files);
    g_strfreev(instance->must_fix);
    g_strfreev(instance->must_keep);
    g_free(instance);
}

static bool read_text(const json_t *record, const char *key, char **text, GError **error)
{
    *text = g_strdup(hp_json_get_string(record, key));
    return *text || hp_fail(error, HP_ERROR_INPUT, "\"%s\" must be a string", key);
}

/* SWE-bench writes a list as JSON within a string. */
static bool read_list(const json_t *record, const char *key, char ***items, GError **error)
{
    json_t *given = json_object_get(record, key);
    g_autoptr(json_t) list =
        json_is_string(given) ? json_loads(json_string_value(given), 0, NULL) : json_incref(given);
    *items = g_new0(char *, json_array_size(list) + 1);
    bool ok = json_is_array(list);
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        (*items)[i] = g_strdup(json_string_value(json_array_get(list, i)));
        ok = (*items)[i];
    }
    return ok || hp_fail(error, HP_ERROR_INPUT, "\"%s\" must be a list of strings", key);
}

static bool read_tests(const json_t *record, HpSweInstance *instance, GError **error)
{
    if (!read_list(record, "FAIL_TO_PASS", &instance->must_fix, error) ||
        !read_list(record, "PASS_TO_PASS", &instance->must_keep, error))
        return false;
    if (!*instance->must_fix)
        return hp_fail(error, HP_ERROR_INPUT, "\"FAIL_TO_PASS\" is empty, so any patch would pass");
    if (json_object_get(record, "test_files"))
        return read_list(record, "test_files", &instance->test_files, error);
    g_auto(GStrv) paths = hp_diff_paths_new(instance->test_patch);
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();
    for (char **path = paths; *path; path++)
        if (g_str_has_suffix(*path, ".py"))
            g_strv_builder_add(files, *path);
    instance->test_files = g_strv_builder_end(files);
    return true;
}

static bool read_place(const json_t *record, HpSweInstance *instance, GError **error)
{
    const char *package = hp_json_get_string(record, "package");
    const char *release = hp_json_get_string(record, "release");
    const char *name = instance->tree_name =
        package && release ? g_strconcat(package, "-", release, NULL) : g_strdup(instance->id);
    if (!g_ascii_isalnum(*name) || strchr(name, '/'))
        return hp_fail(error, HP_ERROR_INPUT, "\"%s\" can't be the name of a tree's folder", name);
    const char *split = hp_json_get_string(record, "split");
    instance->is_drawn = !split;
    if (!split)
        split = SPLITS[hp_hash_bytes(instance->id, strlen(instance->id)) % G_N_ELEMENTS(SPLITS)];
    for (size_t i = 0; i < G_N_ELEMENTS(SPLITS); i++)
        if (g_str_equal(split, SPLITS[i]))
            instance->split = SPLITS[i];
    return instance->split ||
           hp_fail(error, HP_ERROR_INPUT, "\"split\" must be train, validation or test");
}

static void drop_returns(char *text)
{
    char *kept = text;
    for (; *text; text++)
        if (text[0] != '\r' || text[1] != '\n')
            *kept++ = *text;
    *kept = '\0';
}

static bool read_instance(void *data, const GString *line, G_GNUC_UNUSED size_t number,
                          GError **error)
{
    Reader *reader = data;
    g_autoptr(json_t) record = hp_line_parse(line, error);
    HpSweInstance *instance = g_new0(HpSweInstance, 1);
    g_ptr_array_add(reader->instances, instance);
    if (!record || !hp_check_task_count(reader->instances->len, error) ||
        !read_text(record, "instance_id", &instance->id, error) ||
        !read_text(record, "repo", &instance->repo, error) ||
        !read_text(record, "problem_statement", &instance->issue, error) ||
        !read_text(record, "patch", &instance->patch, error) ||
        !read_text(record, "test_patch", &instance->test_patch, error) ||
        !read_tests(record, instance, error) || !read_place(record, instance, error))
        return false;
    drop_returns(g_strstrip(instance->issue));
    instance->runner = hp_swe_runner_find(instance->repo);
    return g_hash_table_add(reader->ids, instance->id) ||
           hp_fail(error, HP_ERROR_INPUT, "another instance has the id \"%s\"", instance->id);
}

static bool read_file(const char *path, Reader *reader, GError **error)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return hp_fail(error, HP_ERROR_USAGE, "%s is a folder: name a file of instances in it",
                       path);
    return hp_lines_read_file(path, read_instance, reader, error) &&
           (reader->instances->len || hp_fail(error, HP_ERROR_INPUT, "%s has no instances", path));
}

GPtrArray *hp_swe_instances_load(const char *path, GError **error)
{
    g_autoptr(GPtrArray) instances = g_ptr_array_new_with_free_func((GDestroyNotify)instance_free);
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    return read_file(path, &(Reader){instances, ids}, error) ? g_steal_pointer(&instances) : NULL;
}
