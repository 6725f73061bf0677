#include "engine/backward.h"

#include "engine/forward.h"
#include "engine/weights.h"

typedef struct {
    const HpPass *pass;
    size_t index;
    const HpLayer *layer;
    const HpTape *tape;
    HpPendingGradients pending;
    const int32_t *zeros; /* one for each row */
} Layer;

static HpOuter gradient_of(const Layer *at, const HpWeight *weight, const float *dy, const float *x)
{
    return (HpOuter){weight->gradient, dy, x, at->pass->n_rows, weight->rows, weight->cols};
}

/* dx = add + the gradient of the projection's input x, given that of its output. */
static void linear_backward(const Layer *at, size_t which, const float *x, const float *dy,
                            const float *add, float *dx)
{
    HpEngine *engine = at->pass->engine;
    const HpProjection *projection = &at->layer->projections[which];
    HpLinear op = {.x = dy,
                   .n_rows = at->pass->n_rows,
                   .weight = hp_weights_transposed(engine, projection->weight),
                   .add = add,
                   .is_transposed = hp_reads_transposed(engine)};
    op.y = dx;
    if (projection->down) {
        op.down = hp_weights_transposed(engine, projection->up);
        op.up = hp_weights_transposed(engine, projection->down);
        op.scale = hp_adapter_scale(engine);
        op.low = engine->buffers.dlow;
    }
    engine->kernels->linear(engine->device, &op);
    if (projection->weight->gradient) {
        HpOuter whole = gradient_of(at, projection->weight, dy, x);
        engine->kernels->outer(engine->device, &whole, 1);
    }
    if (projection->down) {
        HpOuter both[] = {gradient_of(at, projection->down, op.low, x),
                          gradient_of(at, projection->up, dy, at->tape->low[which])};
        engine->kernels->outer(engine->device, both, G_N_ELEMENTS(both));
    }
    if (projection->bias && projection->bias->gradient)
        engine->kernels->add_rows(engine->device, &(HpRows){.to = projection->bias->gradient,
                                                            .from = dy,
                                                            .to_rows = at->zeros,
                                                            .n = op.n_rows,
                                                            .width = projection->bias->cols});
}

/* dx = add + the gradient of the norm's input x, given that of its output. */
static void rms_norm_backward(HpEngine *engine, const HpWeight *weight, const float *x,
                              size_t n_rows, const float *dy, const float *add, float *dx)
{
    HpNorm op = hp_norm_of(engine, weight, x, n_rows);
    op.dy = dy;
    op.add = add;
    op.dx = dx;
    op.dweight = weight->gradient;
    engine->kernels->norm_backward(engine->device, &op);
}

static void mlp_backward(const Layer *at)
{
    HpEngine *engine = at->pass->engine;
    const HpBuffers *b = &engine->buffers;
    const HpTape *tape = at->tape;
    size_t n_rows = at->pass->n_rows;
    hp_swiglu(at->pass, tape);
    linear_backward(at, HP_DOWN, b->activated, b->dx, NULL, b->dwide);
    engine->kernels->swiglu_backward(engine->device,
                                     &(HpSwiglu){.gate = tape->gate,
                                                 .up = tape->up,
                                                 .n = n_rows * engine->config.intermediate,
                                                 .dy = b->dwide});
    hp_rms_norm(engine, at->layer->mlp_norm, tape->middle, n_rows, b->normed);
    linear_backward(at, HP_GATE, b->normed, tape->gate, NULL, b->dnormed);
    linear_backward(at, HP_UP, b->normed, tape->up, b->dnormed, b->dnormed);
    rms_norm_backward(engine, at->layer->mlp_norm, tape->middle, n_rows, b->dnormed, b->dx, b->dx);
}

/* Later chunks have already run, and attended to this chunk's keys and values. This starts the
 * chunk's rows of dk or dv from the gradients that they left. */
static void load_pending_gradients(const Layer *at, float *gradients)
{
    HpEngine *engine = at->pass->engine;
    size_t width = hp_key_width(engine), row_bytes = width * sizeof(float);
    HpPendingGradients from = at->pending;
    float *waiting = gradients + (engine->plan.chunk_tokens + from.first_position) * width;
    engine->kernels->zero(engine->device, gradients, at->pass->n_rows * row_bytes);
    engine->kernels->copy_rows(
        engine->device,
        &(HpRows){
            .to = gradients, .from = waiting, .to_rows = from.rows, .n = from.n, .width = width});
    engine->kernels->zero(engine->device, waiting, from.n * row_bytes);
}

static void attention_backward(const Layer *at, const float *x)
{
    HpEngine *engine = at->pass->engine;
    const HpModelConfig *config = &engine->config;
    const HpBuffers *b = &engine->buffers;
    const HpTape *tape = at->tape;
    size_t n_rows = at->pass->n_rows;
    linear_backward(at, HP_O, tape->attended, b->dx, NULL, b->dwide);
    HpAttention op = hp_attention_of(at->pass, at->index, tape);
    op.dout = b->dwide;
    op.dq = b->dq;
    op.dk = b->dk[at->index];
    op.dv = b->dv[at->index];
    op.spare = b->spare;
    load_pending_gradients(at, op.dk);
    load_pending_gradients(at, op.dv);
    engine->kernels->attention_backward(engine->device, &op);
    hp_apply_rope(at->pass, op.dq, op.dk, true);
    if (config->qk_norm) {
        rms_norm_backward(engine, at->layer->q_norm, tape->raw_q, n_rows * config->n_heads, op.dq,
                          NULL, op.dq);
        rms_norm_backward(engine, at->layer->k_norm, tape->raw_k, n_rows * config->n_kv_heads,
                          op.dk, NULL, op.dk);
    }
    hp_rms_norm(engine, at->layer->input_norm, x, n_rows, b->normed);
    linear_backward(at, HP_Q, b->normed, op.dq, NULL, b->dnormed);
    linear_backward(at, HP_K, b->normed, op.dk, b->dnormed, b->dnormed);
    linear_backward(at, HP_V, b->normed, op.dv, b->dnormed, b->dnormed);
    rms_norm_backward(engine, at->layer->input_norm, x, n_rows, b->dnormed, b->dx, b->dx);
}

void hp_backward(const HpPass *pass, HpPendingGradients pending)
{
    HpEngine *engine = pass->engine;
    const HpBuffers *b = &engine->buffers;
    g_autofree int32_t *zeros = g_new0(int32_t, pass->n_rows);
    for (size_t i = engine->config.n_layers; i-- > 0;) {
        Layer at = {pass, i, &engine->layers[i], &b->tapes[i], pending, zeros};
        /* With recomputation all layers share one tape, which still holds the last layer's
         * activations. */
        if (engine->plan.recompute && i + 1 < engine->config.n_layers)
            hp_forward_layer(pass, i, at.tape, b->x[i], b->x[i + 1]);
        mlp_backward(&at);
        attention_backward(&at, b->x[i]);
    }
    if (engine->embedding->gradient)
        engine->kernels->add_rows(engine->device, &(HpRows){.to = engine->embedding->gradient,
                                                            .from = b->dx,
                                                            .to_rows = pass->tokens,
                                                            .n = pass->n_rows,
                                                            .width = engine->config.hidden});
    hp_submit(engine, false);
    engine->backward_tokens += pass->n_rows;
}
