#include "base/key.h"

#include "base/spelling.h"

/* Counts *index down past the keys before the one that is wanted. */
static bool find_nth(const HpKey *table, size_t offset, size_t *index, HpKey *key)
{
    for (const HpKey *row = table; row && (row->name || row->included); row++) {
        if (row->included) {
            if (find_nth(row->included, offset + row->offset, index, key))
                return true;
        } else if ((*index)-- == 0) {
            *key = *row;
            key->offset += offset;
            return true;
        }
    }
    return false;
}

bool hp_keys_at(const HpKey *table, size_t index, HpKey *key)
{
    return find_nth(table, 0, &index, key);
}

const char *hp_key_choice(const HpKey *key, size_t index)
{
    if (key->choices)
        return index < g_strv_length((char **)key->choices) ? key->choices[index] : NULL;
    return key->choice ? key->choice(index) : NULL;
}

static char *choices_dup(const HpKey *key)
{
    GString *text = g_string_new(hp_key_choice(key, 0));
    for (size_t i = 1; hp_key_choice(key, i); i++)
        g_string_append_printf(text, "%s%s", hp_key_choice(key, i + 1) ? ", " : " or ",
                               hp_key_choice(key, i));
    return g_string_free(text, FALSE);
}

char *hp_key_values_dup(const HpKey *key)
{
    switch (key->type) {
    case HP_KEY_COUNT:
        return g_strdup_printf("a whole number from %.0f to %.0f", key->min, key->max);
    case HP_KEY_REAL:
        return g_strdup_printf("a number from %.10g to %.10g", key->min, key->max);
    case HP_KEY_SWITCH:
        return g_strdup("true or false");
    default:
        return hp_key_choice(key, 0) ? choices_dup(key) : NULL;
    }
}

static bool read_text(const HpKey *key, const char *text, const char **field)
{
    *field = g_intern_string(text);
    for (size_t i = 0; hp_key_choice(key, i); i++)
        if (g_str_equal(text, hp_key_choice(key, i)))
            return true;
    return !hp_key_choice(key, 0);
}

static bool read_count(const HpKey *key, const char *text, size_t *field)
{
    guint64 count = 0;
    bool read =
        g_ascii_string_to_unsigned(text, 10, (guint64)key->min, (guint64)key->max, &count, NULL);
    *field = count;
    return read;
}

static bool read_real(const HpKey *key, const char *text, double *field)
{
    char *end = NULL;
    *field = g_ascii_strtod(text, &end);
    return end != text && !*end && *field >= key->min && *field <= key->max;
}

static bool read_switch(const char *text, bool *field)
{
    *field = g_ascii_strcasecmp(text, "true") == 0;
    return *field || g_ascii_strcasecmp(text, "false") == 0;
}

static bool read_value(const HpKey *key, const char *text, void *field)
{
    switch (key->type) {
    case HP_KEY_COUNT:
        return read_count(key, text, field);
    case HP_KEY_REAL:
        return read_real(key, text, field);
    case HP_KEY_SWITCH:
        return read_switch(text, field);
    default:
        return read_text(key, text, field);
    }
}

bool hp_key_set(const HpKey *key, const char *text, void *settings, GError **error)
{
    if (!text || !*text)
        return hp_fail(error, HP_ERROR_USAGE, "%s has no value", key->name);
    if (!g_utf8_validate(text, -1, NULL))
        return hp_fail(error, HP_ERROR_USAGE, "the value of %s is not UTF-8", key->name);
    if (read_value(key, text, (char *)settings + key->offset))
        return true;
    HpSpelling spelling = {.word = text};
    for (size_t i = 0; hp_key_choice(key, i); i++)
        hp_spelling_offer(&spelling, hp_key_choice(key, i));
    g_autofree char *values = hp_key_values_dup(key);
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "");
    return hp_fail(error, HP_ERROR_USAGE, "%s must be %s, not \"%.80s\"%s", key->name, values, text,
                   hint);
}

char *hp_key_get_dup(const HpKey *key, const void *settings)
{
    const void *field = (const char *)settings + key->offset;
    switch (key->type) {
    case HP_KEY_COUNT:
        return g_strdup_printf("%zu", *(const size_t *)field);
    case HP_KEY_REAL:
        return g_strdup_printf("%.15g", *(const double *)field);
    case HP_KEY_SWITCH:
        return g_strdup(*(const bool *)field ? "true" : "false");
    default:
        return g_strdup(*(const char *const *)field);
    }
}

char *hp_key_respell_dup(const HpKey *key, const char *text, GError **error)
{
    union {
        size_t count;
        double real;
        bool is_on;
        const char *text;
    } field = {0};
    HpKey alone = *key;
    alone.offset = 0;
    return hp_key_set(&alone, text, &field, error) ? hp_key_get_dup(&alone, &field) : NULL;
}
