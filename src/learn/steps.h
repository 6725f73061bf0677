/* The inside of the driver, and its loop over the steps of one stage. */
#pragma once

#include "learn/driver.h"
#include "run/feed.h"

struct HpDriver {
    const HpRecipe *recipe;
    HpStageSettings stages[HP_MAX_STAGES]; /* the recipe's, with their data */
    HpEnv *env;                  /* NULL if every stage has data, and the recipe names none */
    GPtrArray *eval_tasks;       /* NULL if nothing is to be evaluated */
    GPtrArray *validation_tasks; /* NULL if no stage is validated */
    HpPolicy *policy;
    HpAgent *agent;  /* likewise */
    HpAgent *scribe; /* writes out logged conversations; NULL until a stage has data */
    const HpFaculty *faculty;
    HpTeacher *teacher, *critic; /* NULL unless a stage needs them; they may be one */
    HpTeacher *judge;            /* NULL unless the recipe names one */
    int held;                    /* the stage whose last weights the engine holds, between stages */

    HpStore *store;
    HpFeed *feed; /* the leader's alone */
    HpDatabase *answers;
    HpAudience audience;
    bool cancelled;
    size_t n_spent;                          /* tokens that the stage under way has computed */
    size_t validated_step, validated_tokens; /* where it was last validated; 0 if never */
};

/* Takes the stage's steps from `position` on, records them, saves checkpoints and validates. It
 * follows hp_validations_recall. `reference` is as in HpStepContext. */
bool hp_driver_take_steps(HpDriver *driver, HpPosition position, const float *reference,
                          GError **error);
/* Follows any work. If a halt (base/halt.h) has cut that short, it fails as the watcher does, in
 * place of any error that the work gave. */
bool hp_driver_check_uncut(HpDriver *driver, GError **error);
/* An HpAccount's goes_on, whose data is the driver. */
bool hp_driver_watch_wait(void *data, GError **error);
