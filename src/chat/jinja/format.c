/* Python's three formatters: the % operator, str.format and strftime. */
#include "chat/jinja/print.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

enum { MAX_PRECISION = 100, MAX_FLOAT_DIGITS = 320, STEPS_PER_FIELD = 20 };

typedef struct {
    bool is_left_aligned, has_zeros;
    char sign;                /* before a number that is not negative: '+', ' ' or none */
    int64_t width, precision; /* -1 if left out */
    char type;
} Field;

typedef struct {
    Value text;
    size_t at;
} Reader;

static char peek(const Reader *reader)
{
    return reader->at < reader->text.size ? reader->text.bytes[reader->at] : '\0';
}

static bool skip(Reader *reader, char wanted)
{
    bool is_there = peek(reader) == wanted;
    reader->at += is_there;
    return is_there;
}

static Value read_until(Context *cx, Reader *reader, const char *stops)
{
    size_t start = reader->at;
    while (reader->at < reader->text.size && !(peek(reader) && strchr(stops, peek(reader))))
        reader->at++;
    spend(cx, reader->at - start);
    return text_slice(reader->text, start, reader->at);
}

static int64_t read_count(Reader *reader)
{
    int64_t count = -1;
    for (; g_ascii_isdigit(peek(reader)) && count < MAX_VALUE_SIZE; reader->at++)
        count = 10 * MAX(count, 0) + (peek(reader) - '0');
    return count;
}

/* ---- One field ---- */

static Value spell_number(Context *cx, Value number, const Field *field)
{
    char digits[MAX_FLOAT_DIGITS + MAX_PRECISION], format[16];
    if (!is_number(number))
        value_fail_type(cx, number, "a number");
    if (field->precision > MAX_PRECISION)
        fail_limit(cx, "a format asks for more than %d digits", MAX_PRECISION);
    if (strchr("feEgG", field->type)) {
        snprintf(format, sizeof format, "%%.%d%c", field->precision < 0 ? 6 : (int)field->precision,
                 field->type);
        g_ascii_formatd(digits, sizeof digits, format, real_of(number));
    } else if (number.kind == V_FLOAT && field->type == 'd' && isfinite(number.real)) {
        g_ascii_formatd(digits, sizeof digits, "%.0f", trunc(number.real) + 0.0);
    } else {
        int64_t integer = value_need_int(cx, number);
        snprintf(digits, sizeof digits,
                 field->type == 'd'   ? "%s%.*" PRIu64
                 : field->type == 'o' ? "%s%.*" PRIo64
                 : field->type == 'x' ? "%s%.*" PRIx64
                                      : "%s%.*" PRIX64,
                 integer < 0 ? "-" : "", (int)MAX(field->precision, 1),
                 integer < 0 ? -(uint64_t)integer : (uint64_t)integer);
    }
    spend(cx, 4 * strlen(digits));
    Value text = EMPTY_STRING;
    if (field->sign && digits[0] != '-')
        text_append_char(cx, &text, field->sign, PLAIN);
    text_append(cx, &text, string_value(digits, strlen(digits), number.mark));
    return text;
}

static void append_field(Context *cx, Value *result, Value value, const Field *field)
{
    spend(cx, STEPS_PER_FIELD);
    bool is_text = field->type == 's' || field->type == 'r';
    Value text = EMPTY_STRING;
    if (field->type == 'r')
        text_append_repr(cx, &text, value);
    else
        text = is_text ? value_to_string(cx, value) : spell_number(cx, value, field);
    if (is_text && field->precision >= 0) {
        int64_t end = text_offset(cx, text, field->precision);
        text = text_slice(text, 0, MIN(end, text.size));
    }
    int64_t n_missing = field->width > 0 ? field->width - (int64_t)text_length(cx, text) : 0;
    bool has_zeros = field->has_zeros && !is_text && !field->is_left_aligned;
    if (has_zeros && strchr("+- ", text.bytes[0])) {
        text_append(cx, result, text_slice(text, 0, 1));
        text = text_slice(text, 1, text.size);
    }
    Value padding = string_value(has_zeros ? "0" : " ", 1, has_zeros ? value.mark : PLAIN);
    text_append_repeated(cx, result, padding, field->is_left_aligned ? 0 : n_missing);
    text_append(cx, result, text);
    text_append_repeated(cx, result, padding, field->is_left_aligned ? n_missing : 0);
}

/* ---- The % operator ---- */

static Field read_percent_field(Context *cx, Reader *reader)
{
    Field field = {0};
    for (char flag; (flag = peek(reader)) && strchr("-0+ ", flag); reader->at++) {
        spend(cx, 1);
        field.is_left_aligned |= flag == '-';
        field.has_zeros |= flag == '0';
        if (flag == '+' || (flag == ' ' && !field.sign))
            field.sign = flag;
    }
    field.width = read_count(reader);
    field.precision = -1;
    if (skip(reader, '.')) {
        int64_t count = read_count(reader);
        field.precision = MAX(count, 0);
    }
    field.type = peek(reader) == 'i' ? 'd' : peek(reader);
    if (!field.type)
        fail(cx, "a format ends inside a field");
    if (!strchr("srdoxXfeEgG", field.type))
        fail_unsupported(cx, "the format '%%%c' is not supported", field.type);
    reader->at++;
    return field;
}

static Value read_named_value(Context *cx, Reader *reader, Value dict)
{
    Value name = read_until(cx, reader, ")");
    if (dict.kind != V_DICT)
        value_fail_type(cx, dict, "a dict");
    Value value = dict_find(cx, dict, name);
    if (!skip(reader, ')') || value.kind == V_UNSET)
        fail(cx, "a format has no value for '%.*s'", QUOTED(name));
    return value;
}

