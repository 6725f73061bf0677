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

/* Also sets its derivative. */
DEVICE float activate(float x, size_t activation, float *slope)
{
    if (activation == HP_IDENTITY) {
        *slope = 1;
        return x;
    }
    if (activation == HP_SQUARED_RELU) {
        *slope = 2 * fmaxf(x, 0);
        return x * fmaxf(x, 0);
    }
    if (activation == HP_SIGMOID || activation == HP_TANH) {
        float steepness = activation == HP_TANH ? 2 : 1, open = sigmoid(steepness * x);
        *slope = steepness * steepness * open * (1 - open);
        return activation == HP_TANH ? 2 * open - 1 : open;
    }
    float linear = activation == HP_GELU ? HP_GELU_LINEAR * x : x;
    float cubic = activation == HP_GELU ? HP_GELU_CUBIC * x * x * x : 0;
    float open = sigmoid(linear + cubic);
    *slope = open * (1 + (linear + 3 * cubic) * (1 - open));
    return x * open;
}

KERNEL(glu, HP_MOST_THREADS, HpGlu op)
{
    float slope;
    for (IN_GRID(i, op.n))
        op.y[i] = activate(op.gate[i], op.activation, &slope) * (op.up ? op.up[i] : 1);
}

KERNEL(glu_backward, HP_MOST_THREADS, HpGlu op)
{
    for (IN_GRID(i, op.n)) {
        float slope, dy = op.dy[i], activated = activate(op.gate[i], op.activation, &slope);
        op.gate[i] = dy * slope * (op.up ? op.up[i] : 1);
        if (op.up)
            op.up[i] = dy * activated;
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
