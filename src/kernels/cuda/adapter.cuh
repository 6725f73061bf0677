/* An adapter's products that have a side as short as its rank. They are bound by memory, so each
 * reads its long operand once, straight from fp32. A block's warps share out the terms of the sums,
 * and then add up their results in one order. */
#pragma once

#include "kernels/cuda/rows.cuh"

enum { MOST_ADAPTER_WARPS = HP_ADAPTER_THREADS / HP_WARP };

/* Four floats from a column that is a multiple of 4, with zeros outside the matrix. */
DEVICE float4 four_floats(const float *matrix, size_t n_rows, size_t width, size_t row,
                          size_t column)
{
    float4 values = {0, 0, 0, 0};
    if (row >= n_rows || column >= width)
        return values;
    const float *at = matrix + row * width + column;
    if (width % 4 == 0 && (uintptr_t)matrix % sizeof values == 0)
        return *(const float4 *)at;
    values.x = at[0];
    values.y = column + 1 < width ? at[1] : 0;
    values.z = column + 2 < width ? at[2] : 0;
    values.w = column + 3 < width ? at[3] : 0;
    return values;
}

DEVICE float sum_of_warps(const float *of_warps, size_t n_each, size_t i)
{
    float sum = 0;
    for (unsigned warp = 0; warp < blockDim.x / HP_WARP; warp++)
        sum += of_warps[warp * n_each + i];
    return sum;
}

/* The first term of a warp's n-th step. A sum doesn't care in which order its terms meet, so within
 * a step lane t takes the four from 4 t, which lie together in memory. */
DEVICE size_t first_term(size_t step)
{
    return (step * (blockDim.x / HP_WARP) + threadIdx.x / HP_WARP) * HP_MMA_SIDE;
}

/* ---- The operand of an adapted product ---- */

