/* Matrices and their products, as commands for the GPU. kernels.h describes each operation. */
#pragma once

#include "kernels/kernels.h"

size_t hp_cuda_matrix_bytes(size_t n_out, size_t n_in);
size_t hp_cuda_adapted_bytes(size_t n_out, size_t n_in, size_t rank);
HpAdapted hp_cuda_place_adapted(void *memory, size_t n_out, size_t n_in, size_t rank);
void hp_cuda_pack(HpDevice *device, const HpPack *op);
void hp_cuda_unpack_rows(HpDevice *device, float *to, HpMatrix from, const int32_t *rows, size_t n);
void hp_cuda_linear(HpDevice *device, const HpLinear *op);
void hp_cuda_outer(HpDevice *device, const HpOuter *ops, size_t n);
