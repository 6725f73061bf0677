/* The fast sets' attention, with a running softmax over blocks of keys. The blocks start at fixed
 * positions and are walked in order, and keys that a query may not see add exact zeros, so a row's
 * result doesn't depend on the rows beside it. */
#pragma once

#include "kernels/cpu/attention_blocks.h"

enum {
    /* So few queries don't repay copying keys to a strip. Both ways give the same bits. */
    FEW_QUERIES = 3 * TILE_ROWS,
    WEIGHT_STRIDE = SCORE_STRIDE * WORD_STEPS,
};

typedef struct {
    _Alignas(Vec) float strip[STRIP_WORDS];
    _Alignas(Vec) float out[QUERY_ROOM * MAX_HEAD_STRIDE];
    _Alignas(Vec) float scores[QUERY_ROOM * SCORE_STRIDE]; /* then overwritten by weights */
    Vec totals[QUERY_BLOCK];                               /* of the weights so far */
    float tops[QUERY_BLOCK]; /* the highest score so far, which has weight 1 */
    Left q[QUERY_ROOM * MAX_HEAD_STRIDE];
    Queries queries;
} AttentionScratch;
_Static_assert(sizeof(AttentionScratch) <= HP_SCRATCH_BYTES, "the blocks fit");

static void score_few(const Run *run, AttentionScratch *s)
{
    const HpPages *pages = &s->queries.op->pages;
    PackedTile tile = {.left_stride = s->queries.stride,
                       .lines = keys_of(pages, 0, s->queries.kv_head),
                       .page_step = 1,
                       .page_stride = pages->page_stride_bytes / sizeof(Line),
                       .n_parts = 1,
                       .n_lines = pages->head_dim / 2};
    Sums scores = {s->scores, NULL, SCORE_STRIDE, run->end, run->n_keys};
    size_t width = tile_columns(run->end - run->first);
    for (size_t key = 0; key < run->n_keys; key += width) {
        tile.pages = run_pages(run) + key / PANEL;
        tile.ahead = values_of(pages, tile.pages[0], s->queries.kv_head);
        for (size_t row = run->first; row < run->end; row += TILE_ROWS) {
            tile.left = s->q + row * tile.left_stride;
            tile.sums = sums_at(scores, row, key, width);
            packed_tile(&tile);
        }
    }
}

static void mix_few(const Run *run, AttentionScratch *s)
{
    const HpPages *pages = &s->queries.op->pages;
    const Line *values = values_of(pages, 0, s->queries.kv_head);
    PackedTile tile = {.left_stride = WEIGHT_STRIDE,
                       .pages = run_pages(run),
                       .page_stride = pages->page_stride_bytes / sizeof(Line),
                       .panel_stride = VALUE_LINES,
                       .n_parts = run->n_keys / HP_PAGE_TOKENS,
                       .n_lines = VALUE_LINES,
                       .ahead = values};
    Sums out = {s->out, s->out, s->queries.stride, run->end, pages->head_dim};
    size_t width = tile_columns(run->end - run->first);
    for (size_t feature = 0; feature < pages->head_dim; feature += width) {
        tile.lines = values + feature / PANEL * VALUE_LINES;
        for (size_t row = run->first; row < run->end; row += TILE_ROWS) {
            tile.left = (const Left *)(s->scores + row * SCORE_STRIDE);
            tile.sums = sums_at(out, row, feature, width);
            packed_tile(&tile);
        }
    }
}

/* Whether any of n scores, a multiple of EXP_LANES, is above `top`. */
INLINE bool any_above(const float *scores, size_t n, float top)
{
    Bits above = {0};
    for (size_t i = 0; i < n; i += EXP_LANES) {
        UNROLL
        for (size_t v = 0; v < EXP_VECTORS; v++)
            above |= vec_load(scores + i + v * LANES) > top;
    }
    uint64_t parts[sizeof above / sizeof(uint64_t)], any = 0;
    memcpy(parts, &above, sizeof above);
    UNROLL
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        any |= parts[i];
    return any != 0;
}

/* Shrinks what a query has summed so far, so that a higher score has weight 1. */
static void raise_top(AttentionScratch *s, size_t query, float top, float scale)
{
    if (s->tops[query] > -INFINITY) {
        Vec factor = vec_exp(vec_splat((s->tops[query] - top) * scale));
        float *out = s->out + query * s->queries.stride;
        for (size_t i = 0; i < s->queries.op->pages.head_dim; i += LANES)
            vec_store(out + i, vec_load(out + i) * factor);
        s->totals[query] *= factor;
    }
    s->tops[query] = top;
}

/* Turns a query's scores into unnormalised weights. It sums them as they are stored, so that what
 * all values have in common passes through without error. */
