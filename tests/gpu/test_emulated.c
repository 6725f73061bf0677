/* What takes a GPU that can be shaped at will: faults, small memories and old drivers. */
#include "cli/program.h"
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/random_weights.h"
#include "engine/subject.h"
#include "gpu/emulation/emulation.h"
#include "kernels/check.h"
#include "kernels/choose.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/launches.h"
#include "support/support.h"

#include <stdio.h>

static const HpKernels *gpu(void)
{
    const char *obstacle = NULL;
    g_autoptr(GError) error = NULL;
    const HpKernels *kernels = hp_kernels_choose(NULL, NULL, &obstacle, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(kernels->name, ==, "cuda");
    return kernels;
}

/* ---- The emulation itself ---- */

/* Without the self-check, which a subprocess has no use for. */
static void misuse(gconstpointer data)
{
    if (!g_test_subprocess()) {
        g_test_trap_subprocess(NULL, 0, 0);
        g_test_trap_assert_failed();
        g_test_trap_assert_stdout("*so far, so good*");
        g_test_trap_assert_stdout_unmatched("*unnoticed*");
        return;
    }
    const HpKernels *kernels = hp_cuda_search().kernels;
    HpDevice *device = kernels->open(1, 1);
    float on_host = 1, *on_gpu = kernels->alloc(device, sizeof *on_gpu);
    kernels->upload(device, on_gpu, &on_host, 1);
    puts("so far, so good");
    fflush(stdout);
    if (g_str_equal(data, "host-reads-the-gpu"))
        on_host = *(volatile float *)on_gpu;
    else if (g_str_equal(data, "gpu-reads-the-host"))
        kernels->copy_rows(device, &(HpRows){.to = on_gpu, .from = &on_host, .n = 1, .width = 1});
    else
        kernels->zero(device, on_gpu, sizeof *on_gpu + 1);
    kernels->gpu->wait(device);
    puts("unnoticed");
    fflush(stdout);
}

/* ---- The self-check ---- */

static void test_fault_is_caught(gconstpointer fault)
{
#ifdef __SANITIZE_ADDRESS__
    if (g_str_has_prefix(fault, "attention_")) {
        g_test_skip("the trials before attention's take too long under ASan");
        return;
    }
#endif
    const HpKernels *kernels = gpu();
    g_setenv("EMULATED_FAULT", fault, TRUE);
    g_autoptr(GError) error = NULL;
    hp_kernels_check(kernels, HP_GPU_SLACK, &error);
    g_unsetenv("EMULATED_FAULT");
    g_assert_error(error, HP_ERROR, HP_ERROR_NUMERIC);
    g_test_message("%s", error->message);
}

/* ---- Graphs ---- */

/* The replies cross into new pages on the way, which doesn't end the reuse. */
static void check_decoding(const Subject *subject, bool is_full)
{
    enum { N_SAMPLES = 3, N_NEW = 40 };
    g_setenv("EMULATED_MAPPING", is_full ? "0" : "1", TRUE); /* a full GPU can't grow its cache */
    g_autoptr(HpEngine) engine = subject_engine_new(subject, (HpEngineOptions){0});
    g_unsetenv("EMULATED_MAPPING");
    g_autoptr(GPtrArray) batch = batch_new();
    HpGeneration generations[N_SAMPLES];
    for (size_t i = 0; i < N_SAMPLES; i++) {
        HpRandom random = hp_random_seed(i);
        Sample *sample = batch_add(batch, 1);
        tokens_add_random(sample->prompt, &random, 5 + i, subject->n_tokens);
        generations[i] = sample_generation(sample, N_NEW, random);
    }
    size_t n_before = emulated_graph_launches();
    if (is_full)
        g_setenv("EMULATED_BYTES", "0", TRUE);
    hp_engine_generate(engine, generations, N_SAMPLES);
    g_unsetenv("EMULATED_BYTES");
    /* One pass reads the prompts, and the next is the first of its kind. */
    g_assert_cmpuint(emulated_graph_launches() - n_before, ==, is_full ? 0 : N_NEW - 2);

    hp_engine_clear_cache(engine);
    g_autoptr(GArray) sampled = batch_logp_new(batch), scored = batch_score(engine, batch);
    for (size_t i = 0; i < sampled->len; i++)
        g_assert_cmpfloat_with_epsilon(floats(sampled)[i], floats(scored)[i], 0.02);
}

static void test_decoding_runs_as_a_graph(const Subject *subject)
{
    check_decoding(subject, false);
}

static void test_full_gpu_does_without(const Subject *subject)
{
    check_decoding(subject, true);
}

/* ---- Memory ---- */

enum { EPISODE_TOKENS = 16000, LORA_RANK = 16 };

static HpModelConfig shape_of(const char *name)
{
    g_autofree char *relative = g_strdup_printf("bench/shapes/%s.json", name);
    g_autofree char *path = hp_test_source_path(relative);
    HpModelConfig config;
    g_assert_true(hp_model_config_read(path, &config, NULL));
    return config;
}

/* The engine has taken or set aside all its memory by the time that it asks for weights. */
static bool note_free_bytes(void *data, G_GNUC_UNUSED const char *name, G_GNUC_UNUSED size_t rows,
                            G_GNUC_UNUSED size_t cols, G_GNUC_UNUSED size_t first_row,
                            G_GNUC_UNUSED size_t n_rows, G_GNUC_UNUSED float *out, GError **error)
{
    *(size_t *)data = gpu()->gpu->free_bytes() - gpu()->gpu->promised_bytes();
    return hp_fail(error, HP_ERROR_IO, "there are no weights");
}

/* A card of 24 GB, less a gigabyte for the driver and a display. The chunks stay whole. */
static void test_qwen3_4b_fits_24_gb(void)
{
    gpu();
    HpModelConfig config = shape_of("qwen3-4b");
    HpEngineOptions options = {.max_context = EPISODE_TOKENS,
                               .chunk_tokens = 1024,
                               .train = HP_TRAIN_LORA,
                               .lora_rank = LORA_RANK,
                               .lora_alpha = LORA_RANK};
    size_t left_bytes = 0;
    g_autoptr(GError) error = NULL;
    g_setenv("EMULATED_BYTES", "23000000000", TRUE);
    g_assert_null(
        hp_engine_new(&config, (HpWeightSource){note_free_bytes, &left_bytes}, &options, &error));
    g_unsetenv("EMULATED_BYTES");
    g_assert_error(error, HP_ERROR, HP_ERROR_IO);
    g_test_message("%.2f GB are left", (double)left_bytes / 1e9);
    g_assert_cmpuint(left_bytes, >, 2000000000);
}

static double needed_bytes(const HpModelConfig *config, HpEngineOptions options)
{
    options.memory_bytes = 1;
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_engine_new(config, hp_random_weights(), &options, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_LIMIT);
    return g_ascii_strtod(strstr(error->message, "at least ") + strlen("at least "), NULL);
}

static void test_scale_page_is_current(void)
{
    static const char *const shapes[] = {"qwen3-1.7b", "qwen3-4b", "qwen3-8b", "llama-3-70b"};
    static const HpEngineOptions columns[] = {
        {.train = HP_TRAIN_NONE, .max_context = EPISODE_TOKENS},
        {.train = HP_TRAIN_LORA, .max_context = 4000},
        {.train = HP_TRAIN_LORA, .max_context = EPISODE_TOKENS},
        {.train = HP_TRAIN_FULL, .max_context = EPISODE_TOKENS},
    };
    g_autoptr(GString) table = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        HpModelConfig config = shape_of(shapes[i]);
        g_string_append_printf(table, "| `%s` |", shapes[i]);
        for (size_t j = 0; j < G_N_ELEMENTS(columns); j++) {
            HpEngineOptions options = columns[j];
            options.chunk_tokens = 1024;
            options.lora_rank = LORA_RANK;
            g_string_append_printf(table, " %.1f |", needed_bytes(&config, options) / 1e9);
        }
        g_string_append_c(table, '\n');
    }
    g_autofree char *path = hp_test_source_path("docs/hardware.md"), *page = NULL;
    g_assert_true(g_file_get_contents(path, &page, NULL, NULL));
    if (!strstr(page, table->str))
        g_test_fail_printf("docs/hardware.md should have these rows:\n%s", table->str);
}

