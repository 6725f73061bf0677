#include "run/messages.h"

#include "chat/calls.h"
#include "chat/conversation.h"
#include "env/dialogue.h"

#include <string.h>

json_t *hp_reply_message_new(const HpModel *model, const GArray *reply)
{
    const HpToken *ids = (const HpToken *)reply->data;
    bool ended = reply->len > 0 && hp_model_stops_at(model, ids[reply->len - 1]);
    g_autofree char *text = hp_tokenizer_decode(model->tokenizer, ids, reply->len - ended);
    return hp_chat_parse_plain_reply(model->chat, text);
}

/* ---- Chats, whose turns hold their messages ---- */

static json_t *observation_new(const json_t *turns, size_t depth)
{
    const char *text = hp_json_get_string(json_array_get(turns, depth), "observation");
    return text ? hp_json_parse_with(text, strlen(text), HP_JSON_EXACT, NULL) : NULL;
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

static json_t *reply_new(const json_t *turns, size_t depth)
{
    const char *action = hp_json_get_string(json_array_get(turns, depth), "action");
    json_t *reply = hp_reply_parse(action ? action : "");
    json_object_set(reply, HP_REASONING,
                    hp_json_get_given(json_array_get(turns, depth), "reasoning"));
    return reply;
}

typedef struct {
    const json_t *turns;
    const bool *is_trained; /* by depth; NULL gives no message a weight */
} Record;

static json_t *untrained(json_t *message)
{
    json_object_set_new(message, "weight", json_integer(0));
    return message;
}

static json_t *observation_at(const void *data, size_t depth)
{
    const Record *record = data;
    json_t *observation = observation_new(record->turns, depth);
    const json_t *messages = json_object_get(observation, "messages");
    for (size_t i = 0; record->is_trained && i < json_array_size(messages); i++)
        if (hp_message_is(json_array_get(messages, i), "assistant"))
            untrained(json_array_get(messages, i));
    return observation;
}

static json_t *reply_at(const void *data, size_t depth)
{
    const Record *record = data;
    json_t *reply = reply_new(record->turns, depth);
    return record->is_trained && !record->is_trained[depth] ? untrained(reply) : reply;
}

static json_t *conversation_new(Record record, size_t depth, bool is_answered)
{
    json_t *conversation = hp_dialogue_read((HpDialogue){observation_at, reply_at, &record},
                                            is_answered ? depth : depth - 1);
    json_t *messages = json_object_get(conversation, "messages");
    if (!is_answered)
        json_array_append_new(messages, reply_at(&record, depth));
    hp_messages_drop_ids(messages);
    json_object_del(conversation, "options");
    if (json_array_size(json_object_get(conversation, "tools")) == 0)
        json_object_del(conversation, "tools");
    return conversation;
}

json_t *hp_stored_conversation_new(const json_t *turns, size_t depth, bool is_answered)
{
    return conversation_new((Record){.turns = turns}, depth, is_answered);
}

size_t hp_stored_turn_get_predecessor(const json_t *turns, size_t depth)
{
    g_autoptr(json_t) observation = observation_new(turns, depth - 1);
    size_t n_kept = 0, source = hp_observation_get_source(observation, depth - 1, &n_kept);
    return n_kept == SIZE_MAX && !json_object_get(observation, "tools") ? source : 0;
}

json_t *hp_stored_conversations_new(const json_t *turns, size_t depth)
{
    /* Where two turns go on from one, the first gets it. */
    g_autofree size_t *predecessors = g_new0(size_t, depth + 1);
    g_autofree bool *is_followed = g_new0(bool, depth + 1);
    for (size_t turn = 1; turn <= depth; turn++) {
        size_t earlier = hp_stored_turn_get_predecessor(turns, turn);
        predecessors[turn] = is_followed[earlier] ? 0 : earlier;
        is_followed[earlier] = true;
    }
    json_t *conversations = json_array();
    for (size_t last = 1; last <= depth; last++) {
        if (is_followed[last])
            continue;
        g_autofree bool *is_trained = g_new0(bool, depth + 1);
        for (size_t turn = last; turn > 0; turn = predecessors[turn])
            is_trained[turn] = true;
        json_array_append_new(conversations,
                              conversation_new((Record){turns, is_trained}, last, false));
    }
    return conversations;
}
