/* Holds a reply to its tools. The model writes freely until it opens a call. From there it may only
 * name one of the tools and give arguments that fit its schema, and then open another call or end.
 */
#pragma once

#include "chat/syntax/syntax.h"
#include "engine/engine.h"
#include "model/model.h"

/* A model's tokens in the order of their bytes, and the syntax of its calls. Slow to make, so keep
 * it. The model is lent. Calls end with hp_call_syntax_end if that is among its stop ids. */
typedef struct HpSortedVocab HpSortedVocab;

HpSortedVocab *hp_sorted_vocab_new(const HpModel *model, const HpCallSyntax *syntax);
void hp_sorted_vocab_free(HpSortedVocab *vocab);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSortedVocab, hp_sorted_vocab_free)

/* For one generation, as its `guide`. `tools` are in the form of chat/conversation.h, at least one,
 * and are used only during the call. With must_call, the reply starts with a call. */
HpGuide *hp_call_guide_new(const HpSortedVocab *vocab, const json_t *tools, bool must_call);
/* The whole reply is one JSON value that fits the schema, or any object if that is NULL, and then
 * the end of turn. The schema is used only during the call. */
HpGuide *hp_json_guide_new(const HpSortedVocab *vocab, const json_t *schema);
/* A guide of either kind, for another generation. It shares the compiled schemas. */
HpGuide *hp_call_guide_dup(const HpGuide *guide);
void hp_call_guide_free(HpGuide *guide);
