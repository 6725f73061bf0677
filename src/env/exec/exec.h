/* exec:COMMAND, any program that speaks the environment protocol on its standard streams. */
#pragma once

#include "env/backend.h"

extern const HpEnvOps hp_exec_ops;
