/* Groups of attempts (groups.h), with a question to the teacher about each. A hosted teacher
 * answers about an attempt that has ended while the others play. Broken attempts are left out. */
#pragma once

#include "learn/groups.h"

/* As hp_groups_play. Returns a new array with an HpReview of each of hp_groups_list_unbroken. */
GArray *hp_groups_play_reviewed(const HpStepContext *context, size_t group_size,
                                HpReviewSettings settings, HpStepResult *result, GError **error);
/* The same, with an HpAdvice on the state that each turn of those answered. */
GArray *hp_groups_play_advised(const HpStepContext *context, size_t group_size,
                               HpStepResult *result, GError **error);
