/* Evaluates expressions. */
#include "chat/jinja/interpreter.h"

static Value read_variable(Context *cx, const Frame *frame, const Variable *variable)
{
    /* The outermost scope has every name, and leaves none unset. */
    for (;; variable = variable->outer) {
        spend(cx, (size_t)(frame->level - variable->level) / 4);
        while (frame->level > variable->level)
            frame = frame->parent;
        if (frame->slots[variable->slot].kind != V_UNSET)
            return frame->slots[variable->slot];
    }
}

/* The first n_items of a list of nodes. */
static Value evaluate_list(Context *cx, Frame *frame, const Node *item, size_t n_items, Kind kind)
{
    Value *items = n_items ? arena_allocate(cx, n_items * sizeof *items) : NULL;
    for (size_t i = 0; i < n_items; i++, item = item->next)
        items[i] = expression_evaluate(cx, frame, item);
    return (Value){kind, .size = (uint32_t)n_items, .items = items};
}

static Value evaluate_dict(Context *cx, Frame *frame, const Node *node)
{
    Value dict = EMPTY_DICT;
    for (const Node *key = node->items; key; key = key->next->next) {
        Value name = expression_evaluate(cx, frame, key);
        dict_set(cx, &dict, name, expression_evaluate(cx, frame, key->next));
    }
    return dict;
}

/* ---- Calls ---- */

static void add_argument(Context *cx, Arguments *args, const Node *item, Value value)
{
    if (item->keyword) {
        dict_set(cx, &args->named, *item->keyword, value);
    } else if (item->n_stars == 1) {
        list_extend(cx, &args->positional, list_from(cx, value));
    } else {
        if (value.kind != V_DICT)
            value_fail_type(cx, value, "a dict");
        Value dict = dict_unpack(cx, value);
        for (size_t i = 0; i < dict.size; i++)
            dict_set(cx, &args->named, value_need_string(cx, dict.items[2 * i]),
                     dict.items[2 * i + 1]);
    }
}

static Arguments evaluate_arguments(Context *cx, Frame *frame, const Node *call)
{
    size_t n_positional = 0;
    const Node *item = call->items;
    for (; item && !item->keyword && !item->n_stars; item = item->next)
        n_positional++;
    Arguments args = {evaluate_list(cx, frame, call->items, n_positional, V_LIST), EMPTY_DICT};
    for (; item; item = item->next)
        add_argument(cx, &args, item, expression_evaluate(cx, frame, item));
    cx->line = call->line;
    return args;
}

/* What `object.name(...)` calls. It fails more clearly than calling an undefined value would. */
static Value find_callee(Context *cx, Value object, const Attribute *attribute)
{
    const Builtin *method = attribute->method;
    if (method && method_applies(method, object) && method->changes_object)
        fail(cx, "the method '%s' would change %s, which templates may not do", method->name,
             value_type_name(object));
    Value callee = value_get_attribute(cx, object, attribute, false);
    if (callee.kind == V_UNDEFINED)
        fail(cx, "%s has no method '%.*s'", value_type_name(object), QUOTED(attribute->name));
    return callee;
}

static Value evaluate_call(Context *cx, Frame *frame, const Node *node)
{
    const Node *subject = node->subject;
    bool is_method = subject->kind == N_ATTRIBUTE;
    Value callee = expression_evaluate(cx, frame, is_method ? subject->subject : subject);
    if (is_method)
        callee = find_callee(cx, callee, subject->attribute);
    Arguments args = evaluate_arguments(cx, frame, node);
    if (callee.kind == V_FUNCTION)
        return builtin_call(cx, callee.function->builtin, callee.function->self, &args);
    if (callee.kind != V_MACRO)
        value_fail_type(cx, callee, "something to call");
    Value text = macro_call(cx, callee.macro, &args);
    cx->line = node->line;
    return text;
}

static Value evaluate_builtin(Context *cx, Frame *frame, const Node *node)
{
    Value self = expression_evaluate(cx, frame, node->subject);
    Arguments args = evaluate_arguments(cx, frame, node);
    if (!node->builtin)
        builtin_fail_missing(cx, node->kind == N_TEST ? "test" : "filter", node->value);
    return builtin_call(cx, node->builtin, self, &args);
}

