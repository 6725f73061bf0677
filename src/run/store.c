#include "run/store.h"

#include "base/cluster.h"
#include "base/file.h"
#include "run/store_state.h"
#include "run/tables.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DATABASE_NAME "run.sqlite"
#define DRAFT_NAME DATABASE_NAME ".partial"

void hp_store_free(HpStore *store)
{
    if (!store)
        return;
    hp_database_free(store->database);
    if (store->lock >= 0)
        close(store->lock);
    json_decref(store->plan);
    g_array_unref(store->checkpoints);
    g_free(store->folder);
    g_free(store);
}

const char *hp_store_get_folder(const HpStore *store)
{
    return store->folder;
}

HpDatabase *hp_store_get_database(HpStore *store)
{
    return store->database;
}

const json_t *hp_store_get_plan(const HpStore *store)
{
    return store->plan;
}

size_t hp_store_count_earlier_stages(const HpStore *store)
{
    return (size_t)json_integer_value(json_object_get(store->plan, "earlier_stages"));
}

/* ---- Finding checkpoints ---- */

const HpPosition *hp_store_checkpoint_at(const HpStore *store, size_t index)
{
    return index < store->checkpoints->len ? &g_array_index(store->checkpoints, HpPosition, index)
                                           : NULL;
}

bool hp_store_read_checkpoints(HpStore *store, GError **error)
{
    g_autoptr(json_t) rows = hp_database_query_take(
        store->database,
        "SELECT v.*, c.* FROM checkpoints AS c LEFT JOIN validations AS v"
        "  ON v.stage = c.stage AND v.step = c.steps ORDER BY c.stage, c.steps",
        NULL, error);
    g_array_set_size(store->checkpoints, 0);
    store->best = json_array_size(rows);
    store->is_accepted = false;
    double highest = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *success = json_object_get(row, "success");
        HpPosition position = {(int)json_integer_value(json_object_get(row, "stage")),
                               (size_t)json_integer_value(json_object_get(row, "steps")),
                               (uint64_t)json_integer_value(json_object_get(row, "updates")),
                               json_integer_value(json_object_get(row, "finished"))};
        g_array_append_val(store->checkpoints, position);
        const json_t *decision = json_object_get(row, "decision");
        if (json_is_true(json_object_get(decision, "accepted"))) {
            store->is_accepted = true;
            store->best = i;
        } else if (!json_is_object(decision) && json_is_number(success) &&
                   json_number_value(success) >= highest) {
            highest = json_number_value(success);
            store->best = i;
        }
    }
    return rows;
}

const HpPosition *hp_store_find_checkpoint(const HpStore *store, int stage)
{
    for (size_t i = store->checkpoints->len; i-- > 0;)
        if (hp_store_checkpoint_at(store, i)->stage == stage)
            return hp_store_checkpoint_at(store, i);
    return NULL;
}

const HpPosition *hp_store_last_checkpoint(const HpStore *store)
{
    return hp_store_checkpoint_at(store, (size_t)store->checkpoints->len - 1);
}

const HpPosition *hp_store_best_checkpoint(const HpStore *store)
{
    return store->database ? hp_store_checkpoint_at(store, store->best) : NULL;
}

bool hp_store_has_accepted(const HpStore *store)
{
    return store->is_accepted;
}

const HpPosition *hp_store_chosen_checkpoint(const HpStore *store)
{
    return store->is_accepted ? hp_store_best_checkpoint(store) : hp_store_last_checkpoint(store);
}

char *hp_checkpoint_name_dup(const HpPosition *position)
{
    if (position->stage == HP_STAGE_START)
        return g_strdup("start");
    if (position->finished)
        return g_strdup_printf("stage-%d", position->stage);
    return g_strdup_printf("stage-%d-step-%zu", position->stage, position->n_steps);
}

char *hp_store_checkpoint_folder_dup(const HpStore *store, const HpPosition *position)
{
    g_autofree char *name = hp_checkpoint_name_dup(position);
    return g_build_filename(store->folder, HP_CHECKPOINTS_FOLDER, name, NULL);
}

/* ---- Opening ---- */

static HpStore *store_new(const char *folder)
{
    HpStore *store = g_new(HpStore, 1);
    *store = (HpStore){.folder = g_strdup(folder),
                       .lock = -1,
                       .checkpoints = g_array_new(FALSE, FALSE, sizeof(HpPosition))};
    return store;
}