/* The lane's four terms from `term`, for the block's ranks 2 g and 2 g + 1. */
DEVICE void load_down(uint2 pairs[2], const HpAdapterArgs *op, size_t term)
{
    size_t rank = blockIdx.x * HP_MMA_SIDE + 2 * lane_g();
    if (!op->is_transposed) {
        pairs[0] = *(const uint2 *)(op->down + rank * op->down_pitch + term);
        pairs[1] = *(const uint2 *)(op->down + (rank + 1) * op->down_pitch + term);
        return;
    }
    uint32_t both[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        both[i] = *(const uint32_t *)(op->down + (term + i) * op->down_pitch + rank);
    pairs[0].x = (both[0] & 0xffffU) | both[1] << 16;
    pairs[0].y = (both[2] & 0xffffU) | both[3] << 16;
    pairs[1].x = both[0] >> 16 | (both[1] & 0xffff0000U);
    pairs[1].y = both[2] >> 16 | (both[3] & 0xffff0000U);
}

/* Rounds the warp's share of x into the operand, and multiplies it by `down`. */
DEVICE void multiply_down(float sums[2][4], const HpAdapterArgs *op, size_t row)
{
    for (size_t step = 0; first_term(step) < op->width; step += HP_STEPS_AHEAD) {
        float4 x[HP_STEPS_AHEAD][2];
        uint2 down[HP_STEPS_AHEAD][2];
        UNROLL
        for (int i = 0; i < HP_STEPS_AHEAD; i++) {
            size_t term = first_term(step + i) + 4 * lane_t();
            x[i][0] = four_floats(op->x, op->n_rows, op->width, row, term);
            x[i][1] = four_floats(op->x, op->n_rows, op->width, row + 8, term);
            load_down(down[i], op, first_term(step + i) < op->width ? term : 0);
        }
        UNROLL
        for (int i = 0; i < HP_STEPS_AHEAD; i++) {
            if (first_term(step + i) >= op->width)
                break;
            uint32_t a[4];
            UNROLL
            for (int half = 0; half < 2; half++) {
                uint2 words = {pair_of(x[i][half].x, x[i][half].y),
                               pair_of(x[i][half].z, x[i][half].w)};
                a[half] = words.x;
                a[half + 2] = words.y;
                if (blockIdx.x == 0 && row + 8 * half < op->n_rows)
                    *(uint2 *)(op->operand + (row + 8 * half) * op->operand_pitch +
                               first_term(step + i) + 4 * lane_t()) = words;
            }
            mma(sums[0], a, down[i][0].x, down[i][0].y);
            mma(sums[1], a, down[i][1].x, down[i][1].y);
        }
    }
}

/* Reads all of a column before it writes any, so that the reads are under way together. */
DEVICE void start_block_rows(const HpStartArgs *op, size_t first_row, size_t n_rows)
{
    for (IN_BLOCK(column, op->width)) {
        float values[HP_MMA_SIDE];
        UNROLL
        for (int i = 0; i < HP_MMA_SIDE; i++)
            values[i] = first_row + i < n_rows ? start_value(op, first_row + i, column) : 0;
        UNROLL
        for (int i = 0; i < HP_MMA_SIDE; i++)
            if (first_row + i < n_rows)
                op->y[(first_row + i) * op->width + column] = values[i];
    }
}

/* The grid's x shares out ranks, and its y rows, HP_MMA_SIDE at a time. */
KERNEL(adapter_operand, HP_ADAPTER_THREADS, HpAdapterArgs op)
{
    enum { N_SUMS = HP_MMA_SIDE * HP_MMA_SIDE };
    __shared__ float of_warps[MOST_ADAPTER_WARPS * N_SUMS];
    size_t first_row = (size_t)blockIdx.y * HP_MMA_SIDE;
    float sums[2][4] = {{0}};
    multiply_down(sums, &op, first_row + lane_g());
    float *own = of_warps + threadIdx.x / HP_WARP * N_SUMS;
    UNROLL
    for (int i = 0; i < 8; i++)
        own[(lane_g() + 8 * (i % 4 / 2)) * HP_MMA_SIDE + 2 * (2 * lane_t() + i % 2) + i / 4] =
            sums[i / 4][i % 4];
    __syncthreads();
    for (IN_BLOCK(i, N_SUMS)) {
        size_t row = first_row + i / HP_MMA_SIDE, rank = blockIdx.x * HP_MMA_SIDE + i % HP_MMA_SIDE;
        if (row >= op.n_rows)
            break;
        float low = op.scale * sum_of_warps(of_warps, N_SUMS, i);
        op.operand[row * op.operand_pitch + hp_round_up(op.width, HP_MMA_SIDE) + rank] =
            to_bf16(low);
        if (rank < op.rank)
            op.low[row * op.rank + rank] = low;
    }
    if (op.start.y && blockIdx.x == 0)
        start_block_rows(&op.start, first_row, op.n_rows);
}

/* ---- An adapter's gradients ---- */

DEVICE float thin_value(const HpThinOuter *op, size_t row, size_t rank)
{
    return row < op->n_rows && rank < op->rank ? op->thin[row * op->rank + rank] : 0;
}

/* The terms are rows. sums[n] is for the columns 4 g + n from the first. */
DEVICE void multiply_thin(float sums[4][4], const HpThinOuter *op, size_t first_column)
{
    enum { STEPS = HP_STEPS_AHEAD / 2 }; /* a step loads twice as much here */
    size_t rank = blockIdx.y * HP_MMA_SIDE + lane_g();
    for (size_t step = 0; first_term(step) < op->n_rows; step += STEPS) {
        float4 wide[STEPS][4];
        float thin[STEPS][4][2];
        UNROLL
        for (int i = 0; i < 4 * STEPS; i++) {
            size_t row = first_term(step + i / 4) + 4 * (i % 4) + lane_t();
            wide[i / 4][i % 4] =
                four_floats(op->wide, op->n_rows, op->width, row, first_column + 4 * lane_g());
            thin[i / 4][i % 4][0] = thin_value(op, row, rank);
            thin[i / 4][i % 4][1] = thin_value(op, row, rank + 8);
        }
        UNROLL
        for (int i = 0; i < STEPS; i++) {
            const float4 *b = wide[i];
            const uint32_t a[4] = {
                pair_of(thin[i][0][0], thin[i][1][0]), pair_of(thin[i][0][1], thin[i][1][1]),
                pair_of(thin[i][2][0], thin[i][3][0]), pair_of(thin[i][2][1], thin[i][3][1])};
            mma(sums[0], a, pair_of(b[0].x, b[1].x), pair_of(b[2].x, b[3].x));
            mma(sums[1], a, pair_of(b[0].y, b[1].y), pair_of(b[2].y, b[3].y));
            mma(sums[2], a, pair_of(b[0].z, b[1].z), pair_of(b[2].z, b[3].z));
            mma(sums[3], a, pair_of(b[0].w, b[1].w), pair_of(b[2].w, b[3].w));
        }
    }
}

/* The grid's x shares out columns, HP_OUTER_COLUMNS at a time, and its y ranks. */
KERNEL(adapter_gradients, HP_ADAPTER_THREADS, HpThinOuterArgs args)
{
    enum { N_SUMS = HP_MMA_SIDE * HP_OUTER_COLUMNS };
    __shared__ float of_warps[MOST_ADAPTER_WARPS * N_SUMS];
    bool is_first = blockIdx.x < args.n_first_blocks;
    HpThinOuter op = is_first ? args.first : args.second;
    size_t first_column = (blockIdx.x - (is_first ? 0 : args.n_first_blocks)) * HP_OUTER_COLUMNS;
    float sums[4][4] = {{0}};
    multiply_thin(sums, &op, first_column);
    float *own = of_warps + threadIdx.x / HP_WARP * N_SUMS;
    UNROLL
    for (int i = 0; i < 16; i++)
        own[(lane_g() + 8 * (i % 4 / 2)) * HP_OUTER_COLUMNS + 4 * (2 * lane_t() + i % 2) + i / 4] =
            sums[i / 4][i % 4];
    __syncthreads();
    for (IN_BLOCK(i, N_SUMS)) {
        size_t rank = blockIdx.y * HP_MMA_SIDE + i / HP_OUTER_COLUMNS,
               column = first_column + i % HP_OUTER_COLUMNS;
        if (rank < op.rank && column < op.width)
            op.sum[rank * op.rank_step + column * op.column_step] +=
                sum_of_warps(of_warps, N_SUMS, i);
    }
}
