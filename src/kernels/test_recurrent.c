/* The trials of the convolution and the scan. */
#include "kernels/trial.h"

enum { N_ROWS = 14, N_SLOTS = 4 };

/* A trunk from a cached state, which forks into a twig shorter than a convolution and a longer
 * branch; and a sequence from its start. The last two don't depend on each other. */
static const HpSegment segments[] = {
    {0, 5, 2, 0, 1, 3},
    {5, 1, 0, 3, 3, 0},
    {6, 4, 0, -1, 3, -1},
    {10, 4, -1, 1, -1, 2},
};

static HpStates random_states(Trial *trial, size_t n_floats)
{
    HpStates states = {NULL, NULL, n_floats + 3, segments, G_N_ELEMENTS(segments)};
    states.values = random_floats(trial, N_SLOTS * states.slot_floats);
    states.gradients = random_floats(trial, N_SLOTS * states.slot_floats);
    return states;
}

static void keep_only_independent(HpStates *states)
{
    states->segments += 2;
    states->n_segments -= 2;
}

static void try_convolution(Trial *trial, size_t width, size_t n_taps)
{
    size_t n = N_ROWS * width;
    HpConvolution op = {.n_rows = N_ROWS, .width = width, .n_taps = n_taps};
    op.states = random_states(trial, (n_taps - 1) * width);
    op.x = random_floats(trial, n);
    op.weight = random_floats(trial, width * n_taps);
    op.bias = n_taps == 3 ? random_floats(trial, width) : NULL;
    op.y = random_floats(trial, n);
    op.dy = random_floats(trial, n);
    op.dx = random_floats(trial, n);
    op.dweight = random_floats(trial, width * n_taps);
    trial->kernels->convolution(trial->device, &op);
    keep(trial, "convolution", FP32, op.y, n);
    keep(trial, "convolution", FP32, op.states.values, N_SLOTS * op.states.slot_floats);
    trial->kernels->convolution_backward(trial->device, &op);
    keep(trial, "convolution_backward", FP32, op.dx, n);
    keep(trial, "convolution_backward", FP32, op.dweight, width * n_taps);
    keep(trial, "convolution_backward", FP32, op.states.gradients, N_SLOTS * op.states.slot_floats);
    keep_only_independent(&op.states);
    op.x = op.dy;
    trial->kernels->convolution(trial->device, &op);
    keep(trial, "convolution", FP32, op.y, n);
}

/* Keys of about unit length, as in a model, where longer ones would make the state grow. */
static const float *random_keys(Trial *trial, size_t n, size_t dim)
{
    float *keys = random_floats(trial, n);
    trial->kernels->columns(trial->device,
                            &(HpColumns){keys, keys, NULL, 1, n, n, n, 1 / sqrt((double)dim)});
    return keys;
}

static void try_scan(Trial *trial, HpScan op, bool is_mamba)
{
    size_t n_gates = N_ROWS * op.n_heads, n_values = n_gates * op.value_dim;
    size_t n_keys = N_ROWS * op.n_key_heads * op.key_dim;
    op.n_rows = N_ROWS;
    op.states = random_states(trial, op.n_heads * op.key_dim * op.value_dim);
    op.q = random_keys(trial, n_keys, op.key_dim);
    op.k = random_keys(trial, n_keys, op.key_dim);
    op.v = random_floats(trial, n_values);
    op.dout = random_floats(trial, n_values);
    op.a = random_floats(trial, n_gates);
    op.b = is_mamba ? NULL : random_floats(trial, n_gates);
    op.skip = random_floats(trial, op.n_heads);
    op.a_log = random_floats(trial, op.n_heads);
    op.dt_bias = random_floats(trial, op.n_heads);
    const struct {
        float **floats;
        size_t n;
    } outputs[] = {{&op.out, n_values},    {&op.delta, n_values},    {&op.dq, n_keys},
                   {&op.dk, n_keys},       {&op.dv, n_values},       {&op.da, n_gates},
                   {&op.db, n_gates},      {&op.da_log, op.n_heads}, {&op.ddt_bias, op.n_heads},
                   {&op.dskip, op.n_heads}};
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
        *outputs[i].floats = random_floats(trial, outputs[i].n);
    trial->kernels->scan(trial->device, &op);
    keep(trial, "scan", FP32, op.states.values, N_SLOTS * op.states.slot_floats);
    trial->kernels->scan_backward(trial->device, &op);
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
        keep(trial, i < 2 ? "scan" : "scan_backward", FP32, *outputs[i].floats, outputs[i].n);
    keep(trial, "scan_backward", FP32, op.states.gradients, N_SLOTS * op.states.slot_floats);
    keep_only_independent(&op.states);
    op.v = op.dout;
    trial->kernels->scan(trial->device, &op);
    keep(trial, "scan", FP32, op.out, n_values);
}

void hp_try_recurrent(Trial *trial)
{
    try_convolution(trial, 37, 4);
    try_convolution(trial, 300, 3);
    HpScan narrow = {.n_heads = 6, .n_key_heads = 2, .key_dim = 7, .value_dim = 21};
    HpScan wide = {.n_heads = 2, .n_key_heads = 2, .key_dim = HP_GPU_STATE_DIM, .value_dim = 70};
    try_scan(trial, narrow, false);
    try_scan(trial, narrow, true);
    try_scan(trial, wide, false);
}
