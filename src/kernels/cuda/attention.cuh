/* The paged cache, and attention over it in both directions. The grid's y is the key head.
 *
 * A warp with too few rows repeats the last one, so that every read is valid, and writes nothing
 * for the repeats. Tiles of keys are aligned by position, so a query's result doesn't depend on the
 * other queries. */
#pragma once

#include "kernels/cuda/tiles.cuh"

/* ---- Pages ---- */

DEVICE int pitch_words(const HpPages *pages)
{
    return (int)hp_page_pitch(pages->head_dim) / 2;
}

/* A slot's key in the block's head. It starts at a multiple of 16 bytes, and so does its value. */
DEVICE uint32_t *key_in(const HpPages *pages, int32_t page, int place)
{
    uint32_t *words = (uint32_t *)(pages->data + (size_t)page * pages->page_stride_bytes);
    return words + ((size_t)blockIdx.y * 2 * HP_PAGE_TOKENS + place) * pitch_words(pages);
}

DEVICE int key_to_value(const HpPages *pages)
{
    return HP_PAGE_TOKENS * pitch_words(pages);
}

/* The grid's x is the row. Rows may share a slot only if nothing will read it. */
KERNEL(store, HP_MOST_THREADS, HpStoreArgs op)
{
    int32_t slot = op.slots[blockIdx.x];
    uint32_t *key = key_in(&op.pages, slot / HP_PAGE_TOKENS, slot % HP_PAGE_TOKENS);
    size_t start = (blockIdx.x * op.pages.n_kv_heads + blockIdx.y) * op.pages.head_dim;
    int n = (int)op.pages.head_dim;
    for (IN_BLOCK(word, (size_t)pitch_words(&op.pages))) {
        key[word] = word_of_floats(op.k + start, n, (int)word);
        key[key_to_value(&op.pages) + word] = word_of_floats(op.v + start, n, (int)word);
    }
}

/* A fork may copy what an earlier one wrote, so one thread takes a word through them all. */
KERNEL(fork_pages, HP_MOST_THREADS, HpForkArgs op)
{
    size_t value = (size_t)key_to_value(&op.pages);
    for (IN_GRID(word, value)) {
        int32_t place = (int32_t)word / pitch_words(&op.pages);
        for (const HpFork *fork = op.forks; fork < op.forks + op.n_forks; fork++) {
            if (place >= fork->n_slots)
                continue;
            uint32_t *to = key_in(&op.pages, fork->to, 0);
            const uint32_t *from = key_in(&op.pages, fork->from, 0);
            to[word] = from[word];
            to[value + word] = from[value + word];
        }
    }
}

/* ---- Spans ---- */

typedef struct {
    const HpAttentionArgs *op;
    HpListedSpan span;
    int group; /* heads for each key head */
    int head_dim;
    float scale;
} Path;

DEVICE Path path_of(const HpAttentionArgs *op, size_t span)
{
    Path path = {op, ((const HpListedSpan *)op->list)[span],
                 (int)(op->n_heads / op->pages.n_kv_heads), (int)op->pages.head_dim,
                 1 / sqrtf((float)op->pages.head_dim)};
    return path;
}

DEVICE int n_queries(const Path *path)
{
    return path->span.n_rows * path->group;
}

DEVICE int query_position(const Path *path, int query)
{
    return path->span.first_position + query / path->group;
}

/* row * n_heads + head. */
DEVICE size_t query_index(const Path *path, int query)
{
    size_t row = (size_t)path->span.first_row + query / path->group;
    return row * path->op->n_heads + (size_t)blockIdx.y * path->group + query % path->group;
}

DEVICE const uint32_t *key_at(const Path *path, int position)
{
    const int32_t *pages = path->op->list + path->span.pages_offset;
    return key_in(&path->op->pages, pages[position / HP_PAGE_TOKENS], position % HP_PAGE_TOKENS);
}

DEVICE void put_quad(uint32_t *to, uint4 quad)
{
    to[0] = quad.x;
    to[1] = quad.y;
    to[2] = quad.z;
    to[3] = quad.w;
}

