/* The methods of strings, lists and dicts. */
#include "chat/jinja/operators.h"

#define METHOD(name)                                                                               \
    static Value method_##name(G_GNUC_UNUSED Context *cx, Value self,                              \
                               G_GNUC_UNUSED const Arguments *args)
#define SHORT_METHOD(name, result)                                                                 \
    METHOD(name)                                                                                   \
    {                                                                                              \
        return result;                                                                             \
    }

/* ---- Searching ---- */

/* The part of a string between the arguments `start` and `end`. */
static Value searched_part(Context *cx, Value self, const Arguments *args)
{
    if (args->positional.size < 2)
        return self;
    return value_slice(cx, self, argument(args, 1), argument(args, 2), UNSET);
}

static bool has_affix(Context *cx, Value text, Value affix, Sides side)
{
    if (affix.kind == V_TUPLE) {
        for (size_t i = 0; i < affix.size; i++)
            if (has_affix(cx, text, value_need_string(cx, list_get(cx, affix, i)), side))
                return true;
        return false;
    }
    spend_on_copy(cx, value_need_string(cx, affix).size);
    return affix.size <= text.size &&
           !memcmp(text.bytes + (side == LEFT ? 0 : text.size - affix.size), affix.bytes,
                   affix.size);
}

static Value remove_affix(Context *cx, Value text, Value affix, Sides side)
{
    size_t n = has_affix(cx, text, value_need_string(cx, affix), side) ? affix.size : 0;
    return side == LEFT ? text_slice(text, n, text.size) : text_slice(text, 0, text.size - n);
}

static size_t find_from(Context *cx, Value text, Value part, Sides side)
{
    value_need_string(cx, part);
    return side == LEFT ? text_find(cx, text, part, 0) : text_find_last(cx, text, part);
}

static Value find(Context *cx, Value self, const Arguments *args, Sides side)
{
    Value text = searched_part(cx, self, args);
    size_t at = find_from(cx, text, argument(args, 0), side);
    if (at == NOT_FOUND)
        return int_value(-1, PLAIN);
    Value before = text_slice(self, 0, (size_t)(text.bytes - self.bytes) + at);
    return int_value((int64_t)text_length(cx, before), PLAIN);
}

METHOD(index)
{
    if (self.kind == V_STRING) {
        Value index = find(cx, self, args, LEFT);
        if (index.integer >= 0)
            return index;
    } else if (args->positional.size > 1) {
        fail_unsupported(cx, "a list's 'index' with a start is not supported");
    }
    for (size_t i = 0; self.kind != V_STRING && i < self.size; i++)
        if (value_equals(cx, list_get(cx, self, i), argument(args, 0)))
            return int_value((int64_t)i, PLAIN);
    fail(cx, "'index' does not find its argument");
}

METHOD(count)
{
    Value wanted = argument(args, 0);
    int64_t n = 0;
    if (self.kind != V_STRING) {
        for (size_t i = 0; i < self.size; i++)
            n += value_equals(cx, list_get(cx, self, i), wanted);
        return int_value(n, PLAIN);
    }
    Value text = searched_part(cx, self, args);
    if (!value_need_string(cx, wanted).size)
        return int_value((int64_t)text_length(cx, text) + 1, PLAIN);
    for (size_t at = 0; (at = text_find(cx, text, wanted, at)) != NOT_FOUND; at += wanted.size)
        n++;
    return int_value(n, PLAIN);
}

SHORT_METHOD(find, find(cx, self, args, LEFT))
SHORT_METHOD(rfind, find(cx, self, args, RIGHT))
SHORT_METHOD(startswith,
             bool_value(has_affix(cx, searched_part(cx, self, args), argument(args, 0), LEFT)))
SHORT_METHOD(endswith,
             bool_value(has_affix(cx, searched_part(cx, self, args), argument(args, 0), RIGHT)))

/* ---- Cutting and joining ---- */

static Value partition(Context *cx, Value text, Value separator, Sides side)
{
    size_t start = find_from(cx, text, separator, side), end = start + separator.size;
    if (!separator.size)
        fail(cx, "the separator is empty");
    if (start == NOT_FOUND)
        start = end = side == LEFT ? text.size : 0;
    Value parts = tuple_of_two(cx, text_slice(text, 0, start), text_slice(text, start, end));
    list_append(cx, &parts, text_slice(text, end, text.size));
    return parts;
}

