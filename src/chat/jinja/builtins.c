/* Finding and calling builtins, and the global functions. */
#include "chat/jinja/builtins.h"

enum { MAX_RANGE = 100000 }; /* as in Jinja's sandbox */

const Builtin *builtin_find(Context *cx, const Builtin *table, Value name)
{
    spend(cx, 8);
    for (; table->name && name.size; table++)
        if (table->name[0] == name.bytes[0] && text_is(name, table->name))
            return table;
    return NULL;
}

const Builtin *filter_find(Context *cx, Value name)
{
    const Builtin *filter = builtin_find(cx, jinja_filters, name);
    return filter ? filter : builtin_find(cx, jinja_list_filters, name);
}

void builtin_fail_missing(Context *cx, const char *sort, Value name)
{
    fail_unsupported(cx, "the %s '%.*s' is not supported", sort, QUOTED(name));
}

static Arguments by_position(Context *cx, const Builtin *builtin, const Arguments *args)
{
    Value *values = arena_allocate(cx, MAX_PARAMETERS * sizeof *values);
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        values[i] = argument(args, i);
    for (size_t n = 0; n < args->named.size; n++) {
        Value name = args->named.items[2 * n];
        size_t i = args->positional.size;
        while (i < MAX_PARAMETERS &&
               !(builtin->parameters[i] && text_is(name, builtin->parameters[i])))
            i++;
        if (i == MAX_PARAMETERS)
            fail(cx, "'%s' can't take the argument '%.*s'", builtin->name, QUOTED(name));
        values[i] = args->named.items[2 * n + 1];
    }
    return (Arguments){{V_LIST, .size = MAX_PARAMETERS, .items = values}, EMPTY_DICT};
}

Value builtin_call(Context *cx, const Builtin *builtin, Value self, const Arguments *args)
{
    if (!builtin->call)
        fail_unsupported(cx, "the %s '%s' is not supported", builtin->kinds ? "method" : "function",
                         builtin->name);
    size_t n = args->positional.size;
    Arguments moved;
    if (!builtin->is_variadic) {
        if (n > MAX_PARAMETERS || (n && !builtin->parameters[n - 1]))
            fail(cx, "'%s' is given too many arguments", builtin->name);
        if (args->named.size) {
            moved = by_position(cx, builtin, args);
            args = &moved;
        }
    }
    for (size_t i = 0; i < builtin->n_required; i++)
        if (argument(args, i).kind == V_UNSET)
            fail(cx, "'%s' is given too few arguments", builtin->name);
    descend(cx);
    Value result = builtin->call(cx, self, args);
    ascend(cx);
    return result;
}

/* ---- Global functions ---- */

static Value call_raise_exception(Context *cx, G_GNUC_UNUSED Value self, const Arguments *args)
{
    Value message = value_to_string(cx, argument(args, 0));
    fail(cx, "%.*s", (int)MIN(message.size, 1000), message.bytes);
}

static Value call_strftime_now(Context *cx, G_GNUC_UNUSED Value self, const Arguments *args)
{
    return format_time(cx, value_need_string(cx, argument(args, 0)));
}

static Value call_range(Context *cx, G_GNUC_UNUSED Value self, const Arguments *args)
{
    bool has_start = argument(args, 1).kind != V_UNSET;
    Value first = has_start ? argument(args, 0) : int_value(0, TRUSTED);
    Value stride = argument_or(args, 2, int_value(1, TRUSTED));
    int64_t start = value_need_int(cx, first), step = value_need_int(cx, stride);
    int64_t stop = value_need_int(cx, argument(args, has_start));
    if (!step)
        fail(cx, "a range's step is zero");
    uint64_t size = 0;
    if (step > 0 && start < stop)
        size = ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1;
    else if (step < 0 && start > stop)
        size = ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1;
    if (size > MAX_RANGE)
        fail_limit(cx, "a range has more than %d numbers", MAX_RANGE);
    return (Value){V_RANGE, first.mark & stride.mark, .size = (uint32_t)size,
                   .range = arena_new(cx, Range, start, step)};
}

static Value call_dict(Context *cx, G_GNUC_UNUSED Value self, const Arguments *args)
{
    if (args->positional.size > 1)
        fail(cx, "a dict or a namespace is given too many arguments");
    Value dict = EMPTY_DICT, source = argument_or(args, 0, EMPTY_LIST);
    if (source.kind == V_UNDEFINED)
        value_fail_type(cx, source, "a dict");
    Value pairs = source.kind == V_DICT ? dict_list(cx, source, PAIRS) : list_from(cx, source);
    for (size_t i = 0; i < pairs.size; i++) {
        Value pair = list_from(cx, list_get(cx, pairs, i));
        if (pair.size != 2)
            fail(cx, "a dict is made from pairs");
        dict_set(cx, &dict, list_get(cx, pair, 0), list_get(cx, pair, 1));
    }
    for (size_t i = 0; i < args->named.size; i++)
        dict_set(cx, &dict, args->named.items[2 * i], args->named.items[2 * i + 1]);
    return dict;
}

static Value call_namespace(Context *cx, Value self, const Arguments *args)
{
    Value first = args->positional.size ? call_dict(cx, self, args) : args->named;
    size_t offset = cx->arena.used;
    Namespace *names = arena_new(cx, Namespace, EMPTY_DICT, offset);
    for (size_t i = 0; i < first.size; i++)
        namespace_set(cx, names, first.items[2 * i], first.items[2 * i + 1]);
    return (Value){V_NAMESPACE, .names = names};
}

const Builtin jinja_globals[] = {
    {"namespace", call_namespace, .is_variadic = true},
    {"dict", call_dict, .is_variadic = true},
    {"range", call_range, {"start", "stop", "step"}, .n_required = 1},
    {"raise_exception", call_raise_exception, {"message"}, .n_required = 1},
    {"strftime_now", call_strftime_now, {"format"}, .n_required = 1},
    {.name = "cycler"},
    {.name = "joiner"},
    {.name = "lipsum"},
    {0},
};
