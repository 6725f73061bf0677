#include "engine/memory.h"

#include "base/cluster.h"
#include "engine/bands.h"
#include "engine/block/block.h"
#include "engine/weights.h"

typedef struct {
    HpEngine *engine;
    bool allocates, failed;
    double bytes;
} Walk;

static void *take_with(Walk *walk, void *(*alloc)(HpDevice *, size_t), double bytes)
{
    const HpGpu *gpu = walk->engine->kernels->gpu;
    walk->bytes += gpu ? gpu->taken_bytes(bytes) : bytes;
    if (!walk->allocates || bytes == 0)
        return NULL;
    void *memory = alloc(walk->engine->device, (size_t)bytes);
    walk->failed |= !memory;
    return memory;
}

static void *take_bytes(Walk *walk, double bytes)
{
    return take_with(walk, walk->engine->kernels->alloc, bytes);
}

/* For memory that hp_grow hands out. The plan counts all of it, so that it is there if needed. */
static void *take_growing(Walk *walk, double bytes)
{
    const HpKernels *kernels = walk->engine->kernels;
    return take_with(walk, kernels->gpu ? kernels->gpu->alloc_growing : kernels->alloc, bytes);
}

static float *take(Walk *walk, size_t rows, size_t width)
{
    return take_bytes(walk, (double)rows * (double)width * sizeof(float));
}

static double matrix_bytes(const HpEngine *engine, size_t n_out, size_t n_in)
{
    double least = 2.0 * (double)n_out * (double)n_in;
    return MAX(least, (double)engine->kernels->matrix_bytes(n_out, n_in));
}

static HpMatrix take_matrix(Walk *walk, size_t n_out, size_t n_in)
{
    return (HpMatrix){take_bytes(walk, matrix_bytes(walk->engine, n_out, n_in)), n_out, n_in, 0};
}

static HpMatrix take_quantised(Walk *walk, const HpWeight *weight)
{
    size_t n_out = weight->rows, n_in = weight->cols;
    double least = (double)n_out * (double)n_in * (double)weight->bits / 8;
    size_t bytes = walk->engine->kernels->quantised()->matrix_bytes(n_out, n_in, weight->bits);
    return (HpMatrix){take_bytes(walk, MAX(least, (double)bytes)), n_out, n_in, 0};
}

/* On a GPU, each projection shares its memory with its adapter. */
static void take_adapted(Walk *walk, const HpModule *projection)
{
    const HpGpu *gpu = walk->engine->kernels->gpu;
    size_t n_out = projection->weight->rows, n_in = projection->weight->cols;
    size_t rank = projection->down->rows;
    void *memory = take_bytes(walk, MAX(matrix_bytes(walk->engine, n_out, n_in),
                                        (double)gpu->adapted_bytes(n_out, n_in, rank)));
    if (!memory)
        return;
    HpAdapted placed = gpu->place_adapted(memory, n_out, n_in, rank);
    projection->weight->packed = placed.weight;
    projection->down->packed = placed.down;
    projection->up->packed = placed.up;
}

static void take_weights(Walk *walk)
{
    HpEngine *engine = walk->engine;
    bool joins_adapters = engine->kernels->gpu && engine->options.lora_rank;
    for (size_t i = 0; joins_adapters && i < engine->n_blocks; i++)
        for (size_t role = 0; role < HP_N_ROLES; role++)
            if (engine->blocks[i].modules[role].down)
                take_adapted(walk, &engine->blocks[i].modules[role]);
    const HpWeight *head = engine->outer[HP_HEAD].weight;
    double largest_not_transposed = 0;
    for (size_t i = 0; i < engine->weights->len; i++) {
        HpWeight *weight = engine->weights->pdata[i];
        if (!weight->is_packed) {
            weight->values = take(walk, weight->is_trained ? 0 : weight->rows, weight->cols);
            continue;
        }
        if (joins_adapters && (weight->is_adapted || weight->is_adapter))
            continue;
        weight->packed = weight->bits ? take_quantised(walk, weight)
                                      : take_matrix(walk, weight->rows, weight->cols);
        weight->transposed = (HpMatrix){0};
        if (!engine->n_trained || weight->bits || hp_reads_transposed(engine) ||
            (weight->is_table && weight != head))
            continue;
        if (engine->plan.both_packings || weight->is_adapter || weight == head)
            weight->transposed = take_matrix(walk, weight->cols, weight->rows);
        else
            largest_not_transposed =
                MAX(largest_not_transposed, matrix_bytes(engine, weight->cols, weight->rows));
    }
    engine->buffers.transposed = take_bytes(walk, largest_not_transposed);
    for (size_t i = 0; i < G_N_ELEMENTS(engine->states); i++)
        engine->states[i] =
            take(walk, 1,
                 i >= HP_STATE_MOMENT1 ? hp_share_of(engine->n_trained, 0).end : engine->n_trained);
}

