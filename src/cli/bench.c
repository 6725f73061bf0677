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
    PROMPT_TOKENS = 32, /* before decoding starts */
    DECODE_TOKENS = 16, /* for each sequence in a try */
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

/* What the tries of one workload share. */
typedef struct {
    HpEngine *engine;
    size_t n_sequences;
    size_t length; /* of a prompt, or of a training sequence, where each token has a loss */
    /* No two sequences start alike, so the engine has no prefix to share. */
    HpToken *ids[MAX_SEQUENCES];
    HpReply *replies[MAX_SEQUENCES];
    uint64_t n_steps;
} Work;

static Work *work_new(HpEngine *engine, size_t n_sequences, size_t length, size_t n_tokens)
{
    Work *work = g_new0(Work, 1);
    work->engine = engine;
    work->n_sequences = n_sequences;
    work->length = length;
    HpRandom random = hp_random_seed(1);
    for (size_t i = 0; i < n_sequences; i++) {
        work->ids[i] = g_new(HpToken, length + 1);
        work->ids[i][0] = (HpToken)(i % n_tokens);
        for (size_t t = 1; t <= length; t++)
            work->ids[i][t] = (HpToken)hp_random_below(&random, n_tokens);
        work->replies[i] = hp_reply_new();
    }
    hp_engine_clear_cache(engine);
    return work;
}

static void work_free(Work *work)
{
    for (size_t i = 0; i < work->n_sequences; i++) {
        g_free(work->ids[i]);
        hp_reply_free(work->replies[i]);
    }
    g_free(work);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Work, work_free)

/* Adds n_new sampled tokens to each reply. */
static void generate(Work *work, size_t n_new)
{
    HpGeneration generations[MAX_SEQUENCES];
    for (size_t i = 0; i < work->n_sequences; i++) {
        generations[i] = (HpGeneration){
            .prompt = work->ids[i],
            .n_prompt = work->length,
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
    generate(work, 1);
    return true;
}

static bool decode(Work *work, G_GNUC_UNUSED GError **error)
{
    generate(work, DECODE_TOKENS);
    return true;
}

static float cross_entropy_gradient(void *data, G_GNUC_UNUSED size_t sequence,
                                    G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    const Work *work = data;
    return -1.0F / (float)work->length;
}

static bool train(Work *work, GError **error)
{
    HpSequence sequence = {
        .prompt = work->ids[0],
        .n_prompt = 1,
        .response = work->ids[0] + 1,
        .n_response = work->length,
    };
    hp_engine_backward(work->engine, &sequence, 1, cross_entropy_gradient, work);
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
    size_t n_sequences;
    bool (*run)(Work *work, GError **error);
} workloads[] = {
    {"prefill", HP_TRAIN_NONE, 1, prefill},   {"decode_1", HP_TRAIN_NONE, 1, decode},
    {"decode_16", HP_TRAIN_NONE, 16, decode}, {"decode_64", HP_TRAIN_NONE, MAX_SEQUENCES, decode},
    {"lora_step", HP_TRAIN_LORA, 1, train},   {"full_step", HP_TRAIN_FULL, 1, train},
};

/* ---- Choosing the work ---- */

static const HpFlag flags[] = {
    {"workloads", "LIST",
     "some of prefill,decode_1,decode_16,decode_64,lora_step,full_step (default: all)"},
    {"tokens", "N", "the length of a prefill and of a training step (default: 512)"},
    {"tries", "N", "tries at each workload, of which the fastest counts (default: 3)"},
    {"seconds", "N", "start no further try once a workload has taken this long (default: 3600)"},
    {0},
};

typedef struct {
    bool is_chosen[G_N_ELEMENTS(workloads)];
    uint64_t sequence_tokens, max_tries, seconds;
} Choice;

static bool choose_workload(Choice *choice, const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        if (g_str_equal(workloads[i].name, name)) {
            choice->is_chosen[i] = true;
            return true;
        }
    }
    return hp_fail(error, HP_ERROR_USAGE, "--workloads takes %s, not \"%s\"", flags[0].help, name);
}

static bool read_choice(const HpArguments *arguments, Choice *choice, GError **error)
{
    *choice = (Choice){.sequence_tokens = 512, .max_tries = 3, .seconds = 3600};
    g_auto(GStrv) names = g_strsplit(hp_flag_text(arguments, "workloads", ""), ",", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++)
        choice->is_chosen[i] = names[0] == NULL;
    for (char **name = names; *name; name++)
        if (!choose_workload(choice, *name, error))
            return false;
    return hp_flag_count(arguments, "tokens", 1, 1 << 20, &choice->sequence_tokens, error) &&
           hp_flag_count(arguments, "tries", 1, 100, &choice->max_tries, error) &&
           hp_flag_count(arguments, "seconds", 0, 86400, &choice->seconds, error);
}

/* The longest sequence of the chosen workloads that train in this mode; 0 if there are none. */
static size_t needed_context(const Choice *choice, HpTrainMode mode)
{
    size_t longest = 0, decoded = PROMPT_TOKENS + choice->max_tries * DECODE_TOKENS;
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        size_t length = 1 + (workloads[i].run == decode ? decoded : choice->sequence_tokens);
        if (choice->is_chosen[i] && workloads[i].train == mode)
            longest = MAX(longest, length);
    }
    return longest;
}