/* The whole block fills the tiles with the positions from `start`, and with zeros from `end`. */
DEVICE void stream_keys(const Path *path, int start, int end, uint32_t *keys, uint32_t *values,
                        int dim)
{
    const HpPages *pages = &path->op->pages;
    __syncthreads(); /* the last tiles are done with */
    UNROLL
    for (int round = 0; round < TILE_ROWS * dim / 8 / HP_ATTENTION_THREADS; round++) {
        int quad = round * HP_ATTENTION_THREADS + (int)threadIdx.x;
        int row = quad / (dim / 8), word = quad % (dim / 8) * 4;
        uint4 key = {0, 0, 0, 0}, value = key;
        if (start + row < end && word < pitch_words(pages)) {
            const uint32_t *from = key_at(path, start + row) + word;
            key = *(const uint4 *)from;
            value = *(const uint4 *)(from + key_to_value(pages));
        }
        put_quad(keys + tile_offset(row, word, dim), key);
        put_quad(values + tile_offset(row, word, dim), value);
    }
    __syncthreads();
}

/* ---- Blocks that own queries. The grid's x is an HpListedTile. ---- */

typedef struct {
    Path path;
    int n_keys;   /* that the block's last query sees */
    bool is_busy; /* the warp has a query; otherwise it only helps to fill tiles */
    bool is_real[2];
    int positions[2];
    size_t indices[2];
} Queries;

DEVICE Queries own_queries(const HpAttentionArgs *op)
{
    const HpListedSpan *spans = (const HpListedSpan *)op->list;
    HpListedTile tile = ((const HpListedTile *)(spans + op->n_spans))[blockIdx.x];
    Queries own;
    own.path = path_of(op, (size_t)tile.span);
    int last = least(tile.first_query + HP_ATTENTION_ROWS, n_queries(&own.path)) - 1;
    own.n_keys = query_position(&own.path, last) + 1;
    own.is_busy = tile.first_query + warp_first_row() <= last;
    UNROLL
    for (int half = 0; half < 2; half++) {
        int query = tile.first_query + held_row(half);
        own.is_real[half] = query <= last;
        own.positions[half] = query_position(&own.path, least(query, last));
        own.indices[half] = query_index(&own.path, least(query, last));
    }
    return own;
}

DEVICE void hold_queries(Held *held, const Queries *own, const float *rows, int dim)
{
    UNROLL
    for (int half = 0; half < 2; half++)
        hold_floats(held, half, rows + own->indices[half] * own->path.head_dim, own->path.head_dim,
                    dim);
}

/* A softmax so far: its highest score, and the lane's part of the masses relative to that. */
typedef struct {
    float top, total;
} Running;

/* Turns half of the scores into masses. Returns the factor that brings earlier masses in line.
 * Every query sees position 0, so `top` is finite from the first tile on. */
DEVICE float to_masses(Scores *scores, int half, int n_seen, float scale, Running *running)
{
    float top = running->top;
    UNROLL
    for (int i = 0; i < TILE_ROWS / 4; i++) {
        float *score = &scores->at[i / 2][2 * half + i % 2];
        *score = score_column(i / 2, i % 2) < n_seen ? *score * scale : -INFINITY;
        top = fmaxf(top, *score);
    }
    top = row_max(top);
    float factor = top > running->top ? expf(running->top - top) : 1;
    running->top = top;
    running->total *= factor;
    UNROLL
    for (int i = 0; i < TILE_ROWS / 4; i++) {
        float *score = &scores->at[i / 2][2 * half + i % 2];
        *score = rounded(expf(*score - top)); /* so that the weights that are used sum to 1 */
        running->total += *score;
    }
    return factor;
}

