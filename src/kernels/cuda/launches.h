/* What the host and the GPU's kernels agree on: the list of kernels, and the one argument of each.
 * Every pointer here lies in the GPU's memory. */
#pragma once

#include "kernels/kernels.h"

enum {
    HP_WARP = 32,
    HP_MOST_THREADS = 256, /* in a block, which always has whole warps, except in the next two */
    HP_SOFTMAX_THREADS = 1024,
    HP_ADAPTER_THREADS = 512,
    HP_MMA_SIDE = 16,       /* rows, ranks or terms that the tensor cores take at once */
    HP_STEPS_AHEAD = 4,     /* of HP_MMA_SIDE terms, which a warp loads before it multiplies */
    HP_OUTER_COLUMNS = 32,  /* that a block of adapter_gradients owns */
    HP_ATTENTION_ROWS = 64, /* queries or keys that a block of attention owns */
    HP_ATTENTION_THREADS = 128,
    HP_TILED_HEAD_DIM = 256, /* wider heads go to wide_attention.cuh */
    HP_WIDE_THREADS = 64,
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
    uint16_t *to;
    const float *from;
    size_t width, pitch;
} HpPackArgs;

typedef struct {
    float *to;
    const uint16_t *from;
    const int32_t *rows;
    size_t width, pitch;
} HpUnpackArgs;

/* y = bias + add, either of which may be NULL. */
typedef struct {
    float *y;
    const float *bias, *add;
    size_t width;
} HpStartArgs;

/* Each row of `operand` becomes the row of x and then that of low = scale x down', in bf16, each
 * padded with zeros to a multiple of HP_MMA_SIDE. The matrix `down` is padded likewise. */
typedef struct {
    uint16_t *operand;
    float *low;
    const float *x;
    const uint16_t *down;
    size_t n_rows, width, rank, operand_pitch, down_pitch;
    HpStartArgs start; /* done too, unless its y is NULL */
    float scale;
    int32_t is_transposed; /* `down` lies as its transpose */
} HpAdapterArgs;

/* sum[r * rank_step + c * column_step] += the sum over rows of thin[row][r] wide[row][c]. */
typedef struct {
    float *sum;
    const float *thin, *wide;
    size_t n_rows, rank, width, rank_step, column_step;
} HpThinOuter;

/* The first n_first_blocks of the grid's x work on `first`. */
typedef struct {
    HpThinOuter first, second;
    size_t n_first_blocks;
} HpThinOuterArgs;

typedef struct {
    const float *x, *weight, *dy, *add;
    float *to;          /* y, dx, or the parts of dweight */
    float *inverse_rms; /* of each row, for the parts of dweight */
    size_t n_rows, width;
    float eps, offset;
} HpNormArgs;