Value format_percent(Context *cx, Value format, Value values)
{
    if (format.flags & IS_MARKUP)
        fail_unsupported(cx, "a format that is marked safe is not supported");
    spend_on_scan(cx, format.size);
    Reader reader = {format, 0};
    Value result = EMPTY_STRING;
    size_t n_used = 0, n_values = values.kind == V_TUPLE ? values.size : 1;
    for (;;) {
        text_append(cx, &result, read_until(cx, &reader, "%"));
        if (!skip(&reader, '%'))
            break;
        if (skip(&reader, '%')) {
            text_append(cx, &result, text_slice(format, reader.at - 1, reader.at));
            continue;
        }
        Value value;
        if (skip(&reader, '('))
            value = read_named_value(cx, &reader, values);
        else if (n_used++ < n_values)
            value = values.kind == V_TUPLE ? list_get(cx, values, n_used - 1) : values;
        else
            fail(cx, "a format has more fields than values");
        Field field = read_percent_field(cx, &reader);
        append_field(cx, &result, value, &field);
    }
    /* Python takes anything that can be indexed for a dict of names, which may go unused. */
    bool may_go_unused = values.kind == V_DICT || values.kind == V_LIST || values.kind == V_RANGE ||
                         values.kind == V_UNDEFINED;
    if (n_used < n_values && !may_go_unused)
        fail(cx, "a format has fewer fields than values");
    return result;
}

/* ---- str.format ---- */

static Field read_brace_field(Context *cx, Reader *reader, Value value)
{
    Field field = {.is_left_aligned = true, .width = -1, .precision = -1, .type = 's'};
    bool is_converted = skip(reader, '!');
    if (is_converted && !skip(reader, 's') && skip(reader, 'r'))
        field.type = 'r';
    if (skip(reader, ':')) {
        bool is_numeric = is_number(value) && !is_converted;
        field.is_left_aligned = skip(reader, '<') || (!skip(reader, '>') && !is_numeric);
        field.has_zeros = is_numeric && skip(reader, '0');
        field.width = read_count(reader);
        field.precision = skip(reader, '.') ? read_count(reader) : -1;
        if (is_numeric && peek(reader) && strchr("doxXfeEgG", peek(reader)))
            field.type = reader->text.bytes[reader->at++];
        else if (is_numeric && is_int(value))
            field.type = 'd';
        else if (value.kind != V_STRING && !is_converted)
            fail_unsupported(cx, "this format of %s is not supported", value_type_name(value));
    }
    if (!skip(reader, '}'))
        fail_unsupported(cx, "the format '%.*s' is not supported", QUOTED(reader->text));
    return field;
}

static Value read_brace_value(Context *cx, Reader *reader, Value positional, Value named,
                              int64_t *n_used)
{
    int64_t index = read_count(reader);
    Value name = index < 0 ? read_until(cx, reader, "}!:.[") : EMPTY_STRING, value = UNSET;
    if (index < 0 && !name.size)
        index = (*n_used)++;
    if (name.size)
        value = dict_find(cx, named, name);
    else if (index < positional.size)
        value = list_get(cx, positional, index);
    if (value.kind == V_UNSET)
        fail(cx, "a field of the format '%.*s' has no value", QUOTED(reader->text));
    return value;
}

Value format_braces(Context *cx, Value format, Value positional, Value named)
{
    if (format.flags & IS_MARKUP)
        fail_unsupported(cx, "a format that is marked safe is not supported");
    spend_on_scan(cx, format.size);
    Reader reader = {format, 0};
    Value result = EMPTY_STRING;
    for (int64_t n_used = 0;;) {
        text_append(cx, &result, read_until(cx, &reader, "{}"));
        char brace = peek(&reader);
        if (!brace)
            return result;
        reader.at++;
        if (skip(&reader, brace)) {
            text_append(cx, &result, text_slice(format, reader.at - 1, reader.at));
        } else if (brace == '{') {
            Value value = read_brace_value(cx, &reader, positional, named, &n_used);
            Field field = read_brace_field(cx, &reader, value);
            append_field(cx, &result, value, &field);
        } else {
            fail(cx, "a format has a single '}'");
        }
    }
}

/* ---- strftime ---- */

/* The day that Llama 3's templates fall back on, at midnight. `directive` is like %d or %-d. */
static void spell_time(char *spelt, size_t size_bytes, const char *directive)
{
    static const struct tm moment = {
        .tm_year = 2024 - 1900, .tm_mon = 6, .tm_mday = 26, .tm_wday = 5, .tm_yday = 207};
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    spelt[strftime_l(spelt, size_bytes, directive, &moment, c_locale)] = '\0';
    freelocale(c_locale);
}

Value format_time(Context *cx, Value format)
{
    Reader reader = {format, 0};
    Value result = EMPTY_STRING;
    for (;;) {
        text_append(cx, &result, read_until(cx, &reader, "%"));
        size_t start = reader.at;
        if (!skip(&reader, '%'))
            return result;
        spend(cx, STEPS_PER_FIELD);
        skip(&reader, '-');
        char letter = peek(&reader), directive[4] = "", spelt[64] = "";
        if (!letter || !strchr("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%fzZ", letter))
            fail_unsupported(cx, "the time format '%.*s' is not supported", QUOTED(format));
        memcpy(directive, format.bytes + start, ++reader.at - start);
        if (letter == 'f')
            g_strlcpy(spelt, "000000", sizeof spelt);
        else if (letter != 'z' && letter != 'Z') /* Python's now() has no zone */
            spell_time(spelt, sizeof spelt, directive);
        Mark mark = text_mark_at(format, reader.at - 1);
        text_append(cx, &result, string_value(spelt, strlen(spelt), mark));
    }
}
