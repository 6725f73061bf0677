/* Attention for heads of more than 256 features, of which a warp's registers can't hold 16 rows.
 * It takes the same lists as the tiled kernels, but does without tensor cores.
 *
 * A block owns one query of a tile, or one key of a share, which the grid's y names. It takes the
 * rows on the other side in batches. Each thread first scores one row of the batch, and then sums
 * its own features over all of them. */
#pragma once

#include "kernels/cuda/attention_backward.cuh"

enum { OWN_WORDS = HP_MAX_HEAD_DIM / 2 / HP_WIDE_THREADS };

/* The pairs of features that a thread sums. */
typedef struct {
    float2 at[OWN_WORDS];
} OwnSums;

/* In shared memory. A row is a key followed by its value, or a q followed by its dout. */
typedef struct {
    const uint32_t *rows[HP_WIDE_THREADS];
    float scores[HP_WIDE_THREADS], probs[HP_WIDE_THREADS];
} Batch;

DEVICE int own_word(int i)
{
    return i * HP_WIDE_THREADS + (int)threadIdx.x;
}

/* The last come first, since they may not exist. */
DEVICE int own_place(void)
{
    return HP_ATTENTION_ROWS - 1 - (int)blockIdx.y;
}

DEVICE float2 floats_of_word(uint32_t word)
{
    float2 values = {from_bf16((uint16_t)word), from_bf16((uint16_t)(word >> 16))};
    return values;
}

DEVICE float dot_words(const uint32_t *a, const uint32_t *b, int n_words)
{
    float even = 0, odd = 0;
    for (int i = 0; i < n_words; i++) {
        float2 left = floats_of_word(a[i]), right = floats_of_word(b[i]);
        even += left.x * right.x;
        odd += left.y * right.y;
    }
    return even + odd;
}

/* Adds the first n rows of the batch, from their word `offset` on, each times its weight. */
DEVICE void weigh_batch(OwnSums *sums, const float *weights, const Batch *batch, int n, int offset,
                        int n_words)
{
    for (int row = 0; row < n; row++) {
        UNROLL
        for (int i = 0; i < OWN_WORDS; i++) {
            float2 values =
                floats_of_word(own_word(i) < n_words ? batch->rows[row][offset + own_word(i)] : 0);
            sums->at[i].x += weights[row] * values.x;
            sums->at[i].y += weights[row] * values.y;
        }
    }
}

/* Sets the thread's part of a row to `factor` times its sums, plus that of `add` unless NULL. */
DEVICE void write_own_sums(float *row, const OwnSums *sums, float factor, const float *add,
                           int width)
{
    UNROLL
    for (int i = 0; i < OWN_WORDS; i++) {
        if (2 * own_word(i) >= width)
            continue;
        float2 values = {0, 0};
        if (add)
            values = ((const float2 *)add)[own_word(i)];
        values.x += factor * sums->at[i].x;
        values.y += factor * sums->at[i].y;
        ((float2 *)row)[own_word(i)] = values;
    }
}

/* ---- Blocks that own a query ---- */

typedef struct {
    bool is_real;
    int number, first_key, end_key;
    size_t head, index; /* its key head, and row * n_heads + its own head */
    const int32_t *pages;
} WideQuery;

DEVICE WideQuery own_query(const HpAttentionArgs *op)
{
    HpQueryTile tile = own_tile(op);
    int group = (int)(op->n_heads / op->pages.n_kv_heads);
    WideQuery own;
    own.number = tile.first_query + own_place();
    own.is_real = own.number < tile.end_query;
    own.end_key = own.number / group + tile.row_to_position + 1;
    own.first_key = own.end_key - least(own.end_key, (int)op->window);
    own.head = blockIdx.x % op->pages.n_kv_heads;
    own.index = (size_t)(own.number / group) * op->n_heads + own.head * group + own.number % group;
    own.pages = op->list + tile.pages_offset;
    return own;
}

