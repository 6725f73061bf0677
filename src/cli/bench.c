/* hairpin bench: the engine's speed at prefill, decoding and training. bench/peers gives
 * the peers the same work, which it reads from this command's JSON. */
#include "base/json.h"
#include "base/progress.h"
#include "cli/command.h"
#include "cli/print.h"
#include "engine/engine.h"
#include "engine/preview.h"
#include "engine/random_weights.h"
#include "model/model.h"
#include "recipe/recipe.h"

#include <stdio.h>

enum {
    N_ROUNDS = 3,          /* the fastest counts, so the first is a warm-up */
    SEQUENCE_TOKENS = 512, /* of a prefill, and of a training step, where each one has a loss */
    PROMPT_TOKENS = 32,    /* before decoding starts */
    DECODE_TOKENS = 16,    /* for each sequence in a round */
    MAX_SEQUENCES = 64,
    LORA_RANK = 16,
};

static const HpModelConfig smollm2_135m = {
    .n_layers = 30,
    .hidden = 576,
    .intermediate = 1536,
    .n_heads = 9,
    .n_kv_heads = 3,
    .head_dim = 64,
    .vocab = 49152,
    .max_context = 8192,
    .norm_eps = 1e-5F,
    .tied = true,
    .rope.theta = 1e5,
};

/* ---- The work ---- */

/* What the rounds of one workload share. */
typedef struct {
    HpEngine *engine;
    size_t n_sequences;
    /* No two sequences start alike, so the engine has no prefix to share. */
    HpToken ids[MAX_SEQUENCES][SEQUENCE_TOKENS + 1];
    HpReply *replies[MAX_SEQUENCES];
    uint64_t n_steps;
} Work;

static Work *work_new(HpEngine *engine, size_t n_sequences, size_t n_tokens)
{
    Work *work = g_new0(Work, 1);
    work->engine = engine;
    work->n_sequences = n_sequences;
    HpRandom random = hp_random_seed(1);
    for (size_t i = 0; i < n_sequences; i++) {
        work->ids[i][0] = (HpToken)(i % n_tokens);
        for (size_t t = 1; t <= SEQUENCE_TOKENS; t++)
            work->ids[i][t] = (HpToken)hp_random_below(&random, n_tokens);
        work->replies[i] = hp_reply_new();
    }
    hp_engine_clear_cache(engine);
    return work;
}

static void work_free(Work *work)
{
    for (size_t i = 0; i < work->n_sequences; i++)
        hp_reply_free(work->replies[i]);
    g_free(work);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Work, work_free)

/* Adds n_new sampled tokens to each reply. */
static void generate(Work *work, size_t n_prompt, size_t n_new)
{
    HpGeneration generations[MAX_SEQUENCES];
    for (size_t i = 0; i < work->n_sequences; i++) {
        generations[i] = (HpGeneration){
            .prompt = work->ids[i],
            .n_prompt = n_prompt,
            .max_tokens = n_new,
            .temperature = 1,
            .random = hp_random_seed(i),
            .reply = work->replies[i],
        };
    }
    hp_engine_generate(work->engine, generations, work->n_sequences);
}

static void forget(Work *work)
{
    hp_engine_clear_cache(work->engine);
    hp_reply_free(work->replies[0]);
    work->replies[0] = hp_reply_new();
}

static bool prefill(Work *work, G_GNUC_UNUSED GError **error)
{
    forget(work);
    generate(work, SEQUENCE_TOKENS, 1);
    return true;
}

static bool decode(Work *work, G_GNUC_UNUSED GError **error)
{
    generate(work, PROMPT_TOKENS, DECODE_TOKENS);
    return true;
}

static float cross_entropy_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                                    G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return -1.0F / SEQUENCE_TOKENS;
}

