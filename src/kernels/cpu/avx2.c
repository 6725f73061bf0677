/* The AVX2 and FMA kernel set. */
#include "kernels/cpu/device.h"

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 8, TILE_VECTORS = 12 };

#include "kernels/cpu/widened.h"

#include "kernels/cpu/quantised.h"

INLINE __m256i first_lanes(size_t n)
{
    return (__m256i)((Bits){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)n);
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

/* A tile's sums leave only four registers. With intrinsics, GCC reorders the tile's work and keeps
 * what it could reload, until some sums live on the stack. That costs a third of the speed. */
INLINE Vec vec_accumulate(Vec a, Vec b, Vec c)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

INLINE Vec load_weights(const void *pairs, size_t step)
{
    static const Bits upper = {~0xffff, ~0xffff, ~0xffff, ~0xffff,
                               ~0xffff, ~0xffff, ~0xffff, ~0xffff};
    Vec v;
    __asm__ volatile("vmovups %1, %0" : "=x"(v) : "m"(*(const __m256_u *)pairs));
    if (step)
        __asm__ volatile("vpand %1, %0, %0" : "+x"(v) : "m"(upper));
    else
        __asm__ volatile("vpslld $16, %0, %0" : "+x"(v));
    return v;
}

INLINE Vec vec_max(Vec a, Vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE Vec vec_load_part(const float *from, size_t n)
{
    return _mm256_maskload_ps(from, first_lanes(n));
}

INLINE void vec_store_part(float *to, Vec v, size_t n)
{
    _mm256_maskstore_ps(to, first_lanes(n), v);
}

/* In assembly for the same reason as vec_accumulate. */
INLINE Bits dot_pairs(Bits a, Bits b, Bits sum)
{
    Bits products;
    __asm__ volatile("vpmaddwd %2, %1, %0" : "=x"(products) : "x"(a), "x"(b));
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
    return sum;
}

static const HpQuantisedKernels *quantised(void)
{
    return &quantised_kernels;
}

const HpKernels hp_kernels_avx2 = CPU_KERNELS("avx2");
#endif