DEVICE const uint32_t *key_at(const HpAttentionArgs *op, const WideQuery *own, int position)
{
    return key_in(&op->pages, own->head, own->pages[position / HP_PAGE_TOKENS],
                  position % HP_PAGE_TOKENS);
}

/* The whole block rounds the query's row of `rows` to bf16, and waits until that is done. */
DEVICE void round_query(uint32_t *words, const HpAttentionArgs *op, const WideQuery *own,
                        const float *rows)
{
    for (IN_BLOCK(i, (size_t)pitch_words(&op->pages)))
        words[i] =
            word_of_floats(rows + own->index * op->pages.head_dim, (int)op->pages.head_dim, (int)i);
    __syncthreads();
}

/* The softmax is online, as in exponentiate_scores. */
KERNEL(attention_512, HP_WIDE_THREADS, HpAttentionArgs op)
{
    __shared__ uint32_t q[HP_MAX_HEAD_DIM / 2];
    __shared__ Batch batch;
    WideQuery own = own_query(&op);
    if (!own.is_real)
        return;
    round_query(q, &op, &own, op.q);
    int width = (int)op.pages.head_dim, n_words = pitch_words(&op.pages), t = (int)threadIdx.x;
    float to_power = LOG2_E / sqrtf((float)width), top = -1e30F, total = 0;
    OwnSums out = {{{0, 0}}};
    for (int start = own.first_key; start < own.end_key; start += HP_WIDE_THREADS) {
        int n = least(HP_WIDE_THREADS, own.end_key - start);
        if (t < n) {
            batch.rows[t] = key_at(&op, &own, start + t);
            batch.scores[t] = dot_words(q, batch.rows[t], n_words) * to_power;
        }
        __syncthreads();
        float highest = top;
        for (int i = 0; i < n; i++)
            highest = batch.scores[i] > highest ? batch.scores[i] : highest;
        if (t < n)
            batch.probs[t] = fast_exp2(batch.scores[t] - highest);
        __syncthreads();
        float factor = highest > top ? fast_exp2(top - highest) : 1;
        top = highest;
        total *= factor;
        UNROLL
        for (int i = 0; i < OWN_WORDS; i++) {
            out.at[i].x *= factor;
            out.at[i].y *= factor;
        }
        for (int i = 0; i < n; i++)
            total += batch.probs[i];
        weigh_batch(&out, batch.probs, &batch, n, key_to_value(&op.pages), n_words);
        __syncthreads(); /* before the next batch overwrites this one */
    }
    write_own_sums(op.out + own.index * width, &out, 1 / total, NULL, width);
    if (t == 0)
        op.log_sum_exp[own.index] = top / LOG2_E + logf(total);
}

/* Leaves the query in HpPackedQueries, and returns its terms, which terms_of explains. */
DEVICE HpQueryTerms pack_own_query(const HpAttentionArgs *op, const WideQuery *own, uint32_t *words)
{
    int width = (int)op->pages.head_dim, n_words = pitch_words(&op->pages);
    round_query(words, op, own, op->q);
    round_query(words + n_words, op, own, op->dout);
    float mean = 0;
    for (IN_BLOCK(i, (size_t)n_words)) {
        float2 dout = floats_of_word(words[n_words + i]);
        float2 out = two_floats(op->out + own->index * width, width, (int)i);
        mean += dout.x * out.x + dout.y * out.y;
    }
    HpQueryTerms terms = {op->log_sum_exp[own->index] * LOG2_E, block_sum(mean)};
    if (threadIdx.x == 0)
        op->packed.terms[own->head * op->packed.n_per_head + own->number] = terms;
    return terms;
}

/* Sets the thread's place in the batch to a pair's probability and the gradient of its score. */
DEVICE void score_pair(Batch *batch, const HpPages *pages, const uint32_t *query,
                       const uint32_t *key, HpQueryTerms terms)
{
    int n_words = pitch_words(pages);
    float prob = dot_words(query, key, n_words);
    float dscore = dot_words(query + n_words, key + key_to_value(pages), n_words);
    softmax_gradient(&prob, &dscore, terms, LOG2_E / sqrtf((float)pages->head_dim));
    batch->probs[threadIdx.x] = prob;
    batch->scores[threadIdx.x] = dscore;
}

