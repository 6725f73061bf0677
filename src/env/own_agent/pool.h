/* The processes of the user's agent, for episodes side by side. Any thread may call these.
 *
 * A framework takes seconds to import, so a process is used again wherever it can be, and only a
 * few start at a time. */
#pragma once

#include "env/env.h"
#include "env/own_agent/program.h"

typedef struct HpProgramPool HpProgramPool;

/* All three are lent. */
HpProgramPool *hp_program_pool_new(const char *command, GPtrArray *other_models,
                                   const HpEnvSettings *settings);
/* Every program must have been given back or freed. */
void hp_program_pool_free(HpProgramPool *pool);

/* A program that has been given the task, and has made its first call. If none has ever come that
 * far, the third task to fail gives an HP_ERROR_UNSUPPORTED. `task_line` must outlive the pool. */
HpProgram *hp_program_pool_begin(HpProgramPool *pool, const char *task_line, GError **error);
/* Takes a sound program, whether or not it is through with its task. It doesn't wait for it. */
void hp_program_pool_give_back(HpProgramPool *pool, HpProgram *program);

/* Sets the HP_ERROR_LIMIT for a program that has been silent that long. Returns false. */
bool hp_program_fail_silent(double seconds, GError **error);
