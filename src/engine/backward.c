#include "engine/backward.h"

#include "engine/embedding.h"
#include "engine/forward.h"

/* Later chunks have already run, and attended to this chunk's keys and values. This starts the
 * chunk's rows of a block's dk or dv from the gradients that they left. */
static void load_pending_gradients(const HpPass *pass, HpPendingGradients from, size_t width,
                                   float *gradients)
{
    HpEngine *engine = pass->engine;
    size_t row_bytes = width * sizeof(float);
    float *waiting = gradients + (engine->plan.chunk_tokens + from.first_position) * width;
    engine->kernels->zero(engine->device, gradients, pass->n_rows * row_bytes);
    engine->kernels->copy_rows(
        engine->device,
        &(HpRows){
            .to = gradients, .from = waiting, .to_rows = from.rows, .n = from.n, .width = width});
    engine->kernels->zero(engine->device, waiting, from.n * row_bytes);
}

/* Takes buffers.dx from the gradient of the block's output to that of its input. */
static void block_backward(const HpPass *pass, HpLoadedBlock *block)
{
    HpEngine *engine = pass->engine;
    const HpBuffers *b = &engine->buffers;
    HpBlockRun run = {engine, pass, block, &block->tape, pass->n_rows};
    const float *dy = b->dx;
    hp_scale_layer(&run, b->dx);
    if (hp_weight_in(block, HP_POST_NORM) && pass->attending != HP_ATTEND_KEYS_ONLY) {
        hp_norm_backward(engine, hp_block_norm(&run, HP_POST_NORM, block->tape.output, run.n_rows),
                         b->dx, NULL, b->output);
        dy = b->output;
    }
    block->ops->backward(&run, hp_block_input(&run, block->x), dy, b->dnormed);
    if (hp_weight_in(block, HP_NORM))
        hp_norm_backward(engine, hp_block_norm(&run, HP_NORM, block->x, run.n_rows), b->dnormed,
                         b->dx, b->dx);
    else
        hp_scale(engine, run.n_rows, engine->config.hidden, 1, b->dnormed, b->dx, b->dx);
}

void hp_backward(const HpPass *pass, HpBand band, HpPendingGradients pending, size_t n_choices)
{
    HpEngine *engine = pass->engine;
    for (const HpLoadedBlock *block = engine->blocks + band.first;
         block < engine->blocks + band.end; block++) {
        if (!block->dk)
            continue;
        load_pending_gradients(pass, pending, hp_key_width(block), block->dk);
        load_pending_gradients(pass, pending, hp_key_width(block), block->dv);
    }
    bool is_last = band.end == engine->n_blocks;
    bool stopped = is_last && hp_stops_at_keys(engine, n_choices);
    size_t n_run = stopped ? hp_last_mixing_block(engine) + 1 : band.end;
    HpPass unread = *pass;
    unread.attending = HP_ATTEND_KEYS_ONLY;
    for (size_t end = n_run, first = 0; end > band.first; end = first) {
        first = end - 1 - engine->blocks[end - 1].place;
        /* With recomputation all layers share their tapes, which still hold the activations of
         * the model's last layer. */
        if (engine->plan.recompute && (end < n_run || !is_last))
            hp_forward_blocks(pass, first, end);
        for (size_t i = end; i-- > first;)
            block_backward(stopped && i + 1 == n_run ? &unread : pass, &engine->blocks[i]);
    }
    if (band.first == 0) {
        hp_embed_backward(pass, engine->blocks[0].x);
        engine->backward_tokens += pass->n_rows;
    }
    hp_submit(engine, false);
}
