/* Calls that wait on another process, each on a thread of its own. One thread starts them and
 * collects them. */
#pragma once

#include <glib.h>

typedef struct HpErrands HpErrands;

HpErrands *hp_errands_new(void);
/* Waits for those that are under way. */
void hp_errands_free(HpErrands *errands);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpErrands, hp_errands_free)

void hp_errands_start(HpErrands *errands, void (*run)(void *data), void *data);
/* The data of one that has finished, or NULL if none does within the time. */
void *hp_errands_collect(HpErrands *errands, gint64 timeout_us);
