/* Rejection fine-tuning: imitation of the policy's own successes. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_rft;
