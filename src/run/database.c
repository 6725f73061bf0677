#include "run/database.h"

#include "base/secrets.h"

#include <sqlite3.h>

enum { BUSY_TIMEOUT_MS = 30000 }; /* a reader and a commit wait this long for each other */

struct HpDatabase {
    sqlite3 *sqlite;
    char *path;
    GHashTable *statements; /* SQL -> sqlite3_stmt */
};

static bool fail(const HpDatabase *database, GError **error)
{
    int code = sqlite3_errcode(database->sqlite), cause = sqlite3_system_errno(database->sqlite);
    g_autofree char *detail = (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && cause
                                  ? g_strdup_printf(" (%s)", g_strerror(cause))
                                  : g_strdup("");
    return hp_fail(error, HP_ERROR_IO, "%s: %s%s", database->path, sqlite3_errmsg(database->sqlite),
                   detail);
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

HpDatabase *hp_database_open(const char *path, bool create, GError **error)
{
    HpDatabase *database = g_new0(HpDatabase, 1);
    database->path = g_strdup(path);
    database->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize);
    /* The "./" keeps SQLite from reading a URI. Even a reader asks to write, which it needs
     * to undo the commit of a process that was killed; SQLite settles for less where it must. */
    g_autofree char *plain =
        g_path_is_absolute(path) ? g_strdup(path) : g_strconcat("./", path, NULL);
    int flags = SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0);
    if (sqlite3_open_v2(plain, &database->sqlite, flags, NULL) != SQLITE_OK) {
        fail(database, error);
        hp_database_free(database);
        return NULL;
    }
    sqlite3_busy_timeout(database->sqlite, BUSY_TIMEOUT_MS);
    return database;
}

void hp_database_free(HpDatabase *database)
{
    if (!database)
        return;
    g_hash_table_unref(database->statements);
    sqlite3_close(database->sqlite);
    g_free(database->path);
    g_free(database);
}

bool hp_database_script(HpDatabase *database, const char *sql, GError **error)
{
    return sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL) == SQLITE_OK ||
           fail(database, error);
}

static int bind_value(sqlite3_stmt *statement, int index, const json_t *given)
{
    g_autoptr(json_t) value = hp_secrets_mask_json_new(given);
    switch (json_typeof(value)) {
    case JSON_NULL:
        return sqlite3_bind_null(statement, index);
    case JSON_TRUE:
    case JSON_FALSE:
        return sqlite3_bind_int(statement, index, json_is_true(value));
    case JSON_INTEGER:
        return sqlite3_bind_int64(statement, index, json_integer_value(value));
    case JSON_REAL:
        return sqlite3_bind_double(statement, index, json_real_value(value));
    case JSON_STRING:
        return sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_TRANSIENT);
    default:
        return sqlite3_bind_text(statement, index, json_dumps(value, JSON_COMPACT), -1, free);
    }
}

static json_t *column_value(sqlite3_stmt *statement, int index)
{
    switch (sqlite3_column_type(statement, index)) {
    case SQLITE_NULL:
        return json_null();
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(statement, index));
    case SQLITE_FLOAT:
        return json_real(sqlite3_column_double(statement, index));
    default: {
        const char *text = (const char *)sqlite3_column_text(statement, index);
        if (g_strcmp0(sqlite3_column_decltype(statement, index), "JSON_TEXT") == 0)
            return json_loads(text, 0, NULL);
        return hp_json_string_new(text);
    }
    }
}

static sqlite3_stmt *prepare(HpDatabase *database, const char *sql)
{
    sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);
    if (!statement && sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL) == SQLITE_OK)
        g_hash_table_insert(database->statements, g_strdup(sql), statement);
    return statement;
}

json_t *hp_database_query_take(HpDatabase *database, const char *sql, json_t *parameters,
                               GError **error)
{
    g_autoptr(json_t) values = parameters;
    g_autoptr(json_t) rows = json_array();
    sqlite3_stmt *statement = prepare(database, sql);
    if (!statement) {
        fail(database, error);
        return NULL;
    }
    g_assert(json_array_size(values) == (size_t)sqlite3_bind_parameter_count(statement));
    int status = SQLITE_OK;
    for (size_t i = 0; i < json_array_size(values) && status == SQLITE_OK; i++)
        status = bind_value(statement, (int)i + 1, json_array_get(values, i));
    while ((status == SQLITE_OK || status == SQLITE_ROW) &&
           (status = sqlite3_step(statement)) == SQLITE_ROW) {
        json_t *row = json_object();
        for (int i = 0; i < sqlite3_column_count(statement); i++)
            json_object_set_new(row, sqlite3_column_name(statement, i), column_value(statement, i));
        json_array_append_new(rows, row);
    }
    bool done = status == SQLITE_DONE || fail(database, error);
    sqlite3_reset(statement);
    return done ? g_steal_pointer(&rows) : NULL;
}

bool hp_database_run_take(HpDatabase *database, const char *sql, json_t *parameters, GError **error)
{
    g_autoptr(json_t) rows = hp_database_query_take(database, sql, parameters, error);
    return rows;
}

json_int_t hp_database_last_id(const HpDatabase *database)
{
    return sqlite3_last_insert_rowid(database->sqlite);
}
