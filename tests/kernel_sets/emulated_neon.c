/* The neon set, built on emulation/arm_neon.h. */
#define hp_kernels_neon hp_emulated_neon
#define HP_EMULATES_NEON
#include "kernels/cpu/neon.c" /* NOLINT(bugprone-suspicious-include) */
