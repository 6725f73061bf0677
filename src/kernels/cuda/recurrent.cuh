/* The convolution and the scan. A block takes the segments in order, unless the grid's y
 * shares them out, which the host asks for where none starts from another's state. */
#pragma once

#include "kernels/cuda/elements.cuh"

/* ---- The convolution: a thread for each channel ---- */

/* A segment's inputs, counted from the first that its starting state holds. */
DEVICE float input_at(const HpConvolution *op, HpSegment segment, size_t i, size_t channel)
{
    size_t n_kept = op->n_taps - 1;
    if (i >= n_kept)
        return op->x[(segment.first_row + i - n_kept) * op->width + channel];
    return segment.from < 0 ? 0 : hp_state_in(&op->states, segment.from)[i * op->width + channel];
}

KERNEL(convolution, HP_MOST_THREADS, HpConvolution op)
{
    for (IN_GRID(channel, op.width)) {
        for (size_t s = blockIdx.y; s < op.states.n_segments; s += gridDim.y) {
            HpSegment segment = op.states.segments[s];
            for (size_t t = 0; t < (size_t)segment.n_rows; t++) {
                float sum = op.bias ? op.bias[channel] : 0;
                for (size_t tap = 0; tap < op.n_taps; tap++)
                    sum += op.weight[channel * op.n_taps + tap] *
                           input_at(&op, segment, t + tap, channel);
                op.y[(segment.first_row + t) * op.width + channel] = sum;
            }
            for (size_t i = 0; segment.to >= 0 && i + 1 < op.n_taps; i++)
                hp_state_in(&op.states, segment.to)[i * op.width + channel] =
                    input_at(&op, segment, segment.n_rows + i, channel);
        }
    }
}

/* The gradient of input i, numbered as for input_at. Adds that input's share to dweight. */
DEVICE float input_gradient(const HpConvolution *op, HpSegment segment, size_t i, size_t channel)
{
    size_t n = (size_t)segment.n_rows;
    float sum = 0, input = input_at(op, segment, i, channel);
    if (i >= n && segment.to_gradient >= 0) {
        float *waiting = hp_state_gradient_in(&op->states, segment.to_gradient);
        sum = waiting[(i - n) * op->width + channel];
        waiting[(i - n) * op->width + channel] = 0;
    }
    for (size_t tap = i < n ? 0 : i - n + 1; tap < op->n_taps && tap <= i; tap++) {
        float dy = op->dy[(segment.first_row + i - tap) * op->width + channel];
        sum += op->weight[channel * op->n_taps + tap] * dy;
        if (op->dweight)
            op->dweight[channel * op->n_taps + tap] += input * dy;
    }
    return sum;
}

KERNEL(convolution_backward, HP_MOST_THREADS, HpConvolution op)
{
    size_t n_kept = op.n_taps - 1;
    for (IN_GRID(channel, op.width)) {
        for (size_t s = op.states.n_segments; s-- > 0;) {
            HpSegment segment = op.states.segments[s];
            for (size_t i = 0; i < n_kept + segment.n_rows; i++) {
                float gradient = input_gradient(&op, segment, i, channel);
                if (i >= n_kept)
                    op.dx[(segment.first_row + i - n_kept) * op.width + channel] = gradient;
                else if (segment.from_gradient >= 0)
                    hp_state_gradient_in(&op.states,
                                         segment.from_gradient)[i * op.width + channel] += gradient;
            }
        }
    }
}

/* ---- The scan: a thread keeps a column or a row of a head's state in its registers. The
 * CPU's version explains the backward pass. ---- */

/* The head of a loop over the first n of those registers. It must unroll whole. */
/* clang-format off */
#define EACH_HELD(i, n) UNROLL for (size_t i = 0; (i) < HP_GPU_STATE_DIM; (i)++) if ((i) < (n))
/* clang-format on */

/* One value head of one row. */
typedef struct {
    size_t gates, keys, values; /* its offsets in the arrays of those widths */
    float rate;                 /* of writing: sigmoid(b), or dt */
    float log_decay, decay;
} ScanToken;

