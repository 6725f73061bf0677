/* The filters of lists and dicts. */
#include "chat/jinja/operators.h"

#define FILTER(name)                                                                               \
    static Value filter_##name(Context *cx, Value self, G_GNUC_UNUSED const Arguments *args)

/* The keys and indexes in an `attribute` argument, such as "function.name" or "calls.0". */
static Value path_of(Context *cx, Value attribute)
{
    Value path = EMPTY_LIST;
    if (attribute.kind != V_STRING) {
        if (is_given(attribute))
            list_append(cx, &path, attribute);
        return path;
    }
    path = text_split(cx, attribute, LITERAL("."), -1, LEFT);
    for (size_t i = 0; i < path.size; i++) {
        gint64 index;
        if (path.items[i].size && g_ascii_isdigit(path.items[i].bytes[0]) &&
            g_ascii_string_to_signed(text_terminated(cx, path.items[i]), 10, 0, G_MAXINT64, &index,
                                     NULL))
            path.items[i] = int_value(index, PLAIN);
    }
    return path;
}

static Value follow(Context *cx, Value item, Value path, Value otherwise)
{
    for (size_t i = 0; i < path.size; i++) {
        spend(cx, 1);
        item = value_get_item(cx, item, path.items[i]);
        if (item.kind == V_UNDEFINED && is_given(otherwise))
            item = otherwise;
    }
    return item;
}

/* That attribute of each item of a list. */
static Value keys_of(Context *cx, Value list, Value attribute, bool is_case_sensitive)
{
    Value path = path_of(cx, attribute), keys = EMPTY_LIST;
    for (size_t i = 0; i < list.size; i++) {
        Value key = follow(cx, list_get(cx, list, i), path, UNSET);
        bool is_folded = key.kind == V_STRING && !is_case_sensitive;
        list_append(cx, &keys, is_folded ? text_change_case(cx, key, LOWER) : key);
    }
    return keys;
}

/* ---- Reading ---- */

FILTER(list)
{
    if (self.kind == V_LIST)
        return self;
    Value list = EMPTY_LIST;
    list_extend(cx, &list, list_from(cx, self));
    return list;
}

FILTER(items)
{
    if (self.kind != V_DICT && self.kind != V_UNDEFINED)
        value_fail_type(cx, self, "a dict");
    return generator_new(cx, self.kind == V_DICT ? dict_list(cx, self, PAIRS) : EMPTY_LIST);
}

FILTER(first)
{
    Value list = list_from(cx, self);
    if (!list.size)
        return undefined_value(UNSET);
    if (self.kind == V_GENERATOR)
        *self.rest = (Value){V_LIST, .size = list.size - 1, .items = list.items + 1};
    return list_get(cx, list, 0);
}

FILTER(last)
{
    if (self.kind == V_GENERATOR)
        value_fail_type(cx, self, "a list");
    if (self.kind == V_STRING)
        return value_get_item(cx, self, int_value(-1, PLAIN));
    Value list = list_from(cx, self);
    return list.size ? list_get(cx, list, list.size - 1) : undefined_value(UNSET);
}

FILTER(reverse)
{
    if (self.kind == V_STRING)
        return value_slice(cx, self, UNSET, UNSET, int_value(-1, PLAIN));
    Value list = list_from(cx, self), reversed = EMPTY_LIST;
    for (size_t i = list.size; i > 0; i--)
        list_append(cx, &reversed, list_get(cx, list, i - 1));
    return self.kind == V_GENERATOR ? reversed : generator_new(cx, reversed);
}

FILTER(join)
{
    Value separator = value_to_string(cx, argument_or(args, 0, EMPTY_STRING));
    Value list = list_from(cx, self), path = path_of(cx, argument(args, 1)), text = EMPTY_STRING;
    for (size_t i = 0; i < list.size; i++) {
        if (i)
            text_append(cx, &text, separator);
        text_append(cx, &text, value_to_string(cx, follow(cx, list_get(cx, list, i), path, UNSET)));
    }
    return text;
}

FILTER(sum)
{
    Value terms = keys_of(cx, list_from(cx, self), argument(args, 0), true);
    Value total = argument_or(args, 1, int_value(0, TRUSTED));
    if (total.kind == V_STRING)
        fail(cx, "'sum' can't add strings");
    for (size_t i = 0; i < terms.size; i++)
        total = operator_apply(cx, OP_ADD, total, terms.items[i]);
    return total;
}

/* ---- Ordering ---- */

FILTER(sort)
{
    Value list = list_from(cx, self), attributes = EMPTY_LIST;
    if (argument(args, 2).kind == V_STRING)
        attributes = text_split(cx, argument(args, 2), LITERAL(","), -1, LEFT);
    else
        list_append(cx, &attributes, argument_or(args, 2, NONE));
    /* Each key is a list, as in Jinja, so that equal items need have no order. */
    Value keys = EMPTY_LIST;
    for (size_t i = 0; i < list.size; i++)
        list_append(cx, &keys, EMPTY_LIST);
    for (size_t n = 0; n < attributes.size; n++) {
        Value column = keys_of(cx, list, attributes.items[n], flag_argument(args, 1));
        for (size_t i = 0; i < keys.size; i++)
            list_append(cx, &keys.items[i], column.items[i]);
    }
    return list_sort(cx, list, keys, flag_argument(args, 0));
}

