/* Attention over the paged cache. A block owns an HpQueryTile in one key head, which the grid's x
 * names. Where such blocks are too few to fill the GPU, the grid's y shares out their keys.
 *
 * A warp with too few rows repeats the last one, so that every read is valid, and writes nothing
 * for the repeats. */
#pragma once

#include "kernels/cuda/pages.cuh"

typedef struct {
    const HpPages *cache;
    const int32_t *pages; /* of the queries' path */
    size_t head;
    int head_dim;
    float scale; /* of q . k */
    int window;
    int first_key;   /* that the block's first query sees */
    int n_keys;      /* that the block's last query sees */
    int n_open_keys; /* that none of the warp's queries comes before */
    bool is_busy;    /* the warp has a query; otherwise it only helps to fill tiles */
    bool is_real[2];
    int numbers[2], positions[2];
    size_t indices[2]; /* row * n_heads + head */
} Queries;

DEVICE HpQueryTile own_tile(const HpAttentionArgs *op)
{
    return ((const HpQueryTile *)op->list)[blockIdx.x / (unsigned)op->pages.n_kv_heads];
}

DEVICE Queries own_queries(const HpAttentionArgs *op)
{
    unsigned n_kv_heads = (unsigned)op->pages.n_kv_heads;
    int group = (int)((unsigned)op->n_heads / n_kv_heads);
    HpQueryTile tile = own_tile(op);
    int last = tile.end_query - 1, warp_first = tile.first_query + warp_first_row();
    Queries own;
    own.cache = &op->pages;
    own.pages = op->list + tile.pages_offset;
    own.head = blockIdx.x % n_kv_heads;
    own.head_dim = (int)op->pages.head_dim;
    own.scale = 1 / sqrtf((float)own.head_dim);
    own.n_keys = last / group + tile.row_to_position + 1;
    own.window = (int)op->window;
    own.first_key = tile.first_query / group + tile.row_to_position + 1 - own.window;
    own.first_key = own.first_key > 0 ? own.first_key : 0;
    own.n_open_keys = warp_first / group + tile.row_to_position + 1;
    own.is_busy = warp_first <= last;
    UNROLL
    for (int half = 0; half < 2; half++) {
        int query = least(tile.first_query + held_row(half), last);
        own.is_real[half] = tile.first_query + held_row(half) <= last;
        own.numbers[half] = query;
        own.positions[half] = query / group + tile.row_to_position;
        own.indices[half] =
            (size_t)(query / group) * op->n_heads + own.head * group + query % group;
    }
    return own;
}

DEVICE void hold_queries(Held *held, const Queries *own, const float *rows, int dim)
{
    UNROLL
    for (int half = 0; half < 2; half++)
        hold_floats(held, half, rows + own->indices[half] * own->head_dim, own->head_dim, dim);
}

/* The whole block starts to fill a tile of keys and one of values with the positions from `start`,
 * and with zeros after the last. */
DEVICE void fetch_keys(const Queries *own, int start, uint32_t *tiles, int dim)
{
    uint32_t *keys = tiles_for(tiles, start, dim);
    bool is_in_head = fill_word(dim) < pitch_words(own->cache);
    UNROLL
    for (int round = 0; round < FILL_ROUNDS; round++) {
        int row = fill_row(round, dim);
        bool is_real = is_in_head && start + row < own->n_keys;
        unsigned position = (unsigned)least(start + row, own->n_keys - 1);
        const uint32_t *key = key_in(own->cache, own->head, own->pages[position / HP_PAGE_TOKENS],
                                     (int)(position % HP_PAGE_TOKENS)) +
                              (is_in_head ? fill_word(dim) : 0);
        uint32_t *to = keys + tile_offset(row, fill_word(dim), dim);
        start_copy(to, key, is_real);
        start_copy(to + TILE_WORDS(dim), key + key_to_value(own->cache), is_real);
    }
}

/* Waits for the tiles from `start`, and fetches the next ones into those that are now done with. */
DEVICE const uint32_t *next_keys(const Queries *own, int start, int end, uint32_t *tiles, int dim)
{
    await_copies();
    __syncthreads();
    if (start + TILE_ROWS(dim) < end)
        fetch_keys(own, start + TILE_ROWS(dim), tiles, dim);
    return tiles_for(tiles, start, dim);
}

