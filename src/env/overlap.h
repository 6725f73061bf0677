/* Whether held-out tasks are also trained on, by their ids or by how they begin. */
#pragma once

#include "base/json.h"
#include "env/env.h"

/* Compares the train split with validation, test and `extra_split`, which may be NULL. It resets
 * tasks for about `seconds` at most, and plays a few that begin alike. Sentences are added to the
 * lists "faults", "warnings" and "notes" of `report`, and "splits" is set to each split's "tasks"
 * and how many were "read", with a held-out one's "same_id" and "same_start". */
void hp_overlap_check(const HpEnv *env, const char *extra_split, double seconds, json_t *report);

/* The same for a run that is about to start: fails with HP_ERROR_INPUT if the splits overlap. It
 * reads a few thousand tasks at most, and none where the environment's tasks are distinct by
 * design. *warning, which the caller frees, is set to a sentence if a few tasks may overlap, or
 * else NULL. */
bool hp_overlap_refuse(const HpEnv *env, const char *extra_split, double seconds, char **warning,
                       GError **error);
