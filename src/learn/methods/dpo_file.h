/* dpo on a file of preferences, with no environment. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_dpo_file;
