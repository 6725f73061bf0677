/* The table of learning methods. To add one, write its HpMethod and list it in method.c.
 *
 * A method keeps nothing in memory between steps: what a step does depends only on its context and
 * on the engine's weights and moments. Among ranks, each takes the step on its share of the tasks,
 * which may be empty, so whatever is collective (base/cluster.h) must not depend on what they hold.
 */
#pragma once

#include "agent/rollout.h"
#include "learn/example.h"
#include "learn/settings.h"
#include "run/store.h"
#include "teacher/teacher.h"

/* The last steps of a stage that has stopped improving, over which the learning rate falls. */
typedef struct {
    size_t first_step, end_step; /* counted from 0; both 0 while the stage goes on */
} HpEnding;

typedef struct {
    const HpAgent *agent; /* with the engine, the model and the environment */
    HpTeacher *teacher;   /* may be NULL unless the method uses_teacher */
    HpTeacher *critic;    /* of a method that searches; NULL for none */
    const HpStageSettings *settings;
    uint64_t seed;
    size_t stage, step; /* each counted from 0 */
    /* Of its tokens, teacher calls or minutes, by the steps before; 0 if it has no such limit. */
    double spent_share;
    HpEnding ending;
    /* Optimiser updates since the moments were zeroed. A step adds those that it makes. */
    uint64_t *n_updates;
    /* Steps in a row whose episodes all broke or outgrew the context; 0 as a stage begins. */
    size_t *n_barren;
    const float *reference; /* the trained weights as the stage began, if it needs_reference */
    HpWatcher watcher;      /* never called once the step has changed a weight */
    HpStore *store;         /* the run's, for a method that keeps data from step to step */
} HpStepContext;

typedef struct {
    const char *name;  /* a static string */
    double value;      /* finite */
    double sum, count; /* of a mean, whose count is above 0 */
    bool is_shared;    /* the same on every rank, where the others add up */
} HpMetric;

typedef struct {
    GPtrArray *trees; /* HpTree: all that the step played */
    /* HpMetric. Every method that plays gives "success", "reward" and "turns" (means over its
     * episodes), "episodes", "truncated" and "errors" (counts), and if it trains, "loss",
     * "grad_norm" and "lr". */
    GArray *metrics;
    GPtrArray *notes; /* sentences for the user, such as why nothing was trained */
    bool is_idle;     /* it taught nothing about the task, and the last note says why */
} HpStepResult;

HpStepResult *hp_step_result_new(void);
void hp_step_result_free(HpStepResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpStepResult, hp_step_result_free)
void hp_step_result_add(HpStepResult *result, const char *name, double value);
void hp_step_result_add_shared(HpStepResult *result, const char *name, double value);
/* Adds sum / count, or nothing where the count is 0. */
void hp_step_result_add_mean(HpStepResult *result, const char *name, double sum, double count);
void hp_step_result_note(HpStepResult *result, const char *format, ...) G_GNUC_PRINTF(2, 3);
void hp_step_result_set_idle(HpStepResult *result, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Collective: makes the metrics and notes those of all ranks. The trees stay this rank's. */
void hp_step_result_merge(HpStepResult *result);
/* NAN if there is no such metric. */
double hp_step_result_get(const HpStepResult *result, const char *name);

typedef struct HpMethod HpMethod;
struct HpMethod {
    const char *name;
    const HpMethod *from_data; /* what takes its place in a stage that has `data`; optional */
    HpDataKind read_example;   /* of such a method, which uses no environment */
    bool branches;             /* goes back to earlier turns, whoever teaches */
    bool gives_hints;          /* which an earlier stage must have taught the model to obey */
    bool uses_teacher;
    bool only_demonstrates; /* its teacher plays, and is never asked about an earlier turn */
    bool searches;          /* so it has a critic, and gives data even where a hosted agent plays */
    /* Optional: whether the teacher must pass hp_teacher_check_scores. */
    bool (*needs_scorer)(const HpStageSettings *settings);
    double (*lr)(const HpStageSettings *settings); /* for an adapter, where they give none */
    size_t (*n_steps)(const HpStageSettings *settings);
    bool (*needs_reference)(const HpStageSettings *settings); /* optional */
    /* Of a method that reads data: adds "held_out_loss" under the present weights. */
    bool (*measure_held_out)(const HpStepContext *context, HpStepResult *result, GError **error);
    /* Plays, learns, and fills `result`, which starts empty. */
    bool (*step)(const HpStepContext *context, HpStepResult *result, GError **error);
};

/* The methods' names, by index; NULL past the last. */
const char *hp_method_name(size_t index);
/* NULL if there is no such method. */
const HpMethod *hp_method_find(const char *name);
/* The method that runs a stage. */
const HpMethod *hp_stage_method(const HpStageSettings *settings);
/* Whether it puts questions to the run's teacher. */
bool hp_stage_asks_teacher(const HpStageSettings *settings);
