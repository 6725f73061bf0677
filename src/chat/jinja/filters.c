/* The filters of strings, numbers and single values. */
#include "chat/jinja/operators.h"

#include <errno.h>
#include <math.h>

#define FILTER(name)                                                                               \
    static Value filter_##name(G_GNUC_UNUSED Context *cx, Value self,                              \
                               G_GNUC_UNUSED const Arguments *args)

FILTER(default)
{
    bool is_missing = self.kind == V_UNDEFINED || (flag_argument(args, 1) && !value_is_true(self));
    return is_missing ? argument_or(args, 0, EMPTY_STRING) : self;
}

FILTER(length)
{
    return int_value((int64_t)value_length(cx, self), PLAIN);
}

/* ---- Strings ---- */

FILTER(string)
{
    return value_to_string(cx, self);
}

FILTER(safe)
{
    Value text = value_to_string(cx, self);
    text.flags |= IS_MARKUP;
    return text;
}

FILTER(escape)
{
    return text_escape(cx, value_to_string(cx, self));
}

FILTER(trim)
{
    return text_strip(cx, value_to_string(cx, self), argument(args, 0), BOTH);
}

FILTER(lower)
{
    return text_change_case(cx, value_to_string(cx, self), LOWER);
}

FILTER(upper)
{
    return text_change_case(cx, value_to_string(cx, self), UPPER);
}

FILTER(capitalize)
{
    return text_change_case(cx, value_to_string(cx, self), CAPITALIZED);
}

FILTER(title)
{
    Value text = text_change_case(cx, value_to_string(cx, self), JINJA_TITLE);
    text.flags &= ~IS_MARKUP;
    return text;
}

FILTER(replace)
{
    return text_replace(cx, value_to_string(cx, self), value_to_string(cx, argument(args, 0)),
                        value_to_string(cx, argument(args, 1)), int_argument(cx, args, 2, -1));
}

FILTER(format)
{
    if (args->positional.size && args->named.size)
        fail(cx, "'format' can't take both positional and named arguments");
    Value values = args->positional;
    values.kind = V_TUPLE;
    return format_percent(cx, value_to_string(cx, self), args->named.size ? args->named : values);
}

/* A width is a number of spaces, or the indentation itself. */
static Value indentation(Context *cx, Value width)
{
    if (width.kind == V_STRING)
        return width;
    Value spaces = EMPTY_STRING;
    text_append_repeated(cx, &spaces, string_value(" ", 1, PLAIN), value_need_int(cx, width));
    return spaces;
}

FILTER(indent)
{
    Value indent = indentation(cx, argument_or(args, 0, int_value(4, PLAIN)));
    Value text = value_need_string(cx, self), result = EMPTY_STRING;
    text_append_plain(cx, &text, "\n");
    Value lines = text_split_lines(cx, text, false);
    for (size_t i = 0; i < lines.size; i++) {
        text_append_plain(cx, &result, i ? "\n" : "");
        if (i ? lines.items[i].size || flag_argument(args, 2) : flag_argument(args, 1))
            text_append(cx, &result, indent);
        text_append(cx, &result, lines.items[i]);
    }
    result.flags |= self.flags & IS_MARKUP;
    return result;
}

FILTER(tojson)
{
    Value indent = argument(args, 1), separators = argument(args, 2);
    JsonStyle style = {
        .ensures_ascii = flag_argument(args, 0),
        .sorts_keys = flag_argument(args, 3),
        .indent = is_given(indent) ? text_as_plain(indentation(cx, indent)) : UNSET,
        .item_separator = string_value(", ", is_given(indent) ? 1 : 2, PLAIN),
        .key_separator = string_value(": ", 2, PLAIN),
    };
    if (is_given(separators)) {
        separators = list_from(cx, separators);
        if (separators.size != 2)
            fail(cx, "'tojson' takes two separators");
        style.item_separator = text_as_plain(value_need_string(cx, list_get(cx, separators, 0)));
        style.key_separator = text_as_plain(value_need_string(cx, list_get(cx, separators, 1)));
    }
    return value_to_json(cx, self, &style);
}

/* ---- Numbers ---- */

/* A string as Python's int() and float() see it: stripped, and without an _ between digits. */
static Value numeral(Context *cx, Value string)
{
    Value text = text_strip(cx, string, UNSET, BOTH), result = EMPTY_STRING;
    for (size_t at = 0; at < text.size; at = text_next(text, at)) {
        gunichar c = text_char_at(text, at);
        bool is_grouping = c == '_' && at > 0 && at + 1 < text.size &&
                           g_ascii_isdigit(text.bytes[at - 1]) &&
                           g_ascii_isdigit(text.bytes[at + 1]);
        if (!is_grouping)
            text_append_char(cx, &result,
                             g_unichar_isdigit(c) ? (gunichar)('0' + g_unichar_digit_value(c)) : c,
                             PLAIN);
    }
    return result;
}

