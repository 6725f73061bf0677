#include "kernel_sets/emulated.h"

extern const HpKernels hp_emulated_avx512, hp_emulated_avx512f, hp_emulated_neon;
const HpKernels *hp_emulated_amx(void);

const HpKernels *emulated_kernels_get(size_t index)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return NULL;
    const HpKernels *const sets[] = {&hp_emulated_avx512, &hp_emulated_avx512f, &hp_emulated_neon,
                                     hp_emulated_amx()};
    if (index < sizeof sets / sizeof(void *))
        return sets[index];
#endif
    (void)index;
    return NULL;
}
