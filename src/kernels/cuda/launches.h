/* What the host and the GPU's kernels agree on: the list of kernels, and the one argument of each.
 * Every pointer here lies in the GPU's memory. */
#pragma once

#include "kernels/kernels.h"

enum {
    HP_WARP = 32,
    HP_MOST_THREADS = 256,  /* in a block, which always has whole warps */
    HP_ATTENTION_ROWS = 64, /* queries or keys that a block of attention owns */
    HP_ATTENTION_THREADS = 128,
    HP_PAGE_ALIGNMENT = 8, /* a head's features are padded to a multiple of this */
    HP_SPIN_CHAINS = 8,
};

/* Launches are compared byte by byte, so their arguments have no padding. */
#ifndef __CUDACC__
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#endif

typedef struct {
    uint16_t *to;
    const float *from;
    size_t n;
} HpRoundArgs;

typedef struct {
    float *to;
    const uint16_t *from;
    const int32_t *rows;
    size_t width;
} HpUnpackArgs;

/* y = bias + add, either of which may be NULL. */
typedef struct {
    float *y;
    const float *bias, *add;
    size_t width;
} HpStartArgs;

typedef struct {
    const float *x, *weight, *dy, *add;
    float *to;          /* y, dx, or the parts of dweight */
    float *inverse_rms; /* of each row, for the parts of dweight */
    size_t n_rows, width;
    double eps;
} HpNormArgs;

typedef struct {
    float *x;
    const int32_t *positions;
    const float *table;
    size_t n_heads, head_dim;
    double direction;
} HpRopeArgs;

/* A page holds, for each key head, its slots' keys and then their values, in bf16. */
typedef struct {
    HpPages pages;
    const float *k, *v;
    const int32_t *slots;
} HpStoreArgs;

typedef struct {
    HpPages pages;
    const HpFork *forks;
    size_t n_forks;
} HpForkArgs;

/* The list of an HpAttentionArgs starts with these. The offsets lead to the span's own parts of it.
 */
typedef struct {
    int32_t first_row, n_rows, first_position, pages_offset, key_rows_offset;
} HpListedSpan;

/* Within a span and a key head, queries are numbered by row and then by head. These follow the
 * spans, one for each HP_ATTENTION_ROWS queries. */
typedef struct {
    int32_t span, first_query;
} HpListedTile;

typedef struct {
    HpPages pages;
    const int32_t *list;
    size_t n_spans, n_heads;
    const float *q, *dout;
    float *out, *log_sum, *dq, *dk, *dv;
    float *means; /* for each row and head, dout . out */
} HpAttentionArgs;

typedef struct {
    int32_t index;
    float logp, top, total;
} HpPicked;

typedef struct {
    float *logits;
    const HpPick *picks;
    HpPicked *made;
} HpSoftmaxArgs;

typedef struct {
    const float *x;
    size_t n;
    double *sums; /* one for each block */
} HpSquaresArgs;

typedef struct {
    float *sink;
    size_t n_rounds;
} HpSpinArgs;

#ifndef __CUDACC__
#pragma GCC diagnostic pop
#endif

#define HP_CUDA_KERNELS(X)                                                                         \
    X(round_floats, HpRoundArgs)                                                                   \
    X(unpack_rows, HpUnpackArgs)                                                                   \
    X(start_rows, HpStartArgs)                                                                     \
    X(copy_rows, HpRows)                                                                           \
    X(add_rows, HpRows)                                                                            \
    X(dot_rows, HpRows)                                                                            \
    X(norm, HpNormArgs)                                                                            \
    X(norm_backward, HpNormArgs)                                                                   \
    X(norm_scales, HpNormArgs)                                                                     \
    X(norm_weight_parts, HpNormArgs)                                                               \
    X(add_parts, HpRows)                                                                           \
    X(swiglu, HpSwiglu)                                                                            \
    X(swiglu_backward, HpSwiglu)                                                                   \
    X(rope, HpRopeArgs)                                                                            \
    X(softmax, HpSoftmaxArgs)                                                                      \
    X(softmax_backward, HpSoftmaxArgs)                                                             \
    X(sum_squares, HpSquaresArgs)                                                                  \
    X(update, HpUpdate)                                                                            \
    X(store, HpStoreArgs)                                                                          \
    X(fork_pages, HpForkArgs)                                                                      \
    X(attention_means, HpAttentionArgs)                                                            \
    X(attention_64, HpAttentionArgs)                                                               \
    X(attention_dq_64, HpAttentionArgs)                                                            \
    X(attention_dkv_64, HpAttentionArgs)                                                           \
    X(attention_128, HpAttentionArgs)                                                              \
    X(attention_dq_128, HpAttentionArgs)                                                           \
    X(attention_dkv_128, HpAttentionArgs)                                                          \
    X(attention_256, HpAttentionArgs)                                                              \
    X(attention_dq_256, HpAttentionArgs)                                                           \
    X(attention_dkv_256, HpAttentionArgs)                                                          \
    X(spin, HpSpinArgs)

#ifdef __CUDACC__
#define HP_BOTH static inline __host__ __device__
#else
#define HP_BOTH static inline
#endif

/* The bf16 values that a head's key, or its value, takes in a page. */
HP_BOTH size_t hp_page_pitch(size_t head_dim)
{
    return (head_dim + HP_PAGE_ALIGNMENT - 1) / HP_PAGE_ALIGNMENT * HP_PAGE_ALIGNMENT;
}
