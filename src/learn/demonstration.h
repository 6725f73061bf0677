/* Episodes that a teacher plays, written as the student would write them. */
#pragma once

#include "learn/method.h"

/* Adds an HP_EPISODE_DEMONSTRATION to each tree, and plays it by the teacher's advice. `noise` is
 * the chance that a turn takes a random action instead, and then has the teacher's as its gold one.
 * An episode is left open where the teacher names no allowed action. */
bool hp_demonstrate(const HpStepContext *context, const HpTeacher *teacher, const GPtrArray *trees,
                    double noise, GError **error);
