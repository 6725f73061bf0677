#include "engine/state_gradients.h"

HpStateGradients hp_state_gradients_begin(const HpEngine *engine)
{
    size_t n = hp_is_recurrent(engine) ? engine->plan.chunk_tokens + engine->plan.max_context : 0;
    HpStateGradients gradients = {g_new(int32_t, n), g_new0(bool, hp_max_state_gradients(engine))};
    for (size_t i = 0; i < n; i++)
        gradients.slots[i] = -1;
    return gradients;
}

void hp_state_gradients_clear(HpStateGradients *gradients)
{
    g_free(gradients->slots);
    g_free(gradients->is_taken);
}

/* A free slot holds zeros, since the kernels zero a gradient as they take it. */
static int32_t take_slot(HpStateGradients *gradients, HpEngine *engine)
{
    size_t slot = 0;
    while (slot < hp_max_state_gradients(engine) && gradients->is_taken[slot])
        slot++;
    g_assert(slot < hp_max_state_gradients(engine));
    gradients->is_taken[slot] = true;
    hp_grow(engine, engine->buffers.state_gradients,
            (slot + 1) * engine->state_floats * sizeof(float));
    return (int32_t)slot;
}

void hp_state_gradients_assign(HpStateGradients *gradients, HpPass *pass,
                               HpPendingGradients pending)
{
    HpEngine *engine = pass->engine;
    if (!hp_is_recurrent(engine))
        return;
    int32_t *waiting = gradients->slots + engine->plan.chunk_tokens + pending.first_position;
    for (size_t i = 0; i < pending.n; i++) {
        gradients->slots[pending.rows[i]] = waiting[i];
        waiting[i] = -1;
    }
    for (size_t i = 0; i < pass->spans->len; i++) {
        const HpSpan *span = &g_array_index(pass->spans, HpSpan, i);
        if (span->first_position == 0)
            continue;
        int32_t *slot = &gradients->slots[span->key_rows[span->first_position - 1]];
        if (*slot < 0)
            *slot = take_slot(gradients, engine);
        g_array_index(pass->starts, HpSpanStart, i).gradient_slot = *slot;
    }
    for (size_t row = 0; row < pass->n_rows; row++) {
        pass->row_states[row].gradient_slot = gradients->slots[row];
        if (gradients->slots[row] >= 0)
            hp_pass_keep_state(pass, row);
    }
}

void hp_state_gradients_release(HpStateGradients *gradients, const HpPass *pass)
{
    for (size_t row = 0; hp_is_recurrent(pass->engine) && row < pass->n_rows; row++) {
        if (gradients->slots[row] >= 0)
            gradients->is_taken[gradients->slots[row]] = false;
        gradients->slots[row] = -1;
    }
}
