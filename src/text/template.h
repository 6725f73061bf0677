/* The table of chat formats, and which of them a model's Jinja template spells. */
#pragma once

#include "base/error.h"

/* The markup of a family of formats. A turn is role_open, the role, role_close, the content,
 * end_of_turn and after_turn. */
typedef struct {
    const char *begin, *role_open, *role_close, *end_of_turn, *after_turn;
    bool trims; /* content loses the white space at its ends */
    bool has_tools;
} HpMarkup;

/* What stands around the list of tools in Qwen's convention. Models were trained on these words. */
#define HP_TOOLS_BEFORE                                                                            \
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are "     \
    "provided with function signatures within <tools></tools> XML tags:\n<tools>"
#define HP_TOOLS_AFTER                                                                             \
    "\n</tools>\n\nFor each function call, return a json object with function name and arguments " \
    "within <tool_call></tool_call> XML tags:\n<tool_call>\n{\"name\": <function-name>, "          \
    "\"arguments\": <args-json-object>}\n</tool_call>"

typedef struct {
    const char *name;
    const HpMarkup *markup;
    /* If set, there is always a system turn, and it starts with this. */
    const char *preamble;
    /* What follows the assistant's header with thinking on and off; NULL for nothing. */
    const char *open_thinking, *open_answer;
    bool drops_thoughts; /* <think> blocks are kept only after the last question */
    bool always_opens;   /* the assistant's header ends every conversation, asked for or not */

    /* Patterns that the template must match, and one that it must not. */
    const char *needs[3], *never;
    /* If set, the template may quote or print nothing but these words and a default system text. */
    const char *words;
} HpChatFormat;

/* Recognises the template of a model folder. *default_system becomes a new string, or NULL if the
 * template gives conversations no system text of its own. */
const HpChatFormat *hp_template_recognise(const char *folder, char **default_system,
                                          GError **error);
