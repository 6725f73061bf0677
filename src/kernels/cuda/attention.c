/* Cuts attention into enough blocks of like size to fill the GPU, whatever the tree's shape. */
#include "kernels/cuda/attention.h"

#include "kernels/cuda/queue.h"

#include <glib.h>

enum {
    BLOCKS_PER_PROCESSOR = 4, /* that sharing out aims at */
    LEAST_SHARE = 128,        /* keys or queries that repay a block of their own */
    MOST_KEY_PARTS = 32,
    MOST_PADDED_TILES = 256,
    SCRATCH_ALIGNMENT = 256,
};

size_t hp_cuda_page_bytes(size_t n_kv_heads, size_t head_dim)
{
    return n_kv_heads * 2 * HP_PAGE_TOKENS * hp_page_pitch(head_dim) * sizeof(uint16_t);
}

void hp_cuda_store(HpDevice *device, const HpCaching *op)
{
    size_t n_heads = op->pages.n_kv_heads;
    hp_launch_store(device, (HpGrid){op->n_rows, n_heads, HP_WARP},
                    (HpStoreArgs){op->pages, op->k, op->v,
                                  hp_cuda_stage_indices(device, op->slots, op->n_rows)});
    if (op->n_forks == 0)
        return;
    const HpFork *forks = hp_cuda_stage(device, op->forks, op->n_forks * sizeof *forks);
    size_t n_words = HP_PAGE_TOKENS * hp_page_pitch(op->pages.head_dim) / 2;
    hp_launch_fork_pages(device,
                         (HpGrid){hp_divide_up(n_words, HP_MOST_THREADS), n_heads, HP_MOST_THREADS},
                         (HpForkArgs){op->pages, forks, op->n_forks});
}

static const struct Sized {
    size_t dim;
    void (*forward)(HpDevice *, HpGrid, HpAttentionArgs);
    void (*dq)(HpDevice *, HpGrid, HpAttentionArgs);
    void (*dkv)(HpDevice *, HpGrid, HpKeyGradientArgs);
} sizes[] = {
    {64, hp_launch_attention_64, hp_launch_attention_dq_64, hp_launch_attention_dkv_64},
    {128, hp_launch_attention_128, hp_launch_attention_dq_128, hp_launch_attention_dkv_128},
    {HP_TILED_HEAD_DIM, hp_launch_attention_256, hp_launch_attention_dq_256,
     hp_launch_attention_dkv_256},
    {HP_MAX_HEAD_DIM, hp_launch_attention_512, hp_launch_attention_dq_512,
     hp_launch_attention_dkv_512},
};

static const struct Sized *sized_for(const HpAttention *op)
{
    const struct Sized *sized = sizes;
    while (sized->dim < op->pages.head_dim)
        sized++;
    return sized;
}

static bool is_wide(const HpAttention *op)
{
    return op->pages.head_dim > HP_TILED_HEAD_DIM;
}

/* For tiles of queries, or shares of keys. With wide heads, each of their rows gets a block. */
static HpGrid grid_of_tiles(const HpAttention *op, size_t n_tiles)
{
    size_t x = n_tiles * op->pages.n_kv_heads;
    return is_wide(op) ? (HpGrid){x, HP_ATTENTION_ROWS, HP_WIDE_THREADS}
                       : (HpGrid){x, 1, HP_ATTENTION_THREADS};
}

/* The heads for each key head. */
static size_t group_of(const HpAttention *op)
{
    return op->n_heads / op->pages.n_kv_heads;
}

static size_t wanted_blocks(void)
{
    return (size_t)hp_cuda.n_processors * BLOCKS_PER_PROCESSOR;
}

/* Returns the word at which they start. */
static int32_t append(GArray *list, const void *words, size_t size_bytes)
{
    g_assert(list->len + size_bytes / sizeof(int32_t) <= G_MAXINT32);
    int32_t offset = (int32_t)list->len;
    g_array_append_vals(list, words, (guint)(size_bytes / sizeof(int32_t)));
    return offset;
}

