/* Times LoRA steps and generation on a GPU, with random weights of a given shape. bench/peers gives
 * TRL the same work, which it reads from this program's JSON. */
#include "base/json.h"
#include "cli/command.h"
#include "engine/engine.h"
#include "kernels/choose.h"
#include "measure.h"

#include <math.h>

enum { N_TRIES = 4, LORA_RANK = 16, POOL_SIZE = 1000003 };

/* Each sequence is the shared prompt, then a prompt of its own, and then a reply. */
static const struct Workload {
    const char *name;
    bool trains; /* on the replies; otherwise they are sampled */
    size_t n_sequences, n_shared, n_prompt, n_reply;
} workloads[] = {
    {"lora_32x256", true, 32, 0, 1, 255},       {"lora_2x4096", true, 2, 0, 1, 4095},
    {"lora_16_shared", true, 16, 2048, 96, 32}, {"generate_1x4096", false, 1, 0, 4096, 64},
    {"generate_64x256", false, 64, 0, 256, 64},
};

/* Drawing billions of values would take longer than the measurement, so tensors are cut from one
 * pool of them. */
static bool read_from_pool(void *pool, const char *name, size_t rows, size_t cols, size_t first_row,
                           size_t n_rows, float *out, G_GNUC_UNUSED GError **error)
{
    float centre = rows == 1 ? 1 : 0, width = 4 / sqrtf((float)cols);
    size_t at = (g_str_hash(name) + first_row * cols) % POOL_SIZE;
    for (size_t i = 0; i < n_rows * cols; i++, at = at + 1 < POOL_SIZE ? at + 1 : 0)
        out[i] = centre + width * ((const float *)pool)[at];
    return true;
}

static float constant_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                               G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return -1e-3F;
}

static size_t length_of(const struct Workload *work)
{
    return work->n_shared + work->n_prompt + work->n_reply;
}

static bool train(HpEngine *engine, const struct Workload *work, const HpToken *ids, GError **error)
{
    g_autofree HpSequence *sequences = g_new(HpSequence, work->n_sequences);
    size_t n_prompt = work->n_shared + work->n_prompt;
    for (size_t i = 0; i < work->n_sequences; i++, ids += length_of(work))
        sequences[i] = (HpSequence){ids, ids + n_prompt, n_prompt, .n_response = work->n_reply};
    hp_engine_backward(engine, sequences, work->n_sequences, constant_gradient, NULL);
    HpAdamW adamw = {1e-5, 0.9, 0.999, 1e-8, .max_grad_norm = 1, .step = 1};
    double grad_norm = 0;
    return hp_engine_step(engine, &adamw, &grad_norm, error);
}

static void generate(HpEngine *engine, const struct Workload *work, const HpToken *ids)
{
    g_autofree HpGeneration *generations = g_new(HpGeneration, work->n_sequences);
    for (size_t i = 0; i < work->n_sequences; i++, ids += length_of(work))
        generations[i] = (HpGeneration){.prompt = ids,
                                        .n_prompt = work->n_shared + work->n_prompt,
                                        .max_tokens = work->n_reply,
                                        .temperature = 1,
                                        .random = hp_random_seed(i),
                                        .reply = hp_reply_new()};
    hp_engine_clear_cache(engine);
    hp_engine_generate(engine, generations, work->n_sequences);
    for (size_t i = 0; i < work->n_sequences; i++)
        hp_reply_free(generations[i].reply);
}

/* The fastest try, so the first is a warm-up. */
static json_t *measure_new(HpEngine *engine, size_t vocab, const struct Workload *work,
                           GError **error)
{
    size_t length = length_of(work);
    g_autofree HpToken *ids = g_new0(HpToken, work->n_sequences * length);
    HpRandom random = hp_random_seed(1);
    for (size_t i = 0; i < work->n_sequences; i++)
        for (size_t j = 0; j < length; j++)
            ids[i * length + j] =
                i > 0 && j < work->n_shared ? ids[j] : (HpToken)hp_random_below(&random, vocab);
    double fastest = INFINITY;
    for (size_t i = 0; i < N_TRIES; i++) {
        double start = wall_seconds();
        if (!work->trains)
            generate(engine, work, ids);
        else if (!train(engine, work, ids, error))
            return NULL;
        fastest = fmin(fastest, wall_seconds() - start);
    }
    return json_pack("{sf sb si si si si}", "seconds", fastest, "trains", work->trains, "sequences",
                     (int)work->n_sequences, "shared", (int)work->n_shared, "prompt",
                     (int)work->n_prompt, "reply", (int)work->n_reply);
}

static bool run(const char *config_path, size_t chunk_tokens, const char *only, GError **error)
{
    HpModelConfig config;
    const char *obstacle = NULL;
    const HpKernels *kernels = hp_kernels_choose("cuda", NULL, &obstacle, error);
    if (!kernels || !hp_model_config_read(config_path, &config, error))
        return false;
    g_autofree float *pool = g_new(float, POOL_SIZE);
    HpRandom random = hp_random_seed(1);
    for (size_t i = 0; i < POOL_SIZE; i++)
        pool[i] = (float)hp_random_uniform(&random) - 0.5F;
    HpEngineOptions options = {.device = "cuda",
                               .chunk_tokens = chunk_tokens,
                               .train = HP_TRAIN_LORA,
                               .lora_rank = LORA_RANK,
                               .lora_alpha = LORA_RANK};
    size_t free_bytes = kernels->gpu->free_bytes();
    g_autoptr(HpEngine) engine =
        hp_engine_new(&config, (HpWeightSource){read_from_pool, pool}, &options, error);
    if (!engine)
        return false;
    g_autoptr(json_t) results = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        if (only && !g_str_equal(only, workloads[i].name))
            continue;
        json_t *result = measure_new(engine, config.vocab, &workloads[i], error);
        if (!result)
            return false;
        json_object_set_new(results, workloads[i].name, result);
    }
    hp_print_json_take(json_pack("{sO si si sI}", "workloads", results, "tries", N_TRIES,
                                 "lora_rank", LORA_RANK, "gpu_bytes",
                                 (json_int_t)(free_bytes - kernels->gpu->free_bytes())));
    return true;
}

int main(int argc, char **argv)
{
    guint64 chunk_tokens = 0;
    if (argc < 2 || argc > 4 ||
        (argc > 2 && !g_ascii_string_to_unsigned(argv[2], 10, 0, 1 << 20, &chunk_tokens, NULL))) {
        fprintf(stderr, "usage: %s CONFIG.json [CHUNK_TOKENS [WORKLOAD]]\n", argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    return run(argv[1], chunk_tokens, argc > 3 ? argv[3] : NULL, &error) ? 0 : report_error(error);
}
