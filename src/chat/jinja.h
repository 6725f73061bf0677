/* hairpin's own Jinja template: ChatML with Qwen's convention for tools, for the exports of models
 * whose template has none. */
#pragma once

#include <stdbool.h>

/* What stands around the list of tools in Qwen's convention. Models were trained on these words. */
#define HP_TOOLS_BEFORE                                                                            \
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are "     \
    "provided with function signatures within <tools></tools> XML tags:\n<tools>"
#define HP_TOOLS_AFTER_WITH(open, close)                                                           \
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments " \
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n" open "\"name\": <function-name>, "   \
    "\"arguments\": <args-json-object>" close "\n</tool_call>"
#define HP_TOOLS_AFTER HP_TOOLS_AFTER_WITH("{", "}")

/* `default_system` may be NULL. */
char *hp_jinja_dup(const char *default_system);

/* Whether `source` is that template. If so, *default_system becomes a new string, or NULL. */
bool hp_jinja_read(const char *source, char **default_system);
