#include "analysis/log.h"

#include "agent/conversation.h"
#include "agent/style.h"
#include "base/calls.h"

/* ---- For an environment of plain text ---- */

/* A tool call with one text as its argument, such as act(command), stands for that text. */
static char *called_action_dup(const json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    json_t *given =
        json_object_get(json_object_get(json_array_get(calls, 0), "function"), "arguments");
    g_autoptr(json_t) arguments =
        json_is_string(given) ? json_loads(json_string_value(given), 0, NULL) : json_incref(given);
    if (json_array_size(calls) != 1 || json_object_size(arguments) != 1)
        return NULL;
    return g_strdup(json_string_value(json_object_iter_value(json_object_iter(arguments))));
}

static bool add_message(json_t *turns, const json_t *message, GError **error)
{
    const char *role = hp_json_get_string(message, "role");
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool", NULL};
    if (!role || !g_strv_contains(roles, role))
        return hp_fail(error, HP_ERROR_INPUT,
                       "its role must be system, developer, user, assistant or tool");
    g_autofree char *text = hp_json_content_dup(json_object_get(message, "content"));
    if (g_str_equal(role, "user") || g_str_equal(role, "tool")) {
        json_t *last = json_array_get(turns, json_array_size(turns) - 1);
        const char *before = hp_json_get_string(last, "observation");
        json_object_set_new(last, "observation", json_sprintf("%s%s", before ? before : "", text));
    }
    if (!g_str_equal(role, "assistant"))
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

/* Actions keep no ids, so the results of parallel calls are put in the order of the calls. */
static void order_results(json_t *messages, size_t first, const json_t *calls)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *id = json_object_get(json_array_get(calls, i), "id");
        for (size_t j = first; hp_message_is(json_array_get(messages, j), "tool"); j++) {
            if (!json_equal(json_object_get(json_array_get(messages, j), "tool_call_id"), id))
                continue;
            json_t *displaced = json_incref(json_array_get(messages, first));
            json_array_set(messages, first++, json_array_get(messages, j));
            json_array_set_new(messages, j, displaced);
            break;
        }
    }
}

static bool add_chat(json_t *script, const json_t *line, GError **error)
{
    g_autoptr(json_t) messages = hp_messages_read(json_object_get(line, "messages"), error);
    g_autoptr(json_t) tools =
        messages ? hp_tools_read(json_object_get(line, "tools"), error) : NULL;
    if (!tools)
        return false;
    size_t next = 0;
    g_autofree char *start = hp_observation_dup(messages, &next, tools);
    json_object_set_new(script, "start", json_string(start));
    while (next < json_array_size(messages)) {
        const json_t *reply = json_array_get(messages, next++);
        order_results(messages, next, json_object_get(reply, "tool_calls"));
        g_autofree char *text = hp_reply_text_dup(reply);
        g_autofree char *action = hp_style_parse(hp_style_find("tools"), text);
        g_autofree char *observation = hp_observation_dup(messages, &next, NULL);
        json_array_append_new(json_object_get(script, "turns"),
                              json_pack("{s:s, s:s?, s:s}", "text", text, "action", action,
                                        "observation", observation));
    }
    return true;
}

/* ---- A line ---- */

static json_t *task_new(const json_t *task)
{
    if (json_is_integer(task))
        return json_sprintf("%lld", json_integer_value(task));
    return json_string(json_is_string(task) ? json_string_value(task) : "");
}

json_t *hp_script_from_log_new(const json_t *line, const HpEnv *env, GError **error)
{
    const json_t *task = json_object_get(line, "task"), *seed = json_object_get(line, "seed");
    const json_t *messages = json_object_get(line, "messages");
    if (env && (!(json_is_string(task) || json_is_integer(task)) || !json_is_array(messages) ||
                (seed && !json_is_null(seed) && !json_is_integer(seed)))) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "it must be {\"task\": ID, \"messages\": [...]}, with a whole number as any "
                    "\"seed\"");
        return NULL;
    }
    json_t *turns = json_array();
    g_autoptr(json_t) script = json_pack("{s:o, s:I, s:o}", "task", task_new(task), "seed",
                                         json_integer_value(seed), "turns", turns);
    if (!env || hp_env_has(env, HP_ENV_CHATS) ? !add_chat(script, line, error)
                                              : !add_texts(turns, messages, error))
        return NULL;
    if (json_array_size(turns) == 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "no message has the role \"assistant\"");
        return NULL;
    }
    return g_steal_pointer(&script);
}
