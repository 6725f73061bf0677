#include "engine/pass_states.h"

static int32_t hold(HpPass *pass, uint64_t node)
{
    int32_t slot = hp_state_cache_find(pass->engine->state_cache, node);
    if (slot >= 0)
        g_array_append_val(pass->held_states, slot);
    return slot;
}

bool hp_pass_hold_state(HpPass *pass, HpPath path)
{
    return path.length > 0 && hp_is_recurrent(pass->engine) && hold(pass, hp_path_node(path)) >= 0;
}

static int32_t keep_state(HpPass *pass, size_t row, bool is_transient)
{
    HpEngine *engine = pass->engine;
    HpRowState *state = &pass->row_states[row];
    if (state->slot < 0)
        state->slot = hold(pass, state->node);
    if (state->slot < 0) {
        state->slot = hp_state_cache_add(engine->state_cache, state->node, is_transient);
        g_array_append_val(pass->held_states, state->slot);
        hp_grow(engine, engine->recurrent_states,
                ((size_t)state->slot + 1) * engine->state_floats * sizeof(float));
    }
    return state->slot;
}

void hp_pass_keep_state(HpPass *pass, size_t row)
{
    keep_state(pass, row, false);
}

int32_t hp_pass_secure_state(HpPass *pass, HpPath path)
{
    if (path.length == 0)
        return -1;
    uint64_t node = hp_path_node(path);
    int32_t slot = hold(pass, node);
    const HpRowState *state = slot < 0 ? g_hash_table_lookup(pass->row_of_node, &node) : NULL;
    if (state && hp_state_cache_n_unpinned(pass->engine->state_cache) > 0)
        slot = keep_state(pass, (size_t)(state - pass->row_states), false);
    return slot;
}

void hp_pass_rewind(HpPass *pass, HpPath *path)
{
    while (hp_is_recurrent(pass->engine) && path->length > 0 &&
           hp_pass_secure_state(pass, *path) < 0)
        hp_path_cut(pass->engine->cache, path, path->length - 1);
}

/* Each running generation may need a slot of this pass for its next state. */
static void keep_if_room(HpPass *pass, size_t row)
{
    const HpEngine *engine = pass->engine;
    if (hp_state_cache_n_unpinned(engine->state_cache) > engine->running.length + 2)
        keep_state(pass, row, false);
}

/* Besides the last, which the sequence goes on from, it keeps states that others are likely to
 * start from: where it left what was cached, and at even intervals. */
void hp_pass_note_span(HpPass *pass, int32_t from, size_t n_cached)
{
    const HpSpan *span = &g_array_index(pass->spans, HpSpan, pass->spans->len - 1);
    size_t first = span->first_row, last = first + span->n_rows - 1;
    size_t interval = pass->engine->plan.state_interval;
    g_array_append_val(pass->starts, ((HpSpanStart){from, -1}));
    for (size_t row = first; row <= last; row++)
        g_hash_table_insert(pass->row_of_node, &pass->row_states[row].node, &pass->row_states[row]);
    if (pass->is_for_backward)
        return;
    bool is_decoding = span->n_rows < HP_PAGE_TOKENS;
    if (is_decoding && from >= 0)
        hp_state_cache_leave(pass->engine->state_cache, from);
    keep_state(pass, last, is_decoding && (span->first_position + span->n_rows) % interval != 0);
    if (n_cached > 0 && span->n_rows > 1)
        keep_if_room(pass, MIN(first + n_cached - 1, last - 1));
    for (size_t row = last; row-- > first;)
        if ((size_t)(pass->positions[row] + 1) % interval == 0)
            keep_if_room(pass, row);
}

void hp_pass_list_segments(HpPass *pass)
{
    g_array_set_size(pass->segments, 0);
    for (size_t i = 0; i < pass->starts->len; i++) {
        const HpSpan *span = &g_array_index(pass->spans, HpSpan, i);
        HpSpanStart start = g_array_index(pass->starts, HpSpanStart, i);
        size_t end = span->first_row + span->n_rows;
        for (size_t first = span->first_row, row = first; row < end; row++) {
            HpRowState state = pass->row_states[row];
            if (state.slot < 0 && row + 1 < end)
                continue;
            HpSegment segment = {(int32_t)first, (int32_t)(row + 1 - first), start.slot,
                                 state.slot,     start.gradient_slot,        state.gradient_slot};
            g_array_append_val(pass->segments, segment);
            start = (HpSpanStart){state.slot, state.gradient_slot};
            first = row + 1;
        }
    }
}
