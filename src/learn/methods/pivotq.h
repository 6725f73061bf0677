/* PivotOPD's pivots, tried by Agent Q's rollouts, and learnt as Agent Q's pairs. */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_pivotq;