/* ---- Blocks that own queries ---- */

/* Few tiles are padded to a power of two, so that passes of a like size share a graph. */
static size_t count_query_tiles(const HpAttention *op)
{
    g_assert(op->n_rows * group_of(op) <= G_MAXINT32 - HP_ATTENTION_ROWS);
    size_t n_tiles = 0;
    for (size_t i = 0; i < op->n_spans; i++)
        n_tiles += hp_divide_up(op->spans[i].n_rows * group_of(op), HP_ATTENTION_ROWS);
    return n_tiles > 1 && n_tiles < MOST_PADDED_TILES ? (size_t)1 << g_bit_storage(n_tiles - 1)
                                                      : n_tiles;
}

/* Stages the list. Later tiles see more keys, so they are listed first, and no long block is left
 * to run alone at the end. */
static HpAttentionArgs query_args(HpDevice *device, const HpAttention *op)
{
    size_t n_left = count_query_tiles(op), group = group_of(op);
    g_autoptr(GArray) list = g_array_new(FALSE, TRUE, sizeof(int32_t));
    g_array_set_size(list, (guint)(n_left * sizeof(HpQueryTile) / sizeof(int32_t)));
    for (const HpSpan *span = op->spans; span < op->spans + op->n_spans; span++) {
        size_t n_pages = hp_divide_up(span->first_position + span->n_rows, HP_PAGE_TOKENS);
        int32_t pages_offset = append(list, span->pages, n_pages * sizeof *span->pages);
        size_t end = (span->first_row + span->n_rows) * group;
        for (size_t first = span->first_row * group; first < end; first += HP_ATTENTION_ROWS)
            g_array_index(list, HpQueryTile, --n_left) = (HpQueryTile){
                (int32_t)first, (int32_t)MIN(first + HP_ATTENTION_ROWS, end),
                (int32_t)span->first_position - (int32_t)span->first_row, pages_offset};
    }
    return (HpAttentionArgs){
        .pages = op->pages,
        .list = hp_cuda_stage_indices(device, (const int32_t *)list->data, list->len),
        .n_heads = op->n_heads,
        .n_rows = op->n_rows,
        .window = op->window ? op->window : G_MAXINT32 / 2,
        .q = op->q,
        .dout = op->dout,
        .out = op->out,
        .log_sum_exp = op->log_sum_exp,
        .dq = op->dq};
}

static HpGrid grid_of_queries(const HpAttention *op)
{
    return grid_of_tiles(op, count_query_tiles(op));
}

/* A power of two, so that it seldom changes as replies grow, and decoding keeps its graph. */
static size_t count_key_parts(const HpAttention *op, size_t n_blocks)
{
    size_t longest = 0, n_parts = 1;
    for (size_t i = 0; i < op->n_spans; i++)
        longest = MAX(longest, op->spans[i].first_position + op->spans[i].n_rows);
    while (n_parts < MOST_KEY_PARTS && 2 * n_parts * LEAST_SHARE <= longest &&
           2 * n_parts * n_blocks <= wanted_blocks())
        n_parts *= 2;
    return n_parts;
}

void hp_cuda_attention(HpDevice *device, const HpAttention *op)
{
    HpGrid grid = grid_of_queries(op);
    size_t n_parts = is_wide(op) ? 1 : count_key_parts(op, grid.x);
    if (n_parts == 1) {
        sized_for(op)->forward(device, grid, query_args(device, op));
        return;
    }
    grid.y = n_parts;
    size_t n_queries = op->n_rows * op->n_heads, dim = op->pages.head_dim;
    float *parts = hp_cuda_scratch(device, grid.y * n_queries * (dim + 1) * sizeof *parts);
    HpAttentionArgs args = query_args(device, op);
    args.out = parts;
    args.log_sum_exp = parts + grid.y * n_queries * dim;
    sized_for(op)->forward(device, grid, args);
    hp_launch_attention_merge(
        device, (HpGrid){n_queries, 1, hp_round_up(dim, HP_WARP)},
        (HpMergeArgs){op->out, op->log_sum_exp, args.out, args.log_sum_exp, grid.y, dim});
}

