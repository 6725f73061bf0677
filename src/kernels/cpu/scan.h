/* DeltaNet's and Mamba-2's recurrence, token by token, so that a token's result doesn't depend on
 * where its sequence was cut. A head's state has a row for each key feature. Its columns are
 * independent, and are taken a strip at a time, which stays in the first-level cache.
 *
 * The backward pass keeps no states. It runs the state's gradient backwards, and then the state
 * forwards again. The gradient of a token's log decay is e = <dS, S> for the state before it, and
 * from one token to the next e grows by dv . v - dout . out. */
#pragma once

#include "kernels/cpu/vector.h"

enum { STRIP_VECTORS = 4, STRIP = STRIP_VECTORS * LANES };
_Static_assert(sizeof(float) * HP_MAX_STATE_DIM * (HP_MAX_STATE_DIM + STRIP) <= HP_SCRATCH_BYTES,
               "a head's state fits the scratch");

/* One value head of one row. */
typedef struct {
    size_t gates, keys, values; /* its offsets in the arrays of those widths */
    float rate;                 /* of writing: sigmoid(b), or dt */
    float log_decay, decay;
} ScanToken;

static ScanToken scan_token(const HpScan *op, size_t row, size_t head)
{
    size_t gates = row * op->n_heads + head, key_head = head / (op->n_heads / op->n_key_heads);
    float dt = hp_softplus(op->a[gates] + op->dt_bias[head]),
          log_decay = -expf(op->a_log[head]) * dt;
    return (ScanToken){.gates = gates,
                       .keys = (row * op->n_key_heads + key_head) * op->key_dim,
                       .values = gates * op->value_dim,
                       .rate = op->b ? 1 / (1 + expf(-op->b[gates])) : dt,
                       .log_decay = log_decay,
                       /* vec_exp gives 0 in place of slow denormals. */
                       .decay = vec_exp(vec_splat(log_decay))[0]};
}

/* Columns of one head's state or its gradient, in the scratch, padded with zeros. */
typedef struct {
    const HpScan *op;
    size_t head, column;
    Vec (*rows)[STRIP_VECTORS];
} Strip;

INLINE size_t strip_lanes(const Strip *strip, size_t v)
{
    return strip->op->value_dim - min_size(strip->op->value_dim, strip->column + v * LANES);
}

/* `values` has value_dim floats. */
INLINE void load_strip_row(const Strip *strip, Vec *to, const float *values)
{
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++) {
        size_t n = strip_lanes(strip, v);
        to[v] = n ? vec_load_n(values + strip->column + v * LANES, n) : (Vec){0};
    }
}

INLINE void store_strip_row(const Strip *strip, float *values, const Vec *from)
{
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        if (strip_lanes(strip, v))
            vec_store_n(values + strip->column + v * LANES, from[v], strip_lanes(strip, v));
}

/* Where row i of the strip's head lies in a slot. */
static size_t state_row(const Strip *strip, size_t i)
{
    return (strip->head * strip->op->key_dim + i) * strip->op->value_dim;
}

/* NULL stands for zeros. */
static void load_strip(const Strip *strip, const float *slot)
{
    if (!slot)
        memset(strip->rows, 0, strip->op->key_dim * sizeof *strip->rows);
    for (size_t i = 0; slot && i < strip->op->key_dim; i++)
        load_strip_row(strip, strip->rows[i], slot + state_row(strip, i));
}

static const float *starting_state(const HpScan *op, const HpSegment *segment)
{
    return segment->from < 0 ? NULL : hp_state_in(&op->states, segment->from);
}

static void scan_step(const Strip *strip, ScanToken token)
{
    const HpScan *op = strip->op;
    const float *q = op->q + token.keys, *k = op->k + token.keys;
    Vec(*rows)[STRIP_VECTORS] = strip->rows;
    Vec recalled[STRIP_VECTORS] = {{0}}, out[STRIP_VECTORS], delta[STRIP_VECTORS];
    size_t n = op->key_dim;
    for (size_t i = 0, n_recalled = op->b ? n : 0; i < n_recalled; i++) {
        UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            recalled[v] = vec_fma(vec_splat(k[i]), rows[i][v], recalled[v]);
    }
    load_strip_row(strip, delta, op->v + token.values);
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++) {
        out[v] = op->b ? (Vec){0} : op->skip[strip->head] * delta[v];
        delta[v] = token.rate * (delta[v] - token.decay * recalled[v]);
    }
    for (size_t i = 0; i < n; i++) {
        Vec key = vec_splat(k[i]), query = vec_splat(q[i]);
        UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            Vec state = vec_fma(key, delta[v], token.decay * rows[i][v]);
            rows[i][v] = state;
            out[v] = vec_fma(query, state, out[v]);
        }
    }
    store_strip_row(strip, op->delta + token.values, delta);
    store_strip_row(strip, op->out + token.values, out);
}

