#include "kernel_sets/emulated.h"

extern const HpKernels hp_emulated_avx512, hp_emulated_avx512f, hp_emulated_neon;

const HpKernels *emulated_kernels_get(size_t index)
{
#ifdef __x86_64__
    const HpKernels *const sets[] = {&hp_emulated_avx512, &hp_emulated_avx512f, &hp_emulated_neon};
    if (index < sizeof sets / sizeof(void *) && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("fma"))
        return sets[index];
#endif
    (void)index;
    return NULL;
}
