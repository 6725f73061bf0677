#include "chat/reading.h"

json_t *hp_reading_take(HpReading *reading, json_t *object, const char *key)
{
    json_t *value = hp_json_get_given(object, key);
    if (!value)
        return NULL;
    json_array_append(reading->taken, value);
    json_object_del(object, key);
    return value;
}

json_t *hp_reading_take_any(HpReading *reading, json_t *object, const char *const *keys)
{
    json_t *value = NULL;
    for (; !value && *keys; keys++)
        value = hp_reading_take(reading, object, *keys);
    return value;
}

json_t *hp_reading_decode(HpReading *reading, json_t *value)
{
    const char *text = json_string_value(value);
    json_t *decoded =
        text ? hp_json_parse_with(text, strlen(text), HP_JSON_PYTHON | HP_JSON_EXACT, NULL) : NULL;
    json_array_append_new(reading->taken, decoded);
    return decoded ? decoded : value;
}

void hp_reading_flatten(HpReading *reading, json_t *object, const char *key)
{
    if (!json_is_object(json_object_get(object, key)))
        return;
    json_t *inner = hp_reading_take(reading, object, key);
    for (void *at = json_object_iter(inner); at; at = json_object_iter_next(inner, at))
        if (hp_json_is_empty(json_object_get(object, json_object_iter_key(at))))
            json_object_set(object, json_object_iter_key(at), json_object_iter_value(at));
}

void hp_reading_note_rest(HpReading *reading, json_t *object)
{
    static const char *const bookkeeping[] = {"id",   "type",  "index", "cache_control",
                                              "line", "trial", "lc",    NULL};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!hp_json_is_empty(json_object_iter_value(at)) &&
            !g_strv_contains(bookkeeping, json_object_iter_key(at)))
            json_object_set(reading->entry->unread, json_object_iter_key(at), json_true());
}

bool hp_json_is_empty(const json_t *value)
{
    if (json_is_number(value) || json_is_boolean(value))
        return false;
    return json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
}
