/* A record of an environment's tasks, by which a run notices that they have changed. Training draws
 * tasks by their place in a list, and results pair up only on the same tasks. */
#pragma once

#include "base/json.h"
#include "env/env.h"

/* For each split, the number of its "tasks" and a "digest" of their ids. */
json_t *hp_task_lists_new(const HpEnv *env);

/* How the first split that differs from the record does so, as in "the train split had 8 tasks, and
 * now has 9". NULL if none differs, or if there is no record or no environment. */
char *hp_task_lists_change_dup(const json_t *record, const HpEnv *env);
