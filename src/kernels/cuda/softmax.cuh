/* Sampling, log-probs and their gradient, with a block of at least two warps for each pick. */
#pragma once

#include "kernels/cuda/warp.cuh"

DEVICE float mass_of(const HpPick *pick, float logit)
{
    return expf((logit - pick->top) * pick->inverse_temperature);
}

/* Logits from `start` to `end`. */
typedef struct {
    size_t start, end;
} Stretch;

DEVICE Stretch warp_part(Stretch whole, unsigned warp)
{
    size_t n = whole.end - whole.start, n_warps = blockDim.x / HP_WARP;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero) */
    Stretch part = {whole.start + n * warp / n_warps, whole.start + n * (warp + 1) / n_warps};
    return part;
}

/* Every thread gives its warp's value. */
DEVICE void publish(float *of_warps, float value)
{
    __syncthreads(); /* the last values are done with */
    if (threadIdx.x % HP_WARP == 0)
        of_warps[threadIdx.x / HP_WARP] = value;
    __syncthreads();
}

DEVICE float highest_logit(const float *logits, size_t n, float *of_warps)
{
    float top = -INFINITY;
    for (IN_BLOCK(i, n))
        top = fmaxf(top, logits[i]);
    UNROLL
    for (int mask = HP_WARP / 2; mask > 0; mask /= 2)
        top = fmaxf(top, of_other_lane(top, mask));
    publish(of_warps, top);
    for (unsigned warp = 0; warp < blockDim.x / HP_WARP; warp++)
        top = fmaxf(top, of_warps[warp]);
    return top;
}

/* Each warp weighs its part of the stretch: by mass, or by how many logits are the highest. */
DEVICE void weigh_parts(const HpPick *pick, const float *logits, Stretch whole, bool counts_tops,
                        float *weights)
{
    Stretch part = warp_part(whole, threadIdx.x / HP_WARP);
    float weight = 0;
    for (size_t i = part.start + threadIdx.x % HP_WARP; i < part.end; i += HP_WARP)
        weight += counts_tops ? (float)(logits[i] >= pick->top) : mass_of(pick, logits[i]);
    publish(weights, warp_sum(weight));
}

/* Finds the logit at which the running weight passes `left`, by narrowing down to one warp's part
 * again and again. `weights` starts with those of all the logits. The result is in range whatever
 * the logits are, NaN included. */
DEVICE int32_t find_logit(const HpPick *pick, const float *logits, bool counts_tops, double left,
                          float *weights)
{
    Stretch stretch = {0, pick->n};
    for (;;) {
        unsigned chosen = 0;
        for (unsigned warp = 0; warp < blockDim.x / HP_WARP; warp++) {
            if (!(weights[warp] > 0))
                continue;
            chosen = warp;
            if (left < weights[warp])
                break;
            left -= weights[warp];
        }
        stretch = warp_part(stretch, chosen);
        if (stretch.end - stretch.start <= 1)
            return (int32_t)stretch.start;
        weigh_parts(pick, logits, stretch, counts_tops, weights);
    }
}

KERNEL(softmax, HP_SOFTMAX_THREADS, HpSoftmaxArgs op)
{
    __shared__ float weights[HP_SOFTMAX_THREADS / HP_WARP];
    HpPick pick = op.picks[blockIdx.x];
    const float *logits = op.logits + pick.offset;
    Stretch all = {0, pick.n};
    pick.top = highest_logit(logits, pick.n, weights);
    weigh_parts(&pick, logits, all, false, weights);
    double total = 0;
    for (unsigned warp = 0; warp < blockDim.x / HP_WARP; warp++)
        total += weights[warp];
    if (pick.index == HP_PICK_SAMPLE) {
        pick.index = find_logit(&pick, logits, false, pick.uniform * total, weights);
    } else if (pick.index == HP_PICK_LIKELIEST) {
        weigh_parts(&pick, logits, all, true, weights);
        pick.index = find_logit(&pick, logits, true, 0, weights);
    }
    if (threadIdx.x > 0)
        return;
    double logp = (logits[pick.index] - pick.top) * pick.inverse_temperature - log(total);
    HpPicked made = {pick.index, (float)logp, pick.top, (float)total};
    op.made[blockIdx.x] = made;
}

KERNEL(softmax_backward, HP_SOFTMAX_THREADS, HpSoftmaxArgs op)
{
    HpPick pick = op.picks[blockIdx.x];
    float *logits = op.logits + pick.offset;
    float weight = pick.dlogp * pick.inverse_temperature, share = -weight / pick.total;
    for (IN_BLOCK(i, pick.n + pick.n_padding))
        logits[i] = i >= pick.n ? 0
                                : share * mass_of(&pick, logits[i]) +
                                      (i == (size_t)pick.index ? weight : 0);
}
