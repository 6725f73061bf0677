/* What the engine spends: the tokens that it computes, and the sizes that it takes or refuses. */
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/random_weights.h"
#include "engine/subject.h"

/* The distinct prefixes of the batch. A sequence's last token predicts nothing, so it is left
 * out. */
static size_t count_nodes(const GPtrArray *batch)
{
    g_autoptr(GHashTable) prefixes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < batch->len; i++) {
        const Sample *sample = batch->pdata[i];
        g_autoptr(GArray) path = g_array_copy(sample->prompt);
        g_array_append_vals(path, sample->reply->ids->data, sample->reply->ids->len - 1);
        g_autoptr(GString) prefix = g_string_new(NULL);
        for (size_t t = 0; t < path->len; t++) {
            g_string_append_printf(prefix, "%d ", tokens(path)[t]);
            g_hash_table_add(prefixes, g_strdup(prefix->str));
        }
    }
    return g_hash_table_size(prefixes);
}

static void test_tree_is_computed_once(const Subject *subject)
{
    g_autoptr(GPtrArray) batch = batch_random(6, 30, subject->n_tokens);
    size_t n_nodes = count_nodes(batch);
    g_autoptr(HpEngine) engine = subject_engine_new(subject, (HpEngineOptions){.chunk_tokens = 50});
    g_array_unref(batch_score(engine, batch));
    HpEngineInfo info = hp_engine_info(engine);
    g_assert_cmpuint(info.forward_tokens, <=, n_nodes);
    g_assert_cmpuint(info.forward_tokens, >, n_nodes / 2);
    g_assert_cmpuint(info.requested_tokens, >, 3 * n_nodes);

    g_array_unref(batch_backward(engine, batch, NULL, NULL));
    g_assert_cmpuint(hp_engine_info(engine).backward_tokens, ==, info.forward_tokens);
}

/* A group of attempts pays for its prompt once, and each turn only for what is new. */
static void test_group_shares_its_past(const Subject *subject)
{
    enum { N_ATTEMPTS = 8, N_PROMPT = 101, N_REPLY = 5, N_OBSERVATION = 13 };
    g_autoptr(HpEngine) engine = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(GPtrArray) batch = batch_new();
    for (size_t i = 0; i < N_ATTEMPTS; i++) {
        HpRandom random = hp_random_seed(7);
        tokens_add_random(batch_add(batch, 2)->prompt, &random, N_PROMPT, subject->n_tokens);
    }
    size_t n_new = N_PROMPT;
    for (size_t turn = 0; turn < 3; turn++) {
        HpGeneration generations[N_ATTEMPTS];
        for (size_t i = 0; i < N_ATTEMPTS; i++)
            generations[i] = sample_generation(batch->pdata[i], N_REPLY, hp_random_seed(i));
        hp_engine_generate(engine, generations, N_ATTEMPTS);
        n_new += N_ATTEMPTS * N_REPLY;
        g_assert_cmpuint(hp_engine_info(engine).forward_tokens, <=, n_new);

        const HpToken observation[N_OBSERVATION] = {0};
        for (size_t i = 0; i < N_ATTEMPTS; i++)
            hp_reply_force(generations[i].reply, observation, N_OBSERVATION);
        n_new += N_ATTEMPTS * N_OBSERVATION;
    }
}

/* A recurrent model can't go on from just any cached token. A sequence that leaves another midway
 * recomputes from the state before, and leaves one at the fork for those that follow. */