static HpTrainMode largest_mode(const Choice *choice)
{
    if (needed_context(choice, HP_TRAIN_FULL))
        return HP_TRAIN_FULL;
    return needed_context(choice, HP_TRAIN_LORA) ? HP_TRAIN_LORA : HP_TRAIN_NONE;
}

/* ---- Measuring ---- */

typedef struct {
    const char *name;
    const HpModelConfig *config;
    HpWeightSource weights;
    size_t n_tokens;
    const HpPolicySettings *machine;
} Subject;

typedef struct {
    double tokens_per_second;
    size_t n_tries; /* 0 if the workload wasn't chosen */
} Rate;

typedef struct {
    const char *kernels;
    size_t n_threads;
    double peak_gflops;
    Rate rates[G_N_ELEMENTS(workloads)];
} Result;

static bool time_workload(const struct Workload *workload, const Choice *choice, HpEngine *engine,
                          size_t n_tokens, Rate *rate, GError **error)
{
    bool decodes = workload->run == decode;
    g_autoptr(Work) work = work_new(engine, workload->n_sequences,
                                    decodes ? PROMPT_TOKENS : choice->sequence_tokens, n_tokens);
    if (decodes)
        generate(work, 1);
    gint64 fastest_us = G_MAXINT64, total_us = 0;
    do {
        gint64 start_us = g_get_monotonic_time();
        if (!workload->run(work, error))
            return false;
        gint64 took_us = g_get_monotonic_time() - start_us;
        fastest_us = CLAMP(took_us, 1, fastest_us);
        total_us += took_us;
        rate->n_tries++;
    } while (rate->n_tries < choice->max_tries &&
             total_us < (gint64)choice->seconds * G_USEC_PER_SEC);
    size_t n_timed = decodes ? workload->n_sequences * DECODE_TOKENS : work->length;
    rate->tokens_per_second = (double)n_timed * G_USEC_PER_SEC / (double)fastest_us;
    return true;
}

/* One precision must serve every workload, so here auto is bf16. */
static HpPrecision precision_of(const Subject *subject)
{
    HpPrecision asked = hp_precision_named(subject->machine->precision, HP_PRECISION_AUTO);
    return asked == HP_PRECISION_AUTO ? HP_PRECISION_BF16 : asked;
}

/* Quantised weights can't be trained, so they leave full_step out. */
static bool fit_choice(const Subject *subject, Choice *choice, GError **error)
{
    bool is_any_left = false;
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        if (workloads[i].train == HP_TRAIN_FULL && precision_of(subject) != HP_PRECISION_BF16)
            choice->is_chosen[i] = false;
        is_any_left |= choice->is_chosen[i];
    }
    return is_any_left || hp_fail(error, HP_ERROR_USAGE, "full_step needs precision=bf16");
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

static bool measure_mode(const Subject *subject, const Choice *choice, HpTrainMode mode,
                         Result *result, GError **error)
{
    HpEngineOptions options = options_for(subject, mode);
    g_autoptr(HpEngine) engine = hp_engine_new(subject->config, subject->weights, &options, error);
    if (!engine)
        return false;
    HpEngineInfo info = hp_engine_info(engine);
    if (info.max_context < needed_context(choice, mode))
        return hp_fail(error, HP_ERROR_LIMIT, "%s has a context of %zu tokens, and bench needs %zu",
                       subject->name, info.max_context, needed_context(choice, mode));
    if (!result->kernels)
        *result =
            (Result){info.kernels, info.n_threads, .peak_gflops = hp_engine_peak_gflops(engine)};

    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        if (!choice->is_chosen[i] || workloads[i].train != mode)
            continue;
        hp_progress_note("timing %s", workloads[i].name);
        if (!time_workload(&workloads[i], choice, engine, subject->n_tokens, &result->rates[i],
                           error))
            return false;
    }
    return true;
}

