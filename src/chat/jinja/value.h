/* A template's values, which behave as Python's do. They are passed by copy, and point into the
 * arena, the source or the input's JSON. Only namespaces, loops and generators ever change. */
#pragma once

#include "chat/jinja/context.h"

typedef enum {
    V_UNSET, /* a variable before it is set, or an argument left out; no template sees it */
    V_UNDEFINED,
    V_NONE,
    V_BOOL,
    V_INT,
    V_FLOAT,
    V_BIG_INT, /* past 64 bits, from the input: only its digits are kept */
    V_STRING,
    V_LIST,
    V_TUPLE,
    V_RANGE,
    V_VIEW,      /* what a dict's keys(), values() and items() give */
    V_GENERATOR, /* what select and map give: always true, of no length, and read only once */
    V_DICT,
    V_NAMESPACE,
    V_LOOP,
    V_MACRO,
    V_FUNCTION,
} Kind;

typedef enum { PLAIN, TRUSTED, MIXED } Mark;

enum {
    IS_JSON = 1 << 0, /* a list or dict that is read straight from `json` */
    /* A string or list that begins a buffer. If it also ends where the buffer is filled to, it can
     * be extended in place, so `ns.text = ns.text + piece` takes linear time and memory. */
    STARTS_BUFFER = 1 << 1,
    IS_MARKUP = 1 << 2, /* a string from `safe`: Python escapes any string that is added to it */
};

typedef struct Value Value;
typedef struct Range Range;
typedef struct Namespace Namespace;
typedef struct Loop Loop;
typedef struct Macro Macro;
typedef struct Function Function;

struct Value {
    uint8_t kind;
    uint8_t mark; /* of a string's bytes, of a number's digits, or of all that is in `json` */
    uint8_t flags;
    /* Of the buffer, or 0 outside any. A MIXED string's marks lie one capacity past its bytes. */
    uint8_t log2_capacity;
    uint32_t size; /* in bytes, items or pairs */
    union {
        int64_t integer;
        double real;
        const char *bytes; /* UTF-8; bytes[size] can be read. An undefined value has its name. */
        Value *items;      /* a dict's keys and values take turns */
        const json_t *json;
        const Range *range;
        Value *rest; /* the list that a generator has yet to give */
        Namespace *names;
        Loop *loop;
        const Macro *macro;
        const Function *function;
    };
};

struct Range {
    int64_t start, step;
};

struct Namespace {
    Value dict;
    size_t offset; /* in the arena */
};

#define UNSET ((Value){.kind = V_UNSET})
#define NONE ((Value){.kind = V_NONE})
#define EMPTY_LIST ((Value){.kind = V_LIST})
#define EMPTY_DICT ((Value){.kind = V_DICT})
#define LITERAL(text) string_value(text, sizeof(text) - 1, TRUSTED)
#define EMPTY_STRING LITERAL("")
/* The start of a string, for "%.*s" in a message. */
#define QUOTED(string) (int)MIN((string).size, 80), (string).bytes

static inline Value bool_value(bool is_true)
{
    return (Value){.kind = V_BOOL, .integer = is_true};
}

static inline Value int_value(int64_t integer, Mark mark)
{
    return (Value){.kind = V_INT, .mark = mark, .integer = integer};
}

static inline Value float_value(double real)
{
    return (Value){.kind = V_FLOAT, .real = real};
}

/* Borrows the bytes, which must outlast the render. */
static inline Value string_value(const char *bytes, size_t size, Mark mark)
{
    return (Value){.kind = V_STRING, .mark = mark, .size = (uint32_t)size, .bytes = bytes};
}

static inline bool is_int(Value value)
{
    return value.kind == V_INT || value.kind == V_BOOL;
}

static inline bool is_number(Value value)
{
    return is_int(value) || value.kind == V_FLOAT;
}

/* Whether list_get can read it. */
static inline bool is_list_like(Value value)
{
    return value.kind >= V_LIST && value.kind <= V_VIEW;
}

/* Whether an optional argument is there, and not none. */
static inline bool is_given(Value value)
{
    return value.kind != V_UNSET && value.kind != V_NONE;
}

static inline double real_of(Value number)
{
    return number.kind == V_FLOAT ? number.real : (double)number.integer;
}

/* ---- value.c ---- */

/* `name`, if it is a string, is quoted when using the result fails. */
Value undefined_value(Value name);
Value value_from_json(Context *cx, const json_t *json, Mark mark);
const char *value_type_name(Value value);
/* Says that `value` is undefined, or else that it is not `expected`, such as "a list". */
G_NORETURN void value_fail_type(Context *cx, Value value, const char *expected);
int64_t value_need_int(Context *cx, Value value);
Value value_need_string(Context *cx, Value value);
Value value_need_hashable(Context *cx, Value value);

bool value_is_true(Value value);
bool value_equals(Context *cx, Value a, Value b);
enum { UNORDERED = 2 };
/* -1, 0 or 1, or UNORDERED if one is NaN. */
int value_compare(Context *cx, Value a, Value b);
size_t value_length(Context *cx, Value value);

/* ---- collections.c ---- */

Value list_get(Context *cx, Value list, size_t index);
void list_append(Context *cx, Value *list, Value item);
void list_extend(Context *cx, Value *list, Value more);
/* What a loop over `value` would see, as something that list_get can read. */
Value list_from(Context *cx, Value value);
Value tuple_of_two(Context *cx, Value first, Value second);
Value generator_new(Context *cx, Value list);

/* UNSET if the key is missing. */
Value dict_find(Context *cx, Value dict, Value key);
/* Only for a dict that is being built, or a namespace's. */
void dict_set(Context *cx, Value *dict, Value key, Value value);
/* The same dict, with `items` that can be read. */
Value dict_unpack(Context *cx, Value dict);
typedef enum { KEYS, VALUES, PAIRS } DictPart;
Value dict_list(Context *cx, Value dict, DictPart part);

void namespace_set(Context *cx, Namespace *names, Value name, Value value);
