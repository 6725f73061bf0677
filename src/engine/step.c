/* The trained vector, and the AdamW step on it. */
#include "engine/shards.h"
#include "engine/weights.h"

#include <math.h>

const HpParam *hp_engine_params(const HpEngine *engine, size_t *n_params)
{
    *n_params = engine->params->len;
    return (const HpParam *)engine->params->data;
}

size_t hp_engine_n_trained(const HpEngine *engine)
{
    return engine->n_trained;
}

static double measure_gradient(const HpEngine *engine)
{
    HpShare shard = hp_own_shard(engine);
    double sum = engine->kernels->sum_squares(engine->device,
                                              hp_state_at(engine, HP_STATE_GRADIENT, shard.first),
                                              shard.end - shard.first);
    hp_cluster_sum(&sum, 1);
    return sqrt(sum);
}

/* The parameters from `first` on that decay alike, and so can share an update. */
static size_t count_alike(const GArray *params, size_t first)
{
    const HpParam *param = &g_array_index(params, HpParam, first);
    size_t n = 1;
    while (first + n < params->len && param[n].is_vector == param->is_vector)
        n++;
    return n;
}

bool hp_engine_step(HpEngine *engine, const HpAdamW *adamw, double *grad_norm, GError **error)
{
    g_assert(engine->n_trained > 0 && adamw->step > 0);
    gint64 start_us = g_get_monotonic_time();
    bool is_shared = hp_cluster()->n_ranks > 1;
    if (is_shared)
        hp_shards_sum_gradient(engine);
    *grad_norm = measure_gradient(engine);
    if (!isfinite(*grad_norm)) {
        hp_engine_write(engine, HP_STATE_GRADIENT, 0, engine->n_trained, NULL);
        return hp_fail(error, HP_ERROR_NUMERIC,
                       "the gradient is not finite, so the weights were left as they were; try a "
                       "lower learning rate");
    }
    /* The 1e-6 is PyTorch's, in clip_grad_norm_. */
    double scale = adamw->max_grad_norm > 0 ? adamw->max_grad_norm / (*grad_norm + 1e-6) : 1;
    double t = (double)adamw->step, decay = adamw->learning_rate * adamw->weight_decay;
    for (size_t i = 0, n = 0; i < engine->params->len; i += n) {
        const HpParam *param = &g_array_index(engine->params, HpParam, i);
        n = count_alike(engine->params, i);
        const HpParam *last = param + n - 1;
        HpShare part = hp_overlap(hp_own_shard(engine), param->offset,
                                  last->offset + last->rows * last->cols - param->offset);
        if (part.end == part.first)
            continue;
        HpUpdate update = {.weights = hp_state_at(engine, HP_STATE_WEIGHTS, part.first),
                           .gradient = hp_state_at(engine, HP_STATE_GRADIENT, part.first),
                           .moment1 = hp_state_at(engine, HP_STATE_MOMENT1, part.first),
                           .moment2 = hp_state_at(engine, HP_STATE_MOMENT2, part.first),
                           .n = part.end - part.first,
                           .gradient_scale = (float)MIN(scale, 1),
                           .beta1 = (float)adamw->beta1,
                           .beta2 = (float)adamw->beta2,
                           .epsilon = (float)adamw->epsilon,
                           .keep = param->is_vector ? 1 : (float)(1 - decay),
                           .step_size = (float)(adamw->learning_rate / (1 - pow(adamw->beta1, t))),
                           .root_correction2 = (float)sqrt(1 - pow(adamw->beta2, t))};
        engine->kernels->update(engine->device, &update);
    }
    if (is_shared)
        hp_shards_spread_weights(engine);
    hp_weights_changed(engine);
    hp_phase_end(engine, HP_PHASE_UPDATE, start_us);
    return true;
}
