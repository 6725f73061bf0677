#include "agent/conversation.h"

#include "base/calls.h"

json_t *hp_conversation_new(const HpTurn *turn)
{
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    for (; turn->parent; turn = turn->parent)
        g_ptr_array_add(path, (void *)turn);
    json_t *conversation = json_loads(turn->observation, 0, NULL);
    json_t *messages = json_object_get(conversation, "messages");
    g_assert(messages);
    for (size_t i = path->len; i-- > 0;) {
        turn = path->pdata[i];
        g_autoptr(json_t) observation = json_loads(turn->observation, 0, NULL);
        json_array_append_new(messages, hp_reply_parse(turn->action ? turn->action : ""));
        json_array_extend(messages, json_object_get(observation, "messages"));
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
