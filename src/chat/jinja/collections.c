/* Lists, dicts and namespaces. */
#include "chat/jinja/text.h"

#include <string.h>

/* ---- Lists ---- */

Value list_get(Context *cx, Value list, size_t index)
{
    spend(cx, 1);
    if (list.flags & IS_JSON)
        return value_from_json(cx, json_array_get(list.json, index), list.mark);
    if (list.kind == V_RANGE) /* unsigned, since only the sum is sure to fit */
        return int_value((int64_t)(list.range->start + (uint64_t)list.range->step * index),
                         list.mark);
    return list.items[index];
}

/* Lets a list grow by n_more items in place. A buffer's fill is the size of the item before it. */
static void reserve(Context *cx, Value *list, size_t n_more)
{
    size_t size = list->size + n_more;
    if ((list->flags & STARTS_BUFFER) && list->items[-1].size == list->size &&
        size <= (size_t)1 << list->log2_capacity)
        return;
    if (size > MAX_VALUE_SIZE)
        fail_limit(cx, "a list has more than %d items", MAX_VALUE_SIZE);
    unsigned log2_capacity = g_bit_storage(MAX(size, 2) - 1);
    Value *items =
        (Value *)arena_allocate(cx, sizeof(Value) + (sizeof(Value) << log2_capacity)) + 1;
    for (size_t i = 0; i < list->size; i++)
        items[i] = list_get(cx, *list, i);
    items[-1].size = list->size;
    *list = (Value){list->kind, PLAIN, STARTS_BUFFER, log2_capacity, list->size, .items = items};
}

void list_append(Context *cx, Value *list, Value item)
{
    spend(cx, 1);
    reserve(cx, list, 1);
    list->items[list->size++] = item;
    list->items[-1].size = list->size;
}

void list_extend(Context *cx, Value *list, Value more)
{
    reserve(cx, list, more.size);
    for (size_t i = 0; i < more.size; i++)
        list->items[list->size++] = list_get(cx, more, i);
    list->items[-1].size = list->size;
}

static Value characters(Context *cx, Value string)
{
    Value list = EMPTY_LIST;
    reserve(cx, &list, text_length(cx, string));
    string.flags &= ~IS_MARKUP;
    for (size_t at = 0; at < string.size; at = text_next(string, at))
        list_append(cx, &list, text_slice(string, at, text_next(string, at)));
    return list;
}

Value list_from(Context *cx, Value value)
{
    if (is_list_like(value))
        return value;
    if (value.kind == V_UNDEFINED)
        return EMPTY_LIST;
    if (value.kind == V_STRING)
        return characters(cx, value);
    if (value.kind == V_DICT)
        return dict_list(cx, value, KEYS);
    if (value.kind != V_GENERATOR)
        value_fail_type(cx, value, "something to loop over");
    Value rest = *value.rest;
    *value.rest = EMPTY_LIST;
    return rest;
}

Value tuple_of_two(Context *cx, Value first, Value second)
{
    Value items[] = {first, second};
    return (Value){V_TUPLE, .size = 2, .items = arena_copy(cx, items, sizeof items)};
}

Value generator_new(Context *cx, Value list)
{
    return (Value){V_GENERATOR, .rest = arena_copy(cx, &list, sizeof list)};
}

/* ---- Dicts ---- */

/* Templates spell control tokens with a message's role, so the usual roles are trusted. */
static Value json_member(Context *cx, Value dict, Value key, const json_t *json)
{
    Value value = value_from_json(cx, json, dict.mark);
    if (value.kind == V_STRING && text_is(key, "role") &&
        (text_is(value, "user") || text_is(value, "assistant") || text_is(value, "tool") ||
         text_is(value, "system") || text_is(value, "developer")))
        value.mark = TRUSTED;
    return value;
}

static Value *find_value(Context *cx, Value dict, Value key)
{
    for (size_t i = 0; i < dict.size; i++)
        if (value_equals(cx, dict.items[2 * i], key))
            return &dict.items[2 * i + 1];
    return NULL;
}

Value dict_find(Context *cx, Value dict, Value key)
{
    if (!(dict.flags & IS_JSON)) {
        const Value *value = find_value(cx, dict, key);
        return value ? *value : UNSET;
    }
    if (key.kind != V_STRING)
        return UNSET;
    spend(cx, 2 + key.size / 8);
    const char *name = text_terminated(cx, key);
    const json_t *json = json_object_get(dict.json, name);
    return json && strlen(name) == key.size ? json_member(cx, dict, key, json) : UNSET;
}

void dict_set(Context *cx, Value *dict, Value key, Value value)
{
    Value *old = find_value(cx, *dict, value_need_hashable(cx, key));
    if (old) {
        *old = value;
        return;
    }
    Value list = *dict;
    list.size *= 2;
    list_append(cx, &list, key);
    list_append(cx, &list, value);
    list.size /= 2;
    *dict = list;
}

Value dict_unpack(Context *cx, Value dict)
{
    if (!(dict.flags & IS_JSON))
        return dict;
    Value *items = arena_allocate(cx, 2 * sizeof(Value) * dict.size), *next = items;
    json_t *json = (json_t *)dict.json;
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        const char *name = json_object_iter_key(at);
        Value key = string_value(name, strlen(name), dict.mark);
        spend(cx, 3 + key.size / 32);
        *next++ = key;
        *next++ = json_member(cx, dict, key, json_object_iter_value(at));
    }
    return (Value){V_DICT, .size = dict.size, .items = items};
}

Value dict_list(Context *cx, Value dict, DictPart part)
{
    dict = dict_unpack(cx, dict);
    Value list = EMPTY_LIST;
    reserve(cx, &list, dict.size);
    for (size_t i = 0; i < dict.size; i++) {
        Value key = dict.items[2 * i], value = dict.items[2 * i + 1];
        if (part == PAIRS)
            list_append(cx, &list, tuple_of_two(cx, key, value));
        else
            list_append(cx, &list, part == KEYS ? key : value);
    }
    return list;
}

/* ---- Namespaces ---- */

static bool may_point_into_arena(Value value)
{
    if (value.kind == V_STRING)
        return value.log2_capacity;
    return value.kind > V_STRING && !(value.flags & IS_JSON);
}

void namespace_set(Context *cx, Namespace *names, Value name, Value value)
{
    if (name.kind == V_STRING && name.size && name.bytes[0] == '_')
        fail(cx, "a namespace's attribute can't start with _, as '%.*s' does", QUOTED(name));
    size_t old_size = names->dict.size;
    dict_set(cx, &names->dict, name, value);
    if (names->dict.size != old_size || may_point_into_arena(value))
        region_note_change(cx, names->offset);
}
