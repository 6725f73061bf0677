#include "kernels/cuda/queue.h"

#include "kernels/cuda/growing.h"

#include <glib.h>
#include <math.h>
#include <string.h>

enum {
    WORKSPACE_BYTES = 32 << 20, /* what cuBLAS recommends for the largest GPUs */
    STAGING_BYTES = 4 << 20,    /* at first */
    LEAST_STAGED_BYTES = 256,
    N_RECENT = 8,
    MOST_GRAPHS = 128, /* each takes megabytes of the GPU's memory */
    MOST_BLOCKS_Y = 65535,
};

typedef struct {
    void *to;
    size_t size_bytes;
} Zeroing;

#define ARGS_MEMBER(name, Args) Args name;
typedef union {
    HP_CUDA_KERNELS(ARGS_MEMBER)
    HpProduct product;
    Zeroing zeroing;
} Arguments;

enum { MULTIPLY = HP_N_KERNELS, ZERO };

typedef struct {
    size_t kind; /* an HpKernelId, MULTIPLY or ZERO */
    HpGrid grid;
    Arguments args;
} Command;

/* Memory of the GPU's that is replaced when it is too small. */
typedef struct {
    char *data;
    size_t size_bytes;
} Area;

typedef struct {
    size_t offset, size_bytes;
} Staged;

struct HpDevice {
    CUstream stream;
    cublasHandle_t cublas;
    GPtrArray *allocations;
    GHashTable *growing; /* start -> HpGrowing */
    Area scratch, staging;
    GArray *commands;
    GByteArray *staged; /* what goes to `staging` before the commands run */
    GArray *parts;      /* Staged */
    GHashTable *graphs; /* commands as GBytes -> CUgraphExec, or NULL if they have come only once */
};

/* Makes the GPU's context current. An engine may pass from thread to thread, and each thread has
 * its own current context. */
static void enter(void)
{
    HP_CU(cuCtxSetCurrent, hp_cuda.context);
}

/* ---- Running commands ---- */

