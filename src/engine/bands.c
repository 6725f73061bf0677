#include "engine/bands.h"

static size_t layer_blocks(const HpEngine *engine)
{
    return engine->n_blocks / engine->config.n_layers;
}

static size_t band_blocks(const HpEngine *engine, size_t n_bands)
{
    if (n_bands == 1)
        return engine->n_blocks;
    return (engine->config.n_layers + n_bands - 1) / n_bands * layer_blocks(engine);
}

bool hp_bands_suit(const HpEngine *engine, size_t n_bands)
{
    if (n_bands == 1)
        return true;
    if (!engine->n_trained || hp_is_recurrent(engine) || engine->config.layer_input_dim)
        return false;
    size_t n = layer_blocks(engine);
    for (size_t i = 0; i < engine->n_blocks; i++) {
        const HpLoadedBlock *block = &engine->blocks[i];
        if (block->shape.layer != i / n ||
            hp_key_width(block) != hp_key_width(&engine->blocks[i % n]))
            return false;
    }
    return (n_bands - 1) * band_blocks(engine, n_bands) < engine->n_blocks;
}

HpBand hp_band(const HpEngine *engine, size_t index)
{
    size_t n = band_blocks(engine, engine->plan.n_bands);
    return (HpBand){index * n, MIN((index + 1) * n, engine->n_blocks)};
}

const HpLoadedBlock *hp_band_twin(const HpEngine *engine, const HpLoadedBlock *block)
{
    size_t index = (size_t)(block - engine->blocks);
    return &engine->blocks[index % band_blocks(engine, engine->plan.n_bands)];
}
