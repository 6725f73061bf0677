/* Takes one LoRA step on one episode of random tokens, with random weights of a given shape and
 * under a memory budget. Whoever runs it reads the peak memory. */
#include "cli/command.h"
#include "engine/engine.h"
#include "engine/random_weights.h"
#include "measure.h"

enum { TURN_TOKENS = 50, REPLY_TOKENS = 10, LORA_RANK = 16 };

static float constant_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                               G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return -1;
}

/* Each turn is a sample, with a loss over the whole vocabulary on its reply. */
static bool train(HpEngine *engine, size_t vocab, size_t n_tokens, GError **error)
{
    g_autofree HpToken *ids = g_new(HpToken, n_tokens);
    HpRandom random = hp_random_seed(1);
    for (size_t i = 0; i < n_tokens; i++)
        ids[i] = (HpToken)hp_random_below(&random, vocab);
    size_t n_turns = n_tokens / TURN_TOKENS;
    g_autofree HpSequence *turns = g_new(HpSequence, n_turns);
    for (size_t i = 0; i < n_turns; i++) {
        size_t n_prompt = n_tokens - i * TURN_TOKENS - REPLY_TOKENS;
        turns[i] = (HpSequence){ids, ids + n_prompt, n_prompt, .n_response = REPLY_TOKENS};
    }
    hp_engine_backward(engine, turns, n_turns, constant_gradient, NULL);
    HpAdamW adamw = {1e-5, 0.9, 0.999, 1e-8, .max_grad_norm = 1, .step = 1};
    double grad_norm = 0;
    return hp_engine_step(engine, &adamw, &grad_norm, error);
}

static bool run(const char *config_path, size_t n_tokens, size_t memory_bytes,
                HpPrecision precision, GError **error)
{
    HpModelConfig config;
    if (!hp_model_config_read(config_path, &config, error))
        return false;
    HpEngineOptions options = {.memory_bytes = memory_bytes,
                               .max_context = n_tokens,
                               .train = HP_TRAIN_LORA,
                               .precision = precision,
                               .lora_rank = LORA_RANK,
                               .lora_alpha = LORA_RANK};
    g_autoptr(HpEngine) engine = hp_engine_new(&config, hp_random_weights(), &options, error);
    if (!engine)
        return false;
    HpEngineInfo plan = hp_engine_info(engine);
    if (n_tokens > plan.max_context)
        return hp_fail(error, HP_ERROR_LIMIT, "the model has a context of only %zu tokens",
                       plan.max_context);
    double start = wall_seconds();
    if (!train(engine, config.vocab, n_tokens, error))
        return false;
    hp_print_json_take(json_pack("{sf si si sb sb}", "seconds", wall_seconds() - start,
                                 "chunk_tokens", (int)plan.chunk_tokens, "bands", (int)plan.n_bands,
                                 "recompute", plan.recompute, "both_packings", plan.both_packings));
    return true;
}

int main(int argc, char **argv)
{
    guint64 n_tokens = 0, memory_bytes = 0;
    size_t precision = HP_PRECISION_BF16;
    while (argc == 5 && hp_precision_name(precision) &&
           !g_str_equal(hp_precision_name(precision), argv[4]))
        precision++;
    if (argc < 4 || argc > 5 || !hp_precision_name(precision) ||
        !g_ascii_string_to_unsigned(argv[2], 10, TURN_TOKENS, G_MAXINT32, &n_tokens, NULL) ||
        !g_ascii_string_to_unsigned(argv[3], 10, 1, G_MAXSIZE, &memory_bytes, NULL)) {
        fprintf(stderr,
                "usage: %s CONFIG.json TOKENS BUDGET_BYTES [PRECISION] (at least %d tokens)\n",
                argv[0], TURN_TOKENS);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    return run(argv[1], n_tokens, memory_bytes, (HpPrecision)precision, &error)
               ? 0
               : report_error(error);
}
