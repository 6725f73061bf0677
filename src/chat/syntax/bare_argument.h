/* Gives a type to an argument that is written without quotes, where 12 may be a number or a string.
 * Tools are in the form of chat/conversation.h. */
#pragma once

#include "base/json.h"

/* Under OpenAI's key for it, or that of Anthropic, MCP or Gemini. NULL if the tool has none. */
const json_t *hp_tool_get_schema(const json_t *tool);
/* The same, for the tool of that name. `tools` may be NULL. */
const json_t *hp_tools_find_schema(const json_t *tools, const char *name);

/* The value that the text spells in JSON or Python, unless the text itself, as a string, fits the
 * tool's schema better. `schema` may be NULL. */
json_t *hp_bare_argument_new(const char *text, const char *key, const json_t *schema);
