/* DPO between whole episodes. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_dpo;

double hp_dpo_lr(const HpStageSettings *settings);
