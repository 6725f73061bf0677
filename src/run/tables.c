#include "run/tables.h"

/* upgrades[n] turns format n into format n + 1. A new run goes through all of them. */
static const char *const upgrades[HP_FORMAT] = {
    "CREATE TABLE run (program_version TEXT, model_identity TEXT, settings JSON_TEXT,"
    "  stages JSON_TEXT, earlier_stages INTEGER);"
    "CREATE TABLE checkpoints (stage INTEGER PRIMARY KEY, steps INTEGER, updates INTEGER,"
    "  finished INTEGER);"
    "CREATE TABLE steps (stage INTEGER, step INTEGER, seconds REAL, phases JSON_TEXT,"
    "  requested_tokens INTEGER, forward_tokens INTEGER, backward_tokens INTEGER,"
    "  metrics JSON_TEXT, PRIMARY KEY (stage, step));"
    "CREATE TABLE evaluations (stage INTEGER PRIMARY KEY, decoding TEXT, outcomes JSON_TEXT);"
    "CREATE TABLE episodes (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  kind TEXT, ending TEXT, error TEXT, success INTEGER, reward REAL, lesson TEXT,"
    "  last_turn INTEGER, seed INTEGER);"
    "CREATE TABLE turns (id INTEGER PRIMARY KEY, parent INTEGER, depth INTEGER,"
    "  shared_tokens INTEGER, prompt_rest JSON_TEXT, reply JSON_TEXT, text TEXT, action TEXT,"
    "  hint TEXT, gold TEXT, observation TEXT, reward REAL);"
    "CREATE TABLE pairs (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  chosen JSON_TEXT, rejected JSON_TEXT);"
    "CREATE TABLE text_pairs (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  prompt JSON_TEXT, chosen JSON_TEXT, rejected JSON_TEXT);"
    "PRAGMA user_version = 1",

    "ALTER TABLE steps ADD COLUMN teaching JSON_TEXT;"
    "ALTER TABLE episodes ADD COLUMN task_kind TEXT;"
    "ALTER TABLE turns ADD COLUMN marks JSON_TEXT;"
    "ALTER TABLE checkpoints RENAME TO one_for_each_stage;"
    "CREATE TABLE checkpoints (stage INTEGER, steps INTEGER, updates INTEGER, finished INTEGER,"
    "  PRIMARY KEY (stage, steps));"
    "INSERT INTO checkpoints SELECT * FROM one_for_each_stage;"
    "DROP TABLE one_for_each_stage;"
    "CREATE TABLE validations (stage INTEGER, step INTEGER, forward_tokens INTEGER, seconds REAL,"
    "  success REAL, decoding TEXT, outcomes JSON_TEXT, PRIMARY KEY (stage, step));"
    "PRAGMA user_version = 2",
};

bool hp_tables_read_format(HpDatabase *database, int *format, GError **error)
{
    g_autoptr(json_t) rows = hp_database_query_take(database, "PRAGMA user_version", NULL, error);
    *format = (int)hp_json_get_number(json_array_get(rows, 0), "user_version");
    return rows;
}

bool hp_tables_upgrade(HpDatabase *database, int format, GError **error)
{
    for (; format < HP_FORMAT; format++)
        if (!hp_database_script(database, upgrades[format], error))
            return false;
    return true;
}

bool hp_tables_rewind(HpDatabase *database, HpPosition position, size_t n_earlier_stages,
                      GError **error)
{
    /* An evaluation comes after every step of its stage. Pairs count their steps from 0, and their
     * stages on from the run before. Turns are numbered as they are recorded. */
    g_autofree char *script = g_strdup_printf(
        "DELETE FROM checkpoints WHERE (stage, steps) > (%1$d, %2$zu);"
        "DELETE FROM steps WHERE (stage, step) > (%1$d, %2$zu);"
        "DELETE FROM validations WHERE (stage, step) > (%1$d, %2$zu);"
        "DELETE FROM pairs WHERE (stage - %3$zu, step + 1) > (%1$d, %2$zu);"
        "DELETE FROM text_pairs WHERE (stage - %3$zu, step + 1) > (%1$d, %2$zu);"
        "DELETE FROM evaluations WHERE stage > %4$d;"
        "DELETE FROM episodes WHERE (stage, step) > (%1$d, %2$zu) OR step IS NULL AND stage > %4$d;"
        "DELETE FROM turns WHERE id > (SELECT IFNULL(MAX(last_turn), 0) FROM episodes)",
        position.stage, position.n_steps, n_earlier_stages,
        position.finished ? position.stage : position.stage - 1);
    return hp_database_script(database, script, error);
}
