#include "engine/block/recurrent.h"

static size_t convolution_floats(const HpLoadedBlock *block)
{
    const HpWeight *weight = hp_weight_in(block, HP_CONV);
    return weight->rows * (weight->cols - 1);
}

size_t hp_block_state_floats(const HpEngine *engine, const HpLoadedBlock *block)
{
    size_t scan_floats = hp_scan_widths(engine).values * engine->config.scan.key_dim;
    return convolution_floats(block) + (hp_weight_in(block, HP_A_LOG) ? scan_floats : 0);
}

static HpStates states_of(const HpBlockRun *run, size_t offset)
{
    const HpEngine *engine = run->engine;
    float *gradients = engine->buffers.state_gradients;
    offset += run->block->state_offset;
    return (HpStates){engine->recurrent_states + offset, gradients ? gradients + offset : NULL,
                      engine->state_floats, (const HpSegment *)run->pass->segments->data,
                      run->pass->segments->len};
}

static HpConvolution convolution_of(const HpBlockRun *run, HpRole role, const float *x)
{
    const HpModule *module = &run->block->modules[role];
    const HpWeight *weight = module->weight;
    return (HpConvolution){.states = states_of(run, 0),
                           .n_rows = run->n_rows,
                           .width = weight->is_vector ? weight->cols : weight->rows,
                           .n_taps = weight->is_vector ? 1 : weight->cols,
                           .x = x,
                           .weight = weight->values,
                           .bias = module->bias ? module->bias->values : NULL,
                           .dweight = weight->gradient};
}

void hp_convolve(const HpBlockRun *run, HpRole role, const float *x, float *y)
{
    HpConvolution op = convolution_of(run, role, x);
    op.y = y;
    run->engine->kernels->convolution(run->engine->device, &op);
}

void hp_convolve_backward(const HpBlockRun *run, HpRole role, const float *x, const float *dy,
                          float *dx)
{
    HpConvolution op = convolution_of(run, role, x);
    op.dy = dy;
    op.dx = dx;
    run->engine->kernels->convolution_backward(run->engine->device, &op);
    hp_bias_backward(run->engine, &run->block->modules[role], run->n_rows, dy);
}

HpScan hp_scan_of(const HpBlockRun *run)
{
    const HpModelConfig *config = &run->engine->config;
    const HpWeight *a_log = hp_weight_in(run->block, HP_A_LOG);
    const HpWeight *dt_bias = hp_weight_in(run->block, HP_DT_BIAS);
    const HpWeight *skip = hp_weight_in(run->block, HP_SKIP);
    return (HpScan){.states = states_of(run, convolution_floats(run->block)),
                    .n_rows = run->n_rows,
                    .n_heads = config->scan.n_heads,
                    .n_key_heads = config->scan.n_key_heads,
                    .key_dim = config->scan.key_dim,
                    .value_dim = config->scan.value_dim,
                    .a_log = a_log->values,
                    .dt_bias = dt_bias->values,
                    .skip = skip ? skip->values : NULL,
                    .da_log = a_log->gradient,
                    .ddt_bias = dt_bias->gradient,
                    .dskip = skip ? skip->gradient : NULL};
}
