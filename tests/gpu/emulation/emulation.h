/* A GPU made of the CPU: a library that stands in for NVIDIA's driver and for cuBLAS, and runs the
 * kernels' own source. It is stricter than a GPU, and ends the process at any breach of their
 * rules.
 *
 * These variables shape it, and are read each time that they matter.
 *   CUDA_VISIBLE_DEVICES  -1 hides it
 *   EMULATED_BYTES        its free memory; default 8 GB
 *   EMULATED_OLD_GPUS     how many GPUs without bf16 come before it; default 0
 *   EMULATED_MAPPING      0 if it can't map memory into reserved addresses
 *   EMULATED_DRIVER       the driver's version; default the headers'
 *   EMULATED_FAULT        a kernel whose last block never runs, or one of "product", "graph" and
 *                         "crash", which stand for a wrong product, a graph that misses its last
 *                         node, and an error from the driver in the optimiser's step
 *                         or "nccl", for sums between ranks that leave some out
 *   EMULATED_CRASH_AFTER  for "crash": the launches of `update` that succeed */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

#define breach(...) g_error("emulated GPU: " __VA_ARGS__)

/* ---- kernels.c ---- */

typedef struct {
    const char *name;
    void (*run)(const void *args);
    size_t args_bytes;
    const unsigned *most_threads;
} Kernel;

const Kernel *kernel_find(const char *name);

/* ---- threads.c ---- */

typedef struct {
    unsigned x, y;
} Extent;

extern Extent threadIdx, blockIdx, blockDim, gridDim;

/* Runs the first n_blocks of the grid. */
void threads_run(const Kernel *kernel, const void *args, Extent grid, unsigned n_threads,
                 size_t n_blocks);

/* What a kernel's threads call. */
void threads_meet(void);
float lanes_exchange(float value, int lane_mask);
void lanes_multiply(float sums[4], const guint32 a[4], guint32 b0, guint32 b1);
void lanes_load_matrices(guint32 pairs[4], const guint32 *row, bool transposes);
/* The 16 bytes at `to` hold NaN until the thread awaits its copies. */
void thread_start_copy(void *to, const void *from, bool is_real);
void thread_await_copies(void);

/* ---- memory.c ---- */

void *memory_alloc(size_t size_bytes); /* NULL when it is full */
void memory_free(void *memory);
/* Addresses without memory, which memory_map gives them from the start on. Unmapping takes it back
 * in any order, and memory_free the addresses. */
enum { MAPPING_BYTES = 64 << 10 };
void *memory_reserve(size_t size_bytes);
void memory_map(void *start, size_t size_bytes);
void memory_unmap(void *start, size_t size_bytes);
size_t memory_free_bytes(void);
void memory_zero(void *start, size_t size_bytes);
/* A breach unless the range lies within one allocation. */
void memory_check(const void *start, size_t size_bytes);
/* A breach if any word of a kernel's argument points to the host's memory, or to freed memory. */
void memory_check_arguments(const char *kernel, const void *args, size_t size_bytes);
/* The memory can be touched only while it is open, so the host faults on a GPU's pointer. */
void memory_set_open(bool is_open);

/* ---- driver.c ---- */

typedef struct CUstream_st Stream;

/* Queues work with a copy of its arguments. It runs when the host waits for the stream. */
void stream_add(Stream *stream, void (*run)(const void *args), const void *args, size_t size_bytes);
bool stream_is_capturing(const Stream *stream);
void require_context(void);
size_t setting(const char *variable, size_t fallback);
bool has_fault(const char *name);

/* For tests. */
size_t emulated_graph_launches(void);
