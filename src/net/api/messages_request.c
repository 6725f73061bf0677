/* Requests to Anthropic's Messages API. A message is a list of blocks, which hold thoughts, calls
 * and tools' results as well as text. */
#include "chat/content.h"
#include "chat/conversation.h"
#include "net/api/parameters.h"

static bool has_type(const json_t *object, const char *type)
{
    return g_strcmp0(hp_json_get_string(object, "type"), type) == 0;
}

static bool add_result(json_t *messages, const json_t *block, GError **error)
{
    json_t *content = hp_json_get_given(block, "content");
    bool is_empty = json_is_array(content) && json_array_size(content) == 0;
    g_autofree char *text = hp_content_dup(is_empty ? NULL : content, true, error);
    if (text)
        json_array_append_new(messages,
                              json_pack("{s:s, s:s, s:s*}", "role", "tool", "content", text,
                                        "tool_call_id", hp_json_get_string(block, "tool_use_id")));
    return text;
}

/* Puts a message's blocks into `spelt`, but for results, which become messages of their own. */
static bool sort_blocks(const json_t *blocks, json_t *spelt, json_t *messages, GError **error)
{
    bool is_reply = hp_message_is(spelt, "assistant");
    g_autoptr(json_t) texts = json_array();
    g_autoptr(GString) thought = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        json_t *block = json_array_get(blocks, i);
        if (is_reply && has_type(block, "tool_use")) {
            hp_message_add_call_take(spelt, json_incref(block));
        } else if (is_reply && has_type(block, "thinking")) {
            const char *text = hp_json_get_string(block, "thinking");
            g_string_append_printf(thought, "%s%s", thought->len > 0 ? "\n" : "", text ? text : "");
        } else if (!is_reply && has_type(block, "tool_result")) {
            if (!add_result(messages, block, error))
                return false;
        } else if (!has_type(block, "redacted_thinking")) {
            json_array_append(texts, block);
        }
    }
    json_object_set(spelt, "content", texts);
    if (thought->len > 0)
        json_object_set_new(spelt, HP_REASONING, json_string(thought->str));
    return true;
}

static bool add_message(json_t *messages, const json_t *given, GError **error)
{
    json_t *content = json_object_get(given, "content");
    g_autoptr(json_t) spelt =
        json_pack("{s:O*, s:O*}", "role", json_object_get(given, "role"), "content", content);
    size_t n_before = json_array_size(messages);
    if (json_is_array(content) && !sort_blocks(content, spelt, messages, error))
        return false;
    g_autoptr(json_t) message = hp_message_read(spelt, error);
    bool had_results = json_array_size(messages) > n_before;
    if (message && (!had_results || *hp_message_get_content(message)))
        json_array_append(messages, message);
    return message;
}

static bool read_messages(HpRequest *request, json_t *value, GError **error)
{
    g_autoptr(json_t) messages = json_is_array(value) ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!add_message(messages, json_array_get(value, i), error)) {
            g_prefix_error(error, "message %zu ", i + 1);
            return false;
        }
    }
    request->messages = hp_messages_read(messages, error);
    request->continues =
        hp_message_is(json_array_get(messages, json_array_size(messages) - 1), "assistant");
    return request->messages;
}

static bool read_tool_choice(HpRequest *request, json_t *value, GError **error)
{
    request->calls_once = json_is_true(json_object_get(value, "disable_parallel_tool_use"));
    if (has_type(value, "tool"))
        return hp_request_choose_tool(request, hp_json_get_string(value, "name"), error);
    if (has_type(value, "any"))
        return hp_request_set_tool_mode(request, "required", error);
    if (has_type(value, "auto") || has_type(value, "none"))
        return hp_request_set_tool_mode(request, hp_json_get_string(value, "type"), error);
    return hp_fail(error, HP_ERROR_INPUT, "must have the type auto, any, tool or none");
}

static bool read_thinking_type(HpRequest *request, json_t *value, GError **error)
{
    const char *type = json_is_string(value) ? json_string_value(value) : "";
    bool thinks = g_str_equal(type, "enabled") || g_str_equal(type, "adaptive");
    request->thinking = thinks ? HP_THINKING_ON : HP_THINKING_OFF;
    return thinks || g_str_equal(type, "disabled") ||
           hp_fail(error, HP_ERROR_UNSUPPORTED, "must be enabled, adaptive or disabled");
}

static bool read_budget(HpRequest *request, json_t *value, GError **error)
{
    return hp_read_count(value, 1, G_MAXINT32, &request->thinking_tokens, error);
}

static bool read_thinking(HpRequest *request, json_t *value, GError **error)
{
    static const HpParameterReader readers[] = {{"type", read_thinking_type, .is_required = true},
                                                {"budget_tokens", .read = read_budget},
                                                {0}};
    static const char *const ignored[] = {"display", NULL};
    return hp_parameters_read(request, value, &(HpParameters){readers, .ignored = ignored}, error);
}

/* This API has no "strict" for a schema, and always keeps to it. */
static bool read_format(HpRequest *request, json_t *value, GError **error)
{
    bool ok = hp_read_format(request, value, error);
    request->is_schema_strict = true;
    return ok;
}

static bool read_output_config(HpRequest *request, json_t *value, GError **error)
{
    static const HpParameterReader readers[] = {{"format", .read = read_format}, {0}};
    static const char *const ignored[] = {"effort", NULL};
    return hp_parameters_read(request, value, &(HpParameters){readers, .ignored = ignored}, error);
}

const HpParameters hp_messages_parameters = {
    .readers = (const HpParameterReader[]){{"thread", .read = hp_refuse_stored},
                                           {"messages", read_messages, .is_required = true},
                                           {"system", .read = hp_read_system},
                                           {"tools", .read = hp_read_flat_tools},
                                           {"tool_choice", .read = read_tool_choice},
                                           {"output_config", .read = read_output_config},
                                           {"output_format", .read = read_format},
                                           {"thinking", .read = read_thinking},
                                           {"stop_sequences", .read = hp_read_stops},
                                           {"max_tokens", .read = hp_read_max_tokens},
                                           {0}},
    .ignored = (const char *const[]){"metadata", "cache_control", "service_tier", "speed",
                                     "inference_geo", "diagnostics", NULL},
};
