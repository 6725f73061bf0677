/* Whether held-out tasks are also trained on, by their ids or by how they begin. */
#pragma once

#include "base/json.h"
#include "env/env.h"

/* Compares the train split with validation, test and `extra_split`, which may be NULL. It resets
 * tasks for about `seconds` at most, and takes no action. Sentences are added to the lists
 * "faults", "warnings" and "notes" of `report`, and "splits" is set to each split's "tasks" and how
 * many were "read", with a held-out one's "same_id" and "same_start". */
void hp_overlap_check(const HpEnv *env, const char *extra_split, double seconds, json_t *report);
