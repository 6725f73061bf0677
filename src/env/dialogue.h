/* The conversation at a turn of a chat, put together from the observations and replies before it.
 *
 * An observation's "messages" follow the reply that it answers. An agent that owns its loop may ask
 * anything next, so its observations can also have:
 *
 * - "keeps": {"turn": T, "messages": K}. The messages then follow the first K of those that turn T
 *   was shown and wrote. With K = 0 they are a new conversation.
 * - "tools", which replace those of the turn that it follows.
 * - "options", which bind the next reply alone: "allowed_tools" (names), "must_call", "one_call",
 *   "schema" (of a reply that calls no tool), "stop" (strings) and "max_tokens".
 *
 * So an episode is stored in the size of what was new in each request. */
#pragma once

#include "base/json.h"

/* Turns count from 1, and observation 0 is the first. A missing observation is NULL. */
typedef struct {
    json_t *(*observation_new)(const void *data, size_t turn);
    json_t *(*reply_new)(const void *data, size_t turn);
    const void *data;
} HpDialogue;

/* {"messages", "tools", "options"}, up to and with the observation after `turn`. The last two may
 * be missing. The lists are the caller's, and the messages are those that `dialogue` gave. */
json_t *hp_dialogue_read(HpDialogue dialogue, size_t turn);

/* The turn whose conversation the observation after `turn` goes on from, and how many of that
 * conversation's messages it keeps: SIZE_MAX for all. */
size_t hp_observation_get_source(const json_t *observation, size_t turn, size_t *n_kept);
/* A few words for a reader on an observation that has "keeps"; NULL for any other. */
char *hp_observation_describe_dup(const json_t *observation);
