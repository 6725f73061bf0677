/* The output head: from the last layer's rows to choices of token, and back. Logits exist only for
 * a few choices at a time, and under a mask only for the tokens that it allows. */
#pragma once

#include "engine/forward.h"

/* The derivative of the loss by a choice's log-prob. */
typedef struct {
    float (*of)(void *data, const HpChoice *choice);
    void *data;
} HpChoiceGradient;

/* With a gradient, it also adds to buffers.dx and to the gradients of the head's weights. */
void hp_head_run(HpEngine *engine, const float *x, HpChoice *choices, size_t n_choices,
                 const HpChoiceGradient *gradient);
