/* An assistant's message as the text that a model writes, in Qwen's convention: its content, and
 * then each call as a JSON object between tags. That text is also a tool-calling agent's action. */
#pragma once

#include "base/json.h"

#define HP_CALL_OPEN "<tool_call>"
#define HP_CALL_CLOSE "</tool_call>"

/* The spelling of Python's json.dumps with ensure_ascii off, which chat templates use. */
char *hp_json_spaced_dup(const json_t *value);

/* What stands between the tags of one of a message's "tool_calls", without the newlines. */
char *hp_call_text_dup(const json_t *call);

/* `message` is in the form of chat/conversation.h. */
char *hp_reply_text_dup(const json_t *message);
/* A new message in that form, from any bytes. What is not a well-formed call stays content, which
 * loses the white space at its ends. With a call inside another, all is content. Calls get no ids.
 */
json_t *hp_reply_parse(const char *text);
/* The one spelling of all texts that parse alike. */
char *hp_reply_canonical_dup(const char *text);
