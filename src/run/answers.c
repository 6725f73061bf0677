#include "run/answers.h"

#include "base/cluster.h"

static bool find(void *database, const char *key, char **text, size_t *n_tokens, GError **error)
{
    g_autoptr(json_t) rows = hp_database_query_take(
        database, "SELECT text, tokens FROM answers WHERE key = ? AND text IS NOT NULL",
        json_pack("[s]", key), error);
    *text = g_strdup(hp_json_get_string(json_array_get(rows, 0), "text"));
    *n_tokens = (size_t)hp_json_get_number(json_array_get(rows, 0), "tokens");
    return rows;
}

static bool keep(void *database, const char *key, const char *text, size_t n_tokens, GError **error)
{
    return hp_database_run_take(database, "INSERT INTO answers VALUES (?, ?, ?)",
                                json_pack("[s, s?, I]", key, text, (json_int_t)n_tokens), error);
}

static char *path_dup(const char *run_folder, size_t rank)
{
    g_autofree char *name =
        rank ? g_strdup_printf("answers-%zu.sqlite", rank) : g_strdup("answers.sqlite");
    return g_build_filename(run_folder, name, NULL);
}

/* Adds what its answers cost to *n_tokens. */
static HpDatabase *open_file(const char *path, double *n_tokens, GError **error)
{
    static const char schema[] =
        "CREATE TABLE IF NOT EXISTS answers (key TEXT, text TEXT, tokens INTEGER);"
        "CREATE INDEX IF NOT EXISTS answers_by_key ON answers (key)";
    HpDatabase *database = hp_database_open(path, true, error);
    g_autoptr(json_t) rows =
        database && hp_database_script(database, schema, error)
            ? hp_database_query_take(database, "SELECT SUM(tokens) AS spent FROM answers", NULL,
                                     error)
            : NULL;
    if (!rows)
        g_clear_pointer(&database, hp_database_free);
    *n_tokens += hp_json_get_number(json_array_get(rows, 0), "spent");
    return database;
}

HpDatabase *hp_answers_open(const char *run_folder, HpAccount *account, GError **error)
{
    hp_cluster_any(true); /* waits for the leader to make the folder */
    if (!hp_cluster_check(error))
        return NULL;
    size_t rank = hp_cluster()->rank, n_ranks = hp_cluster()->n_ranks;
    double spent = 0;
    /* The budget also counts the files that a larger job left. */
    for (size_t other = rank + n_ranks;; other += n_ranks) {
        g_autofree char *path = path_dup(run_folder, other);
        if (!g_file_test(path, G_FILE_TEST_EXISTS))
            break;
        HpDatabase *left = open_file(path, &spent, error);
        if (!left)
            return NULL;
        hp_database_free(left);
    }
    g_autofree char *path = path_dup(run_folder, rank);
    HpDatabase *database = open_file(path, &spent, error);
    if (!database)
        return NULL;
    hp_cluster_sum(&spent, 1);
    account->bill.tokens = (uint64_t)spent / n_ranks;
    account->cache = (HpAnswerCache){find, keep, database};
    return database;
}
