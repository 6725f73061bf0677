/* Sampling, log-probs and their gradient. One piece of arithmetic serves all three, which is why a
 * sampled log-prob equals the trained one. */
#pragma once

#include "kernels/cpu/vector.h"

/* The unnormalised probabilities of choices i to i + LANES - 1. */
INLINE Vec exp_logits(const HpPick *pick, const float *logits, size_t i)
{
    return vec_exp((vec_load_scores(logits + i, pick->n - i) - pick->top) *
                   pick->inverse_temperature);
}

static int32_t pick_likeliest(const HpPick *pick, const float *logits)
{
    size_t i = 0;
    while (i + 1 < pick->n && logits[i] < pick->top)
        i++;
    return (int32_t)i;
}

static int32_t pick_sample(const HpPick *pick, const float *logits)
{
    double left = pick->uniform * pick->total;
    for (size_t i = 0; i < pick->n; i += LANES) {
        Vec masses = exp_logits(pick, logits, i);
        for (size_t lane = 0; lane < LANES; lane++) {
            left -= masses[lane];
            if (left < 0)
                return (int32_t)(i + lane);
        }
    }
    /* Rounding left the total a little above the sum of its parts. */
    return pick_likeliest(pick, logits);
}

static void softmax_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpSoftmax *op = data;
    for (HpPick *pick = op->picks + first; pick < op->picks + end; pick++) {
        const float *logits = op->logits + pick->offset;
        pick->top = row_max(logits, pick->n);
        /* Summed in stretches: one long fp32 sum would drop the many small terms. */
        const size_t stretch = 1024;
        double total = 0;
        for (size_t start = 0; start < pick->n; start += stretch) {
            Vec sum = {0};
            for (size_t i = start; i < min_size(start + stretch, pick->n); i += LANES)
                sum += exp_logits(pick, logits, i);
            total += vec_sum(sum);
        }
        pick->total = (float)total;
        if (pick->index == HP_PICK_SAMPLE)
            pick->index = pick_sample(pick, logits);
        else if (pick->index == HP_PICK_LIKELIEST)
            pick->index = pick_likeliest(pick, logits);
        pick->logp =
            (float)((logits[pick->index] - pick->top) * pick->inverse_temperature - log(total));
    }
}

static void softmax(HpDevice *device, const HpSoftmax *op)
{
    hp_cpu_for(device, op->n_picks, op->picks->n, softmax_range, op);
}

static void softmax_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpSoftmax *op = data;
    for (const HpPick *pick = op->picks + first; pick < op->picks + end; pick++) {
        float *logits = op->logits + pick->offset;
        float weight = pick->dlogp * pick->inverse_temperature, share = -weight / pick->total;
        for (size_t i = 0; i < pick->n; i += LANES)
            vec_store_n(logits + i, share * exp_logits(pick, logits, i), pick->n - i);
        logits[pick->index] += weight;
        memset(logits + pick->n, 0, pick->n_padding * sizeof *logits);
    }
}

static void softmax_backward(HpDevice *device, const HpSoftmax *op)
{
    hp_cpu_for(device, op->n_picks, op->picks->n, softmax_backward_range, op);
}
