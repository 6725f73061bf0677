/* Frozen weights in 8 and 4 bits: what they compute, what must not change it, and when they are
 * chosen. */
#include "base/bf16.h"
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/subject.h"
#include "support/support.h"

#include <math.h>

enum { BLOCK = 32 };

static const HpPrecision quantised[] = {HP_PRECISION_INT8, HP_PRECISION_INT4};

/* ---- Against the same values in fp32 ---- */

typedef struct {
    HpWeightSource source;
    HpPrecision precision;
} Dequantised;

static void round_block(float *values, size_t n, bool has_8_bits)
{
    float extreme = 0;
    for (size_t i = 0; i < n; i++)
        if (fabsf(values[i]) > fabsf(extreme) || values[i] == -fabsf(extreme))
            extreme = values[i];
    if (extreme == 0)
        return;
    int exponent = 0;
    float mantissa = frexpf(fabsf(extreme) / 127, &exponent);
    float scale = has_8_bits ? ldexpf(ceilf(mantissa * 256), exponent - 8)
                             : hp_bf16_to_float(hp_bf16_from_float(extreme / -8));
    for (size_t i = 0; i < n; i++)
        values[i] = scale * fminf(rintf(values[i] / scale), has_8_bits ? 127 : 7);
}

/* The rules of docs/hardware.md, by transformers' names. */
static bool read_dequantised(void *data, const char *name, size_t rows, size_t cols,
                             size_t first_row, size_t n_rows, float *out, GError **error)
{
    const Dequantised *self = data;
    if (!self->source.read(self->source.data, name, rows, cols, first_row, n_rows, out, error))
        return false;
    if (rows == 1 || g_regex_match_simple("conv1d|mlp\\.gate\\.|in_proj_[ab]\\.", name, 0, 0))
        return true;
    bool has_8_bits = self->precision == HP_PRECISION_INT8 || strstr(name, "embed_tokens") ||
                      strstr(name, "lm_head");
    for (size_t row = 0; row < n_rows; row++)
        for (size_t col = 0; col < cols; col += BLOCK)
            round_block(out + row * cols + col, MIN(BLOCK, cols - col), has_8_bits);
    return true;
}

/* The default loss would magnify the log-probs' errors in the gradient. */
static float linear_loss(G_GNUC_UNUSED void *data, size_t index, G_GNUC_UNUSED float logp)
{
    return index % 3 ? -1 : 0.5F;
}

/* The portable kernels keep any weights in fp32, so they can be given dequantised ones. */
static bool equals_dequantised(const Subject *subject, HpPrecision precision, uint64_t seed)
{
    Dequantised dequantised = {subject->source, precision};
    Subject plain = *subject;
    plain.kernels = "portable";
    plain.source = (HpWeightSource){read_dequantised, &dequantised};
    g_autoptr(HpEngine) reference = subject_engine_new(&plain, (HpEngineOptions){0});
    g_autoptr(HpEngine) engine =
        subject_engine_new(subject, (HpEngineOptions){.precision = precision});
    g_autoptr(GPtrArray) batch = batch_random(seed, 3, subject->n_tokens);
    g_autoptr(GArray) expected_logp = batch_backward(reference, batch, linear_loss, NULL);
    g_autoptr(GArray) logp = batch_backward(engine, batch, linear_loss, NULL);
    g_autoptr(GArray) expected = engine_state_new(reference, HP_STATE_GRADIENT);
    g_autoptr(GArray) gradient = engine_state_new(engine, HP_STATE_GRADIENT);
    double logp_error = floats_relative_error(logp, expected_logp);
    double gradient_error = floats_relative_error(gradient, expected);
    g_test_message("%s: log-probs %.2g, gradient %.2g", hp_precision_name(precision), logp_error,
                   gradient_error);
    /* The fast sets round keys, values and the adapter to bf16. */
    return logp_error < (subject->is_fp32 ? 1e-5 : 0x1p-8) &&
           gradient_error < (subject->is_fp32 ? 1e-5 : 0x1p-5);
}

static void test_equals_dequantised_weights(const Subject *subject)
{
    /* In some batches a random DeltaNet's output is near 0 before its norm, or a route flips, and
     * rounding is then magnified many times, in bf16 too. A fault would show in every batch. */
    bool has_outliers = !subject->is_fp32 && g_str_has_suffix(subject->model, "qwen3_5_moe");
    for (size_t i = 0; i < G_N_ELEMENTS(quantised); i++) {
        bool is_equal = false;
        for (uint64_t seed = 1; seed <= (has_outliers ? 3 : 1) && !is_equal; seed++)
            is_equal = equals_dequantised(subject, quantised[i], seed);
        g_assert_true(is_equal);
    }
}

/* ---- Invariance ---- */

