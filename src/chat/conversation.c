#include "chat/conversation.h"

#include "chat/calls.h"
#include "chat/content.h"
#include "chat/reasoning.h"

static void *refuse(GError **error, const char *cause)
{
    g_set_error_literal(error, HP_ERROR, HP_ERROR_INPUT, cause);
    return NULL;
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

/* Arguments come as an object, as a string of JSON, and by mistake as a string of such a string. */
static json_t *arguments_read(json_t *given)
{
    g_autoptr(json_t) value = json_incref(given);
    for (size_t n_encodings = 0; json_is_string(value) && n_encodings < 2; n_encodings++) {
        g_autoptr(json_t) encoded = g_steal_pointer(&value);
        const char *text = json_string_value(encoded);
        if (!text[strspn(text, " \t\r\n")])
            return json_object();
        value = hp_json_parse_with(text, strlen(text), HP_JSON_ANY | HP_JSON_EXACT, NULL);
    }
    if (!given || json_is_null(value))
        return json_object();
    return json_is_object(value) ? g_steal_pointer(&value) : NULL;
}

const char *hp_call_get_arguments_key(const json_t *function)
{
    static const char *const keys[] = {"arguments", "args", "input", "parameters", "kwargs"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (hp_json_get_given(function, keys[i]))
            return keys[i];
    return NULL;
}

/* A key that holds what arguments look like. NULL if there is none. */
static const char *find_stray_arguments(json_t *function)
{
    for (void *at = json_object_iter(function); at; at = json_object_iter_next(function, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_object_size(value) || (json_is_string(value) && *json_string_value(value) == '{'))
            return json_object_iter_key(at);
    }
    return NULL;
}

static json_t *call_read(const json_t *call, GError **error)
{
    json_t *function = hp_json_get_given(call, "function");
    function = json_is_object(function) ? function : (json_t *)call;
    const char *name = hp_json_get_string(function, "name");
    if (!name || !*name)
        return refuse(error, "has a tool call with no \"name\"");
    const char *key = hp_call_get_arguments_key(function);
    if (!key && find_stray_arguments(function)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "calls %s with \"%s\" in place of \"arguments\"", name,
                    find_stray_arguments(function));
        return NULL;
    }
    json_t *arguments = arguments_read(key ? json_object_get(function, key) : NULL);
    if (!arguments) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "calls %s with arguments that are not a JSON object", name);
        return NULL;
    }
    return json_pack("{s:s*, s:s, s:{s:s, s:o}}", "id", hp_json_get_string(call, "id"), "type",
                     "function", "function", "name", name, "arguments", arguments);
}

/* Reasoning has a key of its own, or stands at the start of the content. */
static void read_reasoning(const json_t *message, json_t *out)
{
    g_autofree char *inline_text = NULL;
    const char *content = hp_message_get_content(out);
    const char *answer = hp_reasoning_split(content, HP_THINK_OPEN, HP_THINK_CLOSE, &inline_text);
    const char *const places[] = {hp_json_get_string(message, HP_REASONING),
                                  hp_json_get_string(message, "reasoning"),
                                  hp_json_get_string(message, "thinking")};
    g_autofree char *reasoning = NULL;
    for (size_t i = 0; !reasoning && i < G_N_ELEMENTS(places); i++)
        reasoning = places[i] ? hp_reasoning_trim_dup(places[i], strlen(places[i])) : NULL;
    /* Beside reasoning of the first kind, a lone closing tag is something that the text says. */
    if (answer != content && (!reasoning || g_str_has_prefix(content, HP_THINK_OPEN)))
        json_object_set_new(out, "content", json_string(answer));
    if (reasoning || inline_text)
        json_object_set_new(out, HP_REASONING, json_string(reasoning ? reasoning : inline_text));
}

static bool read_assistant(const json_t *message, json_t *out, GError **error)
{
    read_reasoning(message, out);
    json_t *weight = hp_json_get_given(message, "weight"),
           *single = hp_json_get_given(message, "function_call");
    if (weight && !json_is_boolean(weight) &&
        (!json_is_number(weight) || json_number_value(weight) < 0))
        return hp_fail(error, HP_ERROR_INPUT, "has a \"weight\" that is not a number from 0 up");
    if (weight)
        json_object_set_new(out, "weight",
                            json_real(json_number_value(weight) + json_is_true(weight)));

    json_t *listed = hp_json_get_given(message, "tool_calls");
    g_autoptr(json_t) list =
        single && json_array_size(listed) == 0 ? json_pack("[O]", single) : json_incref(listed);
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
    if (!json_object_get(message, "content") && !hp_json_get_given(message, "tool_calls") &&
        !hp_json_get_given(message, "function_call"))
        return refuse(error, "has no \"content\"");
    const json_t *refusal = is_assistant ? hp_json_get_given(message, "refusal") : NULL;
    g_autofree char *content = hp_content_dup(
        hp_json_get_given(message, "content") ? hp_json_get_given(message, "content") : refusal,
        is_result, error);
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

/* ---- Results of parallel calls ---- */

/* Each call's place, by its id or else by its name. NULL if that doesn't tell the calls apart. */
static json_t *call_places_new(const json_t *calls, bool by_id)
{
    g_autoptr(json_t) places = json_object();
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        const char *key = by_id ? hp_json_get_string(call, "id")
                                : hp_json_get_string(json_object_get(call, "function"), "name");
        if (!key || json_object_get(places, key))
            return NULL;
        json_object_set_new(places, key, json_integer((json_int_t)i));
    }
    return g_steal_pointer(&places);
}

