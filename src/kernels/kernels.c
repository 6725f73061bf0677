/* Which kernel sets this machine can run, and in what order they are preferred. The order goes by
 * the CPU's model and not by a timing, so that the same machine always rounds in the same way. */
#include "kernels/kernels.h"

#include "kernels/cpu/device.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_avx512_bf16(void)
{
    return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
}

/* On Sapphire Rapids, AVX-512's bf16 products peak at half the rate of those in fp32. Emerald
 * Rapids and Granite Rapids, whose cores descend from it, are taken to do the same. */
static bool has_slow_bf16(void)
{
    unsigned signature = 0, ebx = 0, ecx = 0, edx = 0;
    if (!__builtin_cpu_is("intel") || !__get_cpuid_count(1, 0, &signature, &ebx, &ecx, &edx))
        return false;
    unsigned family = signature >> 8 & 0xf,
             model = (signature >> 12 & 0xf0) | (signature >> 4 & 0xf);
    return family == 6 && (model == 0x8f || model == 0xcf || model == 0xad || model == 0xae);
}

/* Linux kills a process that uses tiles without having asked. It refuses before version 5.16, and
 * if a thread has a signal stack that is too small for them. Leave is given to all threads. */
static bool may_use_amx(void)
{
    enum { CPUID_AMX_BF16 = 1 << 22, CPUID_AMX_TILE = 1 << 24 };
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* ARCH_REQ_XCOMP_PERM and its feature */
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && edx & CPUID_AMX_BF16 &&
           edx & CPUID_AMX_TILE &&
           syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA) == 0;
}
#endif

const HpKernels *hp_kernels_get(size_t index)
{
#ifdef __x86_64__
    bool has_bf16 = has_avx512_bf16(), prefers_bf16 = has_bf16 && !has_slow_bf16();
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
    const HpKernels *const sets[] = {
#ifdef __x86_64__
        has_bf16 && may_use_amx() ? hp_kernels_amx() : NULL,
        prefers_bf16 ? &hp_kernels_avx512 : NULL,
        __builtin_cpu_supports("avx512f") ? &hp_kernels_avx512f : NULL,
        has_bf16 && !prefers_bf16 ? &hp_kernels_avx512 : NULL,
        has_avx2 ? &hp_kernels_avx2 : NULL,
#endif
#ifdef __aarch64__
        &hp_kernels_neon,
#endif
        &hp_kernels_portable,
    };
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++)
        if (sets[i] && index-- == 0)
            return sets[i];
    return NULL;
}