static void multiply(HpDevice *device, const HpProduct *p)
{
    HP_CUBLAS(cublasGemmEx, device->cublas, p->a_op, p->b_op, (int)p->m, (int)p->n, (int)p->k,
              &p->alpha, p->a, CUDA_R_16BF, (int)p->a_pitch, p->b, CUDA_R_16BF, (int)p->b_pitch,
              &p->beta, p->c, CUDA_R_32F, (int)p->m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

static void issue(HpDevice *device)
{
    for (size_t i = 0; i < device->commands->len; i++) {
        Command *command = &g_array_index(device->commands, Command, i);
        Arguments *args = &command->args;
        HpGrid grid = command->grid;
        if (command->kind == MULTIPLY)
            multiply(device, &args->product);
        else if (command->kind == ZERO)
            HP_CU(cuMemsetD8Async, (CUdeviceptr)args->zeroing.to, 0, args->zeroing.size_bytes,
                  device->stream);
        else
            HP_CU(cuLaunchKernel, hp_cuda.functions[command->kind], (unsigned)grid.x,
                  (unsigned)grid.y, 1, (unsigned)grid.n_threads, 1, 1, 0, device->stream,
                  (void *[]){args}, NULL);
    }
}

/* NULL if the GPU has no room for it. */
static CUgraphExec capture(HpDevice *device)
{
    CUgraph graph = NULL;
    CUgraphExec ready = NULL;
    HP_CU(cuStreamBeginCapture, device->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    issue(device);
    HP_CU(cuStreamEndCapture, device->stream, &graph);
    CUresult result = hp_cuda.cuGraphInstantiateWithFlags(&ready, graph, 0);
    HP_CU(cuGraphDestroy, graph);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return NULL;
    hp_cuda_require(result, "cuGraphInstantiate");
    return ready;
}

static void graph_free(void *graph)
{
    if (graph)
        HP_CU(cuGraphExecDestroy, graph);
}

/* The plain first run also lets cuBLAS load what it needs before it is captured. */
static void issue_recurring(HpDevice *device)
{
    g_autoptr(GBytes) key =
        g_bytes_new(device->commands->data, device->commands->len * sizeof(Command));
    void *graph = NULL;
    bool is_known = g_hash_table_lookup_extended(device->graphs, key, NULL, &graph);
    if (!is_known && g_hash_table_size(device->graphs) == MOST_GRAPHS) {
        HP_CU(cuStreamSynchronize, device->stream);
        g_hash_table_remove_all(device->graphs);
    }
    if (!graph) {
        graph = is_known ? capture(device) : NULL;
        g_hash_table_insert(device->graphs, g_steal_pointer(&key), graph);
    }
    if (graph)
        HP_CU(cuGraphLaunch, graph, device->stream);
    else
        issue(device);
}

static void copy_in(HpDevice *device, void *to, const void *from, size_t size_bytes)
{
    HP_CU(cuMemcpyHtoDAsync, (CUdeviceptr)to, from, size_bytes, device->stream);
    HP_CU(cuStreamSynchronize, device->stream); /* only then may `from` change */
}

void hp_cuda_submit(HpDevice *device, bool recurs)
{
    enter();
    if (device->staged->len > 0)
        copy_in(device, device->staging.data, device->staged->data, device->staged->len);
    if (recurs && device->commands->len > 0)
        issue_recurring(device);
    else
        issue(device);
    g_array_set_size(device->commands, 0);
    g_byte_array_set_size(device->staged, 0);
    g_array_set_size(device->parts, 0);
}

void hp_cuda_wait(HpDevice *device)
{
    hp_cuda_submit(device, false);
    HP_CU(cuStreamSynchronize, device->stream);
}

CUstream hp_cuda_flush(HpDevice *device)
{
    hp_cuda_submit(device, false);
    return device->stream;
}

/* ---- Queueing commands ---- */

static void enqueue(HpDevice *device, size_t kind, HpGrid grid, const void *args, size_t size_bytes)
{
    g_array_set_size(device->commands, device->commands->len + 1); /* which zeroes it */
    Command *command = &g_array_index(device->commands, Command, device->commands->len - 1);
    command->kind = kind;
    command->grid = grid;
    memcpy(&command->args, args, size_bytes);
}

void hp_cuda_launch(HpDevice *device, HpKernelId kernel, HpGrid grid, const void *args,
                    size_t size_bytes)
{
    g_assert(grid.x <= G_MAXINT32 && grid.y <= MOST_BLOCKS_Y);
    if (grid.x > 0 && grid.y > 0)
        enqueue(device, kernel, grid, args, size_bytes);
}

void hp_cuda_multiply(HpDevice *device, HpProduct product)
{
    g_assert(MAX(product.m, MAX(product.n, product.k)) <= G_MAXINT32);
    enqueue(device, MULTIPLY, (HpGrid){0}, &product, sizeof product);
}

void hp_cuda_zero(HpDevice *device, void *to, size_t size_bytes)
{
    if (size_bytes > 0)
        enqueue(device, ZERO, (HpGrid){0}, &(Zeroing){to, size_bytes}, sizeof(Zeroing));
}

void hp_cuda_upload(HpDevice *device, void *to, const void *from, size_t size_bytes)
{
    hp_cuda_submit(device, false);
    copy_in(device, to, from, size_bytes);
}

void hp_cuda_download(HpDevice *device, void *to, const void *from, size_t size_bytes)
{
    hp_cuda_submit(device, false);
    HP_CU(cuMemcpyDtoHAsync, to, (CUdeviceptr)from, size_bytes, device->stream);
    HP_CU(cuStreamSynchronize, device->stream);
}

/* ---- Memory ---- */

/* NULL if the GPU is full. */
static void *take(HpDevice *device, size_t size_bytes)
{
    enter();
    CUdeviceptr address = 0;
    CUresult result = hp_cuda.cuMemAlloc(&address, size_bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return NULL;
    hp_cuda_require(result, "cuMemAlloc");
    g_ptr_array_add(device->allocations, (void *)address);
    return (void *)address;
}

static void give_back(void *memory)
{
    HP_CU(cuMemFree, (CUdeviceptr)memory);
}

void *hp_cuda_alloc(HpDevice *device, size_t size_bytes)
{
    void *memory = take(device, size_bytes);
    if (memory)
        hp_cuda_zero(device, memory, size_bytes);
    return memory;
}

/* A GPU that can't map memory piecemeal gives all of it at once. */
void *hp_cuda_alloc_growing(HpDevice *device, size_t most_bytes)
{
    enter();
    HpGrowing *growing = hp_growing_new(most_bytes);
    if (!growing)
        return hp_cuda_alloc(device, most_bytes);
    g_hash_table_insert(device->growing, growing->start, growing);
    return growing->start;
}

void hp_cuda_grow(HpDevice *device, void *memory, size_t size_bytes)
{
    HpGrowing *growing = g_hash_table_lookup(device->growing, memory);
    if (!growing || size_bytes <= growing->size_bytes)
        return;
    size_t had_bytes = growing->size_bytes;
    enter();
    hp_growing_extend(growing, size_bytes);
    hp_cuda_zero(device, growing->start + had_bytes, growing->size_bytes - had_bytes);
}

static bool make_room(HpDevice *device, Area *area, size_t size_bytes)
{
    if (size_bytes <= area->size_bytes)
        return true;
    hp_cuda_wait(device);
    g_hash_table_remove_all(device->graphs);
    g_ptr_array_remove_fast(device->allocations, area->data);
    area->data = take(device, size_bytes);
    area->size_bytes = area->data ? size_bytes : 0;
    return area->data != NULL;
}

static void require_room(HpDevice *device, Area *area, size_t size_bytes)
{
    if (!make_room(device, area, size_bytes))
        hp_cuda_require(CUDA_ERROR_OUT_OF_MEMORY, "cuMemAlloc");
}

void *hp_cuda_scratch(HpDevice *device, size_t size_bytes)
{
    require_room(device, &device->scratch, size_bytes);
    return device->scratch.data;
}

/* Every layer of a pass stages the same lists, which share one copy. A list's room is a power of
 * two, so that the next one seldom moves as it grows. */
const void *hp_cuda_stage(HpDevice *device, const void *data, size_t size_bytes)
{
    GByteArray *staged = device->staged;
    size_t n_parts = device->parts->len;
    for (size_t i = n_parts - MIN(n_parts, N_RECENT); i < n_parts; i++) {
        Staged part = g_array_index(device->parts, Staged, i);
        if (part.size_bytes == size_bytes &&
            memcmp(staged->data + part.offset, data, size_bytes) == 0)
            return device->staging.data + part.offset;
    }
    g_assert(size_bytes <= G_MAXINT32 / 2);
    size_t room = LEAST_STAGED_BYTES;
    while (room < size_bytes)
        room *= 2;
    if (staged->len + room > device->staging.size_bytes) {
        hp_cuda_submit(device, false);
        require_room(device, &device->staging, 2 * room);
    }
    Staged part = {staged->len, size_bytes};
    g_array_append_val(device->parts, part);
    g_byte_array_set_size(staged, (guint)(part.offset + room));
    memcpy(staged->data + part.offset, data, size_bytes);
    memset(staged->data + part.offset + size_bytes, 0, room - size_bytes);
    return device->staging.data + part.offset;
}

size_t hp_cuda_free_bytes(void)
{
    enter();
    size_t n_free = 0, n_all = 0;
    HP_CU(cuMemGetInfo, &n_free, &n_all);
    return n_free;
}

/* The driver takes memory in pages of 2 MiB, and lets small allocations share one. At worst, they
 * leave half of it empty. */
double hp_cuda_taken_bytes(double size_bytes)
{
    const double page = 2 << 20;
    return size_bytes > page / 2 ? ceil(size_bytes / page) * page : 2 * size_bytes;
}

bool hp_cuda_reserve(HpDevice *device, size_t size_bytes)
{
    return make_room(device, &device->scratch, size_bytes);
}

/* ---- The device ---- */

/* With a workspace of ours, cuBLAS allocates nothing inside a graph. Setting the stream would
 * reset the workspace, so that comes first. */
static bool start_cublas(HpDevice *device)
{
    void *workspace = take(device, WORKSPACE_BYTES);
    if (!workspace)
        return false;
    cublasHandle_t handle = NULL;
    cublasStatus_t status = hp_cuda.cublasCreate(&handle);
    if (status == CUBLAS_STATUS_ALLOC_FAILED)
        return false;
    hp_cublas_require(status, "cublasCreate");
    device->cublas = handle;
    HP_CUBLAS(cublasSetStream, handle, device->stream);
    HP_CUBLAS(cublasSetWorkspace, handle, workspace, WORKSPACE_BYTES);
    return true;
}

HpDevice *hp_cuda_open(G_GNUC_UNUSED size_t n_threads, G_GNUC_UNUSED size_t max_context)
{
    HpDevice *device = g_new(HpDevice, 1);
    *device = (HpDevice){
        .allocations = g_ptr_array_new_with_free_func(give_back),
        .growing = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)hp_growing_free),
        .commands = g_array_new(FALSE, TRUE, sizeof(Command)),
        .staged = g_byte_array_new(),
        .parts = g_array_new(FALSE, FALSE, sizeof(Staged)),
        .graphs = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                        graph_free)};
    enter();
    HP_CU(cuStreamCreate, &device->stream, CU_STREAM_NON_BLOCKING);
    if (start_cublas(device) && make_room(device, &device->staging, STAGING_BYTES))
        return device;
    hp_cuda_close(device);
    return NULL;
}

/* Commands that were never submitted are dropped. */
void hp_cuda_close(HpDevice *device)
{
    enter();
    HP_CU(cuStreamSynchronize, device->stream);
    g_hash_table_unref(device->graphs);
    if (device->cublas)
        HP_CUBLAS(cublasDestroy, device->cublas);
    g_ptr_array_unref(device->allocations);
    g_hash_table_unref(device->growing);
    HP_CU(cuStreamDestroy, device->stream);
    g_array_unref(device->commands);
    g_byte_array_unref(device->staged);
    g_array_unref(device->parts);
    g_free(device);
}
