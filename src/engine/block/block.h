/* What the engine asks of each kind of block. A block's norms and its residual sum are not its own
 * work: forward.c and backward.c do those alike for all. */
#pragma once

#include "engine/module.h"
#include "engine/pass.h"

/* A block at work on the rows of a pass. */
typedef struct {
    HpEngine *engine;
    const HpPass *pass;
    HpLoadedBlock *block;
    const HpTape *tape;
    size_t n_rows;
} HpBlockRun;

/* Widths are in floats for each row. */
typedef struct {
    size_t saved[HP_N_SAVED]; /* on the tape */
    size_t work[HP_N_WORK];   /* of buffers.work, which no block keeps anything in */
    size_t backward_work[HP_N_WORK];
    size_t page_bytes;   /* in each page of the cache */
    size_t state_floats; /* in each recurrent state */
} HpBlockNeeds;

struct HpBlockOps {
    bool mixes_tokens;
    HpBlockNeeds (*needs)(const HpEngine *engine, const HpLoadedBlock *block);
    /* Returns the input of its HP_OUT, or its output if it has none. That lies in work[0] only if
     * the block doesn't mix tokens. */
    const float *(*forward)(const HpBlockRun *run, const float *x);
    /* Sets dx from the gradient of its output, which here is after HP_OUT. It may spoil its tape.
     */
    void (*backward)(const HpBlockRun *run, const float *x, const float *dy, float *dx);
};

extern const HpBlockOps hp_attention_block, hp_delta_net_block, hp_mamba_block,
    hp_convolution_block, hp_mlp_block, hp_experts_block, hp_layer_input_block;

/* The weight in that role, or NULL. */
static inline const HpWeight *hp_weight_in(const HpLoadedBlock *block, HpRole role)
{
    return block->modules[role].weight;
}

static inline HpNorm hp_block_norm(const HpBlockRun *run, HpRole role, const float *x,
                                   size_t n_rows)
{
    return hp_norm_of(run->engine, hp_weight_in(run->block, role), x, n_rows);
}

static inline void hp_project(const HpBlockRun *run, HpRole role, const float *x, const float *add,
                              float *y)
{
    hp_linear(run->engine, &run->block->modules[role], run->n_rows, x, run->tape->low[role], add,
              y);
}

static inline void hp_project_backward(const HpBlockRun *run, HpRole role, const float *x,
                                       const float *dy, const float *add, float *dx)
{
    hp_linear_backward(run->engine, &run->block->modules[role], run->n_rows, x,
                       run->tape->low[role], dy, add, dx);
}
