/* Supervised training on the expert's demonstrations. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_sft;

double hp_sft_lr(const HpStageSettings *settings);
