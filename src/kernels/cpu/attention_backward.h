/* The gradient of the fast sets' attention, in fp32, one block of keys against one of queries
 * at a time. Scores are recomputed, with the queries along the vectors.
 *
 * Sibling branches add to the same ancestors' gradients, so work is shared out by key: a task takes
 * the even or the odd blocks of one key head. The two halves of dq are added at the end. */
#pragma once

#include "kernels/cpu/attention.h"

/* Keys come in whole pages, and in whole tiles. */
enum { QUERY_BLOCK = 64, KEY_BLOCK = 48 };

typedef struct {
    float q[QUERY_BLOCK * HP_MAX_HEAD_DIM], dout[QUERY_BLOCK * HP_MAX_HEAD_DIM];
    /* A name that ends in _t is transposed, with a row for each feature. */
    float q_t[HP_MAX_HEAD_DIM][QUERY_BLOCK], dout_t[HP_MAX_HEAD_DIM][QUERY_BLOCK];
    float dq_t[HP_MAX_HEAD_DIM][QUERY_BLOCK];
    float log_sum_exp[QUERY_BLOCK], mean[QUERY_BLOCK], position[QUERY_BLOCK];
    float keys_t[HP_MAX_HEAD_DIM][KEY_BLOCK], values[KEY_BLOCK][HP_MAX_HEAD_DIM + PANEL];
    float probs[KEY_BLOCK][QUERY_BLOCK], dscores[KEY_BLOCK][QUERY_BLOCK];
} GradientScratch;
_Static_assert(sizeof(GradientScratch) <= HP_SCRATCH_BYTES, "the blocks fit");

static void load_queries(const Queries *queries, GradientScratch *s)
{
    const HpAttention *op = queries->op;
    size_t dim = op->pages.head_dim;
    for (size_t i = 0; i < queries->n; i++) {
        size_t index = query_index(queries, i);
        const float *q = op->q + index * dim, *dout = op->dout + index * dim;
        for (size_t j = 0; j < dim; j += LANES)
            vec_store_n(s->q + i * dim + j, round_left(vec_load_n(q + j, dim - j)), dim - j);
        memcpy(s->dout + i * dim, dout, dim * sizeof *dout);
        s->log_sum_exp[i] = op->log_sum_exp[index];
        s->mean[i] = row_dot(dout, op->out + index * dim, dim);
        s->position[i] = (float)query_position(queries, i);
    }
    for (size_t j = 0; j < dim; j++) {
        for (size_t i = 0; i < queries->n; i++) {
            s->q_t[j][i] = s->q[i * dim + j];
            s->dout_t[j][i] = s->dout[i * dim + j];
        }
    }
    memset(s->dq_t, 0, dim * sizeof *s->dq_t);
}

static void unpack_line(float *restrict even, float *restrict odd, const Line *line)
{
    for (size_t i = 0; i < PANEL; i += LANES) {
        vec_store(even + i, widen(line->pairs[i], 0));
        vec_store(odd + i, widen(line->pairs[i], 1));
    }
}

/* The page becomes the block's keys from `key` on. */
static void load_page(const HpPages *pages, size_t page, size_t head, size_t key,
                      GradientScratch *s)
{
    const Line *line = keys_of(pages, page, head);
    for (size_t j = 0; j < pages->head_dim; j += 2)
        unpack_line(s->keys_t[j] + key, s->keys_t[j + 1] + key, line++);
    for (size_t j = 0; j < pages->head_dim; j += PANEL)
        for (size_t slot = key; slot < key + HP_PAGE_TOKENS; slot += 2)
            unpack_line(s->values[slot] + j, s->values[slot + 1] + j, line++);
}

/* Gives a score of minus infinity to the keys that have left a query's window. */
static void mask_window(GradientScratch *s, size_t window, size_t n_queries, size_t first_key,
                        size_t n_keys)
{
    for (size_t key = 0; key < n_keys; key++) {
        for (size_t i = 0; i < n_queries; i += LANES) {
            Bits is_past = vec_load(s->position + i) >= (float)(first_key + key + window);
            float *scores = s->probs[key] + i;
            vec_store(scores, vec_select(is_past, vec_splat(-INFINITY), vec_load(scores)));
        }
    }
}

