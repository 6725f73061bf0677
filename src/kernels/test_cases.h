/* Seeded work for a kernel set: every operation, on shapes that leave each tile a remainder. */
#pragma once

#include "kernels/kernels.h"

#include <glib.h>

typedef struct {
    const char *operation;
    double tolerance; /* of the error's norm, as a share of the values' */
    float *values;
    size_t n;
} HpTrialResult;

enum { HP_TRIAL_BYTES = 256 << 20 }; /* more than any trial takes */
extern const size_t hp_n_trials;

/* The HpTrialResults of one trial; NULL if memory or threads ran out. */
GArray *hp_trial_run(const HpKernels *kernels, size_t index);
