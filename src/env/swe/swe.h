/* Repairing a repository from a shell, on SWE-bench's instances. See docs/environments.md. */
#pragma once

#include "env/builtin.h"

/* The patch within the observation of a submission; NULL for any other observation. */
const char *hp_swe_get_submitted_patch(const char *observation);
