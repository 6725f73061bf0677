/* Runs a method's steps on a rig, as the driver would. */
#pragma once

#include "agent/rig.h"
#include "learn/method.h"

typedef struct {
    Rig *rig;
    HpStageSettings settings; /* the defaults; change them before the first step */
    HpSearchSettings search;
    HpStepContext context; /* of the next step; its teacher is the expert, and is owned */
    uint64_t n_updates;
    size_t n_untrainable;
    GArray *reference;
} Stage;

Stage *stage_new(const char *method, RigOptions options);
void stage_free(Stage *stage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stage, stage_free)
/* Each does nothing where only other methods have the key, so that one test can serve several. */
void stage_set(Stage *stage, const char *name, double value);
void stage_set_text(Stage *stage, const char *name, const char *text);
double stage_get(const Stage *stage, const char *name);

/* Starts the next stage from the present weights, with default settings and a fresh optimiser. */
void stage_follow(Stage *stage, const char *method);

/* Sets the optimiser so that, after an update, HP_STATE_MOMENT1 holds its gradient. */
void stage_expose_gradient(Stage *stage);

/* Makes another rig's model the teacher. */
void stage_hire(Stage *stage, Rig *teacher);
/* "expert", "self", or "none", which gives NULL. */
HpTeacher *open_critic(const Rig *rig, const char *name);

HpStepResult *stage_try_step(Stage *stage, GError **error);
HpStepResult *stage_step(Stage *stage);
/* Takes the steps that are left. */
void stage_run(Stage *stage);
/* Puts a stage of sft before this one, whose settings are reset. Returns the success after it. */
double stage_warm_up(Stage *stage, size_t n_episodes, double hinted);

/* A step's metric, which it must have. */
double metric(const HpStepResult *result, const char *name);
double metric_or_nan(const HpStepResult *result, const char *name);

/* |a - b| / |b|, for vectors of floats. */
double relative_error(const GArray *a, const GArray *b);
