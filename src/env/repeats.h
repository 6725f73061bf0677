/* Notices where the same task, seed and actions get different replies. Any thread may call these.
 */
#pragma once

#include "env/env.h"

typedef struct HpRepeats HpRepeats;

/* Without compares_text, only rewards and endings count. */
HpRepeats *hp_repeats_new(bool compares_text);
void hp_repeats_free(HpRepeats *repeats);

/* An episode so far. */
typedef struct {
    const char *task; /* lent for the life of the HpRepeats */
    uint64_t digest;  /* of the task, the seed, and each action and reply */
    unsigned turn;
} HpHistory;

HpHistory hp_history_start(const char *task, uint64_t seed);
/* Adds a reply to the history, and compares it with the last one at that place. `action` is NULL
 * for the reset. */
void hp_repeats_add(HpRepeats *repeats, HpHistory *history, const char *action, const HpStep *step);

/* As hp_env_divergence_dup. */
char *hp_repeats_describe_dup(HpRepeats *repeats);
