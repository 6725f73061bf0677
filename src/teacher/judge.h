/* A teacher as the judge whose scores stand in place of the environment's rewards. */
#pragma once

#include "teacher/factory.h"

/* Opens the judge that the teacher_factory's settings name, and makes it the agent's reward model.
 * *judge is the caller's to free once the agent has stopped playing, and NULL if they name none. */
bool hp_judge_appoint(HpAgent *agent, const HpTeacherFactory *teacher_factory, HpTeacher **judge,
                      GError **error);

/* As hp_teacher_judge, and each verdict becomes its episode's outcome: the score is the reward of
 * its last turn, and no other turn has any. An episode with no verdict ends as an error, and is
 * marked `unjudged`. */
GArray *hp_judge_settle(const HpTeacher *judge, const GPtrArray *episodes, GError **error);
