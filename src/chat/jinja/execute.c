/* Executes tags and macros, and writes their output. */
#include "chat/jinja/interpreter.h"

/* ---- Output. A macro writes there too, and its text is then taken back. ---- */

static char *extend(GString *string, size_t n_more)
{
    size_t size = string->len + n_more;
    if (size >= string->allocated_len)
        g_string_set_size(string, size);
    string->len = size;
    string->str[size] = '\0';
    return string->str + size - n_more;
}

static void write_text(Context *cx, Value text)
{
    spend_on_copy(cx, text.size);
    size_t size_bytes = cx->out->bytes->len - cx->out_start + text.size;
    if (size_bytes > cx->max_output_bytes)
        context_extend_output(cx, size_bytes);
    memcpy(extend(cx->out->bytes, text.size), text.bytes, text.size);
    char *marks = extend(cx->out->is_trusted, text.size);
    if (text.mark == MIXED)
        memcpy(marks, text_marks(text), text.size);
    else
        memset(marks, text.mark, text.size);
}

static Value take_output(Context *cx, size_t start)
{
    GString *bytes = cx->out->bytes, *marks = cx->out->is_trusted;
    Value text = text_from_marked(cx, bytes->str + start, marks->str + start, bytes->len - start);
    g_string_truncate(bytes, start);
    g_string_truncate(marks, start);
    return text;
}

static bool is_ordinary_string(Value value)
{
    return value.kind == V_STRING && !(value.flags & IS_MARKUP);
}

/* Most output is a sum of strings, whose terms can be written without being joined first. */
static void write_sum(Context *cx, Frame *frame, const Node *term)
{
    size_t start = cx->out->bytes->len;
    Value sum = expression_evaluate(cx, frame, term);
    bool is_written = is_ordinary_string(sum);
    if (is_written)
        write_text(cx, sum);
    while ((term = term->next)) {
        Value value = expression_evaluate(cx, frame, term);
        if (is_written && (term->op == OP_ADD || term->op == OP_CONCATENATE) &&
            is_ordinary_string(value)) {
            write_text(cx, value);
        } else {
            sum = operator_apply(cx, term->op, is_written ? take_output(cx, start) : sum, value);
            is_written = false;
        }
    }
    if (!is_written)
        write_text(cx, value_to_string(cx, sum));
}

static void write_expression(Context *cx, Frame *frame, const Node *node)
{
    Region region = region_begin(cx);
    if (node->kind == N_ARITHMETIC)
        write_sum(cx, frame, node->items);
    else
        write_text(cx, value_to_string(cx, expression_evaluate(cx, frame, node)));
    region_end(cx, region);
}

/* ---- Variables ---- */

Frame *frame_new(Context *cx, Frame *parent, const Scope *scope)
{
    spend(cx, 1 + scope->n_slots / 8);
    Frame *frame = arena_allocate(cx, sizeof *frame + scope->n_slots * sizeof(Value));
    frame->parent = parent;
    frame->level = scope->level;
    for (size_t i = 0; i < scope->n_slots; i++)
        frame->slots[i] = UNSET;
    return frame;
}

void frame_assign(Context *cx, Frame *frame, const Node *target, Value value)
{
    if (target->kind == N_NAME) {
        frame->slots[target->variable->slot] = value;
    } else if (target->kind == N_ATTRIBUTE) {
        Value object = expression_evaluate(cx, frame, target->subject);
        if (object.kind != V_NAMESPACE)
            value_fail_type(cx, object, "a namespace");
        namespace_set(cx, object.names, target->attribute->name, value);
    } else {
        Value list = list_from(cx, value);
        if (list.size != target->n_items)
            fail(cx, "%u values can't be unpacked into %u names", list.size, target->n_items);
        size_t i = 0;
        for (const Node *item = target->items; item; item = item->next)
            frame_assign(cx, frame, item, list_get(cx, list, i++));
    }
}

/* ---- Blocks and macros ---- */

static Flow execute_block(Context *cx, Frame *frame, const Node *node)
{
    Frame *inner = frame_new(cx, frame, node->scope);
    for (const Node *set = node->items; set; set = set->next)
        frame_assign(cx, inner, set->target, expression_evaluate(cx, frame, set->subject));
    return body_execute(cx, inner, node->body);
}

Value block_capture(Context *cx, Frame *frame, const Node *node)
{
    size_t start = cx->out->bytes->len;
    Region region = region_begin(cx);
    execute_block(cx, frame, node);
    region_end(cx, region);
    return take_output(cx, start);
}

static Value given_for(Context *cx, const Node *parameter, size_t position, const Arguments *args)
{
    if (position < args->positional.size)
        return argument(args, position);
    return dict_find(cx, args->named, parameter->target->variable->name);
}

static void bind_parameters(Context *cx, Frame *frame, const Node *macro, const Arguments *args)
{
    size_t position = 0, n_used = 0;
    for (const Node *each = macro->items; each; each = each->next) {
        spend(cx, 1);
        Value value = given_for(cx, each, position++, args);
        n_used += value.kind != V_UNSET;
        frame_assign(cx, frame, each->target,
                     value.kind != V_UNSET ? value : undefined_value(each->target->variable->name));
    }
    if (n_used < args->positional.size + args->named.size)
        fail(cx, "the macro '%.*s' is given an argument that it does not take",
             QUOTED(macro->target->variable->name));
    /* A default may name any of the parameters. */
    position = 0;
    for (const Node *each = macro->items; each; each = each->next, position++)
        if (each->subject && given_for(cx, each, position, args).kind == V_UNSET)
            frame_assign(cx, frame, each->target, expression_evaluate(cx, frame, each->subject));
}

Value macro_call(Context *cx, const Macro *macro, const Arguments *args)
{
    size_t start = cx->out->bytes->len;
    Region region = region_begin(cx);
    Frame *frame = frame_new(cx, macro->frame, macro->node->scope);
    bind_parameters(cx, frame, macro->node, args);
    body_execute(cx, frame, macro->node->body);
    region_end(cx, region);
    return take_output(cx, start);
}

/* ---- Tags ---- */

static Flow execute_if(Context *cx, Frame *frame, const Node *node)
{
    for (const Node *branch = node->items; branch; branch = branch->next)
        if (!branch->condition || value_is_true(expression_evaluate(cx, frame, branch->condition)))
            return body_execute(cx, frame, branch->body);
    return FLOW_ON;
}

static Flow execute(Context *cx, Frame *frame, const Node *node)
{
    switch (node->kind) {
    case N_OUTPUT:
        write_expression(cx, frame, node->subject);
        return FLOW_ON;
    case N_IF:
        return execute_if(cx, frame, node);
    case N_FOR:
        return loop_execute(cx, frame, node);
    case N_SET:
        frame_assign(cx, frame, node->target, expression_evaluate(cx, frame, node->subject));
        return FLOW_ON;
    case N_MACRO:
        frame_assign(cx, frame, node->target,
                     (Value){V_MACRO, .macro = arena_new(cx, Macro, node, frame)});
        return FLOW_ON;
    case N_BLOCK:
        return execute_block(cx, frame, node);
    case N_BREAK:
        return FLOW_BREAK;
    case N_CONTINUE:
        return FLOW_CONTINUE;
    default:
        g_assert_not_reached();
    }
}

Flow body_execute(Context *cx, Frame *frame, const Node *body)
{
    descend(cx);
    Flow flow = FLOW_ON;
    for (const Node *node = body; node && flow == FLOW_ON; node = node->next) {
        cx->line = node->line;
        spend(cx, 1);
        flow = execute(cx, frame, node);
    }
    ascend(cx);
    return flow;
}