/* ---- Operators ---- */

static Value evaluate_subscript(Context *cx, Frame *frame, const Node *node)
{
    Value object = expression_evaluate(cx, frame, node->subject);
    if (node->kind == N_ITEM)
        return value_get_item(cx, object, expression_evaluate(cx, frame, node->items));
    Value bounds = evaluate_list(cx, frame, node->items, 3, V_LIST);
    return value_slice(cx, object, bounds.items[0], bounds.items[1], bounds.items[2]);
}

static Value evaluate_sign(Context *cx, Frame *frame, const Node *node)
{
    Value number = expression_evaluate(cx, frame, node->subject);
    if (!is_number(number))
        value_fail_type(cx, number, "a number");
    return operator_apply(cx, OP_MULTIPLY, number, node->value);
}

static Value evaluate_logic(Context *cx, Frame *frame, const Node *node)
{
    for (const Node *item = node->items;; item = item->next) {
        Value value = expression_evaluate(cx, frame, item);
        if (!item->next || value_is_true(value) == (node->kind == N_OR))
            return value;
    }
}

static Value evaluate_arithmetic(Context *cx, Frame *frame, const Node *node)
{
    Value result = expression_evaluate(cx, frame, node->items);
    for (const Node *item = node->items->next; item; item = item->next)
        result = operator_apply(cx, item->op, result, expression_evaluate(cx, frame, item));
    return result;
}

static Value evaluate_comparison(Context *cx, Frame *frame, const Node *node)
{
    Value left = expression_evaluate(cx, frame, node->items);
    for (const Node *item = node->items->next; item; item = item->next) {
        Value right = expression_evaluate(cx, frame, item);
        if (!operator_holds(cx, item->op, left, right))
            return bool_value(false);
        left = right;
    }
    return bool_value(true);
}

static Value evaluate_conditional(Context *cx, Frame *frame, const Node *node)
{
    bool holds = value_is_true(expression_evaluate(cx, frame, node->condition));
    const Node *chosen = holds ? node->subject : node->otherwise;
    return chosen ? expression_evaluate(cx, frame, chosen) : undefined_value(UNSET);
}

static Value evaluate_compound(Context *cx, Frame *frame, const Node *node)
{
    switch (node->kind) {
    case N_ATTRIBUTE:
    case N_KEY:
        return value_get_attribute(cx, expression_evaluate(cx, frame, node->subject),
                                   node->attribute, node->kind == N_KEY);
    case N_ITEM:
    case N_SLICE:
        return evaluate_subscript(cx, frame, node);
    case N_LIST:
    case N_TUPLE:
        return evaluate_list(cx, frame, node->items, node->n_items,
                             node->kind == N_LIST ? V_LIST : V_TUPLE);
    case N_DICT:
        return evaluate_dict(cx, frame, node);
    case N_CALL:
        return evaluate_call(cx, frame, node);
    case N_FILTER:
    case N_TEST:
        return evaluate_builtin(cx, frame, node);
    case N_NOT:
        return bool_value(!value_is_true(expression_evaluate(cx, frame, node->subject)));
    case N_SIGN:
        return evaluate_sign(cx, frame, node);
    case N_AND:
    case N_OR:
        return evaluate_logic(cx, frame, node);
    case N_ARITHMETIC:
        return evaluate_arithmetic(cx, frame, node);
    case N_COMPARISON:
        return evaluate_comparison(cx, frame, node);
    case N_CONDITIONAL:
        return evaluate_conditional(cx, frame, node);
    case N_CAPTURE:
        return block_capture(cx, frame, node);
    default:
        g_assert_not_reached();
    }
}

Value expression_evaluate(Context *cx, Frame *frame, const Node *node)
{
    if (node->kind == N_CONSTANT || node->kind == N_NAME) {
        spend(cx, 1);
        return node->kind == N_NAME ? read_variable(cx, frame, node->variable) : node->value;
    }
    cx->line = node->line;
    descend(cx);
    Value value = evaluate_compound(cx, frame, node);
    ascend(cx);
    return value;
}