/* ---- Activations ---- */

/* The widths of an HpTape's buffers. */
typedef struct {
    size_t output, saved[HP_N_SAVED], low[HP_N_ROLES];
} TapeWidths;

static void widen(size_t *widths, const size_t *needed, size_t n)
{
    for (size_t i = 0; i < n; i++)
        widths[i] = MAX(widths[i], needed[i]);
}

static void widen_tape(TapeWidths *widths, const HpEngine *engine, const HpLoadedBlock *block)
{
    HpBlockNeeds needs = block->ops->needs(engine, block);
    widen(widths->saved, needs.saved, HP_N_SAVED);
    if (hp_weight_in(block, HP_POST_NORM))
        widths->output = engine->config.hidden;
    for (size_t role = 0; role < HP_N_ROLES; role++)
        if (block->modules[role].down)
            widths->low[role] = engine->options.lora_rank;
}

static HpTape take_tape(Walk *walk, const TapeWidths *widths)
{
    size_t rows = walk->engine->plan.chunk_tokens;
    HpTape tape = {.output = take(walk, rows, widths->output)};
    for (size_t i = 0; i < HP_N_SAVED; i++)
        tape.saved[i] = take(walk, rows, widths->saved[i]);
    for (size_t i = 0; i < HP_N_ROLES; i++)
        tape.low[i] = take(walk, rows, widths->low[i]);
    return tape;
}

/* The tapes and work buffers that all layers share. */
static void take_shared_buffers(Walk *walk)
{
    HpEngine *engine = walk->engine;
    TapeWidths tapes[HP_MAX_LAYER_BLOCKS] = {0};
    size_t work[HP_N_WORK] = {engine->config.n_layers * engine->config.layer_input_dim};
    for (const HpLoadedBlock *block = engine->blocks; block < engine->blocks + engine->n_blocks;
         block++) {
        HpBlockNeeds needs = block->ops->needs(engine, block);
        widen_tape(&tapes[block->place], engine, block);
        widen(work, needs.work, HP_N_WORK);
        widen(work, needs.backward_work, engine->n_trained ? HP_N_WORK : 0);
        if (block->ops->mixes_tokens)
            widen(work, &hp_weight_in(block, HP_OUT)->cols, 1);
    }
    for (size_t i = 0; i < HP_MAX_LAYER_BLOCKS; i++)
        engine->buffers.tapes[i] = take_tape(walk, &tapes[i]);
    for (size_t i = 0; i < HP_N_WORK; i++)
        engine->buffers.work[i] = take(walk, engine->plan.chunk_tokens, work[i]);
}

static size_t widest_row(const HpEngine *engine)
{
    size_t widest = 0;
    for (size_t i = 0; i < engine->weights->len; i++)
        widest = MAX(widest, ((const HpWeight *)engine->weights->pdata[i])->cols);
    return widest;
}

static void take_forward_buffers(Walk *walk)
{
    HpEngine *engine = walk->engine;
    HpBuffers *buffers = &engine->buffers;
    const HpModelConfig *config = &engine->config;
    size_t rows = engine->plan.chunk_tokens, head_rows = engine->plan.head_rows;
    engine->blocks[0].x = take(walk, rows, config->hidden);
    buffers->output = take(walk, rows, config->hidden);
    buffers->normed = take(walk, rows, config->hidden);
    take_shared_buffers(walk);
    buffers->layer_inputs = take(walk, rows, config->n_layers * config->layer_input_dim);
    buffers->layer_projected = take(walk, rows, config->n_layers * config->layer_input_dim);
    buffers->picked = take(walk, head_rows, config->hidden);
    buffers->picked_normed = take(walk, head_rows, config->hidden);
    buffers->logits = take(walk, head_rows, config->vocab);
    buffers->uncapped = take(walk, config->logit_cap > 0 ? head_rows : 0, config->vocab);
    buffers->mask_weights = take(walk, HP_MASK_ROWS, config->hidden);
    buffers->staged = take(walk, HP_STAGED_ROWS, widest_row(engine));
    buffers->zeros = take(walk, config->v_norm || config->scan.n_heads,
                          MAX(widest_row(engine), HP_MAX_HEAD_DIM));
    for (HpRopeTable *table = engine->ropes; table < engine->ropes + G_N_ELEMENTS(engine->ropes);
         table++)
        if (table->config)
            table->values =
                take(walk, engine->plan.max_context, hp_rope_width(table->config, table->head_dim));
}

