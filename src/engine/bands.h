/* Bands save memory in the backward pass. The gradients of a long sequence's keys and values take
 * twice as much room as the keys and values do. So the layers are cut into bands that share that
 * room, and the whole token tree goes backward through one band before the next. Each band after
 * the first costs another forward pass, as far as its own layers. */
#pragma once

#include "engine/state.h"

/* The blocks [first, end), which are whole layers. */
typedef struct {
    size_t first, end;
} HpBand;

/* Whether the model can have that many, none of them empty. Layers take each other's room, so each
 * must have keys of its own, as wide as the others', and no recurrent state. */
bool hp_bands_suit(const HpEngine *engine, size_t n_bands);

/* One of the plan's bands, counted from the embedding. */
HpBand hp_band(const HpEngine *engine, size_t index);

/* The block of the first band whose room for key gradients this one takes. */
const HpLoadedBlock *hp_band_twin(const HpEngine *engine, const HpLoadedBlock *block);

/* With several bands, the gradient that passes between two waits for each node of a tree, so a tree
 * may have only so many. */
static inline size_t hp_band_nodes(const HpEngine *engine)
{
    return engine->plan.n_bands > 1 ? 2 * engine->plan.max_context : SIZE_MAX;
}
