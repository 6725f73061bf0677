/* What other environments that run a command share with exec:. Both fit HpEnvOps. */
#pragma once

#include <stddef.h>

/* How many child processes the limit on open files allows. `world` is unused. */
size_t hp_exec_max_states(void *world);
/* The command, with a change to the current folder before it. */
char *hp_exec_absolute_dup(const char *command);
