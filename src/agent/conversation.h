/* An episode in an environment that chats, as the conversation that it is. */
#pragma once

#include "agent/episode.h"
#include "chat/conversation.h"

/* A new array that lends the turns from the root to `turn`. */
GPtrArray *hp_turn_path_new(const HpTurn *turn);

/* What the reply after `turn` answers: "messages", "tools" and "options", as in env/dialogue.h. */
json_t *hp_conversation_new(const HpTurn *turn);
/* Parts of that: its tools, its options or NULL, and the tools that those let the reply call. */
json_t *hp_turn_tools_new(const HpTurn *turn);
json_t *hp_turn_options_new(const HpTurn *turn);
json_t *hp_turn_callable_new(const HpTurn *turn);

/* The observation that holds the messages from *next up to an assistant's, where it leaves *next.
 * `tools` is NULL but for the first observation. */
char *hp_observation_dup(const json_t *messages, size_t *next, const json_t *tools);
