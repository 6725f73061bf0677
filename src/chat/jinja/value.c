/* What all values have: a type, truth, equality, order and length. */
#include "chat/jinja/value.h"

#include "chat/jinja/text.h"

#include <math.h>
#include <string.h>

Value undefined_value(Value name)
{
    /* A name in the arena could be given back before the value is. */
    if (name.kind != V_STRING || name.log2_capacity)
        name = EMPTY_STRING;
    name.kind = V_UNDEFINED;
    return name;
}

static Value from_json_string(Context *cx, const json_t *json, Mark mark)
{
    const char *bytes = json_string_value(json);
    size_t size = json_string_length(json);
    if (size > MAX_VALUE_SIZE)
        fail_limit(cx, "the input has a string of more than %d MiB", MAX_VALUE_SIZE >> 20);
    if (bytes[0] & 0x80) {
        const char *digits = hp_json_get_big_integer(json);
        if (digits) {
            spend_on_scan(cx, size);
            Value number = string_value(digits, strlen(digits), mark);
            number.kind = V_BIG_INT;
            return number;
        }
    }
    return string_value(bytes, size, mark);
}

Value value_from_json(Context *cx, const json_t *json, Mark mark)
{
    switch (json_typeof(json)) {
    case JSON_STRING:
        return from_json_string(cx, json, mark);
    case JSON_OBJECT:
        return (Value){V_DICT, mark, IS_JSON, .size = json_object_size(json), .json = json};
    case JSON_ARRAY:
        return (Value){V_LIST, mark, IS_JSON, .size = json_array_size(json), .json = json};
    case JSON_INTEGER:
        return int_value(json_integer_value(json), mark);
    case JSON_REAL:
        return float_value(json_real_value(json));
    case JSON_NULL:
        return NONE;
    default:
        return bool_value(json_is_true(json));
    }
}

/* ---- Types ---- */

const char *value_type_name(Value value)
{
    static const char *const names[] = {
        [V_UNSET] = "nothing",
        [V_UNDEFINED] = "an undefined value",
        [V_NONE] = "none",
        [V_BOOL] = "a boolean",
        [V_INT] = "an integer",
        [V_FLOAT] = "a float",
        [V_BIG_INT] = "an integer",
        [V_STRING] = "a string",
        [V_LIST] = "a list",
        [V_TUPLE] = "a tuple",
        [V_RANGE] = "a range",
        [V_VIEW] = "a view of a dict",
        [V_GENERATOR] = "a generator",
        [V_DICT] = "a dict",
        [V_NAMESPACE] = "a namespace",
        [V_LOOP] = "a loop",
        [V_MACRO] = "a macro",
        [V_FUNCTION] = "a function",
    };
    return names[value.kind];
}

void value_fail_type(Context *cx, Value value, const char *expected)
{
    if (value.kind == V_UNDEFINED && value.size)
        fail(cx, "'%.*s' is undefined", QUOTED(value));
    if (value.kind == V_BIG_INT)
        fail_unsupported(cx, "computing with an integer past 64 bits is not supported");
    fail(cx, "expected %s, but got %s", expected, value_type_name(value));
}

int64_t value_need_int(Context *cx, Value value)
{
    if (!is_int(value))
        value_fail_type(cx, value, "an integer");
    return value.integer;
}

Value value_need_string(Context *cx, Value value)
{
    if (value.kind != V_STRING)
        value_fail_type(cx, value, "a string");
    return value;
}

Value value_need_hashable(Context *cx, Value value)
{
    if (value.kind == V_LIST || value.kind == V_DICT)
        fail(cx, "%s can't be a key", value_type_name(value));
    return value;
}

bool value_is_true(Value value)
{
    if (is_int(value))
        return value.integer;
    if (value.kind <= V_NONE)
        return false;
    if (value.kind == V_FLOAT)
        return value.real != 0;
    if (value.kind == V_STRING || value.kind == V_DICT || is_list_like(value))
        return value.size;
    return true;
}

