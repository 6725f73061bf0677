/* Takes the place of kernels/kernels.c. It lists the emulated sets after the machine's own, so a
 * set that is asked for by name is emulated only where the machine lacks it. */
#include "kernel_sets/emulated.h"

const HpKernels *native_kernels_get(size_t index);
#define hp_kernels_get native_kernels_get
#include "kernels/kernels.c" /* NOLINT(bugprone-suspicious-include) */
#undef hp_kernels_get

const HpKernels *hp_kernels_get(size_t index)
{
    size_t n_native = 0;
    while (native_kernels_get(n_native))
        n_native++;
    return index < n_native ? native_kernels_get(index) : emulated_kernels_get(index - n_native);
}
