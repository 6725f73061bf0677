#include "agent/errands.h"

#include <pthread.h>

struct HpErrands {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    GQueue finished;
    size_t n_uncollected;
};

typedef struct {
    HpErrands *errands;
    void (*run)(void *data);
    void *data;
    pthread_t thread;
} Errand;

HpErrands *hp_errands_new(void)
{
    HpErrands *errands = g_new(HpErrands, 1);
    *errands = (HpErrands){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, G_QUEUE_INIT, 0};
    return errands;
}

void hp_errands_free(HpErrands *errands)
{
    while (errands && errands->n_uncollected > 0)
        hp_errands_collect(errands, G_USEC_PER_SEC);
    g_free(errands);
}

static void *run_errand(void *data)
{
    Errand *errand = data;
    HpErrands *errands = errand->errands;
    errand->run(errand->data);
    pthread_mutex_lock(&errands->lock);
    g_queue_push_tail(&errands->finished, errand);
    pthread_cond_signal(&errands->changed);
    pthread_mutex_unlock(&errands->lock);
    return NULL;
}

void hp_errands_start(HpErrands *errands, void (*run)(void *data), void *data)
{
    Errand *errand = g_new(Errand, 1);
    *errand = (Errand){errands, run, .data = data};
    errands->n_uncollected++;
    if (pthread_create(&errand->thread, NULL, run_errand, errand) != 0)
        g_error("cannot start a thread; lower live_episodes");
}

void *hp_errands_collect(HpErrands *errands, gint64 timeout_us)
{
    if (errands->n_uncollected == 0)
        return NULL;
    gint64 until_us = g_get_monotonic_time() + timeout_us;
    struct timespec until = {until_us / G_USEC_PER_SEC, until_us % G_USEC_PER_SEC * 1000};
    pthread_mutex_lock(&errands->lock);
    if (errands->finished.length == 0 && timeout_us > 0)
        pthread_cond_clockwait(&errands->changed, &errands->lock, CLOCK_MONOTONIC, &until);
    g_autofree Errand *errand = g_queue_pop_head(&errands->finished);
    pthread_mutex_unlock(&errands->lock);
    if (!errand)
        return NULL;
    pthread_join(errand->thread, NULL);
    errands->n_uncollected--;
    return errand->data;
}
