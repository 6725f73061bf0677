#include "chat/syntax/notation.h"

#include "chat/calls.h"

#include <string.h>

const HpStringNotation hp_json_string_notation = {"\"", "\"", .escaping = HP_ESCAPE_JSON};
const HpObjectNotation hp_json_object_notation = {"{", ": ", "", ", ", .close = "}"};
const HpNotation hp_json_notation = {
    "true", "false",           "null",           &hp_json_string_notation, &hp_json_object_notation,
    ", ",   &hp_json_notation, &hp_json_notation};

/* ---- Keys ---- */

bool hp_notation_allows_in_key(const HpObjectNotation *object, char byte, bool is_first)
{
    return (guchar)byte >= ' ' && !(is_first && byte == ' ') && !strchr(object->not_in_key, byte);
}

bool hp_notation_allows_key(const HpObjectNotation *object, const char *key)
{
    const char *at = key;
    while (hp_notation_allows_in_key(object, *at, at == key))
        at++;
    return at > key && !*at;
}

static int by_lower_case(const void *a, const void *b)
{
    g_autofree char *left = g_utf8_strdown(*(char *const *)a, -1);
    g_autofree char *right = g_utf8_strdown(*(char *const *)b, -1);
    return strcmp(left, right);
}

GPtrArray *hp_notation_keys_new(const HpNotation *notation, const json_t *object)
{
    GPtrArray *keys = g_ptr_array_new();
    json_t *members = (json_t *)object;
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at))
        g_ptr_array_add(keys, (void *)json_object_iter_key(at));
    if (notation->object->is_sorted)
        g_ptr_array_sort(keys, by_lower_case);
    return keys;
}

/* ---- Writing ---- */

static void put_json(GString *out, const json_t *value)
{
    g_autofree char *text = hp_json_spaced_dup(value);
    g_string_append(out, text);
}

static bool is_printable_in_python(gunichar code)
{
    return code == ' ' || (g_unichar_isprint(code) && !g_unichar_isspace(code) &&
                           g_unichar_type(code) != G_UNICODE_PRIVATE_USE);
}

static void put_python_string(GString *out, const char *text, bool is_repr)
{
    char quote = is_repr && strchr(text, '\'') && !strchr(text, '"') ? '"' : '\'';
    g_string_append_c(out, quote);
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar code = g_utf8_get_char(text);
        if (*text == quote || *text == '\\')
            g_string_append_printf(out, "\\%c", *text);
        else if (code == '\n' || code == '\r' || (code == '\t' && is_repr))
            g_string_append(out, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
        else if (!is_repr || is_printable_in_python(code))
            g_string_append_unichar(out, code);
        else if (code <= 0xFF)
            g_string_append_printf(out, "\\x%02x", code);
        else
            g_string_append_printf(out, code <= 0xFFFF ? "\\u%04x" : "\\U%08x", code);
    }
    g_string_append_c(out, quote);
}

static void put_string(GString *out, const HpStringNotation *string, const json_t *value)
{
    const char *text = json_string_value(value);
    if (string->escaping == HP_ESCAPE_JSON)
        put_json(out, value);
    else if (string->escaping != HP_ESCAPE_NONE)
        put_python_string(out, text, string->escaping == HP_ESCAPE_REPR);
    else if (string->open)
        g_string_append_printf(out, "%s%s%s", string->open, text, string->close);
    else
        g_string_append(out, text);
}

char *hp_notation_key_dup(const HpNotation *notation, const char *key)
{
    const HpObjectNotation *object = notation->object;
    if (object->key_close)
        return g_strdup_printf("%s%s%c", object->key_open, key, object->key_close);
    g_autoptr(json_t) string = json_string(key);
    return hp_notation_text_dup(notation->member, string);
}

static void put_value(GString *out, const HpNotation *notation, const json_t *value);

static void put_object(GString *out, const HpNotation *notation, const json_t *value)
{
    const HpObjectNotation *object = notation->object;
    g_autoptr(GPtrArray) keys = hp_notation_keys_new(notation, value);
    g_string_append(out, object->open);
    for (guint i = 0; i < keys->len; i++) {
        g_autofree char *key = hp_notation_key_dup(notation, keys->pdata[i]);
        g_string_append_printf(out, "%s%s%s", i ? object->comma : "", key, object->colon);
        put_value(out, notation->member, json_object_get(value, keys->pdata[i]));
        g_string_append(out, object->after_value);
    }
    g_string_append(out, object->close);
}

static void put_value(GString *out, const HpNotation *notation, const json_t *value)
{
    if (json_is_object(value)) {
        put_object(out, notation, value);
    } else if (json_is_array(value)) {
        g_string_append_c(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++)
            put_value(g_string_append(out, i ? notation->array_comma : ""), notation->item,
                      json_array_get(value, i));
        g_string_append_c(out, ']');
    } else if (json_is_number(value) || hp_json_get_big_integer(value)) {
        put_json(out, value);
    } else if (json_is_string(value)) {
        put_string(out, notation->string, value);
    } else if (json_is_boolean(value)) {
        g_string_append(out, json_is_true(value) ? notation->true_word : notation->false_word);
    } else {
        g_string_append(out, notation->null_word);
    }
}

char *hp_notation_text_dup(const HpNotation *notation, const json_t *value)
{
    GString *out = g_string_new(NULL);
    put_value(out, notation, value);
    return g_string_free(out, FALSE);
}
