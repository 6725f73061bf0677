#include "run/store.h"

#include "base/cluster.h"
#include "base/file.h"
#include "run/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define FORMAT_VERSION 1
#define DATABASE_NAME "run.sqlite"
#define CHECKPOINTS_NAME "checkpoints"

/* docs/runs.md explains each table. */
static const char schema[] =
    "CREATE TABLE run (program_version TEXT, model_identity TEXT, settings JSON_TEXT,"
    "  stages JSON_TEXT, earlier_stages INTEGER);"
    "CREATE TABLE checkpoints (stage INTEGER PRIMARY KEY, steps INTEGER, updates INTEGER,"
    "  finished INTEGER);"
    "CREATE TABLE steps (stage INTEGER, step INTEGER, seconds REAL, phases JSON_TEXT,"
    "  requested_tokens INTEGER, forward_tokens INTEGER, backward_tokens INTEGER,"
    "  metrics JSON_TEXT, teaching JSON_TEXT, PRIMARY KEY (stage, step));"
    "CREATE TABLE evaluations (stage INTEGER PRIMARY KEY, decoding TEXT, outcomes JSON_TEXT);"
    "CREATE TABLE episodes (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  kind TEXT, ending TEXT, error TEXT, success INTEGER, reward REAL, lesson TEXT,"
    "  last_turn INTEGER, seed INTEGER, task_kind TEXT);"
    "CREATE TABLE turns (id INTEGER PRIMARY KEY, parent INTEGER, depth INTEGER,"
    "  shared_tokens INTEGER, prompt_rest JSON_TEXT, reply JSON_TEXT, text TEXT, action TEXT,"
    "  hint TEXT, gold TEXT, observation TEXT, reward REAL, marks JSON_TEXT);"
    "CREATE TABLE pairs (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  chosen JSON_TEXT, rejected JSON_TEXT);"
    "CREATE TABLE text_pairs (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  prompt JSON_TEXT, chosen JSON_TEXT, rejected JSON_TEXT);"
    "PRAGMA user_version = " G_STRINGIFY(FORMAT_VERSION);

struct HpStore {
    char *folder;
    int lock;             /* the folder's descriptor in a writer, else -1 */
    HpDatabase *database; /* NULL in a writer that is not the leader */
    json_t *plan;
    GArray *checkpoints; /* HpPosition, in order of stage */
};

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

static bool open_database(HpStore *store, bool create, GError **error)
{
    g_autofree char *path = g_build_filename(store->folder, DATABASE_NAME, NULL);
    store->database = hp_database_open(path, create, error);
    /* With uncommitted pages held in memory, readers wait only during a commit. EXTRA makes a
     * commit outlast a power cut, which it must before an older checkpoint is removed. */
    return store->database &&
           hp_database_script(store->database,
                              "PRAGMA cache_spill = OFF; PRAGMA synchronous = EXTRA", error);
}

static bool check_version(HpStore *store, GError **error)
{
    g_autoptr(json_t) rows =
        hp_database_query_take(store->database, "PRAGMA user_version", NULL, error);
    if (!rows)
        return false;
    json_int_t version =
        json_integer_value(json_object_get(json_array_get(rows, 0), "user_version"));
    if (version > FORMAT_VERSION)
        return hp_fail(
            error, HP_ERROR_UNSUPPORTED,
            "%s was written by a newer hairpin, in format %lld; this one reads format %d",
            store->folder, version, FORMAT_VERSION);
    return version == FORMAT_VERSION ||
           hp_fail(error, HP_ERROR_INPUT,
                   "%s/" DATABASE_NAME " holds no run: was train stopped as it began?",
                   store->folder);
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
    return true;
}

static bool read_checkpoints(HpStore *store, GError **error)
{
    g_autoptr(json_t) rows = hp_database_query_take(
        store->database, "SELECT * FROM checkpoints ORDER BY stage", NULL, error);
    g_array_set_size(store->checkpoints, 0);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        HpPosition position = {(int)json_integer_value(json_object_get(row, "stage")),
                               (size_t)json_integer_value(json_object_get(row, "steps")),
                               (uint64_t)json_integer_value(json_object_get(row, "updates")),
                               json_integer_value(json_object_get(row, "finished"))};
        g_array_append_val(store->checkpoints, position);
    }
    return rows;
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
    if (dir ? g_dir_read_name(dir) != NULL : g_file_test(folder, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_USAGE, "%s exists, and is not an empty folder", folder);
    return true;
}