static bool train(Work *work, GError **error)
{
    HpSequence sequence = {
        .prompt = work->ids[0],
        .n_prompt = 1,
        .response = work->ids[0] + 1,
        .n_response = SEQUENCE_TOKENS,
    };
    hp_engine_backward(work->engine, &sequence, 1, cross_entropy_gradient, NULL);
    HpAdamW adamw = {
        .learning_rate = 1e-5,
        .beta1 = 0.9,
        .beta2 = 0.999,
        .epsilon = 1e-8,
        .weight_decay = 0.01,
        .max_grad_norm = 1,
        .step = ++work->n_steps,
    };
    double grad_norm = 0;
    return hp_engine_step(work->engine, &adamw, &grad_norm, error);
}

static const struct Workload {
    const char *name;
    HpTrainMode train;
    size_t n_sequences, round_tokens; /* the tokens are for each sequence */
    bool (*round)(Work *work, GError **error);
} workloads[] = {
    {"prefill", HP_TRAIN_NONE, 1, SEQUENCE_TOKENS, prefill},
    {"decode_1", HP_TRAIN_NONE, 1, DECODE_TOKENS, decode},
    {"decode_16", HP_TRAIN_NONE, 16, DECODE_TOKENS, decode},
    {"decode_64", HP_TRAIN_NONE, MAX_SEQUENCES, DECODE_TOKENS, decode},
    {"lora_step", HP_TRAIN_LORA, 1, SEQUENCE_TOKENS, train},
    {"full_step", HP_TRAIN_FULL, 1, SEQUENCE_TOKENS, train},
};

/* ---- Measuring ---- */

typedef struct {
    const char *name;
    const HpModelConfig *config;
    HpWeightSource weights;
    size_t n_tokens;
    const HpPolicySettings *machine;
} Subject;

typedef struct {
    const char *kernels;
    size_t n_threads;
    double peak_gflops;
    double tokens_per_second[G_N_ELEMENTS(workloads)];
} Result;

static bool time_workload(const struct Workload *workload, Work *work, double *tokens_per_second,
                          GError **error)
{
    if (workload->round == decode)
        generate(work, PROMPT_TOKENS, 1);
    gint64 fastest_us = G_MAXINT64;
    for (size_t round = 0; round < N_ROUNDS; round++) {
        gint64 start_us = g_get_monotonic_time();
        if (!workload->round(work, error))
            return false;
        gint64 took_us = g_get_monotonic_time() - start_us;
        fastest_us = CLAMP(took_us, 1, fastest_us);
    }
    double n_tokens = (double)(workload->n_sequences * workload->round_tokens);
    *tokens_per_second = n_tokens * G_USEC_PER_SEC / (double)fastest_us;
    return true;
}

/* One precision must serve every workload, so here auto is bf16. */
static HpPrecision precision_of(const Subject *subject)
{
    HpPrecision asked = hp_precision_named(subject->machine->precision, HP_PRECISION_AUTO);
    return asked == HP_PRECISION_AUTO ? HP_PRECISION_BF16 : asked;
}

/* Quantised weights can't be trained. */
static HpTrainMode last_mode(const Subject *subject)
{
    return precision_of(subject) == HP_PRECISION_BF16 ? HP_TRAIN_FULL : HP_TRAIN_LORA;
}

static HpEngineOptions options_for(const Subject *subject, HpTrainMode mode)
{
    return (HpEngineOptions){
        .device = subject->machine->device,
        .kernels = subject->machine->kernels,
        .n_threads = subject->machine->threads,
        .memory_bytes = subject->machine->memory_mb << 20,
        .chunk_tokens = subject->machine->chunk_tokens,
        .n_tokens = subject->n_tokens,
        .train = mode,
        .precision = precision_of(subject),
        .lora_rank = LORA_RANK,
        .lora_alpha = LORA_RANK,
    };
}

