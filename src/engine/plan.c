#include "engine/plan.h"

#include "base/machine.h"
#include "engine/activation_cache.h"
#include "engine/bands.h"
#include "engine/memory.h"
#include "engine/weights.h"

#include <math.h>

enum {
    CPU_CHUNK_TOKENS = 512,
    GPU_CHUNK_TOKENS = 1024,
    CPU_HEAD_ROWS = 64,
    BRISK_CHUNK_TOKENS = 128,
    LEAST_CHUNK_TOKENS = 32,
    AMPLE_CONTEXT = 8192,
    LEAST_CONTEXT = 1024,
    DEFAULT_CACHE_TOKENS = 1 << 16, /* at most, without a budget */
    GPU_CACHE_TOKENS = 1 << 18,
    MAX_CACHE_TOKENS = 1 << 20,
    LEAST_STATES = 8,
    MOST_STATE_INTERVAL = 256,
};
static const double default_cache_bytes = 1 << 30, usable_share = 0.8;
/* The rest is for what cuBLAS and the driver load as they go, for graphs, and for indices. */
static const double gpu_usable_share = 0.9;

/* The spare page, the longest sequence, and the branches of one chunk of the backward pass. */
static size_t least_pages(const HpEngine *engine)
{
    const HpPlan *plan = &engine->plan;
    size_t n_pages = 1 + hp_cache_pages_for(plan->max_context) + hp_cache_pages_for(0);
    if (engine->n_trained)
        n_pages +=
            plan->chunk_tokens / HP_PAGE_TOKENS + hp_max_spans(engine) * hp_cache_pages_for(0);
    return n_pages;
}

/* A chunk of the backward pass keeps each state that has a gradient, and reaching it takes two. */
static size_t least_states(const HpEngine *engine)
{
    if (!hp_is_recurrent(engine))
        return 0;
    return MAX(LEAST_STATES, engine->n_trained ? hp_max_state_gradients(engine) + 2 : 0);
}

/* What the cache's pages may take without a budget, and its recurrent states too. */
static double usual_cache_bytes(const HpEngine *engine)
{
    double weight_bytes = 0;
    for (size_t i = 0; i < engine->weights->len; i++) {
        const HpWeight *weight = engine->weights->pdata[i];
        double each_bytes = weight->bits ? (double)weight->bits / 8 : 2;
        weight_bytes += each_bytes * (double)weight->rows * (double)weight->cols;
    }
    return MAX(default_cache_bytes, weight_bytes);
}

static size_t wanted_pages(const HpEngine *engine, size_t n_affordable)
{
    if (engine->options.memory_bytes)
        return MAX_CACHE_TOKENS / HP_PAGE_TOKENS;
    size_t n_pages = (size_t)usual_cache_bytes(engine) / engine->page_bytes;
    n_pages = MIN(n_pages, DEFAULT_CACHE_TOKENS / HP_PAGE_TOKENS);
    /* A GPU is fast only with many sequences at once. The other half is left for a teacher. */
    if (engine->kernels->gpu)
        n_pages = MAX(n_pages, MIN(n_affordable / 2, GPU_CACHE_TOKENS / HP_PAGE_TOKENS));
    return n_pages;
}

/* Gives recurrent states up to half of the spare bytes, and returns what it gave. Those kept at
 * intervals take about as much memory as the pages between them. */
static double add_states(HpEngine *engine, double spare_bytes)
{
    HpPlan *plan = &engine->plan;
    if (!hp_is_recurrent(engine))
        return 0;
    double state_bytes = hp_state_bytes(engine);
    size_t n_like_pages = engine->state_floats * sizeof(float) / engine->page_bytes;
    plan->state_interval =
        CLAMP(n_like_pages * HP_PAGE_TOKENS, HP_PAGE_TOKENS, MOST_STATE_INTERVAL);
    double most_bytes = spare_bytes / 2;
    if (!engine->options.memory_bytes && !engine->kernels->gpu)
        most_bytes = MIN(most_bytes, usual_cache_bytes(engine));
    size_t n_useful = 2 * HP_MAX_RUNNING + DEFAULT_CACHE_TOKENS / plan->state_interval;
    size_t n_added = (size_t)MIN(most_bytes / state_bytes, (double)n_useful);
    plan->n_states += n_added;
    return (double)n_added * state_bytes;
}

/* Without a budget, other programs and a local teacher may need the machine's spare memory too. */
static double activation_bytes(const HpEngine *engine, double spare_bytes)
{
    return MIN(spare_bytes / 3,
               engine->options.memory_bytes ? spare_bytes : 4 * default_cache_bytes);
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
    bool tried_all = engine->options.precision == HP_PRECISION_AUTO &&
                     engine->plan.precision == HP_PRECISION_INT4;
    return hp_fail(error, HP_ERROR_LIMIT,
                   "the model needs at least %.0f bytes (%.2f GB) of memory with these "
                   "settings%s, and the budget is %.2f GB%s",
                   bytes, bytes / 1e9, tried_all ? ", even in 4 bits" : "", budget / 1e9, of_gpu);
}

