/* Sampling, log-probs and their gradient, with a block for each pick. */
#pragma once

#include "kernels/cuda/warp.cuh"

DEVICE float mass_of(const HpPick *pick, float logit)
{
    return expf((logit - pick->top) * pick->inverse_temperature);
}

/* Each thread has one stretch of the logits, so a search can skip whole stretches. */
DEVICE size_t stretch_start(const HpPick *pick, unsigned thread)
{
    return pick->n * thread / blockDim.x; /* NOLINT(clang-analyzer-core.DivideZero) */
}

/* In range whatever the logits, NaN included. */
DEVICE int32_t pick_likeliest(const HpPick *pick, const float *logits, const float *tops)
{
    unsigned thread = 0;
    while (thread + 1 < blockDim.x && tops[thread] < pick->top)
        thread++;
    size_t i = stretch_start(pick, thread);
    while (i + 1 < pick->n && logits[i] < pick->top)
        i++;
    return (int32_t)i;
}

/* HP_PICK_LIKELIEST if rounding left the total above the sum of its parts. */
DEVICE int32_t pick_sample(const HpPick *pick, const float *logits, const double *masses,
                           double total)
{
    double left = pick->uniform * total;
    unsigned thread = 0;
    for (; thread < blockDim.x && left >= masses[thread]; thread++)
        left -= masses[thread];
    for (size_t i = stretch_start(pick, thread); i < pick->n; i++) {
        left -= mass_of(pick, logits[i]);
        if (left < 0)
            return (int32_t)i;
    }
    return HP_PICK_LIKELIEST;
}

KERNEL(softmax, HP_MOST_THREADS, HpSoftmaxArgs op)
{
    __shared__ float tops[HP_MOST_THREADS];
    __shared__ double masses[HP_MOST_THREADS];
    HpPick pick = op.picks[blockIdx.x];
    const float *logits = op.logits + pick.offset;
    size_t start = stretch_start(&pick, threadIdx.x), end = stretch_start(&pick, threadIdx.x + 1);

    float top = -INFINITY;
    for (size_t i = start; i < end; i++)
        top = fmaxf(top, logits[i]);
    tops[threadIdx.x] = top;
    __syncthreads();
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        top = fmaxf(top, tops[thread]);
    pick.top = top;

    double mass = 0;
    for (size_t i = start; i < end; i++)
        mass += mass_of(&pick, logits[i]);
    masses[threadIdx.x] = mass;
    __syncthreads();
    if (threadIdx.x > 0)
        return;

    double total = 0;
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        total += masses[thread];
    if (pick.index == HP_PICK_SAMPLE)
        pick.index = pick_sample(&pick, logits, masses, total);
    if (pick.index == HP_PICK_LIKELIEST)
        pick.index = pick_likeliest(&pick, logits, tops);
    double logp = (logits[pick.index] - top) * pick.inverse_temperature - log(total);
    HpPicked made = {pick.index, (float)logp, top, (float)total};
    op.made[blockIdx.x] = made;
}

KERNEL(softmax_backward, HP_MOST_THREADS, HpSoftmaxArgs op)
{
    HpPick pick = op.picks[blockIdx.x];
    float *logits = op.logits + pick.offset;
    float weight = pick.dlogp * pick.inverse_temperature, share = -weight / pick.total;
    for (IN_BLOCK(i, pick.n + pick.n_padding))
        logits[i] = i >= pick.n ? 0
                                : share * mass_of(&pick, logits[i]) +
                                      (i == (size_t)pick.index ? weight : 0);
}
