/* Each call copies its arrays to the GPU, runs there, and copies them back. */
#include "gpu/borrowed.h"

#include "engine/state.h"

enum { MOST_FLOATS = 1 << 20, MOST_ARRAYS = 24 };

static struct {
    const HpKernels *cpu, *gpu;
    HpKernels mixed;
    HpDevice *device;
    float *memory;
    size_t n_calls;

    /* Of the call in progress, end to end in `memory`. */
    struct {
        float *on_host;
        size_t offset, n;
    } arrays[MOST_ARRAYS];
    size_t n_arrays, n_floats;
} loan;

/* An array that is given twice is one on the GPU too. */
static float *send(const float *values, size_t n)
{
    if (!values)
        return NULL;
    for (size_t i = 0; i < loan.n_arrays; i++)
        if (loan.arrays[i].on_host == values)
            return loan.memory + loan.arrays[i].offset;
    g_assert_true(loan.n_arrays < MOST_ARRAYS && loan.n_floats + n < MOST_FLOATS);
    float *on_gpu = loan.memory + loan.n_floats;
    loan.gpu->upload(loan.device, on_gpu, values, n);
    loan.arrays[loan.n_arrays].on_host = (float *)values;
    loan.arrays[loan.n_arrays].offset = loan.n_floats;
    loan.arrays[loan.n_arrays++].n = n;
    loan.n_floats += n;
    return on_gpu;
}

static void fetch_all(void)
{
    for (size_t i = 0; i < loan.n_arrays; i++)
        loan.gpu->download(loan.device, loan.arrays[i].on_host, loan.memory + loan.arrays[i].offset,
                           loan.arrays[i].n);
    loan.n_arrays = loan.n_floats = 0;
    loan.n_calls++;
}

/* Up to the last slot that is used, of which the operation has n_floats. */
static void send_states(HpStates *states, size_t n_floats)
{
    int32_t last = 0, last_gradient = 0;
    for (const HpSegment *s = states->segments; s < states->segments + states->n_segments; s++) {
        last = MAX(last, MAX(s->from, s->to));
        last_gradient = MAX(last_gradient, MAX(s->from_gradient, s->to_gradient));
    }
    states->values = send(states->values, last * states->slot_floats + n_floats);
    states->gradients = send(states->gradients, last_gradient * states->slot_floats + n_floats);
}

#define SEND(field, n) op.field = send(op.field, n)

static void convolve(G_GNUC_UNUSED HpDevice *device, const HpConvolution *on_host)
{
    HpConvolution op = *on_host;
    size_t n = op.n_rows * op.width, n_weights = op.width * op.n_taps;
    send_states(&op.states, n_weights - op.width);
    SEND(x, n), SEND(y, n), SEND(dy, n), SEND(dx, n);
    SEND(weight, n_weights), SEND(dweight, n_weights), SEND(bias, op.width);
    (op.dy ? loan.gpu->convolution_backward : loan.gpu->convolution)(loan.device, &op);
    fetch_all();
}

static void scan(G_GNUC_UNUSED HpDevice *device, const HpScan *on_host)
{
    HpScan op = *on_host;
    size_t n_heads = op.n_heads, n_gates = op.n_rows * n_heads, n_values = n_gates * op.value_dim;
    size_t n_keys = op.n_rows * op.n_key_heads * op.key_dim;
    send_states(&op.states, n_heads * op.key_dim * op.value_dim);
    SEND(q, n_keys), SEND(k, n_keys), SEND(dq, n_keys), SEND(dk, n_keys);
    SEND(v, n_values), SEND(delta, n_values), SEND(out, n_values);
    SEND(dv, n_values), SEND(dout, n_values);
    SEND(a, n_gates), SEND(b, n_gates), SEND(da, n_gates), SEND(db, n_gates);
    SEND(a_log, n_heads), SEND(dt_bias, n_heads), SEND(skip, n_heads);
    SEND(da_log, n_heads), SEND(ddt_bias, n_heads), SEND(dskip, n_heads);
    (op.dout ? loan.gpu->scan_backward : loan.gpu->scan)(loan.device, &op);
    fetch_all();
}

void borrowed_begin(HpEngine *engine, const HpKernels *gpu)
{
    loan.cpu = engine->kernels;
    loan.gpu = gpu;
    loan.device = gpu->open(1, 1);
    loan.memory = gpu->alloc(loan.device, MOST_FLOATS * sizeof(float));
    loan.n_calls = 0;
    loan.mixed = *loan.cpu;
    loan.mixed.convolution = loan.mixed.convolution_backward = convolve;
    loan.mixed.scan = loan.mixed.scan_backward = scan;
    engine->kernels = &loan.mixed;
}

size_t borrowed_end(HpEngine *engine)
{
    engine->kernels = loan.cpu;
    loan.gpu->close(loan.device);
    return loan.n_calls;
}