DEVICE ScanToken scan_token(const HpScan *op, size_t row, size_t head)
{
    ScanToken token;
    token.gates = row * op->n_heads + head;
    token.keys = (row * op->n_key_heads + head / (op->n_heads / op->n_key_heads)) * op->key_dim;
    token.values = token.gates * op->value_dim;
    float dt = hp_softplus(op->a[token.gates] + op->dt_bias[head]);
    token.rate = op->b ? sigmoid(op->b[token.gates]) : dt;
    token.log_decay = -expf(op->a_log[head]) * dt;
    token.decay = expf(token.log_decay);
    return token;
}

/* A head's state among `slots`, or NULL for the slot -1. */
DEVICE float *head_in(const HpScan *op, float *slots, int32_t slot, size_t head)
{
    if (slot < 0)
        return NULL;
    return slots + (size_t)slot * op->states.slot_floats + head * op->key_dim * op->value_dim;
}

/* A block for each head, and a thread for each column. */
KERNEL(scan, HP_GPU_STATE_DIM, HpScan op)
{
    size_t head = blockIdx.x, j = threadIdx.x;
    for (size_t s = blockIdx.y; j < op.value_dim && s < op.states.n_segments; s += gridDim.y) {
        HpSegment segment = op.states.segments[s];
        const float *from = head_in(&op, op.states.values, segment.from, head);
        float held[HP_GPU_STATE_DIM] = {0};
        EACH_HELD(i, op.key_dim) held[i] = from ? from[i * op.value_dim + j] : 0;
        for (int32_t t = 0; t < segment.n_rows; t++) {
            ScanToken token = scan_token(&op, (size_t)segment.first_row + t, head);
            float recalled = 0, out = op.b ? 0 : op.skip[head] * op.v[token.values + j];
            EACH_HELD(i, op.b ? op.key_dim : 0) recalled += op.k[token.keys + i] * held[i];
            float delta = token.rate * (op.v[token.values + j] - token.decay * recalled);
            EACH_HELD(i, op.key_dim)
            {
                held[i] = token.decay * held[i] + op.k[token.keys + i] * delta;
                out += op.q[token.keys + i] * held[i];
            }
            op.delta[token.values + j] = delta;
            op.out[token.values + j] = out;
        }
        float *to = head_in(&op, op.states.values, segment.to, head);
        EACH_HELD(i, to ? op.key_dim : 0) to[i * op.value_dim + j] = held[i];
    }
}

/* Runs a column of the state's gradient backwards, for dv and db. */
DEVICE void columns_backward(const HpScan *op, HpSegment segment, size_t head)
{
    size_t j = threadIdx.x, n = j < op->value_dim ? op->key_dim : 0;
    const float *waiting = head_in(op, op->states.gradients, segment.to_gradient, head);
    float held[HP_GPU_STATE_DIM] = {0};
    EACH_HELD(i, waiting ? n : 0) held[i] = waiting[i * op->value_dim + j];
    for (int32_t t = segment.n_rows; t-- > 0;) {
        ScanToken token = scan_token(op, (size_t)segment.first_row + t, head);
        float ddelta = 0, dout = n ? op->dout[token.values + j] : 0;
        EACH_HELD(i, n)
        {
            held[i] += op->q[token.keys + i] * dout;
            ddelta += op->k[token.keys + i] * held[i];
        }
        float dv = token.rate * ddelta, recall = op->b ? dv : 0;
        EACH_HELD(i, n) held[i] = token.decay * (held[i] - op->k[token.keys + i] * recall);
        float along = block_sum(n ? ddelta * (op->b ? op->delta : op->v)[token.values + j] : 0);
        if (n)
            op->dv[token.values + j] = op->b ? dv : dv + op->skip[head] * dout;
        if (j == 0)
            op->db[token.gates] = op->b ? (1 - token.rate) * along : along;
    }
}

/* Runs a row of the state's gradient backwards, for dk, and passes it on. Returns its product with
 * that row of the starting state. */