/* Takes n neighbouring strips of a head through a segment. Their states are read and written
 * together, row by row, since a decoded token costs little else, and one strip's short pieces of
 * rows come slowly from memory. */
static void scan_strips(const Strip *strips, size_t n, const HpSegment *segment)
{
    const HpScan *op = strips->op;
    const float *from = starting_state(op, segment);
    for (size_t j = 0; !from && j < n; j++)
        load_strip(&strips[j], NULL);
    for (size_t i = 0; from && i < op->key_dim; i++)
        for (size_t j = 0; j < n; j++)
            load_strip_row(&strips[j], strips[j].rows[i], from + state_row(strips, i));

    for (size_t j = 0; j < n; j++)
        for (int32_t t = 0; t < segment->n_rows; t++)
            scan_step(&strips[j], scan_token(op, (size_t)segment->first_row + t, strips->head));

    for (size_t i = 0; segment->to >= 0 && i < op->key_dim; i++) {
        float *row = hp_state_in(&op->states, segment->to) + state_row(strips, i);
        for (size_t j = 0; j < n; j++)
            store_strip_row(&strips[j], row, strips[j].rows[i]);
    }
}

/* An item is a strip of a value head. */
static void scan_range(const void *data, size_t first, size_t end, void *scratch)
{
    const HpScan *op = data;
    size_t n_strips = divide_up(op->value_dim, STRIP);
    Vec(*rows)[STRIP_VECTORS] = scratch;
    for (size_t s = 0; s < op->states.n_segments; s++) {
        for (size_t item = first; item < end;) {
            Strip strips[HP_MAX_STATE_DIM / STRIP];
            size_t n = 0;
            do {
                strips[n] =
                    (Strip){op, item / n_strips, item % n_strips * STRIP, rows + n * op->key_dim};
                n++;
            } while (++item < end && item % n_strips != 0);
            scan_strips(strips, n, &op->states.segments[s]);
        }
    }
}

static void scan(HpDevice *device, const HpScan *op)
{
    hp_cpu_for(device, op->n_heads * divide_up(op->value_dim, STRIP),
               op->n_rows * op->key_dim * STRIP, scan_range, op);
}

/* ---- Backward ---- */

INLINE float strip_dot(const Vec *a, const Vec *b)
{
    Vec sum = a[0] * b[0];
    UNROLL
    for (size_t v = 1; v < STRIP_VECTORS; v++)
        sum = vec_fma(a[v], b[v], sum);
    return vec_sum(sum);
}

/* Takes the strip from the gradient of the state after the token to that of the one before. Sets
 * dv, and adds to db and to what the key's gradient owes to writing the state. */
static void scan_step_backward(const Strip *strip, ScanToken token)
{
    const HpScan *op = strip->op;
    const float *q = op->q + token.keys, *k = op->k + token.keys;
    float *dk = op->dk + token.keys;
    Vec(*rows)[STRIP_VECTORS] = strip->rows;
    Vec dout[STRIP_VECTORS], delta[STRIP_VECTORS], dv[STRIP_VECTORS] = {{0}};
    load_strip_row(strip, dout, op->dout + token.values);
    load_strip_row(strip, delta, op->delta + token.values);
    size_t n = op->key_dim;
    for (size_t i = 0; i < n; i++) {
        Vec key = vec_splat(k[i]), query = vec_splat(q[i]);
        UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            rows[i][v] = vec_fma(query, dout[v], rows[i][v]);
            dv[v] = vec_fma(key, rows[i][v], dv[v]);
        }
    }
    Vec recall[STRIP_VECTORS], values[STRIP_VECTORS];
    load_strip_row(strip, values, op->v + token.values);
    op->db[token.gates] += op->b ? (1 - token.rate) * strip_dot(dv, delta) : strip_dot(dv, values);
    UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++) {
        dv[v] *= token.rate;
        recall[v] = op->b ? dv[v] : (Vec){0};
        if (!op->b)
            dv[v] += op->skip[strip->head] * dout[v];
    }
    store_strip_row(strip, op->dv + token.values, dv);
    for (size_t i = 0; i < n; i++) {
        Vec key = vec_splat(-k[i]);
        dk[i] += strip_dot(rows[i], delta);
        UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            rows[i][v] = token.decay * vec_fma(key, recall[v], rows[i][v]);
    }
}