/* The budget asks for more than the card has, which changes nothing. */
static HpEngine *engine_on_card_new(const HpModelConfig *config, double card_bytes, GError **error)
{
    g_autofree char *size = g_strdup_printf("%.0f", card_bytes);
    g_setenv("EMULATED_BYTES", size, TRUE);
    HpEngineOptions options = {.memory_bytes = (size_t)1 << 40,
                               .max_context = 256,
                               .train = HP_TRAIN_LORA,
                               .lora_rank = 4};
    HpEngine *engine = hp_engine_new(config, hp_random_weights(), &options, error);
    g_unsetenv("EMULATED_BYTES");
    return engine;
}

/* A token's activations take half a megabyte, so the card has room for 512 but not 1,024. */
static void test_small_card_takes_smaller_chunks(void)
{
    gpu();
    HpModelConfig config = {.n_layers = 2,
                            .hidden = 16,
                            .intermediate = 32768,
                            .n_heads = 1,
                            .n_kv_heads = 1,
                            .head_dim = 16,
                            .vocab = 64,
                            .max_context = 256,
                            .norm_eps = 1e-5F,
                            .rope.theta = 1e4};
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEngine) tight = engine_on_card_new(&config, 4.5e8, &error);
    g_assert_no_error(error);
    HpEngineInfo info = hp_engine_info(tight);
    g_assert_true(info.is_gpu && info.recompute);
    g_assert_cmpuint(info.chunk_tokens, ==, 512);
}

