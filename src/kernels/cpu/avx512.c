/* The AVX-512-BF16 kernel set: both operands in bf16, two products for each lane at a time. */
#include "kernels/cpu/device.h"

#ifdef __x86_64__
enum { LANES = 16, TILE_VECTORS = 24, PAIR_STEPS = 1, SPIN_PRODUCTS = 2 };
typedef uint16_t Left;

#include "kernels/cpu/attention_backward.h"
#include "kernels/cpu/linear.h"
#include "kernels/cpu/outer.h"
#include "kernels/cpu/quantised_backward_bf16.h"
#include "kernels/cpu/table.h"
#include "kernels/cpu/vector512.h"
#include "kernels/cpu/vnni.h"

INLINE void store_left(Left *to, Vec v, size_t n)
{
    __m256i rounded = (__m256i)_mm512_cvtneps_pbh(v);
    if (n >= LANES)
        _mm256_storeu_si256((__m256i *)to, rounded);
    else
        _mm256_mask_storeu_epi16(to, first_lanes(n), rounded);
}

INLINE Vec round_left(Vec v)
{
    return (Vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(v)), 16);
}

INLINE Vec splat_left(const Left *pair, size_t step)
{
    (void)step;
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return (Vec)_mm512_set1_epi32(both);
}

INLINE Vec load_weights(const void *pairs, size_t step)
{
    (void)step;
    return vec_load(pairs);
}

INLINE Vec multiply_add(Vec left, Vec weights, Vec sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)left, (__m512bh)weights);
}

const HpQuantisedKernels *hp_quantised_without_bf16(void)
{
    return has_vnni() ? &quantised_kernels : hp_kernels_avx2.quantised();
}

static const HpQuantisedKernels *quantised(void)
{
    static const HpQuantisedKernels with_bf16 = {quantised_bytes, quantised_pack,
                                                 quantised_unpack_rows, quantised_linear,
                                                 quantised_backward_bf16};
    return has_vnni() ? &with_bf16 : hp_kernels_avx2.quantised();
}

const HpKernels hp_kernels_avx512 = CPU_KERNELS("avx512");
#endif
