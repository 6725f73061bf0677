/* The two products that attention is made of, on tensor cores.
 *
 * A warp holds 16 rows in registers, and the block streams tiles of other rows through shared
 * memory. A lane has parts of two of the warp's rows: its halves 0 and 1. Rows are bf16, in words
 * of two, and padded with zeros to `dim`. That is a constant once a function is inlined, so the
 * arrays become registers and their unused ends vanish. */
#pragma once

#include "kernels/cuda/warp.cuh"

enum {
    HELD_ROWS = 16,
    MOST_TILE_ROWS = 64,
    TILE_SKEW = 4, /* words after each row, which put a warp's reads in different banks */
};

/* Narrower rows make longer tiles. Four tiles always fit in 48 KB: a pair that is being multiplied,
 * and the next pair, which is on its way. */
#define TILE_ROWS(dim) (MOST_TILE_ROWS * 64 / (dim))
#define TILE_WORDS(dim) (TILE_ROWS(dim) * ((dim) / 2 + TILE_SKEW))

/* 16 x dim. */
typedef struct {
    uint32_t at[HP_TILED_HEAD_DIM / 16][4];
} Held;

/* 16 x TILE_ROWS. at[n][2 * half + j] is in column_of(n, j). */
typedef struct {
    float at[MOST_TILE_ROWS / 8][4];
} Scores;

/* 16 x dim, laid out likewise. */
typedef struct {
    float at[HP_TILED_HEAD_DIM / 8][4];
} Sums;

/* Counted within the block. */
DEVICE int warp_first_row(void)
{
    return (int)(threadIdx.x / HP_WARP) * HELD_ROWS;
}

DEVICE int held_row(int half)
{
    return warp_first_row() + lane_g() + 8 * half;
}

DEVICE int column_of(int n, int j)
{
    return 8 * n + 2 * lane_t() + j;
}

/* A row is spread over four lanes. */
DEVICE float row_max(float value)
{
    value = fmaxf(value, of_other_lane(value, 1));
    return fmaxf(value, of_other_lane(value, 2));
}

DEVICE float row_sum(float value)
{
    value += of_other_lane(value, 1);
    return value + of_other_lane(value, 2);
}

/* Of a row of n floats, where n is even; zeros past its end. */
DEVICE float2 two_floats(const float *row, int n, int word)
{
    float2 zeros = {0, 0};
    return 2 * word < n ? ((const float2 *)row)[word] : zeros;
}

DEVICE uint32_t word_of_floats(const float *row, int n, int word)
{
    float2 values = two_floats(row, n, word);
    return pair_of(values.x, values.y);
}

/* A lane has dim / 8 words of each of its rows. This is where the i-th lies in the row. */
DEVICE int held_word(int i)
{
    return 4 * i + lane_t();
}

DEVICE uint32_t *held_at(Held *held, int half, int i)
{
    return &held->at[i / 2][half + 2 * (i % 2)];
}

DEVICE void hold_floats(Held *held, int half, const float *row, int n, int dim)
{
    UNROLL
    for (int i = 0; i < dim / 8; i++)
        *held_at(held, half, i) = word_of_floats(row, n, held_word(i));
}

DEVICE void hold_words(Held *held, int half, const uint32_t *row, int n_words, int dim)
{
    UNROLL
    for (int i = 0; i < dim / 8; i++)
        *held_at(held, half, i) = held_word(i) < n_words ? row[held_word(i)] : 0;
}

DEVICE int tile_offset(int row, int word, int dim)
{
    return row * (dim / 2 + TILE_SKEW) + word;
}

/* The whole block fills a tile in this many rounds, in each of which a thread copies four words. */
enum { FILL_ROUNDS = MOST_TILE_ROWS * 64 / 8 / HP_ATTENTION_THREADS };

DEVICE int fill_row(int round, int dim)
{
    return round * (HP_ATTENTION_THREADS / (dim / 8)) + (int)(threadIdx.x / (dim / 8));
}

DEVICE int fill_word(int dim)
{
    return (int)(threadIdx.x % (dim / 8)) * 4;
}