static void test_wide_states_go_to_the_cpu(void)
{
    gpu();
    g_autofree char *path = hp_test_source_path("tests/fixtures/families/qwen3_5.json");
    HpModelConfig config;
    g_assert_true(hp_model_config_read(path, &config, NULL));
    config.scan.value_dim = HP_GPU_STATE_DIM + 2;
    g_autoptr(HpEngine) engine =
        hp_engine_new(&config, hp_random_weights(), &(HpEngineOptions){0}, NULL);
    g_assert_false(hp_engine_info(engine).is_gpu);
    g_assert_nonnull(strstr(hp_engine_info(engine).gpu_obstacle, "at most 128 features"));
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_engine_check(&config, &(HpEngineOptions){.device = "cuda"}, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED);
}

/* The bytes that an engine with a context of 40,960 tokens holds after a step on a short batch. */
static size_t held_bytes(GArray **gradient)
{
    HpModelConfig config = {.n_layers = 2,
                            .hidden = 16,
                            .intermediate = 16,
                            .n_heads = 8,
                            .n_kv_heads = 8,
                            .head_dim = 64,
                            .vocab = 64,
                            .max_context = 40960,
                            .norm_eps = 1e-5F,
                            .rope.theta = 1e4};
    size_t free_bytes = gpu()->gpu->free_bytes();
    HpEngineOptions options = {
        .chunk_tokens = 32, .train = HP_TRAIN_LORA, .lora_rank = 4, .lora_alpha = 4};
    g_autoptr(HpEngine) engine = hp_engine_new(&config, hp_random_weights(), &options, NULL);
    g_assert_cmpuint(hp_engine_info(engine).max_context, ==, config.max_context);
    g_autoptr(GPtrArray) batch = batch_random(3, 2, config.vocab);
    *gradient = batch_gradient_new(engine, batch);
    return free_bytes - gpu()->gpu->free_bytes();
}

/* For the whole context, dk and dv would take 336 MB and the cache 168 MB or more. What is left is
 * mostly cuBLAS's workspace and the table of rotations. */
static void test_memory_follows_the_episodes(void)
{
    g_autoptr(GArray) grown = NULL, whole = NULL;
    g_assert_cmpuint(held_bytes(&grown), <, 64000000);
    g_setenv("EMULATED_MAPPING", "0", TRUE);
    g_assert_cmpuint(held_bytes(&whole), >, 504000000);
    g_unsetenv("EMULATED_MAPPING");
    floats_assert_equal("the gradient", grown, whole);
    g_assert_cmpuint(gpu()->gpu->promised_bytes(), ==, 0);
}

/* ---- The program ---- */

static const char recipe[] = "model: model\n"
                             "env: household:easy\n"
                             "max_turns: 1\n"
                             "eval_tasks: 0\n"
                             "stages:\n"
                             "  - {method: sft, episodes: 2, steps: 2}\n";

static const struct Case {
    const char *path, *line;
    int status;
    const char *part; /* of standard error */
} cases[] = {
    {"/program/picks-the-gpu", "hairpin train r.yaml", 0, "cuda kernels"},
    {"/program/refuses-a-mismatch", "EMULATED_FAULT=rope hairpin train r.yaml", 1,
     "the GPU failed its self-check: rope differs"},
    {"/program/keeps-to-the-cpu", "EMULATED_FAULT=rope hairpin train r.yaml device=cpu", 0,
     "step 2/2"},
    {"/program/keeps-to-named-kernels", "hairpin train r.yaml kernels=portable", 0,
     "portable kernels"},
    {"/program/needs-no-library", "LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES=-1 hairpin train r.yaml",
     0, "step 2/2"},
    {"/program/has-no-gpu", "CUDA_VISIBLE_DEVICES=-1 hairpin train r.yaml device=cuda", 1,
     "no GPU can be used: the driver says: no device"},
    {"/program/passes-over-an-old-gpu", "EMULATED_OLD_GPUS=1 hairpin train r.yaml", 0,
     "not using the GPU: the GPU has compute capability 7"},
    {"/program/has-an-old-driver", "EMULATED_DRIVER=11080 hairpin train r.yaml device=cuda", 1,
     "the driver is for CUDA 11"},
    /* Only the second GPU gets as far as the self-check. */
    {"/program/ranks-take-gpus-in-turn",
     "SLURM_LOCALID=3 EMULATED_OLD_GPUS=1 EMULATED_FAULT=product hairpin train r.yaml", 1,
     "self-check: linear differs"},
    {"/program/says-what-memory-it-needs",
     "EMULATED_BYTES=400000000 hairpin train r.yaml chunk_tokens=500000", 1,
     "the budget is 0.36 GB; the GPU has 0.40 GB free"},
    {"/program/finds-the-gpu-full", "EMULATED_BYTES=1000000 hairpin train r.yaml", 1,
     "too little free memory"},
};

