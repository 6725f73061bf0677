/* A prompt is cut at the id that ends a turn, which no text can spell. What stands before each
 * role's content is found by having the chat format write an empty conversation. */
#include "run/messages.h"

#include "chat/calls.h"

#include <string.h>

static const char *const roles[] = {"system", "user", "assistant"};

/* The text before each end of turn, and last the text after them all. */
static char **split_turns(const HpModel *model, const GArray *ids)
{
    g_autoptr(GStrvBuilder) turns = g_strv_builder_new();
    const HpToken *id = (const HpToken *)ids->data;
    for (size_t first = 0, i = 0; i <= ids->len; i++) {
        if (i < ids->len && id[i] != hp_chat_end_of_turn(model->chat))
            continue;
        g_autofree char *text = hp_tokenizer_decode(model->tokenizer, id + first, i - first);
        g_strv_builder_add(turns, text);
        first = i + 1;
    }
    return g_strv_builder_end(turns);
}

/* In the order of `roles`. */
static char **headers_new(const HpModel *model)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_chat_begin(model->chat, "", ids);
    hp_chat_add_user(model->chat, (const char *[]){""}, 1, ids);
    hp_chat_open_assistant(model->chat, false, ids);
    return split_turns(model, ids);
}

json_t *hp_prompt_messages_new(const HpModel *model, const GArray *prompt)
{
    if (prompt->len == 0)
        return NULL;
    g_auto(GStrv) headers = headers_new(model);
    g_auto(GStrv) turns = split_turns(model, prompt);
    g_autoptr(json_t) messages = json_array();
    for (char **turn = turns; turn[1]; turn++) {
        size_t role = 0;
        while (!g_str_has_prefix(*turn, headers[role]))
            if (++role == G_N_ELEMENTS(roles))
                return NULL;
        json_array_append_new(messages,
                              hp_json_message_new(roles[role], *turn + strlen(headers[role])));
    }
    return json_array_size(messages) ? g_steal_pointer(&messages) : NULL;
}

json_t *hp_reply_message_new(const HpModel *model, const GArray *reply)
{
    const HpToken *ids = (const HpToken *)reply->data;
    bool ended = reply->len > 0 && hp_model_stops_at(model, ids[reply->len - 1]);
    g_autofree char *text = hp_tokenizer_decode(model->tokenizer, ids, reply->len - ended);
    return hp_json_message_new("assistant", text);
}

/* ---- Chats, whose turns hold their messages ---- */

static json_t *observation_new(const json_t *turns, size_t depth)
{
    const char *text = hp_json_get_string(json_array_get(turns, depth), "observation");
    return text ? json_loads(text, 0, NULL) : NULL;
}

bool hp_stored_turns_chat(const json_t *turns)
{
    g_autoptr(json_t) start = observation_new(turns, 0);
    const json_t *messages = json_object_get(start, "messages");
    return json_is_array(json_object_get(start, "tools")) && json_is_array(messages);
}

void hp_messages_drop_ids(json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++)
        json_object_del(json_array_get(messages, i), "tool_call_id");
}

json_t *hp_stored_conversation_new(const json_t *turns, size_t depth, bool is_answered)
{
    json_t *conversation = observation_new(turns, 0),
           *messages = json_object_get(conversation, "messages");
    for (size_t i = 1; i <= depth; i++) {
        const char *action = hp_json_get_string(json_array_get(turns, i), "action");
        json_array_append_new(messages, hp_reply_parse(action ? action : ""));
        g_autoptr(json_t) observation = i < depth || is_answered ? observation_new(turns, i) : NULL;
        json_array_extend(messages, json_object_get(observation, "messages"));
    }
    hp_messages_drop_ids(messages);
    if (json_array_size(json_object_get(conversation, "tools")) == 0)
        json_object_del(conversation, "tools");
    return conversation;
}
