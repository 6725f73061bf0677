/* Sums and copies between the ranks' GPUs, by NCCL, which is loaded at run time. All are
 * collective.
 */
#pragma once

#include "kernels/cuda/driver.h"

/* Connects and tries the links out, the first time. If they can't be used, on any rank, the leader
 * says why, once. */
bool hp_cuda_link(HpDevice *device);
/* As HpGpu's, once that has succeeded. */
void hp_cuda_sum_shards(HpDevice *device, float *vector, size_t n);
void hp_cuda_spread_shards(HpDevice *device, float *vector, size_t n);
