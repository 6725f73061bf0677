#include "serve/sampler.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    HpSampler sampler;
    HpSampling settings;
    size_t n_top;
    const HpReply *reply;
    /* id -> how often the reply has it. For a repetition penalty, the prompt's are there with 0. */
    GHashTable *counts;
    size_t n_counted; /* tokens of the reply */
    GArray *top;      /* HpLikelyToken */
} Sampler;

static bool has_penalty(const HpSampling *settings)
{
    return settings->presence_penalty != 0 || settings->frequency_penalty != 0 ||
           settings->repetition_penalty != 1;
}

/* Temperature 0 takes the likeliest token, which no cut removes. */
static bool cuts_tail(const HpSampling *settings)
{
    return settings->temperature > 0 &&
           (settings->top_k > 0 || settings->top_p < 1 || settings->min_p > 0);
}

bool hp_sampling_needs_sampler(const HpSampling *sampling, size_t n_top)
{
    return n_top > 0 || has_penalty(sampling) || cuts_tail(sampling);
}

/* ---- Penalties ---- */

static void count_new_tokens(Sampler *sampler)
{
    for (; sampler->n_counted < sampler->reply->ids->len; sampler->n_counted++) {
        void *id = GINT_TO_POINTER(g_array_index(sampler->reply->ids, HpToken, sampler->n_counted));
        int count = GPOINTER_TO_INT(g_hash_table_lookup(sampler->counts, id));
        g_hash_table_insert(sampler->counts, id, GINT_TO_POINTER(count + 1));
    }
}

static int compare_ids(const void *a, const void *b)
{
    return *(const HpToken *)a - *(const HpToken *)b;
}

/* NULL if the token is not allowed. */
static float *find_logit(float *logits, const HpToken *allowed, size_t n, HpToken id)
{
    if (!allowed)
        return (size_t)id < n ? &logits[id] : NULL;
    const HpToken *found = bsearch(&id, allowed, n, sizeof id, compare_ids);
    return found ? &logits[found - allowed] : NULL;
}

static void penalise(Sampler *sampler, float *logits, const HpToken *allowed, size_t n)
{
    const HpSampling *settings = &sampler->settings;
    count_new_tokens(sampler);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, sampler->counts);
    for (void *id = NULL, *value = NULL; g_hash_table_iter_next(&iterator, &id, &value);) {
        float *logit = find_logit(logits, allowed, n, GPOINTER_TO_INT(id));
        if (!logit)
            continue;
        int count = GPOINTER_TO_INT(value);
        double scaled = *logit < 0 ? *logit * settings->repetition_penalty
                                   : *logit / settings->repetition_penalty;
        *logit = (float)(scaled - count * settings->frequency_penalty -
                         (count > 0) * settings->presence_penalty);
    }
}

/* ---- Ranking ---- */

typedef struct {
    float logit;
    uint32_t index;
} Candidate;

/* Only the first few of a vocabulary's ranks are ever needed, so they are sorted on demand, by
 * heapsort: the first n_unranked candidates are a heap, and the ranks grow down from the end. */
typedef struct {
    Candidate *candidates;
    size_t n, n_unranked;
} Ranking;

static bool ranks_before(Candidate a, Candidate b)
{
    return a.logit > b.logit || (a.logit == b.logit && a.index < b.index);
}

