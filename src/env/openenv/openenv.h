/* openenv:URL, a server of the OpenEnv project. */
#pragma once

#include "env/backend.h"

extern const HpEnvOps hp_openenv_ops;
