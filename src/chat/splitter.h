/* A tokenizer's pre-tokeniser, which cuts text into the words that BPE works on. */
#pragma once

#include "base/json.h"

typedef struct HpSplitter HpSplitter;

/* From the "pre_tokenizer" of a tokenizer.json, which must end in a ByteLevel step. */
HpSplitter *hp_splitter_new(const json_t *description, GError **error);
void hp_splitter_free(HpSplitter *splitter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSplitter, hp_splitter_free)

typedef void (*HpWordFunc)(void *data, const char *word, size_t size_bytes);

/* Calls `each` on the words in order. None is empty. `text` must be valid UTF-8. */
void hp_splitter_split(const HpSplitter *splitter, const char *text, HpWordFunc each, void *data);