/* With recomputation, only the input of a layer's first block lasts until the backward pass. */
static void take_block_buffers(Walk *walk, size_t index)
{
    HpEngine *engine = walk->engine;
    HpLoadedBlock *block = &engine->blocks[index];
    size_t rows = engine->plan.chunk_tokens;
    bool shares_tape = engine->plan.recompute || block->shape.layer == 0;
    if (engine->plan.recompute && block->place > 0 && block->shape.layer > 0)
        block->x = engine->blocks[block->place].x;
    else if (index > 0)
        block->x = take(walk, rows, engine->config.hidden);
    TapeWidths widths = {0};
    widen_tape(&widths, engine, block);
    block->tape = shares_tape ? engine->buffers.tapes[block->place] : take_tape(walk, &widths);
    double key_gradient_bytes =
        (double)(rows + engine->plan.max_context) * (double)hp_key_width(block) * sizeof(float);
    const HpLoadedBlock *twin = hp_band_twin(engine, block);
    block->dk = twin == block ? take_growing(walk, key_gradient_bytes) : twin->dk;
    block->dv = twin == block ? take_growing(walk, key_gradient_bytes) : twin->dv;
}

static void take_backward_buffers(Walk *walk)
{
    HpEngine *engine = walk->engine;
    HpBuffers *buffers = &engine->buffers;
    size_t rows = engine->plan.chunk_tokens, hidden = engine->config.hidden;
    for (size_t i = 0; i < engine->n_blocks; i++)
        take_block_buffers(walk, i);
    buffers->dx = take(walk, rows, hidden);
    buffers->dnormed = take(walk, rows, hidden);
    buffers->dlow = take(walk, rows, engine->options.lora_rank);
    buffers->dpicked = take(walk, engine->plan.head_rows, hidden);
    buffers->between_bands =
        take(walk, engine->plan.n_bands > 1 ? hp_band_nodes(engine) : 0, hidden);
    buffers->state_gradients =
        take_growing(walk, (double)hp_max_state_gradients(engine) * hp_state_bytes(engine));
}

/* For the largest product: a layer's, or the head's. */
static void take_gpu_scratch(Walk *walk)
{
    const HpEngine *engine = walk->engine;
    const HpModelConfig *config = &engine->config;
    size_t widest = widest_row(engine);
    for (size_t i = 0; i < engine->weights->len; i++) {
        const HpWeight *weight = engine->weights->pdata[i];
        if (weight->is_packed && weight != engine->outer[HP_HEAD].weight && !weight->is_table)
            widest = MAX(widest, weight->rows);
    }
    double layer = (double)engine->plan.chunk_tokens *
                   (double)(widest + MAX(config->hidden, engine->options.lora_rank));
    double head = (double)engine->plan.head_rows * (double)(config->vocab + config->hidden);
    double bytes = 2 * MAX(layer, engine->n_trained ? head : 0);
    walk->bytes += engine->kernels->gpu->taken_bytes(bytes);
    if (walk->allocates)
        walk->failed |= !engine->kernels->gpu->reserve(engine->device, (size_t)bytes);
}

static Walk walk_all(HpEngine *engine, bool allocates)
{
    Walk walk = {.engine = engine, .allocates = allocates};
    take_weights(&walk);
    take_forward_buffers(&walk);
    if (engine->n_trained)
        take_backward_buffers(&walk);
    if (engine->kernels->gpu)
        take_gpu_scratch(&walk);
    engine->pages = take_growing(&walk, (double)engine->plan.n_pages * (double)engine->page_bytes);
    engine->recurrent_states =
        take_growing(&walk, (double)engine->plan.n_states * hp_state_bytes(engine));
    engine->activations = take(&walk, 1, engine->plan.activation_floats);
    return walk;
}

double hp_memory_count(HpEngine *engine)
{
    return walk_all(engine, false).bytes;
}

bool hp_memory_allocate(HpEngine *engine, GError **error)
{
    Walk walk = walk_all(engine, true);
    if (walk.failed)
        return hp_fail(error, HP_ERROR_LIMIT,
                       "the %s refused %.2f GB of memory; set a smaller budget",
                       engine->kernels->gpu ? "GPU" : "system", walk.bytes / 1e9);
    engine->plan.n_bytes = (size_t)walk.bytes;
    return true;
}
