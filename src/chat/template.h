/* A model's chat template, ready to turn conversations into text. What a template can do is found
 * by rendering sample conversations (chat/sample.h). What it lacks, such as tools, is added as more
 * Jinja around it, so that an export can carry the very template that training ran. */
#pragma once

#include "chat/jinja/jinja.h"

/* The text of a reply before its reasoning, and between that and its answer. `open` is empty if the
 * prompt ends with it. */
typedef struct {
    char *open, *close;
} HpThoughtTags;

/* Read-only once loaded, so threads may share it. */
typedef struct {
    /* The file or the format that it came from. It has no folder, since messages with it reach
     * stored episodes and a server's clients. */
    char *origin;
    char *source; /* with the additions */
    HpJinja *jinja;
    size_t n_lines_before;                      /* added before the template's own first line */
    bool is_unchanged;                          /* `source` is what the model's folder holds */
    json_t *special_tokens, *response_template; /* as in chat/source.h */

    char *default_system; /* what it writes where there is no system message; or NULL */
    HpThoughtTags thought;
    const char *thought_key; /* of a message, whose text it shows as reasoning; or NULL */
    bool has_switch;         /* enable_thinking changes the prompt */
    bool always_thinks;      /* it had no switch of its own, and its prompts open a thought */
    bool links_results;      /* it wants ids of calls, and the ids or names of results */
    bool needs_short_ids;    /* of nine characters, as Mistral's do */
} HpTemplate;

/* The template of a model folder, or with a `format_name`, that of chat/formats.h. The folder's
 * then gives only its default system message, and need not be there. */
HpTemplate *hp_template_load(const char *folder, const char *format_name, GError **error);
/* From Jinja. `special_tokens` may be NULL. */
HpTemplate *hp_template_new(const char *origin, const char *source, json_t *special_tokens,
                            GError **error);
void hp_template_free(HpTemplate *template);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTemplate, hp_template_free)

/* The template for an export, with which transformers' defaults give the prompts of training. NULL
 * if the model's own does. */
char *hp_template_export_dup(const HpTemplate *template, bool thinking);

typedef enum { HP_SWITCH_OFF, HP_SWITCH_ON, HP_SWITCH_UNSET } HpSwitch;

/* The arguments of transformers' apply_chat_template. */
typedef struct {
    const json_t *messages, *tools; /* as in chat/conversation.h; `tools` may be NULL */
    bool opens_reply;               /* add_generation_prompt */
    HpSwitch thinking;              /* enable_thinking */
} HpRendering;

/* Appends to `text`. Reasoning is given under the template's own key, and calls get ids if it wants
 * them. An error names the template and its line. */
bool hp_template_render(const HpTemplate *template, HpRendering rendering, HpMixedText *text,
                        GError **error);