static void sift_down(Candidate *heap, size_t n, size_t at)
{
    Candidate sinking = heap[at];
    for (size_t child = 2 * at + 1; child < n; at = child, child = 2 * at + 1) {
        child += child + 1 < n && ranks_before(heap[child + 1], heap[child]);
        if (!ranks_before(heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static Ranking ranking_new(const float *logits, size_t n)
{
    Ranking ranking = {g_new(Candidate, n), n, n};
    for (size_t i = 0; i < n; i++)
        ranking.candidates[i] = (Candidate){logits[i], (uint32_t)i};
    for (size_t i = n / 2; i-- > 0;)
        sift_down(ranking.candidates, n, i);
    return ranking;
}

/* The likeliest has rank 0. */
static Candidate at_rank(Ranking *ranking, size_t rank)
{
    Candidate *heap = ranking->candidates;
    while (ranking->n - ranking->n_unranked <= rank) {
        Candidate best = heap[0];
        heap[0] = heap[--ranking->n_unranked];
        sift_down(heap, ranking->n_unranked, 0);
        heap[ranking->n_unranked] = best;
    }
    return heap[ranking->n - 1 - rank];
}

/* ---- Drawing ---- */

typedef struct {
    size_t likeliest;
    float top, inverse_temperature;
    double total; /* of all masses */
} Softmax;

/* The probability, before it is divided by a total. The likeliest token has 1. */
static double mass_of(const Softmax *softmax, float logit)
{
    return expf((logit - softmax->top) * softmax->inverse_temperature);
}

static float logp_of(const Softmax *softmax, float logit)
{
    return (float)((logit - softmax->top) * softmax->inverse_temperature - log(softmax->total));
}

static Softmax softmax_of(const float *logits, size_t n, double temperature)
{
    Softmax softmax = {.top = logits[0],
                       .inverse_temperature = temperature > 0 ? 1 / (float)temperature : 1};
    for (size_t i = 1; i < n; i++) {
        if (logits[i] > softmax.top) {
            softmax.top = logits[i];
            softmax.likeliest = i;
        }
    }
    for (size_t i = 0; i < n; i++)
        softmax.total += mass_of(&softmax, logits[i]);
    return softmax;
}

/* In the order of the ids, as the engine does, so that a seed gives the same tokens. */
static size_t draw_among_all(const Softmax *softmax, const float *logits, size_t n, double uniform)
{
    double left = uniform * softmax->total;
    for (size_t i = 0; i < n; i++) {
        left -= mass_of(softmax, logits[i]);
        if (left < 0)
            return i;
    }
    return softmax->likeliest;
}

/* Tokens that tie with the k-th are kept too. */
static size_t count_top_k(const Softmax *softmax, Ranking *ranking, size_t k, double *total)
{
    float least = at_rank(ranking, k - 1).logit;
    size_t n_kept = 0;
    for (*total = 0; n_kept < ranking->n && at_rank(ranking, n_kept).logit >= least; n_kept++)
        *total += mass_of(softmax, at_rank(ranking, n_kept).logit);
    return n_kept;
}

static size_t draw_after_cuts(const HpSampling *settings, const Softmax *softmax, Ranking *ranking,
                              double uniform)
{
    size_t n_most = ranking->n;
    double total = softmax->total;
    if (settings->top_k > 0 && settings->top_k < ranking->n)
        n_most = count_top_k(softmax, ranking, settings->top_k, &total);

    size_t n_kept = 1;
    double kept_mass = 1;
    for (; n_kept < n_most && kept_mass < settings->top_p * total; n_kept++) {
        double mass = mass_of(softmax, at_rank(ranking, n_kept).logit);
        if (mass < settings->min_p)
            break;
        kept_mass += mass;
    }

    double left = uniform * kept_mass;
    for (size_t rank = 0; rank < n_kept; rank++) {
        left -= mass_of(softmax, at_rank(ranking, rank).logit);
        if (left < 0)
            return at_rank(ranking, rank).index;
    }
    return softmax->likeliest;
}

static size_t draw(HpSampler *base, float *logits, const HpToken *allowed, size_t n, double uniform,
                   float *logp)
{
    Sampler *sampler = (Sampler *)base;
    const HpSampling *settings = &sampler->settings;
    if (has_penalty(settings))
        penalise(sampler, logits, allowed, n);
    Softmax softmax = softmax_of(logits, n, settings->temperature);
    Ranking ranking = ranking_new(logits, cuts_tail(settings) || sampler->n_top > 0 ? n : 0);

    g_array_set_size(sampler->top, 0);
    for (size_t rank = 0; rank < MIN(sampler->n_top, n); rank++) {
        Candidate candidate = at_rank(&ranking, rank);
        HpLikelyToken token = {allowed ? allowed[candidate.index] : (HpToken)candidate.index,
                               logp_of(&softmax, candidate.logit)};
        g_array_append_val(sampler->top, token);
    }

    size_t index = softmax.likeliest;
    if (cuts_tail(settings))
        index = draw_after_cuts(settings, &softmax, &ranking, uniform);
    else if (settings->temperature > 0)
        index = draw_among_all(&softmax, logits, n, uniform);
    g_free(ranking.candidates);
    *logp = logp_of(&softmax, logits[index]);
    return index;
}

HpSampler *hp_sampler_new(const HpSampling *sampling, size_t n_top, const GArray *prompt,
                          const HpReply *reply)
{
    Sampler *sampler = g_new(Sampler, 1);
    *sampler = (Sampler){.sampler = {draw},
                         .settings = *sampling,
                         .n_top = n_top,
                         .reply = reply,
                         .counts = g_hash_table_new(NULL, NULL),
                         .top = g_array_new(FALSE, FALSE, sizeof(HpLikelyToken))};
    for (guint i = 0; sampling->repetition_penalty != 1 && i < prompt->len; i++)
        g_hash_table_insert(sampler->counts, GINT_TO_POINTER(g_array_index(prompt, HpToken, i)),
                            GINT_TO_POINTER(0));
    return &sampler->sampler;
}

void hp_sampler_free(HpSampler *sampler)
{
    Sampler *own = (Sampler *)sampler;
    if (!own)
        return;
    g_hash_table_unref(own->counts);
    g_array_unref(own->top);
    g_free(own);
}

const HpLikelyToken *hp_sampler_get_top(const HpSampler *sampler, size_t *n_top)
{
    const Sampler *own = (const Sampler *)sampler;
    *n_top = own->top->len;
    return (const HpLikelyToken *)own->top->data;
}
