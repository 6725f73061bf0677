/* Text in which each byte is either trusted, as a chat format's markup is, or plain, as what a
 * message says is. Only trusted bytes can spell a control token. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    GString *bytes;      /* valid UTF-8 */
    GString *is_trusted; /* 1 or 0 for each of them */
} HpMixedText;

/* An empty text, which the caller clears. */
HpMixedText hp_mixed_text_new(void);
void hp_mixed_text_clear(HpMixedText *text);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpMixedText, hp_mixed_text_clear)

/* Takes out all of its bytes. */
void hp_mixed_text_empty(HpMixedText *text);

/* Bytes that are not UTF-8 become U+FFFD. */
void hp_mixed_text_append(HpMixedText *text, const char *more, bool is_trusted);

/* Marks the bytes that the caller has appended to text->bytes itself. */
void hp_mixed_text_mark(HpMixedText *text, bool is_trusted);

/* Keeps only its first bytes. */
void hp_mixed_text_truncate(HpMixedText *text, size_t size_bytes);
/* A new text, of the bytes from `start` up to `end`. */
HpMixedText hp_mixed_text_slice(const HpMixedText *text, size_t start, size_t end);
/* Where trusted bytes first spell `markup`, from `start` on; -1 if they never do. */
gssize hp_mixed_text_find_trusted(const HpMixedText *text, size_t start, const char *markup);
