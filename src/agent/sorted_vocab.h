/* What a guide needs to know of a model: its tokens in the order of their bytes, and the syntax of
 * its calls. */
#pragma once

#include "chat/syntax/syntax.h"
#include "engine/tokens.h"
#include "model/model.h"

typedef struct {
    const char *bytes;
    HpToken id;
} HpWord;

typedef struct {
    const HpModel *model;
    const HpCallSyntax *syntax;
    char *opening;    /* what stands between two blocks of calls, and then what opens one */
    size_t n_between; /* the length of the first of those */
    HpToken end;      /* of a turn that has calls */
    HpToken preamble; /* -1 for none */
    GStringChunk *strings;
    const char **bytes; /* by id; NULL for one that no call may hold */
    GArray *words;      /* HpWord, of the others */
} HpSortedVocab;

/* Slow to make, so keep it. The model is lent. Calls end with hp_call_syntax_end if that is among
 * its stop ids. */
HpSortedVocab *hp_sorted_vocab_new(const HpModel *model, const HpCallSyntax *syntax);
void hp_sorted_vocab_free(HpSortedVocab *vocab);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSortedVocab, hp_sorted_vocab_free)

/* The token that the tokenizer would start `text` with, after `before` and whatever comes later.
 * -1 if that depends on what comes later, or if no token starts there. */
HpToken hp_sorted_vocab_find_first(const HpSortedVocab *vocab, const char *before,
                                   const char *text);
