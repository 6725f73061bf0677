/* What the trials of test_cases.h are written with. */
#pragma once

#include "base/bf16.h"
#include "base/random.h"
#include "kernels/test_cases.h"

/* Where a set may round an intermediate to bf16, that costs up to 2^-8 of it. */
#define BF16 0x1p-8
#define FP32 1e-5

typedef struct {
    const HpKernels *kernels;
    HpDevice *device;
    HpRandom random;
    GArray *results;
} Trial;

static inline void *take(Trial *trial, size_t size_bytes)
{
    void *memory = trial->kernels->alloc(trial->device, size_bytes);
    if (!memory)
        g_error("the memory that was free for a trial of the kernels has gone");
    return memory;
}

/* In [-1, 1), and exact in bf16. */
static inline float *random_floats(Trial *trial, size_t n)
{
    g_autofree float *values = g_new(float, n);
    for (size_t i = 0; i < n; i++)
        values[i] = hp_bf16_to_float(
            hp_bf16_from_float((float)(2 * hp_random_uniform(&trial->random) - 1)));
    float *floats = take(trial, n * sizeof *floats);
    trial->kernels->upload(trial->device, floats, values, n);
    return floats;
}

static inline void keep(Trial *trial, const char *operation, double tolerance, const float *floats,
                        size_t n)
{
    HpTrialResult result = {operation, tolerance, g_new(float, n), n};
    trial->kernels->download(trial->device, result.values, floats, n);
    g_array_append_val(trial->results, result);
}

void hp_try_recurrent(Trial *trial);
