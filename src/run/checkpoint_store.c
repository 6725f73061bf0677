#include "run/checkpoint_store.h"

#include "base/cluster.h"
#include "base/file.h"
#include "run/checkpoint.h"
#include "run/store_state.h"
#include "run/tables.h"

/* ---- Keeping ---- */

static bool is_recorded(const HpStore *store, const char *name)
{
    for (size_t i = 0; i < store->checkpoints->len; i++) {
        g_autofree char *recorded = hp_checkpoint_name_dup(hp_store_checkpoint_at(store, i));
        if (g_str_equal(name, recorded))
            return true;
    }
    return false;
}

/* Removes the folders that the database has let go of, and those that a crash left. */
static bool sweep(const HpStore *store, GError **error)
{
    g_autofree char *folder = g_build_filename(store->folder, HP_CHECKPOINTS_FOLDER, NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name = NULL; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_regex_match_simple("^stage-\\d+(-step-\\d+)?(\\.partial)?$", name, G_REGEX_RAW, 0) &&
            !is_recorded(store, name) && !hp_remove_tree(path, error))
            return false;
    }
    return true;
}

/* Commits, keeping the latest n checkpoints, the best, and those of finished stages. */
static bool commit_and_prune(HpStore *store, size_t n_latest, GError **error)
{
    if (!hp_store_read_checkpoints(store, error))
        return false;
    for (size_t i = 0; i + n_latest < store->checkpoints->len; i++) {
        const HpPosition *old = hp_store_checkpoint_at(store, i);
        if (!old->finished && i != store->best &&
            !hp_database_run_take(store->database,
                                  "DELETE FROM checkpoints WHERE stage = ? AND steps = ?",
                                  json_pack("[i, I]", old->stage, (json_int_t)old->n_steps), error))
            return false;
    }
    return hp_store_commit(store, error) && sweep(store, error);
}

bool hp_store_checkpoint(HpStore *store, const HpPolicy *policy, HpPosition position,
                         GError **error)
{
    if (!store->database) {
        if (!policy->ops->save(policy, NULL, !position.finished, error))
            return false;
        g_array_append_val(store->checkpoints, position);
        return hp_cluster_check(error);
    }
    g_autofree char *folder = hp_store_checkpoint_folder_dup(store, &position);
    return policy->ops->save(policy, folder, !position.finished, error) &&
           hp_database_run_take(store->database, "REPLACE INTO checkpoints VALUES (?, ?, ?, ?)",
                                json_pack("[i, I, I, b]", position.stage,
                                          (json_int_t)position.n_steps,
                                          (json_int_t)position.n_updates, position.finished),
                                error) &&
           commit_and_prune(store, 2, error);
}

bool hp_store_finish(HpStore *store, GError **error)
{
    if (!store->database)
        return true;
    if (!commit_and_prune(store, 1, error))
        return false;
    const HpPosition *best = hp_store_best_checkpoint(store);
    g_autofree char *folder = best ? hp_store_checkpoint_folder_dup(store, best) : NULL;
    return !folder || hp_checkpoint_drop_moments(folder, error);
}

/* ---- Recovering ---- */

/* A run without any of its checkpoints was stripped of them on purpose, and must keep its records.
 */
static bool check_some_exist(const HpStore *store, GError **error)
{
    for (size_t i = 0; i < store->checkpoints->len; i++) {
        g_autofree char *folder =
            hp_store_checkpoint_folder_dup(store, hp_store_checkpoint_at(store, i));
        if (g_file_test(folder, G_FILE_TEST_IS_DIR))
            return true;
    }
    return store->checkpoints->len == 0 ||
           hp_fail(error, HP_ERROR_INPUT,
                   "%s has lost its checkpoints: put %s/" HP_CHECKPOINTS_FOLDER " back",
                   store->folder, store->folder);
}

/* Counts the checkpoints up to the latest that is whole. */
static bool count_usable(const HpStore *store, size_t *n, char **damage, GError **error)
{
    for (; *n > 0; --*n) {
        const HpPosition *position = hp_store_checkpoint_at(store, *n - 1);
        g_autofree char *folder = hp_store_checkpoint_folder_dup(store, position);
        g_autoptr(GError) fault = NULL;
        if (hp_checkpoint_verify(folder, !position->finished, &fault))
            break;
        if (!g_error_matches(fault, HP_ERROR, HP_ERROR_INPUT)) {
            g_propagate_error(error, g_steal_pointer(&fault));
            return false;
        }
        if (!*damage)
            *damage = g_strdup(fault->message);
    }
    return true;
}

/* Later validations play against the accepted weights, so the run can't go on without those. */
static bool count_usable_with_accepted(const HpStore *store, size_t *n, char **damage,
                                       GError **error)
{
    size_t n_to_accepted = store->best + 1;
    if (!count_usable(store, n, damage, error))
        return false;
    if (!store->is_accepted || n_to_accepted >= *n)
        return true;
    g_autofree char *folder =
        hp_store_checkpoint_folder_dup(store, hp_store_checkpoint_at(store, store->best));
    if (hp_checkpoint_verify(folder, false, NULL))
        return true;
    *n = n_to_accepted;
    return count_usable(store, n, damage, error);
}

static bool rewind_to_usable(HpStore *store, char **damage, GError **error)
{
    size_t n = store->checkpoints->len;
    if (!check_some_exist(store, error) || !count_usable_with_accepted(store, &n, damage, error))
        return false;
    HpPosition start = {HP_STAGE_START, .finished = true};
    HpPosition kept = n ? *hp_store_checkpoint_at(store, n - 1) : start;
    if (!*damage)
        return true;
    if (!hp_tables_rewind(store->database, kept, hp_store_count_earlier_stages(store), error))
        return false;
    if (n > 0)
        return true;
    return hp_database_script(store->database, "DELETE FROM checkpoints", error);
}

bool hp_store_recover(HpStore *store, bool has_weights, char **damage, GError **error)
{
    *damage = NULL;
    if (store->database) {
        /* Leftovers of a crash go first, since a commit may need their room on the disk. */
        if (!sweep(store, error))
            return false;
        if (has_weights && !rewind_to_usable(store, damage, error))
            return false;
        if (!hp_store_read_checkpoints(store, error))
            return false;
    }
    size_t n_kept = hp_cluster_count(store->database ? store->checkpoints->len : 0, NULL);
    g_array_set_size(store->checkpoints, (guint)n_kept);
    return hp_store_commit(store, error);
}
