/* The expert's commands, which it derives from the reference patch. Each is one line, since that is
 * what an agent's style has room for. */
#pragma once

#include <stdbool.h>

enum { HP_SWE_MAX_LOOKS = 8 };

/* Commands that find and print what the patch changes; all different, and at most that many. */
char **hp_swe_looks_new(const char *patch);

/* The command that applies it, and if need be first undoes all other changes. */
char *hp_swe_fix_dup(const char *patch, bool resets);
