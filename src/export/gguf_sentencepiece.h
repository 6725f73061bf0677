/* A BPE with byte fallback, as llama.cpp's SentencePiece. That has no list of merges: it joins any
 * two neighbours that make a token, and the token with the highest score first. */
#pragma once

#include "export/gguf_file.h"

/* Puts the tokenizer's model, and whether a space goes before each stretch of text. `root` is
 * tokenizer.json. `opens_with_token` says that prompts start with an added token. */
bool hp_gguf_put_sentencepiece(HpGgufFile *file, const json_t *root, bool opens_with_token,
                               GError **error);

/* Puts scores that give the order of the merges, which are spelt "a b". `tokens` is by id. */
bool hp_gguf_put_scores(HpGgufFile *file, const GPtrArray *tokens, const GPtrArray *merges,
                        GError **error);
