/* While the reply is the start of some earlier ones, each token's probability is multiplied by the
 * chance that the reply would still leave them after it (Shi et al., arXiv 2002.09067). A token
 * that only spells their text in another way is never drawn. */
#include "agent/novel_sampler.h"

#include <math.h>
#include <string.h>

/* A reply is taken to be sure to leave the earlier ones within this many tokens. */
enum { LOOKAHEAD = 256 };
/* An earlier reply may have been drawn at a lower temperature, and so seem surer than it is. */
#define LEAST_DOUBT 1e-3

typedef struct {
    HpSampler sampler;
    const HpSortedVocab *vocab;
    GPtrArray *earlier;
    const HpReply *reply;
    double temperature;
} Novel;

static HpToken id_at(const HpReply *reply, size_t index)
{
    return g_array_index(reply->ids, HpToken, index);
}

/* A new array of those replies that have this token at that index. */
static GPtrArray *through_new(const GPtrArray *replies, size_t index, HpToken id)
{
    GPtrArray *through = g_ptr_array_new();
    for (size_t i = 0; i < replies->len; i++) {
        HpReply *reply = replies->pdata[i];
        if (index < reply->ids->len && id_at(reply, index) == id)
            g_ptr_array_add(through, reply);
    }
    return through;
}

/* Whether the reply's text, from that index on, starts with the token's. */
static bool spells(const HpSortedVocab *vocab, const HpReply *reply, size_t index, HpToken id)
{
    if (index < reply->ids->len && id_at(reply, index) == id)
        return true;
    const char *left = vocab->bytes[id];
    for (; left && *left && index < reply->ids->len; index++) {
        const char *own = vocab->bytes[id_at(reply, index)];
        size_t n = own ? MIN(strlen(own), strlen(left)) : 0;
        if (!own || memcmp(own, left, n) != 0)
            return false;
        left += n;
    }
    return left && !*left;
}

static bool leaves(const HpSortedVocab *vocab, const GPtrArray *replies, size_t index, HpToken id)
{
    for (size_t i = 0; i < replies->len; i++)
        if (spells(vocab, replies->pdata[i], index, id))
            return false;
    return true;
}

/* The replies agree before the index, so they have one mask there. */
static bool can_leave(const HpSortedVocab *vocab, const GPtrArray *replies, size_t index)
{
    HpMasks masks = hp_reply_masks(replies->pdata[0]);
    for (size_t i = masks.starts[index]; i < masks.starts[index + 1]; i++)
        if (leaves(vocab, replies, index, masks.ids[i]))
            return true;
    return masks.starts[index] == masks.starts[index + 1];
}

/* The chance that a reply that agrees with these before the index goes on to leave them. */
static double chance_to_leave(const HpSortedVocab *vocab, const GPtrArray *replies, size_t index,
                              size_t n_ahead)
{
    if (replies->len == 0 || index >= ((const HpReply *)replies->pdata[0])->ids->len)
        return 0;
    if (n_ahead == 0)
        return 1;
    double staying = 0, later = 0;
    for (size_t i = 0; i < replies->len; i++) {
        const HpReply *reply = replies->pdata[i];
        if (index >= reply->ids->len)
            continue;
        g_autoptr(GPtrArray) through = through_new(replies, index, id_at(reply, index));
        if (through->pdata[0] != reply)
            continue;
        double probability = expf(g_array_index(reply->logp, float, index));
        staying += probability;
        later += probability * chance_to_leave(vocab, through, index + 1, n_ahead - 1);
    }
    return later + (can_leave(vocab, replies, index) ? fmax(1 - staying, LEAST_DOUBT) : 0);
}

/* A new array of the earlier replies that start as the reply does. */
static GPtrArray *followed_new(const Novel *novel)
{
    const GArray *ids = novel->reply->ids;
    GPtrArray *followed = g_ptr_array_new();
    for (size_t i = 0; i < novel->earlier->len; i++) {
        HpReply *other = novel->earlier->pdata[i];
        if (other->ids->len > ids->len &&
            (ids->len == 0 || memcmp(other->ids->data, ids->data, ids->len * sizeof(HpToken)) == 0))
            g_ptr_array_add(followed, other);
    }
    return followed;
}

static double factor_of(const Novel *novel, const GPtrArray *followed, HpToken id)
{
    size_t index = novel->reply->ids->len;
    if (leaves(novel->vocab, followed, index, id))
        return 1;
    g_autoptr(GPtrArray) through = through_new(followed, index, id);
    return chance_to_leave(novel->vocab, through, index + 1, LOOKAHEAD);
}

/* n if all of the weights are 0. */
static size_t draw_by_weight(const double *weights, size_t n, double uniform)
{
    double left = 0;
    for (size_t i = 0; i < n; i++)
        left += weights[i];
    left *= uniform;
    size_t drawn = n;
    for (size_t i = 0; i < n && left >= 0; i++) {
        drawn = weights[i] > 0 ? i : drawn;
        left -= weights[i];
    }
    return drawn;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is HpSampler's */
static size_t draw(HpSampler *sampler, float *logits, const HpToken *allowed, size_t n,
                   double uniform, G_GNUC_UNUSED float *logp)
{
    const Novel *novel = (const Novel *)sampler;
    g_autoptr(GPtrArray) followed = followed_new(novel);
    size_t likeliest = 0;
    for (size_t i = 0; i < n; i++)
        likeliest = logits[i] > logits[likeliest] ? i : likeliest;
    g_autofree double *weights = g_new(double, n);
    for (size_t i = 0; i < n; i++)
        weights[i] = exp((logits[i] - logits[likeliest]) / novel->temperature);
    for (size_t i = 0; i < n && followed->len > 0; i++)
        weights[i] *= factor_of(novel, followed, allowed ? allowed[i] : (HpToken)i);
    size_t drawn = draw_by_weight(weights, n, uniform);
    return drawn < n ? drawn : likeliest;
}

HpSampler *hp_novel_sampler_new(const HpSortedVocab *vocab, GPtrArray *earlier,
                                const HpReply *reply, double temperature)
{
    Novel *novel = g_new(Novel, 1);
    *novel =
        (Novel){{draw, .leaves_logp = true}, vocab, g_ptr_array_ref(earlier), reply, temperature};
    return &novel->sampler;
}

void hp_novel_sampler_free(HpSampler *sampler)
{
    if (sampler)
        g_ptr_array_unref(((Novel *)sampler)->earlier);
    g_free(sampler);
}
