/* The operations that carry a state from token to token, in place of keys and values. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define HP_BOTH static inline __host__ __device__
#else
#define HP_BOTH static inline
#endif

enum { HP_MAX_TAPS = 16, HP_MAX_STATE_DIM = 256 };

/* Consecutive tokens of one path. It starts from the state in the slot `from`, which an earlier
 * segment of the same call may have written, and leaves its state in the slot `to`.
 *
 * Going backwards, segments run from the last to the first. One takes the gradient of its last
 * state from the slot to_gradient and zeroes that, and adds that of its first to from_gradient.
 *
 * -1 stands for a state or a gradient of zeros, and for one that nothing needs. `from` and
 * from_gradient are -1 together. */
typedef struct {
    int32_t first_row, n_rows;
    int32_t from, to;
    int32_t from_gradient, to_gradient;
} HpSegment;

/* One operation's part of every slot. */
typedef struct {
    float *values, *gradients; /* of slot 0 */
    size_t slot_floats;        /* from one slot to the next */
    const HpSegment *segments; /* in the caller's memory */
    size_t n_segments;
} HpStates;

HP_BOTH float *hp_state_in(const HpStates *states, int32_t slot)
{
    return states->values + (size_t)slot * states->slot_floats;
}

HP_BOTH float *hp_state_gradient_in(const HpStates *states, int32_t slot)
{
    return states->gradients + (size_t)slot * states->slot_floats;
}

/* A causal convolution of each channel over time. The last tap weighs the token itself, and the
 * state is the n_taps - 1 rows of x before it. Backward sets dx, and adds to dweight. */
typedef struct {
    HpStates states;
    size_t n_rows, width, n_taps;
    const float *x, *weight; /* the weight is width x n_taps */
    const float *bias;       /* optional */
    float *y;
    const float *dy;
    float *dx, *dweight; /* dweight is optional */
} HpConvolution;

/* The recurrence of Gated DeltaNet, or where `b` is NULL, of Mamba-2. Each head's state S is
 * key_dim x value_dim, and for each token, with dt = softplus(a + dt_bias),
 *
 *     Gated DeltaNet                    Mamba-2
 *     S *= exp(-exp(a_log) dt)          the same
 *     delta = sigmoid(b) (v - S' k)     delta = dt v
 *     S += k delta'                     the same
 *     out = S' q                        out = S' q + skip v
 *
 * Consecutive heads share a key head. Backward reads delta and out, and sets dq, dk, dv, da and db,
 * of which Mamba-2 uses the last as scratch. It adds to the heads' own gradients, if da_log is set.
 */
typedef struct {
    HpStates states;
    size_t n_rows, n_heads, n_key_heads, key_dim, value_dim;
    const float *q, *k, *v;
    const float *a, *b;                  /* one for each row and head */
    const float *a_log, *dt_bias, *skip; /* one for each head */
    float *delta, *out;
    const float *dout;
    float *dq, *dk, *dv, *da, *db, *da_log, *ddt_bias, *dskip;
} HpScan;

HP_BOTH float hp_softplus(float x)
{
    return x > 20 ? x : log1pf(expf(x));
}
