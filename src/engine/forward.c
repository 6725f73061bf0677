#include "engine/forward.h"

#include "engine/weights.h"

HpNorm hp_norm_of(const HpEngine *engine, const HpWeight *weight, const float *x, size_t n_rows)
{
    return (HpNorm){.x = x,
                    .weight = weight->values,
                    .n_rows = n_rows,
                    .width = weight->cols,
                    .eps = engine->config.norm_eps};
}

void hp_rms_norm(HpEngine *engine, const HpWeight *weight, const float *x, size_t n_rows, float *y)
{
    HpNorm op = hp_norm_of(engine, weight, x, n_rows);
    op.y = y;
    engine->kernels->norm(engine->device, &op);
}

void hp_swiglu(const HpPass *pass, const HpTape *tape)
{
    HpEngine *engine = pass->engine;
    engine->kernels->swiglu(engine->device,
                            &(HpSwiglu){.gate = tape->gate,
                                        .up = tape->up,
                                        .n = pass->n_rows * engine->config.intermediate,
                                        .y = engine->buffers.activated});
}

void hp_apply_rope(const HpPass *pass, float *q, float *k, bool inverse)
{
    HpEngine *engine = pass->engine;
    HpRope op = {.n_rows = pass->n_rows,
                 .head_dim = engine->config.head_dim,
                 .positions = pass->positions,
                 .table = engine->rope_table,
                 .inverse = inverse};
    op.x = q;
    op.n_heads = engine->config.n_heads;
    engine->kernels->rope(engine->device, &op);
    op.x = k;
    op.n_heads = engine->config.n_kv_heads;
    engine->kernels->rope(engine->device, &op);
}

HpAttention hp_attention_of(const HpPass *pass, size_t layer, const HpTape *tape)
{
    const HpEngine *engine = pass->engine;
    return (HpAttention){.pages = {engine->pages + layer * hp_layer_page_bytes(engine),
                                   hp_page_bytes(engine), engine->config.n_kv_heads,
                                   engine->config.head_dim},
                         .spans = (const HpSpan *)pass->spans->data,
                         .n_spans = pass->spans->len,
                         .n_rows = pass->n_rows,
                         .n_heads = engine->config.n_heads,
                         .q = tape->q,
                         .out = tape->attended,
                         .log_sum_exp = tape->log_sum_exp};
}

typedef struct {
    const HpPass *pass;
    size_t index;
    const HpLayer *layer;
    const HpTape *tape;
} Layer;

/* y = add + the projection of x. */
static void linear_forward(const Layer *at, size_t which, const float *x, const float *add,
                           float *y)
{
    HpEngine *engine = at->pass->engine;
    const HpProjection *projection = &at->layer->projections[which];
    HpLinear op = {.x = x,
                   .n_rows = at->pass->n_rows,
                   .weight = projection->weight->packed,
                   .bias = projection->bias ? projection->bias->values : NULL,
                   .add = add};
    op.y = y;
    if (projection->down) {
        op.down = projection->down->packed;
        op.up = projection->up->packed;
        op.scale = hp_adapter_scale(engine);
        op.low = at->tape->low[which];
    }
    engine->kernels->linear(engine->device, &op);
}

/* The layer's attention, up to its output projection. The result is the tape's `attended`. */
static void attention_forward(const Layer *at, const float *x)
{
    const HpPass *pass = at->pass;
    const HpTape *tape = at->tape;
    HpEngine *engine = pass->engine;
    const HpBuffers *buffers = &engine->buffers;
    const HpModelConfig *config = &engine->config;
    hp_rms_norm(engine, at->layer->input_norm, x, pass->n_rows, buffers->normed);
    linear_forward(at, HP_Q, buffers->normed, NULL, config->qk_norm ? tape->raw_q : tape->q);
    linear_forward(at, HP_K, buffers->normed, NULL, config->qk_norm ? tape->raw_k : buffers->k);
    linear_forward(at, HP_V, buffers->normed, NULL, buffers->v);
    if (config->qk_norm) {
        hp_rms_norm(engine, at->layer->q_norm, tape->raw_q, pass->n_rows * config->n_heads,
                    tape->q);
        hp_rms_norm(engine, at->layer->k_norm, tape->raw_k, pass->n_rows * config->n_kv_heads,
                    buffers->k);
    }
    hp_apply_rope(pass, tape->q, buffers->k, false);
    HpAttention attention = hp_attention_of(pass, at->index, tape);
    engine->kernels->store(engine->device,
                           &(HpCaching){attention.pages, buffers->k, buffers->v, pass->slots,
                                        pass->n_rows, (const HpFork *)pass->forks->data,
                                        pass->forks->len});
    engine->kernels->attention(engine->device, &attention);
}

