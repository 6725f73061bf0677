/* Making an engine and taking it apart. */
#include "base/machine.h"
#include "engine/activation_cache.h"
#include "engine/memory.h"
#include "engine/plan.h"
#include "engine/weights.h"
#include "kernels/choose.h"

const char *const hp_phase_names[HP_N_PHASES] = {"generate", "score", "backward", "update"};

const char *hp_precision_name(size_t index)
{
    static const char *const names[] = {"bf16", "int8", "int4", "auto"};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

static bool asks_to_quantise(const HpEngineOptions *options)
{
    return options->precision == HP_PRECISION_INT8 || options->precision == HP_PRECISION_INT4;
}

static size_t widest_head(const HpModelConfig *config)
{
    return MAX(config->head_dim, config->full_head_dim);
}

static size_t widest_state(const HpModelConfig *config)
{
    return MAX(config->scan.key_dim, config->scan.value_dim);
}

static bool check_limits(const HpModelConfig *config, GError **error)
{
    if (widest_head(config) > HP_MAX_HEAD_DIM)
        return hp_fail(error, HP_ERROR_LIMIT,
                       "the model's heads have %zu features; the limit is %d", widest_head(config),
                       HP_MAX_HEAD_DIM);
    if (widest_state(config) > HP_MAX_STATE_DIM)
        return hp_fail(error, HP_ERROR_LIMIT,
                       "the model's recurrent heads have %zu features; the limit is %d",
                       widest_state(config), HP_MAX_STATE_DIM);
    if (config->n_taps > HP_MAX_TAPS)
        return hp_fail(error, HP_ERROR_LIMIT,
                       "the model's convolutions span %zu tokens; the limit is %d", config->n_taps,
                       HP_MAX_TAPS);
    return true;
}

/* What the GPU's kernels lack for this model, or NULL. */
static const char *find_gpu_obstacle(const HpModelConfig *config)
{
    G_STATIC_ASSERT(HP_GPU_STATE_DIM == 128);
    if (widest_state(config) > HP_GPU_STATE_DIM)
        return "the GPU's recurrent layers take heads of at most 128 features, and the model's are "
               "wider";
    return NULL;
}

/* Where nothing asked for the GPU, a model that it can't run goes to the CPU. */
static bool choose_kernels(HpEngine *engine, GError **error)
{
    const HpEngineOptions *options = &engine->options;
    engine->kernels =
        hp_kernels_choose(options->device, options->kernels, &engine->gpu_obstacle, error);
    const char *obstacle = asks_to_quantise(options)
                               ? "the GPU's kernels take no precision but bf16"
                               : find_gpu_obstacle(&engine->config);
    if (!engine->kernels || !engine->kernels->gpu || !obstacle)
        return engine->kernels != NULL;
    const char *name = options->kernels ? options->kernels : g_getenv("HAIRPIN_KERNELS");
    if (g_strcmp0(options->device, "cuda") == 0 || g_strcmp0(name, "cuda") == 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "%s; device=cpu does without it", obstacle);
    engine->kernels = hp_kernels_choose("cpu", name, &engine->gpu_obstacle, error);
    engine->gpu_obstacle = obstacle;
    return engine->kernels != NULL;
}

static bool settle_options(HpEngine *engine, GError **error)
{
    HpEngineOptions *options = &engine->options;
    if (!options->n_threads)
        options->n_threads = hp_usable_cores();
    if (!options->n_tokens || options->n_tokens > engine->config.vocab)
        options->n_tokens = engine->config.vocab;
    if (options->train != HP_TRAIN_LORA)
        options->lora_rank = 0;
    else if (options->lora_rank < 1 || options->lora_rank > HP_MAX_RANK)
        return hp_fail(error, HP_ERROR_LIMIT, "an adapter's rank must be from 1 to %d, not %zu",
                       HP_MAX_RANK, options->lora_rank);
    if (options->train == HP_TRAIN_FULL && asks_to_quantise(options))
        return hp_fail(error, HP_ERROR_USAGE,
                       "precision=%s is for frozen weights, and train=full trains them all: use "
                       "train=lora or precision=bf16",
                       hp_precision_name(options->precision));
    bool is_settled = check_limits(&engine->config, error) && choose_kernels(engine, error);
    options->device = options->kernels = NULL;
    return is_settled;
}

static void fill_rope_table(HpEngine *engine, const HpRopeTable *table)
{
    size_t n_positions = engine->plan.max_context;
    g_autofree float *values = hp_rope_table_new(table->config, table->head_dim, n_positions);
    engine->kernels->upload(engine->device, table->values, values,
                            n_positions * hp_rope_width(table->config, table->head_dim));
}

static bool open_device(HpEngine *engine, GError **error)
{
    engine->device = engine->kernels->open(engine->options.n_threads, engine->plan.max_context);
    if (!engine->device && engine->kernels->gpu)
        return hp_fail(error, HP_ERROR_LIMIT, "the GPU has no memory left to start cuBLAS in");
    if (!engine->device)
        return hp_fail(error, HP_ERROR_LIMIT, "the system refused %zu threads or their memory",
                       engine->options.n_threads);
    if (!hp_memory_allocate(engine, error))
        return false;
    engine->cache = hp_cache_new(engine->plan.n_pages);
    engine->state_cache = hp_state_cache_new(engine->plan.n_states);
    engine->activation_cache = hp_activation_cache_new(engine);
    /* Kernels are handed the address of the first slot even where they use none. */
    float *slots[] = {engine->recurrent_states, engine->buffers.state_gradients};
    for (size_t i = 0; i < G_N_ELEMENTS(slots); i++)
        if (slots[i])
            hp_grow(engine, slots[i], engine->state_floats * sizeof(float));
    for (size_t i = 0; i < G_N_ELEMENTS(engine->ropes); i++)
        if (engine->ropes[i].config)
            fill_rope_table(engine, &engine->ropes[i]);
    return true;
}

/* An engine with a plan, and as yet no device. */
static HpEngine *planned_engine_new(const HpModelConfig *config, const HpEngineOptions *options,
                                    GError **error)
{
    g_autoptr(HpEngine) engine = g_new(HpEngine, 1);
    *engine = (HpEngine){.config = *config, .options = *options};
    if (!settle_options(engine, error))
        return NULL;
    hp_weights_describe(engine);
    return hp_plan_choose(engine, error) ? g_steal_pointer(&engine) : NULL;
}

HpEngine *hp_engine_new(const HpModelConfig *config, HpWeightSource source,
                        const HpEngineOptions *options, GError **error)
{
    g_autoptr(HpEngine) engine = planned_engine_new(config, options, error);
    if (!engine || !open_device(engine, error) || !hp_weights_load(engine, source, error))
        return NULL;
    return g_steal_pointer(&engine);
}

bool hp_engine_check(const HpModelConfig *config, const HpEngineOptions *options, GError **error)
{
    g_autoptr(HpEngine) engine = planned_engine_new(config, options, error);
    return engine != NULL;
}

void hp_engine_free(HpEngine *engine)
{
    if (!engine)
        return;
    if (engine->device)
        engine->kernels->close(engine->device);
    hp_cache_free(engine->cache);
    hp_state_cache_free(engine->state_cache);
    hp_activation_cache_free(engine->activation_cache);
    g_queue_clear(&engine->waiting);
    g_queue_clear(&engine->finished);
    g_queue_clear_full(&engine->running, g_free);
    g_clear_pointer(&engine->weights, g_ptr_array_unref);
    g_clear_pointer(&engine->params, g_array_unref);
    for (size_t i = 0; i < engine->n_blocks; i++) {
        g_free(engine->blocks[i].experts);
        hp_routing_free(engine->blocks[i].routing);
    }
    g_free(engine->blocks);
    g_free(engine);
}

HpEngineInfo hp_engine_info(const HpEngine *engine)
{
    HpEngineInfo info = {.kernels = engine->kernels->name,
                         .is_gpu = engine->kernels->gpu != NULL,
                         .gpu_obstacle = engine->gpu_obstacle,
                         .n_threads = engine->options.n_threads,
                         .train = engine->options.train,
                         .precision = engine->plan.precision,
                         .max_context = engine->plan.max_context,
                         .chunk_tokens = engine->plan.chunk_tokens,
                         .cache_tokens = (engine->plan.n_pages - 1) * HP_PAGE_TOKENS,
                         .kept_tokens = engine->plan.kept_tokens[HP_KEPT_ALL],
                         .memory_bytes = engine->plan.n_bytes,
                         .recompute = engine->plan.recompute,
                         .n_bands = engine->plan.n_bands,
                         .both_packings = engine->plan.both_packings,
                         .requested_tokens = engine->requested_tokens,
                         .forward_tokens = engine->forward_tokens,
                         .backward_tokens = engine->backward_tokens};
    for (size_t i = 0; i < HP_N_PHASES; i++)
        info.seconds[i] = (double)engine->phase_us[i] / G_USEC_PER_SEC;
    return info;
}

double hp_engine_peak_gflops(HpEngine *engine)
{
    enum { N_TRIES = 8 };
    double best = 0;
    for (size_t i = 0; i < N_TRIES; i++) {
        gint64 start_us = g_get_monotonic_time();
        double operations = engine->kernels->spin(engine->device);
        double rate = operations / 1e3 / (double)(g_get_monotonic_time() - start_us + 1);
        best = MAX(best, rate);
    }
    return best;
}

void hp_engine_clear_cache(HpEngine *engine)
{
    g_assert(engine->running.length == 0);
    hp_cache_clear(engine->cache);
    hp_state_cache_clear(engine->state_cache);
    hp_activation_cache_clear(engine->activation_cache);
}