/* A string from `safe` escapes what is put into it, and stays markup. */
static Value inserted(Context *cx, Value self, Value piece)
{
    value_need_string(cx, piece);
    return self.flags & IS_MARKUP ? text_escape(cx, piece) : piece;
}

METHOD(join)
{
    Value list = list_from(cx, argument(args, 0)), text = EMPTY_STRING;
    for (size_t i = 0; i < list.size; i++) {
        if (i)
            text_append(cx, &text, self);
        text_append(cx, &text, inserted(cx, self, list_get(cx, list, i)));
    }
    text.flags |= self.flags & IS_MARKUP;
    return text;
}

METHOD(replace)
{
    Value text = text_replace(cx, self, value_need_string(cx, argument(args, 0)),
                              inserted(cx, self, argument(args, 1)), int_argument(cx, args, 2, -1));
    text.flags |= self.flags & IS_MARKUP;
    return text;
}

SHORT_METHOD(strip, text_strip(cx, self, argument(args, 0), BOTH))
SHORT_METHOD(lstrip, text_strip(cx, self, argument(args, 0), LEFT))
SHORT_METHOD(rstrip, text_strip(cx, self, argument(args, 0), RIGHT))
SHORT_METHOD(removeprefix, remove_affix(cx, self, argument(args, 0), LEFT))
SHORT_METHOD(removesuffix, remove_affix(cx, self, argument(args, 0), RIGHT))
SHORT_METHOD(split, text_split(cx, self, argument(args, 0), int_argument(cx, args, 1, -1), LEFT))
SHORT_METHOD(rsplit, text_split(cx, self, argument(args, 0), int_argument(cx, args, 1, -1), RIGHT))
SHORT_METHOD(splitlines, text_split_lines(cx, self, flag_argument(args, 0)))
SHORT_METHOD(partition, partition(cx, self, argument(args, 0), LEFT))
SHORT_METHOD(rpartition, partition(cx, self, argument(args, 0), RIGHT))
SHORT_METHOD(format, format_braces(cx, self, args->positional, args->named))

/* ---- Case and classes of characters ---- */

static gboolean is_space(gunichar character)
{
    return char_is_space(character);
}

static Value is_all(Context *cx, Value text, gboolean (*is_of_class)(gunichar))
{
    spend(cx, text.size);
    size_t at = 0;
    while (at < text.size && is_of_class(text_char_at(text, at)))
        at = text_next(text, at);
    return bool_value(text.size && at == text.size);
}

SHORT_METHOD(lower, text_change_case(cx, self, LOWER))
SHORT_METHOD(upper, text_change_case(cx, self, UPPER))
SHORT_METHOD(capitalize, text_change_case(cx, self, CAPITALIZED))
SHORT_METHOD(title, text_change_case(cx, self, PYTHON_TITLE))
SHORT_METHOD(islower, bool_value(text_has_case(cx, self, LOWER)))
SHORT_METHOD(isupper, bool_value(text_has_case(cx, self, UPPER)))
SHORT_METHOD(isspace, is_all(cx, self, is_space))
SHORT_METHOD(isdigit, is_all(cx, self, g_unichar_isdigit))
SHORT_METHOD(isalpha, is_all(cx, self, g_unichar_isalpha))
SHORT_METHOD(isalnum, is_all(cx, self, g_unichar_isalnum))

/* ---- Dicts ---- */

static Value view(Context *cx, Value dict, DictPart part)
{
    Value list = dict_list(cx, dict, part);
    list.kind = V_VIEW;
    return list;
}

METHOD(get)
{
    Value value = dict_find(cx, self, value_need_hashable(cx, argument(args, 0)));
    return value.kind != V_UNSET ? value : argument_or(args, 1, NONE);
}

SHORT_METHOD(keys, view(cx, self, KEYS))
SHORT_METHOD(values, view(cx, self, VALUES))
SHORT_METHOD(items, view(cx, self, PAIRS))
SHORT_METHOD(copy, self)

enum {
    STRINGS = 1 << V_STRING,
    LISTS = 1 << V_LIST,
    DICTS = 1 << V_DICT,
    SEQUENCES = STRINGS | LISTS | 1 << V_TUPLE | 1 << V_RANGE,
};

#define SEARCH {"sub", "start", "end"}, .n_required = 1

