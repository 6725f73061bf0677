/* What an OpenEnv server says over plain HTTP: its schema, and its splits of tasks. */
#pragma once

#include "base/json.h"
#include "env/env.h"

/* `base` is the server's URL. It has "action", and "observation". */
json_t *hp_openenv_schema_new(const char *base, GError **error);

typedef struct {
    char *name; /* the server's; NULL where it has none for this purpose */
    size_t n_tasks;
} HpServerSplit;

/* Fills in train, validation and test, whose names the caller frees. All stay NULL if the server
 * has no splits. `chosen` names them, in that order and with + between, or is NULL to go by their
 * names and types. */
bool hp_openenv_read_splits(const char *base, const char *chosen,
                            HpServerSplit splits[HP_ENV_N_STANDARD_SPLITS], GError **error);
