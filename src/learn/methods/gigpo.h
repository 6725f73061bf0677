/* GiGPO (Feng et al., arXiv 2505.10978). */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_gigpo;
