/* The driver: all that is open while a recipe trains. stages.h runs it. */
#pragma once

#include "recipe/recipe.h"
#include "run/feed.h"
#include "run/records.h"
#include "teacher/factory.h"

/* How far a stage has come. A limit may end the stage before its steps do. */
typedef struct {
    size_t n_done, n_steps;
    const HpSpending *spent; /* lent, and kept up to date as the stage goes on */
    HpSpending allowed;      /* INFINITY where there is no limit */
    /* NULL unless the stage may stop early. Lent until its last step, and 0 until that is known. */
    const size_t *end_step;
} HpStageProgress;

/* Tells the user how a run goes. No function may be NULL. If the watcher cancels a step or a hosted
 * model fails, the steps before it are saved. After hp_halt, the watcher must cancel. */
typedef struct {
    HpWatcher watcher; /* its data is given to the others too */
    /* The last checkpoint had this damage, so the run has gone back to an earlier one. */
    void (*went_back)(void *data, const char *damage);
    /* Training goes on; or, with a zeroed progress, the stage's evaluation begins. */
    void (*began)(void *data, int stage, HpStageProgress progress);
    void (*stepped)(void *data, const HpStepRecord *record, const GPtrArray *notes);
    void (*validated)(void *data, const json_t *validation); /* as for hp_record_validation */
    /* The store holds all of this stage, or of HP_STAGE_START, be it from now or from before. */
    bool (*finished)(void *data, int stage, GError **error);
} HpRunCallbacks;

/* Read-only outside this folder. */
typedef struct {
    HpRecipe *recipe;
    const HpTeacherFactory *teacher_factory;
    HpEnv *env;            /* NULL if every stage has data, and the recipe names none */
    GPtrArray *eval_tasks; /* NULL if nothing is to be evaluated */
    HpPolicy *policy;
    HpAgent *agent;     /* NULL without an environment */
    HpAgent *log_agent; /* makes prompts of logged conversations; NULL until a log is read */
    HpTeacher *teacher, *critic;        /* NULL unless a stage needs them; they may be one */
    HpTeacher *judge;                   /* NULL unless the recipe names one */
    HpDataset *datasets[HP_MAX_STAGES]; /* NULL for a stage whose log has not been read */

    /* While it runs: */
    HpStore *store;
    HpFeed *feed; /* the leader's alone */
    HpDatabase *answers;
    HpRunCallbacks callbacks;
    bool cancelled;
    int loaded_stage;          /* between stages: the one whose last weights the policy holds */
    HpSpending spent, allowed; /* in the stage under way; INFINITY is no limit */
    bool is_validated;         /* that stage has been, and the next two say where last */
    size_t validated_step;
    double validated_tokens;
} HpDriver;

/* Opens the environment, the model and the teachers, and writes nothing. `start` gives the weights
 * before the first stage. The recipe and the factory are lent for the driver's life. */
HpDriver *hp_driver_new(HpRecipe *recipe, HpOrigin start, const HpTeacherFactory *teacher_factory,
                        GError **error);
void hp_driver_free(HpDriver *driver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpDriver, hp_driver_free)

/* To be called once, where a recipe that had no stages has been given some. */
bool hp_driver_open_teachers(HpDriver *driver, GError **error);
/* Reads and checks the stage's log, if it has one that is not yet open. */
bool hp_driver_open_data(HpDriver *driver, size_t stage, GError **error);

/* The part of a step's context that is the same in training and in a trial. */
HpStepContext hp_driver_step_context(const HpDriver *driver, size_t stage);
/* A copy of the trained weights if the stage needs them as its reference; else NULL. */
float *hp_driver_reference_dup(const HpDriver *driver, const HpStageSettings *stage);
/* Gives the policy a checkpoint's weights. Without with_moments, the optimiser's stay as they
 * are. */
bool hp_driver_load(HpDriver *driver, HpPosition position, bool with_moments, GError **error);

/* An HpWatcher's `report` and an HpAccount's `goes_on`. Their data is the driver, and they set
 * `cancelled` if its callbacks cancel the work. */
bool hp_driver_watch(void *data, const char *phase, const HpTally *through, size_t n_episodes,
                     GError **error);
bool hp_driver_watch_wait(void *data, GError **error);
/* Follows any work. If a halt (base/halt.h) has cut that short, it fails as the watcher does, in
 * place of any error that the work gave. */
bool hp_driver_check_halt(HpDriver *driver, GError **error);

/* Collective: the leader's, so that every rank comes to the same end. */
double hp_leader_seconds_since(gint64 start_us);
