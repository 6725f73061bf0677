/* The causal convolution. Channels are independent, so a task takes LANES of them through every
 * segment. */
#pragma once

#include "kernels/cpu/vector.h"

typedef struct {
    const HpConvolution *op;
    size_t first, n; /* n counts up to the end of a row, as vec_load_n wants */
    Vec taps[HP_MAX_TAPS];
} Channels;

static Channels channels_at(const HpConvolution *op, size_t task)
{
    Channels channels = {op, task * LANES, op->width - task * LANES, {{0}}};
    for (size_t lane = 0; lane < min_size(channels.n, LANES); lane++)
        for (size_t tap = 0; tap < op->n_taps; tap++)
            channels.taps[tap][lane] = op->weight[(channels.first + lane) * op->n_taps + tap];
    return channels;
}

INLINE Vec load_channels(const Channels *channels, const float *rows, size_t row)
{
    return vec_load_n(rows + row * channels->op->width + channels->first, channels->n);
}

INLINE void store_channels(const Channels *channels, float *rows, size_t row, Vec v)
{
    vec_store_n(rows + row * channels->op->width + channels->first, v, channels->n);
}

/* A segment's inputs, counted from the first that its starting state holds. */
INLINE Vec input_at(const Channels *channels, const HpSegment *segment, size_t i)
{
    const HpConvolution *op = channels->op;
    size_t n_kept = op->n_taps - 1;
    if (i >= n_kept)
        return load_channels(channels, op->x, (size_t)segment->first_row + i - n_kept);
    if (segment->from < 0)
        return (Vec){0};
    return load_channels(channels, hp_state_in(&op->states, segment->from), i);
}

static void convolve_segment(const Channels *channels, const HpSegment *segment)
{
    const HpConvolution *op = channels->op;
    Vec bias = op->bias ? load_channels(channels, op->bias, 0) : (Vec){0};
    size_t n = (size_t)segment->n_rows;
    for (size_t t = 0; t < n; t++) {
        Vec sum = bias;
        for (size_t tap = 0; tap < op->n_taps; tap++)
            sum = vec_fma(channels->taps[tap], input_at(channels, segment, t + tap), sum);
        store_channels(channels, op->y, (size_t)segment->first_row + t, sum);
    }
    for (size_t i = 0; segment->to >= 0 && i + 1 < op->n_taps; i++)
        store_channels(channels, hp_state_in(&op->states, segment->to), i,
                       input_at(channels, segment, n + i));
}

static void convolution_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpConvolution *op = data;
    for (size_t task = first; task < end; task++) {
        Channels channels = channels_at(op, task);
        for (size_t i = 0; i < op->states.n_segments; i++)
            convolve_segment(&channels, &op->states.segments[i]);
    }
}

static void convolution(HpDevice *device, const HpConvolution *op)
{
    hp_cpu_for(device, divide_up(op->width, LANES), op->n_rows * op->n_taps * LANES,
               convolution_range, op);
}

/* The gradient of input i, numbered as for input_at. */
INLINE Vec input_gradient(const Channels *channels, const HpSegment *segment, size_t i)
{
    const HpConvolution *op = channels->op;
    size_t n = (size_t)segment->n_rows;
    Vec sum = {0};
    if (i >= n && segment->to_gradient >= 0) {
        float *waiting = hp_state_gradient_in(&op->states, segment->to_gradient);
        sum = load_channels(channels, waiting, i - n);
        store_channels(channels, waiting, i - n, (Vec){0});
    }
    for (size_t tap = i < n ? 0 : i - n + 1; tap < min_size(op->n_taps, i + 1); tap++)
        sum = vec_fma(channels->taps[tap],
                      load_channels(channels, op->dy, (size_t)segment->first_row + i - tap), sum);
    return sum;
}

static void convolve_segment_backward(const Channels *channels, const HpSegment *segment)
{
    const HpConvolution *op = channels->op;
    size_t n_kept = op->n_taps - 1;
    for (size_t i = 0; i < n_kept + (size_t)segment->n_rows; i++) {
        Vec gradient = input_gradient(channels, segment, i);
        if (i >= n_kept) {
            store_channels(channels, op->dx, (size_t)segment->first_row + i - n_kept, gradient);
        } else if (segment->from_gradient >= 0) {
            float *waiting = hp_state_gradient_in(&op->states, segment->from_gradient);
            store_channels(channels, waiting, i, load_channels(channels, waiting, i) + gradient);
        }
    }
}

static void add_tap_gradients(const Channels *channels, const HpSegment *segment)
{
    const HpConvolution *op = channels->op;
    for (size_t tap = 0; tap < op->n_taps; tap++) {
        Vec sum = {0};
        for (size_t t = 0; t < (size_t)segment->n_rows; t++)
            sum = vec_fma(load_channels(channels, op->dy, (size_t)segment->first_row + t),
                          input_at(channels, segment, t + tap), sum);
        for (size_t lane = 0; lane < min_size(channels->n, LANES); lane++)
            op->dweight[(channels->first + lane) * op->n_taps + tap] += sum[lane];
    }
}

static void convolution_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpConvolution *op = data;
    for (size_t task = first; task < end; task++) {
        Channels channels = channels_at(op, task);
        for (size_t i = op->states.n_segments; i-- > 0;) {
            convolve_segment_backward(&channels, &op->states.segments[i]);
            if (op->dweight)
                add_tap_gradients(&channels, &op->states.segments[i]);
        }
    }
}

static void convolution_backward(HpDevice *device, const HpConvolution *op)
{
    hp_cpu_for(device, divide_up(op->width, LANES), op->n_rows * op->n_taps * LANES,
               convolution_backward_range, op);
}
