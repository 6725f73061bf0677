/* No library that Debian ships is as good here. jansson can't stream, and YAJL stops at the NaN
 * that Python has written into published data. json-c allows NaN, but builds the whole file in
 * memory. So this only finds where each value ends, and jansson parses those that are wanted. */
#include "env/data/json_stream.h"

#include <stdint.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16, MAX_VALUE_BYTES = 64 << 20, END = -1 };

struct HpJsonStream {
    HpStream *stream;
    GError *read_error;
    GString *value;
    uint64_t line, line_start, buffer_start; /* the last two count bytes from the file's start */
    size_t at, size;
    char buffer[BUFFER_BYTES + 1]; /* ends in a NUL */
};

/* The next byte, which stays unread. A failed read looks like the end. */
static int peek(HpJsonStream *json)
{
    if (json->at == json->size && !json->read_error) {
        gssize n = hp_stream_read(json->stream, json->buffer, BUFFER_BYTES, &json->read_error);
        json->buffer_start += json->size;
        json->at = 0;
        json->size = (size_t)MAX(n, 0);
        json->buffer[json->size] = '\0';
    }
    return json->at < json->size ? (unsigned char)json->buffer[json->at] : END;
}

static int peek_after_space(HpJsonStream *json)
{
    for (;; json->at++) {
        int c = peek(json);
        if (c == '\n') {
            json->line++;
            json->line_start = json->buffer_start + json->at + 1;
        } else if (c != ' ' && c != '\t' && c != '\r') {
            return c;
        }
    }
}

static bool fail_expecting(HpJsonStream *json, const char *what, GError **error)
{
    return hp_fail(error, HP_ERROR_INPUT, "expected %s%s", what,
                   peek(json) == END ? ", but the file ends" : "");
}

static bool accept(HpJsonStream *json, char c)
{
    bool found = peek_after_space(json) == c;
    json->at += found;
    return found;
}

static bool is_too_long(const GString *copy)
{
    return copy && copy->len > MAX_VALUE_BYTES;
}

/* Moves past bytes of the buffer. `copy` may be NULL. */
static void take(HpJsonStream *json, size_t size_bytes, GString *copy)
{
    if (copy)
        g_string_append_len(copy, json->buffer + json->at, (gssize)size_bytes);
    json->at += size_bytes;
}

/* Moves up to the next of `stops`, or a NUL, and returns it; or END once the copy is too long. */
static int take_until(HpJsonStream *json, const char *stops, GString *copy)
{
    while (peek(json) != END && !is_too_long(copy)) {
        take(json, strcspn(json->buffer + json->at, stops), copy);
        if (json->at < json->size)
            break;
    }
    return is_too_long(copy) ? END : peek(json);
}

static bool take_string(HpJsonStream *json, GString *copy, GError **error)
{
    take(json, 1, copy);
    while (take_until(json, "\"\\\n", copy) == '\\') {
        take(json, 1, copy);
        take(json, peek(json) != END, copy);
    }
    if (peek(json) != '"' && !is_too_long(copy))
        return fail_expecting(json, "a closing quote", error);
    take(json, peek(json) == '"', copy);
    return true;
}

static bool take_value(HpJsonStream *json, GString *copy, GError **error)
{
    size_t depth = 0;
    do {
        int c = peek_after_space(json);
        if (c == END || !c || (!depth && strchr(",:]}", c)))
            return fail_expecting(json, depth ? "a closing bracket" : "a value", error);
        if (c == '"') {
            if (!take_string(json, copy, error))
                return false;
        } else if (strchr(",:[]{}", c)) {
            depth += c == '[' || c == '{';
            depth -= c == ']' || c == '}';
            take(json, 1, copy);
        } else {
            take_until(json, ",:[]{}\" \t\r\n", copy);
            if (copy)
                g_string_append_c(copy, ' '); /* or "1 2" would become 12 */
        }
    } while (depth && !is_too_long(copy));
    return true;
}

bool hp_json_stream_skip(HpJsonStream *json, GError **error)
{
    return take_value(json, NULL, error);
}

json_t *hp_json_stream_read(HpJsonStream *json, GError **error)
{
    GString *text = g_string_truncate(json->value, 0);
    if (!take_value(json, text, error))
        return NULL;
    if (is_too_long(text)) {
        g_set_error(error, HP_ERROR, HP_ERROR_LIMIT, "a value has more than %d MiB",
                    MAX_VALUE_BYTES >> 20);
        return NULL;
    }
    json_error_t why;
    json_t *value =
        json_loadb(text->str, text->len, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &why);
    if (!value) {
        g_autofree char *cause = g_utf8_make_valid(why.text, -1);
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "in the value that ends here, %s", cause);
    }
    return value;
}

static bool visit_member(HpJsonStream *json, HpJsonVisit *visit, void *context, GError **error)
{
    if (peek_after_space(json) != '"')
        return fail_expecting(json, "a key", error);
    g_autoptr(json_t) key = hp_json_stream_read(json, error);
    if (!key)
        return false;
    if (!accept(json, ':'))
        return fail_expecting(json, "':'", error);
    return visit(json, json_string_value(key), context, error);
}

bool hp_json_stream_walk(HpJsonStream *json, json_type type, HpJsonVisit *visit, void *context,
                         GError **error)
{
    bool is_array = type == JSON_ARRAY;
    char closer = is_array ? ']' : '}';
    if (!accept(json, is_array ? '[' : '{'))
        return fail_expecting(json, is_array ? "an array" : "an object", error);
    if (accept(json, closer))
        return true;
    do {
        if (is_array ? !visit(json, NULL, context, error)
                     : !visit_member(json, visit, context, error))
            return false;
    } while (accept(json, ','));
    return accept(json, closer) ||
           fail_expecting(json, is_array ? "',' or ']'" : "',' or '}'", error);
}

bool hp_json_stream_walk_file(HpStream *stream, json_type type, HpJsonVisit *visit, void *context,
                              GError **error)
{
    static const char BOM[] = "\xEF\xBB\xBF";
    g_autoptr(GString) value = g_string_new(NULL);
    g_autofree HpJsonStream *json = g_new(HpJsonStream, 1);
    *json = (HpJsonStream){.stream = stream, .value = value, .line = 1};
    if (peek(json) != END && g_str_has_prefix(json->buffer, BOM))
        json->line_start = json->at = strlen(BOM);

    g_autoptr(GError) cause = NULL;
    if (hp_json_stream_walk(json, type, visit, context, &cause) && peek_after_space(json) != END)
        fail_expecting(json, "the end of the file", &cause);
    if (json->read_error) {
        g_propagate_error(error, json->read_error);
        return false;
    }
    if (!cause)
        return true;
    g_propagate_prefixed_error(error, g_steal_pointer(&cause),
                               "%s: line %" G_GUINT64_FORMAT ", column %" G_GUINT64_FORMAT ": ",
                               hp_stream_get_name(stream), json->line,
                               json->buffer_start + json->at - json->line_start + 1);
    return false;
}
