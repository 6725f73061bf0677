#include "kernels/choose.h"

#include "kernels/check.h"
#include "kernels/cuda/backend.h"

#include <pthread.h>

const char *hp_device_name(size_t index)
{
    static const char *const names[] = {"auto", "cpu", "cuda"};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

static HpCudaSearch search;
static GError *mismatch;

static void find_gpu(void)
{
#ifdef HAIRPIN_CUDA
    search = hp_cuda_search();
#else
    search.obstacle = "this program was built without the CUDA toolkit";
#endif
    if (search.kernels)
        hp_kernels_check(search.kernels, HP_GPU_SLACK, &mismatch);
}

static const HpCudaSearch *gpu_search(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_gpu);
    return &search;
}

static const HpKernels *gpu_kernels(GError **error)
{
    if (!gpu_search()->kernels)
        g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                    "no GPU can be used: %s; device=cpu does without one", search.obstacle);
    else if (mismatch)
        g_set_error(error, HP_ERROR, mismatch->code,
                    "the GPU %s its self-check: %s; device=cpu does without it",
                    mismatch->code == HP_ERROR_NUMERIC ? "failed" : "can't run", mismatch->message);
    return mismatch ? NULL : search.kernels;
}

static bool is_sound(const HpKernels *kernels, GError **error)
{
    if (!kernels->if_wrong || hp_kernels_check_linear(kernels, error))
        return true;
    g_prefix_error(error, "the %s kernels failed their self-check (kernels=%s does without): ",
                   kernels->name, kernels->if_wrong);
    return false;
}

static const HpKernels *cpu_kernels(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; hp_kernels_get(i); i++) {
        const HpKernels *kernels = hp_kernels_get(i);
        if (!name && is_sound(kernels, NULL))
            return kernels;
        if (g_strcmp0(name, kernels->name) == 0)
            return is_sound(kernels, error) ? kernels : NULL;
        g_string_append_printf(known, "%s%s", i ? ", " : "", kernels->name);
    }
    g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                "this machine can't run kernels named \"%s\"; it has %s", name, known->str);
    return NULL;
}

const HpKernels *hp_kernels_choose(const char *device, const char *name, const char **gpu_obstacle,
                                   GError **error)
{
    if (!name)
        name = g_getenv("HAIRPIN_KERNELS");
    if (name && !*name)
        name = NULL;
    bool names_gpu = g_strcmp0(name, "cuda") == 0;
    if (g_strcmp0(device, "cpu") == 0)
        return cpu_kernels(names_gpu ? NULL : name, error);
    if (g_strcmp0(device, "cuda") == 0)
        return gpu_kernels(error);
    g_assert(!device || g_str_equal(device, "auto"));
    if (names_gpu || (!name && gpu_search()->kernels))
        return gpu_kernels(error);
    if (!name && search.is_present)
        *gpu_obstacle = search.obstacle;
    return cpu_kernels(name, error);
}
