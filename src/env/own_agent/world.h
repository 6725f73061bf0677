/* What the episodes of an agent: environment share, and the functions of one episode. */
#pragma once

#include "env/backend.h"
#include "env/own_agent/pool.h"

#include <stdatomic.h>

typedef struct {
    const HpEnvSettings *settings;
    char *command;
    GStringChunk *task_lines;
    GPtrArray *other_models;
    HpProgramPool *pool;
    atomic_bool has_parallel_calls; /* some episode has had two requests waiting at once */
} HpOwnAgent;

/* These have the contracts of their namesakes in HpEnvOps. `recorded` may be NULL. */
void *hp_own_agent_reset(const void *world, const char *task, const void *task_line,
                         const char *recorded, HpStep *first, GError **error);
bool hp_own_agent_step(void *data, const char *action, const char *recorded, HpStep *step,
                       GError **error);
void hp_own_agent_state_free(void *data);
const char *hp_own_agent_get_goal(const void *data);