FILTER(dictsort)
{
    Value by = value_need_string(cx, argument_or(args, 1, LITERAL("key")));
    if (!text_is(by, "key") && !text_is(by, "value"))
        fail(cx, "'dictsort' sorts by key or by value");
    if (self.kind != V_DICT)
        value_fail_type(cx, self, "a dict");
    Value pairs = dict_list(cx, self, PAIRS);
    Value keys = keys_of(cx, pairs, int_value(text_is(by, "value"), PLAIN), flag_argument(args, 0));
    return list_sort(cx, pairs, keys, flag_argument(args, 2));
}

static Value extreme(Context *cx, Value self, const Arguments *args, Operator is_better)
{
    Value list = list_from(cx, self);
    Value keys = keys_of(cx, list, argument(args, 1), flag_argument(args, 0));
    size_t best = 0;
    for (size_t i = 1; i < keys.size; i++)
        if (operator_holds(cx, is_better, keys.items[i], keys.items[best]))
            best = i;
    return list.size ? list_get(cx, list, best) : undefined_value(UNSET);
}

FILTER(min)
{
    return extreme(cx, self, args, OP_LESS);
}

FILTER(max)
{
    return extreme(cx, self, args, OP_GREATER);
}

FILTER(unique)
{
    Value list = list_from(cx, self), seen = EMPTY_LIST, kept = EMPTY_LIST;
    Value keys = keys_of(cx, list, argument(args, 1), flag_argument(args, 0));
    for (size_t i = 0; i < keys.size; i++) {
        if (operator_holds(cx, OP_IN, value_need_hashable(cx, keys.items[i]), seen))
            continue;
        list_append(cx, &seen, keys.items[i]);
        list_append(cx, &kept, list_get(cx, list, i));
    }
    return generator_new(cx, kept);
}

/* ---- Applying another filter, or a test ---- */

/* What follows the name of that filter or test, which is at `position`. */
static Arguments passed_on(const Arguments *args, size_t position)
{
    Value rest = {V_LIST, .size = args->positional.size - position - 1,
                  .items = args->positional.items + position + 1};
    return (Arguments){rest, args->named};
}

FILTER(map)
{
    Value list = value_is_true(self) ? list_from(cx, self) : EMPTY_LIST, results = EMPTY_LIST;
    Value attribute = dict_find(cx, args->named, LITERAL("attribute"));
    if (!args->positional.size && attribute.kind != V_UNSET) {
        Value path = path_of(cx, attribute);
        Value otherwise = dict_find(cx, args->named, LITERAL("default"));
        for (size_t i = 0; i < list.size; i++)
            list_append(cx, &results, follow(cx, list_get(cx, list, i), path, otherwise));
    } else if (list.size) {
        const Builtin *filter = filter_find(cx, value_need_string(cx, argument(args, 0)));
        if (!filter)
            builtin_fail_missing(cx, "filter", argument(args, 0));
        Arguments rest = passed_on(args, 0);
        for (size_t i = 0; i < list.size; i++)
            list_append(cx, &results, builtin_call(cx, filter, list_get(cx, list, i), &rest));
    }
    return generator_new(cx, results);
}

static Value choose(Context *cx, Value self, const Arguments *args, bool has_attribute, bool wanted)
{
    Value list = value_is_true(self) ? list_from(cx, self) : EMPTY_LIST, kept = EMPTY_LIST;
    Value path = has_attribute ? path_of(cx, argument(args, 0)) : EMPTY_LIST;
    Value name = argument(args, has_attribute);
    const Builtin *test = NULL;
    Arguments rest;
    if (name.kind != V_UNSET && list.size) {
        test = builtin_find(cx, jinja_tests, value_need_string(cx, name));
        if (!test)
            builtin_fail_missing(cx, "test", name);
        rest = passed_on(args, has_attribute);
    }
    for (size_t i = 0; i < list.size; i++) {
        Value item = list_get(cx, list, i), subject = follow(cx, item, path, UNSET);
        if (value_is_true(test ? builtin_call(cx, test, subject, &rest) : subject) == wanted)
            list_append(cx, &kept, item);
    }
    return generator_new(cx, kept);
}

FILTER(select)
{
    return choose(cx, self, args, false, true);
}

FILTER(reject)
{
    return choose(cx, self, args, false, false);
}

FILTER(selectattr)
{
    return choose(cx, self, args, true, true);
}

FILTER(rejectattr)
{
    return choose(cx, self, args, true, false);
}

const Builtin jinja_list_filters[] = {
    {"dictsort", filter_dictsort, .parameters = {"case_sensitive", "by", "reverse"}},
    {"first", .call = filter_first},
    {"items", .call = filter_items},
    {"join", filter_join, .parameters = {"d", "attribute"}},
    {"last", .call = filter_last},
    {"list", .call = filter_list},
    {"map", filter_map, .is_variadic = true},
    {"max", filter_max, .parameters = {"case_sensitive", "attribute"}},
    {"min", filter_min, .parameters = {"case_sensitive", "attribute"}},
    {"reject", filter_reject, .is_variadic = true},
    {"rejectattr", filter_rejectattr, .n_required = 1, .is_variadic = true},
    {"reverse", .call = filter_reverse},
    {"select", filter_select, .is_variadic = true},
    {"selectattr", filter_selectattr, .n_required = 1, .is_variadic = true},
    {"sort", filter_sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"sum", filter_sum, .parameters = {"attribute", "start"}},
    {"unique", filter_unique, .parameters = {"case_sensitive", "attribute"}},
    {0},
};
