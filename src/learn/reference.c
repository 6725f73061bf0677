#include "learn/reference.h"

#include <string.h>

HpSwap hp_reference_swap_in(const HpStepContext *context)
{
    g_assert(context->reference);
    HpEngine *engine = context->agent->engine;
    size_t n_trained = hp_engine_n_trained(engine);
    g_autofree float *policy = g_new(float, n_trained);
    hp_engine_read(engine, HP_STATE_WEIGHTS, 0, n_trained, policy);
    /* Writing weights empties the cache, which until the stage's first update serves both. */
    if (memcmp(policy, context->reference, n_trained * sizeof *policy) == 0)
        return (HpSwap){engine, NULL};
    hp_engine_write(engine, HP_STATE_WEIGHTS, 0, n_trained, context->reference);
    return (HpSwap){engine, g_steal_pointer(&policy)};
}

void hp_swap_end(HpSwap *swap)
{
    if (swap->policy)
        hp_engine_write(swap->engine, HP_STATE_WEIGHTS, 0, hp_engine_n_trained(swap->engine),
                        swap->policy);
    g_clear_pointer(&swap->policy, g_free);
}

void hp_score_as_reference(const HpStepContext *context, const HpSequence *sequences, size_t n)
{
    g_auto(HpSwap) swap = hp_reference_swap_in(context);
    hp_engine_score(swap.engine, sequences, n);
}
