/* The fast sets' attention. Keys are walked page by page, in order, and keys that a query may
 * not see add exact zeros, so a row's result doesn't depend on the rows beside it. */
#pragma once

#include "kernels/cpu/pages.h"

/* The queries that share a key head, over some rows of a span: all heads of the first row, then
 * all of the second, and so on. */
typedef struct {
    const HpAttention *op;
    const HpSpan *span;
    size_t kv_head;
    size_t first, n; /* counted from the span's start */
} Queries;

static size_t group_size(const HpAttention *op)
{
    return op->n_heads / op->pages.n_kv_heads;
}

/* row * n_heads + head */
static size_t query_index(const Queries *queries, size_t i)
{
    size_t group = group_size(queries->op), query = queries->first + i;
    return (queries->span->first_row + query / group) * queries->op->n_heads +
           queries->kv_head * group + query % group;
}

static size_t query_position(const Queries *queries, size_t i)
{
    return queries->span->first_position + (queries->first + i) / group_size(queries->op);
}

/* The first of the span's pages that any of the queries sees. */
static size_t first_page_seen(const Queries *queries)
{
    return window_start(queries->op, query_position(queries, 0)) / HP_PAGE_TOKENS;
}

typedef struct {
    Left q[TILE_ROWS][HP_MAX_HEAD_DIM];
    float out[TILE_ROWS][HP_MAX_HEAD_DIM];
    float scores[]; /* TILE_ROWS rows, each then overwritten from its start by its weights */
} AttentionScratch;
_Static_assert(TILE_ROWS * sizeof(float) <= HP_SCRATCH_POSITION_BYTES, "the scores fit");

static void score_keys(const Queries *queries, const int32_t *seen, const AttentionScratch *scratch,
                       Sums scores)
{
    const HpPages *pages = &queries->op->pages;
    PackedTile tile = {.left = scratch->q[0],
                       .left_stride = HP_MAX_HEAD_DIM,
                       .lines = keys_of(pages, 0, queries->kv_head),
                       .page_step = 1,
                       .page_stride = pages->page_stride_bytes / sizeof(Line),
                       .n_parts = 1,
                       .n_lines = pages->head_dim / 2};
    size_t width = tile_columns(queries->n);
    for (size_t key = 0; key < scores.n_columns; key += width) {
        tile.pages = seen + key / PANEL;
        tile.ahead = values_of(pages, tile.pages[0], queries->kv_head);
        tile.sums = sums_at(scores, 0, key, width);
        packed_tile(&tile);
    }
}

INLINE Vec keep_weights(float *scores, size_t key, Vec weights)
{
    store_left((Left *)scores + key, weights, LANES);
    return round_left(weights);
}

/* Turns a row of scores into unnormalised weights, and returns their sum. It sums them as they are
 * stored, so that what all values have in common passes through without error. */
static float exp_scores(float *scores, size_t n_seen, size_t n_keys, float scale,
                        float *log_sum_exp)
{
    float top = row_max(scores, n_seen);
    Vec sum = {0}, weights[EXP_VECTORS];
    size_t i = 0;
    for (; i + EXP_LANES <= n_seen; i += EXP_LANES) {
        UNROLL
        for (size_t v = 0; v < EXP_VECTORS; v++)
            weights[v] = (vec_load(scores + i + v * LANES) - top) * scale;
        vec_exp_each(weights, EXP_VECTORS);
        UNROLL
        for (size_t v = 0; v < EXP_VECTORS; v++)
            sum += keep_weights(scores, i + v * LANES, weights[v]);
    }
    for (; i < n_keys; i += LANES) {
        Vec seen = vec_load_scores(scores + i, n_seen - min_size(i, n_seen));
        sum += keep_weights(scores, i, vec_exp((seen - top) * scale));
    }
    float total = vec_sum(sum);
    *log_sum_exp = top * scale + logf(total);
    return total;
}

