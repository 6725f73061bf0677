/* Suggestions for a word that was misspelt. */
#pragma once

#include <stddef.h>

/* Start with {word}, and offer every word that would have been right. */
typedef struct {
    const char *word;
    const char *nearest; /* lent; NULL while none is near */
    size_t distance;
} HpSpelling;

void hp_spelling_offer(HpSpelling *spelling, const char *candidate);
/* "; did you mean PREFIXWORD?", or an empty string if no word was near. */
char *hp_spelling_hint_dup(const HpSpelling *spelling, const char *prefix);
