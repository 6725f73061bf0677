/* The kernel set for AVX-512 without its bf16 instructions. */
#include "kernels/cpu/device.h"

#ifdef __x86_64__
enum { LANES = 16, TILE_VECTORS = 24 };

#include "kernels/cpu/widened.h"

#include "kernels/cpu/vector512.h"

INLINE Vec load_weights(const void *pairs, size_t step)
{
    return widen(pairs, step);
}

static const HpQuantisedKernels *quantised(void)
{
    return hp_quantised_without_bf16();
}

const HpKernels hp_kernels_avx512f = CPU_KERNELS("avx512f");
#endif
