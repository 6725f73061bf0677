/* The kernel set for 64-bit Arm, where every CPU has NEON. */
#include "kernels/cpu/device.h"

#if defined(__aarch64__) || defined(HP_EMULATES_NEON)
#include <arm_neon.h>

enum { LANES = 4, TILE_VECTORS = 24 };

#include "kernels/cpu/widened.h"

#include "kernels/cpu/quantised.h"
#include "kernels/cpu/unmasked.h"

INLINE Vec vec_fma(Vec a, Vec b, Vec c)
{
    return vfmaq_f32(c, a, b);
}

INLINE Vec vec_accumulate(Vec a, Vec b, Vec c)
{
    return vec_fma(a, b, c);
}

INLINE Vec vec_max(Vec a, Vec b)
{
    return vmaxq_f32(a, b);
}

INLINE Vec load_weights(const void *pairs, size_t step)
{
    return widen(pairs, step);
}

INLINE Bits dot_pairs(Bits a, Bits b, Bits sum)
{
    return dot_pairs_by_halves(a, b, sum);
}

static const HpQuantisedKernels *quantised(void)
{
    return &quantised_kernels;
}

const HpKernels hp_kernels_neon = CPU_KERNELS("neon");
#endif
