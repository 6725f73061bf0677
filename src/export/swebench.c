#include "export/swebench.h"

#include "agent/episode.h"
#include "base/file.h"
#include "env/swe/swe.h"
#include "net/hosted/address.h"

#include <string.h>

static const char *get_setting(HpStore *store, const char *key)
{
    const char *text =
        hp_json_get_string(json_object_get(hp_store_get_plan(store), "settings"), key);
    return text ? text : "";
}

/* Predictions are made to be shared, so they hold neither a local path nor a server's address. */
static char *model_name_dup(const char *model)
{
    if (!hp_is_hosted(model))
        return g_path_is_absolute(model) ? g_path_get_basename(model) : g_strdup(model);
    const char *name = strchr(model, '#');
    size_t length = name ? strcspn(name + 1, ",=") : 0;
    return length > 0 && name[1 + length] != '=' ? g_strndup(name + 1, length) : g_strdup("hosted");
}

static bool write_prediction(HpWriter *writer, const char *model, const json_t *episode,
                             HpPredictionCounts *counts, GError **error)
{
    if (!g_strcmp0(hp_json_get_string(episode, "ending"), hp_end_name(HP_END_ERROR))) {
        counts->n_left_out++;
        return true;
    }
    const char *observation = hp_json_get_string(episode, "observation");
    const char *patch = observation ? hp_swe_get_submitted_patch(observation) : NULL;
    counts->n_lines++;
    counts->n_empty += !patch || !*patch;
    g_autoptr(json_t) prediction =
        json_pack("{s:O, s:s, s:s}", "instance_id", json_object_get(episode, "task"),
                  "model_name_or_path", model, "model_patch", patch ? patch : "");
    g_autofree char *line = json_dumps(prediction, JSON_ENSURE_ASCII);
    return hp_writer_add(writer, line, strlen(line), error) &&
           hp_writer_add(writer, "\n", 1, error);
}

bool hp_export_swebench(HpStore *store, int stage, const char *out, HpPredictionCounts *counts,
                        GError **error)
{
    *counts = (HpPredictionCounts){0};
    if (!g_str_has_prefix(get_setting(store, "env"), "swe:"))
        return hp_fail(error, HP_ERROR_USAGE, "%s has no patches: its environment is not swe:PATH",
                       hp_store_get_folder(store));
    if (g_file_test(out, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_USAGE, "%s exists: name a new file", out);
    g_autoptr(json_t) episodes =
        hp_database_query_take(hp_store_get_database(store),
                               "SELECT task, ending, observation FROM episodes "
                               "LEFT JOIN turns ON turns.id = last_turn AND depth > 0 "
                               "WHERE stage = ? AND step IS NULL ORDER BY task",
                               json_pack("[i]", stage), error);
    g_autoptr(HpWriter) writer = episodes ? hp_writer_new(out, error) : NULL;
    if (!writer)
        return false;
    g_autofree char *model = model_name_dup(get_setting(store, "model"));
    for (size_t i = 0; i < json_array_size(episodes); i++)
        if (!write_prediction(writer, model, json_array_get(episodes, i), counts, error))
            return false;
    if (!counts->n_lines)
        return hp_fail(error, HP_ERROR_INPUT, "%s holds no evaluated episode for that stage",
                       hp_store_get_folder(store));
    return hp_writer_commit(writer, error);
}
