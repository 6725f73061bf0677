/* The amx set, built on emulation/tiles.h. Its other operations are avx2's, which has the same
 * matrices as avx512f and needs no emulation. */
#include <tiles.h>

#define hp_kernels_amx hp_emulated_amx
#define hp_kernels_avx512f hp_kernels_avx2
#pragma GCC diagnostic ignored "-Wredundant-decls" /* that name is now declared twice */
#include "kernels/cpu/amx.c"                       /* NOLINT(bugprone-suspicious-include) */