/* Repeats the token's step, and adds to the gradients of what read the state. */
static void scan_step_again(const Strip *strip, ScanToken token)
{
    const HpScan *op = strip->op;
    const float *k = op->k + token.keys;
    float *dq = op->dq + token.keys, *dk = op->dk + token.keys;
    Vec dout[STRIP_VECTORS], delta[STRIP_VECTORS], dv[STRIP_VECTORS];
    load_strip_row(strip, dout, op->dout + token.values);
    load_strip_row(strip, delta, op->delta + token.values);
    load_strip_row(strip, dv, op->dv + token.values);
    for (size_t i = 0, n = op->key_dim; i < n; i++) {
        Vec key = vec_splat(k[i]), state[STRIP_VECTORS];
        UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            state[v] = token.decay * strip->rows[i][v];
        if (op->b)
            dk[i] -= strip_dot(state, dv);
        UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            strip->rows[i][v] = state[v] = vec_fma(key, delta[v], state[v]);
        dq[i] += strip_dot(state, dout);
    }
}

/* Adds the strip, a gradient, to that of the segment's starting state. Returns their product. */
static double pass_gradient_on(const Strip *strip, const HpSegment *segment)
{
    const HpScan *op = strip->op;
    double product = 0;
    for (size_t i = 0; segment->from >= 0 && i < op->key_dim; i++) {
        Vec row[STRIP_VECTORS];
        load_strip_row(strip, row, starting_state(op, segment) + state_row(strip, i));
        product += strip_dot(row, strip->rows[i]);
        float *waiting =
            hp_state_gradient_in(&op->states, segment->from_gradient) + state_row(strip, i);
        load_strip_row(strip, row, waiting);
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            row[v] += strip->rows[i][v];
        store_strip_row(strip, waiting, row);
    }
    return product;
}

/* `dlog_decay` is that of the segment's first token. */
static void decays_backward(const HpScan *op, const HpSegment *segment, size_t head,
                            double dlog_decay)
{
    for (int32_t t = 0; t < segment->n_rows; t++) {
        ScanToken token = scan_token(op, (size_t)segment->first_row + t, head);
        float slope = 1 / (1 + expf(-op->a[token.gates] - op->dt_bias[head]));
        float ddt = (float)dlog_decay * -expf(op->a_log[head]) + (op->b ? 0 : op->db[token.gates]);
        op->da[token.gates] = ddt * slope;
        if (op->da_log) {
            op->da_log[head] += (float)dlog_decay * token.log_decay;
            op->ddt_bias[head] += op->da[token.gates];
        }
        if (op->da_log && !op->b)
            op->dskip[head] +=
                row_dot(op->dout + token.values, op->v + token.values, op->value_dim);
        dlog_decay += row_dot(op->dv + token.values, op->v + token.values, op->value_dim);
        dlog_decay -= row_dot(op->dout + token.values, op->out + token.values, op->value_dim);
    }
}

static void scan_segment_backward(Strip strip, const HpSegment *segment)
{
    const HpScan *op = strip.op;
    size_t first = (size_t)segment->first_row, end = first + (size_t)segment->n_rows;
    float *waiting =
        segment->to_gradient < 0 ? NULL : hp_state_gradient_in(&op->states, segment->to_gradient);
    double dlog_decay = 0;
    for (; strip.column < op->value_dim; strip.column += STRIP) {
        load_strip(&strip, waiting);
        for (size_t row = end; row-- > first;)
            scan_step_backward(&strip, scan_token(op, row, strip.head));
        dlog_decay += pass_gradient_on(&strip, segment);
        load_strip(&strip, starting_state(op, segment));
        for (size_t row = first; row < end; row++)
            scan_step_again(&strip, scan_token(op, row, strip.head));
    }
    if (waiting)
        memset(waiting + state_row(&strip, 0), 0, op->key_dim * op->value_dim * sizeof *waiting);
    decays_backward(op, segment, strip.head, dlog_decay);
}

/* A thread takes whole key heads, so that no two add to the same gradient. */
static void scan_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    const HpScan *op = data;
    size_t group = op->n_heads / op->n_key_heads;
    for (size_t head = first * group; head < end * group; head++)
        for (size_t s = op->states.n_segments; s-- > 0;)
            scan_segment_backward((Strip){op, head, 0, scratch}, &op->states.segments[s]);
}

static void scan_backward(HpDevice *device, const HpScan *op)
{
    size_t key_bytes = op->n_rows * op->n_key_heads * op->key_dim * sizeof(float);
    memset(op->dq, 0, key_bytes);
    memset(op->dk, 0, key_bytes);
    memset(op->db, 0, op->n_rows * op->n_heads * sizeof(float));
    hp_cpu_for(device, op->n_key_heads, HP_COSTLY, scan_backward_range, op);
}