static void test_fork_is_paid_for_once(const Subject *subject)
{
    enum { N_PROMPT = 300, FORK = 203, N_OWN = 3 };
    g_autoptr(HpEngine) engine = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(GPtrArray) batch = batch_new();
    for (size_t i = 0; i < 3; i++) {
        Sample *sample = batch_add(batch, 1);
        HpRandom shared = hp_random_seed(7), own = hp_random_seed(i);
        tokens_add_random(sample->prompt, &shared, i ? FORK : N_PROMPT, subject->n_tokens);
        tokens_add_random(sample->prompt, &own, N_OWN, subject->n_tokens);
        uint64_t before = hp_engine_info(engine).forward_tokens;
        HpGeneration generation = sample_generation(sample, 1, own);
        hp_engine_generate(engine, &generation, 1);
        const size_t most[] = {N_PROMPT + N_OWN, FORK / 4, N_OWN};
        g_assert_cmpuint(hp_engine_info(engine).forward_tokens - before, <=, most[i]);
    }
}

/* ---- A long shared prompt ---- */

enum { N_SHARED = 90, N_LINES = 4, N_OWN_PROMPT = 50, N_OWN_REPLY = 9, CHUNK = 32 };

/* Lines that each outgrow a chunk, and part at their first token after the shared ones. */
static GPtrArray *lines_new(const Subject *subject, size_t n_lines)
{
    GPtrArray *batch = batch_new();
    for (size_t i = 0; i < n_lines; i++) {
        Sample *sample = batch_add(batch, 1);
        HpRandom shared = hp_random_seed(7), own = hp_random_seed(100 + i);
        tokens_add_random(sample->prompt, &shared, N_SHARED, subject->n_tokens);
        g_array_append_vals(sample->prompt, &(HpToken){(HpToken)i}, 1);
        tokens_add_random(sample->prompt, &own, N_OWN_PROMPT, subject->n_tokens);
        for (size_t t = 0; t < N_OWN_REPLY; t++)
            hp_reply_add(sample->reply, (HpToken)hp_random_below(&own, subject->n_tokens), 0, NULL,
                         0);
    }
    return batch;
}

/* The batch's gradient has the bits that an engine gives which keeps no activations. */
static void assert_plain_gradient(const Subject *subject, const GPtrArray *batch,
                                  const GArray *gradient)
{
    g_autoptr(HpEngine) plain =
        subject_engine_new(subject, (HpEngineOptions){.chunk_tokens = CHUNK, .recompute = true});
    g_autoptr(GArray) expected = batch_gradient_new(plain, batch);
    g_assert_cmpuint(hp_engine_info(plain).forward_tokens, >, count_nodes(batch) * 3 / 2);
    floats_assert_equal("the gradient", gradient, expected);
}

static void test_backward_computes_a_token_once(const Subject *subject)
{
    g_autoptr(GPtrArray) batch = lines_new(subject, N_LINES);
    g_autoptr(HpEngine) engine =
        subject_engine_new(subject, (HpEngineOptions){.chunk_tokens = CHUNK});
    g_autoptr(GArray) gradient = batch_gradient_new(engine, batch);
    g_assert_cmpuint(hp_engine_info(engine).forward_tokens, ==, count_nodes(batch));
    g_assert_cmpuint(hp_engine_info(engine).backward_tokens, ==, count_nodes(batch));
    assert_plain_gradient(subject, batch, gradient);
}

/* Plays the lines' replies anew, and returns the tokens that training on them then computes. */
static uint64_t play_and_train(const Subject *subject, size_t n_lines, bool expects_backward)
{
    g_autoptr(GPtrArray) batch = lines_new(subject, n_lines);
    g_autoptr(HpEngine) engine =
        subject_engine_new(subject, (HpEngineOptions){.chunk_tokens = CHUNK});
    g_autofree HpGeneration *generations = g_new(HpGeneration, n_lines);
    for (size_t i = 0; i < n_lines; i++)
        generations[i] = sample_generation(batch->pdata[i], N_OWN_REPLY, hp_random_seed(i));
    hp_engine_expect_backward(engine, expects_backward);
    hp_engine_generate(engine, generations, n_lines);
    uint64_t n_played = hp_engine_info(engine).forward_tokens;
    g_assert_cmpuint(n_played, ==, count_nodes(batch));
    g_autoptr(GArray) gradient = batch_gradient_new(engine, batch);
    assert_plain_gradient(subject, batch, gradient);
    return hp_engine_info(engine).forward_tokens - n_played;
}

