/* The formats that the key chat_format names, for a model whose own template is missing or unfit.
 * Each is templates/format.jinja with a few variables set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What stands around the list of tools in Qwen's convention. Models were trained on these words. */
#define HP_TOOLS_BEFORE                                                                            \
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are "     \
    "provided with function signatures within <tools></tools> XML tags:\n<tools>"
#define HP_TOOLS_AFTER                                                                             \
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments " \
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n{\"name\": <function-name>, "          \
    "\"arguments\": <args-json-object>}\n</tool_call>"

/* A turn is role_open, the role, role_close, the content and turn_end. */
typedef struct {
    const char *begin, *role_open, *role_close, *turn_end;
    bool trims; /* content loses the white space at its ends */
} HpTurnMarkup;

typedef struct {
    const char *name;
    const HpTurnMarkup *markup;
    /* If set, there is always a system turn, and it starts with this. */
    const char *preamble;
    /* What follows the assistant's header with thinking on and off; NULL for nothing. */
    const char *open_thinking, *open_answer;
    bool drops_thoughts; /* reasoning is shown only after the last question */
    bool always_opens;   /* the assistant's header ends every conversation, asked for or not */
} HpChatFormat;

/* By index; NULL past the last. */
const HpChatFormat *hp_chat_format_at(size_t index);
const char *hp_chat_format_name(size_t index);

/* The format as a template. `default_system` may be NULL. */
char *hp_chat_format_jinja_dup(const HpChatFormat *format, const char *default_system);
