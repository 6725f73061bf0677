/* What must not change a result: the batch, the tree, the chunks, the threads, the cache and the
 * memory budget. */
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/published.h"
#include "engine/subject.h"

enum { N_SAMPLES = 14 };

static const struct Setup {
    const char *name;
    HpEngineOptions options;
    bool least_memory;
} setups[] = {
    {"chunks of 3", {.chunk_tokens = 3}, false},
    {"chunks of 32 on 2 threads", {.chunk_tokens = 32, .n_threads = 2}, false},
    {"recomputing on 3 threads", {.chunk_tokens = 77, .n_threads = 3, .recompute = true}, false},
    {"the least memory", {0}, true},
};

static HpEngine *setup_engine_new(const Subject *subject, const struct Setup *setup)
{
    HpEngineOptions options = setup->options;
    if (setup->least_memory)
        options.memory_bytes = subject_least_memory(subject, options);
    return subject_engine_new(subject, options);
}

/* Each subject gets trees of its own. */
static GPtrArray *tree_new(const Subject *subject, size_t n_samples)
{
    return batch_random(g_str_hash(g_test_get_path()), n_samples, subject->n_tokens);
}

/* ---- Log-probs ---- */

static GArray *score_each_alone(HpEngine *engine, const GPtrArray *batch)
{
    GArray *all = floats_new(0);
    for (size_t i = 0; i < batch->len; i++) {
        hp_engine_clear_cache(engine);
        g_autoptr(GPtrArray) one = batch_slice(batch, i, 1);
        g_autoptr(GArray) logp = batch_score(engine, one);
        g_array_append_vals(all, logp->data, logp->len);
    }
    return all;
}

/* So no token sees a sibling, takes its position from the packed order, or is scored against its
 * neighbour in memory. */
static void test_tree_scores_as_paths_alone(const Subject *subject)
{
    g_autoptr(GPtrArray) batch = tree_new(subject, N_SAMPLES);
    g_autoptr(HpEngine) plain = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(GArray) alone = score_each_alone(plain, batch);
    for (size_t i = 0; i < G_N_ELEMENTS(setups); i++) {
        g_test_message("%s", setups[i].name);
        g_autoptr(HpEngine) engine = setup_engine_new(subject, &setups[i]);
        g_autoptr(GArray) cold = batch_score(engine, batch);
        floats_assert_equal("with a cold cache", cold, alone);
        g_autoptr(GArray) warm = batch_score(engine, batch);
        floats_assert_equal("with a warm cache", warm, alone);
    }
}

/* Actions that branch, run on without a choice, and branch again. */
static HpTrie *actions_new(void)
{
    static const HpToken actions[][6] = {
        {10, 11, 12, 13, 14, 2}, {10, 11, 12, 13, 15, 2}, {10, 11, 12, 16, 17, 2},
        {20, 21, 22, 23, 24, 2}, {30, 31, 32, 33, 34, 2}, {30, 35, 32, 33, 34, 2},
    };
    HpTrie *trie = hp_trie_new();
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        hp_trie_add(trie, actions[i], G_N_ELEMENTS(actions[i]));
    return trie;
}

/* After each prompt: a free thought, given tokens, and then an action from a trie, which is
 * submitted while other replies are still being written. */
static GPtrArray *sample_replies(HpEngine *engine, const GPtrArray *prompts)
{
    static const HpToken given[] = {5, 6, 7};
    static const float temperatures[] = {1, 0.7F, 0, 1.3F};
    g_autoptr(HpTrie) actions = actions_new();
    g_autofree HpGeneration *generations = g_new(HpGeneration, prompts->len);
    GPtrArray *batch = batch_new();
    for (size_t i = 0; i < prompts->len; i++) {
        const GArray *prompt = ((const Sample *)prompts->pdata[i])->prompt;
        Sample *sample = batch_add(batch, temperatures[i % G_N_ELEMENTS(temperatures)]);
        g_array_append_vals(sample->prompt, prompt->data, prompt->len);
        generations[i] = sample_generation(sample, 1 + i * 7 % 19, hp_random_seed(i));
        hp_engine_submit(engine, &generations[i]);
    }
    for (HpGeneration *done; (done = hp_engine_poll(engine));) {
        g_assert_cmpint(done->stop, ==, done->trie ? HP_STOP_END : HP_STOP_LENGTH);
        if (!done->trie) {
            hp_reply_force(done->reply, given, G_N_ELEMENTS(given));
            done->trie = actions;
            done->max_tokens = 10;
            hp_engine_submit(engine, done);
        }
    }
    return batch;
}