/* The kernel drops the lock when the process dies, so none is ever stale. */
static bool lock(HpStore *store, GError **error)
{
    store->lock = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock >= 0 && flock(store->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return hp_fail(error, HP_ERROR_IO, "another process is training %s", store->folder);
    return hp_fail(error, HP_ERROR_IO, "cannot lock %s: %s", store->folder, g_strerror(errno));
}

static bool open_database(HpStore *store, const char *name, bool create, GError **error)
{
    g_autofree char *path = g_build_filename(store->folder, name, NULL);
    store->database = hp_database_open(path, create, error);
    /* With uncommitted pages held in memory, readers wait only during a commit. EXTRA makes a
     * commit outlast a power cut, which it must before an older checkpoint is removed. */
    return store->database &&
           hp_database_script(store->database,
                              "PRAGMA cache_spill = OFF; PRAGMA synchronous = EXTRA", error);
}

static bool read_format(HpStore *store, GError **error)
{
    if (!hp_tables_read_format(store->database, &store->format, error))
        return false;
    if (store->format > HP_FORMAT)
        return hp_fail(
            error, HP_ERROR_UNSUPPORTED,
            "%s was written by a newer hairpin, in format %d; this one reads up to format %d",
            store->folder, store->format, HP_FORMAT);
    if (store->format > 0 && store->format < HP_OLDEST_FORMAT)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "%s is in format %d, which no release wrote and this hairpin doesn't read; "
                       "the changelog says how to upgrade it",
                       store->folder, store->format);
    return store->format > 0 ||
           hp_fail(error, HP_ERROR_INPUT, "%s/" DATABASE_NAME " holds no run", store->folder);
}

static bool read_plan(HpStore *store, GError **error)
{
    g_autoptr(json_t) rows =
        hp_database_query_take(store->database, "SELECT * FROM run", NULL, error);
    if (!rows)
        return false;
    store->plan = json_incref(json_array_get(rows, 0));
    const char *identity = NULL;
    if (json_unpack(store->plan, "{s:s, s:{}, s:[]}", "model_identity", &identity, "settings",
                    "stages") != 0)
        return hp_fail(error, HP_ERROR_INPUT, "%s/" DATABASE_NAME " has lost its recipe",
                       store->folder);
    hp_plan_upgrade(store->plan, store->format);
    return true;
}

/* Writes those parts of the plan that may change. */
static bool rewrite_plan(HpStore *store, GError **error)
{
    return !store->database ||
           hp_database_run_take(store->database, "UPDATE run SET settings = ?, warnings = ?",
                                json_pack("[O, O?]", json_object_get(store->plan, "settings"),
                                          json_object_get(store->plan, "warnings")),
                                error);
}

bool hp_store_set_warnings(HpStore *store, json_t *warnings, GError **error)
{
    json_object_set(store->plan, "warnings", warnings);
    return rewrite_plan(store, error);
}

bool hp_store_move_model(HpStore *store, const char *model, GError **error)
{
    json_object_set_new(json_object_get(store->plan, "settings"), "model",
                        hp_json_string_new(model));
    g_autofree char *recipe = g_build_filename(store->folder, HP_RECIPE_FILE, NULL);
    if (!store->database)
        return true;
    return rewrite_plan(store, error) && hp_remove_tree(recipe, error);
}

/* An older format is upgraded inside the first transaction, so with the first commit or not at all.
 */
static bool begin_writing(HpStore *store, GError **error)
{
    int format = store->format;
    store->format = HP_FORMAT;
    if (!hp_database_script(store->database, "BEGIN", error))
        return false;
    if (format == HP_FORMAT)
        return true;
    return hp_tables_upgrade(store->database, format, error) && rewrite_plan(store, error);
}

static bool read_run(HpStore *store, GError **error)
{
    return open_database(store, DATABASE_NAME, false, error) && read_format(store, error) &&
           read_plan(store, error) && hp_store_read_checkpoints(store, error);
}

bool hp_store_exists(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, DATABASE_NAME, NULL);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