const Builtin jinja_methods[] = {
    {"get", method_get, {"key", "default"}, .n_required = 1, .kinds = DICTS},
    {"items", method_items, .kinds = DICTS},
    {"keys", method_keys, .kinds = DICTS},
    {"values", method_values, .kinds = DICTS},
    {"copy", method_copy, .kinds = DICTS | LISTS},
    {"count", method_count, SEARCH, .kinds = SEQUENCES},
    {"index", method_index, SEARCH, .kinds = SEQUENCES},
    {"changed", loop_changed, .is_variadic = true, .kinds = 1 << V_LOOP},
    {"cycle", loop_cycle, .n_required = 1, .is_variadic = true, .kinds = 1 << V_LOOP},

    {"capitalize", method_capitalize, .kinds = STRINGS},
    {"endswith", method_endswith, SEARCH, .kinds = STRINGS},
    {"find", method_find, SEARCH, .kinds = STRINGS},
    {"format", method_format, .is_variadic = true, .kinds = STRINGS},
    {"isalnum", method_isalnum, .kinds = STRINGS},
    {"isalpha", method_isalpha, .kinds = STRINGS},
    {"isdigit", method_isdigit, .kinds = STRINGS},
    {"islower", method_islower, .kinds = STRINGS},
    {"isspace", method_isspace, .kinds = STRINGS},
    {"isupper", method_isupper, .kinds = STRINGS},
    {"join", method_join, {"iterable"}, .n_required = 1, .kinds = STRINGS},
    {"lower", method_lower, .kinds = STRINGS},
    {"lstrip", method_lstrip, {"chars"}, .kinds = STRINGS},
    {"partition", method_partition, {"sep"}, .n_required = 1, .kinds = STRINGS},
    {"removeprefix", method_removeprefix, {"prefix"}, .n_required = 1, .kinds = STRINGS},
    {"removesuffix", method_removesuffix, {"suffix"}, .n_required = 1, .kinds = STRINGS},
    {"replace", method_replace, {"old", "new", "count"}, .n_required = 2, .kinds = STRINGS},
    {"rfind", method_rfind, SEARCH, .kinds = STRINGS},
    {"rpartition", method_rpartition, {"sep"}, .n_required = 1, .kinds = STRINGS},
    {"rsplit", method_rsplit, {"sep", "maxsplit"}, .kinds = STRINGS},
    {"rstrip", method_rstrip, {"chars"}, .kinds = STRINGS},
    {"split", method_split, {"sep", "maxsplit"}, .kinds = STRINGS},
    {"splitlines", method_splitlines, {"keepends"}, .kinds = STRINGS},
    {"startswith", method_startswith, SEARCH, .kinds = STRINGS},
    {"strip", method_strip, {"chars"}, .kinds = STRINGS},
    {"title", method_title, .kinds = STRINGS},
    {"upper", method_upper, .kinds = STRINGS},

    {"append", .changes_object = true, .kinds = LISTS},
    {"clear", .changes_object = true, .kinds = LISTS | DICTS},
    {"extend", .changes_object = true, .kinds = LISTS},
    {"insert", .changes_object = true, .kinds = LISTS},
    {"pop", .changes_object = true, .kinds = LISTS | DICTS},
    {"popitem", .changes_object = true, .kinds = DICTS},
    {"remove", .changes_object = true, .kinds = LISTS},
    {"reverse", .changes_object = true, .kinds = LISTS},
    {"setdefault", .changes_object = true, .kinds = DICTS},
    {"sort", .changes_object = true, .kinds = LISTS},
    {"update", .changes_object = true, .kinds = DICTS},

    /* Python has these, so they are defined, but calling one is not supported. */
    {"casefold", .kinds = STRINGS},
    {"center", .kinds = STRINGS},
    {"encode", .kinds = STRINGS},
    {"expandtabs", .kinds = STRINGS},
    {"format_map", .kinds = STRINGS},
    {"fromkeys", .kinds = DICTS | 1 << V_FUNCTION},
    {"isascii", .kinds = STRINGS},
    {"isdecimal", .kinds = STRINGS},
    {"isidentifier", .kinds = STRINGS},
    {"isnumeric", .kinds = STRINGS},
    {"isprintable", .kinds = STRINGS},
    {"istitle", .kinds = STRINGS},
    {"ljust", .kinds = STRINGS},
    {"maketrans", .kinds = STRINGS},
    {"rindex", .kinds = STRINGS},
    {"rjust", .kinds = STRINGS},
    {"swapcase", .kinds = STRINGS},
    {"translate", .kinds = STRINGS},
    {"zfill", .kinds = STRINGS},
    {0},
};