typedef struct {
    float *x;
    const int32_t *positions;
    const float *table;
    size_t n_heads, head_dim, n_rotated;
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

/* Within a key head, queries are numbered by row and then by head. */

/* The list of an HpAttentionArgs starts with these, one for each HP_ATTENTION_ROWS queries of a
 * span. Zeroed ones are padding. The spans' pages follow. */
typedef struct {
    int32_t first_query, end_query;
    int32_t row_to_position; /* added to a query's row */
    int32_t pages_offset;    /* in the list */
} HpQueryTile;

/* What the backward pass needs of a query, besides its q and dout. */
typedef struct {
    float log2_sum; /* of its masses */
    float mean;     /* dout . out */
} HpQueryTerms;

/* For each key head, every query's q and dout in bf16, and its terms. */
typedef struct {
    uint32_t *words;
    HpQueryTerms *terms;
    size_t n_per_head; /* even */
} HpPackedQueries;

typedef struct {
    HpPages pages;
    const int32_t *list;
    size_t n_heads, n_rows;
    size_t window; /* larger than any position if there is none */
    const float *q, *dout;
    /* Where the grid's y shares out the keys, these have n_rows rows for each y. */
    float *out, *log_sum_exp;
    float *dq;
    HpPackedQueries
        packed; /* which the pass that finds dq leaves for the one that finds dk and dv */
} HpAttentionArgs;

/* Joins the results of attention over n_parts shares of the keys. */
typedef struct {
    float *out, *log_sum_exp;
    const float *part_out, *part_log_sum;
    size_t n_parts, head_dim;
} HpMergeArgs;

/* In depth-first order, the queries that see a key are consecutive, but for a window. */
typedef struct {
    int32_t slot, key_row, first_query, end_query, position;
} HpListedKey;

/* HP_ATTENTION_ROWS keys, and a share of the queries that see them. Where there are several shares,
 * each leaves its sums in a part of its own; otherwise `part` is -1. */
typedef struct {
    int32_t first_key, first_query, end_query, part;
} HpKeyShare;

/* Keys whose queries were shared out. */
typedef struct {
    int32_t first_key, first_part, n_parts;
} HpSplitKeys;

typedef struct {
    HpPages pages;
    const HpListedKey *keys;
    const HpKeyShare *shares;
    const HpSplitKeys *splits;
    size_t n_keys, group;
    size_t window;            /* 0 for none */
    const int32_t *positions; /* of each row, if there is a window */
    HpPackedQueries packed;
    float *dk, *dv;
    float *parts; /* by part, key and key head: dk and then dv */
} HpKeyGradientArgs;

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
    X(pack_rows, HpPackArgs)                                                                       \
    X(unpack_rows, HpUnpackArgs)                                                                   \
    X(start_rows, HpStartArgs)                                                                     \
    X(adapter_operand, HpAdapterArgs)                                                              \
    X(adapter_gradients, HpThinOuterArgs)                                                          \
    X(copy_rows, HpRows)                                                                           \
    X(add_rows, HpRows)                                                                            \
    X(dot_rows, HpRows)                                                                            \
    X(norm, HpNormArgs)                                                                            \
    X(norm_backward, HpNormArgs)                                                                   \
    X(norm_scales, HpNormArgs)                                                                     \
    X(norm_weight_parts, HpNormArgs)                                                               \
    X(add_parts, HpRows)                                                                           \
    X(glu, HpGlu)                                                                                  \
    X(glu_backward, HpGlu)                                                                         \
    X(rope, HpRopeArgs)                                                                            \
    X(columns, HpColumns)                                                                          \
    X(convolution, HpConvolution)                                                                  \
    X(convolution_backward, HpConvolution)                                                         \
    X(scan, HpScan)                                                                                \
    X(scan_backward, HpScan)                                                                       \
    X(softmax, HpSoftmaxArgs)                                                                      \
    X(softmax_backward, HpSoftmaxArgs)                                                             \
    X(sum_squares, HpSquaresArgs)                                                                  \
    X(update, HpUpdate)                                                                            \
    X(store, HpStoreArgs)                                                                          \
    X(fork_pages, HpForkArgs)                                                                      \
    X(attention_merge, HpMergeArgs)                                                                \
    X(attention_dkv_merge, HpKeyGradientArgs)                                                      \
    X(attention_64, HpAttentionArgs)                                                               \
    X(attention_dq_64, HpAttentionArgs)                                                            \
    X(attention_dkv_64, HpKeyGradientArgs)                                                         \
    X(attention_128, HpAttentionArgs)                                                              \
    X(attention_dq_128, HpAttentionArgs)                                                           \
    X(attention_dkv_128, HpKeyGradientArgs)                                                        \
    X(attention_256, HpAttentionArgs)                                                              \
    X(attention_dq_256, HpAttentionArgs)                                                           \
    X(attention_dkv_256, HpKeyGradientArgs)                                                        \
    X(attention_512, HpAttentionArgs)                                                              \
    X(attention_dq_512, HpAttentionArgs)                                                           \
    X(attention_dkv_512, HpKeyGradientArgs)                                                        \
    X(spin, HpSpinArgs)

HP_BOTH size_t hp_round_up(size_t n, size_t to)
{
    return (n + to - 1) / to * to;
}

/* The bf16 values that a head's key, or its value, takes in a page. */
HP_BOTH size_t hp_page_pitch(size_t head_dim)
{
    return hp_round_up(head_dim, HP_PAGE_ALIGNMENT);
}
