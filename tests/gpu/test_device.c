/* What must hold on any GPU, real or emulated. */
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/subject.h"
#include "gpu/borrowed.h"
#include "kernels/check.h"
#include "kernels/choose.h"

#include <math.h>
#include <pthread.h>

enum { N_SAMPLES = 5, N_SAMPLED = 7 };

static const HpKernels *gpu(void)
{
    const char *obstacle = NULL;
    g_autoptr(GError) error = NULL;
    const HpKernels *kernels = hp_kernels_choose("cuda", NULL, &obstacle, &error);
    g_assert_no_error(error);
    return kernels;
}

/* ---- Operations ---- */

static void test_matches_portable(void)
{
    g_autoptr(GError) error = NULL;
    hp_kernels_check(gpu(), 1, &error);
    g_assert_no_error(error);
}

/* Counts how often each row is listed, by adding a row of one 1 to it. */
typedef struct {
    const HpKernels *kernels;
    HpDevice *device;
    float *counts, *one;
} Tally;

enum { TALLY_ROWS = 300 };

static Tally tally_open(void)
{
    Tally tally = {gpu(), gpu()->open(1, 1), NULL, NULL};
    tally.counts = gpu()->alloc(tally.device, TALLY_ROWS * sizeof(float));
    tally.one = gpu()->alloc(tally.device, sizeof(float));
    gpu()->upload(tally.device, tally.one, &(float){1}, 1);
    return tally;
}

static void tally_add(const Tally *tally, int32_t row, size_t n)
{
    g_autofree int32_t *rows = g_new(int32_t, n), *zeros = g_new0(int32_t, n);
    for (size_t i = 0; i < n; i++)
        rows[i] = row;
    tally->kernels->add_rows(tally->device,
                             &(HpRows){tally->counts, tally->one, rows, zeros, n, 1, NULL});
}

static void tally_close(const Tally *tally, float counts[TALLY_ROWS])
{
    tally->kernels->download(tally->device, counts, tally->counts, TALLY_ROWS);
    tally->kernels->close(tally->device);
}

/* A row of Qwen's logits that an int can't index. The matrix starts that far before the one row
 * that exists, so it takes no 8 GB. */
static void test_row_past_2_to_31(void)
{
    enum { WIDTH = 151936 };
    const int32_t far[] = {14135};
    HpDevice *device = gpu()->open(1, 1);
    float *row = gpu()->alloc(device, WIDTH * sizeof(float));
    float *other = gpu()->alloc(device, WIDTH * sizeof(float));
    float *matrix = row - (size_t)*far * WIDTH;
    g_autofree float *values = g_new(float, WIDTH);
    for (size_t i = 0; i < WIDTH; i++)
        values[i] = (float)i;
    gpu()->upload(device, other, values, WIDTH);
    gpu()->copy_rows(device, &(HpRows){matrix, other, far, NULL, 1, WIDTH, NULL});
    gpu()->add_rows(device, &(HpRows){matrix, other, far, NULL, 1, WIDTH, NULL});
    gpu()->copy_rows(device, &(HpRows){other, matrix, NULL, far, 1, WIDTH, NULL});
    gpu()->download(device, values, other, WIDTH);
    gpu()->close(device);
    for (size_t i = 0; i < WIDTH; i++)
        g_assert_cmpfloat(values[i], ==, 2 * i);
}

/* Together they overflow the room for lists, and the last does so alone. */
static void test_long_lists(void)
{
    static const size_t lengths[] = {1, 200000, 200001, 3, 600000};
    Tally tally = tally_open();
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++)
        tally_add(&tally, (int32_t)i, lengths[i]);
    float counts[TALLY_ROWS];
    tally_close(&tally, counts);
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++)
        g_assert_cmpfloat(counts[i], ==, lengths[i]);
}

/* Each length makes a graph of its own, and they are more than are kept. */
static void test_many_graphs(void)
{
    Tally tally = tally_open();
    for (size_t row = 0; row < TALLY_ROWS; row++) {
        for (size_t round = 0; round < 3; round++) {
            tally_add(&tally, (int32_t)((row + round) % TALLY_ROWS), row + 1);
            tally.kernels->gpu->submit(tally.device, true);
        }
    }
    float counts[TALLY_ROWS];
    tally_close(&tally, counts);
    for (size_t row = 2; row < TALLY_ROWS; row++)
        g_assert_cmpfloat(counts[row], ==, 3 * row);
}