/* scores = held tile'. */
DEVICE void score_tile(Scores *scores, const Held *held, const uint32_t *tile, int dim)
{
    int lane = (int)(threadIdx.x % HP_WARP);
    const uint32_t *rows = tile + tile_offset(lane % 8 + lane / 16 * 8, lane / 8 % 2 * 4, dim);
    UNROLL
    for (int n = 0; n < TILE_ROWS(dim) / 8; n++)
        scores->at[n][0] = scores->at[n][1] = scores->at[n][2] = scores->at[n][3] = 0;
    UNROLL
    for (int k = 0; k < dim / 16; k++) {
        UNROLL
        for (int n = 0; n < TILE_ROWS(dim) / 16; n++) {
            uint32_t b[4];
            load_matrices(b, rows + tile_offset(16 * n, 8 * k, dim), false);
            mma(scores->at[2 * n], held->at[k], b[0], b[1]);
            mma(scores->at[2 * n + 1], held->at[k], b[2], b[3]);
        }
    }
}

/* sums += scores tile, with the scores rounded to bf16. If `totals` isn't NULL, its elements 0 and
 * 2 grow by the sums of the two rows of rounded scores. */
DEVICE void weigh_tile(Sums *sums, float *totals, const Scores *scores, const uint32_t *tile,
                       int dim)
{
    const uint32_t ones = 0x3f803f80U;
    int lane = (int)(threadIdx.x % HP_WARP);
    const uint32_t *rows = tile + tile_offset(lane % 16, lane / 16 * 4, dim);
    UNROLL
    for (int k = 0; k < TILE_ROWS(dim) / 16; k++) {
        const float *left = scores->at[2 * k], *right = scores->at[2 * k + 1];
        const uint32_t a[4] = {pair_of(left[0], left[1]), pair_of(left[2], left[3]),
                               pair_of(right[0], right[1]), pair_of(right[2], right[3])};
        if (totals)
            mma(totals, a, ones, ones);
        UNROLL
        for (int n = 0; n < dim / 16; n++) {
            uint32_t b[4];
            load_matrices(b, rows + tile_offset(16 * k, 8 * n, dim), true);
            mma(sums->at[2 * n], a, b[0], b[1]);
            mma(sums->at[2 * n + 1], a, b[2], b[3]);
        }
    }
}

DEVICE void clear_sums(Sums *sums, int dim)
{
    UNROLL
    for (int n = 0; n < dim / 8; n++)
        sums->at[n][0] = sums->at[n][1] = sums->at[n][2] = sums->at[n][3] = 0;
}

DEVICE void scale_sums(Sums *sums, int half, float factor, int dim)
{
    UNROLL
    for (int n = 0; n < dim / 8; n++) {
        sums->at[n][2 * half] *= factor;
        sums->at[n][2 * half + 1] *= factor;
    }
}

/* Adds the lane's part of a row of `width` floats to the sums. */
DEVICE void add_to_sums(Sums *sums, int half, const float *row, int width, int dim)
{
    UNROLL
    for (int n = 0; n < dim / 8; n++) {
        float2 values = two_floats(row, width, held_word(n));
        sums->at[n][2 * half] += values.x;
        sums->at[n][2 * half + 1] += values.y;
    }
}

DEVICE void write_sums(float *row, int width, const Sums *sums, int half, int dim)
{
    UNROLL
    for (int n = 0; n < dim / 8; n++) {
        float2 values = {sums->at[n][2 * half], sums->at[n][2 * half + 1]};
        if (column_of(n, 0) < width)
            ((float2 *)row)[held_word(n)] = values;
    }
}

/* Defines a kernel for each size of head. `tiles` has room for two pairs of tiles. */
#define TILED_KERNEL(name, function, Args, dim)                                                    \
    KERNEL(name##_##dim, HP_ATTENTION_THREADS, Args op)                                            \
    {                                                                                              \
        __shared__ __align__(16) uint32_t tiles[4 * TILE_WORDS(dim)];                              \
        function(&op, tiles, dim);                                                                 \
    }
#define TILED_KERNELS(name, function, Args)                                                        \
    TILED_KERNEL(name, function, Args, 64)                                                         \
    TILED_KERNEL(name, function, Args, 128)                                                        \
    TILED_KERNEL(name, function, Args, 256)

/* Which pair of tiles takes the rows from `start`. Consecutive tiles take turns. */
DEVICE int stage_of(int start, int dim)
{
    return (int)((unsigned)start / TILE_ROWS(dim) % 2);
}

DEVICE uint32_t *tiles_for(uint32_t *tiles, int start, int dim)
{
    return tiles + stage_of(start, dim) * 2 * TILE_WORDS(dim);
}
