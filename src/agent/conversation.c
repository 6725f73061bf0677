#include "agent/conversation.h"

#include "chat/calls.h"

json_t *hp_turn_messages_new(const HpTurn *turn)
{
    json_t *observation = json_loads(turn->observation, 0, NULL);
    json_t *messages = json_object_get(observation, "messages");
    g_assert(messages);
    if (turn->parent)
        json_array_insert_new(messages, 0,
                              turn->message ? json_deep_copy(turn->message)
                                            : hp_reply_parse(turn->action ? turn->action : ""));
    return observation;
}

GPtrArray *hp_turn_path_new(const HpTurn *turn)
{
    GPtrArray *path = g_ptr_array_new();
    g_ptr_array_set_size(path, (int)turn->depth + 1);
    for (; turn; turn = turn->parent)
        path->pdata[turn->depth] = (void *)turn;
    return path;
}

json_t *hp_conversation_new(const HpTurn *turn)
{
    g_autoptr(GPtrArray) path = hp_turn_path_new(turn);
    json_t *conversation = hp_turn_messages_new(path->pdata[0]);
    for (size_t i = 1; i < path->len; i++) {
        g_autoptr(json_t) added = hp_turn_messages_new(path->pdata[i]);
        json_array_extend(json_object_get(conversation, "messages"),
                          json_object_get(added, "messages"));
    }
    return conversation;
}

json_t *hp_tree_tools_new(const HpTree *tree)
{
    g_autoptr(json_t) start = hp_conversation_new(tree->root);
    return json_incref(json_object_get(start, "tools"));
}

char *hp_observation_dup(const json_t *messages, size_t *next, const json_t *tools)
{
    json_t *seen = json_array();
    for (json_t *message = NULL;
         (message = json_array_get(messages, *next)) && !hp_message_is(message, "assistant");
         ++*next)
        json_array_append(seen, message);
    g_autoptr(json_t) observation = json_pack("{s:o, s:O*}", "messages", seen, "tools", tools);
    return json_dumps(observation, JSON_COMPACT);
}
