/* The ways in which models write tool calls. A model's chat template writes its calls, and the
 * syntax reads them back. agent/guide.h holds a model to one. */
#pragma once

#include "base/json.h"

typedef struct HpCallSyntax HpCallSyntax;

/* NULL past the last. 0 is Hermes, which a model with no syntax of its own gets. */
const HpCallSyntax *hp_call_syntax_at(size_t index);
const char *hp_call_syntax_name(const HpCallSyntax *syntax);
/* The token that ends a turn after its calls; NULL for the ordinary end of turn. */
const char *hp_call_syntax_end(const HpCallSyntax *syntax);

/* A new assistant's message in the form of chat/conversation.h, from any bytes, with the contract
 * of hp_reply_parse. Control tokens are spelt out in `text`. `tools` may be NULL. Where a syntax
 * doesn't quote strings, their schemas give the arguments' types. */
json_t *hp_call_syntax_parse(const HpCallSyntax *syntax, const char *text, const json_t *tools);
/* For streaming: how many of the first `size` bytes of a reply are content for certain, as no call
 * starts or may be starting there. */
size_t hp_call_syntax_count_content(const HpCallSyntax *syntax, const char *text, size_t size);

/* A message's "tool_calls" as the syntax's templates write them. */
char *hp_call_syntax_text_dup(const HpCallSyntax *syntax, const json_t *calls);

/* A new assistant's message with one or two calls, whose arguments show how a template writes each
 * kind of value. Try two first: a template that allows only one call refuses them. */
json_t *hp_call_syntax_probe_new(size_t n_calls);
/* The syntax of a template that wrote `text` for the message, after the assistant's header and
 * without the end of turn. Relatives such as Qwen3.5 and Qwen3.6 parse each other's calls but spell
 * them differently, so this prefers the one that spells them as the text does. NULL if no syntax
 * reads the message's calls back. */
const HpCallSyntax *hp_call_syntax_find(const char *text, const json_t *message);