/* The rest of the layer: the output projection and the MLP, in which no row depends on another. y
 * may be x, and both may be `middle`. */
static void finish_layer(const Layer *at, const float *attended, const float *x, float *y)
{
    HpEngine *engine = at->pass->engine;
    const HpBuffers *buffers = &engine->buffers;
    const HpTape *tape = at->tape;
    linear_forward(at, HP_O, attended, x, tape->middle);
    hp_rms_norm(engine, at->layer->mlp_norm, tape->middle, at->pass->n_rows, buffers->normed);
    linear_forward(at, HP_GATE, buffers->normed, NULL, tape->gate);
    linear_forward(at, HP_UP, buffers->normed, NULL, tape->up);
    hp_swiglu(at->pass, tape);
    linear_forward(at, HP_DOWN, buffers->activated, tape->middle, y);
}

void hp_forward_layer(const HpPass *pass, size_t layer, const HpTape *tape, const float *x,
                      float *y)
{
    Layer at = {pass, layer, &pass->engine->layers[layer], tape};
    attention_forward(&at, x);
    finish_layer(&at, tape->attended, x, y);
}

static float *embed(const HpPass *pass, bool for_backward)
{
    HpEngine *engine = pass->engine;
    hp_weights_prepare(engine, for_backward);
    hp_submit(engine, false); /* what came before the layers differs from pass to pass */
    engine->kernels->unpack_rows(engine->device, engine->buffers.x[0], engine->embedding->packed,
                                 pass->tokens, pass->n_rows);
    engine->forward_tokens += pass->n_rows - pass->n_padding;
    return engine->buffers.x[0];
}

const float *hp_forward_taped(const HpPass *pass)
{
    const HpBuffers *buffers = &pass->engine->buffers;
    size_t n_layers = pass->engine->config.n_layers;
    embed(pass, true);
    for (size_t i = 0; i < n_layers; i++)
        hp_forward_layer(pass, i, &buffers->tapes[i], buffers->x[i], buffers->x[i + 1]);
    return buffers->x[n_layers];
}

/* The same for only those rows of x from which a token is chosen. */
static void finish_layer_for_choices(Layer at, float *x, const HpChoice *choices, size_t n)
{
    HpEngine *engine = at.pass->engine;
    const HpTape *tape = at.tape;
    g_autofree int32_t *rows = g_new(int32_t, n);
    for (size_t i = 0; i < n; i++)
        rows[i] = choices[i].row;
    HpPass few = {engine, .n_rows = n};
    at.pass = &few;
    size_t hidden = engine->config.hidden;
    engine->kernels->copy_rows(engine->device, &(HpRows){tape->q, tape->attended, NULL, rows, n,
                                                         hp_query_width(engine), NULL});
    engine->kernels->copy_rows(engine->device,
                               &(HpRows){tape->middle, x, NULL, rows, n, hidden, NULL});
    finish_layer(&at, tape->q, tape->middle, tape->middle);
    engine->kernels->copy_rows(engine->device,
                               &(HpRows){x, tape->middle, rows, NULL, n, hidden, NULL});
}

const float *hp_forward(const HpPass *pass, const HpChoice *choices, size_t n_choices)
{
    HpEngine *engine = pass->engine;
    const HpTape *tape = &engine->buffers.tapes[0];
    size_t last = engine->config.n_layers - 1;
    float *x = embed(pass, false);
    for (size_t i = 0; i < last; i++)
        hp_forward_layer(pass, i, tape, x, x);
    Layer at = {pass, last, &engine->layers[last], tape};
    attention_forward(&at, x);
    if (n_choices >= pass->n_rows || pass->recurs)
        finish_layer(&at, tape->attended, x, x);
    else if (n_choices > 0)
        finish_layer_for_choices(at, x, choices, n_choices);
    hp_submit(engine, pass->recurs);
    return x;
}
