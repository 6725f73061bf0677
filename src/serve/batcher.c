#include "serve/batcher.h"

#include <pthread.h>

/* The engine sets cache aside for all of max_tokens, which clients rarely limit. So a reply is
 * written in slices, which changes no token. */
enum { SLICE_TOKENS = 128, MAX_SUBMITTED = 128 };

struct HpBatcher {
    HpEngine *engine;
    pthread_t thread;
    size_t n_submitted, n_reserved; /* items in the engine, and their tokens */

    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t has_news;
    GQueue waiting;
    bool is_closing;
};

static size_t slice_of(const HpBatchItem *item)
{
    return MIN(item->n_left, SLICE_TOKENS);
}

/* So that a request with many long choices doesn't keep the others out. */
static GList *find_next(const HpBatcher *batcher)
{
    GList *best = NULL;
    size_t fewest = SIZE_MAX;
    for (GList *link = batcher->waiting.head; link && fewest > 0; link = link->next) {
        size_t n_submitted = *((const HpBatchItem *)link->data)->n_of_request;
        best = n_submitted < fewest ? link : best;
        fewest = MIN(fewest, n_submitted);
    }
    return best;
}

/* The engine starts the latest in its queue first, so only what it has room for is handed over. */
static HpBatchItem *next_that_fits(HpBatcher *batcher)
{
    pthread_mutex_lock(&batcher->lock);
    while (batcher->n_submitted == 0 && batcher->waiting.length == 0 && !batcher->is_closing)
        pthread_cond_wait(&batcher->has_news, &batcher->lock);
    GList *link = batcher->n_submitted < MAX_SUBMITTED ? find_next(batcher) : NULL;
    HpBatchItem *item = link ? link->data : NULL;
    if (item)
        item->n_reserved =
            item->generation.n_prompt + item->generation.reply->ids->len + slice_of(item);
    bool fits =
        item && (batcher->n_submitted == 0 || batcher->n_reserved + item->n_reserved <=
                                                  hp_engine_info(batcher->engine).cache_tokens);
    if (fits)
        g_queue_delete_link(&batcher->waiting, link);
    pthread_mutex_unlock(&batcher->lock);
    return fits ? item : NULL;
}

static void submit(HpBatcher *batcher, HpBatchItem *item)
{
    HpGeneration *generation = &item->generation;
    if (generation->should_stop(generation->data, generation->reply)) {
        item->finished(generation->data, HP_STOP_CALLER);
        return;
    }
    generation->max_tokens = slice_of(item);
    item->n_left -= generation->max_tokens;
    batcher->n_submitted++;
    ++*item->n_of_request;
    batcher->n_reserved += item->n_reserved;
    hp_engine_submit(batcher->engine, generation);
}

static void collect(HpBatcher *batcher, HpBatchItem *item)
{
    batcher->n_submitted--;
    --*item->n_of_request;
    batcher->n_reserved -= item->n_reserved;
    if (item->generation.stop != HP_STOP_LENGTH || item->n_left == 0) {
        item->finished(item->generation.data, item->generation.stop);
        return;
    }
    pthread_mutex_lock(&batcher->lock);
    g_queue_push_head(&batcher->waiting, item);
    pthread_mutex_unlock(&batcher->lock);
}

static void *run(void *data)
{
    HpBatcher *batcher = data;
    for (;;) {
        for (HpBatchItem *item = NULL; (item = next_that_fits(batcher));)
            submit(batcher, item);
        if (batcher->n_submitted == 0)
            return NULL;
        HpGeneration *finished = hp_engine_advance(batcher->engine);
        if (finished)
            collect(batcher, (HpBatchItem *)finished);
    }
}

HpBatcher *hp_batcher_new(HpEngine *engine)
{
    HpBatcher *batcher = g_new(HpBatcher, 1);
    *batcher = (HpBatcher){engine, .lock = PTHREAD_MUTEX_INITIALIZER,
                           .has_news = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&batcher->thread, NULL, run, batcher) == 0)
        return batcher;
    g_free(batcher);
    return NULL;
}

void hp_batcher_free(HpBatcher *batcher)
{
    if (!batcher)
        return;
    pthread_mutex_lock(&batcher->lock);
    batcher->is_closing = true;
    pthread_cond_signal(&batcher->has_news);
    pthread_mutex_unlock(&batcher->lock);
    pthread_join(batcher->thread, NULL);
    g_free(batcher);
}

void hp_batcher_add(HpBatcher *batcher, HpBatchItem *item)
{
    item->n_left = item->generation.max_tokens;
    pthread_mutex_lock(&batcher->lock);
    g_queue_push_tail(&batcher->waiting, item);
    pthread_cond_signal(&batcher->has_news);
    pthread_mutex_unlock(&batcher->lock);
}
