/* From recorded ids and turns back to chat messages, which hold for any model's template. */
#pragma once

#include "base/json.h"
#include "engine/tokens.h"
#include "model/model.h"

/* The assistant's message in an array of HpToken, without the id that ended it. */
json_t *hp_reply_message_new(const HpModel *model, const GArray *reply);

/* Whether the turns of hp_read_turns are those of an environment that chats. */
bool hp_stored_turns_chat(const json_t *turns);
/* Then, {"messages", "tools"} up to the reply at `depth`, and if is_answered, what followed that.
 * "tools" is left out where there are none. */
json_t *hp_stored_conversation_new(const json_t *turns, size_t depth, bool is_answered);
/* The turn whose whole conversation and tools the turn at `depth` goes on from; 0 if there is none.
 * Only with the user's own agent can that be other than depth - 1. */
size_t hp_stored_turn_get_predecessor(const json_t *turns, size_t depth);
/* The fewest conversations that hold each reply up to `depth` once, after the very messages that it
 * answered. Any other assistant's message in them has a "weight" of 0. */
json_t *hp_stored_conversations_new(const json_t *turns, size_t depth);

/* Actions keep no ids of calls, so this takes those of the results, which would name nothing. */
void hp_messages_drop_ids(json_t *messages);
