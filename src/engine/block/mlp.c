#include "engine/block/mlp.h"

enum { GATE, UP }; /* among the modules, and on the tape */

/* An MLP without a gate applies its activation to `up`. */
static HpGlu glu_of(const HpMlp *mlp)
{
    static const HpActivation activations[] = {[HP_MLP_SWIGLU] = HP_SILU,
                                               [HP_MLP_GEGLU] = HP_GELU,
                                               [HP_MLP_SQUARED_RELU] = HP_SQUARED_RELU};
    bool is_gated = mlp->modules[GATE].weight != NULL;
    return (HpGlu){.gate = is_gated ? mlp->gate : mlp->up,
                   .up = is_gated ? mlp->up : NULL,
                   .n = mlp->n_rows * mlp->modules[UP].weight->rows,
                   .activation = activations[mlp->engine->config.mlp_type]};
}

const float *hp_mlp_reactivate(const HpMlp *mlp)
{
    HpGlu op = glu_of(mlp);
    op.y = mlp->engine->buffers.work[0];
    mlp->engine->kernels->glu(mlp->engine->device, &op);
    return op.y;
}

const float *hp_mlp_activate(const HpMlp *mlp, const float *x)
{
    if (mlp->modules[GATE].weight)
        hp_linear(mlp->engine, &mlp->modules[GATE], mlp->n_rows, x, mlp->low[GATE], NULL,
                  mlp->gate);
    hp_linear(mlp->engine, &mlp->modules[UP], mlp->n_rows, x, mlp->low[UP], NULL, mlp->up);
    return hp_mlp_reactivate(mlp);
}

void hp_mlp_activate_backward(const HpMlp *mlp, const float *x, const float *dactivated, float *dx)
{
    HpGlu op = glu_of(mlp);
    op.dy = dactivated;
    mlp->engine->kernels->glu_backward(mlp->engine->device, &op);
    if (op.up)
        hp_linear_backward(mlp->engine, &mlp->modules[GATE], mlp->n_rows, x, mlp->low[GATE],
                           mlp->gate, NULL, dx);
    hp_linear_backward(mlp->engine, &mlp->modules[UP], mlp->n_rows, x, mlp->low[UP], mlp->up,
                       op.up ? dx : NULL, dx);
}

/* ---- The block ---- */

static HpBlockNeeds needs(G_GNUC_UNUSED const HpEngine *engine, const HpLoadedBlock *block)
{
    size_t width = hp_weight_in(block, HP_UP)->rows;
    return (HpBlockNeeds){
        .saved = {[GATE] = hp_weight_in(block, HP_GATE) ? width : 0, [UP] = width},
        .work = {width},
        .backward_work = {width, width}};
}

static HpMlp mlp_of(const HpBlockRun *run)
{
    return (HpMlp){run->engine, &run->block->modules[HP_GATE], &run->tape->low[HP_GATE],
                   run->n_rows, run->tape->saved[GATE],        run->tape->saved[UP]};
}

static const float *forward(const HpBlockRun *run, const float *x)
{
    HpMlp mlp = mlp_of(run);
    return hp_mlp_activate(&mlp, x);
}

static void backward(const HpBlockRun *run, const float *x, const float *dy, float *dx)
{
    HpMlp mlp = mlp_of(run);
    float *dactivated = run->engine->buffers.work[1];
    hp_project_backward(run, HP_OUT, hp_mlp_reactivate(&mlp), dy, NULL, dactivated);
    hp_mlp_activate_backward(&mlp, x, dactivated, dx);
}

const HpBlockOps hp_mlp_block = {false, needs, forward, backward};
