/* The gradients of attention. Blocks that own queries find dq, and then blocks that own keys find
 * dk and dv. No two blocks add to one element, so every sum has one order. */
#pragma once

#include "kernels/cuda/attention.cuh"

/* A query's q in HpPackedQueries. Its dout follows. */
DEVICE uint32_t *packed_query(const HpPackedQueries *packed, size_t head, int query, int n_words)
{
    return packed->words + (head * packed->n_per_head + query) * 2 * n_words;
}

/* Turns q . k into the key's probability, and dout . v into the gradient of the scaled score. */
DEVICE void softmax_gradient(float *score, float *dprob, HpQueryTerms terms, float to_power)
{
    *score = fast_exp2(fmaf(*score, to_power, -terms.log2_sum));
    *dprob = *score * (*dprob - terms.mean);
}

/* ---- Blocks that own queries, as in the forward pass ---- */

/* The mean takes dout as it is held, in bf16: where one key gets nearly all the attention, the mean
 * and that key's product have to cancel. */
DEVICE HpQueryTerms terms_of(const HpAttentionArgs *op, const Queries *own, Held *dout, int half,
                             int dim)
{
    const float *out = op->out + own->indices[half] * own->head_dim;
    float mean = 0;
    UNROLL
    for (int i = 0; i < dim / 8; i++) {
        uint32_t pair = *held_at(dout, half, i);
        float2 values = two_floats(out, own->head_dim, held_word(i));
        mean += from_bf16((uint16_t)pair) * values.x + from_bf16((uint16_t)(pair >> 16)) * values.y;
    }
    HpQueryTerms terms = {op->log_sum_exp[own->indices[half]] * LOG2_E, row_sum(mean)};
    return terms;
}

DEVICE void pack_query(const HpAttentionArgs *op, const Queries *own, Held *q, Held *dout,
                       HpQueryTerms terms, int half, int dim)
{
    int n_words = pitch_words(&op->pages);
    uint32_t *words = packed_query(&op->packed, own->head, own->numbers[half], n_words);
    UNROLL
    for (int i = 0; i < dim / 8; i++) {
        if (held_word(i) < n_words) {
            words[held_word(i)] = *held_at(q, half, i);
            words[n_words + held_word(i)] = *held_at(dout, half, i);
        }
    }
    if (lane_t() == 0)
        op->packed.terms[own->head * op->packed.n_per_head + own->numbers[half]] = terms;
}

DEVICE void find_dq(const HpAttentionArgs *op, uint32_t *tiles, int dim)
{
    if (own_tile(op).end_query == 0)
        return;
    Queries own = own_queries(op);
    int first = own.first_key / TILE_ROWS(dim) * TILE_ROWS(dim);
    fetch_keys(&own, first, tiles, dim);
    Held q, dout;
    Sums dq;
    HpQueryTerms terms[2];
    hold_queries(&q, &own, op->q, dim);
    hold_queries(&dout, &own, op->dout, dim);
    UNROLL
    for (int half = 0; half < 2; half++)
        terms[half] = terms_of(op, &own, &dout, half, dim);
    UNROLL
    for (int half = 0; half < 2; half++)
        if (own.is_real[half])
            pack_query(op, &own, &q, &dout, terms[half], half, dim);
    clear_sums(&dq, dim);
    for (int start = first; start < own.n_keys; start += TILE_ROWS(dim)) {
        const uint32_t *keys = next_keys(&own, start, own.n_keys, tiles, dim);
        if (!own.is_busy)
            continue;
        Scores probs, dscores;
        score_tile(&probs, &q, keys, dim);
        score_tile(&dscores, &dout, keys + TILE_WORDS(dim), dim);
        mask_scores(&probs, &own, start, dim);
        UNROLL
        for (int i = 0; i < TILE_ROWS(dim) / 2; i++)
            softmax_gradient(&probs.at[i / 4][i % 4], &dscores.at[i / 4][i % 4], terms[i % 4 / 2],
                             own.scale * LOG2_E);
        weigh_tile(&dq, NULL, &dscores, keys, dim);
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
        scale_sums(&dq, half, own.scale, dim);
        if (own.is_real[half])
            write_sums(op->dq + own.indices[half] * own.head_dim, own.head_dim, &dq, half, dim);
    }
}

TILED_KERNELS(attention_dq, find_dq, HpAttentionArgs)

/* ---- Blocks that own keys. The grid's x names an HpKeyShare and a key head. ---- */

/* The whole block starts to fill a tile of q and one of dout with the queries from `start`, and
 * with zeros from `end`. */
DEVICE void fetch_queries(const HpKeyGradientArgs *op, size_t head, int start, int end,
                          uint32_t *tiles, HpQueryTerms *terms, int dim)
{
    uint32_t *qs = tiles_for(tiles, start, dim);
    int n_words = pitch_words(&op->pages);
    bool is_in_head = fill_word(dim) < n_words;
    UNROLL
    for (int round = 0; round < FILL_ROUNDS; round++) {
        int row = fill_row(round, dim);
        const uint32_t *q = packed_query(&op->packed, head, least(start + row, end - 1), n_words) +
                            (is_in_head ? fill_word(dim) : 0);
        uint32_t *to = qs + tile_offset(row, fill_word(dim), dim);
        start_copy(to, q, is_in_head && start + row < end);
        start_copy(to + TILE_WORDS(dim), q + n_words, is_in_head && start + row < end);
    }
    int pair = 2 * (int)threadIdx.x;
    if (pair < TILE_ROWS(dim) && start + pair < end)
        start_copy(terms + stage_of(start, dim) * TILE_ROWS(dim) + pair,
                   op->packed.terms + head * op->packed.n_per_head + start + pair, true);
}

