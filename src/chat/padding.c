#include "chat/padding.h"

#include "chat/call_check.h"

static bool has_null_property(json_t *value)
{
    json_t *properties = json_object_get(value, "properties");
    bool found = false;
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        found |= json_is_null(json_object_iter_value(at));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        found |= has_null_property(json_object_iter_value(at));
    for (size_t i = 0; i < json_array_size(value); i++)
        found |= has_null_property(json_array_get(value, i));
    return found;
}

static void remove_nulls(json_t *value, bool is_padded)
{
    const char *key = NULL;
    json_t *member = NULL;
    void *next = NULL;
    json_object_foreach_safe(value, next, key, member)
    {
        bool is_data = g_str_equal(key, "default") || g_str_equal(key, "const");
        if (is_data && !is_padded)
            continue;
        if (json_is_null(member))
            json_object_del(value, key);
        else
            remove_nulls(member, is_padded);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        remove_nulls(json_array_get(value, i), is_padded);
}

bool hp_tools_unpad(json_t *tools)
{
    bool is_padded = has_null_property(tools);
    remove_nulls(tools, is_padded);
    return is_padded;
}

bool hp_messages_are_padded(const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (g_strcmp0(hp_json_get_string(message, "role"), "user") == 0 &&
            json_is_null(json_object_get(message, "tool_calls")))
            return true;
    }
    return false;
}

static bool allows_null(const json_t *schema)
{
    g_autofree char *violation = hp_schema_violation_dup(json_null(), schema);
    return schema && !violation;
}

bool hp_arguments_unpad(json_t *arguments, const json_t *schema)
{
    bool found = false;
    const char *key = NULL;
    json_t *member = NULL;
    void *next = NULL;
    json_object_foreach_safe(arguments, next, key, member)
    {
        const json_t *own = json_object_get(json_object_get(schema, "properties"), key);
        found |= json_is_null(member) ? !allows_null(own) && json_object_del(arguments, key) == 0
                                      : hp_arguments_unpad(member, own);
    }
    for (size_t i = 0; i < json_array_size(arguments); i++)
        found |= hp_arguments_unpad(json_array_get(arguments, i), json_object_get(schema, "items"));
    return found;
}
