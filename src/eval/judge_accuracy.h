/* How well a judge tells won episodes from lost ones, where the environment knows. */
#pragma once

#include "base/json.h"
#include "teacher/teacher.h"

/* The counts "right", "false_wins", "false_losses" and "unanswered", over the episodes that didn't
 * break. */
json_t *hp_verdicts_new(const HpTeacher *judge, const GPtrArray *episodes, GError **error);
