/* The added tokens of a tokenizer.json, which are found in a text before BPE sees the rest.
 *
 * A control token is one that is marked special, or that is spelt like a chat format's markup,
 * however it is marked. Only trusted text yields one. The others are ordinary, and any text does.
 */
#pragma once

#include "chat/mixed_text.h"
#include "chat/normalizer.h"

#include <stdint.h>

typedef struct {
    int32_t id;
    char *content;
    char *pattern; /* what is looked for: the content, in normal form if `normalized` */
    bool is_control;
    bool normalized;     /* it is looked for after the normaliser has run, rather than before */
    bool lstrip, rstrip; /* it swallows the white space on that side */
    bool single_word;    /* it is not found next to a letter, a digit or the like */
} HpAddedToken;

typedef struct HpAddedTokens HpAddedTokens;

/* From the "added_tokens" of a tokenizer.json, which may be NULL. */
HpAddedTokens *hp_added_tokens_new(const json_t *list, const HpNormalizer *normalizer,
                                   GError **error);
void hp_added_tokens_free(HpAddedTokens *added);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpAddedTokens, hp_added_tokens_free)

/* Each lends a token, or gives NULL if there is none. Indices follow the file's order. */
const HpAddedToken *hp_added_tokens_get(const HpAddedTokens *added, size_t index);
const HpAddedToken *hp_added_tokens_by_id(const HpAddedTokens *added, int32_t id);
const HpAddedToken *hp_added_tokens_by_content(const HpAddedTokens *added, const char *content);

/* Whether any token is looked for in normalised text. */
bool hp_added_tokens_any_normalized(const HpAddedTokens *added);

/* An added token, or else the bytes from `start` up to `end`, at least one, that lie between two.
 */
typedef struct {
    const HpAddedToken *token;
    size_t start, end;
} HpTextPiece;

/* A new array of the text's HpTextPiece, cut at the tokens whose `normalized` is as given.
 * `previous` is the added token that the text follows, or NULL. */
GArray *hp_added_tokens_split(const HpAddedTokens *added, const HpMixedText *text, bool normalized,
                              const HpAddedToken *previous);