size_t value_length(Context *cx, Value value)
{
    if (value.kind == V_STRING)
        return text_length(cx, value);
    if (value.kind == V_UNDEFINED)
        return 0;
    if (value.kind != V_DICT && !is_list_like(value))
        value_fail_type(cx, value, "something with a length");
    return value.size;
}

/* ---- Equality and order ---- */

/* A double can't hold every 64-bit integer. */
static long double exact(Context *cx, Value number)
{
    if (number.kind != V_BIG_INT)
        return number.kind == V_FLOAT ? (long double)number.real : (long double)number.integer;
    spend(cx, number.size);
    return g_ascii_strtod(number.bytes, NULL) * (1 + 0x1p-60L); /* -2^63 - 1 rounds to -2^63 */
}

static int compare_numbers(Context *cx, Value a, Value b)
{
    if (is_int(a) && is_int(b))
        return (a.integer > b.integer) - (a.integer < b.integer);
    long double x = exact(cx, a), y = exact(cx, b);
    return isunordered(x, y) ? UNORDERED : (x > y) - (x < y);
}

static bool is_any_number(Value value)
{
    return is_number(value) || value.kind == V_BIG_INT;
}

/* The number of leading items that are equal. */
static size_t common_prefix(Context *cx, Value a, Value b)
{
    descend(cx);
    size_t n = 0;
    while (n < a.size && n < b.size && value_equals(cx, list_get(cx, a, n), list_get(cx, b, n)))
        n++;
    ascend(cx);
    return n;
}

static bool dicts_equal(Context *cx, Value a, Value b)
{
    descend(cx);
    Region region = region_begin(cx);
    a = dict_unpack(cx, a);
    size_t n = 0;
    while (n < a.size && value_equals(cx, a.items[2 * n + 1], dict_find(cx, b, a.items[2 * n])))
        n++;
    region_end(cx, region);
    ascend(cx);
    return n == a.size;
}

bool value_equals(Context *cx, Value a, Value b)
{
    spend(cx, 1);
    if (a.kind != b.kind)
        return is_any_number(a) && is_any_number(b) && compare_numbers(cx, a, b) == 0;
    if (a.kind == V_STRING || a.kind == V_BIG_INT) {
        if (a.size != b.size)
            return false;
        spend(cx, a.size / 32);
        return !memcmp(a.bytes, b.bytes, a.size);
    }
    if (a.kind <= V_NONE)
        return true;
    if (is_number(a))
        return compare_numbers(cx, a, b) == 0;
    if (a.kind == V_VIEW)
        fail_unsupported(cx, "comparing views of dicts is not supported");
    if (is_list_like(a))
        return a.size == b.size && common_prefix(cx, a, b) == a.size;
    if (a.kind == V_DICT)
        return a.size == b.size && (a.json == b.json || dicts_equal(cx, a, b));
    return a.bytes == b.bytes;
}

int value_compare(Context *cx, Value a, Value b)
{
    spend(cx, 1);
    if (is_any_number(a) && is_any_number(b))
        return compare_numbers(cx, a, b);
    if (a.kind == V_STRING && b.kind == V_STRING) {
        spend_on_copy(cx, MIN(a.size, b.size));
        int order = memcmp(a.bytes, b.bytes, MIN(a.size, b.size));
        if (order)
            return order < 0 ? -1 : 1;
    } else if (a.kind == b.kind && (a.kind == V_LIST || a.kind == V_TUPLE)) {
        size_t n = common_prefix(cx, a, b);
        if (n < a.size && n < b.size) {
            descend(cx);
            int order = value_compare(cx, list_get(cx, a, n), list_get(cx, b, n));
            ascend(cx);
            return order;
        }
    } else if (a.kind == V_UNDEFINED || b.kind == V_UNDEFINED) {
        value_fail_type(cx, a.kind == V_UNDEFINED ? a : b, "something to compare");
    } else {
        fail(cx, "%s can't be compared with %s", value_type_name(a), value_type_name(b));
    }
    return (a.size > b.size) - (a.size < b.size);
}
