/* The kernels that treat each element alone. Any grid will do. */
#pragma once

#include "kernels/cuda/warp.cuh"

KERNEL(round_floats, HP_MOST_THREADS, HpRoundArgs op)
{
    for (IN_GRID(i, op.n))
        op.to[i] = to_bf16(op.from[i]);
}

DEVICE float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

KERNEL(swiglu, HP_MOST_THREADS, HpSwiglu op)
{
    for (IN_GRID(i, op.n))
        op.y[i] = op.gate[i] * sigmoid(op.gate[i]) * op.up[i];
}

KERNEL(swiglu_backward, HP_MOST_THREADS, HpSwiglu op)
{
    for (IN_GRID(i, op.n)) {
        float gate = op.gate[i], up = op.up[i], open = sigmoid(gate), flow = op.dy[i] * open;
        op.gate[i] = flow * up * (1 + gate * (1 - open));
        op.up[i] = flow * gate;
    }
}

KERNEL(sum_squares, HP_MOST_THREADS, HpSquaresArgs op)
{
    __shared__ double of_threads[HP_MOST_THREADS];
    double own = 0;
    for (IN_GRID(i, op.n))
        own += op.x[i] * op.x[i];
    of_threads[threadIdx.x] = own;
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    double sum = 0;
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        sum += of_threads[thread];
    op.sums[blockIdx.x] = sum;
}

KERNEL(update, HP_MOST_THREADS, HpUpdate op)
{
    for (IN_GRID(i, op.n)) {
        float gradient = op.gradient[i] * op.gradient_scale;
        float moment1 = op.beta1 * op.moment1[i] + (1 - op.beta1) * gradient;
        float moment2 = op.beta2 * op.moment2[i] + (1 - op.beta2) * gradient * gradient;
        float denominator = sqrtf(moment2) / op.root_correction2 + op.epsilon;
        op.weights[i] = op.weights[i] * op.keep - op.step_size * moment1 / denominator;
        op.moment1[i] = moment1;
        op.moment2[i] = moment2;
        op.gradient[i] = 0;
    }
}

KERNEL(spin, HP_MOST_THREADS, HpSpinArgs op)
{
    const uint32_t half = pair_of(0.5F, -0.5F), a[4] = {half, half, half, half};
    float sums[HP_SPIN_CHAINS][4] = {{0}};
    for (size_t round = 0; round < op.n_rounds; round++) {
        UNROLL
        for (int i = 0; i < HP_SPIN_CHAINS; i++)
            mma(sums[i], a, half + (uint32_t)i, half);
    }
    float sum = 0;
    UNROLL
    for (int i = 0; i < HP_SPIN_CHAINS; i++)
        sum += sums[i][0];
    op.sink[(size_t)blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