/* So before an update every importance ratio is exactly 1, at any temperature and under a mask. */
static void test_sampled_logp_is_trained_logp(const Subject *subject)
{
    g_autoptr(GPtrArray) prompts = tree_new(subject, 8);
    g_autoptr(HpEngine) sampler = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(GPtrArray) batch = sample_replies(sampler, prompts);
    g_autoptr(GArray) sampled = batch_logp_new(batch);
    g_autoptr(GArray) warm = batch_backward(sampler, batch, NULL, NULL);
    floats_assert_equal("trained on the sampler's cache", warm, sampled);

    for (size_t i = 0; i < G_N_ELEMENTS(setups); i++) {
        g_test_message("%s", setups[i].name);
        g_autoptr(HpEngine) engine = setup_engine_new(subject, &setups[i]);
        g_autoptr(GArray) trained = batch_backward(engine, batch, NULL, NULL);
        floats_assert_equal("trained afresh", trained, sampled);
        if (i % 2)
            hp_engine_clear_cache(engine);
        g_autoptr(GPtrArray) again = sample_replies(engine, prompts);
        g_autoptr(GArray) resampled = batch_logp_new(again);
        floats_assert_equal("sampled again", resampled, sampled);
    }
    g_autoptr(GArray) alone = score_each_alone(sampler, batch);
    floats_assert_equal("scored alone", alone, sampled);
}

static void test_eviction_changes_nothing(const Subject *subject)
{
    HpEngineOptions tight = {.max_context = 96};
    tight.memory_bytes = subject_least_memory(subject, tight);
    g_autoptr(HpEngine) engine = subject_engine_new(subject, tight);

    /* Unrelated prompts that fill the cache twice. */
    g_autoptr(GPtrArray) prompts = batch_new();
    HpRandom random = hp_random_seed(3);
    size_t n_prompt = 61;
    while (prompts->len * n_prompt < 2 * hp_engine_info(engine).cache_tokens)
        tokens_add_random(batch_add(prompts, 1)->prompt, &random, n_prompt, subject->n_tokens);

    g_autoptr(HpEngine) roomy = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(GPtrArray) expected = sample_replies(roomy, prompts);
    g_autoptr(GArray) expected_logp = batch_logp_new(expected);
    g_autoptr(GPtrArray) batch = sample_replies(engine, prompts);
    g_autoptr(GArray) sampled = batch_logp_new(batch);
    floats_assert_equal("sampled", sampled, expected_logp);

    uint64_t before = hp_engine_info(engine).forward_tokens;
    g_autoptr(GArray) scored = batch_score(engine, batch);
    floats_assert_equal("scored", scored, expected_logp);
    /* Some prompts were evicted, and so computed again. */
    g_assert_cmpuint(hp_engine_info(engine).forward_tokens - before, >=, scored->len + n_prompt);
    g_autoptr(GArray) trained = batch_backward(engine, batch, NULL, NULL);
    floats_assert_equal("trained", trained, expected_logp);
}

/* ---- Gradients ---- */

static void test_gradient_is_reproducible(const Subject *subject)
{
    g_autoptr(GPtrArray) batch = tree_new(subject, N_SAMPLES);
    HpEngineOptions options = {.chunk_tokens = 45};
    g_autoptr(HpEngine) plain = subject_engine_new(subject, options);
    g_autoptr(GArray) expected = batch_gradient_new(plain, batch);
    g_assert_cmpfloat(floats_distance(floats(expected), NULL, expected->len), >, 1);

    g_ptr_array_unref(sample_replies(plain, batch));
    g_autoptr(GArray) warm = batch_gradient_new(plain, batch);
    floats_assert_equal("with a warm cache", warm, expected);
    for (options.n_threads = 2; options.n_threads <= 3; options.n_threads++) {
        options.recompute = options.n_threads == 3;
        g_autoptr(HpEngine) engine = subject_engine_new(subject, options);
        g_assert_cmpint(hp_engine_info(engine).recompute, ==, options.recompute);
        g_autoptr(GArray) gradient = batch_gradient_new(engine, batch);
        floats_assert_equal(options.recompute ? "3 threads, recomputing" : "2 threads", gradient,
                            expected);
    }
}

/* Another cut adds the same terms in another order, and rounds other partial sums to bf16. */
static void assert_same_sum(const Subject *subject, const GArray *actual, const GArray *expected)
{
    g_assert_cmpfloat(floats_relative_error(actual, expected), <, subject->is_fp32 ? 1e-5 : 1e-2);
}

static void test_gradient_ignores_the_cut(const Subject *subject)
{
    g_autoptr(GPtrArray) batch = tree_new(subject, 9);
    g_autoptr(HpEngine) plain = subject_engine_new(subject, (HpEngineOptions){0});
    for (size_t i = 0; i < batch->len; i++) {
        g_autoptr(GPtrArray) one = batch_slice(batch, i, 1);
        g_array_unref(batch_backward(plain, one, NULL, NULL));
    }
    g_autoptr(GArray) sum_of_paths = engine_state_new(plain, HP_STATE_GRADIENT);
    g_autoptr(GArray) whole = batch_gradient_new(plain, batch);
    assert_same_sum(subject, whole, sum_of_paths);
    for (size_t i = 0; i < G_N_ELEMENTS(setups); i++) {
        g_test_message("%s", setups[i].name);
        g_autoptr(HpEngine) engine = setup_engine_new(subject, &setups[i]);
        g_autoptr(GArray) gradient = batch_gradient_new(engine, batch);
        assert_same_sum(subject, gradient, sum_of_paths);
    }
}