static bool measure_mode(const Subject *subject, HpTrainMode mode, Result *result, GError **error)
{
    HpEngineOptions options = options_for(subject, mode);
    g_autoptr(HpEngine) engine = hp_engine_new(subject->config, subject->weights, &options, error);
    if (!engine)
        return false;
    HpEngineInfo info = hp_engine_info(engine);
    if (info.max_context <= SEQUENCE_TOKENS)
        return hp_fail(error, HP_ERROR_LIMIT, "%s has a context of %zu tokens, and bench needs %d",
                       subject->name, info.max_context, SEQUENCE_TOKENS + 1);
    if (mode == HP_TRAIN_NONE)
        *result = (Result){info.kernels, info.n_threads, hp_engine_peak_gflops(engine), {0}};

    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        if (workloads[i].train != mode)
            continue;
        hp_progress_note("timing %s", workloads[i].name);
        g_autoptr(Work) work = work_new(engine, workloads[i].n_sequences, subject->n_tokens);
        if (!time_workload(&workloads[i], work, &result->tokens_per_second[i], error))
            return false;
    }
    return true;
}

/* ---- The command ---- */

static void print_json(const Subject *subject, const Result *result)
{
    json_t *rates = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++)
        if (workloads[i].train <= last_mode(subject))
            json_object_set_new(rates, workloads[i].name, json_real(result->tokens_per_second[i]));
    json_t *work = json_pack("{si si si si si}", "rounds", N_ROUNDS, "sequence_tokens",
                             SEQUENCE_TOKENS, "prompt_tokens", PROMPT_TOKENS, "decode_tokens",
                             DECODE_TOKENS, "lora_rank", LORA_RANK);
    hp_print_json_take(json_pack("{so ss ss sI sf so so}", "model",
                                 hp_json_string_new(subject->name), "kernels", result->kernels,
                                 "precision", hp_precision_name(precision_of(subject)), "threads",
                                 (json_int_t)result->n_threads, "peak_gflops", result->peak_gflops,
                                 "tokens_per_second", rates, "work", work));
}

static void print_table(const Subject *subject, const Result *result)
{
    hp_printf("%s\nkernels: %s, threads: %zu, peak: %.0f GFLOP/s, precision: %s\n", subject->name,
              result->kernels, result->n_threads, result->peak_gflops,
              hp_precision_name(precision_of(subject)));
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++)
        if (workloads[i].train <= last_mode(subject))
            printf("%-10s %8.0f tokens/s\n", workloads[i].name, result->tokens_per_second[i]);
}

static bool run_bench(const HpArguments *arguments, GError **error)
{
    g_autoptr(GPtrArray) entries = hp_entries_new();
    g_auto(HpRecipe) recipe = {0};
    if (!hp_recipe_override(entries, arguments->overrides,
                            hp_command_bench.keys | HP_KEYS_OWN_MODEL, error) ||
        !hp_recipe_read(&recipe, entries, error))
        return false;
    if (recipe.policy.adapter || recipe.policy.chat_format)
        return hp_fail(error, HP_ERROR_USAGE, "this command can't set %s",
                       recipe.policy.adapter ? "adapter" : "chat_format");
    Subject subject = {"random weights in the shape of SmolLM2-135M", &smollm2_135m,
                       hp_random_weights(), smollm2_135m.vocab, &recipe.policy};
    g_autoptr(HpModel) model = NULL;
    if (arguments->operand) {
        HpEngineOptions largest = options_for(&subject, last_mode(&subject));
        if (!hp_engine_preview(arguments->operand, &largest, hp_progress_download(), error))
            return false;
        model = hp_model_open(arguments->operand, hp_progress_download(), error);
        if (!model)
            return false;
        HpWeightSource weights = {hp_model_read_rows, model};
        subject = (Subject){model->name, &model->config, weights, model->n_tokens, &recipe.policy};
    }

    Result result = {0};
    for (HpTrainMode mode = HP_TRAIN_NONE; mode <= last_mode(&subject); mode++) {
        if (!measure_mode(&subject, mode, &result, error))
            return false;
    }
    (arguments->json ? print_json : print_table)(&subject, &result);
    return true;
}

const HpCommand hp_command_bench = {
    .name = "bench",
    .operand = "MODEL",
    .operand_optional = true,
    .keys = HP_KEYS_MACHINE,
    .summary = "Measure the speed of prefill, decoding and training, by default on random weights "
               "in the shape of SmolLM2-135M. It also takes the key precision.",
    .run = run_bench,
};
