/* Arithmetic on LANES floats at once. The including kernel set defines LANES, and after the
 * include defines the functions that are only declared here. */
#pragma once

#include "kernels/cpu/device.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

typedef float Vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Bits __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t Unsigned __attribute__((vector_size(LANES * sizeof(float))));

/* a b + c */
INLINE Vec vec_fma(Vec a, Vec b, Vec c);
/* The larger of the two, or NaN if b is. */
INLINE Vec vec_max(Vec a, Vec b);
/* The set's fastest multiply-add, which takes SPIN_PRODUCTS products in each lane. */
INLINE Vec multiply_add(Vec left, Vec weights, Vec sum);
/* The first n < LANES lanes. A load gives 0 in the others. */
INLINE Vec vec_load_part(const float *from, size_t n);
INLINE void vec_store_part(float *to, Vec v, size_t n);

INLINE Vec vec_splat(float x)
{
    return x - (Vec){0};
}

INLINE Vec vec_load(const void *from)
{
    Vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vec_store(void *to, Vec v)
{
    memcpy(to, &v, sizeof v);
}

/* The same, when only n floats are left in the row. */
INLINE Vec vec_load_n(const float *from, size_t n)
{
    return n >= LANES ? vec_load(from) : vec_load_part(from, n);
}

INLINE void vec_store_n(float *to, Vec v, size_t n)
{
    if (n >= LANES)
        vec_store(to, v);
    else
        vec_store_part(to, v, n);
}

INLINE Vec vec_select(Bits mask, Vec yes, Vec no)
{
    return (Vec)((mask & (Bits)yes) | (~mask & (Bits)no));
}

/* Lanes past the row's end hold minus infinity. */
INLINE Vec vec_load_scores(const float *from, size_t n)
{
    static const int32_t lane[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (n >= LANES)
        return vec_load(from);
    return vec_select((Bits)vec_load(lane) < (int32_t)n, vec_load_part(from, n),
                      vec_splat(-INFINITY));
}

INLINE float vec_sum(Vec v)
{
    float lanes[LANES];
    vec_store(lanes, v);
#pragma GCC unroll 4
    for (size_t half = LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

/* Enough vectors at once to keep the multipliers busy through the exponential's long chain. */
enum { EXP_VECTORS = 4, EXP_LANES = EXP_VECTORS * LANES };

/* Turns each of n <= EXP_VECTORS vectors into e^x, within 2 ulp, for x up to 88. Below -60 it gives
 * 0, which keeps slow denormals out of later products. */
INLINE void vec_exp_each(Vec *x, size_t n)
{
    /* Adding 1.5 * 2^23 rounds to a whole number, left in the low bits with the exponent's bias. */
    const Vec magic = vec_splat(0x1.8p23F + 127);
    Vec power[EXP_VECTORS], series[EXP_VECTORS];
    UNROLL
    for (size_t v = 0; v < n; v++) {
        Bits vanishes = x[v] < -60.0F;
        Vec bounded = vec_max(vec_splat(-60), x[v]);
        Vec shifted = vec_fma(bounded, vec_splat(1.44269504F), magic), whole = shifted - magic;
        x[v] = vec_fma(whole, vec_splat(2.12194440e-4F),
                       vec_fma(whole, vec_splat(-0.693359375F), bounded));
        power[v] = (Vec)((Unsigned)~vanishes & (Unsigned)shifted << 23);
        series[v] = vec_splat(1.0F / 5040);
    }
    static const float taylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    UNROLL
    for (size_t i = 0; i < sizeof taylor / sizeof *taylor; i++) {
        UNROLL
        for (size_t v = 0; v < n; v++)
            series[v] = vec_fma(series[v], x[v], vec_splat(taylor[i]));
    }
    UNROLL
    for (size_t v = 0; v < n; v++)
        x[v] = series[v] * power[v];
}

INLINE Vec vec_exp(Vec x)
{
    vec_exp_each(&x, 1);
    return x;
}

/* The last lanes are taken after the loop. With vec_load_n in it, GCC 12 keeps the portable set's
 * sum in memory, which is over three times as slow. */
static inline float row_dot(const float *a, const float *b, size_t n)
{
    Vec sum = {0};
    size_t i = 0;
    for (; i + LANES <= n; i += LANES)
        sum = vec_fma(vec_load(a + i), vec_load(b + i), sum);
    if (i < n)
        sum = vec_fma(vec_load_part(a + i, n - i), vec_load_part(b + i, n - i), sum);
    return vec_sum(sum);
}

/* to += scale * from */
static inline void row_add(float *to, const float *from, float scale, size_t n)
{
    size_t i = 0;
    for (; i + LANES <= n; i += LANES)
        vec_store(to + i, vec_load(to + i) + scale * vec_load(from + i));
    if (i < n)
        vec_store_part(
            to + i, vec_load_part(to + i, n - i) + scale * vec_load_part(from + i, n - i), n - i);
}

static inline float row_max(const float *x, size_t n)
{
    Vec top = vec_splat(-INFINITY);
    size_t whole = n / LANES * LANES;
    for (size_t i = 0; i < whole; i += LANES)
        top = vec_max(vec_load(x + i), top);
    top = vec_max(vec_load_scores(x + whole, n - whole), top);
    float result = top[0];
    for (size_t i = 1; i < LANES; i++)
        result = top[i] > result ? top[i] : result;
    return result;
}
