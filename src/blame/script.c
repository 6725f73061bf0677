#include "blame/script.h"

#include "agent/conversation.h"
#include "agent/style.h"
#include "chat/calls.h"

/* ---- For an environment of plain text ---- */

/* A tool call with one text as its argument, such as act(command), stands for that text. */
static char *called_action_dup(const json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    json_t *arguments =
        json_object_get(json_object_get(json_array_get(calls, 0), "function"), "arguments");
    if (json_array_size(calls) != 1 || json_object_size(arguments) != 1)
        return NULL;
    return g_strdup(json_string_value(json_object_iter_value(json_object_iter(arguments))));
}

static bool add_message(json_t *turns, const json_t *message, GError **error)
{
    const char *text = hp_message_get_content(message);
    if (hp_message_is(message, "user") || hp_message_is(message, "tool")) {
        json_t *last = json_array_get(turns, json_array_size(turns) - 1);
        const char *before = hp_json_get_string(last, "observation");
        json_object_set_new(last, "observation", json_sprintf("%s%s", before ? before : "", text));
    }
    if (!hp_message_is(message, "assistant"))
        return true;
    bool calls = json_array_size(json_object_get(message, "tool_calls")) > 0;
    g_autofree char *action = calls ? called_action_dup(message) : hp_find_action(text);
    if (calls && !action)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "an action must be text, or one tool call with one text as its argument");
    json_array_append_new(
        turns, json_pack("{s:s, s:s?}", "text", calls ? action : text, "action", action));
    return true;
}

static bool add_texts(json_t *turns, const json_t *messages, GError **error)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (!add_message(turns, json_array_get(messages, i), error)) {
            g_prefix_error(error, "message %zu: ", i + 1);
            return false;
        }
    }
    return true;
}

/* ---- For a chat ---- */

static void add_chat(json_t *script, const json_t *messages, const json_t *tools)
{
    size_t next = 0;
    g_autofree char *start = hp_observation_dup(messages, &next, tools);
    json_object_set_new(script, "start", json_string(start));
    while (next < json_array_size(messages)) {
        const json_t *reply = json_array_get(messages, next++);
        g_autofree char *text = hp_reply_text_dup(reply);
        g_autofree char *action = hp_style_parse(hp_style_find("tools"), text);
        g_autofree char *observation = hp_observation_dup(messages, &next, NULL);
        json_array_append_new(json_object_get(script, "turns"),
                              json_pack("{s:s, s:s?, s:s}", "text", text, "action", action,
                                        "observation", observation));
    }
}

/* ---- An episode ---- */

json_t *hp_script_from_log_new(const HpLogEntry *entry, const HpEnv *env, GError **error)
{
    if (env && (!entry->task || (entry->seed && !json_is_integer(entry->seed)))) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "it must be {\"task\": ID, \"messages\": [...]}, with a whole number as any "
                    "\"seed\"");
        return NULL;
    }
    json_t *turns = json_array();
    g_autoptr(json_t) script = json_pack("{s:s, s:I, s:o}", "task", entry->task ? entry->task : "",
                                         "seed", json_integer_value(entry->seed), "turns", turns);
    if (!env || hp_env_has(env, HP_ENV_CHATS))
        add_chat(script, entry->messages, entry->tools);
    else if (!add_texts(turns, entry->messages, error))
        return NULL;
    if (json_array_size(turns) == 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "no message has the role \"assistant\"");
        return NULL;
    }
    return g_steal_pointer(&script);
}
