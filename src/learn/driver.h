/* The driver: it runs a recipe's stages in order, evaluates before and after each, and records all
 * of it. It does whatever the store doesn't hold yet, so starting and resuming are the same call.
 */
#pragma once

#include "learn/method.h"
#include "run/policy.h"

enum { HP_MAX_STAGES = 32 };

/* cli/options.c describes each field. */
typedef struct {
    HpPolicySettings policy;
    HpAgentSettings agent;
    HpSearchSettings search; /* each stage has a copy */
    HpHostedSettings hosted;
    HpEnvSettings env_settings;
    HpStandards standards;
    const char *env, *teacher, *from;
    const char *logs, *validations; /* a new run hands these on to its stages */
    double teacher_errors, max_minutes;
    size_t max_teacher_calls;
    const char *eval_split;
    size_t eval_tasks, eval_seed, validation_tasks;
    size_t seed, checkpoint_seconds;
    size_t n_stages;
    HpStageSettings stages[HP_MAX_STAGES];
} HpRecipe;

/* What hp_teacher_open takes for its critic; NULL for none. */
const char *hp_recipe_get_critic(const HpRecipe *recipe);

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
} HpAudience;

typedef struct HpDriver HpDriver;

/* Opens all that the recipe needs, and writes nothing. `start` gives the weights before the first
 * stage. The recipe and the faculty are lent for the driver's life. */
HpDriver *hp_driver_new(const HpRecipe *recipe, HpOrigin start, const HpFaculty *faculty,
                        HpProgress download, GError **error);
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

/* The "stages" of a new run's plan. */
json_t *hp_driver_plan_stages_new(HpDriver *driver, GError **error);

/* May be called once. */
bool hp_driver_run(HpDriver *driver, HpStore *store, HpAudience audience, GError **error);
