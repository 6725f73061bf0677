/* What the kernels are built from: bf16, the tensor cores' instruction, and sums over threads. */
#pragma once

#include "kernels/cuda/launches.h"

#include <math.h>

#ifdef __CUDACC__
#define DEVICE static __device__ __forceinline__
#define KERNEL(name, most_threads, argument)                                                       \
    extern "C" __global__ void __launch_bounds__(most_threads) hp_##name(argument)
#define UNROLL _Pragma("unroll")

/* sums += a b, over a whole warp: 16 x 16 by 16 x 8. With g = lane / 4 and t = lane % 4, a lane has
 *   a: the pairs at (g, 2t), (g + 8, 2t), (g, 2t + 8) and (g + 8, 2t + 8)
 *   b: the pairs at rows 2t and 2t + 8 of column g
 *   sums: (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1) */
DEVICE void mma(float sums[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Rounds to nearest, ties to even. The instruction puts its first operand in the upper half. */
DEVICE uint32_t pair_of(float low, float high)
{
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/* Within two units in the last place, and 0 for what would be subnormal. */
DEVICE float fast_exp2(float x)
{
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

/* Loads four 8 x 8 matrices of bf16 from shared memory, over a whole warp. Lane 8 i + r names row r
 * of matrix i. A lane gets each matrix's pair at (g, 2t), or that of its transpose. */
DEVICE void load_matrices(uint32_t pairs[4], const uint32_t *row, bool transposes)
{
    uint32_t address = (uint32_t)__cvta_generic_to_shared(row);
    if (transposes)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(address)
                     : "memory");
}

/* Starts to copy 16 aligned bytes into shared memory, or to put zeros there. */
DEVICE void start_copy(void *to, const void *from, bool is_real)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     (uint32_t)__cvta_generic_to_shared(to)),
                 "l"(from), "r"(is_real ? 16 : 0)
                 : "memory");
}

/* For this thread's own. Other threads see them after a barrier. */
DEVICE void await_copies(void)
{
    asm volatile("cp.async.wait_all;" ::: "memory");
}
#endif

#define LOG2_E 1.44269504F

/* The g and t of mma. */
DEVICE int lane_g(void)
{
    return (int)(threadIdx.x % HP_WARP / 4);
}

DEVICE int lane_t(void)
{
    return (int)(threadIdx.x % 4);
}

DEVICE uint16_t to_bf16(float value)
{
    return (uint16_t)pair_of(value, 0);
}

DEVICE float from_bf16(uint16_t value)
{
    return __uint_as_float((uint32_t)value << 16);
}

DEVICE int least(int a, int b)
{
    return a < b ? a : b;
}

/* Every lane of the warp must come here. */
DEVICE float of_other_lane(float value, int lane_mask)
{
    return __shfl_xor_sync(0xffffffffU, value, lane_mask);
}

DEVICE float warp_sum(float value)
{
    UNROLL
    for (int mask = HP_WARP / 2; mask > 0; mask /= 2)
        value += of_other_lane(value, mask);
    return value;
}

/* Every thread of the block must come here, and each gets the same sum. */
DEVICE float block_sum(float value)
{
    __shared__ float of_warps[HP_MOST_THREADS / HP_WARP];
    value = warp_sum(value);
    if (blockDim.x == HP_WARP)
        return value;
    if (threadIdx.x % HP_WARP == 0)
        of_warps[threadIdx.x / HP_WARP] = value;
    __syncthreads();
    float sum = 0;
    for (unsigned warp = 0; warp < blockDim.x / HP_WARP; warp++)
        sum += of_warps[warp];
    __syncthreads(); /* before the next sum overwrites them */
    return sum;
}

/* The head of a loop that shares [0, n) out among the threads of a block, or of the whole grid. */
/* clang-format off */
#define IN_BLOCK(i, n) size_t i = threadIdx.x; (i) < (n); (i) += blockDim.x
#define IN_GRID(i, n) size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; (i) < (n); \
                      (i) += (size_t)gridDim.x * blockDim.x
/* clang-format on */
