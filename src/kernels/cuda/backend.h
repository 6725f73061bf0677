/* The kernel set "cuda". NVIDIA's libraries are loaded only here, so the program starts without
 * them. */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    const HpKernels *kernels; /* or NULL, and then: */
    const char *obstacle;     /* why */
    bool is_present;          /* a GPU is there all the same */
} HpCudaSearch;

/* Starts this process's GPU. To be called once. */
HpCudaSearch hp_cuda_search(void);