bool hp_store_check_unused(const char *folder, GError **error)
{
    if (hp_store_exists(folder))
        return hp_fail(error, HP_ERROR_USAGE,
                       "%s already holds a run: resume it, or choose another folder", folder);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    const char *name = dir ? g_dir_read_name(dir) : NULL;
    while (name && g_str_has_prefix(name, DRAFT_NAME))
        name = g_dir_read_name(dir);
    if (dir ? name != NULL : g_file_test(folder, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_USAGE, "%s exists, and is not an empty folder", folder);
    return true;
}

static bool write_plan(HpStore *store, const json_t *plan, GError **error)
{
    json_t *values =
        json_pack("[s, O, O, O, O, O?, O?]", HAIRPIN_VERSION,
                  json_object_get(plan, "model_identity"), json_object_get(plan, "settings"),
                  json_object_get(plan, "stages"), json_object_get(plan, "earlier_stages"),
                  json_object_get(plan, "task_lists"), json_object_get(plan, "warnings"));
    return hp_database_run_take(store->database, "INSERT INTO run VALUES (?, ?, ?, ?, ?, ?, ?)",
                                values, error);
}

/* The database is made aside, so that a folder holds either a run or nothing that stands in the way
 * of a second try. */
static bool create_database(HpStore *store, const json_t *plan, GError **error)
{
    g_autofree char *path = g_build_filename(store->folder, DATABASE_NAME, NULL);
    g_autofree char *draft = g_build_filename(store->folder, DRAFT_NAME, NULL);
    hp_remove_partial(path);
    bool written = open_database(store, DRAFT_NAME, true, error) &&
                   hp_database_script(store->database, "BEGIN", error) &&
                   hp_tables_create(store->database, error) && write_plan(store, plan, error) &&
                   hp_database_script(store->database, "COMMIT", error);
    g_clear_pointer(&store->database, hp_database_free);
    written = written && hp_rename(draft, path, error);
    hp_remove_partial(path);
    return written;
}

/* A run holds commands, paths and the error output of environments. A file system that has no
 * permissions, such as FAT, and a folder that is another user's, are used as they are. */
static bool make_private(const HpStore *store, GError **error)
{
    return fchmod(store->lock, S_IRWXU) == 0 || errno == EPERM || errno == ENOTSUP ||
           hp_fail(error, HP_ERROR_IO, "cannot make %s private: %s", store->folder,
                   g_strerror(errno));
}

HpStore *hp_store_create(const char *folder, const json_t *plan, GError **error)
{
    if (!hp_is_leader()) {
        HpStore *store = store_new(folder);
        store->plan = json_deep_copy(plan);
        return store;
    }
    if (g_mkdir_with_parents(folder, 0777) != 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot create %s: %s", folder,
                    g_strerror(errno));
        return NULL;
    }
    g_autoptr(HpStore) store = store_new(folder);
    bool created = lock(store, error) && hp_store_check_unused(folder, error) &&
                   make_private(store, error) && create_database(store, plan, error) &&
                   read_run(store, error) && begin_writing(store, error);
    return created ? g_steal_pointer(&store) : NULL;
}

HpStore *hp_store_open(const char *folder, bool write, GError **error)
{
    if (!hp_store_exists(folder)) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s is not a run: it has no " DATABASE_NAME,
                    folder);
        return NULL;
    }
    g_autoptr(HpStore) store = store_new(folder);
    bool leads = write && hp_is_leader();
    if (leads && !lock(store, error))
        return NULL;
    if (!read_run(store, error))
        return NULL;
    if (leads && !begin_writing(store, error))
        return NULL;
    if (write && !leads)
        g_clear_pointer(&store->database, hp_database_free);
    return g_steal_pointer(&store);
}

/* ---- Transactions ---- */

bool hp_store_begin_step(HpStore *store, GError **error)
{
    return !store->database || hp_database_script(store->database, "SAVEPOINT step", error);
}

bool hp_store_undo_step(HpStore *store, GError **error)
{
    return !store->database || hp_database_script(store->database, "ROLLBACK TO step", error);
}

bool hp_store_commit(HpStore *store, GError **error)
{
    if (!hp_cluster_check(error))
        return false;
    if (!store->database)
        return true;
    return hp_store_read_checkpoints(store, error) &&
           hp_database_script(store->database, "COMMIT; BEGIN", error);
}
