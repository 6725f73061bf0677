/* The avx512 set, built on emulation/immintrin.h. */
#define hp_kernels_avx512 hp_emulated_avx512
#include "kernels/cpu/avx512.c" /* NOLINT(bugprone-suspicious-include) */
