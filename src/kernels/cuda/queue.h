/* One engine's share of the GPU: its memory, and its queue of commands.
 *
 * Commands wait on the host until they are submitted, and the indices that they read then go over
 * in one copy. Indices are no part of a command, so two passes of decoding make the same commands,
 * byte for byte. Commands that come a second time are captured as a graph, which is launched
 * whenever they come again. */
#pragma once

#include "kernels/cuda/driver.h"

HpDevice *hp_cuda_open(size_t n_threads, size_t max_context);
void hp_cuda_close(HpDevice *device);
void *hp_cuda_alloc(HpDevice *device, size_t size_bytes);
void hp_cuda_zero(HpDevice *device, void *to, size_t size_bytes);
/* Both wait for the copy. */
void hp_cuda_upload(HpDevice *device, void *to, const void *from, size_t size_bytes);
void hp_cuda_download(HpDevice *device, void *to, const void *from, size_t size_bytes);

/* Submits the queue, and gives the stream on which further work would follow it. */
CUstream hp_cuda_flush(HpDevice *device);

/* The functions of HpGpu that have these names. */
size_t hp_cuda_free_bytes(void);
double hp_cuda_taken_bytes(double size_bytes);
void *hp_cuda_alloc_growing(HpDevice *device, size_t most_bytes);
void hp_cuda_grow(HpDevice *device, void *memory, size_t size_bytes);
bool hp_cuda_reserve(HpDevice *device, size_t size_bytes);
void hp_cuda_submit(HpDevice *device, bool recurs);
void hp_cuda_wait(HpDevice *device);

/* A copy on the GPU of the host's data, for commands that are queued before the next call of this
 * or of hp_cuda_scratch, and before the next submission. */
const void *hp_cuda_stage(HpDevice *device, const void *data, size_t size_bytes);

static inline const int32_t *hp_cuda_stage_indices(HpDevice *device, const int32_t *indices,
                                                   size_t n)
{
    return n > 0 ? hp_cuda_stage(device, indices, n * sizeof *indices) : NULL;
}

/* Memory of undefined content, for commands that are queued before the next call of this. */
void *hp_cuda_scratch(HpDevice *device, size_t size_bytes);

/* c = alpha a b + beta c, in cuBLAS's terms: matrices are column-major, a is m x k and b is k x n,
 * and either may lie in memory as its transpose. */
typedef struct {
    float *c;
    const uint16_t *a, *b;
    size_t m, n, k, a_pitch, b_pitch;
    cublasOperation_t a_op, b_op;
    float alpha, beta;
} HpProduct;

void hp_cuda_multiply(HpDevice *device, HpProduct product);

/* Blocks and their threads. With no blocks, nothing is launched. */
typedef struct {
    size_t x, y, n_threads;
} HpGrid;

void hp_cuda_launch(HpDevice *device, HpKernelId kernel, HpGrid grid, const void *args,
                    size_t size_bytes);

/* hp_launch_NAME, for each kernel. */
#define HP_LAUNCHER(name, Args)                                                                    \
    static inline void hp_launch_##name(HpDevice *device, HpGrid grid, Args args)                  \
    {                                                                                              \
        hp_cuda_launch(device, HP_KERNEL_##name, grid, &args, sizeof args);                        \
    }
HP_CUDA_KERNELS(HP_LAUNCHER)

static inline size_t hp_divide_up(size_t n, size_t by)
{
    return (n + by - 1) / by;
}

/* For a kernel that shares n elements out over the whole grid. */
static inline HpGrid hp_grid_of_elements(size_t n)
{
    const size_t most = 1 << 20, n_blocks = hp_divide_up(n, 4 * HP_MOST_THREADS);
    return (HpGrid){n_blocks < most ? n_blocks : most, 1, HP_MOST_THREADS};
}

/* A block for each row. */
static inline HpGrid hp_grid_of_rows(size_t n_rows, size_t width)
{
    size_t n_threads = hp_divide_up(width, 4 * HP_WARP) * HP_WARP;
    return (HpGrid){n_rows, 1, n_threads < HP_MOST_THREADS ? n_threads : HP_MOST_THREADS};
}