static bool write_plan(HpStore *store, const json_t *plan, GError **error)
{
    json_t *values =
        json_pack("[s, O, O, O, O]", HAIRPIN_VERSION, json_object_get(plan, "model_identity"),
                  json_object_get(plan, "settings"), json_object_get(plan, "stages"),
                  json_object_get(plan, "earlier_stages"));
    return hp_database_run_take(store->database, "INSERT INTO run VALUES (?, ?, ?, ?, ?)", values,
                                error);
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
    if (!lock(store, error) || !hp_store_check_unused(folder, error))
        return NULL;
    if (open_database(store, true, error) && hp_database_script(store->database, "BEGIN", error) &&
        hp_database_script(store->database, schema, error) && write_plan(store, plan, error) &&
        hp_store_commit(store, error) && read_plan(store, error))
        return g_steal_pointer(&store);
    /* Half a database would stand in the way of a second try. */
    g_clear_pointer(&store->database, hp_database_free);
    g_autofree char *path = g_build_filename(folder, DATABASE_NAME, NULL);
    hp_remove_tree(path, NULL);
    return NULL;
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
    bool opened = (!leads || lock(store, error)) && open_database(store, false, error) &&
                  check_version(store, error) && read_plan(store, error) &&
                  read_checkpoints(store, error) &&
                  (!leads || hp_database_script(store->database, "BEGIN", error));
    if (write && !leads)
        g_clear_pointer(&store->database, hp_database_free);
    return opened ? g_steal_pointer(&store) : NULL;
}

/* ---- Checkpoints ---- */

const HpPosition *hp_store_find_checkpoint(const HpStore *store, int stage)
{
    for (size_t i = 0; i < store->checkpoints->len; i++)
        if (g_array_index(store->checkpoints, HpPosition, i).stage == stage)
            return &g_array_index(store->checkpoints, HpPosition, i);
    return NULL;
}

const HpPosition *hp_store_last_checkpoint(const HpStore *store)
{
    size_t n = store->checkpoints->len;
    return n ? &g_array_index(store->checkpoints, HpPosition, n - 1) : NULL;
}

static char *checkpoint_name_dup(const HpPosition *position)
{
    if (position->stage == HP_STAGE_START)
        return g_strdup("start");
    if (position->finished)
        return g_strdup_printf("stage-%d", position->stage);
    return g_strdup_printf("stage-%d-step-%zu", position->stage, position->n_steps);
}

char *hp_store_checkpoint_folder_dup(const HpStore *store, const HpPosition *position)
{
    g_autofree char *name = checkpoint_name_dup(position);
    return g_build_filename(store->folder, CHECKPOINTS_NAME, name, NULL);
}

/* Removes the stage's other folders: the checkpoint that was replaced, and what a crash left. */
static bool prune(const HpStore *store, const HpPosition *kept, GError **error)
{
    g_autofree char *folder = g_build_filename(store->folder, CHECKPOINTS_NAME, NULL);
    g_autofree char *kept_name = checkpoint_name_dup(kept);
    g_autofree char *prefix = g_strdup_printf("stage-%d-step-", kept->stage);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, error);
    for (const char *name = NULL; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_str_has_prefix(name, prefix) && !g_str_equal(name, kept_name) &&
            !hp_remove_tree(path, error))
            return false;
    }
    return dir;
}

bool hp_store_tidy(const HpStore *store, GError **error)
{
    const HpPosition *last = hp_store_last_checkpoint(store);
    return !last || !store->database || prune(store, last, error);
}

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
    return hp_cluster_check(error) &&
           (!store->database || hp_database_script(store->database, "COMMIT; BEGIN", error));
}

bool hp_store_checkpoint(HpStore *store, const HpEngine *engine, HpPosition position,
                         GError **error)
{
    if (!store->database) {
        hp_checkpoint_help_save(engine, !position.finished);
        const HpPosition *last = hp_store_last_checkpoint(store);
        g_array_set_size(store->checkpoints,
                         store->checkpoints->len - (last && last->stage == position.stage));
        g_array_append_val(store->checkpoints, position);
        return hp_cluster_check(error);
    }
    g_autofree char *folder = hp_store_checkpoint_folder_dup(store, &position);
    return hp_checkpoint_save(engine, folder, !position.finished, error) &&
           hp_database_run_take(store->database, "REPLACE INTO checkpoints VALUES (?, ?, ?, ?)",
                                json_pack("[i, I, I, b]", position.stage,
                                          (json_int_t)position.n_steps,
                                          (json_int_t)position.n_updates, position.finished),
                                error) &&
           read_checkpoints(store, error) && hp_store_commit(store, error) &&
           prune(store, &position, error);
}
