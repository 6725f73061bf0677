/* Compares a kernel set with the portable one, which the engine's tests hold to PyTorch. */
#pragma once

#include "base/error.h"
#include "kernels/kernels.h"

/* The tests hold every set to a slack of 1. The check at start-up allows more, since no test may
 * have run on that GPU. */
enum { HP_GPU_SLACK = 2 };

/* Runs every operation on both. Fails with HP_ERROR_NUMERIC, naming the operation, at the first
 * result that is further off than `slack` times what rounding explains. */
bool hp_kernels_check(const HpKernels *kernels, double slack, GError **error);

/* The same for a CPU's linear layer alone, in a few milliseconds. A row must also have the same
 * bits when it is computed by itself. */
bool hp_kernels_check_linear(const HpKernels *kernels, GError **error);
