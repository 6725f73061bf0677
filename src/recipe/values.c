#include "recipe/values.h"

#include "base/spelling.h"

static char *choices_dup(const HpOption *option)
{
    GString *text = g_string_new(option->choice(0));
    for (size_t i = 1; option->choice(i); i++)
        g_string_append_printf(text, "%s%s", option->choice(i + 1) ? ", " : " or ",
                               option->choice(i));
    return g_string_free(text, FALSE);
}

char *hp_option_values_dup(const HpOption *option)
{
    switch (option->type) {
    case HP_OPTION_COUNT:
        return g_strdup_printf("a whole number from %.0f to %.0f", option->min, option->max);
    case HP_OPTION_REAL:
        return g_strdup_printf("a number from %.10g to %.10g", option->min, option->max);
    case HP_OPTION_SWITCH:
        return g_strdup("true or false");
    default:
        return option->choice ? choices_dup(option) : NULL;
    }
}

static bool read_text(const HpOption *option, const char *text, const char **field)
{
    *field = g_intern_string(text);
    for (size_t i = 0; option->choice && option->choice(i); i++)
        if (g_str_equal(text, option->choice(i)))
            return true;
    return !option->choice;
}

static bool read_count(const HpOption *option, const char *text, size_t *field)
{
    guint64 count = 0;
    bool read = g_ascii_string_to_unsigned(text, 10, (guint64)option->min, (guint64)option->max,
                                           &count, NULL);
    *field = count;
    return read;
}

static bool read_real(const HpOption *option, const char *text, double *field)
{
    char *end = NULL;
    *field = g_ascii_strtod(text, &end);
    return end != text && !*end && *field >= option->min && *field <= option->max;
}

static bool read_switch(const char *text, bool *field)
{
    *field = g_ascii_strcasecmp(text, "true") == 0;
    return *field || g_ascii_strcasecmp(text, "false") == 0;
}

static bool read_value(const HpOption *option, const char *text, void *field)
{
    switch (option->type) {
    case HP_OPTION_COUNT:
        return read_count(option, text, field);
    case HP_OPTION_REAL:
        return read_real(option, text, field);
    case HP_OPTION_SWITCH:
        return read_switch(text, field);
    default:
        return read_text(option, text, field);
    }
}

bool hp_option_set(const HpOption *option, const char *text, void *settings, GError **error)
{
    if (!text || !*text)
        return hp_fail(error, HP_ERROR_USAGE, "%s has no value", option->name);
    if (!g_utf8_validate(text, -1, NULL))
        return hp_fail(error, HP_ERROR_USAGE, "the value of %s is not UTF-8", option->name);
    if (read_value(option, text, (char *)settings + option->offset))
        return true;
    HpSpelling spelling = {.word = text};
    for (size_t i = 0; option->choice && option->choice(i); i++)
        hp_spelling_offer(&spelling, option->choice(i));
    g_autofree char *values = hp_option_values_dup(option);
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "");
    return hp_fail(error, HP_ERROR_USAGE, "%s must be %s, not \"%.80s\"%s", option->name, values,
                   text, hint);
}
