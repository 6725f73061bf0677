/* The two products that attention is made of, on tensor cores.
 *
 * A warp holds 16 rows in registers, and the block streams tiles of 32 other rows through shared
 * memory. A lane has parts of two of the warp's rows: its halves 0 and 1. Rows are bf16, in words
 * of two, and padded with zeros to `dim`. That is a constant once a function is inlined, so the
 * arrays become registers and their unused ends vanish. */
#pragma once

#include "kernels/cuda/warp.cuh"

enum {
    HELD_ROWS = 16,
    TILE_ROWS = 32,
    TILE_SKEW = 4, /* words after each row, which put a warp's reads in 32 different banks */
};

#define TILE_WORDS(dim) (TILE_ROWS * ((dim) / 2 + TILE_SKEW))

/* 16 x dim. */
typedef struct {
    uint32_t at[HP_MAX_HEAD_DIM / 16][4];
} Held;

/* 16 x TILE_ROWS. at[n][2 * half + j] is in column score_column(n, j). */
typedef struct {
    float at[TILE_ROWS / 8][4];
} Scores;

/* 16 x dim. at[n][2 * half + j] is in column sum_column(n, j). */
typedef struct {
    float at[HP_MAX_HEAD_DIM / 8][4];
} Sums;

/* The g and t of mma. */
DEVICE int lane_g(void)
{
    return (int)(threadIdx.x % HP_WARP / 4);
}

DEVICE int lane_t(void)
{
    return (int)(threadIdx.x % 4);
}

/* Counted within the block. */
DEVICE int warp_first_row(void)
{
    return (int)(threadIdx.x / HP_WARP) * HELD_ROWS;
}

DEVICE int held_row(int half)
{
    return warp_first_row() + lane_g() + 8 * half;
}

DEVICE int score_column(int n, int j)
{
    return 8 * n + 2 * lane_t() + j;
}

/* Of each 16 columns, one product makes the even ones and the next the odd. */
DEVICE int sum_column(int n, int j)
{
    return n / 2 * 16 + 2 * (2 * lane_t() + j) + n % 2;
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

/* Of a row of n floats, where n is even. */
DEVICE uint32_t word_of_floats(const float *row, int n, int word)
{
    return 2 * word < n ? pair_of(row[2 * word], row[2 * word + 1]) : 0;
}

DEVICE void hold_floats(Held *held, int half, const float *row, int n, int dim)
{
    UNROLL
    for (int k = 0; k < dim / 16; k++) {
        held->at[k][half] = word_of_floats(row, n, 8 * k + lane_t());
        held->at[k][half + 2] = word_of_floats(row, n, 8 * k + lane_t() + 4);
    }
}

DEVICE void hold_words(Held *held, int half, const uint32_t *row, int n_words, int dim)
{
    UNROLL
    for (int k = 0; k < dim / 16; k++) {
        int word = 8 * k + lane_t();
        held->at[k][half] = word < n_words ? row[word] : 0;
        held->at[k][half + 2] = word + 4 < n_words ? row[word + 4] : 0;
    }
}

DEVICE int tile_offset(int row, int word, int dim)
{
    return row * (dim / 2 + TILE_SKEW) + word;
}

/* scores = held tile'. */
DEVICE void score_tile(Scores *scores, const Held *held, const uint32_t *tile, int dim)
{
    UNROLL
    for (int n = 0; n < TILE_ROWS / 8; n++) {
        float *sums = scores->at[n];
        sums[0] = sums[1] = sums[2] = sums[3] = 0;
        UNROLL
        for (int k = 0; k < dim / 16; k++) {
            const uint32_t *b = tile + tile_offset(8 * n + lane_g(), 8 * k + lane_t(), dim);
            mma(sums, held->at[k], b[0], b[4]);
        }
    }
}

DEVICE uint32_t low_halves(uint32_t first, uint32_t second)
{
    return (first & 0xffffU) | second << 16;
}

DEVICE uint32_t high_halves(uint32_t first, uint32_t second)
{
    return first >> 16 | (second & 0xffff0000U);
}

/* sums += scores tile. */
DEVICE void weigh_tile(Sums *sums, const Scores *scores, const uint32_t *tile, int dim)
{
    UNROLL
    for (int k = 0; k < TILE_ROWS / 16; k++) {
        const float *left = scores->at[2 * k], *right = scores->at[2 * k + 1];
        const uint32_t a[4] = {pair_of(left[0], left[1]), pair_of(left[2], left[3]),
                               pair_of(right[0], right[1]), pair_of(right[2], right[3])};
        UNROLL
        for (int n = 0; n < dim / 16; n++) {
            int row = 16 * k + 2 * lane_t(), word = 8 * n + lane_g();
            uint32_t b0 = tile[tile_offset(row, word, dim)],
                     b1 = tile[tile_offset(row + 1, word, dim)];
            uint32_t b8 = tile[tile_offset(row + 8, word, dim)],
                     b9 = tile[tile_offset(row + 9, word, dim)];
            mma(sums->at[2 * n], a, low_halves(b0, b1), low_halves(b8, b9));
            mma(sums->at[2 * n + 1], a, high_halves(b0, b1), high_halves(b8, b9));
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

/* Sets a row of `width` floats to the lane's part of the sums, or adds that to it. */
DEVICE void write_sums(float *row, int width, const Sums *sums, int half, bool adds, int dim)
{
    UNROLL
    for (int i = 0; i < dim / 4; i++) {
        int n = i / 2, j = i % 2, column = sum_column(n, j);
        if (column < width)
            row[column] = sums->at[n][2 * half + j] + (adds ? row[column] : 0);
    }
}
