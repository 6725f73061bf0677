#include "run/messages.h"

#include "chat/calls.h"
#include "chat/prompt_reader.h"

json_t *hp_prompt_messages_new(const HpModel *model, const GArray *prompt)
{
    return hp_prompt_read(model->chat, prompt);
}

json_t *hp_reply_message_new(const HpModel *model, const GArray *reply)
{
    const HpToken *ids = (const HpToken *)reply->data;
    bool ended = reply->len > 0 && hp_model_stops_at(model, ids[reply->len - 1]);
    g_autofree char *text = hp_tokenizer_decode(model->tokenizer, ids, reply->len - ended);
    g_autofree char *reasoning = NULL;
    const char *content = hp_chat_split_reply(model->chat, text, &reasoning);
    return json_pack("{s:s, s:s, s:s*}", "role", "assistant", "content", content, HP_REASONING,
                     reasoning);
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
        json_t *reply = hp_reply_parse(action ? action : "");
        json_t *reasoning = hp_json_get_given(json_array_get(turns, i), "reasoning");
        if (reasoning)
            json_object_set(reply, HP_REASONING, reasoning);
        json_array_append_new(messages, reply);
        g_autoptr(json_t) observation = i < depth || is_answered ? observation_new(turns, i) : NULL;
        json_array_extend(messages, json_object_get(observation, "messages"));
    }
    hp_messages_drop_ids(messages);
    if (json_array_size(json_object_get(conversation, "tools")) == 0)
        json_object_del(conversation, "tools");
    return conversation;
}
