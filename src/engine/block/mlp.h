/* An MLP on some rows: a whole block, or one expert. */
#pragma once

#include "engine/block/block.h"

typedef struct {
    HpEngine *engine;
    const HpModule *modules; /* the gate, which may be empty, the up and the down projection */
    float *const *low;       /* for each of them */
    size_t n_rows;
    float *gate, *up; /* on the tape */
} HpMlp;

/* These use buffers.work[0] for the activations, which the first two return. */
const float *hp_mlp_activate(const HpMlp *mlp, const float *x);
/* The same from the tape. */
const float *hp_mlp_reactivate(const HpMlp *mlp);
/* Sets dx from the gradient of the activations. */
void hp_mlp_activate_backward(const HpMlp *mlp, const float *x, const float *dactivated, float *dx);
