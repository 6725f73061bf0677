/* sft on logged conversations, with no environment. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_sft_logs;