/* ---- The command ---- */

static void print_json(const Subject *subject, const Choice *choice, const Result *result)
{
    json_t *rates = json_object(), *tries = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++) {
        Rate rate = result->rates[i];
        if (rate.n_tries == 0)
            continue;
        json_object_set_new(rates, workloads[i].name, json_real(rate.tokens_per_second));
        json_object_set_new(tries, workloads[i].name, json_integer((json_int_t)rate.n_tries));
    }
    json_t *work =
        json_pack("{si si si si}", "sequence_tokens", (int)choice->sequence_tokens, "prompt_tokens",
                  PROMPT_TOKENS, "decode_tokens", DECODE_TOKENS, "lora_rank", LORA_RANK);
    hp_print_json_take(json_pack("{so ss ss sI sf so so so}", "model",
                                 hp_json_string_new(subject->name), "kernels", result->kernels,
                                 "precision", hp_precision_name(precision_of(subject)), "threads",
                                 (json_int_t)result->n_threads, "peak_gflops", result->peak_gflops,
                                 "tokens_per_second", rates, "tries", tries, "work", work));
}

static void print_table(const Subject *subject, const Result *result)
{
    hp_printf("%s\nkernels: %s, threads: %zu, peak: %.0f GFLOP/s, precision: %s\n", subject->name,
              result->kernels, result->n_threads, result->peak_gflops,
              hp_precision_name(precision_of(subject)));
    for (size_t i = 0; i < G_N_ELEMENTS(workloads); i++)
        if (result->rates[i].n_tries > 0)
            printf("%-10s %8.0f tokens/s\n", workloads[i].name, result->rates[i].tokens_per_second);
}

static bool run_bench(const HpArguments *arguments, GError **error)
{
    g_autoptr(GPtrArray) entries = hp_entries_new();
    g_auto(HpRecipe) recipe = {0};
    Choice choice;
    if (!read_choice(arguments, &choice, error) ||
        !hp_recipe_override(entries, arguments->overrides,
                            hp_command_bench.keys | HP_KEYS_OWN_MODEL, error) ||
        !hp_recipe_read(&recipe, entries, error))
        return false;
    if (recipe.policy.adapter || recipe.policy.chat_format)
        return hp_fail(error, HP_ERROR_USAGE, "this command can't set %s",
                       recipe.policy.adapter ? "adapter" : "chat_format");
    Subject subject = {"random weights in the shape of SmolLM2-135M", &smollm2_135m,
                       hp_random_weights(), smollm2_135m.vocab, &recipe.policy};
    if (!fit_choice(&subject, &choice, error))
        return false;
    g_autoptr(HpModel) model = NULL;
    if (arguments->operand) {
        HpEngineOptions largest = options_for(&subject, largest_mode(&choice));
        if (!hp_engine_preview(arguments->operand, &largest, hp_progress_download(), error))
            return false;
        model = hp_model_open(arguments->operand, hp_progress_download(), error);
        if (!model)
            return false;
        HpWeightSource weights = {hp_model_read_rows, model};
        subject = (Subject){model->name, &model->config, weights, model->n_tokens, &recipe.policy};
    }

    Result result = {0};
    for (HpTrainMode mode = HP_TRAIN_NONE; mode <= HP_TRAIN_FULL; mode++) {
        if (needed_context(&choice, mode) && !measure_mode(&subject, &choice, mode, &result, error))
            return false;
    }
    if (arguments->json)
        print_json(&subject, &choice, &result);
    else
        print_table(&subject, &result);
    return true;
}

const HpCommand hp_command_bench = {
    .name = "bench",
    .operand = "MODEL",
    .operand_optional = true,
    .keys = HP_KEYS_MACHINE,
    .summary = "Measure the speed of prefill, decoding and training, by default on random weights "
               "in the shape of SmolLM2-135M. It also takes the key precision.",
    .flags = flags,
    .run = run_bench,
};
