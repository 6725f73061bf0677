/* Quantised products with AVX-512's VNNI, for a set that is built with AVX-512-BW. The tests also
 * build it without AVX-512, and plain arithmetic then takes the place of the one instruction. */
#pragma once

#include "kernels/cpu/quantised.h"

INLINE Bits dot_pairs(Bits a, Bits b, Bits sum)
{
#ifdef __AVX512BW__
    /* In assembly, so that the compiler uses VNNI nowhere else. */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
#else
    return dot_pairs_by_halves(a, b, sum);
#endif
}

static bool has_vnni(void)
{
#ifdef __AVX512BW__
    return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
#else
    return true;
#endif
}
