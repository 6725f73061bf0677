/* Stages that keep their steps in a run's store. */
#pragma once

#include "learn/stage_rig.h"

/* Starts a run in a scratch folder and lends it to the stage. */
HpStore *stage_store_new(Stage *stage);
/* Takes a step, and adds it to the store as the driver would. */
HpStepResult *stage_step_stored(Stage *stage);
/* The step has one note, and it contains `part`. */
void assert_note(const HpStepResult *result, const char *part);
