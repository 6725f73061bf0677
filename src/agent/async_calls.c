#include "agent/async_calls.h"

#include <pthread.h>

struct HpAsyncCalls {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    GQueue finished;
    size_t n_uncollected;
};

typedef struct {
    HpAsyncCalls *calls;
    void (*run)(void *data);
    void *data;
    pthread_t thread;
} Call;

HpAsyncCalls *hp_async_calls_new(void)
{
    HpAsyncCalls *calls = g_new(HpAsyncCalls, 1);
    *calls = (HpAsyncCalls){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, G_QUEUE_INIT, 0};
    return calls;
}

void hp_async_calls_free(HpAsyncCalls *calls)
{
    while (calls && calls->n_uncollected > 0)
        hp_async_calls_collect(calls, G_USEC_PER_SEC);
    g_free(calls);
}

static void *run_call(void *data)
{
    Call *call = data;
    HpAsyncCalls *calls = call->calls;
    call->run(call->data);
    pthread_mutex_lock(&calls->lock);
    g_queue_push_tail(&calls->finished, call);
    pthread_cond_signal(&calls->changed);
    pthread_mutex_unlock(&calls->lock);
    return NULL;
}

void hp_async_calls_start(HpAsyncCalls *calls, void (*run)(void *data), void *data)
{
    Call *call = g_new(Call, 1);
    *call = (Call){calls, run, .data = data};
    calls->n_uncollected++;
    if (pthread_create(&call->thread, NULL, run_call, call) != 0)
        g_error("cannot start a thread; lower live_episodes");
}

void *hp_async_calls_collect(HpAsyncCalls *calls, gint64 timeout_us)
{
    if (calls->n_uncollected == 0)
        return NULL;
    gint64 until_us = g_get_monotonic_time() + timeout_us;
    struct timespec until = {until_us / G_USEC_PER_SEC, until_us % G_USEC_PER_SEC * 1000};
    pthread_mutex_lock(&calls->lock);
    if (calls->finished.length == 0 && timeout_us > 0)
        pthread_cond_clockwait(&calls->changed, &calls->lock, CLOCK_MONOTONIC, &until);
    g_autofree Call *call = g_queue_pop_head(&calls->finished);
    pthread_mutex_unlock(&calls->lock);
    if (!call)
        return NULL;
    pthread_join(call->thread, NULL);
    calls->n_uncollected--;
    return call->data;
}
