/* Python's str(), repr() and json.dumps(). */
#include "chat/jinja/print.h"

#include "chat/calls.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { STEPS_PER_PRINTF = 10, STEPS_PER_FLOAT = 1500 };

static void append_number(Context *cx, Value *text, Value number)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (number.kind == V_BIG_INT) {
        text_append(cx, text, string_value(number.bytes, number.size, number.mark));
        return;
    }
    spend(cx, STEPS_PER_PRINTF);
    if (number.kind == V_INT) {
        snprintf(digits, sizeof digits, "%" PRId64, number.integer);
    } else if (!isfinite(number.real)) {
        g_strlcpy(digits, isnan(number.real) ? "nan" : number.real < 0 ? "-inf" : "inf", 8);
    } else {
        g_autoptr(json_t) real = json_real(number.real);
        g_autofree char *spelt = hp_json_spaced_dup(real);
        g_strlcpy(digits, spelt, sizeof digits);
    }
    /* The shortest spelling is found by trying each length. */
    if (number.kind == V_FLOAT)
        spend(cx, STEPS_PER_FLOAT * strlen(digits) / 17);
    text_append(cx, text, string_value(digits, strlen(digits), number.mark));
}

static void append_code(Context *cx, Value *text, char letter, int n_digits, gunichar code)
{
    char escape[16];
    spend(cx, STEPS_PER_PRINTF);
    snprintf(escape, sizeof escape, "\\%c%0*x", letter, n_digits, code);
    text_append_plain(cx, text, escape);
}

/* ---- repr ---- */

static bool is_printable(gunichar c)
{
    if (c < 0x80)
        return c >= ' ' && c != 0x7F;
    return g_unichar_isprint(c) && !char_is_space(c) && g_unichar_type(c) != G_UNICODE_PRIVATE_USE;
}

