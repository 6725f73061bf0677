/* The reference: the weights that a stage began with. A method asks for them in its HpNeeds. */
#pragma once

#include "learn/step.h"

typedef struct {
    HpEngine *engine;
    float *policy; /* the weights to put back; NULL if they are the same as the reference */
} HpSwap;

/* Puts the reference into the engine until the swap is ended, as g_auto does. */
HpSwap hp_reference_swap_in(const HpStepContext *context);
void hp_swap_end(HpSwap *swap);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpSwap, hp_swap_end)

/* As hp_engine_score, with the reference. */
void hp_score_as_reference(const HpStepContext *context, const HpSequence *sequences, size_t n);
