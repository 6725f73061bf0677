/* What attention and its gradient share: a block of queries meets one block of keys at a time.
 *
 * A block of queries may come from several spans. Neighbours whose paths hold the same keys, such
 * as replies to one prompt, are multiplied by those keys together. */
#pragma once

#include "kernels/cpu/pages.h"
#include "kernels/cpu/strips.h"

enum {
    QUERY_BLOCK = 192,
    QUERY_ROOM = QUERY_BLOCK + TILE_ROWS,
    KEY_BLOCK = 128, /* starts at a multiple of this on its path */
    SCORE_STRIDE = KEY_BLOCK + PANEL,
    MAX_HEAD_STRIDE = HP_MAX_HEAD_DIM + PANEL,
    STRIP_WORDS = HP_MAX_HEAD_DIM * TILE_WIDTH,
};
_Static_assert(KEY_BLOCK % EXP_LANES == 0 && (int)KEY_BLOCK <= HP_MAX_HEAD_DIM,
               "a block of keys is whole groups of vectors, and fits a strip");

/* Queries that share a key head. They are counted through all such heads of the first row, then all
 * of the second, and so on. */
typedef struct {
    const HpAttention *op;
    size_t kv_head, n;
    size_t stride;               /* of rows in scratch memory that hold a head's features */
    size_t first_key, end_key;   /* bounds on the positions that they see */
    size_t indices[QUERY_BLOCK]; /* row * n_heads + head */
    size_t positions[QUERY_BLOCK];
    const HpSpan *spans[QUERY_BLOCK];
} Queries;

static size_t group_size(const HpAttention *op)
{
    return op->n_heads / op->pages.n_kv_heads;
}

static void find_queries(Queries *queries, const HpAttention *op, size_t kv_head, size_t first,
                         size_t n)
{
    size_t group = group_size(op), row = first / group, head = first % group;
    queries->op = op;
    queries->kv_head = kv_head;
    queries->n = n;
    /* An odd number of cache lines, or the rows would compete for a few cache sets. */
    queries->stride = round_up(op->pages.head_dim, 2 * PANEL) + PANEL;
    queries->first_key = SIZE_MAX;
    queries->end_key = 0;
    const HpSpan *span = op->spans;
    for (size_t i = 0; i < n; i++) {
        while (row >= span->first_row + span->n_rows)
            span++;
        size_t position = span->first_position + row - span->first_row;
        queries->indices[i] = row * op->n_heads + kv_head * group + head;
        queries->positions[i] = position;
        queries->spans[i] = span;
        queries->first_key = min_size(queries->first_key, window_start(op, position));
        if (position >= queries->end_key)
            queries->end_key = position + 1;
        if (++head == group) {
            head = 0;
            row++;
        }
    }
}

/* Consecutive queries that see the same keys in one block. */
typedef struct {
    const Queries *queries;
    size_t block_start;
    bool has_key_rows;
    size_t first, end;        /* of the queries */
    size_t first_key, n_keys; /* whole pages, of which each query sees some */
} Run;

static bool sees_block(const Run *run, size_t query)
{
    size_t position = run->queries->positions[query];
    return position >= run->block_start &&
           window_start(run->queries->op, position) < run->block_start + KEY_BLOCK;
}

/* Whether the whole block is the same on the paths of a query and of the one before it. */
static bool shares_block(const Run *run, size_t query)
{
    const HpSpan *before = run->queries->spans[query - 1], *span = run->queries->spans[query];
    size_t start = run->block_start, page = start / HP_PAGE_TOKENS;
    if (span == before)
        return true;
    if (min_size(run->queries->positions[query - 1], span->first_position) + 1 < start + KEY_BLOCK)
        return false;
    if (memcmp(before->pages + page, span->pages + page,
               KEY_BLOCK / HP_PAGE_TOKENS * sizeof(int32_t)))
        return false;
    return !run->has_key_rows ||
           !memcmp(before->key_rows + start, span->key_rows + start, KEY_BLOCK * sizeof(int32_t));
}

/* All of a run is multiplied by the keys that its last query sees. So where the queries lie inside
 * the block, a run ends at a whole tile once it has passed two pages. */
static bool is_long_enough(const Run *run, size_t end)
{
    const size_t *positions = run->queries->positions;
    return positions[end - 1] + HP_PAGE_TOKENS < run->block_start + KEY_BLOCK &&
           positions[end] >= positions[run->first] + 2 * HP_PAGE_TOKENS &&
           (end - run->first) % (2 * TILE_ROWS) == 0;
}

static bool joins(const Run *run, size_t query)
{
    return sees_block(run, query) && shares_block(run, query) && !is_long_enough(run, query);
}

/* Moves on from a run, which is empty at first. False after the last. */
static bool next_run(Run *run)
{
    const Queries *queries = run->queries;
    size_t i = run->end;
    while (i < queries->n && !sees_block(run, i))
        i++;
    if (i == queries->n)
        return false;
    run->first = i;
    size_t earliest = queries->positions[i];
    while (++i < queries->n && joins(run, i))
        earliest = min_size(earliest, queries->positions[i]);
    run->end = i;
    size_t window = window_start(queries->op, earliest) / HP_PAGE_TOKENS * HP_PAGE_TOKENS;
    run->first_key = window > run->block_start ? window : run->block_start;
    run->n_keys = min_size(round_up(queries->positions[i - 1] + 1, HP_PAGE_TOKENS),
                           run->block_start + KEY_BLOCK) -
                  run->first_key;
    return true;
}

