#include "kernels/check.h"

#include "kernels/cpu/device.h"
#include "kernels/trial.h"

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
                   "%s differs from the portable CPU kernels' by %.2g of its size, where rounding "
                   "explains %.2g",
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

/* Each leaves a remainder after whole tiles of any set. */
enum { N_ROWS = 51, N_OUT = 53, N_IN = 75, RANK = 5 };

static HpMatrix random_weights(Trial *trial, size_t n_out, size_t n_in)
{
    HpMatrix matrix = {take(trial, trial->kernels->matrix_bytes(n_out, n_in)), n_out, n_in, 0};
    trial->kernels->pack(trial->device,
                         &(HpPack){matrix, random_floats(trial, n_out * n_in), 0, n_out});
    return matrix;
}

/* Sets y, and then one more row of it: the last again, computed alone. */
static bool run_linear(const HpKernels *kernels, float *y)
{
    Trial trial = {kernels, kernels->open(1, 0), hp_random_seed(1), NULL};
    if (!trial.device)
        return false;
    HpLinear op = {.n_rows = N_ROWS, .scale = 0.25F};
    op.y = y;
    op.weight = random_weights(&trial, N_OUT, N_IN);
    op.down = random_weights(&trial, RANK, N_IN);
    op.up = random_weights(&trial, N_OUT, RANK);
    op.x = random_floats(&trial, N_ROWS * N_IN);
    op.bias = random_floats(&trial, N_OUT);
    op.low = random_floats(&trial, N_ROWS * RANK);
    kernels->linear(trial.device, &op);
    op.x += (N_ROWS - 1) * N_IN;
    op.y += N_ROWS * N_OUT;
    op.n_rows = 1;
    kernels->linear(trial.device, &op);
    kernels->close(trial.device);
    return true;
}

bool hp_kernels_check_linear(const HpKernels *kernels, GError **error)
{
    enum { N = (N_ROWS + 1) * N_OUT };
    float actual[N] = {0}, expected[N] = {0};
    if (!run_linear(kernels, actual) || !run_linear(&hp_kernels_portable, expected))
        return hp_fail(error, HP_ERROR_LIMIT, "there is too little free memory");
    if (!compare(&(HpTrialResult){"linear", BF16, actual, N},
                 &(HpTrialResult){"linear", BF16, expected, N}, 1, error))
        return false;
    for (size_t i = N - N_OUT; i < N; i++)
        if (actual[i] != actual[i - N_OUT])
            return hp_fail(error, HP_ERROR_NUMERIC, "linear depends on the number of rows");
    return true;
}
