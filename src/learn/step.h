/* One training step: what a method is given, and what it gives back. */
#pragma once

#include "agent/search.h"
#include "learn/stage.h"
#include "run/step_record.h"
#include "run/store.h"
#include "teacher/teacher.h"

typedef struct HpDataset HpDataset;

/* The last steps of a stage that has stopped improving, over which the learning rate falls. */
typedef struct {
    size_t first_step, end_step; /* counted from 0; both 0 while the stage goes on */
} HpCooldown;

typedef struct {
    const HpAgent *agent; /* with the engine, the model and the environment */
    const HpStageSettings *settings;
    const HpSearchSettings *search;
    /* Each of these is set if the stage needs it (HpNeeds). A search may still have no critic. */
    HpTeacher *teacher, *critic;
    const float *reference;   /* the trained weights as the stage began */
    const HpDataset *dataset; /* of a stage that has `data` */
    HpStore *store;           /* the run's, for a method that keeps data from step to step */
    HpWatcher watcher;        /* never called once the step has changed a weight */

    uint64_t seed;
    size_t stage, step; /* each counted from 0 */
    /* The share of the stage's tokens, teacher calls or minutes that earlier steps have spent; 0 if
     * it has no such limit. */
    double spent_share;
    HpCooldown cooldown;
    /* Optimiser updates since the moments were zeroed. A step adds those that it makes. */
    uint64_t *n_updates;
    /* Steps in a row whose episodes all broke or outgrew the context; 0 as a stage begins. */
    size_t *n_untrainable;
} HpStepContext;

typedef struct {
    double sum, count;
} HpMean;

/* NAN where the count is 0. */
double hp_mean_get(HpMean mean);
/* Collective. The mean of what all ranks counted. */
HpMean hp_mean_pool(HpMean own);

typedef struct {
    const char *name;  /* a static string */
    double value;      /* finite */
    double sum, count; /* of a mean, whose count is above 0 */
    bool is_shared;    /* the same on every rank, where the others add up */
} HpMetric;

typedef struct {
    GPtrArray *trees; /* HpTree: all that the step played */
    GArray *metrics;  /* HpMetric. They are only logged: nothing in training reads them. */
    GPtrArray *notes; /* sentences for the user, such as why nothing was trained */
    bool is_idle;     /* it taught nothing about the task, and the last note says why */

    /* The functions that play and train fill these in. */
    size_t n_episodes;
    HpMean success;          /* over the episodes that have an outcome */
    bool made_no_update;     /* the optimiser found nothing to train on */
    size_t n_expert_actions; /* asked of an expert that is not the run's teacher */
} HpStepResult;

HpStepResult *hp_step_result_new(void);
void hp_step_result_free(HpStepResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpStepResult, hp_step_result_free)

/* Logs a count or a sum, which adds up over ranks. `name` is a static string. */
void hp_metric_add(HpStepResult *result, const char *name, double value);
/* Logs a value that is the same on every rank. */
void hp_metric_add_shared(HpStepResult *result, const char *name, double value);
/* Logs sum / count, or nothing where the count is 0. */
void hp_metric_add_mean(HpStepResult *result, const char *name, double sum, double count);

void hp_step_result_note(HpStepResult *result, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Sets is_idle, with a note of the cause. */
void hp_step_result_set_idle(HpStepResult *result, const char *format, ...) G_GNUC_PRINTF(2, 3);
