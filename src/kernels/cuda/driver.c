#include "kernels/cuda/driver.h"

#include <dlfcn.h>
#include <glib.h>
#include <unistd.h>

/* The build makes this from kernels.cu. */
extern const unsigned long long hp_cuda_image[];

enum { LEAST_CAPABILITY = 8 }; /* the first with bf16 tensor cores */

HpCuda hp_cuda;

static char obstacle[512];
#define refuse(...) (g_snprintf(obstacle, sizeof obstacle, __VA_ARGS__), false)

static const char *describe(CUresult result)
{
    const char *text = NULL;
    hp_cuda.cuGetErrorString(result, &text);
    return text ? text : "an unknown error";
}

static bool succeeds(CUresult result, const char *what)
{
    return result == CUDA_SUCCESS || refuse("%s: %s", what, describe(result));
}

#define SYMBOL(name) {G_STRINGIFY(name), (void **)&hp_cuda.name},
static const HpSymbol driver_symbols[] = {HP_DRIVER_CALLS(SYMBOL)};
static const HpSymbol cublas_symbols[] = {HP_CUBLAS_CALLS(SYMBOL)};

static bool load(const char *file, const HpSymbol *symbols, size_t n)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return refuse("%s", dlerror());
    for (const HpSymbol *symbol = symbols; symbol < symbols + n; symbol++) {
        *symbol->address = dlsym(library, symbol->name);
        if (!*symbol->address)
            return refuse("%s is too old to have %s", file, symbol->name);
    }
    return true;
}

const char *hp_cuda_load(const char *file, const HpSymbol *symbols, size_t n)
{
    return load(file, symbols, n) ? NULL : obstacle;
}

static bool is_new_enough(CUdevice gpu)
{
    int version = 0, capability = 0;
    if (!succeeds(hp_cuda.cuDriverGetVersion(&version), "the driver has no version") ||
        !succeeds(hp_cuda.cuDeviceGetAttribute(&capability,
                                               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu),
                  "the GPU has no version") ||
        !succeeds(hp_cuda.cuDeviceGetAttribute(&hp_cuda.n_processors,
                                               CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu),
                  "the GPU has no size"))
        return false;
    if (capability < LEAST_CAPABILITY)
        return refuse("the GPU has compute capability %d, and bf16 needs %d", capability,
                      LEAST_CAPABILITY);
    if (version / 1000 < CUDA_VERSION / 1000)
        return refuse("the driver is for CUDA %d, and this program was built with CUDA %d",
                      version / 1000, CUDA_VERSION / 1000);
    return true;
}

static bool load_kernels(void)
{
#define KERNEL_NAME(name, Args) "hp_" #name,
    static const char *const names[] = {HP_CUDA_KERNELS(KERNEL_NAME)};
    CUmodule module = NULL;
    bool loaded =
        succeeds(hp_cuda.cuCtxSetCurrent(hp_cuda.context), "the GPU won't start") &&
        succeeds(hp_cuda.cuModuleLoadData(&module, hp_cuda_image), "the kernels won't load");
    for (size_t i = 0; loaded && i < HP_N_KERNELS; i++)
        loaded = succeeds(hp_cuda.cuModuleGetFunction(&hp_cuda.functions[i], module, names[i]),
                          names[i]);
    return loaded;
}

/* The ranks that mpirun or srun starts on one host take its GPUs in turn. */
static bool find_gpu(CUdevice *gpu)
{
    int n_gpus = 0;
    if (!succeeds(hp_cuda.cuInit(0), "the driver says") ||
        !succeeds(hp_cuda.cuDeviceGetCount(&n_gpus), "the driver says"))
        return false;
    if (n_gpus < 1)
        return refuse("the driver knows of none");
    const char *rank = g_getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    if (!rank)
        rank = g_getenv("SLURM_LOCALID");
    guint64 local_rank = rank ? g_ascii_strtoull(rank, NULL, 10) : 0;
    return succeeds(hp_cuda.cuDeviceGet(gpu, (int)(local_rank % (guint64)n_gpus)),
                    "the driver says");
}

const char *hp_cuda_start(bool *is_present)
{
    CUdevice gpu = 0;
    *is_present =
        load("libcuda.so.1", driver_symbols, G_N_ELEMENTS(driver_symbols)) && find_gpu(&gpu);
    if (!*is_present || !is_new_enough(gpu) ||
        !load("libcublas.so." G_STRINGIFY(CUBLAS_VER_MAJOR), cublas_symbols,
              G_N_ELEMENTS(cublas_symbols)) ||
        !succeeds(hp_cuda.cuDevicePrimaryCtxRetain(&hp_cuda.context, gpu), "the GPU won't start"))
        return obstacle;
    hp_cuda.gpu = gpu;
    if (load_kernels())
        return NULL;
    hp_cuda.cuDevicePrimaryCtxRelease(gpu);
    return obstacle;
}

void hp_cuda_give_up(const char *call, const char *reason)
{
    g_printerr(
        "hairpin: the GPU failed in %s: %s. A run can be resumed from its last checkpoint.\n", call,
        reason);
    _exit(1);
}

void hp_cuda_require(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        hp_cuda_give_up(call, describe(result));
}

void hp_cublas_require(cublasStatus_t status, const char *call)
{
    if (status != CUBLAS_STATUS_SUCCESS)
        hp_cuda_give_up(call, hp_cuda.cublasGetStatusString(status));
}