/* ---- A tree made by hand ---- */

/* A letter stands for a token. After the "|" comes the reply, in which a capital may be only itself
 * or the next letter. */
static GPtrArray *spelt_batch_new(const char *const *paths)
{
    GPtrArray *batch = batch_new();
    for (; *paths; paths++) {
        Sample *sample = batch_add(batch, 1);
        const char *at = *paths;
        for (; *at != '|'; at++)
            g_array_append_vals(sample->prompt, &(HpToken){*at}, 1);
        while (*++at) {
            HpToken allowed[] = {g_ascii_tolower(*at), g_ascii_tolower(*at) + 1};
            bool is_masked = g_ascii_isupper(*at);
            hp_reply_add(sample->reply, *allowed, 0, is_masked ? allowed : NULL, is_masked ? 2 : 0);
        }
    }
    return batch;
}

/* Three forks deep, with one at a reply's first token, a reply that starts another, a duplicate,
 * and the same tokens under another mask. */
static void test_forks_and_duplicates(const Subject *subject)
{
    const char *paths[] = {"ab|cd",    "ab|cd",    "ab|cD",       "ab|c",         "ab|ef",
                           "abcdg|hi", "abcdg|hj", "abcdghik|lm", "abcdghik|nop", NULL};
    g_autoptr(GPtrArray) batch = spelt_batch_new(paths);
    g_autoptr(HpEngine) engine = subject_engine_new(subject, (HpEngineOptions){0});
    g_autoptr(GArray) together = batch_score(engine, batch);
    g_autoptr(GArray) alone = score_each_alone(engine, batch);
    floats_assert_equal("in the tree", together, alone);
    g_assert_cmpfloat(floats(together)[1], <, floats(together)[5]);

    for (size_t i = 0; i < batch->len; i++) {
        g_autoptr(GPtrArray) one = batch_slice(batch, i, 1);
        g_array_unref(batch_backward(engine, one, NULL, NULL));
    }
    g_autoptr(GArray) sum_of_paths = engine_state_new(engine, HP_STATE_GRADIENT);
    g_autoptr(GArray) whole = batch_gradient_new(engine, batch);
    assert_same_sum(subject, whole, sum_of_paths);

    paths[8] = "abcdghik|aaa";
    g_autoptr(GPtrArray) edited = spelt_batch_new(paths);
    hp_engine_clear_cache(engine);
    g_autoptr(GArray) beside = batch_score(engine, edited);
    floats_assert_equal("beside another sibling", g_array_set_size(beside, beside->len - 3),
                        g_array_set_size(together, together->len - 3));
}

/* A trunk that a twig leaves after every other token. The twigs come after it in the tree, so more
 * gradients of recurrent states would wait than there are slots for. */
static void test_many_forks(const Subject *subject)
{
    enum { N_TWIGS = 14 };
    g_autoptr(GPtrArray) batch = batch_new();
    for (size_t i = 0; i < N_TWIGS; i++) {
        Sample *sample = batch_add(batch, 1);
        for (HpToken token = 3; token <= 3 + 2 * (HpToken)i; token++)
            g_array_append_val(sample->prompt, token);
        for (HpToken token = 100; token < 103; token++)
            hp_reply_add(sample->reply, token, 0, NULL, 0);
    }
    g_autoptr(HpEngine) engine = subject_engine_new(subject, (HpEngineOptions){.chunk_tokens = 7});
    for (size_t i = 0; i < batch->len; i++) {
        g_autoptr(GPtrArray) one = batch_slice(batch, i, 1);
        g_array_unref(batch_backward(engine, one, NULL, NULL));
    }
    g_autoptr(GArray) sum_of_paths = engine_state_new(engine, HP_STATE_GRADIENT);
    g_autoptr(GArray) whole = batch_gradient_new(engine, batch);
    assert_same_sum(subject, whole, sum_of_paths);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    subject_add_property("/invariance/tree-scores-as-paths-alone", test_tree_scores_as_paths_alone);
    subject_add_property("/invariance/sampled-logp-is-trained-logp",
                         test_sampled_logp_is_trained_logp);
    subject_add_property("/invariance/eviction-changes-nothing", test_eviction_changes_nothing);
    subject_add_property("/invariance/gradient-is-reproducible", test_gradient_is_reproducible);
    subject_add_test("/invariance/gradient-is-reproducible", "wide", HP_TRAIN_FULL,
                     test_gradient_is_reproducible);
    subject_add_property("/invariance/gradient-ignores-the-cut", test_gradient_ignores_the_cut);
    subject_add_property("/invariance/forks-and-duplicates", test_forks_and_duplicates);
    subject_add_test("/invariance/many-forks", "families/lfm2", HP_TRAIN_FULL, test_many_forks);
    subject_add_test("/invariance/many-forks", "families/nemotron_h", HP_TRAIN_LORA,
                     test_many_forks);
    published_add_tests();
    return g_test_run();
}
