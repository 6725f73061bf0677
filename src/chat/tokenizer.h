/* The BPE of a tokenizer.json: byte-level, or SentencePiece's with byte fallback. A tokenizer never
 * changes once loaded, so threads may share it. Ids are int32_t, and so are the elements of every
 * GArray here.
 *
 * A SentencePiece tokenizer may put a space, the dummy prefix, before a whole text and after each
 * added token. Encoding therefore looks at the last id that `ids` already holds. A reply goes on
 * from its prompt, so on its own it gets no such prefix, and a space that it starts with is real.
 */
#pragma once

#include "base/error.h"
#include "chat/mixed_text.h"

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

/* The reverse; NULL if the id is no added token's. */
const char *hp_tokenizer_get_added_text(const HpTokenizer *tokenizer, int32_t id);

/* Whether the id is a special token, or an added token that is spelt like markup, such as
 * <tool_call>. Any id may be given. */
bool hp_tokenizer_is_control(const HpTokenizer *tokenizer, int32_t id);

/* Whether encoding might leave the byte out of a text: for lack of a token, as SmolLM2 does with
 * some control bytes, or as white space beside an ordinary added token. */
bool hp_tokenizer_may_drop_byte(const HpTokenizer *tokenizer, char byte);

/* Appends the ids of plain text that goes on from earlier text, even if `ids` is empty. Ordinary
 * added tokens come of it, but no control token, however it is spelt; the one exception is <unk>,
 * for a character that has neither a token nor byte tokens. Bytes that are not UTF-8 are read as
 * U+FFFD. No beginning or end token is added. */
void hp_tokenizer_encode(const HpTokenizer *tokenizer, const char *text, GArray *ids);

/* The same, but control tokens are recognised where the bytes that spell them are trusted. Trusted
 * and plain runs are normalised apart, so they should not meet between a letter and its accent. */
void hp_tokenizer_encode_mixed(const HpTokenizer *tokenizer, const HpMixedText *text, GArray *ids);

/* The same for the start of a whole text, whatever `ids` holds. */
void hp_tokenizer_encode_whole(const HpTokenizer *tokenizer, const HpMixedText *text, GArray *ids);

/* For text that is all trusted. If `ids` is empty, this is the start of a whole text, and the ids
 * are those of the tokenizers library. */
void hp_tokenizer_encode_trusted(const HpTokenizer *tokenizer, const char *text, GArray *ids);

/* Whether a space right after this token is the dummy prefix, which decoding leaves out. */
bool hp_tokenizer_prefixes_after(const HpTokenizer *tokenizer, int32_t id);

/* Appends the bytes that ids[index] adds to the ids before it, which may end inside a character.
 * Added tokens are spelt out, and an id that has no token gives nothing. */
void hp_tokenizer_decode_at(const HpTokenizer *tokenizer, const int32_t *ids, size_t index,
                            GString *bytes);

/* That, for each of the ids. */
void hp_tokenizer_decode_bytes(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                               GString *bytes);

/* Those bytes as a new string of valid UTF-8, with U+FFFD for NUL and for broken characters. */
char *hp_tokenizer_decode(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids);
