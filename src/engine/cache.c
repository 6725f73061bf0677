#include "engine/cache.h"

#include <string.h>

struct HpCachePage {
    HpCachePage *parent; /* NULL at position 0 */
    HpCachePage *first_child, *next_sibling;
    HpToken tokens[HP_PAGE_TOKENS];
    uint64_t nodes[HP_PAGE_TOKENS];
    size_t n_filled, n_pins;
    GList link; /* in the cache's queue, while unpinned */
};

struct HpCache {
    HpCachePage *pages, *first_root;
    size_t n_pages, n_touched;
    uint64_t n_nodes;
    /* A page is unpinned before its parent, so the head of this queue has no children. */
    GQueue unpinned;
};

HpCache *hp_cache_new(size_t n_pages)
{
    HpCache *cache = g_new(HpCache, 1);
    *cache = (HpCache){.pages = g_new(HpCachePage, n_pages), .n_pages = n_pages, .n_touched = 1};
    return cache;
}

void hp_cache_free(HpCache *cache)
{
    if (!cache)
        return;
    g_free(cache->pages);
    g_free(cache);
}

void hp_cache_clear(HpCache *cache)
{
    g_assert(hp_cache_n_unpinned(cache) == cache->n_pages - 1);
    *cache = (HpCache){.pages = cache->pages, .n_pages = cache->n_pages, .n_touched = 1};
}

size_t hp_cache_n_unpinned(const HpCache *cache)
{
    return cache->n_pages - cache->n_touched + cache->unpinned.length;
}

static void pin(HpCache *cache, HpCachePage *page)
{
    for (; page && page->n_pins++ == 0; page = page->parent)
        g_queue_unlink(&cache->unpinned, &page->link);
}

static void unpin(HpCache *cache, HpCachePage *page)
{
    for (; page && --page->n_pins == 0; page = page->parent)
        g_queue_push_tail_link(&cache->unpinned, &page->link);
}

static void move_to(HpCache *cache, HpPath *path, HpCachePage *page, size_t length)
{
    pin(cache, page);
    unpin(cache, path->page);
    *path = (HpPath){page, length};
}

static HpCachePage **children_of(HpCache *cache, HpCachePage *parent)
{
    return parent ? &parent->first_child : &cache->first_root;
}

static HpCachePage *evict(HpCache *cache)
{
    g_assert(cache->unpinned.length > 0);
    HpCachePage *page = g_queue_pop_head_link(&cache->unpinned)->data;
    HpCachePage **link = children_of(cache, page->parent);
    while (*link != page)
        link = &(*link)->next_sibling;
    *link = page->next_sibling;
    return page;
}

/* An empty page, pinned once. */
static HpCachePage *take_page(HpCache *cache, HpCachePage *parent)
{
    HpCachePage *page =
        cache->n_touched < cache->n_pages ? &cache->pages[cache->n_touched++] : evict(cache);
    HpCachePage **siblings = children_of(cache, parent);
    *page =
        (HpCachePage){.parent = parent, .next_sibling = *siblings, .n_pins = 1, .link.data = page};
    *siblings = page;
    pin(cache, parent);
    return page;
}

/* The parent of the page that the path's next token belongs in. */
static HpCachePage *next_parent(HpPath path)
{
    return path.length % HP_PAGE_TOKENS ? path.page->parent : path.page;
}

bool hp_path_follow(HpCache *cache, HpPath *path, HpToken token)
{
    size_t slot = path->length % HP_PAGE_TOKENS;
    if (slot > 0 && slot < path->page->n_filled && path->page->tokens[slot] == token) {
        path->length++;
        return true;
    }
    for (HpCachePage *page = *children_of(cache, next_parent(*path)); page;
         page = page->next_sibling) {
        if (slot < page->n_filled && page->tokens[slot] == token &&
            (slot == 0 || memcmp(page->tokens, path->page->tokens, slot * sizeof token) == 0)) {
            move_to(cache, path, page, path->length + 1);
            return true;
        }
    }
    return false;
}

static int32_t number_of(const HpCache *cache, const HpCachePage *page)
{
    return (int32_t)(page - cache->pages);
}

HpPlace hp_path_append(HpCache *cache, HpPath *path, HpToken token)
{
    size_t slot = path->length % HP_PAGE_TOKENS;
    HpPlace place = {.is_new_page = slot == 0 || slot < path->page->n_filled};
    if (place.is_new_page) {
        HpCachePage *page = take_page(cache, next_parent(*path));
        if (slot > 0) {
            memcpy(page->tokens, path->page->tokens, slot * sizeof token);
            memcpy(page->nodes, path->page->nodes, slot * sizeof *page->nodes);
            place.fork =
                (HpFork){number_of(cache, page), number_of(cache, path->page), (int32_t)slot};
            place.source = hp_path_copy(cache, *path);
        }
        unpin(cache, path->page);
        path->page = page;
    }
    path->page->tokens[slot] = token;
    path->page->nodes[slot] = cache->n_nodes++;
    path->page->n_filled = slot + 1;
    path->length++;
    place.slot = number_of(cache, path->page) * HP_PAGE_TOKENS + (int32_t)slot;
    return place;
}

void hp_path_cut(HpCache *cache, HpPath *path, size_t length)
{
    if (length >= path->length)
        return;
    HpCachePage *page = path->page;
    for (size_t n = hp_path_n_pages(*path); n > hp_path_n_pages((HpPath){NULL, length}); n--)
        page = page->parent;
    move_to(cache, path, page, length);
}

HpPath hp_path_copy(HpCache *cache, HpPath path)
{
    pin(cache, path.page);
    return path;
}

uint64_t hp_path_node(HpPath path)
{
    return path.page->nodes[(path.length - 1) % HP_PAGE_TOKENS];
}

void hp_path_list_pages(const HpCache *cache, HpPath path, int32_t *pages)
{
    size_t n = hp_path_n_pages(path);
    for (const HpCachePage *page = path.page; page; page = page->parent)
        pages[--n] = number_of(cache, page);
}
