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

/* AVX-512-F has no products of 16-bit integers. The quantised kernels of the bf16 set use no bf16
 * instruction, and give way to AVX2's where the CPU lacks VNNI. */
static const HpQuantisedKernels *quantised(void)
{
    return hp_kernels_avx512.quantised();
}

const HpKernels hp_kernels_avx512f = CPU_KERNELS("avx512f");
#endif