/* The activation cache has all of twice the context's tokens, and attention's output for more. */
static void test_backward_reuses_play(const Subject *subject)
{
    enum { N_OWN = N_OWN_PROMPT + 2 * N_OWN_REPLY, N_MANY = 11 };
    g_assert_cmpuint(play_and_train(subject, N_LINES, true), ==, 0);
    g_assert_cmpuint(play_and_train(subject, N_LINES, false), ==, N_SHARED + N_LINES * N_OWN);
    g_assert_cmpuint(play_and_train(subject, N_MANY, true), ==,
                     N_SHARED + N_MANY * N_OWN - 2 * SUBJECT_MAX_CONTEXT);
}

/* With room for only part of a path, the backward pass keeps the part that it needs next. */
static void test_little_room_for_activations(const Subject *subject)
{
    g_autoptr(GPtrArray) batch = lines_new(subject, N_LINES);
    size_t n_nodes = count_nodes(batch), n_partly_kept = 0;
    HpEngineOptions options = {.chunk_tokens = CHUNK};
    size_t least = subject_least_memory(subject, options);
    for (size_t spare = 1 << 17; spare <= 1 << 20; spare *= 2) {
        options.memory_bytes = least + spare;
        g_autoptr(HpEngine) engine = subject_engine_new(subject, options);
        g_autoptr(GArray) gradient = batch_gradient_new(engine, batch);
        assert_plain_gradient(subject, batch, gradient);
        HpEngineInfo info = hp_engine_info(engine);
        g_assert_cmpuint(info.memory_bytes, <=, options.memory_bytes);
        n_partly_kept += info.forward_tokens > n_nodes && info.forward_tokens <= n_nodes + N_SHARED;
    }
    g_assert_cmpuint(n_partly_kept, >, 0);
}

/* More episodes than run at once, in waves whose own tokens fill the cache several times. */
static void test_waves_keep_the_prompt(const Subject *subject)
{
    enum { N_WAVES = 5, N_AT_ONCE = 6 };
    HpEngineOptions tight = {0};
    tight.memory_bytes = subject_least_memory(subject, tight);
    g_autoptr(HpEngine) engine = subject_engine_new(subject, tight);
    g_autoptr(GPtrArray) batch = lines_new(subject, (size_t)N_WAVES * N_AT_ONCE);
    for (size_t wave = 0; wave < N_WAVES; wave++) {
        HpGeneration generations[N_AT_ONCE];
        for (size_t i = 0; i < N_AT_ONCE; i++)
            generations[i] =
                sample_generation(batch->pdata[wave * N_AT_ONCE + i], 2, hp_random_seed(i));
        hp_engine_generate(engine, generations, N_AT_ONCE);
    }
    g_assert_cmpuint(count_nodes(batch), >, 3 * hp_engine_info(engine).cache_tokens);
    g_assert_cmpuint(hp_engine_info(engine).forward_tokens, ==, count_nodes(batch));
}

/* ---- Sizes ---- */

static void assert_over_budget(const Subject *subject, HpModelConfig config, size_t memory_bytes)
{
    HpEngineOptions options =
        subject_options(subject, (HpEngineOptions){.memory_bytes = memory_bytes});
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_engine_new(&config, subject->source, &options, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_LIMIT);
    g_autoptr(GError) foreseen = NULL;
    g_assert_false(hp_engine_check(&config, &options, &foreseen));
    g_assert_cmpstr(foreseen->message, ==, error->message);
}