/* Whatever the logits, a pick is one of the choices, since the caller indexes by it. */
static void test_picks_among_nan(void)
{
    enum { N = 100 };
    const float rubbish[] = {NAN, INFINITY, -INFINITY};
    HpDevice *device = gpu()->open(1, 1);
    float values[N], *logits = gpu()->alloc(device, sizeof values);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(rubbish); i++) {
        for (size_t j = 0; j < N; j++)
            values[j] = i % 2 || j == N / 2 ? rubbish[i / 2] : 0;
        gpu()->upload(device, logits, values, N);
        HpPick picks[] = {{0, N, 0, 1, HP_PICK_SAMPLE, .uniform = 0.99},
                          {0, N, 0, 1, .index = HP_PICK_LIKELIEST}};
        gpu()->softmax(device, &(HpSoftmax){logits, picks, G_N_ELEMENTS(picks)});
        for (size_t j = 0; j < G_N_ELEMENTS(picks); j++)
            g_assert_true(picks[j].index >= 0 && picks[j].index < N);
    }
    gpu()->close(device);
}

/* ---- The engine ---- */

/* Prompts that share their start, with replies that the engine samples. */
static GPtrArray *sampled_batch_new(const Subject *subject, HpEngine *engine)
{
    GPtrArray *batch = batch_new();
    HpGeneration generations[N_SAMPLES];
    for (size_t i = 0; i < N_SAMPLES; i++) {
        Sample *sample = batch_add(batch, 1);
        HpRandom shared = hp_random_seed(1), own = hp_random_seed(2 + i);
        tokens_add_random(sample->prompt, &shared, 40, subject->n_tokens);
        tokens_add_random(sample->prompt, &own, 3 * i, subject->n_tokens);
        generations[i] = sample_generation(sample, N_SAMPLED, own);
    }
    hp_engine_generate(engine, generations, N_SAMPLES);
    return batch;
}

static double largest_gap(const GArray *a, const GArray *b)
{
    g_assert_cmpuint(a->len, ==, b->len);
    double gap = 0;
    for (size_t i = 0; i < a->len; i++) {
        g_assert_true(isfinite(floats(a)[i] - floats(b)[i]));
        gap = MAX(gap, fabsf(floats(a)[i] - floats(b)[i]));
    }
    return gap;
}

/* An epsilon above the gradients makes the step follow their size, and not just their sign. */
static GArray *step_new(HpEngine *engine)
{
    g_autoptr(GArray) before = engine_state_new(engine, HP_STATE_WEIGHTS);
    double norm = 0;
    g_assert_true(hp_engine_step(
        engine, &(HpAdamW){0.3, 0.9, 0.999, 1, .max_grad_norm = 1, .step = 1}, &norm, NULL));
    GArray *step = engine_state_new(engine, HP_STATE_WEIGHTS);
    for (size_t i = 0; i < step->len; i++)
        floats(step)[i] -= floats(before)[i];
    return step;
}

static float rising_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t index,
                             G_GNUC_UNUSED float logp)
{
    return -1;
}

/* Samples, trains in small chunks with recomputation, steps and scores again, beside fp32. */
static void test_whole_step(const Subject *subject)
{
    /* In tests/fixtures/pytorch, PyTorch's bf16 is off by this much on these models. */
    const double logp_tolerance = 0.08, step_tolerance = 0.03;
    const HpEngineOptions options = {.chunk_tokens = 45, .recompute = true};
    Subject reference = *subject;
    reference.kernels = "portable";
    g_autoptr(HpEngine) engine = subject_engine_new(subject, options);
    g_autoptr(HpEngine) cpu = subject_engine_new(&reference, options);
    g_autoptr(GPtrArray) batch = sampled_batch_new(subject, engine);
    g_autoptr(GArray) sampled = batch_logp_new(batch);
    g_autoptr(GArray) trained = batch_backward(engine, batch, rising_gradient, NULL);
    g_autoptr(GArray) expected = batch_backward(cpu, batch, rising_gradient, NULL);
    g_test_message(
        "largest gap in log-probs: %.2g from sampled to trained, %.2g from those to fp32",
        largest_gap(sampled, trained), largest_gap(trained, expected));
    g_assert_cmpfloat(largest_gap(sampled, trained), <, logp_tolerance);
    g_assert_cmpfloat(largest_gap(trained, expected), <, logp_tolerance);

    g_autoptr(GArray) step = step_new(engine), expected_step = step_new(cpu);
    g_autoptr(GArray) after = batch_score(engine, batch), expected_after = batch_score(cpu, batch);
    g_test_message("the step is off by %.2g; log-probs move by %.2g, and are then off by %.2g",
                   floats_relative_error(step, expected_step), largest_gap(after, trained),
                   largest_gap(after, expected_after));
    g_assert_cmpfloat(floats_relative_error(step, expected_step), <, step_tolerance);
    double moved = largest_gap(expected_after, expected);
    g_assert_cmpfloat(moved, >, 10 * logp_tolerance);
    g_assert_cmpfloat(largest_gap(after, expected_after), <,
                      logp_tolerance + step_tolerance * moved);
}

