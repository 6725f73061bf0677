/* The two register-blocked products that the fast sets are made of.
 *
 * Weights, keys and values are kept in bf16 as panels of 16 columns. A line of a panel holds, for
 * each column, the pair of values at two consecutive steps of the sum.
 *
 * The including set defines TILE_VECTORS (accumulators that fit its registers), PAIR_STEPS
 * (multiply-adds that one line takes), the type Left of the other operand, and the functions that
 * are only declared here. */
#pragma once

#include "base/bf16.h"
#include "kernels/cpu/vector.h"

enum {
    PANEL = 16,
    PANEL_VECTORS = PANEL / LANES,
    TILE_ROWS = 6,
    TILE_WIDTH = TILE_VECTORS / TILE_ROWS * LANES, /* with all its rows */
    TILE_PANELS = 4,                               /* at most */
};

typedef struct {
    uint16_t pairs[PANEL][2];
} Line;

/* vec_fma, for a sum c that a tile keeps in a register. */
INLINE Vec vec_accumulate(Vec a, Vec b, Vec c);
/* Stores the first n lanes, or all of them, as left operands. */
INLINE void store_left(Left *to, Vec v, size_t n);
/* What store_left keeps of v. */
INLINE Vec round_left(Vec v);
INLINE Vec splat_left(const Left *pair, size_t step);
INLINE Vec load_weights(const void *pairs, size_t step);

/* Converts the first or the second bf16 of each of LANES pairs to fp32. */
INLINE Vec widen(const void *pairs, size_t step)
{
    Unsigned both = (Unsigned)vec_load(pairs);
    return (Vec)(step ? both & 0xffff0000U : both << 16);
}

/* Pads to a whole pair. */
static inline void convert_left(Left *to, const float *from, size_t n)
{
    for (size_t i = 0; i < n; i += LANES)
        store_left(to + i, vec_load_n(from + i, n - i), round_up(n - i, 2));
}

/* Where a tile's sums go, and what they start from. */
typedef struct {
    float *to;
    const float *from; /* NULL for 0 */
    size_t stride;
    size_t n_rows, n_columns;
} Sums;

typedef Vec Registers[TILE_ROWS][TILE_PANELS * PANEL_VECTORS];

/* How many of the columns fall in vector v. Only the last panel can be short. */
INLINE size_t lanes_used(size_t n_columns, size_t v, size_t n_vectors)
{
    if (v + PANEL_VECTORS < n_vectors)
        return LANES;
    return n_columns - min_size(n_columns, v * LANES);
}

INLINE void start_sums(Registers sums, Sums tile, size_t n_rows, size_t n_vectors)
{
    UNROLL
    for (size_t r = 0; r < n_rows; r++) {
        UNROLL
        for (size_t v = 0; v < n_vectors; v++)
            sums[r][v] = tile.from ? vec_load_n(tile.from + r * tile.stride + v * LANES,
                                                lanes_used(tile.n_columns, v, n_vectors))
                                   : (Vec){0};
    }
}

INLINE void finish_sums(Registers sums, Sums tile, size_t n_rows, size_t n_vectors)
{
    UNROLL
    for (size_t r = 0; r < n_rows; r++) {
        UNROLL
        for (size_t v = 0; v < n_vectors; v++)
            vec_store_n(tile.to + r * tile.stride + v * LANES, sums[r][v],
                        lanes_used(tile.n_columns, v, n_vectors));
    }
}

/* The widest tile that the registers hold with this many rows. */
static inline size_t tile_columns(size_t n_rows)
{
    return PANEL *
           min_size(TILE_PANELS, TILE_VECTORS / PANEL_VECTORS / min_size(n_rows, TILE_ROWS));
}

/* Calls body(tile, rows, panels) with the tile's shape as constants, so that its loops unroll and
 * its sums stay in registers. */
#define SHAPE(body, tile, rows, panels)                                                            \
    case (rows)*TILE_PANELS + (panels):                                                            \
        if ((rows) * (panels)*PANEL_VECTORS <= TILE_VECTORS)                                       \
            body(tile, rows, panels);                                                              \
        break;