static void weigh_scores(const Run *run, size_t query, float scale, AttentionScratch *s)
{
    float *scores = s->scores + query * SCORE_STRIDE;
    size_t n = round_up(run->n_keys, EXP_LANES);
    mask_scores(run, query, scores);
    if (any_above(scores, n, s->tops[query]))
        raise_top(s, query, row_max(scores, n), scale);
    Vec total = s->totals[query], top = vec_splat(s->tops[query]);
    for (size_t i = 0; i < n; i += EXP_LANES) {
        Vec weights[EXP_VECTORS];
        UNROLL
        for (size_t v = 0; v < EXP_VECTORS; v++)
            weights[v] = vec_load(scores + i + v * LANES) - top;
        exp_scaled(weights, scale);
        UNROLL
        for (size_t v = 0; v < EXP_VECTORS; v++) {
            store_left((Left *)scores + i + v * LANES, weights[v], LANES);
            total += round_left(weights[v]);
        }
    }
    s->totals[query] = total;
}

static void attend_run(const Run *run, float scale, AttentionScratch *s)
{
    size_t stride = s->queries.stride;
    bool has_few = run->end - run->first <= FEW_QUERIES;
    if (has_few)
        score_few(run, s);
    else
        multiply_cached(run, s->scores, SCORE_STRIDE, s->q, stride, KEYS, OVER_FEATURES, s->strip);
    for (size_t query = run->first; query < run->end; query++)
        weigh_scores(run, query, scale, s);
    if (has_few)
        mix_few(run, s);
    else
        multiply_cached(run, s->out, stride, (const Left *)s->scores, WEIGHT_STRIDE, VALUES,
                        OVER_KEYS, s->strip);
}

static void attend(AttentionScratch *s)
{
    const Queries *queries = &s->queries;
    const HpAttention *op = queries->op;
    size_t dim = op->pages.head_dim, stride = queries->stride;
    float scale = 1 / sqrtf((float)dim);
    for (size_t i = 0; i < queries->n; i++) {
        convert_left(s->q + i * stride, op->q + queries->indices[i] * dim, dim);
        s->totals[i] = (Vec){0};
        s->tops[i] = -INFINITY;
    }
    memset(s->out, 0, queries->n * stride * sizeof *s->out);
    for (size_t block = queries->first_key / KEY_BLOCK; block * KEY_BLOCK < queries->end_key;
         block++)
        for (Run run = {.queries = queries, .block_start = block * KEY_BLOCK}; next_run(&run);)
            attend_run(&run, scale, s);
    for (size_t i = 0; i < queries->n; i++) {
        float total = vec_sum(s->totals[i]), share = 1 / total;
        float *out = op->out + queries->indices[i] * dim;
        op->log_sum_exp[queries->indices[i]] = s->tops[i] * scale + logf(total);
        for (size_t j = 0; j < dim; j += LANES)
            vec_store_n(out + j, vec_load(s->out + i * stride + j) * share, dim - j);
    }
}

/* Each key head's queries are cut evenly into blocks of whole tiles. */
typedef struct {
    const HpAttention *op;
    size_t n_queries, n_tiles, n_blocks; /* for each key head */
} AttentionGrid;

static void attention_range(const void *data, size_t first, size_t end, void *scratch)
{
    const AttentionGrid *grid = data;
    AttentionScratch *s = scratch;
    for (size_t task = first; task < end; task++) {
        size_t block = task % grid->n_blocks;
        size_t start = grid->n_tiles * block / grid->n_blocks * TILE_ROWS;
        size_t stop = grid->n_tiles * (block + 1) / grid->n_blocks * TILE_ROWS;
        find_queries(&s->queries, grid->op, task / grid->n_blocks, start,
                     min_size(stop, grid->n_queries) - start);
        attend(s);
    }
}

static void attention(HpDevice *device, const HpAttention *op)
{
    size_t n_kv_heads = op->pages.n_kv_heads, n_queries = op->n_rows * group_size(op);
    AttentionGrid grid = {op, n_queries, divide_up(n_queries, TILE_ROWS),
                          divide_up(n_queries, QUERY_BLOCK)};
    /* Large blocks are the fastest, but threads finish together only if each has several. */
    size_t n_wanted = device->n_threads > 1 ? divide_up(4 * device->n_threads, n_kv_heads) : 1;
    if (grid.n_blocks < n_wanted)
        grid.n_blocks = min_size(n_wanted, grid.n_tiles);
    size_t typical_keys = op->spans->first_position + op->spans->n_rows;
    hp_cpu_for(device, n_kv_heads * grid.n_blocks,
               divide_up(op->n_rows, grid.n_blocks) * typical_keys * op->pages.head_dim,
               attention_range, &grid);
}
