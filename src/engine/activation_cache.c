#include "engine/activation_cache.h"

#include "engine/block/attention.h"
#include "engine/forward.h"

enum { N_POOLS = HP_KEPT_NOTHING };

typedef struct {
    uint64_t node;
    GList link; /* in one of its pool's queues */
} Slot;

/* The tokens of which one HpKept is kept. */
typedef struct {
    Slot *slots;
    size_t n_slots, n_touched;
    GHashTable *by_node;
    GQueue used, freed; /* the oldest first */
    float **starts;     /* of each block's matrices, which have a row for each slot */
} Pool;

struct HpActivationCache {
    Pool pools[N_POOLS];
};

/* ---- What a block keeps ---- */

/* A matrix with a row for each row of a pass. */
typedef struct {
    float *rows;
    size_t width;
} Matrix;

enum { MAX_MATRICES = 2 + HP_N_SAVED + HP_N_ROLES };

bool hp_activation_cache_covers(const HpEngine *engine, const HpLoadedBlock *block)
{
    return (block->ops == &hp_attention_block || block->ops == &hp_mlp_block) &&
           block < engine->blocks + hp_last_mixing_block(engine);
}

static size_t list_matrices(const HpEngine *engine, const HpLoadedBlock *block, HpKept kept,
                            const HpTape *tape, float *y, Matrix *matrices)
{
    HpBlockNeeds needs = block->ops->needs(engine, block);
    size_t n = 0;
    for (size_t i = 0; i < HP_N_SAVED; i++) {
        bool is_attended = block->ops == &hp_attention_block && hp_attention_writes(i);
        if (needs.saved[i] && (kept == HP_KEPT_ALL || is_attended))
            matrices[n++] = (Matrix){tape->saved[i], needs.saved[i]};
    }
    if (kept != HP_KEPT_ALL)
        return n;
    for (size_t role = 0; role < HP_N_ROLES; role++)
        if (block->modules[role].down)
            matrices[n++] = (Matrix){tape->low[role], engine->options.lora_rank};
    if (hp_weight_in(block, HP_POST_NORM))
        matrices[n++] = (Matrix){tape->output, engine->config.hidden};
    matrices[n].rows = y;
    matrices[n++].width = engine->config.hidden;
    return n;
}

/* For each token. */
static size_t block_floats(const HpEngine *engine, const HpLoadedBlock *block, HpKept kept)
{
    if (!hp_activation_cache_covers(engine, block))
        return 0;
    Matrix matrices[MAX_MATRICES];
    size_t n_floats = 0;
    for (size_t i = list_matrices(engine, block, kept, &block->tape, NULL, matrices); i-- > 0;)
        n_floats += matrices[i].width;
    return n_floats;
}

static void copy(const HpBlockRun *run, float *y, HpKeptRows rows, bool saves)
{
    HpEngine *engine = run->engine;
    if (rows.kept == HP_KEPT_NOTHING)
        return;
    const Pool *pool = &engine->activation_cache->pools[rows.kept];
    float *start = pool->starts[run->block - engine->blocks];
    Matrix matrices[MAX_MATRICES];
    size_t n = list_matrices(engine, run->block, rows.kept, run->tape, y, matrices);
    for (size_t i = 0; i < n; i++) {
        size_t width = matrices[i].width;
        float *in_pass = matrices[i].rows + rows.first_row * width;
        float *in_cache = start + rows.first_slot * width;
        hp_split(engine, rows.n_rows, width, saves ? in_pass : in_cache, width,
                 saves ? in_cache : in_pass);
        start += pool->n_slots * width;
    }
}

void hp_activations_save(const HpBlockRun *run, float *y, HpKeptRows rows)
{
    copy(run, y, rows, true);
}

void hp_activations_restore(const HpBlockRun *run, float *y, HpKeptRows rows)
{
    copy(run, y, rows, false);
}

/* ---- Memory ---- */

/* Fills a pool with up to that many bytes and tokens, and returns the bytes. */
static double plan_pool(HpEngine *engine, HpKept kept, double most_bytes, size_t most_tokens)
{
    size_t n_floats = 0;
    for (size_t i = 0; i < engine->n_blocks; i++)
        n_floats += block_floats(engine, &engine->blocks[i], kept);
    if (n_floats == 0)
        return 0;
    double token_bytes = (double)n_floats * sizeof(float);
    size_t n_tokens = (size_t)MIN(most_bytes / token_bytes, (double)most_tokens);
    engine->plan.kept_tokens[kept] = n_tokens;
    engine->plan.activation_floats += n_tokens * n_floats;
    return (double)n_tokens * token_bytes;
}

/* Two sequences are both sides of a pair, and eight are a group of attempts. */
double hp_activation_cache_plan(HpEngine *engine, double most_bytes)
{
    enum { AMPLE_CONTEXT = 8192 };
    if (!engine->n_trained || engine->plan.recompute || engine->kernels->gpu)
        return 0;
    size_t context = MIN(engine->plan.max_context, AMPLE_CONTEXT);
    double bytes = plan_pool(engine, HP_KEPT_ATTENDED, most_bytes / 4, 8 * context);
    return bytes + plan_pool(engine, HP_KEPT_ALL, most_bytes - bytes, 2 * context);
}