#define SHAPES(body, tile, rows)                                                                   \
    SHAPE(body, tile, rows, 1)                                                                     \
    SHAPE(body, tile, rows, 2) SHAPE(body, tile, rows, 3) SHAPE(body, tile, rows, 4)
#define WITH_SHAPE(body, tile)                                                                     \
    switch ((tile)->sums.n_rows * TILE_PANELS + divide_up((tile)->sums.n_columns, PANEL)) {        \
        SHAPES(body, tile, 1)                                                                      \
        SHAPES(body, tile, 2)                                                                      \
        SHAPES(body, tile, 3)                                                                      \
        SHAPES(body, tile, 4)                                                                      \
        SHAPES(body, tile, 5)                                                                      \
        SHAPES(body, tile, 6)                                                                      \
    default:                                                                                       \
        break;                                                                                     \
    }

/* ---- Rows of left operands times packed panels ---- */

/* The sum runs over n_parts parts of n_lines lines each. Panel p of part s starts at
 * lines + pages[s + p * page_step] * page_stride + p * panel_stride. A matrix is one part on page
 * 0; keys have a page for each panel, and values a page for each part. */
typedef struct {
    Sums sums;
    const Left *left;
    size_t left_stride;
    const Line *lines;
    const int32_t *pages;
    size_t page_step, page_stride, panel_stride;
    size_t n_parts, n_lines;
    const Line *ahead; /* n_lines lines to fetch meanwhile */
} PackedTile;

INLINE Vec weights_at(const Line *const *panels, size_t line, size_t v, size_t step)
{
    return load_weights(panels[v / PANEL_VECTORS][line].pairs[v % PANEL_VECTORS * LANES], step);
}

/* The tile's shorter side stays in registers, while the longer one passes through one. */
INLINE void packed_step(Registers sums, const Left *left, size_t left_stride,
                        const Line *const *panels, size_t line, size_t step, size_t n_rows,
                        size_t n_vectors)
{
    Vec lefts[TILE_ROWS], weights[TILE_PANELS * PANEL_VECTORS];
    if (n_rows < n_vectors) {
        UNROLL
        for (size_t r = 0; r < n_rows; r++)
            lefts[r] = splat_left(left + r * left_stride, step);
        UNROLL
        for (size_t v = 0; v < n_vectors; v++) {
            weights[v] = weights_at(panels, line, v, step);
            UNROLL
            for (size_t r = 0; r < n_rows; r++)
                sums[r][v] = multiply_add(lefts[r], weights[v], sums[r][v]);
        }
        return;
    }
    UNROLL
    for (size_t v = 0; v < n_vectors; v++)
        weights[v] = weights_at(panels, line, v, step);
    UNROLL
    for (size_t r = 0; r < n_rows; r++) {
        lefts[r] = splat_left(left + r * left_stride, step);
        UNROLL
        for (size_t v = 0; v < n_vectors; v++)
            sums[r][v] = multiply_add(lefts[r], weights[v], sums[r][v]);
    }
}

INLINE void packed_body(const PackedTile *tile, size_t n_rows, size_t n_panels)
{
    Registers sums;
    start_sums(sums, tile->sums, n_rows, n_panels * PANEL_VECTORS);
    const Left *left = tile->left;
    for (size_t part = 0; part < tile->n_parts; part++) {
        const Line *panels[TILE_PANELS];
        UNROLL
        for (size_t p = 0; p < n_panels; p++)
            panels[p] = tile->lines + tile->pages[part + p * tile->page_step] * tile->page_stride +
                        p * tile->panel_stride;
        for (size_t line = 0; line < tile->n_lines; line++, left += 2) {
            __builtin_prefetch(tile->ahead + line, 0, 2);
            UNROLL
            for (size_t step = 0; step < PAIR_STEPS; step++)
                packed_step(sums, left, tile->left_stride, panels, line, step, n_rows,
                            n_panels * PANEL_VECTORS);
        }
    }
    finish_sums(sums, tile->sums, n_rows, n_panels * PANEL_VECTORS);
}

