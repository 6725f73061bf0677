/* Kernel sets for other CPUs than this one. They run on any x86-64 with AVX2 and FMA. */
#pragma once

#include "kernels/kernels.h"

/* By index; NULL past the last, and on any other CPU. */
const HpKernels *emulated_kernels_get(size_t index);
