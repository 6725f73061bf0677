/* The kernels that work on rows. Unless one says otherwise, it has a block for each row. */
#pragma once

#include "kernels/cuda/warp.cuh"

DEVICE size_t row_of(const int32_t *rows, size_t i)
{
    return rows ? (size_t)rows[i] : i;
}

DEVICE float block_dot(const float *a, const float *b, size_t n)
{
    float sum = 0;
    for (IN_BLOCK(i, n))
        sum += a[i] * b[i];
    return block_sum(sum);
}

KERNEL(pack_rows, HP_MOST_THREADS, HpPackArgs op)
{
    for (IN_BLOCK(i, op.width))
        op.to[blockIdx.x * op.pitch + i] = to_bf16(op.from[blockIdx.x * op.width + i]);
}

KERNEL(unpack_rows, HP_MOST_THREADS, HpUnpackArgs op)
{
    const uint16_t *from = op.from + (size_t)op.rows[blockIdx.x] * op.pitch;
    for (IN_BLOCK(i, op.width))
        op.to[blockIdx.x * op.width + i] = from_bf16(from[i]);
}

DEVICE float start_value(const HpStartArgs *op, size_t row, size_t column)
{
    return (op->bias ? op->bias[column] : 0) + (op->add ? op->add[row * op->width + column] : 0);
}

KERNEL(start_rows, HP_MOST_THREADS, HpStartArgs op)
{
    for (IN_BLOCK(i, op.width))
        op.y[blockIdx.x * op.width + i] = start_value(&op, blockIdx.x, i);
}

KERNEL(columns, HP_MOST_THREADS, HpColumns op)
{
    size_t to = blockIdx.x * op.to_pitch, from = blockIdx.x * op.from_pitch;
    for (IN_BLOCK(i, op.width))
        op.to[to + i] = (float)op.factor * op.from[from + i] + (op.add ? op.add[to + i] : 0);
}

KERNEL(copy_rows, HP_MOST_THREADS, HpRows op)
{
    float *to = op.to + row_of(op.to_rows, blockIdx.x) * op.width;
    const float *from = op.from + row_of(op.from_rows, blockIdx.x) * op.width;
    for (IN_BLOCK(i, op.width))
        to[i] = from[i];
}

/* Several rows may go to one. So the grid's x shares out columns and its y the rows of `to`, and
 * one thread makes all the additions to an element, in order. */
KERNEL(add_rows, HP_MOST_THREADS, HpRows op)
{
    for (IN_GRID(column, op.width)) {
        for (size_t i = 0; i < op.n; i++) {
            size_t row = row_of(op.to_rows, i);
            if ((unsigned)row % gridDim.y == blockIdx.y)
                op.to[row * op.width + column] +=
                    (op.scales ? op.scales[i] : 1) *
                    op.from[row_of(op.from_rows, i) * op.width + column];
        }
    }
}

KERNEL(dot_rows, HP_MOST_THREADS, HpRows op)
{
    float dot = block_dot(op.to + row_of(op.to_rows, blockIdx.x) * op.width,
                          op.from + row_of(op.from_rows, blockIdx.x) * op.width, op.width);
    if (threadIdx.x == 0)
        op.scales[blockIdx.x] = dot;
}

/* ---- Norms ---- */

DEVICE float inverse_rms(const HpNormArgs *op, const float *x)
{
    return 1 / sqrtf(block_dot(x, x, op->width) / (float)op->width + op->eps);
}

KERNEL(norm, HP_MOST_THREADS, HpNormArgs op)
{
    size_t start = blockIdx.x * op.width;
    float scale = inverse_rms(&op, op.x + start);
    for (IN_BLOCK(i, op.width))
        op.to[start + i] = op.x[start + i] * scale * (op.offset + op.weight[i]);
}

/* dx may be dy or add: only the thread that writes an element reads it. */
KERNEL(norm_backward, HP_MOST_THREADS, HpNormArgs op)
{
    size_t start = blockIdx.x * op.width;
    const float *x = op.x + start, *dy = op.dy + start;
    float scale = inverse_rms(&op, x), along = 0;
    for (IN_BLOCK(i, op.width))
        along += dy[i] * (op.offset + op.weight[i]) * x[i];
    float pull = block_sum(along) * scale * scale / (float)op.width;
    for (IN_BLOCK(i, op.width))
        op.to[start + i] = scale * (dy[i] * (op.offset + op.weight[i]) - pull * x[i]) +
                           (op.add ? op.add[start + i] : 0);
}

KERNEL(norm_scales, HP_MOST_THREADS, HpNormArgs op)
{
    float scale = inverse_rms(&op, op.x + blockIdx.x * op.width);
    if (threadIdx.x == 0)
        op.inverse_rms[blockIdx.x] = scale;
}

/* The grid's x shares out columns. Each y sums a share of the rows into a row of its own. */
KERNEL(norm_weight_parts, HP_MOST_THREADS, HpNormArgs op)
{
    for (IN_GRID(column, op.width)) {
        float sum = 0;
        for (size_t row = blockIdx.y; row < op.n_rows; row += gridDim.y)
            sum += op.dy[row * op.width + column] * op.x[row * op.width + column] *
                   op.inverse_rms[row];
        op.to[blockIdx.y * op.width + column] = sum;
    }
}

/* Adds all n rows to the first of `to`. The grid shares out columns. */
KERNEL(add_parts, HP_MOST_THREADS, HpRows op)
{
    for (IN_GRID(column, op.width)) {
        float sum = 0;
        for (size_t row = 0; row < op.n; row++)
            sum += op.from[row * op.width + column];
        op.to[column] += sum;
    }
}

/* ---- Rotary positions ---- */

KERNEL(rope, HP_MOST_THREADS, HpRopeArgs op)
{
    size_t half = op.n_rotated / 2;
    const float *cosines = op.table + (size_t)op.positions[blockIdx.x] * op.n_rotated;
    for (IN_BLOCK(pair, op.n_heads * half)) {
        size_t head = pair / half, i = pair % half;
        float *x = op.x + (blockIdx.x * op.n_heads + head) * op.head_dim;
        float a = x[i], b = x[half + i];
        float cosine = cosines[i], sine = (float)op.direction * cosines[half + i];
        x[i] = a * cosine - b * sine;
        x[half + i] = b * cosine + a * sine;
    }
}
