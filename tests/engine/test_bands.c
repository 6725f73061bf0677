/* The backward pass in bands of layers, which a plan takes when memory is short. */
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/random_weights.h"
#include "engine/subject.h"

enum { CHUNK = 45 };

/* Keys so wide that their gradients take most of the memory, in layers that bands share unevenly.
 */
static Subject deepen(Subject subject)
{
    subject.config.n_layers = 7;
    subject.config.n_heads = subject.config.n_kv_heads = 2;
    subject.config.head_dim = 32;
    subject.source = hp_random_weights();
    return subject;
}

static HpEngine *banded_engine_new(const Subject *subject, size_t n_bands)
{
    enum { STEP_BYTES = 50000, MOST_BYTES = 16 << 20 };
    HpEngineOptions options = {.chunk_tokens = CHUNK};
    for (options.memory_bytes = STEP_BYTES; options.memory_bytes < MOST_BYTES;
         options.memory_bytes += STEP_BYTES) {
        HpEngineOptions whole = subject_options(subject, options);
        if (!hp_engine_check(&subject->config, &whole, NULL))
            continue;
        HpEngine *engine = subject_engine_new(subject, options);
        g_assert_cmpuint(hp_engine_info(engine).memory_bytes, <=, options.memory_bytes);
        if (hp_engine_info(engine).n_bands == n_bands)
            return engine;
        hp_engine_free(engine);
    }
    g_assert_not_reached();
}

/* Each weight's gradient adds the same chunks in the same order. */
static void test_gradient_keeps_its_bits(const Subject *shallow)
{
    Subject subject = deepen(*shallow);
    g_autoptr(GPtrArray) batch = batch_random(5, 5, subject.n_tokens);
    g_autoptr(HpEngine) plain =
        subject_engine_new(&subject, (HpEngineOptions){.chunk_tokens = CHUNK});
    g_autoptr(GArray) expected = batch_gradient_new(plain, batch);
    g_assert_cmpuint(hp_engine_info(plain).backward_tokens, >, 2 * CHUNK);
    for (size_t n_bands = 2; n_bands <= 4; n_bands++) {
        g_autoptr(HpEngine) engine = banded_engine_new(&subject, n_bands);
        g_autoptr(GArray) gradient = batch_gradient_new(engine, batch);
        floats_assert_equal("in bands", gradient, expected);
        g_assert_cmpuint(hp_engine_info(engine).backward_tokens, ==,
                         hp_engine_info(plain).backward_tokens);
    }
}

/* The tree is cut into several, which each repeat the prompt and outgrow the cache. What they leave
 * in the cache still gives the right log-probs. */
static void test_large_tree(const Subject *shallow)
{
    enum { N_LINES = 5, N_SHARED = 21, N_OWN = 190, N_REPLY = 4 };
    Subject subject = deepen(*shallow);
    g_autoptr(GPtrArray) batch = batch_new();
    for (size_t i = 0; i < N_LINES; i++) {
        Sample *sample = batch_add(batch, 1);
        HpRandom shared = hp_random_seed(7), own = hp_random_seed(100 + i);
        tokens_add_random(sample->prompt, &shared, N_SHARED, subject.n_tokens);
        tokens_add_random(sample->prompt, &own, N_OWN, subject.n_tokens);
        for (size_t t = 0; t < N_REPLY; t++)
            hp_reply_add(sample->reply, (HpToken)hp_random_below(&own, subject.n_tokens), 0, NULL,
                         0);
    }
    g_autoptr(HpEngine) plain = subject_engine_new(&subject, (HpEngineOptions){0});
    g_autoptr(GArray) expected = batch_gradient_new(plain, batch);
    g_autoptr(HpEngine) engine = banded_engine_new(&subject, 4);
    g_autoptr(GArray) gradient = batch_gradient_new(engine, batch);
    g_assert_cmpfloat(floats_relative_error(gradient, expected), <, 1e-5);
    g_assert_cmpuint(hp_engine_info(engine).backward_tokens, ==,
                     hp_engine_info(plain).backward_tokens + N_SHARED);

    g_autoptr(GArray) logp = batch_score(engine, batch);
    g_autoptr(GArray) expected_logp = batch_score(plain, batch);
    floats_assert_equal("scored afterwards", logp, expected_logp);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    subject_add_fast_test("/bands/gradient-keeps-its-bits", "llama", HP_TRAIN_LORA,
                          test_gradient_keeps_its_bits);
    subject_add_portable_test("/bands/large-tree", "llama", HP_TRAIN_FULL, test_large_tree);
    return g_test_run();
}
