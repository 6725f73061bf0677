/* The driver: all that is open while a recipe trains. stages.h runs it. */
#pragma once

#include "recipe/options.h"
#include "run/feed.h"
#include "teacher/factory.h"

/* How far a stage has come. Where there is a budget, it may end the stage before its steps do. */
typedef struct {
    size_t n_done, n_steps;
    size_t spent_tokens, budget_tokens;
} HpPace;

/* Whoever follows a run. No function may be NULL. If the watcher cancels a step or a hosted model
 * fails, the steps before it are saved. After hp_halt, the watcher must cancel. */
typedef struct {
    HpWatcher watcher; /* its data is given to the others too */
    /* The last checkpoint had this damage, so the run has gone back to an earlier one. */
    void (*went_back)(void *data, const char *damage);
    /* Training goes on; or, with a zeroed pace, the stage's evaluation begins. */
    void (*began)(void *data, int stage, HpPace pace);
    void (*stepped)(void *data, const json_t *record, const GPtrArray *notes);
    void (*validated)(void *data, const json_t *validation); /* as for hp_record_validation */
    /* The store holds all of this stage, or of HP_STAGE_START, be it from now or from before. */
    bool (*finished)(void *data, int stage, GError **error);
} HpRunCallbacks;

typedef struct HpDriver HpDriver;

typedef struct {
    double tokens, calls, seconds;
} HpSpending;

struct HpDriver {
    const HpRecipe *recipe;
    HpStageSettings stages[HP_MAX_STAGES]; /* the recipe's, with their data */
    HpEnv *env;            /* NULL if every stage has data, and the recipe names none */
    GPtrArray *eval_tasks; /* NULL if nothing is to be evaluated */
    HpPolicy *policy;
    HpAgent *agent;     /* likewise */
    HpAgent *log_agent; /* writes out logged conversations; NULL until a stage has data */
    const HpTeacherFactory *teacher_factory;
    HpTeacher *teacher, *critic; /* NULL unless a stage needs them; they may be one */
    HpTeacher *judge;            /* NULL unless the recipe names one */
    int held;                    /* the stage whose last weights the engine holds, between stages */

    HpStore *store;
    HpFeed *feed; /* the leader's alone */
    HpDatabase *answers;
    HpRunCallbacks callbacks;
    bool cancelled;
    HpSpending spent, allowed; /* in the stage under way; INFINITY is no limit */
    bool is_validated;         /* it has been, and the next two say where last */
    size_t validated_step;
    double validated_tokens;
};

/* Opens all that the recipe needs, and writes nothing. `start` gives the weights before the first
 * stage. The recipe and the teacher_factory are lent for the driver's life. */
HpDriver *hp_driver_new(const HpRecipe *recipe, HpOrigin start,
                        const HpTeacherFactory *teacher_factory, HpProgress download,
                        GError **error);
void hp_driver_free(HpDriver *driver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpDriver, hp_driver_free)

/* A hosted model has neither model nor engine. */
const HpPolicy *hp_driver_get_policy(const HpDriver *driver);

/* NULL if the recipe names none. */
const HpEnv *hp_driver_get_env(const HpDriver *driver);

/* To be called when the recipe has been given stages, or their keys have changed. */
bool hp_driver_read_stages(HpDriver *driver, GError **error);
/* Reads and checks the data that the stages name. */
bool hp_driver_open_data(HpDriver *driver, GError **error);
/* The recipe's stage, with its data if that is open. */
const HpStageSettings *hp_driver_get_stage(const HpDriver *driver, size_t stage);

bool hp_driver_open_stage_data(HpDriver *driver, HpStageSettings *stage, GError **error);
bool hp_driver_watch(void *data, const char *phase, const HpTally *through, size_t n_episodes,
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
