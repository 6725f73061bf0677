/* `site:PATH`: a user's own web site, with a file of tasks. */
#pragma once

#include "env/backend.h"

extern const HpEnvOps hp_site_ops;
