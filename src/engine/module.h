/* A weight with its bias and adapter, applied forwards and backwards. Only this file and weights.c
 * know of adapters and transposes. Backward functions add to the gradients of whatever is trained.
 */
#pragma once

#include "engine/state.h"

/* y = add + the projection of x. `add` is optional, and may be y. `low` keeps the output of the
 * adapter's A for the backward pass. */
void hp_linear(HpEngine *engine, const HpModule *module, size_t n_rows, const float *x, float *low,
               const float *add, float *y);
/* dx = add + the gradient of x, given that of the output. */
void hp_linear_backward(HpEngine *engine, const HpModule *module, size_t n_rows, const float *x,
                        const float *low, const float *dy, const float *add, float *dx);
void hp_bias_backward(HpEngine *engine, const HpModule *module, size_t n_rows, const float *dy);

/* The RMS norm of n_rows rows of x with that weight. */
HpNorm hp_norm_of(const HpEngine *engine, const HpWeight *weight, const float *x, size_t n_rows);
/* The same without weights. */
HpNorm hp_plain_norm_of(const HpEngine *engine, size_t width, const float *x, size_t n_rows);
void hp_norm(HpEngine *engine, HpNorm norm, float *y);
/* dx = add + the gradient of the norm's input. dx may be dy or add. */
void hp_norm_backward(HpEngine *engine, HpNorm norm, const float *dy, const float *add, float *dx);

/* to = factor from + add, on dense rows. `add` is optional. */
void hp_scale(HpEngine *engine, size_t n_rows, size_t width, double factor, const float *from,
              const float *add, float *to);
/* Copies `width` columns out of rows that lie `pitch` apart into dense ones, and back. */
void hp_split(HpEngine *engine, size_t n_rows, size_t width, const float *from, size_t pitch,
              float *to);
void hp_join(HpEngine *engine, size_t n_rows, size_t width, const float *from, float *to,
             size_t pitch);

/* y = activation(gate) up, on n values. `up` is optional. */
void hp_glu(HpEngine *engine, HpActivation activation, size_t n, float *gate, float *up, float *y);
/* gate and up become their gradients. */
void hp_glu_backward(HpEngine *engine, HpActivation activation, size_t n, float *gate, float *up,
                     const float *dy);
