/* Agent Q: DPO between the sibling turns of a tree search. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_agentq;
