/* Holds a reply to its tools. The model writes freely until it opens a call. From there it may only
 * name one of the tools and give arguments that fit its schema, and then open another call or end.
 */
#pragma once

#include "engine/engine.h"
#include "model/model.h"

/* A model's tokens in the order of their bytes. Slow to make, so keep it. The model is lent. */
typedef struct HpSortedVocab HpSortedVocab;

HpSortedVocab *hp_sorted_vocab_new(const HpModel *model);
void hp_sorted_vocab_free(HpSortedVocab *vocab);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSortedVocab, hp_sorted_vocab_free)

/* For one generation, as its `guide`. `tools` are in the form of chat/conversation.h, at least one,
 * and are used only during the call. With must_call, the reply starts with a call. */
HpGuide *hp_call_guide_new(const HpSortedVocab *vocab, const json_t *tools, bool must_call);
/* For another generation. It shares the compiled schemas. */
HpGuide *hp_call_guide_dup(const HpGuide *guide);
void hp_call_guide_free(HpGuide *guide);
