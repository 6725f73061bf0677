/* The sampler against closed forms, and the engine's use of one. tests/peers compares it with
 * transformers' logits processors. */
#include "model/model.h"
#include "serve/sampler.h"
#include "support/support.h"

#include <math.h>

enum { N_TOKENS = 4, N_DRAWS = 2000 };

/* The prompt is {0} and the reply so far {1, 1, 3}. Masses are probabilities times any constant. */
static const struct Case {
    const char *name;
    HpSampling sampling; /* what it leaves out changes nothing */
    double masses[N_TOKENS], expected[N_TOKENS];
} cases[] = {
    {"plain", {.temperature = 1}, {1, 4, 2, 3}, {1, 4, 2, 3}},
    {"temperature", {.temperature = 0.5}, {1, 4, 2, 3}, {1, 16, 4, 9}},
    {"top-k", {.temperature = 1, .top_k = 2}, {1, 4, 2, 3}, {0, 4, 0, 3}},
    {"top-k-keeps-ties", {.temperature = 1, .top_k = 2}, {3, 4, 2, 3}, {3, 4, 0, 3}},
    {"top-k-past-the-vocabulary", {.temperature = 1, .top_k = 9}, {1, 4, 2, 3}, {1, 4, 2, 3}},
    {"top-p-keeps-the-token-that-crosses",
     {.temperature = 1, .top_p = 0.71},
     {1, 4, 2, 3},
     {0, 4, 2, 3}},
    {"top-p", {.temperature = 1, .top_p = 0.69}, {1, 4, 2, 3}, {0, 4, 0, 3}},
    {"top-p-keeps-one", {.temperature = 1, .top_p = 1e-9}, {1, 4, 2, 3}, {0, 1, 0, 0}},
    /* 7/9 is past 0.75, where 7/10 is not. */
    {"top-p-after-top-k",
     {.temperature = 1, .top_p = 0.75, .top_k = 3},
     {1, 4, 2, 3},
     {0, 4, 0, 3}},
    {"top-p-after-temperature", {.temperature = 0.5, .top_p = 0.75}, {1, 4, 2, 3}, {0, 16, 0, 9}},
    {"min-p", {.temperature = 1, .min_p = 0.3}, {1, 4, 2, 3}, {0, 4, 2, 3}},
    {"presence", {.temperature = 1, .presence_penalty = G_LN2}, {1, 4, 2, 3}, {1, 2, 2, 1.5}},
    {"frequency", {.temperature = 1, .frequency_penalty = G_LN2}, {1, 4, 2, 3}, {1, 1, 2, 1.5}},
    {"penalty-before-temperature",
     {.temperature = 0.5, .presence_penalty = G_LN2},
     {1, 4, 2, 3},
     {1, 4, 4, 2.25}},
    {"repetition", {.temperature = 1, .repetition_penalty = 2}, {0.5, 4, 2, 9}, {0.25, 2, 2, 3}},
    {"greedy-after-penalty",
     {.temperature = 0, .top_p = 0.1, .frequency_penalty = G_LN2},
     {1, 4, 2, 3},
     {0, 0, 1, 0}},
};

static GArray *ids_new(const HpToken *ids, guint n)
{
    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(HpToken)), ids, n);
}

/* With `stride` 1 the tokens are the whole vocabulary, and else they are a mask over a larger one.
 */
static void check_shares(const struct Case *c, HpToken stride)
{
    const HpToken ids[N_TOKENS] = {0, stride, 2 * stride, 3 * stride};
    g_autoptr(GArray) prompt = ids_new((HpToken[]){ids[0], 99}, 2);
    g_autoptr(HpReply) reply = hp_reply_new();
    hp_reply_force(reply, (HpToken[]){ids[1], ids[1], ids[3]}, 3);
    HpSampling sampling = c->sampling;
    sampling.top_p = sampling.top_p > 0 ? sampling.top_p : 1;
    sampling.repetition_penalty = MAX(sampling.repetition_penalty, 1);
    g_autoptr(HpSampler) sampler = hp_sampler_new(&sampling, 0, prompt, reply);
    double shares[N_TOKENS] = {0}, total = 0;
    for (size_t draw = 0; draw < N_DRAWS; draw++) {
        float logits[N_TOKENS], logp = 0;
        for (size_t i = 0; i < N_TOKENS; i++)
            logits[i] = (float)log(c->masses[i]);
        double uniform = ((double)draw + 0.5) / N_DRAWS;
        shares[sampler->draw(sampler, logits, stride == 1 ? NULL : ids, N_TOKENS, uniform,
                             &logp)] += 1.0 / N_DRAWS;
    }
    for (size_t i = 0; i < N_TOKENS; i++)
        total += c->expected[i];
    /* Evenly spaced draws give each token its share, to within one draw. */
    for (size_t i = 0; i < N_TOKENS; i++)
        g_assert_cmpfloat_with_epsilon(shares[i], c->expected[i] / total, 1.0 / N_DRAWS);
}

static void test_case(gconstpointer data)
{
    check_shares(data, 1);
    check_shares(data, 5);
}