/* Gives a score of minus infinity to the keys that come after a query, or before its window. */
DEVICE void mask_scores(Scores *scores, const Queries *own, int start, int dim)
{
    if (start + TILE_ROWS(dim) <= own->n_open_keys && start + own->window >= own->n_keys)
        return;
    UNROLL
    for (int i = 0; i < TILE_ROWS(dim) / 2; i++) {
        int distance = own->positions[i % 4 / 2] - (start + column_of(i / 4, i % 2));
        if ((unsigned)distance >= (unsigned)own->window)
            scores->at[i / 4][i % 4] = -INFINITY;
    }
}

/* Online softmax, on one of the lane's two rows: exponentiates its scores, relative to the highest
 * score so far. `top` is that score, as a power of 2. Returns the factor that rescales the earlier
 * sums. */
DEVICE float exponentiate_scores(Scores *scores, int half, float to_power, float *top, int dim)
{
    float highest = -INFINITY;
    UNROLL
    for (int i = 0; i < TILE_ROWS(dim) / 4; i++)
        highest = fmaxf(highest, scores->at[i / 2][2 * half + i % 2]);
    highest = fmaxf(*top, row_max(highest) * to_power);
    UNROLL
    for (int i = 0; i < TILE_ROWS(dim) / 4; i++) {
        float *score = &scores->at[i / 2][2 * half + i % 2];
        *score = fast_exp2(fmaf(*score, to_power, -highest));
    }
    float factor = highest > *top ? fast_exp2(*top - highest) : 1;
    *top = highest;
    return factor;
}

DEVICE void attend(const HpAttentionArgs *op, uint32_t *tiles, int dim)
{
    if (own_tile(op).end_query == 0)
        return;
    Queries own = own_queries(op);
    int skipped = own.first_key / TILE_ROWS(dim);
    int n_tiles = (own.n_keys + TILE_ROWS(dim) - 1) / TILE_ROWS(dim) - skipped;
    int first = (skipped + (int)(n_tiles * blockIdx.y / gridDim.y)) * TILE_ROWS(dim),
        end = (skipped + (int)(n_tiles * (blockIdx.y + 1) / gridDim.y)) * TILE_ROWS(dim);
    if (first < end)
        fetch_keys(&own, first, tiles, dim);
    Held q;
    Sums out;
    /* A query may see none of the block's keys, so `tops` start finite. */
    float tops[2] = {-1e30F, -1e30F}, totals[4] = {0, 0, 0, 0};
    hold_queries(&q, &own, op->q, dim);
    clear_sums(&out, dim);
    for (int start = first; start < end; start += TILE_ROWS(dim)) {
        const uint32_t *keys = next_keys(&own, start, end, tiles, dim);
        if (!own.is_busy)
            continue;
        Scores scores;
        score_tile(&scores, &q, keys, dim);
        mask_scores(&scores, &own, start, dim);
        float factors[2];
        UNROLL
        for (int half = 0; half < 2; half++)
            factors[half] =
                exponentiate_scores(&scores, half, own.scale * LOG2_E, &tops[half], dim);
        if (factors[0] != 1 || factors[1] != 1) {
            UNROLL
            for (int half = 0; half < 2; half++) {
                scale_sums(&out, half, factors[half], dim);
                totals[2 * half] *= factors[half];
            }
        }
        weigh_tile(&out, totals, &scores, keys + TILE_WORDS(dim), dim);
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
        if (!own.is_real[half])
            continue;
        float total = totals[2 * half];
        size_t index = blockIdx.y * op->n_rows * op->n_heads + own.indices[half];
        scale_sums(&out, half, total > 0 ? 1 / total : 0, dim);
        write_sums(op->out + index * own.head_dim, own.head_dim, &out, half, dim);
        if (lane_t() == 0)
            op->log_sum_exp[index] = tops[half] / LOG2_E + logf(total);
    }
}

TILED_KERNELS(attention, attend, HpAttentionArgs)

/* A block for each row and head. */
KERNEL(attention_merge, HP_MOST_THREADS, HpMergeArgs op)
{
    const float *log_sums = op.part_log_sum + blockIdx.x;
    float top = -INFINITY;
    for (size_t part = 0; part < op.n_parts; part++)
        top = fmaxf(top, log_sums[part * gridDim.x]);
    for (IN_BLOCK(i, op.head_dim)) {
        float sum = 0, total = 0;
        for (size_t part = 0; part < op.n_parts; part++) {
            float mass = fast_exp2((log_sums[part * gridDim.x] - top) * LOG2_E);
            sum += mass * op.part_out[(part * gridDim.x + blockIdx.x) * op.head_dim + i];
            total += mass;
        }
        op.out[blockIdx.x * op.head_dim + i] = sum / total;
        if (i == 0)
            op.log_sum_exp[blockIdx.x] = top + logf(total);
    }
}
