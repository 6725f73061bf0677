#include "env/argument.h"

#include <string.h>

static bool read_value(const HpArgumentSetting *setting, const char *value, GError **error)
{
    if (setting->text) {
        g_free(*setting->text);
        *setting->text = g_strdup(value);
        return true;
    }
    if (setting->choice) {
        *setting->choice = g_str_equal(value, setting->words[1]);
        return *setting->choice || g_str_equal(value, setting->words[0]) ||
               hp_fail(error, HP_ERROR_USAGE, "%s=%s: expected %s or %s", setting->name, value,
                       setting->words[0], setting->words[1]);
    }
    char *end;
    double number = g_ascii_strtod(value, &end);
    if (end == value || *end || !(number >= setting->low && number <= setting->high) ||
        (setting->count && number != (double)(size_t)number))
        return hp_fail(error, HP_ERROR_USAGE, "%s=%s: expected a %snumber from %.10g to %.10g",
                       setting->name, value, setting->count ? "whole " : "", setting->low,
                       setting->high);
    if (setting->count)
        *setting->count = (size_t)number;
    else
        *setting->number = number;
    return true;
}

static bool apply(const HpArgumentSetting *settings, const char *name, const char *value,
                  GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (; settings->name; settings++) {
        if (g_str_equal(name, settings->name))
            return read_value(settings, value, error);
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", settings->name);
    }
    return hp_fail(error, HP_ERROR_USAGE, "there is no setting \"%s\"; the settings are %s", name,
                   known->str);
}

char *hp_argument_read(const HpEnvOps *ops, const char *argument, const HpArgumentSetting *settings,
                       GError **error)
{
    g_autofree char *path = g_strdup(argument ? argument : "");
    char *comma, *equals;
    /* From the end, since a path may have commas of its own. */
    while (!g_file_test(path, G_FILE_TEST_EXISTS) && (comma = strrchr(path, ',')) &&
           (equals = strchr(comma, '='))) {
        *comma = *equals = '\0';
        if (!apply(settings, g_strstrip(comma + 1), g_strstrip(equals + 1), error)) {
            g_prefix_error(error, "%s: ", ops->name);
            return NULL;
        }
    }
    if (*path)
        return g_steal_pointer(&path);
    g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s needs the path of its data: %s", ops->name,
                ops->usage);
    return NULL;
}
