#include "engine/pass.h"

#include "engine/pass_states.h"

static void span_clear(void *data)
{
    HpSpan *span = data;
    g_free((int32_t *)span->pages);
    g_free((int32_t *)span->key_rows);
}

HpPass *hp_pass_new(HpEngine *engine)
{
    size_t most = engine->plan.chunk_tokens;
    HpPass *pass = g_new(HpPass, 1);
    *pass = (HpPass){.engine = engine,
                     .tokens = g_new(int32_t, most),
                     .positions = g_new(int32_t, most),
                     .slots = g_new(int32_t, most),
                     .nodes = g_new(uint64_t, most),
                     .spans = g_array_new(FALSE, FALSE, sizeof(HpSpan)),
                     .ends = g_array_new(FALSE, FALSE, sizeof(HpPath)),
                     .forks = g_array_new(FALSE, FALSE, sizeof(HpFork)),
                     .sources = g_array_new(FALSE, FALSE, sizeof(HpPath)),
                     .row_states = g_new(HpRowState, hp_is_recurrent(engine) ? most : 0),
                     .row_of_node = g_hash_table_new(g_int64_hash, g_int64_equal),
                     .starts = g_array_new(FALSE, FALSE, sizeof(HpSpanStart)),
                     .held_states = g_array_new(FALSE, FALSE, sizeof(int32_t)),
                     .segments = g_array_new(FALSE, FALSE, sizeof(HpSegment))};
    g_array_set_clear_func(pass->spans, span_clear);
    return pass;
}

static void release(HpCache *cache, GArray *paths)
{
    for (size_t i = 0; i < paths->len; i++)
        hp_path_cut(cache, &g_array_index(paths, HpPath, i), 0);
    g_array_set_size(paths, 0);
}

void hp_pass_clear(HpPass *pass)
{
    release(pass->engine->cache, pass->sources);
    release(pass->engine->cache, pass->ends);
    g_array_set_size(pass->spans, 0);
    g_array_set_size(pass->forks, 0);
    for (size_t i = 0; i < pass->held_states->len; i++)
        hp_state_cache_unpin(pass->engine->state_cache,
                             g_array_index(pass->held_states, int32_t, i));
    g_array_set_size(pass->held_states, 0);
    g_array_set_size(pass->starts, 0);
    g_hash_table_remove_all(pass->row_of_node);
    pass->n_rows = pass->n_padding = 0;
    pass->recurs = pass->is_for_backward = false;
}

void hp_pass_free(HpPass *pass)
{
    hp_pass_clear(pass);
    g_array_unref(pass->spans);
    g_array_unref(pass->ends);
    g_array_unref(pass->forks);
    g_array_unref(pass->sources);
    g_array_unref(pass->starts);
    g_array_unref(pass->held_states);
    g_array_unref(pass->segments);
    g_hash_table_unref(pass->row_of_node);
    g_free(pass->row_states);
    g_free(pass->tokens);
    g_free(pass->positions);
    g_free(pass->slots);
    g_free(pass->nodes);
    g_free(pass);
}

void hp_pass_skip(HpPass *pass, HpPath *path, HpText text, size_t end)
{
    bool found = true;
    while (found && path->length < end)
        found = hp_path_follow(pass->engine->cache, path, hp_text_at(text, path->length));
    hp_pass_rewind(pass, path);
}

/* Moves the path on by a token, and returns the slot to write its keys and values to. */
static int32_t claim_slot(HpPass *pass, HpPath *path, HpToken token)
{
    HpEngine *engine = pass->engine;
    if (hp_path_follow(engine->cache, path, token))
        return HP_SPARE_PAGE * HP_PAGE_TOKENS;
    HpPlace place = hp_path_append(engine->cache, path, token);
    size_t page = (size_t)place.slot / HP_PAGE_TOKENS, size_bytes = engine->page_bytes;
    if (place.is_new_page && engine->kernels->gpu)
        hp_grow(engine, engine->pages, (page + 1) * size_bytes);
    else if (place.is_new_page)
        engine->kernels->zero(engine->device, engine->pages + page * size_bytes, size_bytes);
    if (place.fork.n_slots > 0) {
        g_array_append_val(pass->forks, place.fork);
        g_array_append_val(pass->sources, place.source);
    }
    return place.slot;
}