static void append_string_repr(Context *cx, Value *text, Value string)
{
    spend_on_scan(cx, 2 * (size_t)string.size);
    bool is_doubled =
        memchr(string.bytes, '\'', string.size) && !memchr(string.bytes, '"', string.size);
    const char *quote = is_doubled ? "\"" : "'";
    text_append_plain(cx, text, quote);
    size_t copied = 0;
    for (size_t at = 0; at < string.size; at = text_next(string, at)) {
        gunichar c = text_char_at(string, at);
        if (is_printable(c) && c != '\\' && c != (gunichar)*quote)
            continue;
        text_append(cx, text, text_slice(string, copied, at));
        copied = text_next(string, at);
        if (c == '\\' || c == '\'')
            text_append_plain(cx, text, c == '\\' ? "\\\\" : "\\'");
        else if (c == '\n' || c == '\r' || c == '\t')
            text_append_plain(cx, text, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (c <= 0xFF)
            append_code(cx, text, 'x', 2, c);
        else
            append_code(cx, text, c <= 0xFFFF ? 'u' : 'U', c <= 0xFFFF ? 4 : 8, c);
    }
    text_append(cx, text, text_slice(string, copied, string.size));
    text_append_plain(cx, text, quote);
}

static void append_list_repr(Context *cx, Value *text, Value list)
{
    text_append_plain(cx, text, list.kind == V_LIST ? "[" : "(");
    for (size_t i = 0; i < list.size; i++) {
        text_append_plain(cx, text, i ? ", " : "");
        text_append_repr(cx, text, list_get(cx, list, i));
    }
    text_append_plain(cx, text, list.kind == V_LIST ? "]" : list.size == 1 ? ",)" : ")");
}

static void append_dict_repr(Context *cx, Value *text, Value dict)
{
    dict = dict_unpack(cx, dict);
    text_append_plain(cx, text, "{");
    for (size_t i = 0; i < 2 * (size_t)dict.size; i++) {
        text_append_plain(cx, text, i % 2 ? ": " : i ? ", " : "");
        text_append_repr(cx, text, dict.items[i]);
    }
    text_append_plain(cx, text, "}");
}

void text_append_repr(Context *cx, Value *text, Value value)
{
    descend(cx);
    switch (value.kind) {
    case V_UNDEFINED:
        text_append_plain(cx, text, "Undefined");
        break;
    case V_NONE:
        text_append_plain(cx, text, "None");
        break;
    case V_BOOL:
        text_append_plain(cx, text, value.integer ? "True" : "False");
        break;
    case V_INT:
    case V_FLOAT:
    case V_BIG_INT:
        append_number(cx, text, value);
        break;
    case V_STRING:
        text_append_plain(cx, text, value.flags & IS_MARKUP ? "Markup(" : "");
        append_string_repr(cx, text, value);
        text_append_plain(cx, text, value.flags & IS_MARKUP ? ")" : "");
        break;
    case V_LIST:
    case V_TUPLE:
        append_list_repr(cx, text, value);
        break;
    case V_DICT:
        append_dict_repr(cx, text, value);
        break;
    default: /* Python would name its own classes, or give an address */
        fail_unsupported(cx, "printing %s is not supported", value_type_name(value));
    }
    ascend(cx);
}

Value value_to_string(Context *cx, Value value)
{
    if (value.kind == V_STRING)
        return value;
    Value text = EMPTY_STRING;
    if (value.kind != V_UNDEFINED)
        text_append_repr(cx, &text, value);
    return text;
}

/* ---- JSON ---- */

typedef struct {
    Context *cx;
    const JsonStyle *style;
    Value text;
    int level;
} JsonWriter;

static void write_text(JsonWriter *writer, const char *text)
{
    text_append_plain(writer->cx, &writer->text, text);
}

static void write_escape(JsonWriter *writer, gunichar c)
{
    static const char *const escapes[128] = {
        ['"'] = "\\\"", ['\\'] = "\\\\", ['\b'] = "\\b", ['\f'] = "\\f",
        ['\n'] = "\\n", ['\r'] = "\\r",  ['\t'] = "\\t"};
    if (c < G_N_ELEMENTS(escapes) && escapes[c]) {
        write_text(writer, escapes[c]);
    } else if (c <= 0xFFFF) {
        append_code(writer->cx, &writer->text, 'u', 4, c);
    } else {
        append_code(writer->cx, &writer->text, 'u', 4, 0xD800 + ((c - 0x10000) >> 10));
        append_code(writer->cx, &writer->text, 'u', 4, 0xDC00 + (c & 0x3FF));
    }
}

static void write_string(JsonWriter *writer, Value string)
{
    spend_on_scan(writer->cx, string.size);
    write_text(writer, "\"");
    guchar highest = writer->style->ensures_ascii ? '~' : 0xFF;
    size_t copied = 0;
    for (size_t at = 0; at < string.size;) {
        guchar byte = string.bytes[at];
        if (byte >= ' ' && byte <= highest && byte != '"' && byte != '\\') {
            at++;
            continue;
        }
        text_append(writer->cx, &writer->text, text_slice(string, copied, at));
        write_escape(writer, text_char_at(string, at));
        at = copied = text_next(string, at);
    }
    text_append(writer->cx, &writer->text, text_slice(string, copied, string.size));
    write_text(writer, "\"");
}

static void write_line_break(JsonWriter *writer)
{
    if (writer->style->indent.kind != V_STRING)
        return;
    write_text(writer, "\n");
    text_append_repeated(writer->cx, &writer->text, writer->style->indent, writer->level);
}

static void write_value(JsonWriter *writer, Value value);

static void write_key(JsonWriter *writer, Value key)
{
    if (key.kind < V_NONE || key.kind > V_STRING)
        fail(writer->cx, "%s can't be a key in JSON", value_type_name(key));
    const char *quote = key.kind == V_STRING ? "" : "\"";
    write_text(writer, quote);
    write_value(writer, key);
    write_text(writer, quote);
    text_append(writer->cx, &writer->text, writer->style->key_separator);
}

static Value sorted_by_key(Context *cx, Value dict)
{
    Value pairs = list_sort(cx, dict_list(cx, dict, PAIRS), dict_list(cx, dict, KEYS), false);
    Value items = EMPTY_LIST;
    for (size_t i = 0; i < pairs.size; i++)
        list_extend(cx, &items, pairs.items[i]);
    return (Value){V_DICT, .size = dict.size, .items = items.items};
}

static void write_collection(JsonWriter *writer, Value value)
{
    Context *cx = writer->cx;
    bool is_dict = value.kind == V_DICT;
    if (is_dict)
        value = writer->style->sorts_keys ? sorted_by_key(cx, value) : dict_unpack(cx, value);
    write_text(writer, is_dict ? "{" : "[");
    writer->level++;
    for (size_t i = 0; i < value.size; i++) {
        if (i)
            text_append(cx, &writer->text, writer->style->item_separator);
        write_line_break(writer);
        if (is_dict)
            write_key(writer, value.items[2 * i]);
        write_value(writer, is_dict ? value.items[2 * i + 1] : list_get(cx, value, i));
    }
    writer->level--;
    if (value.size)
        write_line_break(writer);
    write_text(writer, is_dict ? "}" : "]");
}

static void write_value(JsonWriter *writer, Value value)
{
    descend(writer->cx);
    if (value.kind == V_STRING) {
        write_string(writer, value);
    } else if (value.kind == V_DICT || value.kind == V_LIST || value.kind == V_TUPLE) {
        write_collection(writer, value);
    } else if (value.kind == V_NONE) {
        write_text(writer, "null");
    } else if (value.kind == V_BOOL) {
        write_text(writer, value.integer ? "true" : "false");
    } else if (value.kind == V_FLOAT && !isfinite(value.real)) {
        write_text(writer, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    } else if (is_number(value) || value.kind == V_BIG_INT) {
        append_number(writer->cx, &writer->text, value);
    } else {
        value_fail_type(writer->cx, value, "something that JSON can hold");
    }
    ascend(writer->cx);
}

Value value_to_json(Context *cx, Value value, const JsonStyle *style)
{
    JsonWriter writer = {cx, style, EMPTY_STRING, 0};
    write_value(&writer, value);
    return writer.text;
}
