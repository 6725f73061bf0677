/* The fast sets' matrix products, cut into blocks for the caches and the threads. */
#pragma once

#include "kernels/cpu/packing.h"

enum {
    /* A block of left operands stays in the second-level cache while the weights stream past. */
    BLOCK_ROWS = 96,
    BLOCK_STEPS = 2048 / sizeof(Left),
    /* Not a power of two, or the rows of a tile would compete for one cache set. */
    LEFT_STRIDE = BLOCK_STEPS + 64 / sizeof(Left),
};

typedef struct {
    Left left[BLOCK_ROWS * LEFT_STRIDE];
    float low[BLOCK_ROWS * HP_MAX_RANK];
} LinearScratch;
_Static_assert(sizeof(LinearScratch) <= HP_SCRATCH_BYTES && (int)HP_MAX_RANK <= BLOCK_STEPS,
               "a block fits the scratch, and an adapter fits a block");

/* With fewer rows, widening the weights anew in each tile costs no more than storing them. */
enum { WIDENED_ROWS = 5 * TILE_ROWS };

/* As multiply_block and with the same bits, for a set that multiplies in fp32 by tiles one panel
 * wide. A panel is widened once for all the rows, which on AVX2 is a seventh faster. */
static void multiply_widened(Sums sums, const float *left, HpMatrix matrix, size_t first_out,
                             size_t first_step, size_t n_steps)
{
    _Alignas(64) float widened[BLOCK_STEPS][PANEL];
    size_t n_lines = divide_up(n_steps, 2);
    for (size_t column = 0; column < sums.n_columns; column += PANEL) {
        size_t out = first_out + column;
        const Line *lines = panel_of(matrix, out) + first_step / 2;
        const Line *ahead = lines + (out + PANEL < matrix.n_out ? panel_lines(matrix.n_in) : 0);
        for (size_t line = 0; line < n_lines; line++) {
            __builtin_prefetch(ahead + line, 0, 2);
            for (size_t i = 0; i < PANEL; i += LANES) {
                vec_store(widened[2 * line] + i, widen(lines[line].pairs[i], 0));
                vec_store(widened[2 * line + 1] + i, widen(lines[line].pairs[i], 1));
            }
        }
        Sums strip = sums_at(sums, 0, column, PANEL);
        strip.n_rows = sums.n_rows;
        product((Product){strip, left, widened[0], LEFT_STRIDE, 1, PANEL, 2 * n_lines});
    }
}

/* sums += left (n_steps wide) times the matrix's outputs from `first_out` and inputs from
 * `first_step`. */
static void multiply_block(Sums sums, const Left *left, HpMatrix matrix, size_t first_out,
                           size_t first_step, size_t n_steps)
{
    if (PAIR_STEPS == 2 && TILE_WIDTH == PANEL && sums.n_rows >= WIDENED_ROWS) {
        multiply_widened(sums, (const float *)left, matrix, first_out, first_step, n_steps);
        return;
    }
    static const int32_t only_page = 0;
    PackedTile tile = {.left_stride = LEFT_STRIDE,
                       .pages = &only_page,
                       .panel_stride = panel_lines(matrix.n_in),
                       .n_parts = 1,
                       .n_lines = divide_up(n_steps, 2)};
    size_t width = tile_columns(sums.n_rows);
    for (size_t column = 0; column < sums.n_columns; column += width) {
        tile.lines = panel_of(matrix, first_out + column) + first_step / 2;
        for (size_t row = 0; row < sums.n_rows; row += TILE_ROWS) {
            /* Each tile of rows fetches one of the panels that come next. */
            size_t next = width + min_size(row / TILE_ROWS * PANEL, width - PANEL);
            bool exists = first_out + column + next < matrix.n_out;
            tile.ahead = tile.lines + (exists ? next / PANEL * tile.panel_stride : 0);
            tile.sums = sums_at(sums, row, column, width);
            tile.left = left + row * LEFT_STRIDE;
            packed_tile(&tile);
        }
    }
}

static void convert_block(Left *to, const float *from, size_t stride, size_t n_rows, size_t n)
{
    for (size_t row = 0; row < n_rows; row++)
        convert_left(to + row * LEFT_STRIDE, from + row * stride, n);
}

/* The block of y, starting from the bias and the addend. */
static Sums start_block(const HpLinear *op, size_t row, size_t n_rows, size_t out, size_t n_out)
{
    size_t stride = op->weight.n_out, offset = row * stride + out;
    Sums y = {op->y + offset, op->add ? op->add + offset : NULL, stride, n_rows, n_out};
    if (!op->bias)
        return y;
    for (size_t r = 0; r < n_rows; r++)
        for (size_t i = 0; i < n_out; i++)
            y.to[r * stride + i] = op->bias[out + i] + (y.from ? y.from[r * stride + i] : 0);
    y.from = y.to;
    return y;
}

