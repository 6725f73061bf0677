/* The GPU's kernels, as one module. They are written in the C that CUDA C++ shares, since the tests
 * also compile them with a C compiler and run them on the CPU. None uses atomics, so each sum has
 * one order. */
#include "kernels/cuda/adapter.cuh"
#include "kernels/cuda/attention_backward.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/recurrent.cuh"
#include "kernels/cuda/rows.cuh"
#include "kernels/cuda/softmax.cuh"
#include "kernels/cuda/wide_attention.cuh"