static void mix_values(const Queries *queries, const int32_t *seen, AttentionScratch *scratch,
                       size_t n_keys)
{
    const HpPages *pages = &queries->op->pages;
    const Line *values = values_of(pages, 0, queries->kv_head);
    PackedTile tile = {.left = (const Left *)scratch->scores,
                       .left_stride = n_keys * sizeof(float) / sizeof(Left),
                       .pages = seen,
                       .page_stride = pages->page_stride_bytes / sizeof(Line),
                       .panel_stride = VALUE_LINES,
                       .n_parts = n_keys / HP_PAGE_TOKENS,
                       .n_lines = VALUE_LINES,
                       .ahead = values};
    Sums out = {scratch->out[0], NULL, HP_MAX_HEAD_DIM, queries->n, pages->head_dim};
    size_t width = tile_columns(queries->n);
    for (size_t feature = 0; feature < pages->head_dim; feature += width) {
        tile.lines = values + feature / PANEL * VALUE_LINES;
        tile.sums = sums_at(out, 0, feature, width);
        packed_tile(&tile);
    }
}

/* At most TILE_ROWS queries. */
static void attend(const Queries *queries, AttentionScratch *scratch)
{
    const HpAttention *op = queries->op;
    size_t dim = op->pages.head_dim, first_page = op->window ? first_page_seen(queries) : 0;
    size_t first_key = first_page * HP_PAGE_TOKENS;
    size_t n_keys =
        round_up(query_position(queries, queries->n - 1) + 1, HP_PAGE_TOKENS) - first_key;
    const int32_t *seen = queries->span->pages + first_page;
    size_t indices[TILE_ROWS];
    float totals[TILE_ROWS], scale = 1 / sqrtf((float)dim);
    for (size_t i = 0; i < queries->n; i++) {
        indices[i] = query_index(queries, i);
        convert_left(scratch->q[i], op->q + indices[i] * dim, dim);
    }
    score_keys(queries, seen, scratch, (Sums){scratch->scores, NULL, n_keys, queries->n, n_keys});
    for (size_t i = 0; i < queries->n; i++) {
        float *scores = scratch->scores + i * n_keys;
        size_t position = query_position(queries, i);
        for (size_t key = first_key; key < window_start(op, position); key++)
            scores[key - first_key] = -INFINITY;
        totals[i] = exp_scores(scores, position + 1 - first_key, n_keys, scale,
                               op->log_sum_exp + indices[i]);
    }
    mix_values(queries, seen, scratch, n_keys);
    for (size_t i = 0; i < queries->n; i++) {
        float share = 1 / totals[i];
        for (size_t j = 0; j < dim; j++)
            op->out[indices[i] * dim + j] = scratch->out[i][j] * share;
    }
}

/* An item is a key head and a row, with the row changing fastest. */
static void attention_range(const void *data, size_t first, size_t end, void *scratch)
{
    const HpAttention *op = data;
    const HpSpan *span = op->spans;
    size_t group = group_size(op);
    for (size_t item = first, n_rows = 0; item < end; item += n_rows) {
        size_t row = item % op->n_rows;
        if (row == 0)
            span = op->spans;
        while (row >= span->first_row + span->n_rows)
            span++;
        n_rows = min_size(end - item, span->first_row + span->n_rows - row);
        Queries queries = {op, span, item / op->n_rows, (row - span->first_row) * group, 0};
        for (size_t left = n_rows * group; left > 0; left -= queries.n) {
            queries.first += queries.n;
            queries.n = min_size(left, TILE_ROWS);
            attend(&queries, scratch);
        }
    }
}

static void attention(HpDevice *device, const HpAttention *op)
{
    size_t typical_keys = op->spans->first_position + op->spans->n_rows;
    hp_cpu_for(device, op->pages.n_kv_heads * op->n_rows, typical_keys * op->pages.head_dim,
               attention_range, op);
}
