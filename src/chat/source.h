/* What a model folder's files say about its chat template. */
#pragma once

#include "base/json.h"

typedef struct {
    char *path;                /* of the file that holds the template, or would */
    char *jinja;               /* NULL if there is none */
    bool is_joined;            /* it is made of two templates, one of them for tools */
    json_t *special_tokens;    /* bos_token and the like, by name, which a template may print */
    json_t *response_template; /* transformers' description of a reply, or NULL */
} HpChatSource;

/* The template is chat_template.jinja, or else the one in tokenizer_config.json. `out` is to be
 * cleared either way. */
bool hp_chat_source_read(const char *folder, HpChatSource *out, GError **error);
void hp_chat_source_clear(HpChatSource *source);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpChatSource, hp_chat_source_clear)

/* The folder's default template alone; NULL if it has none, or it can't be read. */
char *hp_template_source_dup(const char *folder);

/* Appends Jinja that more is to follow. Jinja ignores one newline at the very end of a template,
 * so this leaves that out. */
void hp_jinja_append(GString *to, const char *jinja);
/* Appends a line of Jinja that sets a variable to a string, or to none for NULL. */
void hp_jinja_declare(GString *to, const char *name, const char *value);
void hp_jinja_declare_flag(GString *to, const char *name, bool value);
