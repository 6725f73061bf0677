/* The gradient of the fast sets' attention, one block of queries against one of keys at a time.
 * Scores are computed again. Where the set multiplies in bf16, so do all five products.
 *
 * The order of the sums is fixed: a key's gradient adds the blocks of queries in turn, and a
 * query's adds the blocks of keys by class, and then in turn. Threads keep to both by working as a
 * pipeline, in which each stage has some classes and passes a block of queries on to the next. */
#pragma once

#include "kernels/cpu/attention.h"

/* A block of keys has the class of its number modulo this. In the order below, each half or quarter
 * of the classes is spread evenly along a path. */
enum { N_KEY_CLASSES = 8 };
static const uint8_t key_classes[N_KEY_CLASSES] = {0, 4, 2, 6, 1, 5, 3, 7};

/* A matrix with a row for each query is summed along its rows in one product, and down its columns
 * in another. With two steps to a word, that takes two copies. */
enum { SECOND_COPY = WORD_STEPS > 1 };
typedef struct {
    _Alignas(Vec) float by_query[QUERY_ROOM / WORD_STEPS * MAX_HEAD_STRIDE];
    Left by_feature[SECOND_COPY ? QUERY_ROOM * MAX_HEAD_STRIDE : PANEL];
} QueryRows;

typedef struct {
    _Alignas(Vec) float strip[STRIP_WORDS];
    _Alignas(Vec) float dq[QUERY_ROOM * MAX_HEAD_STRIDE];
    _Alignas(Vec) float dkeys[(KEY_BLOCK + TILE_ROWS) * MAX_HEAD_STRIDE]; /* dk, and then dv */
    /* These hold the scores and the probabilities' gradients at first. Then the first of every
     * WORD_STEPS rows gets the words of those rows. */
    _Alignas(Vec) float probs[QUERY_ROOM * SCORE_STRIDE], dscores[QUERY_ROOM * SCORE_STRIDE];
    QueryRows q, dout;
    Left dscores_by_key[SECOND_COPY ? QUERY_ROOM * SCORE_STRIDE : PANEL];
    float tops[QUERY_BLOCK];  /* the score that would have probability 1 */
    float means[QUERY_BLOCK]; /* of the probabilities' gradients, weighted by the probabilities */
    Queries queries;
} GradientScratch;
_Static_assert(sizeof(GradientScratch) <= HP_SCRATCH_BYTES && QUERY_BLOCK % WORD_STEPS == 0,
               "the blocks fit, in whole words");

static const Left *by_feature(const QueryRows *rows)
{
    return SECOND_COPY ? rows->by_feature : (const Left *)rows->by_query;
}

/* Pads to whole panels and words with zeros. */
static void load_rows(QueryRows *rows, const Queries *queries, const float *from)
{
    size_t dim = queries->op->pages.head_dim, stride = queries->stride;
    for (size_t first = 0; first < queries->n; first += WORD_STEPS) {
        for (size_t j = 0; j < round_up(dim, PANEL); j += LANES) {
            Vec steps[WORD_STEPS] = {{0}};
            for (size_t i = first; i < first + WORD_STEPS; i++) {
                if (i < queries->n && j < dim)
                    steps[i - first] = vec_load_n(from + queries->indices[i] * dim + j, dim - j);
                if (SECOND_COPY)
                    store_left(rows->by_feature + i * stride + j, steps[i - first], LANES);
            }
            vec_store(rows->by_query + first / WORD_STEPS * stride + j, words_of(steps));
        }
    }
}

/* dq starts from what the stage before has left, if there is one. */
static void load_queries(GradientScratch *s, bool is_first_stage)
{
    const Queries *queries = &s->queries;
    const HpAttention *op = queries->op;
    size_t dim = op->pages.head_dim;
    load_rows(&s->q, queries, op->q);
    load_rows(&s->dout, queries, op->dout);
    memset(s->dq, 0, queries->n * queries->stride * sizeof *s->dq);
    for (size_t i = 0; i < queries->n; i++) {
        size_t offset = queries->indices[i] * dim;
        /* With dout rounded as in the product, what all values have in common cancels. */
        Vec mean = {0};
        for (size_t j = 0; j < dim; j += LANES)
            mean = vec_fma(round_left(vec_load_n(op->dout + offset + j, dim - j)),
                           vec_load_n(op->out + offset + j, dim - j), mean);
        s->means[i] = vec_sum(mean);
        s->tops[i] = op->log_sum_exp[queries->indices[i]] * sqrtf((float)dim);
        if (!is_first_stage)
            memcpy(s->dq + i * queries->stride, op->dq + offset, dim * sizeof *s->dq);
    }
}

