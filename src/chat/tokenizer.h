/* The byte-level BPE of a tokenizer.json. A tokenizer never changes once loaded, so threads may
 * share it. Ids are int32_t, and so are the elements of every GArray here. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct HpTokenizer HpTokenizer;

/* A model, normaliser, pre-tokeniser or decoder that is not supported is refused by name. */
HpTokenizer *hp_tokenizer_load(const char *path, GError **error);
void hp_tokenizer_free(HpTokenizer *tokenizer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTokenizer, hp_tokenizer_free)

/* One more than the highest id. A model's embedding may have more rows. */
size_t hp_tokenizer_size(const HpTokenizer *tokenizer);

/* The id of the added token that is spelt `text`, such as "<|im_end|>"; -1 if there is none. */
int32_t hp_tokenizer_added_id(const HpTokenizer *tokenizer, const char *text);

/* Whether encoding leaves the byte out, for lack of a token. SmolLM2 lacks some control bytes. */
bool hp_tokenizer_drops_byte(const HpTokenizer *tokenizer, char byte);

/* Appends the ids of plain text: no added token comes of it, however it is spelt. Bytes that are
 * not UTF-8 are read as U+FFFD. No beginning or end token is added. */
void hp_tokenizer_encode(const HpTokenizer *tokenizer, const char *text, GArray *ids);

/* The same, but added tokens that the text spells are recognised. For trusted text only. */
void hp_tokenizer_encode_trusted(const HpTokenizer *tokenizer, const char *text, GArray *ids);

/* That, for a text that goes on. `pending` is plain text that comes before `text`, and is left
 * holding the plain text after the last added token, for the caller to extend and encode. */
void hp_tokenizer_feed_trusted(const HpTokenizer *tokenizer, const char *text, GString *pending,
                               GArray *ids);

/* Appends the bytes of the ids, which may end inside a character. Added tokens are spelt out, and
 * an id that has no token gives nothing. */
void hp_tokenizer_decode_bytes(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                               GString *bytes);

/* Those bytes as a new string of valid UTF-8, with U+FFFD for NUL and for broken characters. */
char *hp_tokenizer_decode(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids);
