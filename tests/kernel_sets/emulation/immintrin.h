/* The AVX-512 intrinsics that the kernels use, in C and AVX2, after the operations in Intel's
 * Intrinsics Guide. It stands in for the compiler's header, so a CPU without AVX-512 can run those
 * kernels. */
#pragma once

#include "base/bf16.h"

#include <math.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names are Intel's */
typedef float __m512 __attribute__((vector_size(64)));
typedef uint32_t __m512i __attribute__((vector_size(64)));
typedef uint16_t __m512bh __attribute__((vector_size(64)));
typedef uint16_t __m256i __attribute__((vector_size(32)));
typedef uint16_t __mmask16;

/* Half of an __m512, which AVX2 works on at once. */
typedef float Half __attribute__((vector_size(32)));
typedef int32_t HalfBits __attribute__((vector_size(32)));
typedef union {
    __m512 whole;
    Half halves[2];
} BothHalves;

/* Out of line, or the unrolled tiles would take minutes to compile. */
#define EMULATED static __attribute__((noinline, unused))

EMULATED __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c)
{
    BothHalves x = {a}, y = {b}, sum = {c};
    sum.halves[0] = __builtin_ia32_vfmaddps256(x.halves[0], y.halves[0], sum.halves[0]);
    sum.halves[1] = __builtin_ia32_vfmaddps256(x.halves[1], y.halves[1], sum.halves[1]);
    return sum.whole;
}

EMULATED __m512 _mm512_max_ps(__m512 a, __m512 b)
{
    for (int i = 0; i < 16; i++)
        b[i] = a[i] > b[i] ? a[i] : b[i];
    return b;
}

EMULATED __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const float *from)
{
    __m512 v = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            v[i] = from[i];
    return v;
}

EMULATED void _mm512_mask_storeu_ps(float *to, __mmask16 mask, __m512 v)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = v[i];
}

EMULATED void _mm256_mask_storeu_epi16(uint16_t *to, __mmask16 mask, __m256i v)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = v[i];
}

EMULATED void _mm256_storeu_si256(void *to, __m256i v)
{
    memcpy(to, &v, sizeof v);
}

/* The bf16 instructions take denormals for zero, coming in and going out. */
static inline float flush(float x)
{
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

EMULATED __m256i _mm512_cvtneps_pbh(__m512 v)
{
    __m256i rounded = {0};
    for (int i = 0; i < 16; i++)
        rounded[i] = hp_bf16_from_float(flush(v[i]));
    return rounded;
}

EMULATED __m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low)
{
    __m512bh rounded = {0};
    for (int i = 0; i < 32; i++)
        rounded[i] = hp_bf16_from_float(flush(i < 16 ? low[i] : high[i - 16]));
    return rounded;
}

EMULATED __m512i _mm512_permutex2var_epi32(__m512i a, __m512i indices, __m512i b)
{
    for (int i = 0; i < 16; i++)
        indices[i] = (indices[i] & 16 ? b : a)[indices[i] & 15];
    return indices;
}

static inline __attribute__((always_inline)) Half flush_half(HalfBits bits)
{
    return (Half)(bits & (((bits & 0x7f800000) != 0) | INT32_MIN));
}

/* Each lane adds the product of its upper values first, and rounds after each. */
static inline __attribute__((always_inline)) Half add_pairs(Half sum, HalfBits a, HalfBits b)
{
    typedef uint32_t HalfWords __attribute__((vector_size(32)));
    sum = __builtin_ia32_vfmaddps256(flush_half(a & ~0xffff), flush_half(b & ~0xffff),
                                     flush_half((HalfBits)sum));
    sum = __builtin_ia32_vfmaddps256(flush_half((HalfBits)((HalfWords)a << 16)),
                                     flush_half((HalfBits)((HalfWords)b << 16)),
                                     flush_half((HalfBits)sum));
    return flush_half((HalfBits)sum);
}

EMULATED __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a, __m512bh b)
{
    BothHalves x = {(__m512)a}, y = {(__m512)b}, sums = {sum};
    sums.halves[0] = add_pairs(sums.halves[0], (HalfBits)x.halves[0], (HalfBits)y.halves[0]);
    sums.halves[1] = add_pairs(sums.halves[1], (HalfBits)x.halves[1], (HalfBits)y.halves[1]);
    return sums.whole;
}

#define _mm512_cvtepu16_epi32(v) __builtin_convertvector(v, __m512i)
#define _mm512_slli_epi32(v, n) ((v) << (n))
#define _mm512_set1_epi32(x) ((__m512i){0} + (uint32_t)(x))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