/* UNSET if it is no number. */
static Value to_float(Context *cx, Value value)
{
    if (value.kind == V_UNDEFINED)
        value_fail_type(cx, value, "a number");
    if (is_number(value))
        return float_value(real_of(value));
    if (value.kind != V_STRING && value.kind != V_BIG_INT)
        return UNSET;
    Value text = numeral(cx, value_to_string(cx, value));
    char *end;
    double real = g_ascii_strtod(text.bytes, &end);
    bool is_whole = text.size && end == text.bytes + text.size && !strpbrk(text.bytes, "xX(");
    return is_whole ? float_value(real) : UNSET;
}

static Value truncated(Context *cx, double real)
{
    if (!(fabs(real) < 0x1p63))
        fail_unsupported(cx, "computing with an integer past 64 bits is not supported");
    return int_value((int64_t)real, PLAIN);
}

FILTER(float)
{
    Value real = to_float(cx, self);
    return real.kind == V_FLOAT ? real : argument_or(args, 0, float_value(0));
}

FILTER(int)
{
    if (is_int(self) || self.kind == V_BIG_INT)
        return self.kind == V_BOOL ? int_value(self.integer, PLAIN) : self;
    int64_t base = int_argument(cx, args, 1, 10);
    if (self.kind == V_STRING && base >= 2 && base <= 36) {
        Value text = numeral(cx, self);
        char *end;
        errno = 0;
        int64_t integer = g_ascii_strtoll(text.bytes, &end, (guint)base);
        if (text.size && end == text.bytes + text.size && !errno)
            return int_value(integer, PLAIN);
    }
    Value real = to_float(cx, self);
    if (real.kind != V_FLOAT || isnan(real.real) || (isinf(real.real) && self.kind == V_STRING))
        return argument_or(args, 0, int_value(0, TRUSTED));
    return truncated(cx, real.real);
}

FILTER(abs)
{
    if (self.kind == V_FLOAT)
        return float_value(fabs(self.real));
    Value sign = int_value(value_need_int(cx, self) < 0 ? -1 : 1, TRUSTED);
    return operator_apply(cx, OP_MULTIPLY, self, sign);
}

FILTER(round)
{
    int64_t n_decimals = int_argument(cx, args, 0, 0);
    Value method = value_need_string(cx, argument_or(args, 1, LITERAL("common")));
    if (!is_number(self))
        value_fail_type(cx, self, "a number");
    if (n_decimals < 0 || n_decimals > 18)
        fail_unsupported(cx, "'round' supports 0 to 18 decimals");
    if (text_is(method, "ceil") || text_is(method, "floor")) {
        double scale = pow(10, (double)n_decimals), scaled = real_of(self) * scale;
        Value whole = truncated(cx, text_is(method, "ceil") ? ceil(scaled) : floor(scaled));
        return float_value(real_of(whole) / scale);
    }
    if (!text_is(method, "common"))
        fail(cx, "'round' takes the method common, ceil or floor");
    if (is_int(self))
        return int_value(self.integer, self.mark);
    /* Printing rounds the exact value, as Python does. Scaling would round twice. */
    char format[8];
    g_snprintf(format, sizeof format, "%%.%df", (int)n_decimals);
    return to_float(cx, format_percent(cx, string_value(format, strlen(format), PLAIN), self));
}

const Builtin jinja_filters[] = {
    {"abs", .call = filter_abs},
    {"capitalize", .call = filter_capitalize},
    {"count", .call = filter_length},
    {"d", filter_default, .parameters = {"default_value", "boolean"}},
    {"default", filter_default, .parameters = {"default_value", "boolean"}},
    {"e", .call = filter_escape},
    {"escape", .call = filter_escape},
    {"float", filter_float, .parameters = {"default"}},
    {"format", filter_format, .is_variadic = true},
    {"indent", filter_indent, .parameters = {"width", "first", "blank"}},
    {"int", filter_int, .parameters = {"default", "base"}},
    {"length", .call = filter_length},
    {"lower", .call = filter_lower},
    {"replace", filter_replace, {"old", "new", "count"}, .n_required = 2},
    {"round", filter_round, .parameters = {"precision", "method"}},
    {"safe", .call = filter_safe},
    {"string", .call = filter_string},
    {"title", .call = filter_title},
    {"tojson", filter_tojson, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", filter_trim, .parameters = {"chars"}},
    {"upper", .call = filter_upper},
    {0},
};
