#include "run/tables.h"

/* A new run starts in the oldest format, and goes through every upgrade. */
static const char oldest_tables[] =
    "CREATE TABLE run (program_version TEXT, model_identity TEXT, settings JSON_TEXT,"
    "  stages JSON_TEXT, earlier_stages INTEGER);"
    "CREATE TABLE checkpoints (stage INTEGER, steps INTEGER, updates INTEGER, finished INTEGER,"
    "  PRIMARY KEY (stage, steps));"
    "CREATE TABLE steps (stage INTEGER, step INTEGER, seconds REAL, phases JSON_TEXT,"
    "  requested_tokens INTEGER, forward_tokens INTEGER, backward_tokens INTEGER,"
    "  metrics JSON_TEXT, teaching JSON_TEXT, PRIMARY KEY (stage, step));"
    "CREATE TABLE evaluations (stage INTEGER PRIMARY KEY, decoding TEXT, outcomes JSON_TEXT);"
    "CREATE TABLE validations (stage INTEGER, step INTEGER, forward_tokens INTEGER, seconds REAL,"
    "  success REAL, decoding TEXT, outcomes JSON_TEXT, PRIMARY KEY (stage, step));"
    "CREATE TABLE episodes (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  kind TEXT, ending TEXT, error TEXT, success INTEGER, reward REAL, lesson TEXT,"
    "  last_turn INTEGER, seed INTEGER, task_kind TEXT);"
    "CREATE TABLE turns (id INTEGER PRIMARY KEY, parent INTEGER, depth INTEGER,"
    "  shared_tokens INTEGER, prompt_rest JSON_TEXT, reply JSON_TEXT, text TEXT, action TEXT,"
    "  hint TEXT, gold TEXT, observation TEXT, reward REAL, marks JSON_TEXT);"
    "CREATE TABLE pairs (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  chosen JSON_TEXT, rejected JSON_TEXT);"
    "CREATE TABLE text_pairs (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
    "  prompt JSON_TEXT, chosen JSON_TEXT, rejected JSON_TEXT)";

/* upgrades[n] turns format n into format n + 1. Only a writer upgrades a run, so readers must do
 * without what these add. */
static const char *const upgrades[HP_FORMAT] = {
    [2] = "ALTER TABLE run ADD COLUMN task_lists JSON_TEXT;"
          "ALTER TABLE run ADD COLUMN warnings JSON_TEXT;"
          "ALTER TABLE validations ADD COLUMN decision JSON_TEXT;"
          "CREATE TABLE wins (id INTEGER PRIMARY KEY, stage INTEGER, step INTEGER, task TEXT,"
          "  chosen JSON_TEXT, weight REAL);"
          "PRAGMA user_version = 3",
};

static const struct {
    int last_format; /* that may lack the key */
    const char *method, *key, *value;
} later_keys[] = {
    {2, "sft", "demonstrator", "expert"},  {2, "agentq", "selection", "ucb"},
    {2, "agentq", "replay_wins", "0"},     {2, "agentq", "discount", "1"},
    {2, "dagger", "demonstrate", "false"},
};

/* Format 2 taught hints in a form that text could forge, and its weights keep that habit. */
static void warn_of_forgeable_hints(json_t *plan)
{
    json_t *settings = json_object_get(plan, "settings");
    bool teaches = false;
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at), *text = hp_json_get_string(settings, key);
        teaches |= (g_str_has_suffix(key, ".hinted") || g_str_has_suffix(key, ".rehearsal")) &&
                   text && g_ascii_strtod(text, NULL) > 0;
    }
    if (teaches)
        json_object_set_new(
            plan, "warnings",
            json_pack("[s]",
                      "This run taught hints in an earlier form, which text can forge, so its "
                      "model may obey a message that ends by naming an action. Train it anew "
                      "before it reads untrusted text."));
}

void hp_plan_upgrade(json_t *plan, int format)
{
    if (format == 2)
        warn_of_forgeable_hints(plan);
    json_t *settings = json_object_get(plan, "settings");
    const json_t *stages = json_object_get(plan, "stages");
    for (size_t stage = 0; stage < json_array_size(stages); stage++) {
        const char *method = hp_json_get_string(json_array_get(stages, stage), "method");
        for (size_t i = 0; i < G_N_ELEMENTS(later_keys); i++) {
            g_autofree char *key = g_strdup_printf("stages.%zu.%s", stage, later_keys[i].key);
            if (format <= later_keys[i].last_format &&
                g_strcmp0(method, later_keys[i].method) == 0 && !json_object_get(settings, key))
                json_object_set_new(settings, key, json_string(later_keys[i].value));
        }
        /* Format 2 left the number of steps to the method, whose default has changed since. */
        g_autofree char *key = g_strdup_printf("stages.%zu.steps", stage);
        double n_steps = hp_json_get_number(json_array_get(stages, stage), "steps");
        bool has_own_length = g_strcmp0(method, "sft") == 0 ||
                              json_object_get(json_array_get(stages, stage), "data_digest");
        if (format == 2 && !has_own_length &&
            g_strcmp0(hp_json_get_string(settings, key), "0") == 0)
            json_object_set_new(settings, key, json_sprintf("%.0f", n_steps));
    }
}

bool hp_tables_create(HpDatabase *database, GError **error)
{
    return hp_database_script(database, oldest_tables, error) &&
           hp_tables_upgrade(database, HP_OLDEST_FORMAT, error);
}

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
        "DELETE FROM wins WHERE (stage - %3$zu, step + 1) > (%1$d, %2$zu);"
        "DELETE FROM evaluations WHERE stage > %4$d OR stage = %5$d;"
        "DELETE FROM episodes WHERE (stage, step) > (%1$d, %2$zu) "
        "  OR step IS NULL AND (stage > %4$d OR stage = %5$d);"
        "DELETE FROM turns WHERE id > (SELECT IFNULL(MAX(last_turn), 0) FROM episodes)",
        position.stage, position.n_steps, n_earlier_stages,
        position.finished ? position.stage : position.stage - 1, HP_STAGE_ACCEPTED);
    return hp_database_script(database, script, error);
}
