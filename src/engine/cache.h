/* Which tokens' keys and values lie in which page. Pages form a tree by common prefix, so any
 * sequence finds what was computed for any other. This is bookkeeping only: it touches no device.
 *
 * A page in use is pinned, and pins its ancestors. The others are evicted, oldest first. */
#pragma once

#include "engine/tokens.h"
#include "kernels/kernels.h"

typedef struct HpCache HpCache;
typedef struct HpCachePage HpCachePage;

/* The first `length` tokens of a sequence, which end in `page`. Zeroed, it is empty. A path keeps
 * its pages pinned until it is cut to 0. */
typedef struct {
    HpCachePage *page;
    size_t length;
} HpPath;

/* Page 0 is never handed out: rows whose keys are already cached are written there. */
enum { HP_SPARE_PAGE = 0 };

HpCache *hp_cache_new(size_t n_pages);
void hp_cache_free(HpCache *cache);
/* Nothing may be pinned. */
void hp_cache_clear(HpCache *cache);
size_t hp_cache_n_unpinned(const HpCache *cache);

/* The most pages that adding n tokens to a path can pin. */
static inline size_t hp_cache_pages_for(size_t n_tokens)
{
    return n_tokens / HP_PAGE_TOKENS + 3;
}

/* Moves the path on by one token, if that is cached. */
bool hp_path_follow(HpCache *cache, HpPath *path, HpToken token);

/* Where a new token's keys and values must be written. */
typedef struct {
    int32_t slot;
    bool is_new_page; /* it must be zeroed */
    HpFork fork;      /* if n_slots > 0, the new page starts as a copy */
    HpPath source;    /* keeps the copied page pinned; the caller cuts it after the copy */
} HpPlace;

/* Moves the path on by a token that hp_path_follow didn't find. */
HpPlace hp_path_append(HpCache *cache, HpPath *path, HpToken token);
void hp_path_cut(HpCache *cache, HpPath *path, size_t length);
HpPath hp_path_copy(HpCache *cache, HpPath path);

static inline size_t hp_path_n_pages(HpPath path)
{
    return (path.length + HP_PAGE_TOKENS - 1) / HP_PAGE_TOKENS;
}

/* A number for the path's tokens, which no other sequence has had since the cache was cleared. It
 * may change once they have been evicted. The path is not empty. */
uint64_t hp_path_node(HpPath path);

/* Writes the numbers of its pages, from position 0. */
void hp_path_list_pages(const HpCache *cache, HpPath path, int32_t *pages);
