/* Byte-pair encoding of single words: byte-level, or of characters with byte fallback. */
#pragma once

#include "base/json.h"

#include <stdint.h>

/* Ids are below this. */
enum { HP_MAX_VOCAB = 1 << 22 };

typedef struct HpBpe HpBpe;

/* From the "model" of a tokenizer.json. `reserved` holds, as keys, the spellings of tokens that no
 * word may be encoded to. */
HpBpe *hp_bpe_new(const json_t *model, GHashTable *reserved, GError **error);
void hp_bpe_free(HpBpe *bpe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpBpe, hp_bpe_free)

/* One more than the highest id. */
size_t hp_bpe_size(const HpBpe *bpe);

/* Whether words start as characters, as in SentencePiece, rather than as bytes. */
bool hp_bpe_has_byte_fallback(const HpBpe *bpe);

/* False if the byte, or a character that holds it, may have no token. */
bool hp_bpe_has_byte(const HpBpe *bpe, char byte);

/* Appends int32_t ids, in time n log n. What the vocabulary can't spell becomes the unknown token
 * if there is one, and is otherwise left out. With byte fallback, the word must be valid UTF-8. */
void hp_bpe_encode(const HpBpe *bpe, const char *word, size_t size_bytes, GArray *ids);

/* A token as the vocabulary spells it; NULL if the id has none. */
const char *hp_bpe_get_spelling(const HpBpe *bpe, int32_t id);

/* Appends the bytes that such a spelling stands for. */
void hp_bpe_decode(const HpBpe *bpe, const char *spelling, GString *bytes);
