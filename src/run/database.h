/* SQLite statements whose parameters and rows are JSON values. Secrets (base/secrets.h) are masked
 * in every parameter, so none is stored. */
#pragma once

#include "base/json.h"

typedef struct HpDatabase HpDatabase;

HpDatabase *hp_database_open(const char *path, bool create, GError **error);
/* Rolls back whatever was not committed. */
void hp_database_free(HpDatabase *database);

/* Runs statements that take no parameters. */
bool hp_database_script(HpDatabase *database, const char *sql, GError **error);

/* Runs one statement and returns its rows, as objects keyed by column. It consumes `parameters`, an
 * array in which any array or object is bound as JSON text. A column that is declared as JSON_TEXT
 * comes back parsed. `sql` must be a constant, since the prepared statement is kept under it. */
json_t *hp_database_query_take(HpDatabase *database, const char *sql, json_t *parameters,
                               GError **error);
/* The same, for a statement that gives no rows. */
bool hp_database_run_take(HpDatabase *database, const char *sql, json_t *parameters,
                          GError **error);

/* The id of the row that was last inserted. */
json_int_t hp_database_last_id(const HpDatabase *database);
