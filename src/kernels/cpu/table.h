/* Fills the kernel table from the functions that the including set has defined. */
#pragma once

#include "kernels/cpu/adamw.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/glu.h"
#include "kernels/cpu/rowwise.h"
#include "kernels/cpu/scan.h"
#include "kernels/cpu/softmax.h"

enum { SPIN_ROUNDS = 1 << 21, SPIN_CHAINS = 12 };

static void spin_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)data;
    Vec sums[SPIN_CHAINS], factor = vec_splat(0.5F);
    for (size_t i = 0; i < SPIN_CHAINS; i++)
        sums[i] = vec_splat((float)(first + i));
    for (size_t round = 0; round < (end - first) * SPIN_ROUNDS; round++)
#pragma GCC unroll 12
        for (size_t i = 0; i < SPIN_CHAINS; i++)
            sums[i] = multiply_add(factor, factor, sums[i]);
    for (size_t i = 0; i < SPIN_CHAINS; i++)
        vec_store((Vec *)scratch + i, sums[i]);
}

static double spin(HpDevice *device)
{
    hp_cpu_for(device, device->n_threads, HP_COSTLY, spin_range, NULL);
    return 2.0 * (double)device->n_threads * SPIN_ROUNDS * SPIN_CHAINS * LANES * SPIN_PRODUCTS;
}

#define CPU_KERNELS(set_name)                                                                      \
    {                                                                                              \
        .name = (set_name), .open = hp_cpu_open, .close = hp_cpu_close, .alloc = hp_cpu_alloc,     \
        .zero = hp_cpu_zero, .upload = hp_cpu_copy, .download = hp_cpu_copy,                       \
        .matrix_bytes = matrix_bytes, .pack = pack, .transpose = transpose,                        \
        .unpack_rows = unpack_rows, .linear = linear, .outer = outer, .page_bytes = page_bytes,    \
        .store = store, .attention = attention, .attention_backward = attention_backward,          \
        .norm = norm, .norm_backward = norm_backward, .glu = glu, .glu_backward = glu_backward,    \
        .rope = rope, .copy_rows = copy_rows, .add_rows = add_rows, .dot_rows = dot_rows,          \
        .softmax = softmax, .softmax_backward = softmax_backward, .sum_squares = sum_squares,      \
        .update = update, .columns = columns, .convolution = convolution,                          \
        .convolution_backward = convolution_backward, .scan = scan,                                \
        .scan_backward = scan_backward, .spin = spin, .quantised = quantised,                      \
    }
