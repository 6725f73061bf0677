/* The product that attention is made of, in the set's fastest multiply-add.
 *
 * Both operands are made of 32-bit words. A word holds one float, or, where the set multiplies in
 * bf16, the values at two consecutive steps of the sum. The right operand is taken a strip of
 * columns at a time, which stays in the first-level cache while the rows of the left one pass. */
#pragma once

#include "kernels/cpu/tile.h"

enum { WORD_STEPS = sizeof(float) / sizeof(Left) };

/* The words for WORD_STEPS consecutive steps, each given as a vector. */
INLINE Vec words_of(const Vec *steps)
{
    if (WORD_STEPS == 1)
        return steps[0];
    return (Vec)((Unsigned)round_left(steps[0]) >> 16 |
                 (Unsigned)round_left(steps[WORD_STEPS - 1]));
}

/* Writes a line of a panel as PAIR_STEPS rows of a strip that is TILE_WIDTH words wide. */
INLINE void line_to_strip(float *to, const Line *line)
{
    UNROLL
    for (size_t step = 0; step < PAIR_STEPS; step++) {
        UNROLL
        for (size_t i = 0; i < PANEL; i += LANES)
            vec_store(to + step * TILE_WIDTH + i, load_weights(line->pairs[i], step));
    }
}

/* Where multiply_add is in assembly, GCC copies a tile's last sum to another register and back at
 * each step, which costs 3% of the speed. vec_fma gives the same bits without that. */
INLINE Vec strip_multiply_add(Vec word, Vec column, Vec sum, size_t row)
{
    if (WORD_STEPS == 1 && row + 1 == TILE_ROWS)
        return vec_fma(word, column, sum);
    return multiply_add(word, column, sum);
}

INLINE void strip_steps(Registers sums, const Product *tile, size_t n_vectors)
{
    const float *left = tile->left, *right = tile->right;
    for (size_t k = tile->n_steps; k > 0; k--) {
        Vec columns[TILE_WIDTH / LANES];
        UNROLL
        for (size_t v = 0; v < n_vectors; v++)
            columns[v] = ((const Vec *)right)[v];
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++) {
            Vec word = splat_left((const Left *)(left + r * tile->left_row), 0);
            UNROLL
            for (size_t v = 0; v < n_vectors; v++)
                sums[r][v] = strip_multiply_add(word, columns[v], sums[r][v], r);
        }
        left += tile->left_step;
        right += tile->right_step;
    }
}

/* Every tile is computed whole, so there is one shape to compile for each width. */
INLINE void strip_tiles(Product tile, size_t n_vectors)
{
    float *to = tile.sums.to;
    for (size_t row = 0; row < tile.sums.n_rows; row += TILE_ROWS) {
        Registers sums;
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++) {
            UNROLL
            for (size_t v = 0; v < n_vectors; v++)
                sums[r][v] = tile.sums.from ? ((Vec *)(to + r * tile.sums.stride))[v] : (Vec){0};
        }
        strip_steps(sums, &tile, n_vectors);
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++, to += tile.sums.stride) {
            UNROLL
            for (size_t v = 0; v < n_vectors; v++)
                ((Vec *)to)[v] = sums[r][v];
        }
        tile.left += TILE_ROWS * tile.left_row;
    }
}

static __attribute__((noinline)) void multiply_tiles(const Product *strip)
{
    if (TILE_WIDTH >= 4 * PANEL && strip->sums.n_columns == 4 * PANEL)
        strip_tiles(*strip, 4 * PANEL_VECTORS);
    else if (TILE_WIDTH >= 2 * PANEL && strip->sums.n_columns == 2 * PANEL)
        strip_tiles(*strip, 2 * PANEL_VECTORS);
    else
        strip_tiles(*strip, PANEL_VECTORS);
}

/* The width of the next strip, when this many columns are left: whole panels. */
static inline size_t strip_width(size_t n_columns)
{
    size_t width = TILE_WIDTH;
    while (width > round_up(n_columns, PANEL))
        width /= 2;
    return width;
}

/* A Product of words, whose number of columns comes from strip_width, and whose sums start from 0
 * or from themselves. Rows of the sums and of the right operand are aligned as vectors. The sums
 * and the left operand need room for TILE_ROWS more rows, which end as they began. */
static void multiply_strip(const Product *strip)
{
    Sums sums = strip->sums;
    float kept[TILE_ROWS][TILE_WIDTH], *after = sums.to + sums.n_rows * sums.stride;
    size_t n_after = round_up(sums.n_rows, TILE_ROWS) - sums.n_rows;
    for (size_t r = 0; r < n_after; r++)
        memcpy(kept[r], after + r * sums.stride, sizeof *kept);
    multiply_tiles(strip);
    for (size_t r = 0; r < n_after; r++)
        memcpy(after + r * sums.stride, kept[r], sizeof *kept);
}

/* The strip of `whole` that starts at a column. */
static inline Product strip_at(Product whole, size_t column)
{
    whole.sums.to += column;
    if (whole.sums.from)
        whole.sums.from += column;
    whole.sums.n_columns = strip_width(whole.sums.n_columns - column);
    return whole;
}