HpActivationCache *hp_activation_cache_new(const HpEngine *engine)
{
    HpActivationCache *cache = g_new(HpActivationCache, 1);
    size_t offset = 0;
    for (HpKept kept = 0; kept < HP_KEPT_NOTHING; kept++) {
        Pool *pool = &cache->pools[kept];
        size_t n_slots = engine->plan.kept_tokens[kept];
        *pool = (Pool){.slots = g_new(Slot, n_slots),
                       .n_slots = n_slots,
                       .by_node = g_hash_table_new(g_int64_hash, g_int64_equal),
                       .starts = g_new0(float *, engine->n_blocks)};
        for (size_t i = 0; n_slots > 0 && i < engine->n_blocks; i++) {
            pool->starts[i] = engine->activations + offset;
            offset += n_slots * block_floats(engine, &engine->blocks[i], kept);
        }
    }
    return cache;
}

void hp_activation_cache_free(HpActivationCache *cache)
{
    for (size_t i = 0; cache && i < N_POOLS; i++) {
        g_free(cache->pools[i].slots);
        g_free(cache->pools[i].starts);
        g_hash_table_unref(cache->pools[i].by_node);
    }
    g_free(cache);
}

void hp_activation_cache_clear(HpActivationCache *cache)
{
    for (Pool *pool = cache->pools; pool < cache->pools + N_POOLS; pool++) {
        g_hash_table_remove_all(pool->by_node);
        g_queue_init(&pool->used);
        g_queue_init(&pool->freed);
        pool->n_touched = 0;
    }
}

/* ---- Slots ---- */

/* A slot that was freed goes before untouched memory is taken. NULL if there is no room. */
static Slot *add_node(Pool *pool, uint64_t node, bool evicts)
{
    Slot *slot = NULL;
    if (pool->freed.length > 0) {
        slot = g_queue_pop_tail_link(&pool->freed)->data;
    } else if (pool->n_touched < pool->n_slots) {
        slot = &pool->slots[pool->n_touched++];
    } else if (evicts) {
        slot = g_queue_pop_head_link(&pool->used)->data;
        g_hash_table_remove(pool->by_node, &slot->node);
    } else {
        return NULL;
    }
    *slot = (Slot){node, {.data = slot}};
    g_queue_push_tail_link(&pool->used, &slot->link);
    g_hash_table_insert(pool->by_node, &slot->node, slot);
    return slot;
}

/* Returns the node's slot, or NULL. */
static const Slot *remove_node(Pool *pool, uint64_t node)
{
    Slot *slot = g_hash_table_lookup(pool->by_node, &node);
    if (!slot)
        return NULL;
    g_hash_table_remove(pool->by_node, &node);
    g_queue_unlink(&pool->used, &slot->link);
    g_queue_push_tail_link(&pool->freed, &slot->link);
    return slot;
}

static void append_row(GArray *list, HpKeptRows row)
{
    HpKeptRows *last = list->len ? &g_array_index(list, HpKeptRows, list->len - 1) : NULL;
    if (last && last->kept == row.kept && last->first_row + last->n_rows == row.first_row &&
        (row.kept == HP_KEPT_NOTHING || last->first_slot + last->n_rows == row.first_slot))
        last->n_rows++;
    else
        g_array_append_val(list, row);
}

GArray *hp_activation_cache_add(const HpPass *pass)
{
    const HpEngine *engine = pass->engine;
    GArray *list = g_array_new(FALSE, FALSE, sizeof(HpKeptRows));
    if (!engine->expects_backward && !engine->is_in_backward)
        return list;
    for (HpKept kept = 0; kept < HP_KEPT_NOTHING; kept++) {
        Pool *pool = &engine->activation_cache->pools[kept];
        for (size_t row = 0, n_added = 0; row < pass->n_rows && n_added < pool->n_slots; row++) {
            if (hp_pass_row_is_cached(pass, row))
                continue;
            const Slot *slot = add_node(pool, pass->nodes[row], engine->is_in_backward);
            if (!slot)
                break;
            append_row(list, (HpKeptRows){kept, row, 1, (size_t)(slot - pool->slots)});
            n_added++;
        }
    }
    return list;
}

/* The last row's slot is freed first, so that consecutive slots are handed out in order again. */
GArray *hp_activation_cache_take(const HpPass *pass)
{
    g_autofree HpKeptRows *rows = g_new(HpKeptRows, pass->n_rows);
    for (size_t row = pass->n_rows; row-- > 0;) {
        rows[row] = (HpKeptRows){HP_KEPT_NOTHING, row, 1, 0};
        for (HpKept kept = HP_KEPT_NOTHING; kept-- > 0;) {
            Pool *pool = &pass->engine->activation_cache->pools[kept];
            const Slot *slot = remove_node(pool, pass->nodes[row]);
            if (slot)
                rows[row] = (HpKeptRows){kept, row, 1, (size_t)(slot - pool->slots)};
        }
    }
    GArray *list = g_array_new(FALSE, FALSE, sizeof(HpKeptRows));
    for (size_t row = 0; row < pass->n_rows; row++)
        append_row(list, rows[row]);
    return list;
}
