/* Which slot holds the gradient of which recurrent state, in a backward pass over a token tree. A
 * state has one where a span starts from it: the span adds to it, and the row that made the state
 * takes it, in the same chunk or in an earlier one. */
#pragma once

#include "engine/backward.h"

typedef struct {
    int32_t *slots; /* for each row of dk and dv, as HpSpan's key_rows counts them; -1 for none */
    bool *is_taken; /* for each slot */
} HpStateGradients;

HpStateGradients hp_state_gradients_begin(const HpEngine *engine);
void hp_state_gradients_clear(HpStateGradients *gradients);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpStateGradients, hp_state_gradients_clear)

/* Gives a chunk's rows and spans their slots, once all its spans are added. */
void hp_state_gradients_assign(HpStateGradients *gradients, HpPass *pass,
                               HpPendingGradients pending);
/* Frees those of its rows, after its backward pass. */
void hp_state_gradients_release(HpStateGradients *gradients, const HpPass *pass);
