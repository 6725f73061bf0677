/* The fast sets' gradient of a matrix. */
#pragma once

#include "kernels/cpu/tile.h"

enum {
    THIN = 32,
    THIN_STEPS = 64,
    OUTER_STEPS = 256,
    OUTER_BLOCK = 192,
    OUTER_STRIDE = OUTER_BLOCK + PANEL,
};

/* Rows of x and dy lie too far apart to stay in the caches, so each block is copied here. */
typedef struct {
    float x[OUTER_BLOCK / TILE_WIDTH][OUTER_STEPS][TILE_WIDTH];
    float dy[OUTER_STEPS][OUTER_STRIDE];
} OuterScratch;
_Static_assert(sizeof(OuterScratch) <= HP_SCRATCH_BYTES && OUTER_BLOCK % TILE_WIDTH == 0,
               "a block fits the scratch, in whole tiles");

INLINE void row_copy(float *to, const float *from, size_t n)
{
    for (size_t i = 0; i < n; i += LANES)
        vec_store(to + i, vec_load_n(from + i, n - i));
}

static void multiply_copies(Product block, OuterScratch *scratch)
{
    Sums sums = block.sums;
    for (size_t step = 0; step < block.n_steps; step++) {
        row_copy(scratch->dy[step], block.left + step * block.left_step, sums.n_rows);
        for (size_t in = 0; in < sums.n_columns; in += TILE_WIDTH)
            row_copy(scratch->x[in / TILE_WIDTH][step], block.right + step * block.right_step + in,
                     min_size(TILE_WIDTH, sums.n_columns - in));
    }
    block.left = scratch->dy[0];
    block.left_step = OUTER_STRIDE;
    block.right_step = TILE_WIDTH;
    for (size_t in = 0; in < sums.n_columns; in += TILE_WIDTH) {
        block.sums = sums_at(sums, 0, in, TILE_WIDTH);
        block.sums.n_rows = sums.n_rows;
        block.right = scratch->x[in / TILE_WIDTH][0];
        product(block);
    }
}

static void outer_range(const void *data, size_t first, size_t end, void *scratch)
{
    const HpOuter *op = data;
    size_t n_in_blocks = divide_up(op->n_in, OUTER_BLOCK);
    for (size_t block = first; block < end; block++) {
        size_t out = block / n_in_blocks * OUTER_BLOCK, in = block % n_in_blocks * OUTER_BLOCK;
        float *sum = op->sum + out * op->n_in + in;
        Sums sums = {sum, sum, op->n_in, min_size(OUTER_BLOCK, op->n_out - out),
                     min_size(OUTER_BLOCK, op->n_in - in)};
        /* An adapter's block is too thin to repay a copy. */
        bool copies = min_size(sums.n_rows, sums.n_columns) > THIN;
        size_t n_steps = copies ? OUTER_STEPS : THIN_STEPS;
        for (size_t row = 0; row < op->n_rows; row += n_steps) {
            Product part = {.sums = sums,
                            .left = op->dy + row * op->n_out + out,
                            .left_row = 1,
                            .left_step = op->n_out,
                            .right = op->x + row * op->n_in + in,
                            .right_step = op->n_in,
                            .n_steps = min_size(n_steps, op->n_rows - row)};
            if (copies)
                multiply_copies(part, scratch);
            else
                product(part);
        }
    }
}

static void outer(HpDevice *device, const HpOuter *ops, size_t n)
{
    for (const HpOuter *op = ops; op < ops + n; op++)
        hp_cpu_for(device, divide_up(op->n_out, OUTER_BLOCK) * divide_up(op->n_in, OUTER_BLOCK),
                   op->n_rows * OUTER_BLOCK, outer_range, op);
}
