/* The model's tensors and its adapter's: what there is, loading it, and keeping it packed. */
#pragma once

#include "engine/state.h"

/* Lists the weights, blocks and trained parameters. Takes no device memory. */
void hp_weights_describe(HpEngine *engine);
/* Sets each weight's `bits` by the plan's precision. */
void hp_weights_set_bits(HpEngine *engine);
/* Fills the allocated weights from the source, and starts the adapter. */
bool hp_weights_load(HpEngine *engine, HpWeightSource source, GError **error);
/* To be called when trained values have changed. */
void hp_weights_changed(HpEngine *engine);
/* Brings the packings up to date for a forward pass, or for a backward pass too. */
void hp_weights_prepare(HpEngine *engine, bool for_backward);

/* Writes n rows of a packed matrix as floats. */
void hp_weights_unpack_rows(HpEngine *engine, const HpWeight *weight, const int32_t *rows, size_t n,
                            float *to);

/* Whether the kernels multiply by a transpose as it lies, and so need no second packing. */
static inline bool hp_reads_transposed(const HpEngine *engine)
{
    return !engine->kernels->transpose;
}

/* The transpose of a matrix that is not quantised, for an HpLinear whose is_transposed is
 * hp_reads_transposed. Unless the matrix is an adapter's, it may be valid only until the next call.
 */
HpMatrix hp_weights_transposed(HpEngine *engine, const HpWeight *weight);
