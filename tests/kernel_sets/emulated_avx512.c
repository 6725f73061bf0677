/* The avx512 set, built on emulation/immintrin.h. */
#define hp_kernels_avx512 hp_emulated_avx512
#define hp_quantised_without_bf16 hp_emulated_without_bf16
#include "kernels/cpu/avx512.c" /* NOLINT(bugprone-suspicious-include) */
