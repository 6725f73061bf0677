/* Each rank takes a step on its share of the tasks. This puts their results together. */
#pragma once

#include "learn/step.h"

/* Collective: makes all of the result that of all ranks, but for its trees. */
void hp_step_result_merge(HpStepResult *result);