static void test_program(gconstpointer data)
{
    const struct Case *c = data;
    g_autofree char *desk = desk_new(recipe);
    g_autoptr(Outcome) outcome = shell(desk, c->line);
    assert_status(outcome, c->status);
    assert_contains(outcome->err, c->part);
}

/* Two ranks add up to the same bits in any order, so the way through the host must give NCCL's. */
static void test_ranks_sum_by_nccl(void)
{
    if (!has_mpi())
        return;
    g_autofree char *desk = desk_new(recipe);
    g_autofree char *job = job_dup(2, "train r.yaml stages.0.episodes=4 --out");
    g_autofree char *line = g_strdup_printf("%s linked", job);
    g_autoptr(Outcome) linked = shell(desk, line);
    assert_status(linked, 0);
    if (strstr(linked->err, "built without nccl.h")) {
        g_test_skip("this build has no NCCL");
        return;
    }
    g_assert_null(strstr(linked->err, "NCCL"));
    g_autofree char *faulty_line = g_strdup_printf("EMULATED_FAULT=nccl %s faulty", job);
    g_autoptr(Outcome) faulty = shell(desk, faulty_line);
    assert_status(faulty, 0);
    assert_contains(faulty->err, "NCCL can't be used: its sums are wrong");
    g_assert_true(same_weights(desk, "linked/checkpoints/stage-0", "faulty/checkpoints/stage-0"));
}

/* The self-check makes 2 updates, and a step one. */
static void test_resumes_after_a_crash(void)
{
    g_autofree char *desk = desk_new(recipe);
    g_autoptr(Outcome) crashed = shell(desk, "EMULATED_FAULT=crash EMULATED_CRASH_AFTER=3 hairpin "
                                             "train r.yaml checkpoint_seconds=0 --out run");
    assert_refused(crashed, 1, "the GPU failed in cuStreamSynchronize");
    assert_contains(crashed->err, "step 1/2");
    g_autoptr(Outcome) resumed = shell(desk, "hairpin resume run device=cpu");
    assert_status(resumed, 0);
    assert_contains(resumed->err, "step 2/2");
    g_assert_null(strstr(resumed->err, "step 1/2  "));
    g_assert_null(strstr(resumed->err, "cuda"));
}

int main(int argc, char **argv)
{
    g_unsetenv("HAIRPIN_KERNELS");
    g_test_init(&argc, &argv, NULL);
    static const char *const misuses[] = {"host-reads-the-gpu", "gpu-reads-the-host", "overrun"};
    for (size_t i = 0; i < G_N_ELEMENTS(misuses); i++) {
        g_autofree char *path = g_strconcat("/emulation/stops/", misuses[i], NULL);
        g_test_add_data_func(path, misuses[i], misuse);
    }
#define NAME(name, Args) #name,
    static const char *const faults[] = {"product", "graph", HP_CUDA_KERNELS(NAME)};
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autofree char *path = g_strconcat("/self-check/catches/", faults[i], NULL);
        if (!g_str_equal(faults[i], "spin"))
            g_test_add_data_func(path, faults[i], test_fault_is_caught);
    }
    subject_add_test("/graphs/decoding", "qwen3", HP_TRAIN_LORA, test_decoding_runs_as_a_graph);
    subject_add_test("/graphs/full-gpu", "qwen3", HP_TRAIN_LORA, test_full_gpu_does_without);
    g_test_add_func("/limits/wide-states-go-to-the-cpu", test_wide_states_go_to_the_cpu);
    g_test_add_func("/memory/qwen3-4b-fits-24-gb", test_qwen3_4b_fits_24_gb);
    g_test_add_func("/memory/follows-the-episodes", test_memory_follows_the_episodes);
    g_test_add_func("/memory/small-card-takes-smaller-chunks",
                    test_small_card_takes_smaller_chunks);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].path, &cases[i], test_program);
    g_test_add_func("/program/ranks-sum-by-nccl", test_ranks_sum_by_nccl);
    g_test_add_func("/program/resumes-after-a-crash", test_resumes_after_a_crash);
    g_test_add_func("/memory/scale-page-is-current", test_scale_page_is_current);
    return g_test_run();
}
