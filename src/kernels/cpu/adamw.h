/* The optimiser's arithmetic. */
#pragma once

#include "kernels/cpu/vector.h"

/* The sum is cut into a fixed number of parts, so that it doesn't depend on the threads. */
enum { SQUARES_PARTS = 64, SQUARES_STRETCH = 1024 };

typedef struct {
    const float *x;
    size_t n;
    double *sums;
} Squares;

static void squares_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const Squares *op = data;
    for (size_t part = first; part < end; part++) {
        size_t stop = op->n * (part + 1) / SQUARES_PARTS;
        double sum = 0;
        for (size_t i = op->n * part / SQUARES_PARTS; i < stop; i += SQUARES_STRETCH)
            sum += row_dot(op->x + i, op->x + i, min_size(SQUARES_STRETCH, stop - i));
        op->sums[part] = sum;
    }
}

static double sum_squares(HpDevice *device, const float *x, size_t n)
{
    double sums[SQUARES_PARTS] = {0}, total = 0;
    hp_cpu_for(device, SQUARES_PARTS, n / SQUARES_PARTS, squares_range, &(Squares){x, n, sums});
    for (size_t part = 0; part < SQUARES_PARTS; part++)
        total += sums[part];
    return total;
}

static void update_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpUpdate op = *(const HpUpdate *)data;
    for (size_t i = first; i < end; i++) {
        float gradient = op.gradient[i] * op.gradient_scale;
        float moment1 = op.beta1 * op.moment1[i] + (1 - op.beta1) * gradient;
        float moment2 = op.beta2 * op.moment2[i] + (1 - op.beta2) * gradient * gradient;
        float denominator = sqrtf(moment2) / op.root_correction2 + op.epsilon;
        op.weights[i] = op.weights[i] * op.keep - op.step_size * moment1 / denominator;
        op.moment1[i] = moment1;
        op.moment2[i] = moment2;
        op.gradient[i] = 0;
    }
}

static void update(HpDevice *device, const HpUpdate *op)
{
    hp_cpu_for(device, op->n, 4, update_range, op);
}
