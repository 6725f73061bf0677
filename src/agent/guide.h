/* Holds a reply to its tools. The model writes freely until it opens a call. From there it may only
 * name one of the tools and give arguments that fit its schema, and then open another call or end.
 */
#pragma once

#include "agent/sorted_vocab.h"
#include "engine/engine.h"

/* For one generation, as its `guide`. `tools` are in the form of chat/conversation.h, at least one,
 * and are used only during the call. With must_call, the reply starts with a call. */
HpGuide *hp_call_guide_new(const HpSortedVocab *vocab, const json_t *tools, bool must_call);
/* The whole reply is one JSON value that fits the schema, or any object if that is NULL, and then
 * the end of turn. The schema is used only during the call. */
HpGuide *hp_json_guide_new(const HpSortedVocab *vocab, const json_t *schema);
/* A guide of either kind, for another generation. It shares the compiled schemas. */
HpGuide *hp_call_guide_dup(const HpGuide *guide);
void hp_call_guide_free(HpGuide *guide);
