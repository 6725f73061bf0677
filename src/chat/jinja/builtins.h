/* Filters, tests, methods and global functions. Each is a row of a table. */
#pragma once

#include "chat/jinja/print.h"

typedef struct {
    Value positional; /* a list whose `items` can be read */
    Value named;      /* a dict of the same sort */
} Arguments;

/* `self` is what a filter, test or method is applied to. */
typedef Value BuiltinFunction(Context *cx, Value self, const Arguments *args);

enum { MAX_PARAMETERS = 4 };

typedef struct {
    const char *name;
    BuiltinFunction *call; /* NULL for a method of Python's that is not supported */
    /* Named arguments are moved to these positions before the call, unless it is variadic. */
    const char *parameters[MAX_PARAMETERS];
    uint8_t n_required;
    bool is_variadic;
    bool changes_object; /* a method that the sandbox forbids */
    uint32_t kinds;      /* for a method, a bit for each Kind that has it */
} Builtin;

struct Function {
    const Builtin *builtin;
    Value self;
};

/* Each ends in a row without a name. */
extern const Builtin jinja_filters[], jinja_list_filters[], jinja_tests[], jinja_methods[],
    jinja_globals[];

/* These give NULL for a name that is missing. */
const Builtin *builtin_find(Context *cx, const Builtin *table, Value name);
const Builtin *filter_find(Context *cx, Value name);
/* `sort` is "filter", "test" or "method". */
G_NORETURN void builtin_fail_missing(Context *cx, const char *sort, Value name);

Value builtin_call(Context *cx, const Builtin *builtin, Value self, const Arguments *args);

static inline bool method_applies(const Builtin *method, Value self)
{
    return method->kinds >> self.kind & 1;
}

/* UNSET if it is left out. */
static inline Value argument(const Arguments *args, size_t position)
{
    return position < args->positional.size ? args->positional.items[position] : UNSET;
}

static inline Value argument_or(const Arguments *args, size_t position, Value otherwise)
{
    return argument(args, position).kind == V_UNSET ? otherwise : argument(args, position);
}

static inline bool flag_argument(const Arguments *args, size_t position)
{
    return value_is_true(argument(args, position));
}

static inline int64_t int_argument(Context *cx, const Arguments *args, size_t position,
                                   int64_t otherwise)
{
    Value value = argument(args, position);
    return is_given(value) ? value_need_int(cx, value) : otherwise;
}
