/* `for`, and its variable `loop`. */
#include "chat/jinja/interpreter.h"

struct Loop {
    const Node *node;
    Frame *frame; /* around the loop */
    Value list;
    size_t index; /* among the items that pass the loop's condition */

    /* As in Jinja, an item is tested no sooner than it is needed, since the body may change what
     * the condition reads. */
    uint32_t *passed; /* indexes into `list` */
    size_t n_passed, n_tested;
    bool is_testing;

    Value last_changed;
    size_t offset; /* in the arena */
};

static bool passes(Context *cx, Loop *loop, size_t index)
{
    if (loop->is_testing)
        fail(cx, "a loop's condition looks ahead in its own loop");
    loop->is_testing = true;
    Region region = region_begin(cx);
    Frame *frame = frame_new(cx, loop->frame, loop->node->scope);
    frame_assign(cx, frame, loop->node->target, list_get(cx, loop->list, index));
    bool holds = value_is_true(expression_evaluate(cx, frame, loop->node->condition));
    region_end(cx, region);
    loop->is_testing = false;
    return holds;
}

static bool has_item(Context *cx, Loop *loop, size_t index)
{
    for (; loop->n_passed <= index && loop->n_tested < loop->list.size; loop->n_tested++)
        if (passes(cx, loop, loop->n_tested))
            loop->passed[loop->n_passed++] = (uint32_t)loop->n_tested;
    return index < loop->n_passed;
}

static Value item_at(Context *cx, const Loop *loop, size_t index)
{
    return list_get(cx, loop->list, loop->passed ? loop->passed[index] : index);
}

static Loop *loop_new(Context *cx, Frame *frame, const Node *node)
{
    Value list = list_from(cx, expression_evaluate(cx, frame, node->subject));
    size_t offset = cx->arena.used;
    Loop *loop = arena_new(cx, Loop, node, frame, list, .offset = offset);
    if (node->condition)
        loop->passed = arena_allocate(cx, list.size * sizeof *loop->passed);
    else
        loop->n_passed = loop->n_tested = list.size;
    return loop;
}

Flow loop_execute(Context *cx, Frame *frame, const Node *node)
{
    Region whole = region_begin(cx);
    Loop *loop = loop_new(cx, frame, node);
    bool has_finished_a_pass = false; /* Jinja runs `else` unless a pass has reached the end */
    Flow flow = FLOW_ON;
    for (size_t i = 0; flow != FLOW_BREAK && has_item(cx, loop, i); i++) {
        loop->index = i;
        Region pass = region_begin(cx);
        Frame *inner = frame_new(cx, frame, node->scope);
        inner->slots[node->variable->slot] = (Value){V_LOOP, .loop = loop};
        frame_assign(cx, inner, node->target, item_at(cx, loop, i));
        flow = body_execute(cx, inner, node->body);
        region_end(cx, pass);
        has_finished_a_pass |= flow == FLOW_ON;
    }
    region_end(cx, whole);
    return node->otherwise && !has_finished_a_pass ? body_execute(cx, frame, node->otherwise)
                                                   : FLOW_ON;
}

/* ---- The variable `loop` ---- */

enum { INDEX0, INDEX, FIRST, LAST, LENGTH, REVINDEX0, REVINDEX, PREVITEM, NEXTITEM, DEPTH0, DEPTH };

int loop_field_named(Value name)
{
    static const char *const names[] = {
        [INDEX0] = "index0",     [INDEX] = "index",       [FIRST] = "first",
        [LAST] = "last",         [LENGTH] = "length",     [REVINDEX0] = "revindex0",
        [REVINDEX] = "revindex", [PREVITEM] = "previtem", [NEXTITEM] = "nextitem",
        [DEPTH0] = "depth0",     [DEPTH] = "depth",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (text_is(name, names[i]))
            return (int)i;
    return -1;
}

static int64_t length_of(Context *cx, Loop *loop)
{
    has_item(cx, loop, SIZE_MAX);
    return (int64_t)loop->n_passed;
}

Value loop_get_field(Context *cx, Loop *loop, const Attribute *attribute)
{
    int field = attribute->loop_field;
    size_t index = loop->index;
    if (field == INDEX0 || field == INDEX)
        return int_value((int64_t)index + (field == INDEX), TRUSTED);
    if (field == FIRST || field == LAST)
        return bool_value(field == FIRST ? !index : !has_item(cx, loop, index + 1));
    if (field == LENGTH)
        return int_value(length_of(cx, loop), TRUSTED);
    if (field == REVINDEX0 || field == REVINDEX)
        return int_value(length_of(cx, loop) - (int64_t)index - (field == REVINDEX0), TRUSTED);
    if (field == DEPTH0 || field == DEPTH)
        return int_value(field == DEPTH, TRUSTED);
    if (field == PREVITEM && index)
        return item_at(cx, loop, index - 1);
    if (field == NEXTITEM && has_item(cx, loop, index + 1))
        return item_at(cx, loop, index + 1);
    return undefined_value(attribute->name);
}

Value loop_cycle(G_GNUC_UNUSED Context *cx, Value loop, const Arguments *args)
{
    return argument(args, loop.loop->index % args->positional.size);
}

Value loop_changed(Context *cx, Value loop, const Arguments *args)
{
    if (value_equals(cx, loop.loop->last_changed, args->positional))
        return bool_value(false);
    loop.loop->last_changed = args->positional;
    region_note_change(cx, loop.loop->offset);
    return bool_value(true);
}
