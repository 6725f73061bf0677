/* Which recurrent state lies in which slot. Keys and values can be cut at any token, but a state
 * sums up all that came before it, and is too large to keep for every token. So one is kept only
 * after some tokens, each named by its node in the cache of pages.
 *
 * This is bookkeeping only. A slot in use is pinned, and the others are evicted, oldest first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct HpStateCache HpStateCache;

HpStateCache *hp_state_cache_new(size_t n_slots);
void hp_state_cache_free(HpStateCache *cache);
/* Nothing may be pinned. */
void hp_state_cache_clear(HpStateCache *cache);
size_t hp_state_cache_n_unpinned(const HpStateCache *cache);

/* Pins the node's slot and returns it, or returns -1. */
int32_t hp_state_cache_find(HpStateCache *cache, uint64_t node);
/* Takes a slot for a node that has none, pinned. A transient state is one that decoding leaves
 * after each token. */
int32_t hp_state_cache_add(HpStateCache *cache, uint64_t node, bool is_transient);
/* Says that decoding has moved on from it. If it is transient, it is the first to be evicted. */
void hp_state_cache_leave(HpStateCache *cache, int32_t slot);
void hp_state_cache_unpin(HpStateCache *cache, int32_t slot);
