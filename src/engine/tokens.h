/* Replies, the masks that they were sampled under, and the tries that masks come from. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef int32_t HpToken;

/* Token i was chosen among ids[starts[i]] .. ids[starts[i + 1] - 1]. An empty list stands for the
 * whole vocabulary, and a list of one forces the token. */
typedef struct {
    const uint32_t *starts;
    const HpToken *ids;
} HpMasks;

/* Sampled tokens with all that is needed to score them again under the same distribution. */
typedef struct {
    GArray *ids;         /* HpToken */
    GArray *logp;        /* float, one for each id */
    GArray *mask_starts; /* uint32_t, one more than there are ids */
    GArray *mask_ids;    /* HpToken */
    GArray *filler;      /* int32_t, the indices that hp_reply_mark_filler noted */
} HpReply;

HpReply *hp_reply_new(void);
HpReply *hp_reply_dup(const HpReply *reply);
void hp_reply_free(HpReply *reply);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpReply, hp_reply_free)
void hp_reply_add(HpReply *reply, HpToken id, float logp, const HpToken *allowed, size_t n_allowed);
/* Appends tokens that were given, not chosen: their log-prob is 0. */
void hp_reply_force(HpReply *reply, const HpToken *ids, size_t n_ids);
/* Notes that the forced tokens from `first` on are filler, which no loss may teach: they end a text
 * that reached its length limit, or stand in for a thought. */
void hp_reply_mark_filler(HpReply *reply, size_t first);
bool hp_reply_is_filler(const HpReply *reply, size_t index);
/* A copy without masks or log-probs. It forces the tokens that `is_skipped` picks, so that the
 * engine neither scores nor trains them. */
HpReply *hp_reply_unmask_new(const HpReply *reply, bool (*is_skipped)(const HpReply *, size_t));
/* Keeps only its first tokens, which must include any filler. */
void hp_reply_shorten(HpReply *reply, size_t n_ids);
/* Lent until the reply changes. */
HpMasks hp_reply_masks(const HpReply *reply);
/* Whether the policy had a choice at that token. Forced tokens are neither trained nor counted. */
bool hp_reply_chose(const HpReply *reply, size_t index);
/* The probability of a whole reply, from the log-probs of its tokens. */
double hp_reply_prob(const HpReply *reply, const float *logp);

/* A set of token sequences. Decoding ends at a leaf, so none may be a prefix of another: give
 * each a terminator. The order in which they are added makes no difference. */
typedef struct HpTrie HpTrie;

HpTrie *hp_trie_new(void);
void hp_trie_free(HpTrie *trie);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTrie, hp_trie_free)
void hp_trie_add(HpTrie *trie, const HpToken *ids, size_t n_ids);
/* The ids that may come first, ascending; none at a leaf. */
const HpToken *hp_trie_next(const HpTrie *trie, size_t *n_next);
/* What may follow `id`, or NULL if it may not come first. */
const HpTrie *hp_trie_child(const HpTrie *trie, HpToken id);