static void packed_tile(const PackedTile *tile)
{
    WITH_SHAPE(packed_body, tile)
}

/* ---- fp32 products, for gradients ---- */

/* sums[r][c] += left[r * left_row + k * left_step] * right[k * right_step + c], over n_steps k. */
typedef struct {
    Sums sums;
    const float *left, *right;
    size_t left_row, left_step, right_step, n_steps;
} Product;

INLINE void product_steps(Registers sums, const Product *tile, size_t n_rows, size_t n_vectors,
                          size_t n_columns)
{
    const float *left = tile->left, *right = tile->right;
    for (size_t k = 0; k < tile->n_steps; k++) {
        Vec columns[TILE_PANELS * PANEL_VECTORS];
        UNROLL
        for (size_t v = 0; v < n_vectors; v++)
            columns[v] = vec_load_n(right + k * tile->right_step + v * LANES,
                                    lanes_used(n_columns, v, n_vectors));
        UNROLL
        for (size_t r = 0; r < n_rows; r++) {
            Vec x = vec_splat(left[r * tile->left_row + k * tile->left_step]);
            UNROLL
            for (size_t v = 0; v < n_vectors; v++)
                sums[r][v] = vec_accumulate(x, columns[v], sums[r][v]);
        }
    }
}

INLINE void product_body(const Product *tile, size_t n_rows, size_t n_panels)
{
    Registers sums;
    size_t n_vectors = n_panels * PANEL_VECTORS;
    start_sums(sums, tile->sums, n_rows, n_vectors);
    if (n_panels == 1 && tile->sums.n_columns < PANEL)
        product_steps(sums, tile, n_rows, n_vectors, tile->sums.n_columns);
    else
        product_steps(sums, tile, n_rows, n_vectors, n_panels * PANEL);
    finish_sums(sums, tile->sums, n_rows, n_vectors);
}

/* Whole panels, or a single short one. */
static void product_tile(const Product *tile)
{
    WITH_SHAPE(product_body, tile)
}

/* The tile of `whole` that starts at a row and a column. */
static inline Sums sums_at(Sums whole, size_t row, size_t column, size_t width)
{
    size_t offset = row * whole.stride + column;
    return (Sums){whole.to + offset, whole.from ? whole.from + offset : NULL, whole.stride,
                  min_size(TILE_ROWS, whole.n_rows - row),
                  min_size(width, whole.n_columns - column)};
}

/* Whole tiles down a strip of TILE_WIDTH columns, with nothing to decide between them. */
static __attribute__((noinline)) void product_strip(const Product *strip, size_t n_rows)
{
    Product tile = *strip;
    tile.sums.n_columns = TILE_WIDTH;
    for (size_t row = 0; row < n_rows; row += TILE_ROWS) {
        product_body(&tile, TILE_ROWS, TILE_WIDTH / PANEL);
        tile.left += TILE_ROWS * tile.left_row;
        tile.sums.to += TILE_ROWS * tile.sums.stride;
        if (tile.sums.from)
            tile.sums.from += TILE_ROWS * tile.sums.stride;
    }
}

/* A product of any size. */
static void product(Product whole)
{
    Product tile = whole;
    size_t widest = tile_columns(whole.sums.n_rows);
    for (size_t column = 0, width = 0; column < whole.sums.n_columns; column += width) {
        size_t left = whole.sums.n_columns - column;
        width = left < PANEL ? left : min_size(widest, left / PANEL * PANEL);
        tile.right = whole.right + column;
        size_t row = width == TILE_WIDTH ? whole.sums.n_rows / TILE_ROWS * TILE_ROWS : 0;
        if (row > 0) {
            tile.sums = sums_at(whole.sums, 0, column, width);
            tile.left = whole.left;
            product_strip(&tile, row);
        }
        for (; row < whole.sums.n_rows; row += TILE_ROWS) {
            tile.sums = sums_at(whole.sums, row, column, width);
            tile.left = whole.left + row * whole.left_row;
            product_tile(&tile);
        }
    }
}
