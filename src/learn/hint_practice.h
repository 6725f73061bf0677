/* Steps that teach a policy to follow hints, for a method that can't work until it does. They ask
 * no teacher. Hints for random actions are trained beside the policy's own turns, which hold its
 * unhinted play where it was. */
#pragma once

#include "learn/method.h"

/* Only a stage's first steps can be such practice, so that a model which can't learn to obey still
 * gets its turn. */
bool hp_hint_practice_may_be_due(const HpStepContext *context);
/* Collective. Whether this step is to be, judged on the episodes that it has played. */
bool hp_hint_practice_is_due(const HpStepContext *context, const GPtrArray *episodes,
                             HpStepResult *result);
bool hp_hint_practice(const HpStepContext *context, const GPtrArray *episodes, HpStepResult *result,
                      GError **error);
