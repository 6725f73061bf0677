/* Drawing without replacement, on a model of two tokens whose probabilities are worked out by hand.
 */
#include "agent/novel_sampler.h"

#include <math.h>

enum { A, B, C, AB, N_IDS };
static const char *bytes[N_IDS] = {"a", "b", "c", "ab"};
static const HpSortedVocab vocab = {.bytes = bytes};

/* The first token is one of these, and the second one of those. */
static const HpToken firsts[] = {A, C, AB}, seconds[] = {B, C};
static const float chances[2][N_IDS] = {{[A] = 0.2F, [C] = 0.1F, [AB] = 0.7F},
                                        {[B] = 0.8F, [C] = 0.2F}};

static void add(HpReply *reply, HpToken id)
{
    size_t index = reply->ids->len;
    hp_reply_add(reply, id, logf(chances[index][id]), index ? seconds : firsts, index ? 2 : 3);
}

static void add_earlier(GPtrArray *earlier, HpToken first, HpToken second)
{
    HpReply *reply = hp_reply_new();
    add(reply, first);
    add(reply, second);
    g_ptr_array_add(earlier, reply);
}

/* The share of draws that give `id`, after the token `first` unless that is -1. */
static double share_of(GPtrArray *earlier, HpToken first, HpToken id)
{
    enum { N_DRAWS = 1000, TEMPERATURE = 2 };
    g_autoptr(HpReply) reply = hp_reply_new();
    if (first >= 0)
        add(reply, first);
    const HpToken *allowed = first >= 0 ? seconds : firsts;
    size_t n = first >= 0 ? 2 : 3, n_drawn = 0;
    HpSampler *sampler = hp_novel_sampler_new(&vocab, earlier, reply, TEMPERATURE);
    for (size_t draw = 0; draw < N_DRAWS; draw++) {
        float logits[3], logp = 0;
        for (size_t i = 0; i < n; i++)
            logits[i] = TEMPERATURE * logf(chances[first >= 0][allowed[i]]);
        double uniform = ((double)draw + 0.5) / N_DRAWS;
        n_drawn += allowed[sampler->draw(sampler, logits, allowed, n, uniform, &logp)] == id;
    }
    hp_novel_sampler_free(sampler);
    return (double)n_drawn / N_DRAWS;
}

static void test_follows_the_model_on_what_is_left(void)
{
    g_autoptr(GPtrArray) earlier = g_ptr_array_new_with_free_func((GDestroyNotify)hp_reply_free);
    g_assert_cmpfloat_with_epsilon(share_of(earlier, -1, AB), 0.7, 1e-3);

    /* "a" would only spell "ab" anew. That leaves "ab c" with 0.7 x 0.2, and "c ..." with 0.1. */
    add_earlier(earlier, AB, B);
    g_assert_cmpfloat(share_of(earlier, -1, A), ==, 0);
    g_assert_cmpfloat_with_epsilon(share_of(earlier, -1, AB), 0.14 / 0.24, 1e-3);
    g_assert_cmpfloat(share_of(earlier, AB, C), ==, 1);
    g_assert_cmpfloat_with_epsilon(share_of(earlier, C, B), 0.8, 1e-3);

    add_earlier(earlier, C, B);
    g_assert_cmpfloat_with_epsilon(share_of(earlier, -1, AB), 0.14 / 0.16, 1e-3);
    add_earlier(earlier, AB, C);
    g_assert_cmpfloat(share_of(earlier, -1, C), ==, 1);

    add_earlier(earlier, C, C);
    g_assert_cmpfloat(share_of(earlier, -1, AB), ==, 1); /* nothing is left, so the likeliest */
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/novel-sampler/by-hand", test_follows_the_model_on_what_is_left);
    return g_test_run();
}