/* Sets EXP_LANES probabilities of a query, and the gradients of their scores. */
INLINE void score_gradients(const GradientScratch *s, size_t query, size_t key, float scale,
                            Vec *probs, Vec *dscores)
{
    size_t offset = query * SCORE_STRIDE + key;
    UNROLL
    for (size_t v = 0; v < EXP_VECTORS; v++)
        probs[v] = vec_load(s->probs + offset + v * LANES) - s->tops[query];
    exp_scaled(probs, scale);
    UNROLL
    for (size_t v = 0; v < EXP_VECTORS; v++)
        dscores[v] = probs[v] * (vec_load(s->dscores + offset + v * LANES) - s->means[query]);
}

/* For the WORD_STEPS queries from `first`. One that is outside the run gets zeros. The gradients
 * still lack the factor `scale`. */
static void softmax_gradient(const Run *run, size_t first, float scale, GradientScratch *s)
{
    bool is_in_run[WORD_STEPS];
    for (size_t i = 0; i < WORD_STEPS; i++) {
        is_in_run[i] = WORD_STEPS == 1 || (first + i >= run->first && first + i < run->end);
        if (is_in_run[i])
            mask_scores(run, first + i, s->probs + (first + i) * SCORE_STRIDE);
    }
    for (size_t key = 0, n_keys = run->n_keys; key < n_keys; key += EXP_LANES) {
        Vec probs[WORD_STEPS][EXP_VECTORS] = {{{0}}}, dscores[WORD_STEPS][EXP_VECTORS] = {{{0}}};
        UNROLL
        for (size_t i = 0; i < WORD_STEPS; i++)
            if (is_in_run[i])
                score_gradients(s, first + i, key, scale, probs[i], dscores[i]);
        UNROLL
        for (size_t v = 0; v < EXP_VECTORS; v++) {
            size_t offset = first * SCORE_STRIDE + key + v * LANES;
            vec_store(s->probs + offset, words_of((Vec[]){probs[0][v], probs[WORD_STEPS - 1][v]}));
            vec_store(s->dscores + offset,
                      words_of((Vec[]){dscores[0][v], dscores[WORD_STEPS - 1][v]}));
            UNROLL
            for (size_t i = 0; SECOND_COPY && i < WORD_STEPS; i++)
                store_left(s->dscores_by_key + offset + i * SCORE_STRIDE, dscores[i][v], LANES);
        }
    }
}

/* Where one of the run's keys starts in dk and dv. */
static size_t gradient_offset(const Run *run, size_t key)
{
    const Queries *queries = run->queries;
    size_t row = queries->spans[run->end - 1]->key_rows[run->first_key + key];
    return (row * queries->op->pages.n_kv_heads + queries->kv_head) * queries->op->pages.head_dim;
}

/* Without those that only fill the last page. */
static size_t count_keys(const Run *run)
{
    return min_size(run->n_keys, run->queries->positions[run->end - 1] + 1 - run->first_key);
}

/* The rows of dk and dv lie too far apart for the CPU to foresee them. */
INLINE void fetch_gradients(const Run *run, size_t key)
{
    const HpAttention *op = run->queries->op;
    size_t offset = gradient_offset(run, key);
    for (size_t j = 0; j < op->pages.head_dim; j += PANEL) {
        __builtin_prefetch(op->dk + offset + j, 0, 2);
        __builtin_prefetch(op->dv + offset + j, 0, 2);
    }
}

/* Adds to each key's row of `gradient` a sum of the queries' rows, each times the key's weight for
 * that query and `factor`. */
static void add_key_gradients(const Run *run, float *gradient, float factor, const float *weights,
                              const QueryRows *rows, GradientScratch *s)
{
    const Queries *queries = run->queries;
    size_t dim = queries->op->pages.head_dim, first = run->first / WORD_STEPS;
    size_t n_keys = count_keys(run);
    Product whole = {.sums = {s->dkeys, NULL, queries->stride, n_keys, dim},
                     .left = weights + first * WORD_STEPS * SCORE_STRIDE,
                     .left_row = 1,
                     .left_step = WORD_STEPS * SCORE_STRIDE,
                     .right_step = queries->stride,
                     .n_steps = divide_up(run->end, WORD_STEPS) - first};
    for (size_t column = 0; column < dim;) {
        Product part = strip_at(whole, column);
        part.right = rows->by_query + first * queries->stride + column;
        multiply_strip(&part);
        column += part.sums.n_columns;
    }
    for (size_t key = 0; key < n_keys; key++)
        row_add(gradient + gradient_offset(run, key), s->dkeys + key * queries->stride, factor,
                dim);
}

