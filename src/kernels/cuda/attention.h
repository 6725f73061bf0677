/* The paged cache and attention, as commands for the GPU. kernels.h describes each operation. */
#pragma once

#include "kernels/kernels.h"

size_t hp_cuda_page_bytes(size_t n_kv_heads, size_t head_dim);
void hp_cuda_store(HpDevice *device, const HpCaching *op);
void hp_cuda_attention(HpDevice *device, const HpAttention *op);
void hp_cuda_attention_backward(HpDevice *device, const HpAttention *op);
