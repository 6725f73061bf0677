/* Requests to OpenAI's Responses API. Its input is a flat list of items, in which one reply is
 * several: its reasoning, its text and each of its calls. */
#include "chat/content.h"
#include "chat/conversation.h"
#include "net/api/parameters.h"

static json_t *get_last(const json_t *messages)
{
    return json_array_get(messages, json_array_size(messages) - 1);
}

static json_t *start_reply(json_t *messages)
{
    json_array_append_new(messages, hp_json_message_new("assistant", ""));
    return get_last(messages);
}

/* The reply that a call belongs to. */
static json_t *get_reply(json_t *messages)
{
    return hp_message_is(get_last(messages), "assistant") ? get_last(messages)
                                                          : start_reply(messages);
}

static bool add_message(json_t *messages, const json_t *item, GError **error)
{
    g_autoptr(json_t) message = hp_message_read(item, error);
    if (!message)
        return false;
    json_t *last = get_last(messages);
    bool joins = hp_message_is(message, "assistant") && hp_message_is(last, "assistant") &&
                 !*hp_message_get_content(last) &&
                 (json_object_get(last, HP_REASONING) || json_object_get(last, "tool_calls"));
    return (joins ? json_object_update(last, message) : json_array_append(messages, message)) == 0;
}

/* OpenAI's own models give only a summary, or text that is encrypted. */
static bool add_reasoning(json_t *messages, const json_t *item, G_GNUC_UNUSED GError **error)
{
    const json_t *parts = json_object_get(item, "content");
    parts = json_array_size(parts) > 0 ? parts : json_object_get(item, "summary");
    g_autoptr(GString) thought = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const char *text = hp_json_get_string(json_array_get(parts, i), "text");
        g_string_append_printf(thought, "%s%s", thought->len > 0 ? "\n" : "", text ? text : "");
    }
    if (thought->len > 0)
        json_object_set_new(start_reply(messages), HP_REASONING, json_string(thought->str));
    return true;
}

static bool add_call(json_t *messages, const json_t *item, GError **error)
{
    g_autoptr(json_t) spelt =
        json_pack("{s:s, s:[{s:O*, s:O*, s:O*}]}", "role", "assistant", "tool_calls", "id",
                  json_object_get(item, "call_id"), "name", json_object_get(item, "name"),
                  "arguments", json_object_get(item, "arguments"));
    g_autoptr(json_t) read = hp_message_read(spelt, error);
    if (read)
        hp_message_add_call_take(get_reply(messages),
                                 json_incref(get_last(json_object_get(read, "tool_calls"))));
    return read;
}

static bool add_result(json_t *messages, const json_t *item, GError **error)
{
    g_autofree char *text = hp_content_dup(hp_json_get_given(item, "output"), true, error);
    if (text)
        json_array_append_new(messages,
                              json_pack("{s:s, s:s, s:s*}", "role", "tool", "content", text,
                                        "tool_call_id", hp_json_get_string(item, "call_id")));
    return text;
}

static bool add_item(json_t *messages, const json_t *item, GError **error)
{
    static const struct {
        const char *type;
        bool (*add)(json_t *messages, const json_t *item, GError **error);
    } kinds[] = {{"message", add_message},
                 {"reasoning", add_reasoning},
                 {"function_call", add_call},
                 {"function_call_output", add_result}};
    const char *type = hp_json_get_string(item, "type");
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (!type || g_str_equal(type, kinds[i].type))
            return kinds[i].add(messages, item, error);
    return hp_fail(error, HP_ERROR_UNSUPPORTED,
                   "has the type \"%.40s\", not message, reasoning, function_call or "
                   "function_call_output",
                   type);
}

static bool read_input(HpRequest *request, json_t *value, GError **error)
{
    g_autoptr(json_t) messages = json_array();
    if (json_is_string(value))
        json_array_append_new(messages, hp_json_message_new("user", json_string_value(value)));
    else if (!json_is_array(value))
        return hp_fail(error, HP_ERROR_INPUT, "must be a string or a list of items");
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!add_item(messages, json_array_get(value, i), error)) {
            g_prefix_error(error, "item %zu ", i + 1);
            return false;
        }
    }
    request->messages = hp_messages_read(messages, error);
    return request->messages;
}

static bool read_text(HpRequest *request, json_t *value, GError **error)
{
    static const HpParameterReader readers[] = {{"format", .read = hp_read_format}, {0}};
    static const char *const ignored[] = {"verbosity", NULL};
    return hp_parameters_read(request, value, &(HpParameters){readers, .ignored = ignored}, error);
}

static bool read_reasoning(HpRequest *request, json_t *value, GError **error)
{
    static const HpParameterReader readers[] = {{"effort", .read = hp_read_effort}, {0}};
    static const HpNeutralParameter neutrals[] = {
        {"mode", "\"standard\""}, {"context", "\"auto\""}, {0}};
    static const char *const ignored[] = {"summary", "generate_summary", NULL};
    return hp_parameters_read(request, value,
                              &(HpParameters){readers, neutrals, .ignored = ignored}, error);
}

/* The others that it may name are parts of items that this server never writes. */
static bool read_include(HpRequest *request, json_t *value, GError **error)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        request->has_logprobs |= g_strcmp0(json_string_value(json_array_get(value, i)),
                                           "message.output_text.logprobs") == 0;
    return json_is_array(value) || hp_fail(error, HP_ERROR_INPUT, "must be a list");
}

const HpParameters hp_responses_parameters = {
    .readers = (const HpParameterReader[]){{"previous_response_id", .read = hp_refuse_stored},
                                           {"conversation", .read = hp_refuse_stored},
                                           {"prompt", .read = hp_refuse_stored},
                                           {"input", read_input, .is_required = true},
                                           {"instructions", .read = hp_read_system},
                                           {"tools", .read = hp_read_flat_tools},
                                           {"tool_choice", .read = hp_read_tool_choice},
                                           {"parallel_tool_calls", .read = hp_read_parallel_calls},
                                           {"text", .read = read_text},
                                           {"reasoning", .read = read_reasoning},
                                           {"max_output_tokens", .read = hp_read_max_tokens},
                                           {"include", .read = read_include},
                                           {"top_logprobs", .read = hp_read_top_logprobs},
                                           {0}},
    .neutrals = (const HpNeutralParameter[]){{"background", "false"},
                                             {"truncation", "\"disabled\""},
                                             {"context_management", "[]"},
                                             {0}},
    /* max_tool_calls counts only the tools that OpenAI runs itself. */
    .ignored = (const char *const[]){"user", "metadata", "store", "service_tier", "stream_options",
                                     "max_tool_calls", "safety_identifier", "prompt_cache_key",
                                     "prompt_cache_options", "prompt_cache_retention", NULL},
    .echoed = (const char *const[]){"instructions", "tools", "tool_choice", "parallel_tool_calls",
                                    "text", "reasoning", "max_output_tokens", "temperature",
                                    "top_p", "top_logprobs", "metadata", NULL},
};
