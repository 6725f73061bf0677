/* The "response_template" of a tokenizer_config.json, which is transformers' declarative way to
 * parse a reply. It serves a model that no row of syntax.h fits, whose replies are then parsed but
 * not constrained. A template never changes once made, so threads may share it. */
#pragma once

#include "base/json.h"

typedef struct HpResponseTemplate HpResponseTemplate;

/* What is not supported is refused by name. */
HpResponseTemplate *hp_response_template_new(const json_t *spec, GError **error);
void hp_response_template_free(HpResponseTemplate *template);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpResponseTemplate, hp_response_template_free)

/* A new assistant's message, as hp_call_syntax_parse gives one. It has "reasoning_content" if the
 * template finds that, or "thinking". Leave the token that ended the turn in `text`, since some
 * templates look for it. Where transformers would raise an error, or where the patterns take more
 * steps than the text's length warrants, all is content. */
json_t *hp_response_template_parse(const HpResponseTemplate *template, const char *text,
                                   const json_t *tools);
