/* A mixture of experts. Each expert's rows are gathered, go through its MLP, and are added to the
 * output. Experts take their turns in order, so a row's sum doesn't depend on the other rows. */
#include "engine/block/mlp.h"

enum { GATES, UPS, WEIGHTS }; /* on the tape, for each pair of the routing */
/* In buffers.work, after the MLP's own. */
enum { DACTIVATED = 1, GATHERED, RESULT, SUM, LOGITS, SHARED_LOGITS, WEIGHTED };

static HpBlockNeeds needs(const HpEngine *engine, G_GNUC_UNUSED const HpLoadedBlock *block)
{
    const HpExpertsConfig *experts = &engine->config.experts;
    size_t hidden = engine->config.hidden, widest = MAX(experts->width, experts->shared_width);
    size_t activations = experts->n_active * experts->width + experts->shared_width;
    return (HpBlockNeeds){
        .saved = {[GATES] = activations, [UPS] = activations, [WEIGHTS] = experts->n_active + 1},
        .work = {widest, [GATHERED] = hidden, [RESULT] = hidden, [SUM] = hidden,
                 [LOGITS] = experts->n, [SHARED_LOGITS] = 1},
        .backward_work = {[DACTIVATED] = widest, [WEIGHTED] = experts->n_active + 1}};
}

static float *download_new(HpEngine *engine, const float *values, size_t n)
{
    float *copy = g_new(float, n);
    engine->kernels->download(engine->device, copy, values, n);
    return copy;
}

static void route(const HpBlockRun *run, const float *x)
{
    HpEngine *engine = run->engine;
    const HpExpertsConfig *experts = &engine->config.experts;
    float *const *work = engine->buffers.work;
    hp_project(run, HP_ROUTER, x, NULL, work[LOGITS]);
    if (experts->gates_shared)
        hp_project(run, HP_SHARED_ROUTER, x, NULL, work[SHARED_LOGITS]);
    g_autofree float *logits = download_new(engine, work[LOGITS], run->n_rows * experts->n);
    g_autofree float *shared =
        experts->gates_shared ? download_new(engine, work[SHARED_LOGITS], run->n_rows) : NULL;
    const HpWeight *bias = hp_weight_in(run->block, HP_ROUTER_BIAS);
    hp_routing_free(run->block->routing);
    const HpRouting *routing = run->block->routing =
        hp_routing_new(experts, run->n_rows, logits, shared, bias ? bias->constants : NULL);
    engine->kernels->upload(engine->device, run->tape->saved[WEIGHTS], routing->weights,
                            routing->n_pairs);
}

typedef struct {
    HpMlp mlp;
    size_t first_pair;
    const int32_t *rows;
    float *weights;
} Expert;

/* The shared expert comes after the last. */
static Expert expert_of(const HpBlockRun *run, size_t index)
{
    const HpExpertsConfig *experts = &run->engine->config.experts;
    const HpRouting *routing = run->block->routing;
    bool is_shared = index == experts->n;
    size_t first = routing->first_pair[index], offset = first * experts->width;
    HpMlp mlp = {run->engine,
                 is_shared ? &run->block->modules[HP_SHARED_GATE] : run->block->experts[index],
                 &run->tape->low[is_shared ? HP_SHARED_GATE : HP_EXPERT_GATE],
                 routing->first_pair[index + 1] - first,
                 run->tape->saved[GATES] + offset,
                 run->tape->saved[UPS] + offset};
    return (Expert){mlp, first, routing->rows + first, run->tape->saved[WEIGHTS] + first};
}

static const float *gather(HpEngine *engine, const Expert *expert, const float *x)
{
    float *gathered = engine->buffers.work[GATHERED];
    engine->kernels->copy_rows(engine->device,
                               &(HpRows){gathered, x, NULL, expert->rows, expert->mlp.n_rows,
                                         engine->config.hidden, NULL});
    return gathered;
}

