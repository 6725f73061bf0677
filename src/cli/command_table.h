/* The table of commands. */
#pragma once

#include "cli/command.h"

/* The commands, by index; NULL past the last. */
const HpCommand *hp_command_at(size_t index);
