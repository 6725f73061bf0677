#include "kernels/check.h"

#include "kernels/cpu/device.h"
#include "kernels/test_cases.h"

#include <math.h>

static bool compare(const HpTrialResult *actual, const HpTrialResult *expected, double slack,
                    GError **error)
{
    double squared_error = 0, squared_size = 0;
    for (size_t i = 0; i < expected->n; i++) {
        double truth = expected->values[i], gap = actual->values[i] - truth;
        squared_error += gap * gap;
        squared_size += truth * truth;
    }
    double allowed = slack * expected->tolerance;
    if (sqrt(squared_error) <= allowed * sqrt(squared_size))
        return true;
    if (!isfinite(squared_error))
        return hp_fail(error, HP_ERROR_NUMERIC, "%s gives values that are not finite",
                       expected->operation);
    return hp_fail(error, HP_ERROR_NUMERIC,
                   "%s differs from the CPU's by %.2g of its size, where rounding explains %.2g",
                   expected->operation, sqrt(squared_error / squared_size), allowed);
}

bool hp_kernels_check(const HpKernels *kernels, double slack, GError **error)
{
    for (size_t trial = 0; trial < hp_n_trials; trial++) {
        g_autoptr(GArray) actual = hp_trial_run(kernels, trial);
        g_autoptr(GArray) expected = hp_trial_run(&hp_kernels_portable, trial);
        if (!actual || !expected)
            return hp_fail(error, HP_ERROR_LIMIT,
                           "there is too little free memory: it takes %d MiB, and a model more",
                           HP_TRIAL_BYTES >> 20);
        for (size_t i = 0; i < expected->len; i++)
            if (!compare(&g_array_index(actual, HpTrialResult, i),
                         &g_array_index(expected, HpTrialResult, i), slack, error))
                return false;
    }
    return true;
}
