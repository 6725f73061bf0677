/* A range of the GPU's addresses that gets its memory only as it is needed, from the start on. So
 * the cache and the gradients of its keys take what the episodes use, and pointers to them hold. */
#pragma once

#include "kernels/cuda/driver.h"

#include <glib.h>

typedef struct {
    char *start;
    size_t size_bytes, most_bytes; /* with memory, and of addresses */
    GArray *parts;                 /* size_t: the size of each mapping, in order */
} HpGrowing;

/* All of these need the GPU's context. NULL if the driver has no such range to give. */
HpGrowing *hp_growing_new(size_t most_bytes);
/* No command may still be using it. */
void hp_growing_free(HpGrowing *growing);
/* Brings size_bytes to at least that. The new memory's content is undefined. */
void hp_growing_extend(HpGrowing *growing, size_t size_bytes);
/* What all of the process's ranges have yet to take. */
size_t hp_growing_promised_bytes(void);
