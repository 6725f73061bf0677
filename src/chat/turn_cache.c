#include "chat/turn_cache.h"

#include <pthread.h>
#include <string.h>

/* A full cache is emptied. A step's episodes take far less. */
enum { MAX_BYTES = 32 << 20, ENTRY_BYTES = 160 };

/* A key. Those in the table own one block, which holds the bytes and then the marks. */
typedef struct {
    const char *bytes, *is_trusted;
    size_t size;
    bool is_first; /* some tokenizers treat the start of a text differently */
} Turn;

struct HpTurnCache {
    const HpTokenizer *tokenizer;
    char *end_of_turn;
    pthread_mutex_t lock; /* of the two below */
    GHashTable *ids;      /* Turn -> GArray */
    size_t size_bytes;
};

static guint turn_hash(gconstpointer data)
{
    const Turn *turn = data;
    uint64_t hash = turn->size;
    for (size_t at = 0; at < turn->size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, turn->bytes + at, MIN(sizeof word, turn->size - at));
        hash = (hash ^ word) * 0x9E3779B97F4A7C15;
        hash ^= hash >> 32;
    }
    return (guint)hash;
}

static gboolean turn_equal(gconstpointer a, gconstpointer b)
{
    const Turn *one = a, *other = b;
    return one->size == other->size && one->is_first == other->is_first &&
           memcmp(one->bytes, other->bytes, one->size) == 0 &&
           memcmp(one->is_trusted, other->is_trusted, one->size) == 0;
}

static Turn *turn_dup(Turn turn)
{
    Turn *copy = g_malloc(sizeof turn + 2 * turn.size);
    char *block = (char *)(copy + 1);
    *copy = (Turn){memcpy(block, turn.bytes, turn.size),
                   memcpy(block + turn.size, turn.is_trusted, turn.size), turn.size, turn.is_first};
    return copy;
}

HpTurnCache *hp_turn_cache_new(const HpTokenizer *tokenizer, const char *end_of_turn)
{
    HpTurnCache *cache = g_new(HpTurnCache, 1);
    *cache = (HpTurnCache){
        tokenizer, g_strdup(end_of_turn), PTHREAD_MUTEX_INITIALIZER,
        .ids = g_hash_table_new_full(turn_hash, turn_equal, g_free, (GDestroyNotify)g_array_unref)};
    return cache;
}

void hp_turn_cache_free(HpTurnCache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->ids);
    g_free(cache->end_of_turn);
    g_free(cache);
}

static bool recall(HpTurnCache *cache, Turn turn, GArray *ids)
{
    pthread_mutex_lock(&cache->lock);
    const GArray *kept = g_hash_table_lookup(cache->ids, &turn);
    if (kept)
        g_array_append_vals(ids, kept->data, kept->len);
    pthread_mutex_unlock(&cache->lock);
    return kept;
}

static void remember(HpTurnCache *cache, Turn turn, const int32_t *ids, guint n_ids)
{
    GArray *kept = g_array_sized_new(FALSE, FALSE, sizeof *ids, n_ids);
    g_array_append_vals(kept, ids, n_ids);
    pthread_mutex_lock(&cache->lock);
    if (cache->size_bytes > MAX_BYTES) {
        g_hash_table_remove_all(cache->ids);
        cache->size_bytes = 0;
    }
    cache->size_bytes += ENTRY_BYTES + 2 * turn.size + n_ids * sizeof *ids;
    g_hash_table_insert(cache->ids, turn_dup(turn), kept);
    pthread_mutex_unlock(&cache->lock);
}

void hp_turn_cache_encode(HpTurnCache *cache, const HpMixedText *text, GArray *ids)
{
    for (size_t start = 0, end = 0; start < text->bytes->len; start = end) {
        gssize found = hp_mixed_text_find_trusted(text, start, cache->end_of_turn);
        end = found < 0 ? text->bytes->len : (size_t)found + strlen(cache->end_of_turn);
        Turn turn = {text->bytes->str + start, text->is_trusted->str + start, end - start,
                     start == 0};
        if (recall(cache, turn, ids))
            continue;
        g_auto(HpMixedText) part = hp_mixed_text_slice(text, start, end);
        guint n_before = ids->len;
        (turn.is_first ? hp_tokenizer_encode_whole : hp_tokenizer_encode_mixed)(cache->tokenizer,
                                                                                &part, ids);
        if (ids->len > n_before)
            remember(cache, turn, &g_array_index(ids, int32_t, n_before), ids->len - n_before);
    }
}
