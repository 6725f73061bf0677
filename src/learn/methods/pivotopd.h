/* PivotOPD (He et al., arXiv 2609.40285). */
#pragma once

#include "learn/method.h"

extern const HpMethod hp_pivotopd;