DEVICE void attend(const HpAttentionArgs *op, uint32_t *keys, uint32_t *values, int dim)
{
    Queries own = own_queries(op);
    Held q;
    Sums out;
    Running running[2] = {{-INFINITY, 0}, {-INFINITY, 0}};
    hold_queries(&q, &own, op->q, dim);
    clear_sums(&out, dim);
    for (int start = 0; start < own.n_keys; start += TILE_ROWS) {
        stream_keys(&own.path, start, own.n_keys, keys, values, dim);
        if (!own.is_busy)
            continue;
        Scores scores;
        score_tile(&scores, &q, keys, dim);
        UNROLL
        for (int half = 0; half < 2; half++) {
            int n_seen = own.positions[half] + 1 - start;
            scale_sums(&out, half, to_masses(&scores, half, n_seen, own.path.scale, &running[half]),
                       dim);
        }
        weigh_tile(&out, &scores, values, dim);
    }
    if (!own.is_busy)
        return;
    float totals[2];
    totals[0] = row_sum(running[0].total);
    totals[1] = row_sum(running[1].total);
    UNROLL
    for (int half = 0; half < 2; half++) {
        if (!own.is_real[half])
            continue;
        scale_sums(&out, half, 1 / totals[half], dim);
        write_sums(op->out + own.indices[half] * own.path.head_dim, own.path.head_dim, &out, half,
                   false, dim);
        if (lane_t() == 0)
            op->log_sum[own.indices[half]] = running[half].top + logf(totals[half]);
    }
}

/* A block for each row and head. dout is rounded as the tiles round it: where one key takes nearly
 * all the attention, this and that key's product have to cancel. */
KERNEL(attention_means, HP_MOST_THREADS, HpAttentionArgs op)
{
    size_t start = blockIdx.x * op.pages.head_dim;
    float sum = 0;
    for (IN_BLOCK(i, op.pages.head_dim))
        sum += rounded(op.dout[start + i]) * op.out[start + i];
    sum = block_sum(sum);
    if (threadIdx.x == 0)
        op.means[blockIdx.x] = sum;
}

/* What the backward pass needs of a query. */
typedef struct {
    int position; /* -1 for one that sees no key */
    float log_sum, mean;
} Asker;

/* Turns q . k into the key's probability, and dout . v into the gradient of q . k. */
DEVICE void differentiate(float *score, float *dprob, Asker asker, int key_position, float scale)
{
    bool is_seen = key_position <= asker.position;
    *score = is_seen ? expf(*score * scale - asker.log_sum) : 0;
    *dprob = is_seen ? scale * *score * (*dprob - asker.mean) : 0;
}

DEVICE void find_dq(const HpAttentionArgs *op, uint32_t *keys, uint32_t *values, int dim)
{
    Queries own = own_queries(op);
    Held q, dout;
    Sums dq;
    const Asker askers[2] = {
        {own.positions[0], op->log_sum[own.indices[0]], op->means[own.indices[0]]},
        {own.positions[1], op->log_sum[own.indices[1]], op->means[own.indices[1]]}};
    hold_queries(&q, &own, op->q, dim);
    hold_queries(&dout, &own, op->dout, dim);
    clear_sums(&dq, dim);
    for (int start = 0; start < own.n_keys; start += TILE_ROWS) {
        stream_keys(&own.path, start, own.n_keys, keys, values, dim);
        if (!own.is_busy)
            continue;
        Scores probs, dscores;
        score_tile(&probs, &q, keys, dim);
        score_tile(&dscores, &dout, values, dim);
        UNROLL
        for (int i = 0; i < TILE_ROWS / 2; i++)
            differentiate(&probs.at[i / 4][i % 4], &dscores.at[i / 4][i % 4], askers[i % 4 / 2],
                          start + score_column(i / 4, i % 2), own.path.scale);
        weigh_tile(&dq, &dscores, keys, dim);
    }
    UNROLL
    for (int half = 0; half < 2; half++)
        if (own.is_real[half])
            write_sums(op->dq + own.indices[half] * own.path.head_dim, own.path.head_dim, &dq, half,
                       false, dim);
}

/* ---- Blocks that own keys. The grid's x is a stretch of HP_ATTENTION_ROWS positions. ---- */

