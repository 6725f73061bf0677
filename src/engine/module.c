#include "engine/module.h"

#include "engine/weights.h"

/* ---- Projections ---- */

static float adapter_scale(const HpEngine *engine)
{
    return engine->options.lora_alpha / (float)engine->options.lora_rank;
}

/* A quantised product takes no adapter, so that is applied first, and the product adds to it. */
static HpLinear apply_adapter(HpEngine *engine, HpLinear op)
{
    if (!op.down.data)
        return op;
    HpLinear down = {.y = op.low, .x = op.x, .n_rows = op.n_rows, .weight = op.down};
    HpLinear up = {.y = op.y, .x = op.low, .n_rows = op.n_rows, .weight = op.up, .add = op.add};
    engine->kernels->linear(engine->device, &down);
    hp_scale(engine, op.n_rows, op.down.n_out, op.scale, op.low, NULL, op.low);
    engine->kernels->linear(engine->device, &up);
    op.down = op.up = (HpMatrix){0};
    op.add = op.y;
    return op;
}

void hp_linear(HpEngine *engine, const HpModule *module, size_t n_rows, const float *x, float *low,
               const float *add, float *y)
{
    HpLinear op = {.x = x,
                   .n_rows = n_rows,
                   .weight = module->weight->packed,
                   .bias = module->bias ? module->bias->values : NULL,
                   .add = add};
    op.y = y;
    if (module->down) {
        op.down = module->down->packed;
        op.up = module->up->packed;
        op.scale = adapter_scale(engine);
        op.low = low;
    }
    if (module->weight->bits) {
        HpLinear rest = apply_adapter(engine, op);
        engine->kernels->quantised()->linear(engine->device, &rest, module->weight->bits);
    } else {
        engine->kernels->linear(engine->device, &op);
    }
}

static HpOuter gradient_of(const HpWeight *weight, size_t n_rows, const float *dy, const float *x)
{
    return (HpOuter){weight->gradient, dy, x, n_rows, weight->rows, weight->cols};
}

void hp_linear_backward(HpEngine *engine, const HpModule *module, size_t n_rows, const float *x,
                        const float *low, const float *dy, const float *add, float *dx)
{
    const HpWeight *weight = module->weight;
    HpLinear op = {.x = dy,
                   .n_rows = n_rows,
                   .weight = weight->bits ? weight->packed : hp_weights_transposed(engine, weight),
                   .add = add,
                   .is_transposed = hp_reads_transposed(engine)};
    op.y = dx;
    if (module->down) {
        op.down = hp_weights_transposed(engine, module->up);
        op.up = hp_weights_transposed(engine, module->down);
        op.scale = adapter_scale(engine);
        op.low = engine->buffers.dlow;
    }
    if (weight->bits) {
        HpLinear rest = apply_adapter(engine, op);
        engine->kernels->quantised()->linear_backward(engine->device, &rest, weight->bits);
    } else {
        engine->kernels->linear(engine->device, &op);
    }
    if (weight->gradient) {
        HpOuter whole = gradient_of(weight, n_rows, dy, x);
        engine->kernels->outer(engine->device, &whole, 1);
    }
    if (module->down) {
        HpOuter both[] = {gradient_of(module->down, n_rows, op.low, x),
                          gradient_of(module->up, n_rows, dy, low)};
        engine->kernels->outer(engine->device, both, G_N_ELEMENTS(both));
    }
    hp_bias_backward(engine, module, n_rows, dy);
}

void hp_bias_backward(HpEngine *engine, const HpModule *module, size_t n_rows, const float *dy)
{
    if (!module->bias || !module->bias->gradient)
        return;
    g_autofree int32_t *only_row = g_new0(int32_t, n_rows);
    engine->kernels->add_rows(engine->device, &(HpRows){.to = module->bias->gradient,
                                                        .from = dy,
                                                        .to_rows = only_row,
                                                        .n = n_rows,
                                                        .width = module->bias->cols});
}

/* ---- Norms ---- */

HpNorm hp_norm_of(const HpEngine *engine, const HpWeight *weight, const float *x, size_t n_rows)
{
    return (HpNorm){.x = x,
                    .weight = weight->values,
                    .dweight = weight->gradient,
                    .n_rows = n_rows,
                    .width = weight->cols,
                    .eps = engine->config.norm_eps,
                    .offset = weight->norm_offset};
}

HpNorm hp_plain_norm_of(const HpEngine *engine, size_t width, const float *x, size_t n_rows)
{
    return (HpNorm){.x = x,
                    .weight = engine->buffers.zeros,
                    .n_rows = n_rows,
                    .width = width,
                    .eps = engine->config.norm_eps,
                    .offset = 1};
}

void hp_norm(HpEngine *engine, HpNorm norm, float *y)
{
    norm.y = y;
    engine->kernels->norm(engine->device, &norm);
}

void hp_norm_backward(HpEngine *engine, HpNorm norm, const float *dy, const float *add, float *dx)
{
    norm.dy = dy;
    norm.add = add;
    norm.dx = dx;
    engine->kernels->norm_backward(engine->device, &norm);
}

/* ---- Elements ---- */

void hp_scale(HpEngine *engine, size_t n_rows, size_t width, double factor, const float *from,
              const float *add, float *to)
{
    HpColumns op = {NULL, from, add, n_rows, width, width, width, factor};
    op.to = to;
    engine->kernels->columns(engine->device, &op);
}

void hp_split(HpEngine *engine, size_t n_rows, size_t width, const float *from, size_t pitch,
              float *to)
{
    HpColumns op = {NULL, from, NULL, n_rows, width, width, pitch, 1};
    op.to = to;
    engine->kernels->columns(engine->device, &op);
}

void hp_join(HpEngine *engine, size_t n_rows, size_t width, const float *from, float *to,
             size_t pitch)
{
    HpColumns op = {NULL, from, NULL, n_rows, width, pitch, width, 1};
    op.to = to;
    engine->kernels->columns(engine->device, &op);
}

void hp_glu(HpEngine *engine, HpActivation activation, size_t n, float *gate, float *up, float *y)
{
    HpGlu op = {.n = n, .activation = activation};
    op.gate = gate;
    op.up = up;
    op.y = y;
    engine->kernels->glu(engine->device, &op);
}

void hp_glu_backward(HpEngine *engine, HpActivation activation, size_t n, float *gate, float *up,
                     const float *dy)
{
    HpGlu op = {.n = n, .dy = dy, .activation = activation};
    op.gate = gate;
    op.up = up;
    engine->kernels->glu_backward(engine->device, &op);
}
