#include "engine/forward.h"

#include "engine/embedding.h"
#include "engine/weights.h"

const float *hp_block_input(const HpBlockRun *run, const float *x)
{
    if (!hp_weight_in(run->block, HP_NORM))
        return x;
    hp_norm(run->engine, hp_block_norm(run, HP_NORM, x, run->n_rows), run->engine->buffers.normed);
    return run->engine->buffers.normed;
}

void hp_scale_layer(const HpBlockRun *run, float *x)
{
    const HpWeight *scale = hp_weight_in(run->block, HP_LAYER_SCALE);
    if (scale)
        hp_scale(run->engine, run->n_rows, run->engine->config.hidden, scale->constants[0], x, NULL,
                 x);
}

/* y = x + the block's output, given what its forward function returned. No row depends on another,
 * and y may be x. */
static void finish_block(const HpBlockRun *run, const float *inner, const float *x, float *y)
{
    HpEngine *engine = run->engine;
    if (!hp_weight_in(run->block, HP_OUT)) {
        hp_scale(engine, run->n_rows, engine->config.hidden, 1, inner, x, y);
    } else if (hp_weight_in(run->block, HP_POST_NORM)) {
        float *normed = engine->buffers.normed;
        hp_project(run, HP_OUT, inner, NULL, run->tape->output);
        hp_norm(engine, hp_block_norm(run, HP_POST_NORM, run->tape->output, run->n_rows), normed);
        hp_scale(engine, run->n_rows, engine->config.hidden, 1, normed, x, y);
    } else {
        hp_project(run, HP_OUT, inner, x, y);
    }
    hp_scale_layer(run, y);
}

static const float *start_block(const HpBlockRun *run, const float *x)
{
    return run->block->ops->forward(run, hp_block_input(run, x));
}

static void embed(HpPass *pass, bool for_backward)
{
    HpEngine *engine = pass->engine;
    hp_pass_list_segments(pass);
    hp_weights_prepare(engine, for_backward);
    hp_submit(engine, false); /* what came before the layers differs from pass to pass */
    hp_embed(pass, engine->blocks[0].x);
    engine->forward_tokens += pass->n_rows - pass->n_padding;
}

void hp_forward_blocks(const HpPass *pass, size_t first, size_t end)
{
    HpEngine *engine = pass->engine;
    for (size_t i = first; i < end; i++) {
        HpLoadedBlock *block = &engine->blocks[i];
        HpBlockRun run = {engine, pass, block, &block->tape, pass->n_rows};
        float *y = i + 1 < engine->n_blocks ? block[1].x : engine->buffers.output;
        finish_block(&run, start_block(&run, block->x), block->x, y);
    }
}

const float *hp_forward_taped(HpPass *pass)
{
    embed(pass, true);
    hp_forward_blocks(pass, 0, pass->engine->n_blocks);
    return pass->engine->buffers.output;
}

/* ---- Without a backward pass ---- */

static HpBlockRun untaped_run(const HpPass *pass, size_t index, size_t n_rows)
{
    HpEngine *engine = pass->engine;
    HpLoadedBlock *block = &engine->blocks[index];
    return (HpBlockRun){engine, pass, block, &engine->buffers.tapes[block->place], n_rows};
}

static void run_in_place(const HpPass *pass, size_t first, size_t end, float *x, size_t n_rows)
{
    for (size_t i = first; i < end; i++) {
        HpBlockRun run = untaped_run(pass, i, n_rows);
        finish_block(&run, start_block(&run, x), x, x);
    }
}

/* Finishes block `index` and runs those after it, for only the rows that a token is chosen from. */
static void finish_for_choices(const HpPass *pass, size_t index, const float *inner, float *x,
                               const HpChoice *choices, size_t n)
{
    HpEngine *engine = pass->engine;
    HpBlockRun run = untaped_run(pass, index, n);
    g_autofree int32_t *rows = g_new(int32_t, n);
    for (size_t i = 0; i < n; i++)
        rows[i] = choices[i].row;
    size_t hidden = engine->config.hidden, width = hp_weight_in(run.block, HP_OUT)->cols;
    float *few_inner = engine->buffers.work[0], *few = engine->buffers.output;
    engine->kernels->copy_rows(engine->device,
                               &(HpRows){few_inner, inner, NULL, rows, n, width, NULL});
    engine->kernels->copy_rows(engine->device, &(HpRows){few, x, NULL, rows, n, hidden, NULL});
    finish_block(&run, few_inner, few, few);
    run_in_place(pass, index + 1, engine->n_blocks, few, n);
    engine->kernels->copy_rows(engine->device, &(HpRows){x, few, rows, NULL, n, hidden, NULL});
}

const float *hp_forward(HpPass *pass, const HpChoice *choices, size_t n_choices)
{
    HpEngine *engine = pass->engine;
    float *x = engine->blocks[0].x;
    size_t last = engine->n_blocks - 1;
    while (last > 0 && !engine->blocks[last].ops->mixes_tokens)
        last--;
    embed(pass, false);
    /* Layers' own inputs are kept by row, so with those every row is finished. */
    if (n_choices >= pass->n_rows || pass->recurs || engine->config.layer_input_dim ||
        !engine->blocks[last].ops->mixes_tokens) {
        run_in_place(pass, 0, engine->n_blocks, x, pass->n_rows);
    } else {
        run_in_place(pass, 0, last, x, pass->n_rows);
        HpBlockRun run = untaped_run(pass, last, pass->n_rows);
        const float *inner = start_block(&run, x);
        if (n_choices > 0)
            finish_for_choices(pass, last, inner, x, choices, n_choices);
    }
    hp_submit(engine, pass->recurs);
    return x;
}
