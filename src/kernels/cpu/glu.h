/* Gated linear units. The smooth activations are all made from one sigmoid. */
#pragma once

#include "kernels/cpu/vector.h"

/* The argument of the activation's sigmoid. */
INLINE Vec sigmoid_input(Vec x, HpActivation activation)
{
    if (activation == HP_GELU)
        return x * (HP_GELU_LINEAR + HP_GELU_CUBIC * x * x);
    return activation == HP_TANH ? 2 * x : x;
}

/* The sigmoids for the first EXP_LANES of n gates. */
INLINE void sigmoids(Vec *sigmoid, const float *gates, size_t n, HpActivation activation)
{
    UNROLL
    for (size_t v = 0; v < EXP_VECTORS; v++) {
        Vec gate = vec_load_n(gates + v * LANES, n - min_size(n, v * LANES));
        sigmoid[v] = -vec_max(vec_splat(-88), sigmoid_input(gate, activation));
    }
    vec_exp_each(sigmoid, EXP_VECTORS);
    UNROLL
    for (size_t v = 0; v < EXP_VECTORS; v++)
        sigmoid[v] = 1 / (1 + sigmoid[v]);
}

INLINE Vec activate(Vec x, Vec sigmoid, HpActivation activation)
{
    if (activation == HP_SILU || activation == HP_GELU)
        return x * sigmoid;
    if (activation == HP_TANH)
        return 2 * sigmoid - 1;
    if (activation == HP_SQUARED_RELU)
        return x * vec_max((Vec){0}, x);
    return activation == HP_SIGMOID ? sigmoid : x;
}

INLINE void glu_body(HpGlu op, size_t first, size_t end, HpActivation activation, bool has_up)
{
    for (size_t start = first * EXP_LANES; start < end * EXP_LANES; start += EXP_LANES) {
        Vec sigmoid[EXP_VECTORS] = {{0}};
        if (activation <= HP_TANH)
            sigmoids(sigmoid, op.gate + start, op.n - start, activation);
        for (size_t v = 0, i = start; v < EXP_VECTORS && i < op.n; v++, i += LANES) {
            size_t left = op.n - i;
            Vec y = activate(vec_load_n(op.gate + i, left), sigmoid[v], activation);
            vec_store_n(op.y + i, has_up ? y * vec_load_n(op.up + i, left) : y, left);
        }
    }
}

/* SwiGLU is by far the commonest, and gets a loop with nothing to decide in it. */
static void glu_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpGlu *op = data;
    if (op->activation == HP_SILU && op->up)
        glu_body(*op, first, end, HP_SILU, true);
    else
        glu_body(*op, first, end, op->activation, op->up != NULL);
}

static void glu(HpDevice *device, const HpGlu *op)
{
    hp_cpu_for(device, divide_up(op->n, EXP_LANES), EXP_LANES, glu_range, op);
}

/* Sets *dgate and *dup. */
INLINE void glu_gradients(Vec x, Vec up, Vec dy, Vec sigmoid, HpActivation activation, Vec *dgate,
                          Vec *dup)
{
    if (activation == HP_SILU || activation == HP_GELU) {
        Vec slope = activation == HP_GELU ? x * (HP_GELU_LINEAR + 3 * HP_GELU_CUBIC * x * x) : x;
        *dgate = dy * sigmoid * up * (1 + slope * (1 - sigmoid));
        *dup = dy * sigmoid * x;
        return;
    }
    *dgate = dy * up;
    if (activation == HP_SQUARED_RELU)
        *dgate *= 2 * vec_max((Vec){0}, x);
    else if (activation != HP_IDENTITY)
        *dgate *= sigmoid * (1 - sigmoid) * (activation == HP_TANH ? 4.0F : 1.0F);
    *dup = dy * activate(x, sigmoid, activation);
}

INLINE void glu_backward_body(HpGlu op, size_t first, size_t end, HpActivation activation,
                              bool has_up)
{
    for (size_t start = first * EXP_LANES; start < end * EXP_LANES; start += EXP_LANES) {
        Vec sigmoid[EXP_VECTORS] = {{0}};
        if (activation <= HP_TANH)
            sigmoids(sigmoid, op.gate + start, op.n - start, activation);
        for (size_t v = 0, i = start; v < EXP_VECTORS && i < op.n; v++, i += LANES) {
            size_t left = op.n - i;
            Vec dgate, dup, up = has_up ? vec_load_n(op.up + i, left) : vec_splat(1);
            glu_gradients(vec_load_n(op.gate + i, left), up, vec_load_n(op.dy + i, left),
                          sigmoid[v], activation, &dgate, &dup);
            vec_store_n(op.gate + i, dgate, left);
            if (has_up)
                vec_store_n(op.up + i, dup, left);
        }
    }
}

static void glu_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpGlu *op = data;
    if (op->activation == HP_SILU && op->up)
        glu_backward_body(*op, first, end, HP_SILU, true);
    else
        glu_backward_body(*op, first, end, op->activation, op->up != NULL);
}

static void glu_backward(HpDevice *device, const HpGlu *op)
{
    hp_cpu_for(device, divide_up(op->n, EXP_LANES), EXP_LANES, glu_backward_range, op);
}
