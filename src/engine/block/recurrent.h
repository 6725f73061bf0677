/* What the recurrent blocks share. A block's state is its convolution's, and then its scan's. */
#pragma once

#include "engine/block/block.h"

size_t hp_block_state_floats(const HpEngine *engine, const HpLoadedBlock *block);

/* The causal convolution with the weight in that role. A vector is a convolution with one tap. */
void hp_convolve(const HpBlockRun *run, HpRole role, const float *x, float *y);
void hp_convolve_backward(const HpBlockRun *run, HpRole role, const float *x, const float *dy,
                          float *dx);

/* The block's scan, with its shape, states and weights filled in. */
HpScan hp_scan_of(const HpBlockRun *run);

/* The widths of a row of its keys, of its values, and of its convolution, which makes both. */
typedef struct {
    size_t keys, values, convolved;
} HpScanWidths;

static inline HpScanWidths hp_scan_widths(const HpEngine *engine)
{
    size_t keys = engine->config.scan.n_key_heads * engine->config.scan.key_dim;
    size_t values = engine->config.scan.n_heads * engine->config.scan.value_dim;
    return (HpScanWidths){keys, values, 2 * keys + values};
}
