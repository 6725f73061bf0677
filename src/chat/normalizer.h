/* A tokenizer's normaliser, which rewrites text before it is cut into words. */
#pragma once

#include "base/json.h"

/* How a SentencePiece vocabulary spells a space. Such a tokenizer may also put one before a text,
 * so that its first word is spelt like any other. That one is called the dummy prefix. */
#define HP_METASPACE "\u2581"

/* The supported steps give the same text in any order that is accepted, so each is a flag. */
typedef struct {
    bool nfc;
    bool replaces_spaces; /* with HP_METASPACE */
    bool prepends;        /* the dummy prefix */
    /* A leading HP_METASPACE is doubled. transformers writes this step to make up for Metaspace,
     * which puts no dummy prefix before a space. */
    bool doubles_leading_space;
} HpNormalizer;

/* From the "normalizer" of a tokenizer.json, which may be NULL or null. */
bool hp_normalizer_read(const json_t *description, HpNormalizer *out, GError **error);

/* Whether it has no step. */
bool hp_normalizer_is_identity(const HpNormalizer *normalizer);

/* Appends the normal form of valid UTF-8. `is_start` is false for text that goes on from other
 * text, and so gets no dummy prefix. */
void hp_normalizer_apply(const HpNormalizer *normalizer, const char *text, size_t size_bytes,
                         bool is_start, GString *out);

/* Appends the text with HP_METASPACE for each space. */
void hp_append_metaspaced(GString *out, const char *text, size_t size_bytes);

/* Whether `step` is a Replace of `pattern`, whose `kind` is "String" or "Regex", by `content`. */
bool hp_step_replaces(const json_t *step, const char *kind, const char *pattern,
                      const char *content);

/* Refuses a step of a tokenizer.json by quoting it. `stage` is its key, such as "decoder". */
bool hp_step_refuse(const char *stage, const json_t *step, GError **error);
