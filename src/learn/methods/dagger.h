/* DAgger: sft on the teacher's action at the states that the student visits. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_dagger;