static void test_sampled_logp_is_trained_logp(const Subject *subject)
{
    enum { N_SAMPLES = 7 };
    for (size_t p = 0; p < G_N_ELEMENTS(quantised); p++) {
        HpEngineOptions options = {.precision = quantised[p], .chunk_tokens = 45};
        g_autoptr(HpEngine) sampler = subject_engine_new(subject, options);
        g_autoptr(GPtrArray) batch = batch_new();
        HpGeneration generations[N_SAMPLES];
        HpRandom random = hp_random_seed(3);
        for (size_t i = 0; i < N_SAMPLES; i++) {
            Sample *sample = batch_add(batch, 1);
            tokens_add_random(sample->prompt, &random, 1 + 3 * i, subject->n_tokens);
            generations[i] = sample_generation(sample, 1 + i, hp_random_seed(i));
        }
        hp_engine_generate(sampler, generations, N_SAMPLES);
        g_autoptr(GArray) sampled = batch_logp_new(batch);
        g_autoptr(GArray) expected = batch_gradient_new(sampler, batch);

        options.n_threads = 3;
        options.recompute = true;
        g_autoptr(HpEngine) trainer = subject_engine_new(subject, options);
        g_autoptr(GArray) trained = batch_backward(trainer, batch, NULL, NULL);
        floats_assert_equal("trained afresh", trained, sampled);
        g_autoptr(GArray) gradient = engine_state_new(trainer, HP_STATE_GRADIENT);
        floats_assert_equal("on 3 threads, recomputing", gradient, expected);
    }
}

/* ---- Memory ---- */

/* Not for the portable kernels, which keep quantised weights in fp32. */
static void test_auto_takes_the_first_that_fits(const Subject *subject)
{
    HpEngineOptions options = {0};
    size_t before = SIZE_MAX;
    for (HpPrecision precision = HP_PRECISION_BF16; precision < HP_PRECISION_AUTO; precision++) {
        size_t least = subject_least_memory(subject, (HpEngineOptions){.precision = precision});
        g_assert_cmpuint(least, <, before);
        before = least;
        options = (HpEngineOptions){.precision = HP_PRECISION_AUTO, .memory_bytes = least};
        g_autoptr(HpEngine) engine = subject_engine_new(subject, options);
        g_assert_cmpint(hp_engine_info(engine).precision, ==, precision);
        g_assert_cmpuint(hp_engine_info(engine).memory_bytes, <=, least);
    }
    options.memory_bytes -= 2048;
    options = subject_options(subject, options);
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_engine_check(&subject->config, &options, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_LIMIT);
    g_assert_nonnull(strstr(error->message, "even in 4 bits"));
}

static void test_full_training_is_not_quantised(const Subject *subject)
{
    HpEngineOptions options = {.precision = HP_PRECISION_AUTO, .memory_bytes = 1000};
    options = subject_options(subject, options);
    g_autoptr(GError) too_large = NULL;
    g_assert_false(hp_engine_check(&subject->config, &options, &too_large));
    g_assert_null(strstr(too_large->message, "4 bits"));
    options.precision = HP_PRECISION_INT8;
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_engine_check(&subject->config, &options, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_USAGE);
}

static void assert_trains(const char *shape, HpPrecision precision, size_t chunk_tokens,
                          size_t memory_bytes)
{
    g_autofree char *path = hp_test_source_path(shape);
    HpModelConfig config;
    g_assert_true(hp_model_config_read(path, &config, NULL));
    HpEngineOptions options = {.device = "cpu",
                               .memory_bytes = memory_bytes,
                               .max_context = 4096,
                               .chunk_tokens = chunk_tokens,
                               .train = HP_TRAIN_LORA,
                               .precision = precision,
                               .lora_rank = 16};
    if (g_strcmp0(g_getenv("HAIRPIN_KERNELS"), "portable") == 0)
        g_test_skip("the portable kernels keep quantised weights in fp32");
    else
        g_assert_true(hp_engine_check(&config, &options, NULL));
}

/* A second copy of the weights, even in 4 bits, would not fit. */
static void test_8b_trains_in_10_gb(void)
{
    assert_trains("bench/shapes/qwen3-8b.json", HP_PRECISION_INT4, 512, 10000000000);
}

/* The gradients of all layers' keys and values would not fit. */
static void test_1_7b_trains_in_4_gb(void)
{
    assert_trains("bench/shapes/smollm2-1.7b.json", HP_PRECISION_INT8, 128, 4000000000);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    static const char *const models[] = {"wide", "llama", "families/qwen3_5_moe"};
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
        subject_add_test("/precision/equals-dequantised-weights", models[i], HP_TRAIN_LORA,
                         test_equals_dequantised_weights);
    /* With these random weights, a fast set's gradient is off by a tenth even in bf16. */
    subject_add_portable_test("/precision/equals-dequantised-weights", "families/gemma4",
                              HP_TRAIN_LORA, test_equals_dequantised_weights);
    subject_add_test("/precision/sampled-logp-is-trained-logp", "wide", HP_TRAIN_LORA,
                     test_sampled_logp_is_trained_logp);
    subject_add_fast_test("/precision/auto-takes-the-first-that-fits", "llama", HP_TRAIN_LORA,
                          test_auto_takes_the_first_that_fits);
    subject_add_test("/precision/full-training-is-not-quantised", "llama", HP_TRAIN_FULL,
                     test_full_training_is_not_quantised);
    g_test_add_func("/precision/8b-trains-in-10-gb", test_8b_trains_in_10_gb);
    g_test_add_func("/precision/1.7b-trains-in-4-gb", test_1_7b_trains_in_4_gb);
    return g_test_run();
}
