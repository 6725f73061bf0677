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

/* The formats' names, by index; NULL past the last. */
const char *hp_chat_format_name(size_t index);

typedef struct {
    const HpChatFormat *format;
    char *default_system;    /* NULL if conversations get no system text of the template's own */
    const char *tools_after; /* what follows the list of tools; NULL if they can't be shown */
    bool is_recognised;      /* as that format, rather than named so by the user */
} HpTemplate;

/* Reads the template of a model folder. With a `format_name`, it need not be recognised or even be
 * there, and gives only its default system text. `out` is to be cleared either way. */
bool hp_template_read(const char *folder, const char *format_name, HpTemplate *out, GError **error);
void hp_template_clear(HpTemplate *template);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpTemplate, hp_template_clear)

/* The Jinja of a folder's template; NULL if it has none. */
char *hp_template_source_dup(const char *folder);
