/* The trained vector among ranks. All hold the weights and their own gradient, but each updates
 * only its shard, and so keeps AdamW's moments of that alone. The last two functions are
 * collective. */
#pragma once

#include "base/cluster.h"
#include "engine/state.h"

static inline HpShare hp_own_shard(const HpEngine *engine)
{
    return hp_own_share(engine->n_trained);
}

/* The part of [offset, offset + n) that lies in a share; empty if none does. */
static inline HpShare hp_overlap(HpShare share, size_t offset, size_t n)
{
    size_t first = CLAMP(share.first, offset, offset + n);
    return (HpShare){first, CLAMP(share.end, first, offset + n)};
}

/* The address of a float of a vector, which must lie in the part that this rank holds. */
float *hp_state_at(const HpEngine *engine, HpState state, size_t offset);

/* Leaves the sum of all ranks' gradients in the own shard, and zeros in the rest. */
void hp_shards_sum_gradient(HpEngine *engine);
/* Hands the own shard of the weights to the others. */
void hp_shards_spread_weights(HpEngine *engine);
