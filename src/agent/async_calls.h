/* Calls that wait on another process, each on a thread of its own. One thread starts them and
 * collects them. */
#pragma once

#include <glib.h>

typedef struct HpAsyncCalls HpAsyncCalls;

HpAsyncCalls *hp_async_calls_new(void);
/* Waits for those that are under way. */
void hp_async_calls_free(HpAsyncCalls *calls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpAsyncCalls, hp_async_calls_free)

void hp_async_calls_start(HpAsyncCalls *calls, void (*run)(void *data), void *data);
/* The data of one that has finished, or NULL if none does within the time. */
void *hp_async_calls_collect(HpAsyncCalls *calls, gint64 timeout_us);
