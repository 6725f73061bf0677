/* The kernels' source, compiled as C with stand-ins for what CUDA gives it. */
#include "base/bf16.h"
#include "emulation.h"

#include <math.h>

#define DEVICE static inline
#define UNROLL
#define KERNEL(name, most_threads, argument)                                                       \
    static const unsigned most_threads_##name = (most_threads);                                    \
    static void hp_##name(argument)

/* One block runs at a time, and threads.c fills this section with NaN before each. */
#define __shared__ static __attribute__((section("gpu_shared")))
#define __align__(n) __attribute__((aligned(n)))
#define __syncthreads threads_meet
#define mma lanes_multiply
#define load_matrices lanes_load_matrices
#define start_copy thread_start_copy
#define await_copies thread_await_copies

typedef struct {
    _Alignas(8) uint32_t x;
    uint32_t y;
} uint2;

typedef struct {
    _Alignas(8) float x;
    float y;
} float2;

typedef struct {
    _Alignas(16) float x;
    float y, z, w;
} float4;

static float __shfl_xor_sync(unsigned lanes, float value, int lane_mask)
{
    g_assert(lanes == 0xffffffffU);
    return lanes_exchange(value, lane_mask);
}

static float __uint_as_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t pair_of(float low, float high)
{
    return hp_bf16_from_float(low) | (uint32_t)hp_bf16_from_float(high) << 16;
}

/* CUDA's exponentials may be off by two units in the last place. */
static float inexact(float power, float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return power * (1 + 0x1p-23F * (float)((int)(bits % 3) - 1));
}

static float fast_exp2(float x)
{
    return inexact(exp2f(x), x);
}

static float inexact_expf(float x)
{
    return inexact(expf(x), x);
}
#define expf inexact_expf

#include "kernels/cuda/kernels.cu" /* NOLINT(bugprone-suspicious-include) */

#define RUNNER(name, Args)                                                                         \
    static void run_##name(const void *args)                                                       \
    {                                                                                              \
        hp_##name(*(const Args *)args);                                                            \
    }
HP_CUDA_KERNELS(RUNNER)

const Kernel *kernel_find(const char *name)
{
#define ROW(name, Args) {"hp_" #name, run_##name, sizeof(Args), &most_threads_##name},
    static const Kernel kernels[] = {HP_CUDA_KERNELS(ROW)};
    for (size_t i = 0; i < G_N_ELEMENTS(kernels); i++)
        if (g_str_equal(name, kernels[i].name))
            return &kernels[i];
    return NULL;
}
