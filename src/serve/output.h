/* One choice of a completion: tokens in, and OpenAI's JSON out, whole or in pieces. The pieces add
 * up to the whole. */
#pragma once

#include "serve/request.h"

typedef struct HpOutput HpOutput;

/* The request is lent. */
HpOutput *hp_output_new(const HpRequest *request, size_t index);
void hp_output_free(HpOutput *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpOutput, hp_output_free)

/* Takes the bytes of the next token, other than an end of turn. Returns whether the output is now
 * complete: it has met a stop string, or made the one call that is wanted. */
bool hp_output_add(HpOutput *output, const GString *token, float logp);
/* No more tokens come. `is_cut` says that a limit ended it. */
void hp_output_end(HpOutput *output, bool is_cut);

/* The next element of a chunk's "choices"; NULL if there is nothing to say yet, or any more. Text
 * is held back while it may yet turn out to be a stop string or a call, and calls come whole. */
json_t *hp_output_next_piece_new(HpOutput *output);
/* An element of a completion's "choices", once it has ended. */
json_t *hp_output_whole_new(const HpOutput *output);