/* The results at those indices, each at the place of its call, with null for a call that has none.
 * NULL unless each answers a call of its own. Only `given`, the list as it came, has their names.
 */
static json_t *match_results(const json_t *messages, const json_t *given, const GArray *indices,
                             const json_t *calls, bool by_id)
{
    g_autoptr(json_t) places = call_places_new(calls, by_id), ordered = json_array();
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_array_append(ordered, json_null());
    for (size_t i = 0; i < indices->len; i++) {
        size_t index = g_array_index(indices, size_t, i);
        const char *key =
            hp_json_get_string(json_array_get(given, index), by_id ? "tool_call_id" : "name");
        const json_t *found = key ? json_object_get(places, key) : NULL;
        size_t place = (size_t)json_integer_value(found);
        if (!found || !json_is_null(json_array_get(ordered, place)))
            return NULL;
        json_array_set(ordered, place, json_array_get(messages, index));
    }
    return g_steal_pointer(&ordered);
}

/* A prompt shows no ids, so only a result's place says which call it answers. */
static bool order_results(json_t *messages, const json_t *given, size_t caller, GError **error)
{
    const json_t *calls = json_object_get(json_array_get(messages, caller), "tool_calls");
    if (json_array_size(calls) < 2)
        return true;
    g_autoptr(GArray) indices = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t i = caller + 1;
         i < json_array_size(messages) && !hp_message_is(json_array_get(messages, i), "assistant");
         i++)
        if (hp_message_is(json_array_get(messages, i), "tool"))
            g_array_append_val(indices, i);
    g_autoptr(json_t) ordered = match_results(messages, given, indices, calls, true);
    if (!ordered)
        ordered = match_results(messages, given, indices, calls, false);
    for (size_t i = 0; ordered && i < indices->len; i++) {
        if (json_is_null(json_array_get(ordered, i)))
            return hp_fail(error, HP_ERROR_INPUT,
                           "message %zu has no result for its call %zu, but one for a later call",
                           caller + 1, i + 1);
        json_array_set(messages, g_array_index(indices, size_t, i), json_array_get(ordered, i));
    }
    return true;
}

json_t *hp_messages_read(const json_t *messages, GError **error)
{
    if (!json_is_array(messages))
        return refuse(error, "expected an object with a list \"messages\"");
    if (json_array_size(messages) == 0)
        return refuse(error, "there are no messages");
    g_autoptr(json_t) read = read_each(messages, hp_message_read, "message", error);
    for (size_t i = 0; i < json_array_size(read); i++)
        if (!order_results(read, messages, i, error))
            return NULL;
    return g_steal_pointer(&read);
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

/* Anthropic and MCP have their own names for "parameters". The keys keep their order. */
static json_t *function_new(json_t *given)
{
    json_t *function = json_object();
    for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
        const char *key = json_object_iter_key(at);
        bool is_schema = g_str_equal(key, "input_schema") || g_str_equal(key, "inputSchema");
        json_object_set(function,
                        is_schema && !hp_json_get_given(given, "parameters") ? "parameters" : key,
                        json_object_iter_value(at));
    }
    return function;
}

static json_t *tool_read(const json_t *tool, GError **error)
{
    json_t *wrapped = hp_json_get_given(tool, "function");
    g_autoptr(json_t) function = function_new(wrapped ? wrapped : (json_t *)tool);
    const char *name = hp_json_get_string(function, "name");
    if (!name || !*name)
        return refuse(error, "has no \"name\"");
    const json_t *parameters = hp_json_get_given(function, "parameters");
    if (parameters && !json_is_object(parameters))
        return refuse(error, "has \"parameters\" that are not a JSON schema");
    if (!wrapped)
        json_object_del(function, "type");
    json_t *read = wrapped ? json_copy((json_t *)tool) : json_pack("{s:s}", "type", "function");
    json_object_set(read, "function", function);
    return read;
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
