/* Tests of a kernel set's quantised matrices, against closed forms and the portable set. */
#pragma once

#include "kernels/kernels.h"

void quantised_add_cases(const char *prefix, const HpKernels *kernels);
