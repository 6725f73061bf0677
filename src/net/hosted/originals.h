/* A hosted agent's replies as its server wrote them. An episode keeps only a reply's words and
 * calls, but providers want their own call ids and fields back in later requests: Gemini its
 * thought_signature, DeepSeek its reasoning_content, OpenRouter its reasoning_details.
 *
 * A reply is known by its text and by the conversation before it, so branches of a search share
 * what they have in common. Messages are in the form of chat/conversation.h. */
#pragma once

#include "base/json.h"

typedef struct HpOriginals HpOriginals;

HpOriginals *hp_originals_new(void);
void hp_originals_free(HpOriginals *originals);

/* `original` is the server's message in reply to `messages`, which was read as `text`. */
void hp_originals_add(HpOriginals *originals, const json_t *messages, const char *text,
                      json_t *original);
/* A copy of the messages in which each known reply has its ids and fields again. */
json_t *hp_originals_restore_new(const HpOriginals *originals, const json_t *messages);
