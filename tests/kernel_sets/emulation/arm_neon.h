/* The NEON intrinsics that the kernels use, by the x86 instructions that do the same to numbers. It
 * stands in for the compiler's header. `make test-arm` runs the real ones. */
#pragma once

#define vfmaq_f32(c, a, b) __builtin_ia32_vfmaddps(a, b, c)
#define vmaxq_f32(a, b) __builtin_ia32_maxps(a, b)
