#include "chat/calls.h"

#include <math.h>
#include <string.h>

/* ---- Python's spelling of JSON. jansson's differs in its reals and escapes. ---- */

static void put_string(GString *out, const char *text)
{
    static const char plain[] = "\"\\\b\f\n\r\t", escaped[] = "\"\\bfnrt";
    g_string_append_c(out, '"');
    for (; *text; text++) {
        const char *special = strchr(plain, *text);
        if (special)
            g_string_append_printf(out, "\\%c", escaped[special - plain]);
        else if ((guchar)*text < ' ')
            g_string_append_printf(out, "\\u%04x", *text);
        else
            g_string_append_c(out, *text);
    }
    g_string_append_c(out, '"');
}

/* The fewest digits that read back as the same value. */
static void put_real(GString *out, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE], format[16];
    int decimals = -1;
    do {
        g_snprintf(format, sizeof format, "%%.%de", ++decimals);
        g_ascii_formatd(text, sizeof text, format, value);
    } while (g_ascii_strtod(text, NULL) != value);
    int exponent = (int)g_ascii_strtoll(strchr(text, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16) {
        g_snprintf(format, sizeof format, "%%.%df", MAX(decimals - exponent, 1));
        g_ascii_formatd(text, sizeof text, format, value);
    }
    g_string_append(out, text);
}

static void put_value(GString *out, json_t *value)
{
    if (json_is_object(value)) {
        g_string_append_c(out, '{');
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            g_string_append(out, at == json_object_iter(value) ? "" : ", ");
            put_string(out, json_object_iter_key(at));
            put_value(g_string_append(out, ": "), json_object_iter_value(at));
        }
        g_string_append_c(out, '}');
    } else if (json_is_array(value)) {
        g_string_append_c(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++)
            put_value(g_string_append(out, i ? ", " : ""), json_array_get(value, i));
        g_string_append_c(out, ']');
    } else if (hp_json_get_big_integer(value)) {
        g_string_append(out, hp_json_get_big_integer(value));
    } else if (json_is_string(value)) {
        put_string(out, json_string_value(value));
    } else if (json_is_real(value)) {
        put_real(out, json_real_value(value));
    } else {
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
        g_string_append(out, text);
    }
}

char *hp_json_spaced_dup(const json_t *value)
{
    GString *out = g_string_new(NULL);
    put_value(out, (json_t *)value);
    return g_string_free(out, FALSE);
}

/* ---- Replies ---- */

char *hp_call_text_dup(const json_t *call)
{
    return hp_json_spaced_dup(json_object_get(call, "function"));
}

char *hp_reply_text_dup(const json_t *message)
{
    GString *text = g_string_new(hp_json_get_string(message, "content"));
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        g_autofree char *call = hp_call_text_dup(json_array_get(calls, i));
        g_string_append_printf(text, "%s" HP_CALL_OPEN "\n%s\n" HP_CALL_CLOSE,
                               text->len ? "\n" : "", call);
    }
    return g_string_free(text, FALSE);
}

/* The call that starts just after an opening tag, and where its closing tag ends. The JSON is read
 * first, since a string in it may spell that tag. */
static json_t *call_parse(const char *text, const char **end)
{
    g_autoptr(json_t) call = hp_json_parse_leading(text, HP_JSON_EXACT, &text);
    const char *name = hp_json_get_string(call, "name");
    json_t *arguments = json_object_get(call, "arguments");
    if (!name || !*name || (arguments && !json_is_object(arguments)))
        return NULL;
    text += strspn(text, " \t\r\n");
    if (strncmp(text, HP_CALL_CLOSE, strlen(HP_CALL_CLOSE)) != 0)
        return NULL;
    *end = text + strlen(HP_CALL_CLOSE);
    return json_pack("{s:s, s:{s:s, s:o}}", "type", "function", "function", "name", name,
                     "arguments", arguments ? json_incref(arguments) : json_object());
}

/* Adds the calls to a list, and returns the rest of the text. */
static char *content_dup(const char *text, json_t *calls)
{
    GString *content = g_string_new(NULL);
    for (const char *tag = NULL; (tag = strstr(text, HP_CALL_OPEN));) {
        const char *end = tag + strlen(HP_CALL_OPEN);
        json_t *call = call_parse(end, &end);
        g_string_append_len(content, text, (call ? tag : end) - text);
        json_array_append_new(calls, call);
        text = end;
    }
    return g_string_free(g_string_append(content, text), FALSE);
}

json_t *hp_reply_parse(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autoptr(json_t) calls = json_array(), around = json_array();
    g_autofree char *content = content_dup(valid, calls);
    /* What stood around a call may join into another, which a second reading would carry out. */
    if (json_array_size(calls) > 0)
        g_free(content_dup(content, around));
    bool is_nested = json_array_size(around) > 0;
    json_t *message = hp_json_message_new("assistant", g_strstrip(is_nested ? valid : content));
    if (json_array_size(calls) > 0 && !is_nested)
        json_object_set(message, "tool_calls", calls);
    return message;
}

char *hp_reply_canonical_dup(const char *text)
{
    g_autoptr(json_t) message = hp_reply_parse(text);
    return hp_reply_text_dup(message);
}
