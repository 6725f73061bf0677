#include "engine/plan.h"

#include "base/cluster.h"
#include "base/machine.h"
#include "engine/weights.h"

enum {
    CPU_CHUNK_TOKENS = 512,
    GPU_CHUNK_TOKENS = 1024,
    CPU_HEAD_ROWS = 64,
    LEAST_CHUNK_TOKENS = 32,
    AMPLE_CONTEXT = 8192,
    LEAST_CONTEXT = 1024,
    DEFAULT_CACHE_TOKENS = 1 << 16, /* at most, without a budget */
    GPU_CACHE_TOKENS = 1 << 18,
    MAX_CACHE_TOKENS = 1 << 20,
};
static const double default_cache_bytes = 1 << 30, usable_share = 0.8;
/* The rest is for what cuBLAS and the driver load as they go, for graphs, and for indices. */
static const double gpu_usable_share = 0.9;

/* One walk over the buffers serves to count them and to allocate them, so the two can't disagree.
 * Sizes are doubles, which no config can overflow. */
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

/* On a GPU, each projection shares its memory with its adapter. */
static void take_adapted(Walk *walk, const HpProjection *projection)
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
    for (size_t i = 0; joins_adapters && i < engine->config.n_layers; i++)
        for (size_t j = 0; j < HP_N_PROJECTIONS; j++)
            take_adapted(walk, &engine->layers[i].projections[j]);
    double largest_not_transposed = 0;
    for (size_t i = 0; i < engine->weights->len; i++) {
        HpWeight *weight = engine->weights->pdata[i];
        if (weight->is_vector) {
            weight->values = take(walk, !weight->is_trained, weight->cols);
            continue;
        }
        if (joins_adapters && (weight->is_adapted || weight->is_adapter))
            continue;
        weight->packed = take_matrix(walk, weight->rows, weight->cols);
        weight->transposed = (HpMatrix){0};
        if (!engine->n_trained || hp_reads_transposed(engine) ||
            (weight == engine->embedding && weight != engine->head))
            continue;
        if (engine->plan.both_packings || weight->is_adapter || weight == engine->head)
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

static HpTape take_tape(Walk *walk)
{
    const HpEngine *engine = walk->engine;
    const HpModelConfig *config = &engine->config;
    size_t rows = engine->plan.chunk_tokens;
    HpTape tape;
    tape.q = take(walk, rows, hp_query_width(engine));
    tape.raw_q = take(walk, rows * config->qk_norm, hp_query_width(engine));
    tape.raw_k = take(walk, rows * config->qk_norm, hp_key_width(engine));
    tape.attended = take(walk, rows, hp_query_width(engine));
    tape.log_sum_exp = take(walk, rows, config->n_heads);
    tape.middle = take(walk, rows, config->hidden);
    tape.gate = take(walk, rows, config->intermediate);
    tape.up = take(walk, rows, config->intermediate);
    for (size_t i = 0; i < HP_N_PROJECTIONS; i++)
        tape.low[i] = take(walk, rows, engine->options.lora_rank);
    return tape;
}

static void take_forward_buffers(Walk *walk)
{
    HpEngine *engine = walk->engine;
    HpBuffers *buffers = &engine->buffers;
    const HpModelConfig *config = &engine->config;
    size_t rows = engine->plan.chunk_tokens;
    buffers->x[0] = take(walk, rows, config->hidden);
    buffers->tapes[0] = take_tape(walk);
    buffers->normed = take(walk, rows, config->hidden);
    buffers->k = take(walk, rows, hp_key_width(engine));
    buffers->v = take(walk, rows, hp_key_width(engine));
    buffers->activated = take(walk, rows, config->intermediate);
    buffers->picked = take(walk, engine->plan.head_rows, config->hidden);
    buffers->picked_normed = take(walk, engine->plan.head_rows, config->hidden);
    buffers->logits = take(walk, engine->plan.head_rows, config->vocab);
    buffers->mask_weights = take(walk, HP_MASK_ROWS, config->hidden);
    size_t widest = MAX(config->hidden, hp_query_width(engine));
    buffers->staged = take(walk, HP_STAGED_ROWS, MAX(widest, config->intermediate));
    engine->rope_table = take(walk, engine->plan.max_context, config->head_dim);
}

static void take_backward_buffers(Walk *walk)
{
    HpEngine *engine = walk->engine;
    HpBuffers *buffers = &engine->buffers;
    const HpModelConfig *config = &engine->config;
    size_t rows = engine->plan.chunk_tokens;
    double key_gradient_bytes =
        (double)(rows + engine->plan.max_context) * (double)hp_key_width(engine) * sizeof(float);
    for (size_t i = 0; i < config->n_layers; i++) {
        buffers->x[i + 1] = take(walk, rows, config->hidden);
        if (i > 0)
            buffers->tapes[i] = engine->plan.recompute ? buffers->tapes[0] : take_tape(walk);
        buffers->dk[i] = take_growing(walk, key_gradient_bytes);
        buffers->dv[i] = take_growing(walk, key_gradient_bytes);
    }
    buffers->dx = take(walk, rows, config->hidden);
    buffers->dnormed = take(walk, rows, config->hidden);
    buffers->dwide = take(walk, rows, MAX(config->intermediate, hp_query_width(engine)));
    buffers->dq = take(walk, rows, hp_query_width(engine));
    buffers->spare = take(walk, rows, hp_query_width(engine));
    buffers->dlow = take(walk, rows, engine->options.lora_rank);
    buffers->dpicked = take(walk, engine->plan.head_rows, config->hidden);
}

/* For the largest product: a layer's, or the head's. */
static void take_gpu_scratch(Walk *walk)
{
    const HpEngine *engine = walk->engine;
    const HpModelConfig *config = &engine->config;
    size_t widest = MAX(config->hidden, MAX(config->intermediate, hp_query_width(engine)));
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
    engine->pages =
        take_growing(&walk, (double)engine->plan.n_pages * (double)hp_page_bytes(engine));
    return walk;
}

/* The spare page, the longest sequence, and the branches of one chunk of the backward pass. */
static size_t least_pages(const HpEngine *engine)
{
    const HpPlan *plan = &engine->plan;
    size_t n_pages = 1 + hp_cache_pages_for(plan->max_context) + hp_cache_pages_for(0);
    if (engine->n_trained)
        n_pages += plan->chunk_tokens / HP_PAGE_TOKENS + hp_max_spans(plan) * hp_cache_pages_for(0);
    return n_pages;
}

/* Gives up one more thing to save memory, and returns false when nothing is left. What the options
 * ask for is never given up. */
static bool shrink_plan(HpEngine *engine)
{
    HpPlan *plan = &engine->plan;
    bool chooses_context = !engine->options.max_context;
    bool only_context_is_left =
        plan->recompute && !plan->both_packings &&
        (engine->options.chunk_tokens || plan->chunk_tokens <= LEAST_CHUNK_TOKENS);
    size_t least_context = only_context_is_left ? LEAST_CONTEXT : AMPLE_CONTEXT;
    if (chooses_context && plan->max_context > least_context)
        plan->max_context = MAX(plan->max_context / 2, least_context);
    else if (only_context_is_left)
        return false;
    else if (!plan->recompute)
        plan->recompute = true;
    else if (plan->both_packings)
        plan->both_packings = false;
    else
        plan->chunk_tokens /= 2;
    return true;
}

static size_t wanted_pages(HpEngine *engine, size_t n_affordable)
{
    if (engine->options.memory_bytes)
        return MAX_CACHE_TOKENS / HP_PAGE_TOKENS;
    double weight_bytes = 0;
    for (size_t i = 0; i < engine->weights->len; i++) {
        const HpWeight *weight = engine->weights->pdata[i];
        weight_bytes += 2.0 * (double)weight->rows * (double)weight->cols;
    }
    size_t n_pages = (size_t)MAX(default_cache_bytes, weight_bytes) / hp_page_bytes(engine);
    n_pages = MIN(n_pages, DEFAULT_CACHE_TOKENS / HP_PAGE_TOKENS);
    /* A GPU is fast only with many sequences at once. The other half is left for a teacher. */
    if (engine->kernels->gpu)
        n_pages = MAX(n_pages, MIN(n_affordable / 2, GPU_CACHE_TOKENS / HP_PAGE_TOKENS));
    return n_pages;
}

/* Free memory, less what another engine of this process, such as the student's, has reserved and
 * not yet taken. */
static double unclaimed_bytes(const HpGpu *gpu)
{
    double bytes = (double)gpu->free_bytes() - (double)gpu->promised_bytes();
    return MAX(bytes, 0);
}

/* A GPU can't swap, so no setting raises its budget past what is free. */
static double budget_bytes(const HpEngine *engine)
{
    double asked = (double)engine->options.memory_bytes;
    if (!engine->kernels->gpu)
        return asked > 0 ? asked : usable_share * (double)hp_usable_memory_bytes();
    double usable = gpu_usable_share * unclaimed_bytes(engine->kernels->gpu);
    return asked > 0 ? MIN(asked, usable) : usable;
}

static bool refuse(const HpEngine *engine, double bytes, double budget, GError **error)
{
    const HpGpu *gpu = engine->kernels->gpu;
    g_autofree char *of_gpu = gpu ? g_strdup_printf("; the GPU has %.2f GB free, of which a tenth "
                                                    "is held back, and device=cpu does without it",
                                                    unclaimed_bytes(gpu) / 1e9)
                                  : g_strdup("");
    return hp_fail(error, HP_ERROR_LIMIT,
                   "the model needs at least %.0f bytes (%.2f GB) of memory with these "
                   "settings, and the budget is %.2f GB%s",
                   bytes, bytes / 1e9, budget / 1e9, of_gpu);
}

bool hp_plan_choose(HpEngine *engine, GError **error)
{
    const HpEngineOptions *options = &engine->options;
    HpPlan *plan = &engine->plan;
    bool is_gpu = engine->kernels->gpu != NULL;
    size_t longest = engine->config.max_context;
    size_t usual_chunk = is_gpu ? GPU_CHUNK_TOKENS : CPU_CHUNK_TOKENS;
    *plan =
        (HpPlan){.max_context = options->max_context ? MIN(options->max_context, longest) : longest,
                 .chunk_tokens = options->chunk_tokens ? options->chunk_tokens : usual_chunk,
                 .head_rows = is_gpu ? HP_MAX_HEAD_ROWS : CPU_HEAD_ROWS,
                 .recompute = options->recompute,
                 .both_packings = !hp_reads_transposed(engine)};
    double budget = budget_bytes(engine);
    double bytes = 0;
    do {
        plan->n_pages = least_pages(engine);
        bytes = walk_all(engine, false).bytes;
    } while (bytes > budget && shrink_plan(engine));
    if (bytes > budget)
        return refuse(engine, bytes, budget, error);
    size_t affordable = plan->n_pages + (size_t)((budget - bytes) / (double)hp_page_bytes(engine));
    plan->n_pages = CLAMP(wanted_pages(engine, affordable), plan->n_pages, affordable);
    return true;
}

bool hp_plan_allocate(HpEngine *engine, GError **error)
{
    Walk walk = walk_all(engine, true);
    if (walk.failed)
        return hp_fail(error, HP_ERROR_LIMIT,
                       "the %s refused %.2f GB of memory; set a smaller budget",
                       engine->kernels->gpu ? "GPU" : "system", walk.bytes / 1e9);
    engine->plan.n_bytes = (size_t)walk.bytes;
    return true;
}
