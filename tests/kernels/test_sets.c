/* Each fast kernel set against the portable one. AVX-512 and NEON also run in emulation. */
#include "kernel_sets/emulated.h"
#include "kernels/check.h"
#include "kernels/cpu/device.h"
#include "kernels/quantised_cases.h"

static void test_matches_portable(gconstpointer kernels)
{
    g_autoptr(GError) error = NULL;
    hp_kernels_check(kernels, 1, &error);
    g_assert_no_error(error);
}

static void add_case(const char *prefix, const HpKernels *kernels)
{
    g_autofree char *path = g_strjoin("/", prefix, kernels->name, NULL);
    g_autofree char *own = g_strconcat(path, "/matches-portable", NULL);
    g_test_add_data_func(own, kernels, test_matches_portable);
    quantised_add_cases(path, kernels);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; hp_kernels_get(i) != &hp_kernels_portable; i++)
        add_case("/kernels/native", hp_kernels_get(i));
    for (size_t i = 0; emulated_kernels_get(i); i++)
        add_case("/kernels/emulated", emulated_kernels_get(i));
    quantised_add_cases("/kernels/native/portable", &hp_kernels_portable);
    return g_test_run();
}
