/* Demonstrations that are kept in the run's store, so that later steps can imitate them again
 * without asking the teacher or the environment. */
#pragma once

#include "learn/method.h"

/* Both are collective.
 * Keeps the turns (HpTurn) as this step's. Those of one demonstration lie side by side. */
bool hp_imitation_save(const HpStepContext *context, const GPtrArray *turns, GError **error);
/* Takes the step's updates on what an earlier step of the stage saved, with the loss of
 * HP_OBJECTIVE_IMITATE. */
bool hp_imitation_replay(const HpStepContext *context, size_t saved_step, HpStepResult *result,
                         GError **error);