static void linear_block(const HpLinear *op, Sums y, size_t row, size_t out, void *memory)
{
    LinearScratch *scratch = memory;
    size_t n_in = op->weight.n_in, rank = op->down.n_out;
    Sums low = {scratch->low, NULL, rank, y.n_rows, rank};
    size_t stretch = round_up(divide_up(n_in, divide_up(n_in, BLOCK_STEPS)), PANEL);
    for (size_t step = 0; step < n_in; step += stretch) {
        size_t n_steps = min_size(stretch, n_in - step);
        convert_block(scratch->left, op->x + row * n_in + step, n_in, y.n_rows, n_steps);
        multiply_block(y, scratch->left, op->weight, out, step, n_steps);
        y.from = y.to;
        if (op->down.data)
            multiply_block(low, scratch->left, op->down, 0, step, n_steps);
        low.from = low.to;
    }
    if (!op->down.data)
        return;
    for (size_t i = 0; i < y.n_rows * rank; i++)
        scratch->low[i] *= op->scale;
    if (out == 0)
        memcpy(op->low + row * rank, scratch->low, y.n_rows * rank * sizeof(float));
    convert_block(scratch->left, scratch->low, rank, y.n_rows, rank);
    multiply_block(y, scratch->left, op->up, out, 0, rank);
}

/* The start of part `index` when n is cut evenly into n_parts, at multiples of `unit`. */
static size_t cut(size_t n, size_t unit, size_t n_parts, size_t index)
{
    return min_size(n, divide_up(n, unit) * index / n_parts * unit);
}

/* Computes the block y, which starts at that row and output. */
typedef void (*BlockProduct)(const HpLinear *op, Sums y, size_t row, size_t out, void *scratch);

typedef struct {
    const HpLinear *op;
    BlockProduct multiply;
    size_t panel; /* parts start at multiples of so many outputs */
    size_t n_row_parts;
    /* The tasks come in groups: so many row parts whole, and then one in n_out_parts. */
    size_t n_whole, n_out_parts;
} LinearGrid;

static void linear_range(const void *data, size_t first, size_t end, void *scratch)
{
    const LinearGrid *grid = data;
    const HpLinear *op = grid->op;
    for (size_t task = first; task < end; task++) {
        size_t group_tasks = grid->n_whole + grid->n_out_parts, place = task % group_tasks;
        size_t n_before = min_size(place, grid->n_whole);
        size_t n_parts = place < grid->n_whole ? 1 : grid->n_out_parts;
        size_t r = task / group_tasks * (grid->n_whole + 1) + n_before, o = place - n_before;
        size_t row = cut(op->n_rows, TILE_ROWS, grid->n_row_parts, r);
        size_t row_end = cut(op->n_rows, TILE_ROWS, grid->n_row_parts, r + 1);
        size_t out = cut(op->weight.n_out, grid->panel, n_parts, o);
        size_t out_end = cut(op->weight.n_out, grid->panel, n_parts, o + 1);
        grid->multiply(op, start_block(op, row, row_end - row, out, out_end - out), row, out,
                       scratch);
    }
}

static void linear_in_blocks(HpDevice *device, const HpLinear *op, size_t panel,
                             BlockProduct multiply)
{
    /* With many rows, threads share out the rows. With few, reading the weights is the cost, so
     * they share out the weights. They also share the outputs of each one's last rows, so as to
     * finish together. Each such part converts the rows again, so it needs many outputs. */
    enum { PART_OUTPUTS = 192, MOST_PARTS = 4 };
    size_t n_threads = device->n_threads;
    size_t n_blocks = divide_up(op->n_rows, BLOCK_ROWS);
    LinearGrid grid = {op, multiply, panel, n_blocks, 0, 1};
    if (n_blocks < n_threads) {
        grid.n_out_parts = min_size(n_threads, divide_up(op->weight.n_out, panel));
    } else if (n_threads > 1) {
        grid.n_row_parts = round_up(n_blocks, n_threads);
        grid.n_whole = grid.n_row_parts / n_threads - 1;
        grid.n_out_parts = min_size(MOST_PARTS, divide_up(op->weight.n_out, PART_OUTPUTS));
    }
    size_t n_tasks = grid.n_row_parts / (grid.n_whole + 1) * (grid.n_whole + grid.n_out_parts);
    size_t cost = op->weight.n_out * op->weight.n_in * divide_up(op->n_rows, TILE_ROWS);
    hp_cpu_for(device, n_tasks, cost / n_tasks, linear_range, &grid);
}

static void linear(HpDevice *device, const HpLinear *op)
{
    linear_in_blocks(device, op, PANEL, linear_block);
}
