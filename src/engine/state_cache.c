#include "engine/state_cache.h"

#include <glib.h>

typedef struct {
    uint64_t node;
    size_t n_pins;
    bool is_transient, is_left;
    GList link; /* in the cache's queue, while unpinned */
} Slot;

struct HpStateCache {
    Slot *slots;
    size_t n_slots, n_touched;
    GHashTable *by_node;
    GQueue unpinned; /* the next to be evicted first */
};

HpStateCache *hp_state_cache_new(size_t n_slots)
{
    HpStateCache *cache = g_new(HpStateCache, 1);
    *cache = (HpStateCache){.slots = g_new(Slot, n_slots),
                            .n_slots = n_slots,
                            .by_node = g_hash_table_new(g_int64_hash, g_int64_equal)};
    return cache;
}

void hp_state_cache_free(HpStateCache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->by_node);
    g_free(cache->slots);
    g_free(cache);
}

void hp_state_cache_clear(HpStateCache *cache)
{
    g_assert(hp_state_cache_n_unpinned(cache) == cache->n_slots);
    g_hash_table_remove_all(cache->by_node);
    g_queue_init(&cache->unpinned);
    cache->n_touched = 0;
}

size_t hp_state_cache_n_unpinned(const HpStateCache *cache)
{
    return cache->n_slots - cache->n_touched + cache->unpinned.length;
}

int32_t hp_state_cache_find(HpStateCache *cache, uint64_t node)
{
    Slot *slot = g_hash_table_lookup(cache->by_node, &node);
    if (!slot)
        return -1;
    if (slot->n_pins++ == 0)
        g_queue_unlink(&cache->unpinned, &slot->link);
    slot->is_left = false;
    return (int32_t)(slot - cache->slots);
}

/* A state that was left behind goes before untouched memory is taken. */
static Slot *take_slot(HpStateCache *cache)
{
    const Slot *oldest = g_queue_peek_head(&cache->unpinned);
    if (cache->n_touched < cache->n_slots && !(oldest && oldest->is_left))
        return &cache->slots[cache->n_touched++];
    g_assert(oldest);
    g_hash_table_remove(cache->by_node, &oldest->node);
    return g_queue_pop_head_link(&cache->unpinned)->data;
}

int32_t hp_state_cache_add(HpStateCache *cache, uint64_t node, bool is_transient)
{
    Slot *slot = take_slot(cache);
    *slot = (Slot){.node = node, .n_pins = 1, .is_transient = is_transient, .link.data = slot};
    g_hash_table_insert(cache->by_node, &slot->node, slot);
    return (int32_t)(slot - cache->slots);
}

void hp_state_cache_leave(HpStateCache *cache, int32_t slot)
{
    cache->slots[slot].is_left = cache->slots[slot].is_transient;
}

void hp_state_cache_unpin(HpStateCache *cache, int32_t slot)
{
    Slot *at = &cache->slots[slot];
    if (--at->n_pins > 0)
        return;
    if (at->is_left)
        g_queue_push_head_link(&cache->unpinned, &at->link);
    else
        g_queue_push_tail_link(&cache->unpinned, &at->link);
}