/* Sets probs and dscores for the block's first n_keys keys. */
static void score_gradients(GradientScratch *s, const HpAttention *op, size_t n_queries,
                            size_t first_key, size_t n_keys)
{
    size_t dim = op->pages.head_dim;
    product((Product){{s->probs[0], NULL, QUERY_BLOCK, n_keys, n_queries},
                      s->keys_t[0],
                      s->q_t[0],
                      1,
                      KEY_BLOCK,
                      QUERY_BLOCK,
                      dim});
    product((Product){{s->dscores[0], NULL, QUERY_BLOCK, n_keys, n_queries},
                      s->values[0],
                      s->dout_t[0],
                      HP_MAX_HEAD_DIM + PANEL,
                      1,
                      QUERY_BLOCK,
                      dim});
    if (op->window)
        mask_window(s, op->window, n_queries, first_key, n_keys);
    float scale = 1 / sqrtf((float)dim);
    for (size_t first = 0; first < n_keys; first += EXP_VECTORS) {
        for (size_t i = 0; i < n_queries; i += LANES) {
            Vec probs[EXP_VECTORS], position = vec_load(s->position + i);
            UNROLL
            for (size_t v = 0; v < EXP_VECTORS; v++)
                probs[v] = vec_load(s->probs[first + v] + i) * scale - vec_load(s->log_sum_exp + i);
            vec_exp_each(probs, EXP_VECTORS);
            UNROLL
            for (size_t v = 0; v < EXP_VECTORS; v++) {
                Bits seen = position >= (float)(int32_t)(first_key + first + v);
                Vec prob = vec_select(seen, probs[v], (Vec){0});
                float *dscores = s->dscores[first + v] + i;
                vec_store(s->probs[first + v] + i, prob);
                vec_store(dscores, scale * prob * (vec_load(dscores) - vec_load(s->mean + i)));
            }
        }
    }
}

static void keys_backward(const Queries *queries, size_t first_key, GradientScratch *s)
{
    const HpAttention *op = queries->op;
    size_t dim = op->pages.head_dim, n = queries->n;
    size_t n_keys = min_size(KEY_BLOCK, query_position(queries, n - 1) + 1 - first_key);
    /* Columns past the last query hold leftovers, and nothing reads their results. */
    size_t n_columns = round_up(n, PANEL);
    for (size_t key = 0; key < n_keys; key += HP_PAGE_TOKENS)
        load_page(&op->pages, queries->span->pages[(first_key + key) / HP_PAGE_TOKENS],
                  queries->kv_head, key, s);
    score_gradients(s, op, n_columns, first_key, n_keys);
    product((Product){{s->dq_t[0], s->dq_t[0], QUERY_BLOCK, dim, n_columns},
                      s->keys_t[0],
                      s->dscores[0],
                      KEY_BLOCK,
                      1,
                      QUERY_BLOCK,
                      n_keys});
    /* Straight into dk and dv, a run of consecutive rows at a time. */
    const int32_t *rows = queries->span->key_rows + first_key;
    size_t width = op->pages.n_kv_heads * dim;
    for (size_t key = 0, end = 0; key < n_keys; key = end) {
        for (end = key + 1; end < n_keys && rows[end] == rows[end - 1] + 1;)
            end++;
        size_t offset = rows[key] * width + queries->kv_head * dim;
        Sums dk = {op->dk + offset, op->dk + offset, width, end - key, dim};
        Sums dv = {op->dv + offset, op->dv + offset, width, end - key, dim};
        product((Product){dk, s->dscores[key], s->q, QUERY_BLOCK, 1, dim, n});
        product((Product){dv, s->probs[key], s->dout, QUERY_BLOCK, 1, dim, n});
    }
}

static void queries_backward(const Queries *queries, size_t parity, GradientScratch *s)
{
    const HpAttention *op = queries->op;
    size_t dim = op->pages.head_dim;
    load_queries(queries, s);
    size_t last_key = query_position(queries, queries->n - 1);
    size_t first_block = window_start(op, query_position(queries, 0)) / KEY_BLOCK;
    for (size_t block = first_block + (first_block + parity) % 2; block * KEY_BLOCK <= last_key;
         block += 2)
        keys_backward(queries, block * KEY_BLOCK, s);
    for (size_t i = 0; i < queries->n; i++) {
        float *dq = (parity ? op->spare : op->dq) + query_index(queries, i) * dim;
        for (size_t j = 0; j < dim; j++)
            dq[j] = s->dq_t[j][i];
    }
}

static void attention_backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    const HpAttention *op = data;
    for (size_t task = first; task < end; task++) {
        for (const HpSpan *span = op->spans; span < op->spans + op->n_spans; span++) {
            size_t n_queries = span->n_rows * group_size(op);
            for (size_t i = 0; i < n_queries; i += QUERY_BLOCK) {
                Queries queries = {op, span, task % op->pages.n_kv_heads, i,
                                   min_size(QUERY_BLOCK, n_queries - i)};
                queries_backward(&queries, task / op->pages.n_kv_heads, scratch);
            }
        }
    }
}

static void join_halves_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpAttention *op = data;
    row_add(op->dq + first, op->spare + first, 1, end - first);
}

static void attention_backward(HpDevice *device, const HpAttention *op)
{
    hp_cpu_for(device, 2 * op->pages.n_kv_heads, HP_COSTLY, attention_backward_range, op);
    hp_cpu_for(device, op->n_rows * op->n_heads * op->pages.head_dim, 1, join_halves_range, op);
}
