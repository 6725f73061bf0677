#include "train/backward_time.h"

enum { FIRST_TOKENS = 32 };

static float any_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                          G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return 1e-6f;
}

static double time_per_token(HpEngine *engine, size_t n)
{
    g_autofree HpToken *ids = g_new0(HpToken, n);
    HpSequence sequence = {ids, ids, .n_prompt = n - n / 8, .n_response = n / 8};
    g_autoptr(GTimer) timer = g_timer_new();
    hp_engine_backward(engine, &sequence, 1, any_gradient, NULL);
    return g_timer_elapsed(timer, NULL) / (double)n;
}

HpBackwardTime hp_backward_time_measure(HpEngine *engine, size_t n_tokens, double seconds)
{
    size_t most = MIN(n_tokens, hp_engine_info(engine).max_context), n = MIN(FIRST_TOKENS, most);
    double latest = time_per_token(engine, n), least = latest;
    /* Twice the tokens take up to four times as long. */
    while (2 * n <= most && 4 * latest * (double)n < seconds) {
        n *= 2;
        latest = time_per_token(engine, n);
        least = MIN(least, latest);
    }
    /* The least time for a token stands for a token's own work, and the rest for attention. */
    return (HpBackwardTime){least, (latest - least) / (double)n};
}

double hp_backward_seconds(HpBackwardTime time, size_t n_tokens)
{
    return (double)n_tokens * (time.per_token + (double)n_tokens * time.per_pair);
}