static const float *forward(const HpBlockRun *run, const float *x)
{
    HpEngine *engine = run->engine;
    size_t hidden = engine->config.hidden;
    float *result = engine->buffers.work[RESULT], *sum = engine->buffers.work[SUM];
    route(run, x);
    engine->kernels->zero(engine->device, sum, run->n_rows * hidden * sizeof *sum);
    for (size_t i = 0; i <= engine->config.experts.n; i++) {
        Expert expert = expert_of(run, i);
        const HpMlp *mlp = &expert.mlp;
        if (mlp->n_rows == 0)
            continue;
        const float *activated = hp_mlp_activate(mlp, gather(engine, &expert, x));
        hp_linear(engine, &mlp->modules[2], mlp->n_rows, activated, mlp->low[2], NULL, result);
        engine->kernels->add_rows(engine->device, &(HpRows){sum, result, expert.rows, NULL,
                                                            mlp->n_rows, hidden, expert.weights});
    }
    return sum;
}

/* Adds to dx, and leaves in WEIGHTED each pair's weight times the gradient of that weight. */
static void expert_backward(HpEngine *engine, const Expert *expert, const float *x, const float *dy,
                            float *dx)
{
    const HpMlp *mlp = &expert->mlp;
    float *const *work = engine->buffers.work;
    size_t n = mlp->n_rows, hidden = engine->config.hidden;
    engine->kernels->zero(engine->device, work[RESULT], n * hidden * sizeof(float));
    engine->kernels->add_rows(engine->device, &(HpRows){work[RESULT], dy, NULL, expert->rows, n,
                                                        hidden, expert->weights});
    const float *activated = hp_mlp_reactivate(mlp);
    hp_linear_backward(engine, &mlp->modules[2], n, activated, mlp->low[2], work[RESULT], NULL,
                       work[DACTIVATED]);
    engine->kernels->dot_rows(engine->device, &(HpRows){work[DACTIVATED], activated, NULL, NULL, n,
                                                        mlp->modules[2].weight->cols,
                                                        work[WEIGHTED] + expert->first_pair});
    hp_mlp_activate_backward(mlp, gather(engine, expert, x), work[DACTIVATED], work[RESULT]);
    HpRows scatter = {NULL, work[RESULT], expert->rows, NULL, n, hidden, NULL};
    scatter.to = dx;
    engine->kernels->add_rows(engine->device, &scatter);
}

static void routing_backward(const HpBlockRun *run, const float *x, float *dx)
{
    HpEngine *engine = run->engine;
    const HpExpertsConfig *experts = &engine->config.experts;
    float *const *work = engine->buffers.work;
    g_autofree float *weighted = download_new(engine, work[WEIGHTED], run->block->routing->n_pairs);
    g_autofree float *dlogits = g_new(float, run->n_rows * experts->n);
    g_autofree float *dshared = g_new(float, run->n_rows);
    hp_routing_backward(run->block->routing, experts, weighted, dlogits, dshared);
    engine->kernels->upload(engine->device, work[LOGITS], dlogits, run->n_rows * experts->n);
    hp_project_backward(run, HP_ROUTER, x, work[LOGITS], dx, dx);
    if (!experts->gates_shared)
        return;
    engine->kernels->upload(engine->device, work[SHARED_LOGITS], dshared, run->n_rows);
    hp_project_backward(run, HP_SHARED_ROUTER, x, work[SHARED_LOGITS], dx, dx);
}

static void backward(const HpBlockRun *run, const float *x, const float *dy, float *dx)
{
    HpEngine *engine = run->engine;
    engine->kernels->zero(engine->device, dx, run->n_rows * engine->config.hidden * sizeof *dx);
    for (size_t i = 0; i <= engine->config.experts.n; i++) {
        Expert expert = expert_of(run, i);
        if (expert.mlp.n_rows > 0)
            expert_backward(engine, &expert, x, dy, dx);
    }
    routing_backward(run, x, dx);
}

const HpBlockOps hp_experts_block = {false, needs, forward, backward};
