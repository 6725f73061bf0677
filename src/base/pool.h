/* A thread pool for short parallel loops. Workers spin between loops and sleep only when none has
 * come for a while. The caller works too, and never waits for a worker that has taken no task, so
 * sharing the cores with another program slows a loop down without stalling it.
 *
 * Each thread starts on the same share of every loop, and only then helps with the others'. So what
 * one loop wrote is still in the right core's cache for the next. */
#pragma once

#include <stddef.h>

typedef struct HpPool HpPool;

/* `thread` is below the pool's size, and no two tasks that run at once have the same. */
typedef void (*HpTask)(const void *data, size_t task, size_t thread);

/* n_threads counts the caller. NULL if the threads can't be started. */
HpPool *hp_pool_new(size_t n_threads);
void hp_pool_free(HpPool *pool);
/* Runs tasks 0 to n_tasks - 1, and returns when all are done. One caller at a time. */
void hp_pool_run(HpPool *pool, size_t n_tasks, HpTask task, const void *data);