static void run_backward(const Run *run, float scale, GradientScratch *s)
{
    const HpAttention *op = s->queries.op;
    size_t stride = s->queries.stride;
    multiply_cached(run, s->probs, SCORE_STRIDE, by_feature(&s->q), stride, KEYS, OVER_FEATURES,
                    s->strip);
    multiply_cached(run, s->dscores, SCORE_STRIDE, by_feature(&s->dout), stride, VALUES,
                    OVER_FEATURES, s->strip);
    size_t first = run->first / WORD_STEPS * WORD_STEPS, n_keys = count_keys(run);
    for (size_t query = first; query < run->end; query += WORD_STEPS) {
        /* One key for each query, so that the fetching is spread over the arithmetic. */
        for (size_t key = query - first; key < min_size(query - first + WORD_STEPS, n_keys); key++)
            fetch_gradients(run, key);
        softmax_gradient(run, query, scale, s);
    }
    add_key_gradients(run, op->dv, 1, s->probs, &s->dout, s);
    multiply_cached(run, s->dq, stride, SECOND_COPY ? s->dscores_by_key : (const Left *)s->dscores,
                    SCORE_STRIDE, KEYS, OVER_KEYS, s->strip);
    add_key_gradients(run, op->dk, scale, s->dscores, &s->q, s);
}

/* One stage of the pipeline, for the block of queries in the scratch. */
static void queries_backward(GradientScratch *s, size_t stage, size_t n_stages)
{
    const Queries *queries = &s->queries;
    size_t dim = queries->op->pages.head_dim, n_classes = N_KEY_CLASSES / n_stages;
    float scale = 1 / sqrtf((float)dim);
    load_queries(s, stage == 0);
    for (size_t i = stage * n_classes; i < (stage + 1) * n_classes; i++) {
        for (size_t start = (size_t)key_classes[i] * KEY_BLOCK; start < queries->end_key;
             start += N_KEY_CLASSES * KEY_BLOCK) {
            Run run = {.queries = queries, .block_start = start, .has_key_rows = true};
            while (next_run(&run))
                run_backward(&run, scale, s);
        }
    }
    float factor = stage + 1 == n_stages ? scale : 1;
    for (size_t i = 0; i < queries->n; i++)
        for (size_t j = 0; j < dim; j += LANES)
            vec_store_n(queries->op->dq + queries->indices[i] * dim + j,
                        factor * vec_load(s->dq + i * queries->stride + j), dim - j);
}

/* In each round, the first stage takes the next n_at_once queries of each key head. */
typedef struct {
    const HpAttention *op;
    size_t n_queries, n_at_once, n_stages, round;
} Pipeline;

static void attention_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    const Pipeline *pipeline = data;
    const HpAttention *op = pipeline->op;
    GradientScratch *s = scratch;
    for (size_t task = first; task < end; task++) {
        size_t stage = task / op->pages.n_kv_heads;
        if (stage > pipeline->round)
            return;
        size_t start = (pipeline->round - stage) * pipeline->n_at_once;
        size_t stop = min_size(start + pipeline->n_at_once, pipeline->n_queries);
        for (; start < stop; start += QUERY_BLOCK) {
            find_queries(&s->queries, op, task % op->pages.n_kv_heads, start,
                         min_size(QUERY_BLOCK, stop - start));
            queries_backward(s, stage, pipeline->n_stages);
        }
    }
}

/* Each stage loads the queries again, so this is the fewest that keep the threads busy. */
static size_t count_stages(const HpAttention *op, size_t n_threads)
{
    size_t longest = 0, n_stages = 1, n_tasks = op->pages.n_kv_heads;
    for (const HpSpan *span = op->spans; span < op->spans + op->n_spans; span++)
        if (span->first_position + span->n_rows > longest)
            longest = span->first_position + span->n_rows;
    while (n_tasks % n_threads && n_tasks < 4 * n_threads && n_stages < N_KEY_CLASSES &&
           n_stages * KEY_BLOCK < longest) {
        n_stages *= 2;
        n_tasks *= 2;
    }
    return n_stages;
}

static void attention_backward(HpDevice *device, const HpAttention *op)
{
    size_t n_queries = op->n_rows * group_size(op), n_stages = count_stages(op, device->n_threads);
    Pipeline pipeline = {op, n_queries, n_stages > 1 ? QUERY_BLOCK : n_queries, n_stages, 0};
    size_t n_rounds = divide_up(n_queries, pipeline.n_at_once) + n_stages - 1;
    for (; pipeline.round < n_rounds; pipeline.round++)
        hp_cpu_for(device, n_stages * op->pages.n_kv_heads, HP_COSTLY, attention_backward_range,
                   &pipeline);
}
