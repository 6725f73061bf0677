/* Gemma 4's last block in each layer: the layer's own embedding of the token, through a gate. */
#include "engine/block/block.h"

enum { GATE, INPUT }; /* on the tape */

static HpBlockNeeds needs(const HpEngine *engine, G_GNUC_UNUSED const HpLoadedBlock *block)
{
    size_t width = engine->config.layer_input_dim;
    return (HpBlockNeeds){.saved = {width, width}, .work = {width}, .backward_work = {0, width}};
}

static const float *gated_input(const HpBlockRun *run)
{
    HpEngine *engine = run->engine;
    hp_glu(engine, HP_GELU, run->n_rows * engine->config.layer_input_dim, run->tape->saved[GATE],
           run->tape->saved[INPUT], engine->buffers.work[0]);
    return engine->buffers.work[0];
}

static const float *forward(const HpBlockRun *run, const float *x)
{
    HpEngine *engine = run->engine;
    size_t width = engine->config.layer_input_dim;
    hp_project(run, HP_GATE, x, NULL, run->tape->saved[GATE]);
    hp_split(engine, run->n_rows, width,
             engine->buffers.layer_inputs + run->block->shape.layer * width,
             engine->config.n_layers * width, run->tape->saved[INPUT]);
    return gated_input(run);
}

/* The layer's columns of buffers.layer_inputs become their gradient. */
static void backward(const HpBlockRun *run, const float *x, const float *dy, float *dx)
{
    HpEngine *engine = run->engine;
    size_t width = engine->config.layer_input_dim;
    float *const *saved = run->tape->saved, *dgated = engine->buffers.work[1];
    hp_project_backward(run, HP_OUT, gated_input(run), dy, NULL, dgated);
    hp_glu_backward(engine, HP_GELU, run->n_rows * width, saved[GATE], saved[INPUT], dgated);
    hp_join(engine, run->n_rows, width, saved[INPUT],
            engine->buffers.layer_inputs + run->block->shape.layer * width,
            engine->config.n_layers * width);
    hp_project_backward(run, HP_GATE, x, saved[GATE], NULL, dx);
}

const HpBlockOps hp_layer_input_block = {false, needs, forward, backward};