/* A way to save memory, with the least that chunks are halved to before the next is tried. */
typedef struct {
    size_t n_bands, least_chunk; /* 0 keeps the usual chunk */
    bool both_packings, recompute;
} Saving;

/* Roughly the fastest first. On AVX2, chunks of 128 tokens are as fast as those of 512, whereas
 * recomputing adds a forward pass. Shorter chunks read the weights too often for a faster CPU. */
static const Saving cpu_savings[] = {
    {1, 0, .both_packings = true},
    {1, BRISK_CHUNK_TOKENS, .both_packings = true},
    {1, BRISK_CHUNK_TOKENS, .recompute = false},
    {1, BRISK_CHUNK_TOKENS, .recompute = true},
    {2, BRISK_CHUNK_TOKENS, .recompute = true},
    {3, BRISK_CHUNK_TOKENS, .recompute = true},
    {1, LEAST_CHUNK_TOKENS, .recompute = true},
    {2, LEAST_CHUNK_TOKENS, .recompute = true},
    {4, LEAST_CHUNK_TOKENS, .recompute = true},
    {0},
};
static const Saving gpu_savings[] = {
    {1, 0, .recompute = false},
    {1, LEAST_CHUNK_TOKENS, .recompute = true},
    {0},
};

/* Plans the least cache with the longest chunks that fit. What the options ask for is never given
 * up. Returns the bytes that the plan takes. */
static double plan_with(HpEngine *engine, Saving saving, double budget)
{
    const HpEngineOptions *options = &engine->options;
    HpPlan *plan = &engine->plan;
    size_t usual_chunk = engine->kernels->gpu ? GPU_CHUNK_TOKENS : CPU_CHUNK_TOKENS;
    plan->chunk_tokens = options->chunk_tokens ? options->chunk_tokens : usual_chunk;
    plan->n_bands = saving.n_bands;
    plan->recompute = saving.recompute || options->recompute;
    plan->both_packings = saving.both_packings && !hp_reads_transposed(engine) &&
                          plan->precision == HP_PRECISION_BF16;
    for (;; plan->chunk_tokens /= 2) {
        plan->n_pages = least_pages(engine);
        plan->n_states = least_states(engine);
        double bytes = hp_memory_count(engine);
        if (bytes <= budget || options->chunk_tokens || !saving.least_chunk ||
            plan->chunk_tokens <= saving.least_chunk)
            return bytes;
    }
}

/* Plans the longest context that fits at that precision, but gives up no speed for more than an
 * ample one. Returns the bytes that it takes, or if no plan fits, the least that one would. */
static double plan_at(HpEngine *engine, HpPrecision precision, double budget)
{
    HpPlan *plan = &engine->plan;
    bool is_gpu = engine->kernels->gpu != NULL;
    size_t asked = engine->options.max_context, longest = engine->config.max_context;
    *plan = (HpPlan){.precision = precision,
                     .max_context = asked ? MIN(asked, longest) : longest,
                     .head_rows = is_gpu ? HP_MAX_HEAD_ROWS : CPU_HEAD_ROWS};
    hp_weights_set_bits(engine);
    for (double least = INFINITY;;) {
        bool has_spare_context = !asked && plan->max_context > AMPLE_CONTEXT;
        for (const Saving *saving = is_gpu ? gpu_savings : cpu_savings; saving->n_bands; saving++) {
            if (hp_bands_suit(engine, saving->n_bands))
                least = fmin(least, plan_with(engine, *saving, budget));
            if (least <= budget)
                return least;
            if (has_spare_context)
                break;
        }
        if (asked || plan->max_context <= LEAST_CONTEXT)
            return least;
        plan->max_context =
            MAX(plan->max_context / 2, has_spare_context ? AMPLE_CONTEXT : LEAST_CONTEXT);
    }
}

/* Precision is the last thing to be given up, since it alone changes the model. */
static double plan_first_to_fit(HpEngine *engine, double budget)
{
    bool can_quantise = engine->kernels->quantised && engine->options.train != HP_TRAIN_FULL;
    double bytes = plan_at(engine, HP_PRECISION_BF16, budget);
    if (bytes > budget && can_quantise)
        bytes = plan_at(engine, HP_PRECISION_INT8, budget);
    if (bytes > budget && can_quantise)
        bytes = plan_at(engine, HP_PRECISION_INT4, budget);
    return bytes;
}

bool hp_plan_choose(HpEngine *engine, GError **error)
{
    HpPlan *plan = &engine->plan;
    HpPrecision precision = engine->options.precision;
    double budget = budget_bytes(engine);
    double bytes = precision == HP_PRECISION_AUTO ? plan_first_to_fit(engine, budget)
                                                  : plan_at(engine, precision, budget);
    if (bytes > budget)
        return refuse(engine, bytes, budget, error);
    bytes += add_states(engine, budget - bytes);
    bytes += hp_activation_cache_plan(engine, activation_bytes(engine, budget - bytes));
    size_t affordable = plan->n_pages + (size_t)((budget - bytes) / (double)engine->page_bytes);
    plan->n_pages = CLAMP(wanted_pages(engine, affordable), plan->n_pages, affordable);
    return true;
}
