/* Activations that forward passes leave for the backward pass, which otherwise computes each token
 * a second time. A token is named by its node in the cache of pages. What is restored has the bits
 * that computing it again would give, so the size of this cache changes no result.
 *
 * It covers attention and MLP blocks before the last block that mixes tokens. The others' tapes
 * don't have a row for each token, or nobody has computed them yet. A GPU has no such cache. */
#pragma once

#include "engine/block/block.h"

/* How much of a token's activations is kept. The output of attention is about a tenth of them, and
 * in a long context it takes up to two thirds of the work, so it is kept for more tokens. */
typedef enum { HP_KEPT_ALL, HP_KEPT_ATTENDED, HP_KEPT_NOTHING } HpKept;

/* Rows of a pass that have consecutive rows in the cache, from first_slot on. */
typedef struct {
    HpKept kept;
    size_t first_row, n_rows, first_slot;
} HpKeptRows;

/* Sets the plan's kept_tokens and activation_floats, and returns the bytes that they take. */
double hp_activation_cache_plan(HpEngine *engine, double most_bytes);

/* Follows hp_memory_allocate. */
HpActivationCache *hp_activation_cache_new(const HpEngine *engine);
void hp_activation_cache_free(HpActivationCache *cache);
void hp_activation_cache_clear(HpActivationCache *cache);

bool hp_activation_cache_covers(const HpEngine *engine, const HpLoadedBlock *block);

/* Each returns a new array of HpKeptRows. The first finds room for the pass's new tokens. During a
 * backward pass, which takes the latest first, that may evict the oldest. */
GArray *hp_activation_cache_add(const HpPass *pass);
/* Lists all of the pass's rows in order, and frees their slots, whose contents last until the next
 * hp_activation_cache_add. */
GArray *hp_activation_cache_take(const HpPass *pass);

/* Each copies a covered block's tape and its output y, or the part of them that is kept. */
void hp_activations_save(const HpBlockRun *run, float *y, HpKeptRows rows);
void hp_activations_restore(const HpBlockRun *run, float *y, HpKeptRows rows);
