#include "base/conversation.h"

#include "base/calls.h"

static void *refuse(GError **error, const char *cause)
{
    g_set_error_literal(error, HP_ERROR, HP_ERROR_INPUT, cause);
    return NULL;
}

/* The value under a key, where null counts as left out. */
static json_t *given(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* ---- Messages ---- */

static const char *role_of(const char *spelt)
{
    static const char *const roles[][2] = {
        {"system", "system"},       {"developer", "system"}, {"user", "user"},
        {"assistant", "assistant"}, {"tool", "tool"},        {"function", "tool"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
        if (g_ascii_strcasecmp(spelt, roles[i][0]) == 0)
            return roles[i][1];
    return NULL;
}

static const char *part_text(const json_t *part)
{
    const char *text = hp_json_get_string(part, "text");
    return text ? text : hp_json_get_string(part, "refusal");
}

/* What a tool returned is often logged as the JSON value itself. */
static char *content_dup(const json_t *content, bool is_result, GError **error)
{
    if (!content || json_is_string(content))
        return g_strdup(content ? json_string_value(content) : "");
    g_autoptr(GString) text = g_string_new(NULL);
    size_t n_parts = 0;
    for (const char *part = NULL; (part = part_text(json_array_get(content, n_parts))); n_parts++)
        g_string_append(text, part);
    if (json_is_array(content) && n_parts == json_array_size(content) && (n_parts || !is_result))
        return g_strdup(text->str);
    if (is_result)
        return hp_json_spaced_dup(content);
    return refuse(error, "has content that is neither a string nor a list of text parts");
}

static json_t *arguments_read(json_t *value)
{
    const char *text = json_string_value(value);
    if (!value || (text && !text[strspn(text, " \t\r\n")]))
        return json_object();
    g_autoptr(json_t) arguments =
        text ? hp_json_parse(text, strlen(text), NULL) : json_incref(value);
    return json_is_object(arguments) ? g_steal_pointer(&arguments) : NULL;
}

static json_t *call_read(const json_t *call, GError **error)
{
    const json_t *function = given(call, "function") ? given(call, "function") : call;
    const char *name = hp_json_get_string(function, "name");
    if (!name || !*name)
        return refuse(error, "has a tool call with no \"name\"");
    json_t *arguments = arguments_read(given(function, "arguments"));
    if (!arguments) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "calls %s with arguments that are not a JSON object", name);
        return NULL;
    }
    return json_pack("{s:s*, s:s, s:{s:s, s:o}}", "id", hp_json_get_string(call, "id"), "type",
                     "function", "function", "name", name, "arguments", arguments);
}

static bool read_assistant(const json_t *message, json_t *out, GError **error)
{
    json_t *weight = given(message, "weight"), *single = given(message, "function_call");
    if (weight && !json_is_boolean(weight) &&
        (!json_is_number(weight) || json_number_value(weight) < 0))
        return hp_fail(error, HP_ERROR_INPUT, "has a \"weight\" that is not a number from 0 up");
    if (weight)
        json_object_set_new(out, "weight",
                            json_real(json_number_value(weight) + json_is_true(weight)));

    g_autoptr(json_t) list =
        single ? json_pack("[O]", single) : json_incref(given(message, "tool_calls"));
    if (list && !json_is_array(list))
        return hp_fail(error, HP_ERROR_INPUT, "has \"tool_calls\" that are not a list");
    g_autoptr(json_t) calls = json_array();
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_array_append_new(calls, call_read(json_array_get(list, i), error)) != 0)
            return false;
    if (json_array_size(calls) > 0)
        json_object_set(out, "tool_calls", calls);
    return true;
}