/* Where a part keeps the dk of one of its keys. Its dv follows. */
DEVICE float *in_part(const HpKeyGradientArgs *op, int part, int key, size_t head)
{
    size_t row = (size_t)part * HP_ATTENTION_ROWS + key;
    return op->parts + (row * op->pages.n_kv_heads + head) * 2 * op->pages.head_dim;
}

DEVICE void write_dkv(const HpKeyGradientArgs *op, HpKeyShare share, size_t head, Sums *dk,
                      Sums *dv, int half, int dim)
{
    int width = (int)op->pages.head_dim, key = share.first_key + held_row(half);
    if (key >= (int)op->n_keys)
        return;
    if (share.part >= 0) {
        float *part = in_part(op, share.part, held_row(half), head);
        write_sums(part, width, dk, half, dim);
        write_sums(part + width, width, dv, half, dim);
        return;
    }
    size_t offset = ((size_t)op->keys[key].key_row * op->pages.n_kv_heads + head) * width;
    add_to_sums(dk, half, op->dk + offset, width, dim);
    add_to_sums(dv, half, op->dv + offset, width, dim);
    write_sums(op->dk + offset, width, dk, half, dim);
    write_sums(op->dv + offset, width, dv, half, dim);
}

DEVICE void find_dkv(const HpKeyGradientArgs *op, uint32_t *tiles, int dim)
{
    __shared__ __align__(16) HpQueryTerms terms[2 * MOST_TILE_ROWS];
    unsigned n_kv_heads = (unsigned)op->pages.n_kv_heads, head = blockIdx.x % n_kv_heads;
    HpKeyShare share = op->shares[blockIdx.x / n_kv_heads];
    fetch_queries(op, head, share.first_query, share.end_query, tiles, terms, dim);
    float scale = 1 / sqrtf((float)op->pages.head_dim);
    Held k, v;
    Sums dk, dv;
    int firsts[2], counts[2]; /* of the queries that see each of the lane's keys */
    int ends[2];              /* the first position whose window has left that key behind */
    UNROLL
    for (int half = 0; half < 2; half++) {
        HpListedKey key = op->keys[least(share.first_key + held_row(half), (int)op->n_keys - 1)];
        const uint32_t *words =
            key_in(&op->pages, head, key.slot / HP_PAGE_TOKENS, key.slot % HP_PAGE_TOKENS);
        hold_words(&k, half, words, pitch_words(&op->pages), dim);
        hold_words(&v, half, words + key_to_value(&op->pages), pitch_words(&op->pages), dim);
        ends[half] = key.position + (int)op->window;
        firsts[half] = key.first_query;
        counts[half] = key.end_query - key.first_query;
    }
    clear_sums(&dk, dim);
    clear_sums(&dv, dim);
    for (int start = share.first_query; start < share.end_query; start += TILE_ROWS(dim)) {
        await_copies();
        __syncthreads();
        if (start + TILE_ROWS(dim) < share.end_query)
            fetch_queries(op, head, start + TILE_ROWS(dim), share.end_query, tiles, terms, dim);
        const uint32_t *qs = tiles_for(tiles, start, dim), *douts = qs + TILE_WORDS(dim);
        const HpQueryTerms *of_tile = terms + stage_of(start, dim) * TILE_ROWS(dim);
        Scores probs, dscores;
        score_tile(&probs, &k, qs, dim);
        score_tile(&dscores, &v, douts, dim);
        UNROLL
        for (int i = 0; i < TILE_ROWS(dim) / 2; i++) {
            int column = column_of(i / 4, i % 2), half = i % 4 / 2;
            float *prob = &probs.at[i / 4][i % 4], *dscore = &dscores.at[i / 4][i % 4];
            softmax_gradient(prob, dscore, of_tile[column], scale * LOG2_E);
            if ((unsigned)(start + column - firsts[half]) >= (unsigned)counts[half] ||
                (op->window && op->positions[(start + column) / (int)op->group] >= ends[half]))
                *prob = *dscore = 0;
        }
        weigh_tile(&dv, NULL, &probs, douts, dim);
        weigh_tile(&dk, NULL, &dscores, qs, dim);
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
        scale_sums(&dk, half, scale, dim);
        write_dkv(op, share, head, &dk, &dv, half, dim);
    }
}

TILED_KERNELS(attention_dkv, find_dkv, HpKeyGradientArgs)

/* A block for each key of each HpSplitKeys. The last keys come first, since they may not exist. */
KERNEL(attention_dkv_merge, HP_MOST_THREADS, HpKeyGradientArgs op)
{
    HpSplitKeys split = op.splits[blockIdx.x / HP_ATTENTION_ROWS];
    int key = HP_ATTENTION_ROWS - 1 - (int)(blockIdx.x % HP_ATTENTION_ROWS);
    if (split.first_key + key >= (int)op.n_keys)
        return;
    unsigned dim = (unsigned)op.pages.head_dim;
    size_t width = op.pages.n_kv_heads * dim;
    size_t start = (size_t)op.keys[split.first_key + key].key_row * width;
    for (IN_BLOCK(i, width)) {
        float dk = op.dk[start + i], dv = op.dv[start + i];
        for (int part = split.first_part; part < split.first_part + split.n_parts; part++) {
            const float *sums = in_part(&op, part, key, (unsigned)i / dim) + (unsigned)i % dim;
            dk += sums[0];
            dv += sums[dim];
        }
        op.dk[start + i] = dk;
        op.dv[start + i] = dv;
    }
}
