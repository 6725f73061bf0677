/* A tokenizer's pre-tokeniser, which cuts text into the words that BPE works on. */
#pragma once

#include "base/json.h"

typedef struct HpSplitter HpSplitter;

/* From the "pre_tokenizer" of a tokenizer.json, which may be NULL or null. */
HpSplitter *hp_splitter_new(const json_t *description, GError **error);
void hp_splitter_free(HpSplitter *splitter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSplitter, hp_splitter_free)

/* Which pieces of text between added tokens get a dummy prefix from a Metaspace step. */
typedef enum { HP_PREPEND_NEVER, HP_PREPEND_FIRST, HP_PREPEND_ALWAYS } HpPrependScheme;

bool hp_splitter_is_byte_level(const HpSplitter *splitter);
bool hp_splitter_has_metaspace(const HpSplitter *splitter);
/* HP_PREPEND_NEVER if it has no Metaspace step. */
HpPrependScheme hp_splitter_get_prepend_scheme(const HpSplitter *splitter);

typedef void (*HpWordFunc)(void *data, const char *word, size_t size_bytes);

/* Calls `each` on the words in order. None is empty. `text` must be valid UTF-8. With
 * `wants_prefix`, a Metaspace step puts the dummy prefix before a text that starts with no space.
 */
void hp_splitter_split(const HpSplitter *splitter, const char *text, size_t size_bytes,
                       bool wants_prefix, HpWordFunc each, void *data);
