/* The inside of the driver, and its loop over the steps of one stage. */
#pragma once

#include "learn/driver.h"
#include "run/feed.h"

typedef struct {
    double tokens, calls, seconds;
} HpSpending;

struct HpDriver {
    const HpRecipe *recipe;
    HpStageSettings stages[HP_MAX_STAGES]; /* the recipe's, with their data */
    HpEnv *env;            /* NULL if every stage has data, and the recipe names none */
    GPtrArray *eval_tasks; /* NULL if nothing is to be evaluated */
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
    HpSpending spent, allowed; /* in the stage under way; INFINITY is no limit */
    bool is_validated;         /* it has been, and the next two say where last */
    size_t validated_step;
    double validated_tokens;
};

/* Takes the stage's steps from `position` on, records them, saves checkpoints and validates. Of a
 * finished stage, only the last validation can be left. `reference` is as in HpStepContext. */
bool hp_driver_take_steps(HpDriver *driver, HpPosition position, const float *reference,
                          GError **error);
/* Gives the engine a checkpoint's weights, and leaves the optimiser's moments as they are. */
bool hp_driver_load_weights(HpDriver *driver, HpPosition position, GError **error);
/* Collective: the leader's, so that every rank comes to the same end. */
double hp_leader_seconds_since(gint64 start_us);
/* Follows any work. If a halt (base/halt.h) has cut that short, it fails as the watcher does, in
 * place of any error that the work gave. */
bool hp_driver_check_uncut(HpDriver *driver, GError **error);
/* An HpAccount's goes_on, whose data is the driver. */
bool hp_driver_watch_wait(void *data, GError **error);
