/* OpenAI-style messages and tools, in the one form that the rest of hairpin works on.
 *
 * A message has "role" (system, user, assistant or tool) and "content", which is a string. An
 * assistant's may have "tool_calls", never empty, each {"type": "function", "function": {"name",
 * "arguments"}} with an object of arguments and perhaps an "id"; "weight", a number from 0 up; and
 * "reasoning_content", a string that is never empty. A tool's may have "tool_call_id". */
#pragma once

#include "base/json.h"

#define HP_REASONING "reasoning_content"

/* Each reads what logs, clients and environments really write (null content, content parts,
 * arguments as a string, the older roles and "function_call", reasoning between <think> tags,
 * unknown keys), and returns a new value in the form above. An error names the message or tool,
 * counted from 1. */
json_t *hp_message_read(const json_t *message, GError **error);
/* There must be at least one. The results of parallel calls are put in the order of the calls. */
json_t *hp_messages_read(const json_t *messages, GError **error);
/* A list of {"type": "function", "function": {"name", ...}}; empty for NULL or null. Tools of that
 * form are kept as they are, key for key, since a prompt spells them out. */
json_t *hp_tools_read(const json_t *tools, GError **error);

/* Which of the keys that programs use for a call's arguments it has; NULL for none. */
const char *hp_call_get_arguments_key(const json_t *function);

bool hp_message_is(const json_t *message, const char *role);
const char *hp_message_get_content(const json_t *message);

/* A copy for an OpenAI-compatible client or server: arguments become strings, and every call and
 * tool result has an id. */
json_t *hp_messages_for_wire_new(const json_t *messages);
