#include "agent/conversation.h"

#include "chat/calls.h"
#include "env/dialogue.h"

#include <string.h>

static json_t *observation_new(const HpTurn *turn)
{
    json_t *observation =
        hp_json_parse_with(turn->observation, strlen(turn->observation), HP_JSON_EXACT, NULL);
    g_assert(json_object_get(observation, "messages"));
    return observation;
}

/* The user's own agent was sent the action alone, so its later requests hold no more than that. */
static json_t *reply_new(const HpTurn *turn)
{
    const HpEnv *env = turn->tree->env;
    bool is_whole = turn->message && !(env && hp_env_has(env, HP_ENV_OWNS_LOOP));
    return is_whole ? json_deep_copy(turn->message)
                    : hp_reply_parse(turn->action ? turn->action : "");
}

GPtrArray *hp_turn_path_new(const HpTurn *turn)
{
    GPtrArray *path = g_ptr_array_new();
    g_ptr_array_set_size(path, (int)turn->depth + 1);
    for (; turn; turn = turn->parent)
        path->pdata[turn->depth] = (void *)turn;
    return path;
}

static json_t *observation_at(const void *path, size_t depth)
{
    return observation_new(((const GPtrArray *)path)->pdata[depth]);
}

static json_t *reply_at(const void *path, size_t depth)
{
    return reply_new(((const GPtrArray *)path)->pdata[depth]);
}

json_t *hp_conversation_new(const HpTurn *turn)
{
    g_autoptr(GPtrArray) path = hp_turn_path_new(turn);
    return hp_dialogue_read((HpDialogue){observation_at, reply_at, path}, turn->depth);
}

json_t *hp_turn_tools_new(const HpTurn *turn)
{
    g_autoptr(GPtrArray) path = hp_turn_path_new(turn);
    /* Of all environments, only the user's own agent changes its tools. */
    bool may_change = !turn->tree->env || hp_env_has(turn->tree->env, HP_ENV_OWNS_LOOP);
    for (size_t depth = may_change ? turn->depth : 0;;) {
        g_autoptr(json_t) observation = observation_at(path, depth);
        json_t *tools = json_object_get(observation, "tools");
        if (tools || depth == 0)
            return json_incref(tools);
        depth = hp_observation_get_source(observation, depth, &(size_t){0}) - 1;
    }
}

json_t *hp_turn_options_new(const HpTurn *turn)
{
    g_autoptr(json_t) observation = observation_new(turn);
    return json_incref(json_object_get(observation, "options"));
}

json_t *hp_turn_callable_new(const HpTurn *turn)
{
    g_autoptr(json_t) tools = hp_turn_tools_new(turn), options = hp_turn_options_new(turn);
    const json_t *names = json_object_get(options, "allowed_tools");
    json_t *callable = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        const json_t *name = json_object_get(json_object_get(tool, "function"), "name");
        bool is_allowed = !names;
        for (size_t j = 0; j < json_array_size(names); j++)
            is_allowed |= json_equal(name, json_array_get(names, j));
        if (is_allowed)
            json_array_append(callable, tool);
    }
    return callable;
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