static void test_top_tokens_are_those_before_the_cut(void)
{
    enum { N = 300, N_TOP = 20 };
    for (uint64_t seed = 0; seed < 20; seed++) {
        HpRandom random = hp_random_seed(seed);
        float logits[N], logp = 0;
        double total = 0;
        for (size_t i = 0; i < N; i++) {
            logits[i] = (float)(10 * hp_random_uniform(&random));
            total += exp(logits[i] / 2.0);
        }
        g_autoptr(HpReply) reply = hp_reply_new();
        HpSampling sampling = {.temperature = 2, .top_p = 1, .top_k = 1, .repetition_penalty = 1};
        g_autoptr(HpSampler) sampler = hp_sampler_new(&sampling, N_TOP, reply->ids, reply);
        size_t index = sampler->draw(sampler, logits, NULL, N, 0.9, &logp), n_top = 0;
        const HpLikelyToken *top = hp_sampler_get_top(sampler, &n_top);
        g_assert_cmpuint(n_top, ==, N_TOP);
        g_assert_true((HpToken)index == top->id && logp == top->logp);
        for (size_t rank = 0; rank < N_TOP; rank++) {
            size_t n_above = 0;
            for (size_t i = 0; i < N; i++)
                n_above += logits[i] > logits[top[rank].id];
            g_assert_cmpuint(n_above, ==, rank);
            g_assert_cmpfloat_with_epsilon(top[rank].logp, logits[top[rank].id] / 2.0 - log(total),
                                           1e-5);
        }
    }
}

/* ---- In the engine ---- */

static HpModel *model;
static HpEngine *engine;

static HpGeneration generation_make(const GArray *prompt, const HpTrie *trie)
{
    return (HpGeneration){.prompt = &g_array_index(prompt, HpToken, 0),
                          .n_prompt = prompt->len,
                          .max_tokens = 12,
                          .random = hp_random_seed(3),
                          .trie = trie,
                          .reply = hp_reply_new(),
                          .temperature = 0.7f};
}

/* They share each pass, so a sampler must also leave its neighbour's logits alone. */
static void test_plain_sampler_draws_as_the_engine(gconstpointer is_masked)
{
    g_autoptr(GArray) prompt = ids_new((HpToken[]){5, 6, 7}, 3);
    g_autoptr(HpTrie) trie = hp_trie_new();
    for (HpToken i = 0; i < 64; i++)
        hp_trie_add(trie, (HpToken[]){10 + 7 * (i / 8), 9, 100 + 3 * (i % 8)}, 3);
    HpGeneration pair[] = {generation_make(prompt, is_masked ? trie : NULL),
                           generation_make(prompt, is_masked ? trie : NULL)};
    g_autoptr(HpReply) plain = pair[0].reply, own = pair[1].reply;
    HpSampling sampling = {.temperature = 0.7, .top_p = 1, .repetition_penalty = 1};
    g_autoptr(HpSampler) sampler = hp_sampler_new(&sampling, 1, prompt, own);
    pair[1].sampler = sampler;
    hp_engine_generate(engine, pair, 2);
    g_assert_cmpmem(own->ids->data, own->ids->len * sizeof(HpToken), plain->ids->data,
                    plain->ids->len * sizeof(HpToken));
    for (guint i = 0; i < own->logp->len; i++)
        g_assert_cmpfloat_with_epsilon(g_array_index(own->logp, float, i),
                                       g_array_index(plain->logp, float, i), 1e-5);
}

static size_t draw_last(G_GNUC_UNUSED HpSampler *sampler, float *logits,
                        G_GNUC_UNUSED const HpToken *allowed, size_t n,
                        G_GNUC_UNUSED double uniform, float *logp)
{
    logits[0] = NAN;
    *logp = -(float)n;
    return n - 1;
}

static void test_engine_takes_the_samplers_word(void)
{
    g_autoptr(GArray) prompt = ids_new((HpToken[]){5}, 1);
    g_autoptr(HpTrie) trie = hp_trie_new();
    hp_trie_add(trie, (HpToken[]){20, 9}, 2);
    hp_trie_add(trie, (HpToken[]){30, 9}, 2);
    HpGeneration pair[] = {generation_make(prompt, NULL), generation_make(prompt, trie)};
    g_autoptr(HpReply) free_reply = pair[0].reply, masked = pair[1].reply;
    HpSampler sampler = {.draw = draw_last};
    pair[0].sampler = pair[1].sampler = &sampler;
    hp_engine_generate(engine, pair, 2);
    g_assert_cmpint(g_array_index(free_reply->ids, HpToken, 11), ==, (int)model->n_tokens - 1);
    g_assert_cmpfloat(g_array_index(free_reply->logp, float, 11), ==, -(float)model->n_tokens);
    g_assert_cmpint(g_array_index(masked->ids, HpToken, 0), ==, 30);
    g_assert_cmpfloat(g_array_index(masked->logp, float, 0), ==, -2);
    g_assert_cmpfloat(g_array_index(masked->logp, float, 1), ==, 0); /* forced, so not asked */
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *folder = hp_test_source_path("tests/fixtures/llama");
    model = hp_model_open(folder, (HpProgress){0}, NULL);
    HpEngineOptions options = {
        .n_threads = 1, .memory_bytes = 64 << 20, .max_context = 64, .n_tokens = model->n_tokens};
    engine =
        hp_engine_new(&model->config, (HpWeightSource){hp_model_read_rows, model}, &options, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/sampler/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/sampler/top-tokens", test_top_tokens_are_those_before_the_cut);
    g_test_add_data_func("/sampler/draws-as-the-engine", NULL,
                         test_plain_sampler_draws_as_the_engine);
    g_test_add_data_func("/sampler/draws-as-the-engine-under-a-mask", "",
                         test_plain_sampler_draws_as_the_engine);
    g_test_add_func("/sampler/engine-takes-its-word", test_engine_takes_the_samplers_word);
    int status = g_test_run();
    hp_engine_free(engine);
    hp_model_free(model);
    return status;
}
