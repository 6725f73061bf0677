/* The backward product of a quantised matrix. A patch of it at a time is turned into fp32, which
 * holds its values exactly, so there is no transposed copy and gradients are not rounded. */
#pragma once

#include "kernels/cpu/linear.h"
#include "kernels/cpu/quantised_packing.h"

enum {
    PATCH = 256,       /* outputs and inputs; it stays in the second-level cache */
    PATCH_UNIT = 64,   /* patches start at multiples of so many inputs */
    LEAST_PATCH = 128, /* inputs; threads share out the rows before they take fewer */
    CACHE_LINE_FLOATS = 16,
};

/* Strips of TILE_WIDTH inputs, each with a row for every output. */
typedef struct {
    float strips[PATCH / TILE_WIDTH][PATCH][TILE_WIDTH];
} Patch;
_Static_assert(sizeof(Patch) <= HP_SCRATCH_BYTES && PATCH_UNIT % TILE_WIDTH == 0 &&
                   TILE_WIDTH % BLOCK_PAIRS == 0,
               "a patch fits the scratch, and half a block fits a strip");

typedef struct {
    size_t first, n;
} Extent;

/* dx += dy times a patch: some outputs and inputs of the matrix. */
typedef struct {
    Sums dx;
    const float *dy; /* from the patch's first output */
    HpMatrix matrix;
    Extent outs, ins;
    size_t bits;
} BackwardPart;

static float *patch_at(Patch *patch, size_t out, size_t in)
{
    return &patch->strips[in / TILE_WIDTH][out][in % TILE_WIDTH];
}

static void fill_patch(Patch *patch, HpMatrix matrix, Extent outs, Extent ins, size_t bits)
{
    for (size_t panel = 0; panel < outs.n; panel += QUANTISED_PANEL)
        for (size_t in = 0; in < ins.n; in += HP_BLOCK_WEIGHTS)
            for (size_t out = panel; out < min_size(panel + QUANTISED_PANEL, outs.n); out++)
                read_column(patch_at(patch, out, in), patch_at(patch, out, in + BLOCK_PAIRS),
                            matrix, outs.first + out, ins.first + in, bits);
}

/* Fetches a tile's rows, which lie too far apart for the CPU to foresee. */
static void prefetch_tile(const float *tile, size_t stride, size_t n_columns)
{
    for (size_t row = 0; row < TILE_ROWS; row++)
        for (size_t i = 0; i < n_columns; i += CACHE_LINE_FLOATS)
            __builtin_prefetch(tile + row * stride + i, 0, 2);
}

/* A tile of dy's rows stays in the first-level cache. */
static void multiply_patch(const BackwardPart *part, void *scratch)
{
    Patch *patch = scratch;
    fill_patch(patch, part->matrix, part->outs, part->ins, part->bits);
    Sums dx = part->dx;
    const float *dy = part->dy;
    size_t dy_stride = part->matrix.n_out, n_outs = part->outs.n;
    for (size_t row = 0; row < dx.n_rows; row += TILE_ROWS) {
        size_t next = row + TILE_ROWS;
        for (size_t in = 0; in < dx.n_columns; in += TILE_WIDTH) {
            Sums tile = sums_at(dx, row, in, TILE_WIDTH);
            if (next + TILE_ROWS <= dx.n_rows) {
                prefetch_tile(dx.to + next * dx.stride + in, dx.stride, tile.n_columns);
                if (in < n_outs)
                    prefetch_tile(dy + next * dy_stride + in, dy_stride,
                                  min_size(TILE_WIDTH, n_outs - in));
            }
            product((Product){tile, dy + row * dy_stride, patch_at(patch, 0, in), dy_stride, 1,
                              TILE_WIDTH, n_outs});
        }
    }
}

typedef void (*PatchProduct)(const BackwardPart *part, void *scratch);

typedef struct {
    const HpLinear *op;
    PatchProduct multiply;
    size_t patch, bits, n_row_parts, n_in_parts;
} BackwardGrid;

static Extent part_of(size_t n, size_t unit, size_t n_parts, size_t index)
{
    size_t first = cut(n, unit, n_parts, index);
    return (Extent){first, cut(n, unit, n_parts, index + 1) - first};
}

static void quantised_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    const BackwardGrid *grid = data;
    const HpLinear *op = grid->op;
    size_t n_out = op->weight.n_out, n_in = op->weight.n_in;
    for (size_t task = first; task < end; task++) {
        Extent rows = part_of(op->n_rows, TILE_ROWS, grid->n_row_parts, task / grid->n_in_parts);
        Extent ins = part_of(n_in, PATCH_UNIT, grid->n_in_parts, task % grid->n_in_parts);
        size_t offset = rows.first * n_in + ins.first;
        Sums dx = {op->y + offset, op->add ? op->add + offset : NULL, n_in, rows.n, ins.n};
        for (size_t out = 0; out < n_out; out += grid->patch) {
            Extent outs = {out, min_size(grid->patch, n_out - out)};
            const float *dy = op->x + rows.first * n_out + out;
            grid->multiply(&(BackwardPart){dx, dy, op->weight, outs, ins, grid->bits}, scratch);
            dx.from = dx.to;
        }
    }
}

/* Threads share out the inputs where they can, so that each weight is unpacked once. */
static void backward_in_patches(HpDevice *device, const HpLinear *op, size_t bits, size_t patch,
                                PatchProduct multiply)
{
    size_t n_threads = device->n_threads, n_in = op->weight.n_in;
    size_t n_in_parts =
        min_size(round_up(divide_up(n_in, patch), n_threads), divide_up(n_in, LEAST_PATCH));
    size_t n_row_parts =
        min_size(divide_up(n_threads, n_in_parts), divide_up(op->n_rows, BLOCK_ROWS));
    size_t cost = op->weight.n_out * n_in / n_in_parts * divide_up(op->n_rows, TILE_ROWS);
    hp_cpu_for(device, n_row_parts * n_in_parts, cost, quantised_backward_range,
               &(BackwardGrid){op, multiply, patch, bits, n_row_parts, n_in_parts});
}

static void quantised_backward(HpDevice *device, const HpLinear *op, size_t bits)
{
    backward_in_patches(device, op, bits, PATCH, multiply_patch);
}
