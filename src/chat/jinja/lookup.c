/* Attributes, items and slices. */
#include "chat/jinja/operators.h"

Attribute attribute_named(Context *cx, Value name)
{
    return (Attribute){name, builtin_find(cx, jinja_methods, name), loop_field_named(name)};
}

static Value find_key(Context *cx, Value object, Value key)
{
    if (object.kind == V_DICT)
        return dict_find(cx, object, key);
    if (object.kind == V_NAMESPACE)
        return dict_find(cx, object.names->dict, key);
    if (object.kind == V_UNDEFINED)
        value_fail_type(cx, object, "something to look into");
    return UNSET;
}

Value value_get_attribute(Context *cx, Value object, const Attribute *attribute, bool prefers_key)
{
    const Builtin *method = attribute->method;
    bool has_method = method && method_applies(method, object);
    /* The sandbox hides a method that would change its object, and then doesn't try the key. */
    if (prefers_key || !has_method) {
        Value value = find_key(cx, object, attribute->name);
        if (value.kind != V_UNSET)
            return value;
    }
    if (has_method && !method->changes_object)
        return (Value){V_FUNCTION, .function = arena_new(cx, Function, method, object)};
    if (object.kind == V_LOOP)
        return loop_get_field(cx, object.loop, attribute);
    return undefined_value(attribute->name);
}

static Value get_by_index(Context *cx, Value object, int64_t index)
{
    if (object.kind == V_STRING) {
        int64_t at = text_offset(cx, object, index);
        return at >= 0 && at < object.size ? text_slice(object, at, text_next(object, at)) : UNSET;
    }
    if (index < 0)
        index += object.size;
    return index >= 0 && index < object.size ? list_get(cx, object, index) : UNSET;
}

static bool has_indexes(Value value)
{
    return value.kind == V_STRING || (is_list_like(value) && value.kind != V_VIEW);
}

Value value_get_item(Context *cx, Value object, Value key)
{
    Value value = has_indexes(object) && is_int(key) ? get_by_index(cx, object, key.integer)
                                                     : find_key(cx, object, key);
    if (value.kind != V_UNSET)
        return value;
    if (key.kind != V_STRING)
        return undefined_value(key);
    Attribute attribute = attribute_named(cx, key);
    return value_get_attribute(cx, object, &attribute, false);
}

/* ---- Slices ---- */

static int64_t list_bound(Context *cx, Value bound, int64_t size, int64_t step, int64_t otherwise)
{
    if (!is_given(bound))
        return otherwise;
    int64_t index = value_need_int(cx, bound);
    if (index < 0)
        index += size;
    return step > 0 ? CLAMP(index, 0, size) : CLAMP(index, -1, size - 1);
}

static Value slice_list(Context *cx, Value list, Value start, Value stop, int64_t step)
{
    int64_t size = list.size;
    step = CLAMP(step, -size - 1, size + 1);
    int64_t first = list_bound(cx, start, size, step, step > 0 ? 0 : size - 1);
    int64_t end = list_bound(cx, stop, size, step, step > 0 ? size : -1);
    Value slice = {.kind = list.kind == V_TUPLE ? V_TUPLE : V_LIST};
    if (step == 1 && first < end && list.kind != V_RANGE && !(list.flags & IS_JSON)) {
        slice.items = list.items + first;
        slice.size = (uint32_t)(end - first);
        return slice;
    }
    for (int64_t i = first; step > 0 ? i < end : i > end; i += step)
        list_append(cx, &slice, list_get(cx, list, i));
    return slice;
}

static size_t string_bound(Context *cx, Value string, Value bound, size_t otherwise)
{
    if (!is_given(bound))
        return otherwise;
    int64_t at = text_offset(cx, string, value_need_int(cx, bound));
    return CLAMP(at, 0, string.size);
}

Value value_slice(Context *cx, Value object, Value start, Value stop, Value step)
{
    if (!has_indexes(object))
        value_fail_type(cx, object, "a list or a string");
    int64_t stride = is_given(step) ? value_need_int(cx, step) : 1;
    if (!stride)
        fail(cx, "a slice's step is zero");
    if (object.kind != V_STRING)
        return slice_list(cx, object, start, stop, stride);
    if (stride == 1) {
        size_t first = string_bound(cx, object, start, 0);
        size_t end = string_bound(cx, object, stop, object.size);
        return text_slice(object, first, MAX(first, end));
    }
    Value characters = slice_list(cx, list_from(cx, object), start, stop, stride);
    Value text = EMPTY_STRING;
    for (size_t i = 0; i < characters.size; i++)
        text_append(cx, &text, characters.items[i]);
    text.flags |= object.flags & IS_MARKUP;
    return text;
}
