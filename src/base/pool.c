#include "base/pool.h"

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A thread spins through the gap between two operations. A longer wait means that the thread it
 * waits for has lost its core to another program, and by sleeping it offers its own. Yielding would
 * instead hand whole time slices to that program. */
enum { SPIN_US = 2000 };

typedef struct {
    HpPool *pool;
    size_t index;
    pthread_t thread;
} Worker;

/* What is left of one thread's share of a loop. Its owner takes from the front, and other threads
 * from the back. The padding gives each share a cache line of its own. */
typedef struct {
    uint32_t first, end;
} Tasks;
typedef struct {
    _Atomic Tasks left;
    char padding[120];
} Share;

typedef struct {
    atomic_size_t n_sleeping;
    pthread_cond_t wake;
} Waiters;

struct HpPool {
    /* The loop. It is read only by a thread that holds one of its tasks. */
    HpTask task;
    const void *data;
    Share *shares; /* the caller's, and then each worker's */
    atomic_size_t n_unclaimed, n_unfinished;

    atomic_bool closing;
    pthread_mutex_t lock;
    Waiters for_work, for_end;
    size_t n_workers;
    Worker workers[];
};

typedef bool (*Condition)(HpPool *pool);

static bool has_work(HpPool *pool)
{
    return atomic_load(&pool->n_unclaimed) || atomic_load(&pool->closing);
}

static bool is_done(HpPool *pool)
{
    return !atomic_load(&pool->n_unfinished);
}

static void wait_until(HpPool *pool, Waiters *waiters, Condition holds)
{
    for (gint64 end_us = g_get_monotonic_time() + SPIN_US; g_get_monotonic_time() < end_us;) {
        if (holds(pool))
            return;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&waiters->n_sleeping, 1);
    while (!holds(pool))
        pthread_cond_wait(&waiters->wake, &pool->lock);
    atomic_fetch_sub(&waiters->n_sleeping, 1);
    pthread_mutex_unlock(&pool->lock);
}

/* To be called once their condition holds. */
static void wake_all(HpPool *pool, Waiters *waiters)
{
    if (!atomic_load(&waiters->n_sleeping))
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&waiters->wake);
    pthread_mutex_unlock(&pool->lock);
}

/* For a thread that has claimed a task, so that some share has one for it. */
static size_t take_task(HpPool *pool, size_t thread)
{
    for (size_t owner = thread;; owner = (owner + 1) % (pool->n_workers + 1)) {
        Tasks left = atomic_load(&pool->shares[owner].left);
        while (left.first < left.end) {
            Tasks rest = {left.first + (owner == thread), left.end - (owner != thread)};
            if (atomic_compare_exchange_weak(&pool->shares[owner].left, &left, rest))
                return owner == thread ? left.first : rest.end;
        }
    }
}

static bool run_one(HpPool *pool, size_t thread)
{
    size_t left = atomic_load(&pool->n_unclaimed);
    while (left && !atomic_compare_exchange_weak(&pool->n_unclaimed, &left, left - 1))
        continue;
    if (!left)
        return false;
    pool->task(pool->data, take_task(pool, thread), thread);
    if (atomic_fetch_sub(&pool->n_unfinished, 1) == 1)
        wake_all(pool, &pool->for_end);
    return true;
}

static void *work(void *data)
{
    const Worker *worker = data;
    HpPool *pool = worker->pool;
    while (!atomic_load(&pool->closing))
        if (!run_one(pool, worker->index))
            wait_until(pool, &pool->for_work, has_work);
    return NULL;
}

HpPool *hp_pool_new(size_t n_threads)
{
    HpPool *pool = g_malloc0(sizeof *pool + n_threads * sizeof(Worker));
    pool->shares = g_new0(Share, n_threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->for_work.wake, NULL);
    pthread_cond_init(&pool->for_end.wake, NULL);
    for (; pool->n_workers + 1 < n_threads; pool->n_workers++) {
        Worker *worker = &pool->workers[pool->n_workers];
        *worker = (Worker){.pool = pool, .index = pool->n_workers + 1};
        if (pthread_create(&worker->thread, NULL, work, worker) != 0) {
            hp_pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void hp_pool_free(HpPool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->closing, true);
    wake_all(pool, &pool->for_work);
    for (size_t i = 0; i < pool->n_workers; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->for_work.wake);
    pthread_cond_destroy(&pool->for_end.wake);
    pthread_mutex_destroy(&pool->lock);
    g_free(pool->shares);
    g_free(pool);
}

void hp_pool_run(HpPool *pool, size_t n_tasks, HpTask task, const void *data)
{
    if (n_tasks == 1) {
        task(data, 0, 0);
        return;
    }
    pool->task = task;
    pool->data = data;
    g_assert(n_tasks <= UINT32_MAX);
    for (size_t i = 0, n_threads = pool->n_workers + 1; i < n_threads; i++) {
        Tasks share = {(uint32_t)(n_tasks * i / n_threads),
                       (uint32_t)(n_tasks * (i + 1) / n_threads)};
        atomic_store_explicit(&pool->shares[i].left, share, memory_order_relaxed);
    }
    atomic_store(&pool->n_unfinished, n_tasks);
    atomic_store(&pool->n_unclaimed, n_tasks);
    wake_all(pool, &pool->for_work);
    while (run_one(pool, 0))
        continue;
    wait_until(pool, &pool->for_end, is_done);
}
