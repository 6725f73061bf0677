#include "engine/tokens.h"

#include <math.h>

HpReply *hp_reply_new(void)
{
    HpReply *reply = g_new(HpReply, 1);
    *reply = (HpReply){.ids = g_array_new(FALSE, FALSE, sizeof(HpToken)),
                       .logp = g_array_new(FALSE, FALSE, sizeof(float)),
                       .mask_starts = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
                       .mask_ids = g_array_new(FALSE, FALSE, sizeof(HpToken)),
                       .filler = g_array_new(FALSE, FALSE, sizeof(int32_t))};
    g_array_set_size(reply->mask_starts, 1);
    return reply;
}

HpReply *hp_reply_dup(const HpReply *reply)
{
    HpReply *copy = hp_reply_new();
    g_array_append_vals(copy->ids, reply->ids->data, reply->ids->len);
    g_array_append_vals(copy->logp, reply->logp->data, reply->logp->len);
    g_array_append_vals(copy->mask_starts, hp_reply_masks(reply).starts + 1, reply->ids->len);
    g_array_append_vals(copy->mask_ids, reply->mask_ids->data, reply->mask_ids->len);
    g_array_append_vals(copy->filler, reply->filler->data, reply->filler->len);
    return copy;
}

void hp_reply_free(HpReply *reply)
{
    if (!reply)
        return;
    g_array_unref(reply->ids);
    g_array_unref(reply->logp);
    g_array_unref(reply->mask_starts);
    g_array_unref(reply->mask_ids);
    g_array_unref(reply->filler);
    g_free(reply);
}

void hp_reply_add(HpReply *reply, HpToken id, float logp, const HpToken *allowed, size_t n_allowed)
{
    g_array_append_val(reply->ids, id);
    g_array_append_val(reply->logp, logp);
    g_array_append_vals(reply->mask_ids, allowed, n_allowed);
    uint32_t end = reply->mask_ids->len;
    g_array_append_val(reply->mask_starts, end);
}

void hp_reply_force(HpReply *reply, const HpToken *ids, size_t n_ids)
{
    for (size_t i = 0; i < n_ids; i++)
        hp_reply_add(reply, ids[i], 0, ids + i, 1);
}

void hp_reply_mark_filler(HpReply *reply, size_t first)
{
    for (int32_t index = (int32_t)first; index < (int32_t)reply->ids->len; index++)
        g_array_append_val(reply->filler, index);
}

bool hp_reply_is_filler(const HpReply *reply, size_t index)
{
    for (size_t i = 0; i < reply->filler->len; i++)
        if ((size_t)g_array_index(reply->filler, int32_t, i) == index)
            return true;
    return false;
}

HpReply *hp_reply_unmask_new(const HpReply *reply, bool (*is_skipped)(const HpReply *, size_t))
{
    HpReply *copy = hp_reply_new();
    for (size_t i = 0; i < reply->ids->len; i++) {
        const HpToken *id = &g_array_index(reply->ids, HpToken, i);
        hp_reply_add(copy, *id, 0, id, is_skipped(reply, i) ? 1 : 0);
    }
    g_array_append_vals(copy->filler, reply->filler->data, reply->filler->len);
    return copy;
}

void hp_reply_shorten(HpReply *reply, size_t n_ids)
{
    g_array_set_size(reply->mask_ids, g_array_index(reply->mask_starts, uint32_t, n_ids));
    g_array_set_size(reply->ids, (guint)n_ids);
    g_array_set_size(reply->logp, (guint)n_ids);
    g_array_set_size(reply->mask_starts, (guint)n_ids + 1);
}

HpMasks hp_reply_masks(const HpReply *reply)
{
    return (HpMasks){(const uint32_t *)reply->mask_starts->data,
                     (const HpToken *)reply->mask_ids->data};
}

bool hp_reply_chose(const HpReply *reply, size_t index)
{
    const uint32_t *starts = hp_reply_masks(reply).starts;
    return starts[index + 1] - starts[index] != 1;
}

double hp_reply_prob(const HpReply *reply, const float *logp)
{
    double sum = 0;
    for (size_t i = 0; i < reply->ids->len; i++)
        sum += logp[i];
    return exp(sum);
}

struct HpTrie {
    GArray *next;        /* HpToken, ascending */
    GPtrArray *children; /* one for each of them */
};

HpTrie *hp_trie_new(void)
{
    HpTrie *trie = g_new(HpTrie, 1);
    *trie = (HpTrie){g_array_new(FALSE, FALSE, sizeof(HpToken)), g_ptr_array_new()};
    return trie;
}

/* Not recursive: a trie is as deep as its longest action. */
void hp_trie_free(HpTrie *trie)
{
    if (!trie)
        return;
    g_autoptr(GPtrArray) left = g_ptr_array_new();
    g_ptr_array_add(left, trie);
    while (left->len) {
        HpTrie *node = g_ptr_array_steal_index(left, left->len - 1);
        g_ptr_array_extend_and_steal(left, node->children);
        g_array_unref(node->next);
        g_free(node);
    }
}

/* The place where `id` is, or would go. */
static guint place_of(const HpTrie *trie, HpToken id)
{
    guint low = 0, high = trie->next->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (g_array_index(trie->next, HpToken, middle) < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void hp_trie_add(HpTrie *trie, const HpToken *ids, size_t n_ids)
{
    for (size_t i = 0; i < n_ids; i++) {
        guint place = place_of(trie, ids[i]);
        if (!hp_trie_child(trie, ids[i])) {
            g_array_insert_vals(trie->next, place, ids + i, 1);
            g_ptr_array_insert(trie->children, (gint)place, hp_trie_new());
        }
        trie = trie->children->pdata[place];
    }
}

const HpToken *hp_trie_next(const HpTrie *trie, size_t *n_next)
{
    *n_next = trie->next->len;
    return (const HpToken *)trie->next->data;
}

const HpTrie *hp_trie_child(const HpTrie *trie, HpToken id)
{
    guint place = place_of(trie, id);
    bool found = place < trie->next->len && g_array_index(trie->next, HpToken, place) == id;
    return found ? trie->children->pdata[place] : NULL;
}
