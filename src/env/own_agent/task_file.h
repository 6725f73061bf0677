/* The user's file of tasks: a JSON object on each line, with an "id", and perhaps a "split" and a
 * "kind". */
#pragma once

#include "env/backend.h"

/* Adds the tasks to `env`. Each one's data is its line, which `lines` owns. */
bool hp_task_file_read(HpEnv *env, const char *path, GStringChunk *lines, GError **error);