/* The large shapes take exactly 2^32 and 2^64 bytes, which unchecked arithmetic takes for 0. */
static void test_over_budget_is_refused(const Subject *subject)
{
    HpModelConfig config = subject->config;
    HpEngineOptions roomy = subject_options(subject, (HpEngineOptions){0});
    g_assert_true(hp_engine_check(&config, &roomy, NULL));
    assert_over_budget(subject, config, 1000);
    config.hidden = 1024;
    config.vocab = (size_t)1 << 21;
    assert_over_budget(subject, config, (size_t)1 << 30);
    config.vocab = (size_t)1 << 53;
    assert_over_budget(subject, config, (size_t)1 << 30);
}

/* Qwen's vocabulary, with more rows in one chunk than an int could index the logits of. They would
 * take 8 GB at once, and the budget is 256 MB. */
static void test_logits_past_2_to_31(void)
{
#ifdef __SANITIZE_ADDRESS__
    g_test_skip("two billion logits take too long under ASan");
#else
    enum { N_SAMPLES = 710, N_REPLY = 20 };
    HpModelConfig config = {.n_layers = 1,
                            .hidden = 8,
                            .intermediate = 8,
                            .n_heads = 1,
                            .n_kv_heads = 1,
                            .head_dim = 8,
                            .vocab = 151936,
                            .max_context = 64,
                            .norm_eps = 1e-5F,
                            .tied = true,
                            .rope.theta = 1e4};
    HpEngineOptions options = {.memory_bytes = (size_t)256 << 20, .chunk_tokens = 16384};
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEngine) engine = hp_engine_new(&config, hp_random_weights(), &options, &error);
    g_assert_no_error(error);

    g_autoptr(GPtrArray) batch = batch_new();
    HpRandom random = hp_random_seed(8);
    for (size_t i = 0; i < N_SAMPLES; i++) {
        Sample *sample = batch_add(batch, 1);
        tokens_add_random(sample->prompt, &random, 1, config.vocab);
        for (size_t t = 0; t < N_REPLY; t++)
            hp_reply_add(sample->reply, (HpToken)hp_random_below(&random, config.vocab), 0, NULL,
                         0);
    }
    g_autoptr(GArray) together = batch_score(engine, batch);
    g_array_remove_range(together, 0, together->len - N_REPLY);
    g_autoptr(GPtrArray) last = batch_slice(batch, N_SAMPLES - 1, 1);
    g_autoptr(GArray) alone = batch_score(engine, last);
    floats_assert_equal("the last sequence", together, alone);
#endif
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    subject_add_test("/cost/tree-is-computed-once", "llama", HP_TRAIN_LORA,
                     test_tree_is_computed_once);
    subject_add_test("/cost/group-shares-its-past", "llama", HP_TRAIN_NONE,
                     test_group_shares_its_past);
    subject_add_test("/cost/group-shares-its-past", "families/qwen3_5", HP_TRAIN_NONE,
                     test_group_shares_its_past);
    subject_add_test("/cost/fork-is-paid-for-once", "families/qwen3_5", HP_TRAIN_NONE,
                     test_fork_is_paid_for_once);
    subject_add_test("/cost/backward-computes-a-token-once", "llama", HP_TRAIN_LORA,
                     test_backward_computes_a_token_once);
    subject_add_test("/cost/backward-computes-a-token-once", "qwen3", HP_TRAIN_FULL,
                     test_backward_computes_a_token_once);
    subject_add_test("/cost/backward-reuses-play", "llama", HP_TRAIN_LORA,
                     test_backward_reuses_play);
    subject_add_test("/cost/little-room-for-activations", "llama", HP_TRAIN_LORA,
                     test_little_room_for_activations);
    subject_add_test("/cost/waves-keep-the-prompt", "llama", HP_TRAIN_NONE,
                     test_waves_keep_the_prompt);
    subject_add_test("/cost/over-budget-is-refused", "wide", HP_TRAIN_FULL,
                     test_over_budget_is_refused);
    g_test_add_func("/cost/logits-past-2-to-31", test_logits_past_2_to_31);
    return g_test_run();
}
