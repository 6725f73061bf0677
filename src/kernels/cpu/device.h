/* What the CPU kernel sets share: threads, their scratch memory, and allocation. */
#pragma once

#include "base/pool.h"
#include "kernels/kernels.h"

extern const HpKernels hp_kernels_portable, hp_kernels_avx2, hp_kernels_avx512f, hp_kernels_avx512,
    hp_kernels_neon;
/* Only for a CPU that can run it. */
const HpKernels *hp_kernels_amx(void);
/* For avx512f, since AVX-512-F alone has no products of 16-bit integers. They are built with the
 * avx512 set but use no bf16 instruction, and give way to AVX2's where the CPU lacks VNNI. */
const HpQuantisedKernels *hp_quantised_without_bf16(void);

/* Each thread's scratch has a fixed part, and a part for each position of the context. */
enum { HP_SCRATCH_BYTES = 2 << 20, HP_SCRATCH_POSITION_BYTES = 64 };

struct HpDevice {
    HpPool *pool;
    size_t n_threads;
    void **scratch;
    struct Slab *slabs;
};

HpDevice *hp_cpu_open(size_t n_threads, size_t max_context);
void hp_cpu_close(HpDevice *device);
void *hp_cpu_alloc(HpDevice *device, size_t size_bytes);
void hp_cpu_zero(HpDevice *device, void *to, size_t size_bytes);
void hp_cpu_copy(HpDevice *device, float *to, const float *from, size_t n);

/* Calls `range` on parts that cover [0, n), in parallel where n * item_cost, counted in floats
 * touched, repays waking the threads. */
typedef void (*HpRange)(const void *op, size_t first, size_t end, void *scratch);
void hp_cpu_for(HpDevice *device, size_t n, size_t item_cost, HpRange range, const void *op);

/* An item cost that always repays it. */
enum { HP_COSTLY = 1 << 20 };

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t divide_up(size_t n, size_t by)
{
    return (n + by - 1) / by;
}

/* The first position that a query at this one sees. */
static inline size_t window_start(const HpAttention *op, size_t position)
{
    return op->window && position >= op->window ? position + 1 - op->window : 0;
}

static inline size_t round_up(size_t n, size_t to)
{
    return divide_up(n, to) * to;
}
