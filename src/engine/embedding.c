#include "engine/embedding.h"

#include "engine/module.h"
#include "engine/weights.h"

#include <math.h>

static size_t layer_inputs_width(const HpEngine *engine)
{
    return engine->config.n_layers * engine->config.layer_input_dim;
}

static HpNorm projection_norm(const HpPass *pass)
{
    const HpEngine *engine = pass->engine;
    return hp_norm_of(engine, engine->outer[HP_INNER_NORM].weight, engine->buffers.layer_projected,
                      pass->n_rows * engine->config.n_layers);
}

/* A layer's input is (sqrt(width) its embedding + norm(a projection of x / sqrt(hidden))) /
 * sqrt(2).
 */
static void embed_for_layers(const HpPass *pass, const float *x)
{
    HpEngine *engine = pass->engine;
    const HpBuffers *b = &engine->buffers;
    size_t n = pass->n_rows, width = layer_inputs_width(engine);
    hp_linear(engine, &engine->outer[HP_LAYER_PROJECTION], n, x, NULL, NULL, b->layer_projected);
    hp_scale(engine, n, width, 1 / sqrt((double)engine->config.hidden), b->layer_projected, NULL,
             b->layer_projected);
    hp_norm(engine, projection_norm(pass), b->layer_inputs);
    hp_weights_unpack_rows(engine, engine->outer[HP_LAYER_EMBEDDING].weight, pass->tokens, n,
                           b->work[0]);
    hp_scale(engine, n, width, sqrt((double)engine->config.layer_input_dim), b->work[0],
             b->layer_inputs, b->layer_inputs);
    hp_scale(engine, n, width, sqrt(0.5), b->layer_inputs, NULL, b->layer_inputs);
}

void hp_embed(const HpPass *pass, float *x)
{
    HpEngine *engine = pass->engine;
    size_t hidden = engine->config.hidden;
    hp_weights_unpack_rows(engine, engine->outer[HP_EMBEDDING].weight, pass->tokens, pass->n_rows,
                           x);
    if (engine->config.scales_embedding)
        hp_scale(engine, pass->n_rows, hidden, sqrt((double)hidden), x, NULL, x);
    if (engine->config.layer_input_dim)
        embed_for_layers(pass, x);
}

static void add_to_tokens(const HpPass *pass, HpRole table, const float *gradient)
{
    HpEngine *engine = pass->engine;
    const HpWeight *weight = engine->outer[table].weight;
    engine->kernels->add_rows(engine->device, &(HpRows){.to = weight->gradient,
                                                        .from = gradient,
                                                        .to_rows = pass->tokens,
                                                        .n = pass->n_rows,
                                                        .width = weight->cols});
}

static void embed_for_layers_backward(const HpPass *pass, const float *x)
{
    HpEngine *engine = pass->engine;
    const HpBuffers *b = &engine->buffers;
    size_t n = pass->n_rows, width = layer_inputs_width(engine);
    float *gradient = b->layer_inputs;
    hp_scale(engine, n, width, sqrt(0.5), gradient, NULL, gradient);
    hp_scale(engine, n, width, sqrt((double)engine->config.layer_input_dim), gradient, NULL,
             b->work[0]);
    add_to_tokens(pass, HP_LAYER_EMBEDDING, b->work[0]);
    hp_norm_backward(engine, projection_norm(pass), gradient, NULL, gradient);
    hp_scale(engine, n, width, 1 / sqrt((double)engine->config.hidden), gradient, NULL, gradient);
    hp_linear_backward(engine, &engine->outer[HP_LAYER_PROJECTION], n, x, NULL, gradient, b->dx,
                       b->dx);
}

void hp_embed_backward(const HpPass *pass, const float *x)
{
    HpEngine *engine = pass->engine;
    size_t hidden = engine->config.hidden;
    float *dx = engine->buffers.dx;
    if (engine->options.train != HP_TRAIN_FULL)
        return;
    if (engine->config.layer_input_dim)
        embed_for_layers_backward(pass, x);
    if (engine->config.scales_embedding)
        hp_scale(engine, pass->n_rows, hidden, sqrt((double)hidden), dx, NULL, dx);
    add_to_tokens(pass, HP_EMBEDDING, dx);
}
