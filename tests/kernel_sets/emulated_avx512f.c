/* The avx512f set, built on emulation/immintrin.h. */
#define hp_kernels_avx512f hp_emulated_avx512f
#define hp_quantised_without_bf16 hp_emulated_without_bf16
#include "kernels/cpu/avx512f.c" /* NOLINT(bugprone-suspicious-include) */
