#include "engine/published.h"

#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/random_weights.h"
#include "model/layout.h"
#include "support/support.h"

#include <math.h>

/* The smallest of each family. Those with experts take over 60 GB, so they keep only their first
 * layers, at their real width. */
static const struct Shape {
    const char *name;
    size_t n_layers; /* 0 for all */
} shapes[] = {
    {"gemma-3-270m", 0},    {"lfm2-350m", 0},     {"qwen3.5-0.8b", 0}, {"smollm3-3b", 0},
    {"gemma-4-e2b", 0},     {"nemotron-h-4b", 0}, {"mistral-7b", 0},   {"nemotron-3-nano", 2},
    {"qwen3.5-35b-a3b", 1}, {"qwen3-30b-a3b", 1}, {"mixtral-8x7b", 1},
};

static HpModelConfig config_of(const struct Shape *shape)
{
    g_autofree char *relative = g_strdup_printf("tests/fixtures/published/%s.json", shape->name);
    g_autofree char *path = hp_test_source_path(relative);
    g_autoptr(GError) error = NULL;
    HpModelConfig config;
    hp_model_config_read(path, &config, &error);
    g_assert_no_error(error);
    if (shape->n_layers)
        config.n_layers = shape->n_layers;
    return config;
}

/* Room for the weights once, where the default would keep their transposes too. */
static size_t budget_bytes(const HpModelConfig *config)
{
    g_autoptr(GArray) layout = hp_model_layout_new(config);
    size_t n_weights = 0;
    for (guint i = 0; i < layout->len; i++)
        n_weights +=
            g_array_index(layout, HpTensor, i).rows * g_array_index(layout, HpTensor, i).cols;
    return 2 * n_weights + ((size_t)5 << 29);
}

static float rising_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t index,
                             G_GNUC_UNUSED float logp)
{
    return -1;
}

static double total(const GArray *logp)
{
    double sum = 0;
    for (size_t i = 0; i < logp->len; i++)
        sum += floats(logp)[i];
    return sum;
}

/* Samples a reply, finds the same log-probs in training, and makes it likelier with a LoRA step. */
static void test_samples_and_learns(gconstpointer shape)
{
    HpModelConfig config = config_of(shape);
    HpEngineOptions options = {.device = "cpu",
                               .n_threads = 1,
                               .memory_bytes = budget_bytes(&config),
                               .max_context = 64,
                               .train = HP_TRAIN_LORA,
                               .lora_rank = 4,
                               .lora_alpha = 4};
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEngine) engine = hp_engine_new(&config, hp_random_weights(), &options, &error);
    g_assert_no_error(error);
    g_autoptr(GPtrArray) batch = batch_new();
    Sample *sample = batch_add(batch, 10); /* a tied head is sure to repeat the last token */
    HpRandom random = hp_random_seed(1);
    tokens_add_random(sample->prompt, &random, 3, config.vocab);
    HpGeneration generation = sample_generation(sample, 2, random);
    hp_engine_generate(engine, &generation, 1);
    g_autoptr(GArray) sampled = batch_logp_new(batch);
    g_autoptr(GArray) trained = batch_backward(engine, batch, rising_gradient, NULL);
    floats_assert_equal("trained", trained, sampled);

    double norm = 0;
    hp_engine_step(engine, &(HpAdamW){1e-5, 0.9, 0.99, 1e-8, .step = 1}, &norm, &error);
    g_assert_no_error(error);
    g_autoptr(GArray) after = batch_score(engine, batch);
    g_test_message("in a plan of %.1f GB, the log-prob goes from %.4f to %.4f",
                   (double)hp_engine_info(engine).memory_bytes / 1e9, total(sampled), total(after));
    g_assert_true(isfinite(total(sampled)));
    g_assert_cmpfloat(total(after), >, total(sampled));
}

void published_add_tests(void)
{
    for (size_t i = 0; g_test_thorough() && i < G_N_ELEMENTS(shapes); i++) {
        g_autofree char *path = g_strconcat("/published/", shapes[i].name, NULL);
        g_test_add_data_func(path, &shapes[i], test_samples_and_learns);
    }
}
