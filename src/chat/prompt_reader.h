/* From the ids of a prompt back to its messages, which hold for any model's template. */
#pragma once

#include "chat/chat.h"

/* The {"role", "content"} messages of a prompt that has no tools, calls or hint. NULL if the ids
 * are no such prompt of this chat's. */
json_t *hp_prompt_read(const HpChat *chat, const GArray *ids);
