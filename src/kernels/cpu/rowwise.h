/* The operations that treat each row or element alone, at the including set's vector width. */
#pragma once

#include "kernels/cpu/vector.h"

static float inverse_rms(const HpNorm *op, const float *x)
{
    return 1 / sqrtf(row_dot(x, x, op->width) / (float)op->width + op->eps);
}

static void norm_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpNorm *op = data;
    size_t n = op->width;
    float offset = op->offset;
    for (size_t row = first; row < end; row++) {
        const float *x = op->x + row * n;
        float scale = inverse_rms(op, x);
        for (size_t i = 0; i < n; i += LANES) {
            Vec weight = offset + vec_load_n(op->weight + i, n - i);
            vec_store_n(op->y + row * n + i, vec_load_n(x + i, n - i) * scale * weight, n - i);
        }
    }
}

static void norm(HpDevice *device, const HpNorm *op)
{
    hp_cpu_for(device, op->n_rows, op->width, norm_range, op);
}

static void norm_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpNorm *op = data;
    size_t n = op->width;
    float offset = op->offset;
    for (size_t row = first; row < end; row++) {
        const float *x = op->x + row * n, *dy = op->dy + row * n;
        Vec along = {0};
        for (size_t i = 0; i < n; i += LANES)
            along += vec_load_n(dy + i, n - i) * (offset + vec_load_n(op->weight + i, n - i)) *
                     vec_load_n(x + i, n - i);
        float scale = inverse_rms(op, x), pull = vec_sum(along) * scale * scale / (float)n;
        for (size_t i = 0; i < n; i += LANES) {
            Vec dx =
                scale * (vec_load_n(dy + i, n - i) * (offset + vec_load_n(op->weight + i, n - i)) -
                         pull * vec_load_n(x + i, n - i));
            if (op->add)
                dx += vec_load_n(op->add + row * n + i, n - i);
            vec_store_n(op->dx + row * n + i, dx, n - i);
        }
    }
}

static void norm_backward(HpDevice *device, const HpNorm *op)
{
    for (size_t row = 0; op->dweight && row < op->n_rows; row++) {
        const float *x = op->x + row * op->width, *dy = op->dy + row * op->width;
        float scale = inverse_rms(op, x);
        for (size_t i = 0, n = op->width; i < n; i += LANES) {
            Vec term = vec_load_n(dy + i, n - i) * vec_load_n(x + i, n - i) * scale;
            vec_store_n(op->dweight + i, vec_load_n(op->dweight + i, n - i) + term, n - i);
        }
    }
    hp_cpu_for(device, op->n_rows, op->width, norm_backward_range, op);
}

static void rope_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpRope *op = data;
    size_t half = op->n_rotated / 2;
    float direction = op->inverse ? -1 : 1;
    for (size_t row = first; row < end; row++) {
        const float *cosines = op->table + (size_t)op->positions[row] * op->n_rotated;
        for (size_t head = 0; head < op->n_heads; head++) {
            float *x = op->x + (row * op->n_heads + head) * op->head_dim;
            for (size_t i = 0; i < half; i += LANES) {
                Vec a = vec_load_n(x + i, half - i), b = vec_load_n(x + half + i, half - i);
                Vec cosine = vec_load_n(cosines + i, half - i);
                Vec sine = direction * vec_load_n(cosines + half + i, half - i);
                vec_store_n(x + i, a * cosine - b * sine, half - i);
                vec_store_n(x + half + i, b * cosine + a * sine, half - i);
            }
        }
    }
}

static void rope(HpDevice *device, const HpRope *op)
{
    hp_cpu_for(device, op->n_rows, op->n_heads * op->head_dim, rope_range, op);
}

static void columns_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpColumns op = *(const HpColumns *)data;
    for (size_t row = first; row < end; row++) {
        for (size_t i = 0; i < op.width; i += LANES) {
            size_t left = op.width - i, to = row * op.to_pitch + i;
            Vec v = (float)op.factor * vec_load_n(op.from + row * op.from_pitch + i, left);
            vec_store_n(op.to + to, op.add ? v + vec_load_n(op.add + to, left) : v, left);
        }
    }
}

static void columns(HpDevice *device, const HpColumns *op)
{
    hp_cpu_for(device, op->n_rows, op->width, columns_range, op);
}

static size_t row_offset(const HpRows *op, const int32_t *rows, size_t i)
{
    return (rows ? (size_t)rows[i] : i) * op->width;
}

static void copy_rows(HpDevice *device, const HpRows *op)
{
    for (size_t i = 0; i < op->n; i++)
        hp_cpu_copy(device, op->to + row_offset(op, op->to_rows, i),
                    op->from + row_offset(op, op->from_rows, i), op->width);
}

static void add_rows(HpDevice *device, const HpRows *op)
{
    (void)device;
    for (size_t i = 0; i < op->n; i++)
        row_add(op->to + row_offset(op, op->to_rows, i),
                op->from + row_offset(op, op->from_rows, i), op->scales ? op->scales[i] : 1,
                op->width);
}

static void dot_rows(HpDevice *device, const HpRows *op)
{
    (void)device;
    for (size_t i = 0; i < op->n; i++)
        op->scales[i] = row_dot(op->to + row_offset(op, op->to_rows, i),
                                op->from + row_offset(op, op->from_rows, i), op->width);
}
