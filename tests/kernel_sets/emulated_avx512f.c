/* The avx512f set, built on emulation/immintrin.h. */
#define hp_kernels_avx512f hp_emulated_avx512f
#include "kernels/cpu/avx512f.c" /* NOLINT(bugprone-suspicious-include) */