/* The whole block fills the tiles with the queries from `first`, and with zeros after the last. */
DEVICE void stream_queries(const Path *path, int first, uint32_t *qs, uint32_t *douts,
                           Asker *askers, int dim)
{
    const HpAttentionArgs *op = path->op;
    int lane = (int)(threadIdx.x % HP_WARP);
    __syncthreads(); /* the last tiles are done with */
    for (int row = (int)(threadIdx.x / HP_WARP); row < TILE_ROWS;
         row += HP_ATTENTION_THREADS / HP_WARP) {
        bool is_real = first + row < n_queries(path);
        size_t index = is_real ? query_index(path, first + row) : 0, start = index * path->head_dim;
        int n = is_real ? path->head_dim : 0;
        UNROLL
        for (int round = 0; round < dim / 2 / HP_WARP; round++) {
            int word = round * HP_WARP + lane;
            qs[tile_offset(row, word, dim)] = word_of_floats(op->q + start, n, word);
            douts[tile_offset(row, word, dim)] = word_of_floats(op->dout + start, n, word);
        }
        if (lane == 0) {
            Asker asker = {is_real ? query_position(path, first + row) : -1, op->log_sum[index],
                           op->means[index]};
            askers[row] = asker;
        }
    }
    __syncthreads();
}

/* Adds what one span's queries send to the block's positions, of which the span must have some. */
DEVICE void add_dkv(const Path *path, uint32_t *qs, uint32_t *douts, Asker *askers, int dim)
{
    const HpAttentionArgs *op = path->op;
    int start = (int)blockIdx.x * HP_ATTENTION_ROWS,
        end = path->span.first_position + path->span.n_rows;
    Held k, v;
    Sums dk, dv;
    UNROLL
    for (int half = 0; half < 2; half++) {
        const uint32_t *key = key_at(path, least(start + held_row(half), end - 1));
        hold_words(&k, half, key, pitch_words(&op->pages), dim);
        hold_words(&v, half, key + key_to_value(&op->pages), pitch_words(&op->pages), dim);
    }
    clear_sums(&dk, dim);
    clear_sums(&dv, dim);
    int n_blind_rows = start - least(start, path->span.first_position);
    for (int first = n_blind_rows * path->group; first < n_queries(path); first += TILE_ROWS) {
        stream_queries(path, first, qs, douts, askers, dim);
        if (start + warp_first_row() >= end)
            continue;
        Scores probs, dscores;
        score_tile(&probs, &k, qs, dim);
        score_tile(&dscores, &v, douts, dim);
        UNROLL
        for (int i = 0; i < TILE_ROWS / 2; i++)
            differentiate(&probs.at[i / 4][i % 4], &dscores.at[i / 4][i % 4],
                          askers[score_column(i / 4, i % 2)], start + held_row(i % 4 / 2),
                          path->scale);
        weigh_tile(&dv, &probs, douts, dim);
        weigh_tile(&dk, &dscores, qs, dim);
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
        int position = start + held_row(half);
        if (position >= end)
            continue;
        size_t row = (size_t)op->list[path->span.key_rows_offset + position];
        size_t offset = (row * op->pages.n_kv_heads + blockIdx.y) * path->head_dim;
        write_sums(op->dk + offset, path->head_dim, &dk, half, true, dim);
        write_sums(op->dv + offset, path->head_dim, &dv, half, true, dim);
    }
}

/* Spans share the rows of their ancestors. But a row has one position, so one thread makes all the
 * additions to an element, span by span. */
DEVICE void find_dkv(const HpAttentionArgs *op, uint32_t *qs, uint32_t *douts, int dim)
{
    __shared__ Asker askers[TILE_ROWS];
    for (size_t span = 0; span < op->n_spans; span++) {
        Path path = path_of(op, span);
        if (path.span.first_position + path.span.n_rows > (int)blockIdx.x * HP_ATTENTION_ROWS)
            add_dkv(&path, qs, douts, askers, dim);
    }
}

#define ATTENTION_KERNEL(name, function, dim)                                                      \
    KERNEL(name##_##dim, HP_ATTENTION_THREADS, HpAttentionArgs op)                                 \
    {                                                                                              \
        __shared__ __align__(16) uint32_t tiles[2][TILE_WORDS(dim)];                               \
        function(&op, tiles[0], tiles[1], dim);                                                    \
    }

#define ATTENTION_KERNELS(dim)                                                                     \
    ATTENTION_KERNEL(attention, attend, dim)                                                       \
    ATTENTION_KERNEL(attention_dq, find_dq, dim)                                                   \
    ATTENTION_KERNEL(attention_dkv, find_dkv, dim)

ATTENTION_KERNELS(64)
ATTENTION_KERNELS(128)
ATTENTION_KERNELS(256)
