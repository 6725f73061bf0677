/* Cuts English text into search terms, as Anserini's default Lucene analyser does: words by Unicode
 * UAX #29, lowered, without a final 's, less the stop words, and stemmed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* `term` is lent for the call. */
typedef void HpTermVisit(const char *term, void *context);

/* Visits the terms of valid UTF-8 text, in order. */
void hp_terms_visit(const char *text, HpTermVisit *visit, void *context);

/* The same terms as a list. Free with g_strfreev. */
char **hp_terms_new(const char *text);

/* Visits other terms, with no stems or stop words: runs of letters and digits in any script, in
 * NFKC and with their case folded. Where a script has no spaces, each character is a term, and so
 * is each pair of them. */
void hp_plain_terms_visit(const char *text, HpTermVisit *visit, void *context);

bool hp_is_stop_word(const char *lowered_word);
/* Whether spaces don't tell where words end in this character's script. */
bool hp_is_unspaced(gunichar character);
