#include "engine/forward.h"

#include "engine/activation_cache.h"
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
}

size_t hp_last_mixing_block(const HpEngine *engine)
{
    size_t last = engine->n_blocks - 1;
    while (last > 0 && !engine->blocks[last].ops->mixes_tokens)
        last--;
    return last;
}

/* A pass from which no token is chosen only leaves keys, values and states for later ones. */
static void start_last_block(HpBlockRun run, const float *x)
{
    HpPass unread = *run.pass;
    unread.attending = HP_ATTEND_KEYS_ONLY;
    run.pass = &unread;
    start_block(&run, x);
}

/* ---- For a backward pass ---- */

static HpBlockRun taped_run(const HpPass *pass, size_t index)
{
    HpLoadedBlock *block = &pass->engine->blocks[index];
    return (HpBlockRun){pass->engine, pass, block, &block->tape, pass->n_rows};
}

static float *output_of(HpEngine *engine, size_t index)
{
    return index + 1 < engine->n_blocks ? engine->blocks[index + 1].x : engine->buffers.output;
}

void hp_forward_blocks(const HpPass *pass, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        HpBlockRun run = taped_run(pass, i);
        finish_block(&run, start_block(&run, run.block->x), run.block->x,
                     output_of(pass->engine, i));
    }
}

static float *from_row(float *matrix, size_t row, size_t width)
{
    return matrix ? matrix + row * width : NULL;
}

/* Runs a block that the activation cache covers on some of the pass's rows. */
static void forward_part(const HpPass *pass, size_t index, HpKeptRows rows)
{
    HpEngine *engine = pass->engine;
    HpLoadedBlock *block = &engine->blocks[index];
    size_t first = rows.first_row, hidden = engine->config.hidden;
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(HpSpan));
    HpPass part = hp_pass_part(pass, first, rows.n_rows, spans);
    part.attending = rows.kept == HP_KEPT_ATTENDED ? HP_ATTEND_RESTORED : HP_ATTEND_FULLY;

    HpBlockNeeds needs = block->ops->needs(engine, block);
    HpTape tape = {.output = from_row(block->tape.output, first, hidden)};
    for (size_t i = 0; i < HP_N_SAVED; i++)
        tape.saved[i] = from_row(block->tape.saved[i], first, needs.saved[i]);
    for (size_t i = 0; i < HP_N_ROLES; i++)
        tape.low[i] = from_row(block->tape.low[i], first, engine->options.lora_rank);
    HpBlockRun run = {engine, &part, block, &tape, rows.n_rows};
    const float *x = block->x + first * hidden;
    finish_block(&run, start_block(&run, x), x, output_of(engine, index) + first * hidden);
}

/* The stretches of rows that still need computing, as HpKeptRows. Each reads all the weights, so
 * where they are many and short, it is quicker to forget what is kept and compute the rows at once.
 */
static GArray *missing_rows_new(GArray *kept, size_t n_rows)
{
    enum { ROWS_PER_STRETCH = 32, FEW_STRETCHES = 4 };
    GArray *missing = g_array_new(FALSE, FALSE, sizeof(HpKeptRows));
    for (size_t i = 0; i < kept->len; i++) {
        const HpKeptRows *rows = &g_array_index(kept, HpKeptRows, i);
        if (rows->kept != HP_KEPT_ALL && i > 0 && rows[-1].kept == rows->kept)
            g_array_index(missing, HpKeptRows, missing->len - 1).n_rows += rows->n_rows;
        else if (rows->kept != HP_KEPT_ALL)
            g_array_append_vals(missing, rows, 1);
    }
    if (missing->len > MAX(FEW_STRETCHES, n_rows / ROWS_PER_STRETCH)) {
        g_array_set_size(kept, 0);
        g_array_set_size(missing, 1);
        g_array_index(missing, HpKeptRows, 0) = (HpKeptRows){HP_KEPT_NOTHING, 0, n_rows, 0};
    }
    return missing;
}

bool hp_stops_at_keys(const HpEngine *engine, size_t n_choices)
{
    /* Each layer's own input needs a gradient from its block. */
    return n_choices == 0 && !engine->config.layer_input_dim &&
           engine->blocks[hp_last_mixing_block(engine)].ops == &hp_attention_block;
}

const float *hp_forward_taped(HpPass *pass, size_t n_choices)
{
    HpEngine *engine = pass->engine;
    g_autoptr(GArray) kept = hp_activation_cache_take(pass);
    g_autoptr(GArray) missing = missing_rows_new(kept, pass->n_rows);
    for (size_t i = 0; i < missing->len; i++)
        engine->forward_tokens += g_array_index(missing, HpKeptRows, i).n_rows;
    embed(pass, true);
    size_t last = hp_last_mixing_block(engine);
    for (size_t index = 0; index < last; index++) {
        HpBlockRun run = taped_run(pass, index);
        if (!hp_activation_cache_covers(engine, run.block)) {
            hp_forward_blocks(pass, index, index + 1);
            continue;
        }
        for (size_t i = 0; i < kept->len; i++)
            hp_activations_restore(&run, output_of(engine, index),
                                   g_array_index(kept, HpKeptRows, i));
        for (size_t i = 0; i < missing->len; i++)
            forward_part(pass, index, g_array_index(missing, HpKeptRows, i));
    }
    if (hp_stops_at_keys(engine, n_choices))
        start_last_block(taped_run(pass, last), engine->blocks[last].x);
    else
        hp_forward_blocks(pass, last, engine->n_blocks);
    return engine->buffers.output;
}

void hp_forward_until(HpPass *pass, size_t end)
{
    /* A token that is new to the cache needs its keys and values from every layer. */
    for (size_t row = 0; row < pass->n_rows; row++) {
        if (!hp_pass_row_is_cached(pass, row)) {
            hp_forward_taped(pass, 0);
            return;
        }
    }
    embed(pass, true);
    hp_forward_blocks(pass, 0, end - 1 - pass->engine->blocks[end - 1].place);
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

/* Runs the blocks before `end`, and leaves their activations for the backward pass if one is to
 * come. */
static void run_and_keep(const HpPass *pass, size_t end, float *x)
{
    g_autoptr(GArray) kept = hp_activation_cache_add(pass);
    for (size_t index = 0; index < end; index++) {
        run_in_place(pass, index, index + 1, x, pass->n_rows);
        HpBlockRun run = untaped_run(pass, index, pass->n_rows);
        for (size_t i = 0; i < kept->len && hp_activation_cache_covers(run.engine, run.block); i++)
            hp_activations_save(&run, x, g_array_index(kept, HpKeptRows, i));
    }
}

const float *hp_forward(HpPass *pass, const HpChoice *choices, size_t n_choices)
{
    HpEngine *engine = pass->engine;
    float *x = engine->blocks[0].x;
    size_t last = hp_last_mixing_block(engine);
    embed(pass, false);
    engine->forward_tokens += pass->n_rows - pass->n_padding;
    run_and_keep(pass, last, x);
    HpBlockRun run = untaped_run(pass, last, pass->n_rows);
    /* Layers' own inputs are kept by row, so with those every row is finished. */
    if (n_choices >= pass->n_rows || pass->recurs || engine->config.layer_input_dim ||
        !run.block->ops->mixes_tokens)
        run_in_place(pass, last, engine->n_blocks, x, pass->n_rows);
    else if (n_choices == 0)
        start_last_block(run, x);
    else
        finish_for_choices(pass, last, start_block(&run, x), x, choices, n_choices);
    hp_submit(engine, pass->recurs);
    return x;
}