/* ---- Blocks that own keys ---- */

/* Every key that the spans see: the first one's ancestors, and then one for each row. A key is seen
 * from its own row on, until a span branches off at or before its position. */
static GArray *listed_keys_new(const HpAttention *op)
{
    size_t group = group_of(op), n_keys = op->spans[0].first_position + op->n_rows;
    GArray *keys = g_array_sized_new(FALSE, FALSE, sizeof(HpListedKey), (guint)n_keys);
    g_array_set_size(keys, (guint)n_keys);
    g_autofree HpListedKey **path = g_new0(HpListedKey *, n_keys); /* by position */
    HpListedKey *key = (HpListedKey *)keys->data;
    size_t depth = 0;
    for (const HpSpan *span = op->spans; span < op->spans + op->n_spans; span++) {
        g_assert(span == op->spans || span->first_position <= depth);
        while (depth > span->first_position)
            path[--depth]->end_query = (int32_t)(span->first_row * group);
        for (; depth < span->first_position + span->n_rows; depth++) {
            size_t row = span->first_row + MAX(depth, span->first_position) - span->first_position;
            int32_t slot = span->pages[depth / HP_PAGE_TOKENS] * HP_PAGE_TOKENS +
                           (int32_t)(depth % HP_PAGE_TOKENS);
            *key = (HpListedKey){slot, span->key_rows[depth], (int32_t)(row * group),
                                 (int32_t)(op->n_rows * group), (int32_t)depth};
            path[depth] = key++;
        }
    }
    return keys;
}

/* All the queries that see any key of the tile. They start at an even one, as terms load in pairs.
 */
static HpKeyShare whole_share(const GArray *keys, size_t first_key)
{
    const HpListedKey *listed = (const HpListedKey *)keys->data;
    HpKeyShare share = {(int32_t)first_key, listed[first_key].first_query / 2 * 2, 0, -1};
    for (size_t i = first_key; i < MIN(first_key + HP_ATTENTION_ROWS, keys->len); i++)
        share.end_query = MAX(share.end_query, listed[i].end_query);
    return share;
}

typedef struct {
    GArray *shares, *splits; /* HpKeyShare and HpSplitKeys */
    int32_t n_parts;
} Sharing;

/* A prompt that many branches share is seen by far more queries than other keys are. Cutting at
 * one length evens that out, and makes at most twice as many parts as blocks are wanted. */
static void share_out_queries(Sharing *sharing, const GArray *keys, size_t n_kv_heads)
{
    size_t work = 0;
    for (size_t first = 0; first < keys->len; first += HP_ATTENTION_ROWS) {
        HpKeyShare whole = whole_share(keys, first);
        work += (size_t)(whole.end_query - whole.first_query) * n_kv_heads;
    }
    size_t most = MAX(LEAST_SHARE, hp_round_up(work / wanted_blocks(), HP_ATTENTION_ROWS));
    for (size_t first = 0; first < keys->len; first += HP_ATTENTION_ROWS) {
        HpKeyShare whole = whole_share(keys, first), share = whole;
        size_t n_queries = (size_t)(whole.end_query - whole.first_query);
        size_t length =
            hp_round_up(hp_divide_up(n_queries, hp_divide_up(n_queries, most)), HP_ATTENTION_ROWS);
        HpSplitKeys split = {whole.first_key, sharing->n_parts,
                             (int32_t)hp_divide_up(n_queries, length)};
        if (split.n_parts > 1)
            g_array_append_val(sharing->splits, split);
        for (int32_t i = 0; i < split.n_parts; i++, share.first_query = share.end_query) {
            share.end_query = (int32_t)MIN(share.first_query + length, (size_t)whole.end_query);
            share.part = split.n_parts > 1 ? sharing->n_parts++ : -1;
            g_array_append_val(sharing->shares, share);
        }
    }
}

