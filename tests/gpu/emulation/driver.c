/* The driver's calls, as cuda.h describes them. Work is put off until the host waits for it, so a
 * buffer that is read or reused too early gives wrong results. */
#include "emulation.h"

#include <cuda.h>
#include <string.h>

enum {
    MOST_ARGS_BYTES = 384,
    N_PROCESSORS = 4, /* enough that the self-check shares attention out among blocks */
};

typedef struct {
    void (*run)(const void *args);
    _Alignas(16) char args[MOST_ARGS_BYTES];
} Work;

struct CUstream_st {
    GArray *waiting, *captured; /* Work; the second only during a capture */
};

struct CUctx_st {
    int n_holds;
};

static struct CUctx_st primary;
static _Thread_local CUcontext current;
static bool is_initialised;
static size_t n_graph_launches, n_updates;
static GList *streams;

size_t setting(const char *variable, size_t fallback)
{
    const char *text = g_getenv(variable);
    return text ? g_ascii_strtoull(text, NULL, 10) : fallback;
}

bool has_fault(const char *name)
{
    return g_strcmp0(g_getenv("EMULATED_FAULT"), name) == 0;
}

size_t emulated_graph_launches(void)
{
    return n_graph_launches;
}

/* ---- The device and its context ---- */

CUresult cuInit(unsigned Flags)
{
    g_assert(Flags == 0);
    is_initialised = g_strcmp0(g_getenv("CUDA_VISIBLE_DEVICES"), "-1") != 0;
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_NO_DEVICE ? "no device" : "an emulated error";
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)setting("EMULATED_DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

static int last_gpu(void)
{
    return (int)setting("EMULATED_OLD_GPUS", 0);
}

CUresult cuDeviceGetCount(int *count)
{
    *count = last_gpu() + 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    g_assert(is_initialised && ordinal >= 0 && ordinal <= last_gpu());
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *pi = dev == last_gpu() ? 8 : 7;
    else if (attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *pi = N_PROCESSORS;
    else if (attrib == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
        *pi = (int)setting("EMULATED_MAPPING", 1);
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    g_assert(is_initialised && dev == last_gpu());
    primary.n_holds++;
    *pctx = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    g_assert(dev == last_gpu() && primary.n_holds > 0);
    primary.n_holds--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    current = ctx;
    return CUDA_SUCCESS;
}

void require_context(void)
{
    if (current != &primary || primary.n_holds == 0)
        breach("this thread has no context");
}

/* ---- Streams and graphs ---- */

CUresult cuStreamCreate(CUstream *phStream, G_GNUC_UNUSED unsigned Flags)
{
    require_context();
    *phStream = g_new0(Stream, 1);
    (*phStream)->waiting = g_array_new(FALSE, FALSE, sizeof(Work));
    streams = g_list_prepend(streams, *phStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    cuStreamSynchronize(hStream);
    streams = g_list_remove(streams, hStream);
    g_array_unref(hStream->waiting);
    g_free(hStream);
    return CUDA_SUCCESS;
}

void stream_add(Stream *stream, void (*run)(const void *args), const void *args, size_t size_bytes)
{
    require_context();
    if (!g_list_find(streams, stream))
        breach("work is given to the default stream, which is not ordered with the others");
    Work work = {run, {0}};
    g_assert(size_bytes <= sizeof work.args);
    memcpy(work.args, args, size_bytes);
    g_array_append_val(stream->captured ? stream->captured : stream->waiting, work);
}

bool stream_is_capturing(const Stream *stream)
{
    return stream->captured != NULL;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    require_context();
    if (hStream->captured)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (has_fault("crash") && n_updates > setting("EMULATED_CRASH_AFTER", 0))
        return CUDA_ERROR_ECC_UNCORRECTABLE;
    if (hStream->waiting->len == 0)
        return CUDA_SUCCESS;
    memory_set_open(true);
    for (size_t i = 0; i < hStream->waiting->len; i++) {
        const Work *work = &g_array_index(hStream->waiting, Work, i);
        work->run(work->args);
    }
    memory_set_open(false);
    g_array_set_size(hStream->waiting, 0);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, G_GNUC_UNUSED CUstreamCaptureMode mode)
{
    require_context();
    if (hStream->captured)
        return CUDA_ERROR_ILLEGAL_STATE;
    hStream->captured = g_array_new(FALSE, FALSE, sizeof(Work));
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    *phGraph = (CUgraph)g_steal_pointer(&hStream->captured);
    return *phGraph ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    require_context();
    g_assert(flags == 0);
    if (memory_free_bytes() == 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *phGraphExec = (CUgraphExec)g_array_copy((GArray *)hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    const GArray *nodes = (const GArray *)hGraphExec;
    for (size_t i = 0; i + has_fault("graph") < nodes->len; i++) {
        const Work *work = &g_array_index(nodes, Work, i);
        stream_add(hStream, work->run, work->args, sizeof work->args);
    }
    n_graph_launches++;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    g_array_unref((GArray *)hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    require_context();
    g_array_unref((GArray *)hGraphExec);
    return CUDA_SUCCESS;
}

/* ---- Memory ---- */

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    require_context();
    *total = *free = memory_free_bytes();
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    require_context();
    if (bytesize == 0)
        return CUDA_ERROR_INVALID_VALUE;
    *dptr = (CUdeviceptr)memory_alloc(bytesize);
    return *dptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    require_context();
    memory_free((void *)dptr);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       G_GNUC_UNUSED CUmemAllocationGranularity_flags option)
{
    g_assert(prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE && prop->location.id == last_gpu());
    *granularity = MAPPING_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    g_assert(size > 0 && size % MAPPING_BYTES == 0 && !alignment && !addr && !flags);
    *ptr = (CUdeviceptr)memory_reserve(size);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, G_GNUC_UNUSED size_t size)
{
    return cuMemFree(ptr);
}

/* A handle is the size of its memory, which is counted once it is mapped. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    g_assert(size > 0 && size % MAPPING_BYTES == 0 && !flags);
    g_assert(prop->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    *handle = size;
    return size <= memory_free_bytes() ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemRelease(G_GNUC_UNUSED CUmemGenericAllocationHandle handle)
{
    return CUDA_SUCCESS;
}

CUresult cuMemMap(G_GNUC_UNUSED CUdeviceptr ptr, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    g_assert(size == handle && !offset && !flags);
    return CUDA_SUCCESS;
}

/* Only this makes mapped memory usable. */
CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    g_assert(count == 1 && desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    memory_map((void *)ptr, size);
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    memory_unmap((void *)ptr, size);
    return CUDA_SUCCESS;
}

typedef struct {
    void *to;
    const void *from;
    size_t size_bytes;
} Transfer;

static void run_zero(const void *args)
{
    const Transfer *transfer = args;
    memory_zero(transfer->to, transfer->size_bytes);
}

static void run_upload(const void *args)
{
    const Transfer *transfer = args;
    memory_check(transfer->to, transfer->size_bytes);
    memcpy(transfer->to, transfer->from, transfer->size_bytes);
}

static void run_download(const void *args)
{
    const Transfer *transfer = args;
    memory_check(transfer->from, transfer->size_bytes);
    memcpy(transfer->to, transfer->from, transfer->size_bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    g_assert(uc == 0);
    stream_add(hStream, run_zero, &(Transfer){(void *)dstDevice, NULL, N}, sizeof(Transfer));
    return CUDA_SUCCESS;
}

/* The host's memory isn't pinned, so no graph may copy it. */
static CUresult add_copy(CUstream stream, void (*run)(const void *args), Transfer transfer)
{
    if (stream->captured)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream_add(stream, run, &transfer, sizeof transfer);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    return add_copy(hStream, run_upload, (Transfer){(void *)dstDevice, srcHost, ByteCount});
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    return add_copy(hStream, run_download, (Transfer){dstHost, (const void *)srcDevice, ByteCount});
}

/* ---- Kernels ---- */

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    static const guint32 fatbin_magic = 0xba55ed50;
    require_context();
    *module = (CUmodule)image;
    return memcmp(image, &fatbin_magic, sizeof fatbin_magic) == 0 ? CUDA_SUCCESS
                                                                  : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    g_assert(hmod);
    *hfunc = (CUfunction)kernel_find(name);
    return *hfunc ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

typedef struct {
    const Kernel *kernel;
    Extent grid;
    unsigned n_threads;
    _Alignas(16) char args[MOST_ARGS_BYTES - 32];
} Launch;

static void run_launch(const void *args)
{
    const Launch *launch = args;
    const Kernel *kernel = launch->kernel;
    memory_check_arguments(kernel->name, launch->args, kernel->args_bytes);
    size_t n_blocks =
        (size_t)launch->grid.x * launch->grid.y - has_fault(kernel->name + strlen("hp_"));
    threads_run(kernel, launch->args, launch->grid, launch->n_threads, n_blocks);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    Launch launch = {(const Kernel *)f, {gridDimX, gridDimY}, blockDimX, {0}};
    g_assert(gridDimZ == 1 && blockDimY == 1 && blockDimZ == 1 && sharedMemBytes == 0 && !extra);
    if (gridDimX == 0 || gridDimX > G_MAXINT32 || gridDimY == 0 || gridDimY > 65535 ||
        blockDimX == 0 || blockDimX > *launch.kernel->most_threads)
        return CUDA_ERROR_INVALID_VALUE;
    g_assert(launch.kernel->args_bytes <= sizeof launch.args);
    memcpy(launch.args, kernelParams[0], launch.kernel->args_bytes);
    n_updates += g_str_equal(launch.kernel->name, "hp_update");
    stream_add(hStream, run_launch, &launch, sizeof launch);
    return CUDA_SUCCESS;
}
