#include "env/webshop/splits.h"

#include "base/random.h"

#include <string.h>

#define HASH_PREFIX "split:"

typedef struct {
    uint64_t id_hash;
    uint64_t wish_hash; /* of the goal's text without its price */
    HpShopTask task;
} Candidate;

/* The goals of one kind with the lowest hashes so far. */
typedef struct {
    GArray *candidates;
    uint64_t highest_kept;
} Pool;

struct HpShopSplitter {
    Pool pools[HP_SHOP_N_KINDS];
};

HpShopSplitter *hp_shop_splitter_new(void)
{
    HpShopSplitter *splitter = g_new(HpShopSplitter, 1);
    for (HpShopKind kind = 0; kind < HP_SHOP_N_KINDS; kind++)
        splitter->pools[kind] = (Pool){g_array_new(false, false, sizeof(Candidate)), UINT64_MAX};
    return splitter;
}

static int compare_candidates(const void *a, const void *b)
{
    uint64_t first = ((const Candidate *)a)->id_hash, second = ((const Candidate *)b)->id_hash;
    return (first > second) - (first < second);
}

static void sort_and_trim(Pool *pool)
{
    g_array_sort(pool->candidates, compare_candidates);
    if (pool->candidates->len <= HP_SHOP_MAX_GOALS)
        return;
    g_array_set_size(pool->candidates, HP_SHOP_MAX_GOALS);
    pool->highest_kept = g_array_index(pool->candidates, Candidate, HP_SHOP_MAX_GOALS - 1).id_hash;
}

static void offer(Pool *pool, HpShopProduct *product, HpShopTask task)
{
    char key[sizeof HASH_PREFIX + sizeof task.id];
    g_snprintf(key, sizeof key, HASH_PREFIX "%s-%c%u", product->asin,
               task.kind == HP_SHOP_HUMAN ? 'h' : 's', task.number);
    uint64_t id_hash = hp_hash_bytes(key, strlen(key));
    if (id_hash > pool->highest_kept)
        return;
    g_strlcpy(task.id, key + strlen(HASH_PREFIX), sizeof task.id);
    g_autoptr(HpShopGoal) goal = hp_shop_goal_new(product, task.kind, task.number, 0);
    Candidate candidate = {id_hash, hp_hash_bytes(goal->wish, strlen(goal->wish)), task};
    g_array_append_val(pool->candidates, candidate);
    if (pool->candidates->len == 2 * HP_SHOP_MAX_GOALS)
        sort_and_trim(pool);
}

void hp_shop_splitter_add(HpShopSplitter *splitter, HpShopProduct *product, uint32_t product_number)
{
    for (HpShopKind kind = 0; kind < HP_SHOP_N_KINDS; kind++) {
        HpShopTask task = {.product = product_number, .kind = kind};
        for (uint32_t n = hp_shop_count_goals(product, kind); task.number < n; task.number++)
            offer(&splitter->pools[kind], product, task);
    }
}

GArray *hp_shop_splitter_tasks_new(HpShopSplitter *splitter)
{
    GArray *tasks = g_array_new(false, false, sizeof(HpShopTask));
    for (HpShopKind kind = 0; kind < HP_SHOP_N_KINDS; kind++) {
        Pool *pool = &splitter->pools[kind];
        sort_and_trim(pool);
        g_autoptr(GHashTable) first_with_wish = g_hash_table_new(g_int64_hash, g_int64_equal);
        for (unsigned i = 0; i < pool->candidates->len; i++) {
            Candidate *candidate = &g_array_index(pool->candidates, Candidate, i);
            HpShopTask *task = &candidate->task;
            task->split = MIN(i / HP_SHOP_HELD_OUT_GOALS, HP_SHOP_TRAIN);
            const HpShopTask *first = g_hash_table_lookup(first_with_wish, &candidate->wish_hash);
            if (!first)
                g_hash_table_insert(first_with_wish, &candidate->wish_hash, task);
            else if (first->split != task->split)
                task->split = HP_SHOP_REPEATS;
            g_array_append_vals(tasks, task, 1);
        }
    }
    return tasks;
}

void hp_shop_splitter_free(HpShopSplitter *splitter)
{
    if (!splitter)
        return;
    for (HpShopKind kind = 0; kind < HP_SHOP_N_KINDS; kind++)
        g_array_unref(splitter->pools[kind].candidates);
    g_free(splitter);
}
