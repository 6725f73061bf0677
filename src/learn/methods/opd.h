/* On-policy distillation: from a second model, or from the student itself with a lesson. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_opd, hp_opsd;