json_t *hp_message_read(const json_t *message, GError **error)
{
    const char *spelt = hp_json_get_string(message, "role");
    if (!spelt)
        return refuse(error, "has no \"role\"");
    const char *role = role_of(spelt);
    if (!role) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "has the role \"%.40s\", not system, user, assistant or tool", spelt);
        return NULL;
    }
    bool is_assistant = g_str_equal(role, "assistant"), is_result = g_str_equal(role, "tool");
    if (!json_object_get(message, "content") && !given(message, "tool_calls") &&
        !given(message, "function_call"))
        return refuse(error, "has no \"content\"");
    const json_t *refusal = is_assistant ? given(message, "refusal") : NULL;
    g_autofree char *content = content_dup(
        given(message, "content") ? given(message, "content") : refusal, is_result, error);
    if (!content)
        return NULL;
    g_autoptr(json_t) out =
        json_pack("{s:s, s:s, s:s*}", "role", role, "content", content, "tool_call_id",
                  is_result ? hp_json_get_string(message, "tool_call_id") : NULL);
    return !is_assistant || read_assistant(message, out, error) ? g_steal_pointer(&out) : NULL;
}

static json_t *read_each(const json_t *list, json_t *(*read)(const json_t *, GError **),
                         const char *noun, GError **error)
{
    g_autoptr(json_t) out = json_array();
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_array_append_new(out, read(json_array_get(list, i), error)) != 0) {
            g_prefix_error(error, "%s %zu ", noun, i + 1);
            return NULL;
        }
    }
    return g_steal_pointer(&out);
}

json_t *hp_messages_read(const json_t *messages, GError **error)
{
    if (!json_is_array(messages))
        return refuse(error, "expected an object with a list \"messages\"");
    if (json_array_size(messages) == 0)
        return refuse(error, "there are no messages");
    return read_each(messages, hp_message_read, "message", error);
}

bool hp_message_is(const json_t *message, const char *role)
{
    return g_strcmp0(hp_json_get_string(message, "role"), role) == 0;
}

const char *hp_message_get_content(const json_t *message)
{
    return hp_json_get_string(message, "content");
}

/* ---- Tools ---- */

static json_t *tool_read(const json_t *tool, GError **error)
{
    const json_t *function = given(tool, "function") ? given(tool, "function") : tool;
    const char *name = hp_json_get_string(function, "name");
    if (!name || !*name)
        return refuse(error, "has no \"name\"");
    if (given(function, "parameters") && !json_is_object(given(function, "parameters")))
        return refuse(error, "has \"parameters\" that are not a JSON schema");
    if (function != tool)
        return json_incref((json_t *)tool);
    json_t *bare = json_copy((json_t *)tool);
    json_object_del(bare, "type");
    return json_pack("{s:s, s:o}", "type", "function", "function", bare);
}

json_t *hp_tools_read(const json_t *tools, GError **error)
{
    /* Datasets keep tools as a string, since their schemas fit no one column type. */
    const char *text = json_string_value(tools);
    if (text && !*text)
        return json_array();
    g_autoptr(json_t) parsed = text ? hp_json_parse(text, strlen(text), NULL) : NULL;
    const json_t *list = parsed ? parsed : tools;
    if (list && !json_is_null(list) && !json_is_array(list))
        return refuse(error, "\"tools\" is not a list");
    return read_each(list, tool_read, "tool", error);
}

/* ---- For the wire ---- */

json_t *hp_messages_for_wire_new(const json_t *messages)
{
    json_t *out = json_deep_copy(messages);
    const json_t *awaited = NULL;
    for (size_t i = 0, n_answered = 0; i < json_array_size(out); i++) {
        json_t *message = json_array_get(out, i);
        if (hp_message_is(message, "tool")) {
            json_t *id = json_object_get(json_array_get(awaited, n_answered++), "id");
            if (id && !json_object_get(message, "tool_call_id"))
                json_object_set(message, "tool_call_id", id);
            continue;
        }
        awaited = json_object_get(message, "tool_calls");
        n_answered = 0;
        for (size_t j = 0; j < json_array_size(awaited); j++) {
            json_t *call = json_array_get(awaited, j),
                   *function = json_object_get(call, "function");
            g_autofree char *arguments = hp_json_spaced_dup(json_object_get(function, "arguments"));
            json_object_set_new(function, "arguments", json_string(arguments));
            if (!json_object_get(call, "id"))
                json_object_set_new(call, "id", json_sprintf("call_%zu_%zu", i, j));
        }
    }
    return out;
}