typedef struct {
    HpEngine *engine;
    GPtrArray *batch;
} Job;

static void *gradient_of_job(void *data)
{
    const Job *job = data;
    return batch_gradient_new(job->engine, job->batch);
}

/* No sum depends on which block comes first. The second engine moves to another thread. */
static void test_gradient_repeats(const Subject *subject)
{
    g_autoptr(GPtrArray) batch = batch_random(3, 6, subject->n_tokens);
    g_autoptr(HpEngine) first = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(HpEngine) second = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(GArray) expected = batch_gradient_new(first, batch), actual = NULL;
    Job job = {second, batch};
    pthread_t thread;
    g_assert_cmpint(pthread_create(&thread, NULL, gradient_of_job, &job), ==, 0);
    pthread_join(thread, (void **)&actual);
    floats_assert_equal("the gradient", actual, expected);
}

/* Among bf16 products, an error of a few percent in a recurrent kernel would pass for rounding. */
static void test_recurrence_is_exact(const Subject *subject)
{
    Subject exact = *subject;
    exact.kernels = "portable";
    g_autoptr(HpEngine) engine = subject_engine_new(&exact, (HpEngineOptions){.chunk_tokens = 45});
    g_autoptr(GPtrArray) batch = batch_random(3, 6, subject->n_tokens);
    g_autoptr(GArray) expected = batch_gradient_new(engine, batch);
    hp_engine_clear_cache(engine);
    borrowed_begin(engine, gpu());
    g_autoptr(GArray) actual = batch_gradient_new(engine, batch);
    g_assert_cmpuint(borrowed_end(engine), >, 0);
    g_test_message("relative error %.2g", floats_relative_error(actual, expected));
    g_assert_cmpfloat(floats_relative_error(actual, expected), <, 1e-4);
    /* A decay's gradient is a running sum of terms that nearly cancel, so it keeps fewer digits. */
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(engine, &n_params);
    for (const HpParam *param = params; param < params + n_params; param++) {
        const float *truth = floats(expected) + param->offset;
        size_t n = param->rows * param->cols;
        double error = floats_distance(floats(actual) + param->offset, truth, n) /
                       floats_distance(truth, NULL, n);
        if (!(error <= 1e-3))
            g_test_fail_printf("%s is off by %.2g", param->name, error);
    }
}

static void test_peak(const Subject *subject)
{
    g_autoptr(HpEngine) engine = subject_engine_new(subject, (HpEngineOptions){0});
    g_assert_cmpfloat(hp_engine_peak_gflops(engine), >, 0);
}

int main(int argc, char **argv)
{
    g_setenv("HAIRPIN_TEST_KERNELS", "cuda", TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/device/matches-portable", test_matches_portable);
    g_test_add_func("/device/long-lists", test_long_lists);
    g_test_add_func("/device/row-past-2-to-31", test_row_past_2_to_31);
    g_test_add_func("/device/many-graphs", test_many_graphs);
    g_test_add_func("/device/picks-among-nan", test_picks_among_nan);
    subject_add_test("/device/whole-step", "qwen3", HP_TRAIN_LORA, test_whole_step);
    subject_add_test("/device/whole-step", "qwen2", HP_TRAIN_FULL, test_whole_step);
    subject_add_test("/device/gradient-repeats", "families/qwen3_5_moe", HP_TRAIN_LORA,
                     test_gradient_repeats);
    subject_add_test("/device/gradient-repeats", "qwen3", HP_TRAIN_FULL, test_gradient_repeats);
    const char *recurrent =
        g_getenv("HAIRPIN_TEST_FAMILIES") ? *subject_recorded_models() : "families/qwen3_5";
    subject_add_test("/device/recurrence-is-exact", recurrent, HP_TRAIN_FULL,
                     test_recurrence_is_exact);
    subject_add_test("/device/peak", "llama", HP_TRAIN_NONE, test_peak);
    return g_test_run();
}