static void reserve_scratch(HpDevice *device, HpKeyGradientArgs *args, size_t n_parts)
{
    size_t n_heads = args->pages.n_kv_heads, dim = args->pages.head_dim;
    size_t n_queries = n_heads * args->packed.n_per_head;
    size_t word_bytes =
        hp_round_up(n_queries * 2 * hp_page_pitch(dim) * sizeof(uint16_t), SCRATCH_ALIGNMENT);
    size_t term_bytes = hp_round_up(n_queries * sizeof(HpQueryTerms), SCRATCH_ALIGNMENT);
    size_t part_bytes = n_parts * HP_ATTENTION_ROWS * n_heads * 2 * dim * sizeof(float);
    char *scratch = hp_cuda_scratch(device, word_bytes + term_bytes + part_bytes);
    args->packed.words = (uint32_t *)scratch;
    args->packed.terms = (HpQueryTerms *)(scratch + word_bytes);
    args->parts = (float *)(scratch + word_bytes + term_bytes);
}

/* Appends each row's position, and returns the word at which they start. */
static int32_t append_positions(GArray *list, const HpAttention *op)
{
    int32_t offset = (int32_t)list->len;
    for (const HpSpan *span = op->spans; span < op->spans + op->n_spans; span++)
        for (size_t i = 0; i < span->n_rows; i++)
            append(list, &(int32_t){(int32_t)(span->first_position + i)}, sizeof(int32_t));
    return offset;
}

static void stage_keys(HpDevice *device, const HpAttention *op, HpKeyGradientArgs *args,
                       const GArray *keys, const Sharing *sharing)
{
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(int32_t));
    append(list, keys->data, keys->len * sizeof(HpListedKey));
    int32_t shares = append(list, sharing->shares->data, sharing->shares->len * sizeof(HpKeyShare));
    int32_t splits =
        append(list, sharing->splits->data, sharing->splits->len * sizeof(HpSplitKeys));
    int32_t positions = op->window ? append_positions(list, op) : 0;
    const int32_t *staged = hp_cuda_stage_indices(device, (const int32_t *)list->data, list->len);
    args->positions = staged + positions;
    args->keys = (const HpListedKey *)staged;
    args->shares = (const HpKeyShare *)(staged + shares);
    args->splits = (const HpSplitKeys *)(staged + splits);
}

void hp_cuda_attention_backward(HpDevice *device, const HpAttention *op)
{
    if (op->n_spans == 0)
        return;
    size_t n_kv_heads = op->pages.n_kv_heads;
    g_autoptr(GArray) keys = listed_keys_new(op);
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(HpKeyShare));
    g_autoptr(GArray) splits = g_array_new(FALSE, FALSE, sizeof(HpSplitKeys));
    Sharing sharing = {shares, splits, 0};
    share_out_queries(&sharing, keys, n_kv_heads);
    HpKeyGradientArgs for_keys = {.pages = op->pages,
                                  .n_keys = keys->len,
                                  .group = group_of(op),
                                  .window = op->window,
                                  .packed.n_per_head = hp_round_up(op->n_rows * group_of(op), 2),
                                  .dk = op->dk,
                                  .dv = op->dv};
    reserve_scratch(device, &for_keys, (size_t)sharing.n_parts);

    HpAttentionArgs for_queries = query_args(device, op);
    for_queries.packed = for_keys.packed;
    sized_for(op)->dq(device, grid_of_queries(op), for_queries);

    stage_keys(device, op, &for_keys, keys, &sharing);
    sized_for(op)->dkv(device, grid_of_tiles(op, shares->len), for_keys);
    hp_launch_attention_dkv_merge(
        device, hp_grid_of_rows(splits->len * HP_ATTENTION_ROWS, n_kv_heads * op->pages.head_dim),
        for_keys);
}