DEVICE float row_backward(const HpScan *op, HpSegment segment, size_t head)
{
    size_t i = threadIdx.x, n = op->value_dim;
    float *waiting = head_in(op, op->states.gradients, segment.to_gradient, head);
    float held[HP_GPU_STATE_DIM] = {0}, product = 0;
    EACH_HELD(j, waiting ? n : 0)
    {
        held[j] = waiting[i * n + j];
        waiting[i * n + j] = 0;
    }
    for (int32_t t = segment.n_rows; t-- > 0;) {
        ScanToken token = scan_token(op, (size_t)segment.first_row + t, head);
        float q = op->q[token.keys + i], k = op->k[token.keys + i], dk = 0;
        EACH_HELD(j, n)
        {
            held[j] += q * op->dout[token.values + j];
            dk += held[j] * op->delta[token.values + j];
            held[j] = token.decay * (op->b ? held[j] - k * op->dv[token.values + j] : held[j]);
        }
        op->dk[token.keys + i] += dk;
    }
    const float *from = head_in(op, op->states.values, segment.from, head);
    float *passed = head_in(op, op->states.gradients, segment.from_gradient, head);
    EACH_HELD(j, from ? n : 0)
    {
        product += held[j] * from[i * n + j];
        passed[i * n + j] += held[j];
    }
    return product;
}

/* Runs a row of the state forwards again, for dq and the rest of dk. */
DEVICE void row_again(const HpScan *op, HpSegment segment, size_t head)
{
    size_t i = threadIdx.x, n = op->value_dim;
    const float *from = head_in(op, op->states.values, segment.from, head);
    float held[HP_GPU_STATE_DIM] = {0};
    EACH_HELD(j, from ? n : 0) held[j] = from[i * n + j];
    for (int32_t t = 0; t < segment.n_rows; t++) {
        ScanToken token = scan_token(op, (size_t)segment.first_row + t, head);
        float k = op->k[token.keys + i], dq = 0, dk = 0;
        EACH_HELD(j, n)
        {
            held[j] *= token.decay;
            dk -= held[j] * op->dv[token.values + j];
            held[j] += k * op->delta[token.values + j];
            dq += held[j] * op->dout[token.values + j];
        }
        op->dq[token.keys + i] += dq;
        if (op->b)
            op->dk[token.keys + i] += dk;
    }
}

/* `dlog_decay` is that of the segment's first token. */
DEVICE void decays_backward(const HpScan *op, HpSegment segment, size_t head, double dlog_decay)
{
    for (int32_t t = 0; t < segment.n_rows; t++) {
        ScanToken token = scan_token(op, (size_t)segment.first_row + t, head);
        size_t at = token.values + threadIdx.x;
        bool is_column = threadIdx.x < op->value_dim;
        float dskip = op->b ? 0 : block_sum(is_column ? op->dout[at] * op->v[at] : 0);
        if (threadIdx.x == 0) {
            float ddt =
                (float)dlog_decay * -expf(op->a_log[head]) + (op->b ? 0 : op->db[token.gates]);
            op->da[token.gates] = ddt * sigmoid(op->a[token.gates] + op->dt_bias[head]);
        }
        if (threadIdx.x == 0 && op->da_log) {
            op->da_log[head] += (float)dlog_decay * token.log_decay;
            op->ddt_bias[head] += op->da[token.gates];
            if (!op->b)
                op->dskip[head] += dskip;
        }
        dlog_decay +=
            block_sum(is_column ? op->dv[at] * op->v[at] - op->dout[at] * op->out[at] : 0);
    }
}

/* A block for each key head. dq and dk start as zeros. */
KERNEL(scan_backward, HP_GPU_STATE_DIM, HpScan op)
{
    size_t group = op.n_heads / op.n_key_heads;
    for (size_t head = blockIdx.x * group; head < (blockIdx.x + 1) * group; head++) {
        for (size_t s = op.states.n_segments; s-- > 0;) {
            HpSegment segment = op.states.segments[s];
            columns_backward(&op, segment, head);
            __syncthreads();
            float product = 0;
            if (threadIdx.x < op.key_dim) {
                product = row_backward(&op, segment, head);
                row_again(&op, segment, head);
            }
            decays_backward(&op, segment, head, block_sum(product));
            __syncthreads();
        }
    }
}
