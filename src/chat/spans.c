#include "chat/spans.h"

#define INPUT "gen_ai.input.messages"

static json_t *value_new(const json_t *any);

/* OTLP writes a mapping as a list of {"key", "value"}. */
static json_t *mapping_new(const json_t *pairs)
{
    json_t *mapping = json_object();
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        if (hp_json_get_string(pair, "key"))
            json_object_set_new(mapping, hp_json_get_string(pair, "key"),
                                value_new(json_object_get(pair, "value")));
    }
    return mapping;
}

/* A value is an object whose one key names its type. A 64-bit integer is written as a string. */
static json_t *value_new(const json_t *any)
{
    const json_t *mapping = json_object_get(any, "kvlistValue");
    if (mapping)
        return mapping_new(json_object_get(mapping, "values"));
    const json_t *list = json_object_get(any, "arrayValue");
    if (list) {
        const json_t *values = json_object_get(list, "values");
        json_t *items = json_array();
        for (size_t i = 0; i < json_array_size(values); i++)
            json_array_append_new(items, value_new(json_array_get(values, i)));
        return items;
    }
    const char *digits = hp_json_get_string(any, "intValue");
    if (digits)
        return json_integer(g_ascii_strtoll(digits, NULL, 10));
    json_t *plain = json_object_iter_value(json_object_iter((json_t *)any));
    return plain ? json_incref(plain) : json_null();
}

/* Follows a path of keys, each of which holds a list, and adds the attributes found at its end. */
static void gather(const json_t *value, const char *const *path, json_t *found)
{
    if (!*path) {
        json_array_append_new(found, mapping_new(json_object_get(value, "attributes")));
        return;
    }
    const json_t *list = json_object_get(value, *path);
    for (size_t i = 0; i < json_array_size(list); i++)
        gather(json_array_get(list, i), path + 1, found);
}

json_t *hp_spans_new(json_t *record, size_t *n_others)
{
    static const char *const spans[] = {"resourceSpans", "scopeSpans", "spans", NULL};
    static const char *const events[] = {"resourceLogs", "scopeLogs", "logRecords", NULL};
    json_t *attributes = json_object_get(record, "attributes");
    /* The Python SDK's console exporter gives a span's ids as its "context". */
    bool is_span = json_object_get(json_object_get(record, "context"), "span_id") ||
                   json_object_get(record, "spanId") || json_object_get(record, "span_id");
    g_autoptr(json_t) all = json_array();
    if (json_object_get(record, spans[0]) || json_object_get(record, events[0]))
        gather(record, json_object_get(record, spans[0]) ? spans : events, all);
    else if (is_span && attributes && !json_object_get(record, "messages"))
        json_array_append_new(all, json_is_array(attributes) ? mapping_new(attributes)
                                                             : json_incref(attributes));
    else
        return NULL;
    json_t *calls = json_array();
    for (size_t i = 0; i < json_array_size(all); i++)
        if (json_object_get(json_array_get(all, i), INPUT))
            json_array_append(calls, json_array_get(all, i));
    *n_others = json_array_size(all) - json_array_size(calls);
    return calls;
}