KERNEL(attention_dq_512, HP_WIDE_THREADS, HpAttentionArgs op)
{
    __shared__ Batch batch;
    WideQuery own = own_query(&op);
    if (!own.is_real)
        return;
    int width = (int)op.pages.head_dim, n_words = pitch_words(&op.pages), t = (int)threadIdx.x;
    uint32_t *query = packed_query(&op.packed, own.head, own.number, n_words);
    HpQueryTerms terms = pack_own_query(&op, &own, query);
    OwnSums dq = {{{0, 0}}};
    for (int start = own.first_key; start < own.end_key; start += HP_WIDE_THREADS) {
        int n = least(HP_WIDE_THREADS, own.end_key - start);
        if (t < n) {
            batch.rows[t] = key_at(&op, &own, start + t);
            score_pair(&batch, &op.pages, query, batch.rows[t], terms);
        }
        __syncthreads();
        weigh_batch(&dq, batch.scores, &batch, n, 0, n_words);
        __syncthreads();
    }
    write_own_sums(op.dq + own.index * width, &dq, 1 / sqrtf((float)width), NULL, width);
}

/* ---- Blocks that own a key ---- */

DEVICE void write_own_dkv(const HpKeyGradientArgs *op, HpKeyShare share, size_t head,
                          const OwnSums *dk, const OwnSums *dv)
{
    int width = (int)op->pages.head_dim;
    float scale = 1 / sqrtf((float)width);
    if (share.part >= 0) {
        float *part = in_part(op, share.part, own_place(), head);
        write_own_sums(part, dk, scale, NULL, width);
        write_own_sums(part + width, dv, 1, NULL, width);
        return;
    }
    size_t row = (size_t)op->keys[share.first_key + own_place()].key_row;
    size_t offset = (row * op->pages.n_kv_heads + head) * width;
    write_own_sums(op->dk + offset, dk, scale, op->dk + offset, width);
    write_own_sums(op->dv + offset, dv, 1, op->dv + offset, width);
}

KERNEL(attention_dkv_512, HP_WIDE_THREADS, HpKeyGradientArgs op)
{
    __shared__ Batch batch;
    size_t head = blockIdx.x % op.pages.n_kv_heads;
    HpKeyShare share = op.shares[blockIdx.x / op.pages.n_kv_heads];
    if (share.first_key + own_place() >= (int)op.n_keys)
        return;
    HpListedKey own = op.keys[share.first_key + own_place()];
    const uint32_t *key =
        key_in(&op.pages, head, own.slot / HP_PAGE_TOKENS, own.slot % HP_PAGE_TOKENS);
    int n_words = pitch_words(&op.pages), t = (int)threadIdx.x;
    int first = own.first_query > share.first_query ? own.first_query : share.first_query;
    int end = least(own.end_query, share.end_query);
    OwnSums dk = {{{0, 0}}}, dv = {{{0, 0}}};
    for (int start = first; start < end; start += HP_WIDE_THREADS) {
        int n = least(HP_WIDE_THREADS, end - start), query = start + t;
        if (t < n) {
            batch.rows[t] = packed_query(&op.packed, head, query, n_words);
            if (op.window && op.positions[query / (int)op.group] - own.position >= (int)op.window)
                batch.probs[t] = batch.scores[t] = 0;
            else
                score_pair(&batch, &op.pages, batch.rows[t], key,
                           op.packed.terms[head * op.packed.n_per_head + query]);
        }
        __syncthreads();
        weigh_batch(&dk, batch.scores, &batch, n, 0, n_words);
        weigh_batch(&dv, batch.probs, &batch, n, n_words, n_words);
        __syncthreads();
    }
    write_own_dkv(&op, share, head, &dk, &dv);
}
