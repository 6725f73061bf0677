/* NVIDIA's driver and cuBLAS, loaded at run time, and the GPU that this process uses. */
#pragma once

#include "kernels/cuda/launches.h"

#include <cublas_v2.h>
#include <cuda.h>

/* The headers rename many of these to versioned symbols, and so rename the fields alike. */
#define HP_DRIVER_CALLS(X)                                                                         \
    X(cuInit)                                                                                      \
    X(cuGetErrorString)                                                                            \
    X(cuDriverGetVersion)                                                                          \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuCtxSetCurrent)                                                                             \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleGetFunction)                                                                         \
    X(cuMemGetInfo)                                                                                \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemCreate)                                                                                 \
    X(cuMemRelease)                                                                                \
    X(cuMemMap)                                                                                    \
    X(cuMemUnmap)                                                                                  \
    X(cuMemSetAccess)                                                                              \
    X(cuMemsetD8Async)                                                                             \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuLaunchKernel)                                                                              \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)

#define HP_CUBLAS_CALLS(X)                                                                         \
    X(cublasCreate)                                                                                \
    X(cublasDestroy)                                                                               \
    X(cublasGetStatusString)                                                                       \
    X(cublasSetStream)                                                                             \
    X(cublasSetWorkspace)                                                                          \
    X(cublasGemmEx)

#define HP_KERNEL_ID(name, Args) HP_KERNEL_##name,
typedef enum { HP_CUDA_KERNELS(HP_KERNEL_ID) HP_N_KERNELS } HpKernelId;

#define HP_CALL_FIELD(name) __typeof__(name) *(name);
typedef struct {
    HP_DRIVER_CALLS(HP_CALL_FIELD)
    HP_CUBLAS_CALLS(HP_CALL_FIELD)
    CUdevice gpu;
    CUcontext context;
    CUfunction functions[HP_N_KERNELS];
    int n_processors;
} HpCuda;

/* Constant once hp_cuda_start has succeeded. */
extern HpCuda hp_cuda;

/* Returns NULL, or else why no GPU can be used. Sets *is_present if there is one. */
const char *hp_cuda_start(bool *is_present);

typedef struct {
    const char *name;
    void **address;
} HpSymbol;

/* Fills in the addresses from a shared library. Returns NULL, or else why it can't. */
const char *hp_cuda_load(const char *file, const HpSymbol *symbols, size_t n);

/* After a failure the GPU's state is lost, and no operation has a way to say so. Going on would
 * save rubbish over a good checkpoint, so these end the process with a message. */
void hp_cuda_give_up(const char *call, const char *reason);
void hp_cuda_require(CUresult result, const char *call);
void hp_cublas_require(cublasStatus_t status, const char *call);
#define HP_CU(call, ...) hp_cuda_require(hp_cuda.call(__VA_ARGS__), #call)
#define HP_CUBLAS(call, ...) hp_cublas_require(hp_cuda.call(__VA_ARGS__), #call)