static const int32_t *run_pages(const Run *run)
{
    return run->queries->spans[run->end - 1]->pages + run->first_key / HP_PAGE_TOKENS;
}

/* ---- Products with the cache ---- */

typedef enum { KEYS, VALUES } Cached;
typedef enum { OVER_FEATURES, OVER_KEYS } Summed;

/* Writes 16 steps of a panel to a strip. */
INLINE void block_to_strip(float *to, const Line *lines, bool transposes)
{
    Line transposed[PANEL / 2];
    if (transposes) {
        transpose_block(transposed, lines);
        lines = transposed;
    }
    for (size_t i = 0; i < PANEL / 2; i++)
        line_to_strip(to + i * PAIR_STEPS * TILE_WIDTH, lines + i);
}

/* Multiplies the run's rows of `left` by its keys or values. A sum over features sets a column for
 * each key, and a sum over keys adds to a column for each feature. Both matrices are given from the
 * block's first query, and their strides count values. */
static void multiply_cached(const Run *run, float *sums, size_t sums_stride, const Left *left,
                            size_t left_stride, Cached cached, Summed summed, float *strip)
{
    const HpPages *pages = &run->queries->op->pages;
    const Line *lines = (cached == KEYS ? keys_of : values_of)(pages, 0, run->queries->kv_head);
    const int32_t *seen = run_pages(run);
    bool over_keys = summed == OVER_KEYS, transposes = over_keys == (cached == KEYS);
    size_t n_steps = over_keys ? run->n_keys : pages->head_dim;
    sums += run->first * sums_stride;
    Product whole = {.sums = {sums, over_keys ? sums : NULL, sums_stride, run->end - run->first,
                              over_keys ? pages->head_dim : run->n_keys},
                     .left = (const float *)(left + run->first * left_stride),
                     .left_row = left_stride / WORD_STEPS,
                     .left_step = 1,
                     .right = strip,
                     .right_step = TILE_WIDTH,
                     .n_steps = n_steps / WORD_STEPS};
    for (size_t first = 0; first < whole.sums.n_columns;) {
        Product part = strip_at(whole, first);
        for (size_t column = 0; column < part.sums.n_columns; column += PANEL, first += PANEL) {
            for (size_t step = 0; step < n_steps; step += PANEL) {
                size_t key = over_keys ? step : first, feature = over_keys ? first : step;
                size_t page = seen[key / HP_PAGE_TOKENS] * pages->page_stride_bytes / sizeof(Line);
                block_to_strip(strip + step / WORD_STEPS * TILE_WIDTH + column,
                               lines + page + feature / 2, transposes);
            }
        }
        multiply_strip(&part);
    }
}

/* ---- From scores to weights ---- */

static void fill(float *row, size_t first, size_t end, float value)
{
    for (size_t i = first; i < end; i++)
        row[i] = value;
}

/* Gives a score of minus infinity to the keys that a query may not see, and to the padding up to a
 * multiple of EXP_LANES. */
static void mask_scores(const Run *run, size_t query, float *scores)
{
    size_t position = run->queries->positions[query];
    size_t start = window_start(run->queries->op, position);
    fill(scores, 0, start - min_size(start, run->first_key), -INFINITY);
    fill(scores, min_size(position + 1 - run->first_key, run->n_keys),
         round_up(run->n_keys, EXP_LANES), -INFINITY);
}

/* Turns each of EXP_VECTORS vectors into e^(scale x), for x up to about 0. Below e^-60 it gives 0,
 * as vec_exp does, in two thirds of the work: its error of 3e-6 is small beside that of keys in
 * bf16. */
INLINE void exp_scaled(Vec *x, float scale)
{
    /* Adding 1.5 * 2^23 rounds to a whole number, left in the low bits with the exponent's bias. */
    const Vec magic = vec_splat(0x1.8p23F + 127), to_base_2 = vec_splat(scale * 1.44269504F);
    /* A minimax fit of 2^f on [-1/2, 1/2]. */
    static const float fit[] = {0.00958289769F, 0.0559065401F, 0.240240985F, 0.693124180F, 1};
    Vec shifted[EXP_VECTORS], series[EXP_VECTORS];
    UNROLL
    for (size_t v = 0; v < EXP_VECTORS; v++) {
        shifted[v] = vec_fma(x[v], to_base_2, magic);
        x[v] = vec_fma(x[v], to_base_2, magic - shifted[v]);
        series[v] = vec_splat(fit[0]);
    }
    UNROLL
    for (size_t i = 1; i < sizeof fit / sizeof *fit; i++) {
        UNROLL
        for (size_t v = 0; v < EXP_VECTORS; v++)
            series[v] = vec_fma(series[v], x[v], vec_splat(fit[i]));
    }
    UNROLL
    for (size_t v = 0; v < EXP_VECTORS; v++) {
        Bits vanishes = shifted[v] < magic - 86;
        x[v] = (Vec)(~vanishes & (Bits)(series[v] * (Vec)((Unsigned)shifted[v] << 23)));
    }
}
