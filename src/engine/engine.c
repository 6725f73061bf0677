/* Making an engine and taking it apart. */
#include "base/machine.h"
#include "engine/plan.h"
#include "engine/weights.h"
#include "kernels/choose.h"

const char *const hp_phase_names[HP_N_PHASES] = {"generate", "score", "backward", "update"};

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
    if (engine->config.head_dim > HP_MAX_HEAD_DIM)
        return hp_fail(error, HP_ERROR_LIMIT,
                       "the model's heads have %zu features; the limit is %d",
                       engine->config.head_dim, HP_MAX_HEAD_DIM);
    engine->kernels =
        hp_kernels_choose(options->device, options->kernels, &engine->gpu_obstacle, error);
    options->device = options->kernels = NULL;
    return engine->kernels != NULL;
}

static bool open_device(HpEngine *engine, GError **error)
{
    engine->device = engine->kernels->open(engine->options.n_threads, engine->plan.max_context);
    if (!engine->device && engine->kernels->gpu)
        return hp_fail(error, HP_ERROR_LIMIT, "the GPU has no memory left to start cuBLAS in");
    if (!engine->device)
        return hp_fail(error, HP_ERROR_LIMIT, "the system refused %zu threads or their memory",
                       engine->options.n_threads);
    if (!hp_plan_allocate(engine, error))
        return false;
    engine->cache = hp_cache_new(engine->plan.n_pages);
    g_autofree float *table = hp_rope_table_new(&engine->config, engine->plan.max_context);
    engine->kernels->upload(engine->device, engine->rope_table, table,
                            engine->plan.max_context * engine->config.head_dim);
    return true;
}

HpEngine *hp_engine_new(const HpModelConfig *config, HpWeightSource source,
                        const HpEngineOptions *options, GError **error)
{
    g_autoptr(HpEngine) engine = g_new(HpEngine, 1);
    *engine = (HpEngine){.config = *config,
                         .options = *options,
                         .buffers = {.x = g_new0(float *, config->n_layers + 1),
                                     .tapes = g_new0(HpTape, config->n_layers),
                                     .dk = g_new0(float *, config->n_layers),
                                     .dv = g_new0(float *, config->n_layers)}};
    if (!settle_options(engine, error))
        return NULL;
    hp_weights_describe(engine);
    if (!hp_plan_choose(engine, error) || !open_device(engine, error) ||
        !hp_weights_load(engine, source, error))
        return NULL;
    return g_steal_pointer(&engine);
}

void hp_engine_free(HpEngine *engine)
{
    if (!engine)
        return;
    if (engine->device)
        engine->kernels->close(engine->device);
    hp_cache_free(engine->cache);
    g_queue_clear(&engine->waiting);
    g_queue_clear(&engine->finished);
    g_queue_clear_full(&engine->running, g_free);
    g_clear_pointer(&engine->weights, g_ptr_array_unref);
    g_clear_pointer(&engine->params, g_array_unref);
    g_free(engine->layers);
    g_free(engine->buffers.x);
    g_free(engine->buffers.tapes);
    g_free(engine->buffers.dk);
    g_free(engine->buffers.dv);
    g_free(engine);
}

HpEngineInfo hp_engine_info(const HpEngine *engine)
{

    HpEngineInfo info = {.kernels = engine->kernels->name,
                         .is_gpu = engine->kernels->gpu != NULL,
                         .gpu_obstacle = engine->gpu_obstacle,
                         .n_threads = engine->options.n_threads,
                         .train = engine->options.train,
                         .max_context = engine->plan.max_context,
                         .chunk_tokens = engine->plan.chunk_tokens,
                         .cache_tokens = (engine->plan.n_pages - 1) * HP_PAGE_TOKENS,
                         .memory_bytes = engine->plan.n_bytes,
                         .recompute = engine->plan.recompute,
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
}
