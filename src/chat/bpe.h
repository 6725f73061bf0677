/* Byte-level byte-pair encoding of single words. */
#pragma once

#include "base/json.h"

#include <stdint.h>

/* Ids are below this. */
enum { HP_MAX_VOCAB = 1 << 22 };

typedef struct HpBpe HpBpe;

/* From the "model" of a tokenizer.json. `reserved` holds, as keys, the spellings of tokens that no
 * merge may produce. */
HpBpe *hp_bpe_new(const json_t *model, GHashTable *reserved, GError **error);
void hp_bpe_free(HpBpe *bpe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpBpe, hp_bpe_free)

/* One more than the highest id. */
size_t hp_bpe_size(const HpBpe *bpe);

/* Whether the vocabulary has a token for the byte. */
bool hp_bpe_has_byte(const HpBpe *bpe, char byte);

/* Appends int32_t ids, in time n log n. A byte that the vocabulary lacks is left out. */
void hp_bpe_encode(const HpBpe *bpe, const char *word, size_t size_bytes, GArray *ids);

/* Appends a token's bytes; nothing if the id has no token. */
void hp_bpe_decode(const HpBpe *bpe, int32_t id, GString *bytes);