void hp_pass_add(HpPass *pass, HpPath *path, HpText text, size_t end)
{
    HpEngine *engine = pass->engine;
    HpSpan span = {pass->n_rows, end - path->length, path->length, NULL, NULL};
    g_assert(end > path->length && end <= engine->plan.max_context);
    g_assert(span.n_rows <= hp_pass_room(pass));
    int32_t from = hp_is_recurrent(engine) ? hp_pass_secure_state(pass, *path) : -1;
    g_assert(from >= 0 || path->length == 0 || !hp_is_recurrent(engine));
    size_t n_cached = 0;
    for (; path->length < end; pass->n_rows++) {
        HpToken token = hp_text_at(text, path->length);
        g_assert(token >= 0 && (size_t)token < engine->config.vocab);
        pass->tokens[pass->n_rows] = token;
        pass->positions[pass->n_rows] = (int32_t)path->length;
        pass->slots[pass->n_rows] = claim_slot(pass, path, token);
        n_cached += hp_pass_row_is_cached(pass, pass->n_rows);
        pass->nodes[pass->n_rows] = hp_path_node(*path);
        if (pass->row_states)
            pass->row_states[pass->n_rows] = (HpRowState){hp_path_node(*path), -1, -1};
    }
    int32_t *pages = g_new(int32_t, hp_path_n_pages(*path));
    hp_path_list_pages(engine->cache, *path, pages);
    span.pages = pages;
    g_array_append_val(pass->spans, span);
    HpPath held = hp_path_copy(engine->cache, *path);
    g_array_append_val(pass->ends, held);
    if (hp_is_recurrent(engine))
        hp_pass_note_span(pass, from, n_cached);
}

/* With so few rows, the time goes on reading the weights and on launching kernels, so the padding
 * costs next to nothing. Routing goes through the host, so with experts there can be no graph. */
void hp_pass_pad(HpPass *pass)
{
    enum { LEAST_ROWS = 16, ROWS_APART = 64, MOST_ROWS = 256 };
    if (!pass->engine->kernels->gpu || pass->n_rows > MOST_ROWS || pass->engine->config.experts.n)
        return;
    size_t size = LEAST_ROWS;
    while (size < pass->n_rows)
        size += MIN(size, ROWS_APART);
    for (; pass->n_rows < size && pass->n_rows < pass->engine->plan.chunk_tokens;
         pass->n_rows++, pass->n_padding++) {
        pass->tokens[pass->n_rows] = pass->positions[pass->n_rows] = 0;
        pass->slots[pass->n_rows] = HP_SPARE_PAGE * HP_PAGE_TOKENS;
    }
    pass->recurs = true;
}

/* The part keeps all of the forks. One that is copied too early is copied again by the part that
 * writes its source. */
HpPass hp_pass_part(const HpPass *pass, size_t first, size_t n, GArray *spans)
{
    for (size_t i = 0; i < pass->spans->len; i++) {
        const HpSpan *span = &g_array_index(pass->spans, HpSpan, i);
        size_t from = MAX(span->first_row, first);
        size_t to = MIN(span->first_row + span->n_rows, first + n);
        if (from < to)
            g_array_append_val(spans, ((HpSpan){from - first, to - from,
                                                span->first_position + from - span->first_row,
                                                span->pages, NULL}));
    }
    return (HpPass){.engine = pass->engine,
                    .n_rows = n,
                    .positions = pass->positions + first,
                    .slots = pass->slots + first,
                    .spans = spans,
                    .forks = pass->forks};
}

int32_t hp_pass_find(const HpPass *pass, HpPath path)
{
    for (size_t i = 0; i < pass->ends->len; i++) {
        HpPath end = g_array_index(pass->ends, HpPath, i);
        const HpSpan *span = &g_array_index(pass->spans, HpSpan, i);
        if (end.page == path.page && end.length == path.length)
            return (int32_t)(span->first_row + span->n_rows - 1);
    }
    return -1;
}
