/* The one thread that uses the engine. Generations from any thread join its running batch between
 * passes. The request that has the fewest there goes first, and among equals the earliest. */
#pragma once

#include "engine/engine.h"

typedef struct HpBatcher HpBatcher;

typedef struct {
    /* Its should_stop is required, and is also asked before the generation starts. */
    HpGeneration generation;
    /* Called on the batch's thread, like should_stop. The batch then forgets the item. */
    void (*finished)(void *data, HpStop stop);
    size_t *n_of_request; /* shared by a request's items, and 0 at first: those in the engine */
    size_t n_left, n_reserved; /* the batch's own */
} HpBatchItem;

/* The engine is lent, and no one else may use it meanwhile. NULL if there is no thread to be had.
 */
HpBatcher *hp_batcher_new(HpEngine *engine);
/* Waits until every item has finished. */
void hp_batcher_free(HpBatcher *batcher);

void hp_batcher_add(HpBatcher *batcher, HpBatchItem *item);
