#include "env/browser/settings.h"

#include <string.h>

bool hp_web_settings_read(HpWebSettings *settings, const char *argument, const char *const *names,
                          const char *usage, GError **error)
{
    char *path = settings->path = g_strdup(argument ? argument : "");
    settings->values = g_hash_table_new(g_str_hash, g_str_equal);
    char *comma, *equals;
    /* From the end, since a path may have commas of its own. */
    while (!g_file_test(path, G_FILE_TEST_EXISTS) && (comma = strrchr(path, ',')) &&
           (equals = strchr(comma, '='))) {
        *comma = *equals = '\0';
        if (strcmp(comma + 1, "pages") && !g_strv_contains(names, comma + 1))
            return hp_fail(error, HP_ERROR_USAGE, "there is no setting \"%s\"; write %s", comma + 1,
                           usage);
        if (!g_hash_table_insert(settings->values, comma + 1, equals + 1))
            return hp_fail(error, HP_ERROR_USAGE, "%s is set twice; write %s", comma + 1, usage);
    }
    const char *pages = g_hash_table_lookup(settings->values, "pages");
    settings->is_short = !g_strcmp0(pages, "short");
    return !pages || settings->is_short || g_str_equal(pages, "full") ||
           hp_fail(error, HP_ERROR_USAGE, "pages=%s: expected full or short", pages);
}

void hp_web_settings_clear(HpWebSettings *settings)
{
    g_clear_pointer(&settings->path, g_free);
    g_clear_pointer(&settings->values, g_hash_table_unref);
}
