/* A learning method. Each is one file in methods/, and one row of methods/table.c.
 * docs/contributing.md shows how to add one.
 *
 * A method keeps nothing in memory between steps, so that a run can resume at any of them. It need
 * not know of ranks (MPI processes) either: the functions that draw tasks give each rank its share,
 * which may be empty, and those that train sum over all. So a step must call them whatever it has
 * played. */
#pragma once

#include "learn/step.h"

/* What a stage needs of the run. All of it is opened and checked before training starts. */
typedef struct {
    bool teacher;
    bool only_demonstrations; /* the teacher plays, and is never asked about an earlier turn */
    bool teacher_logprobs;    /* the teacher must pass hp_teacher_check_scores */
    bool reference;           /* the weights that the stage began with */
    bool branching;           /* an environment that can go back to an earlier turn */
    bool search;         /* a critic. Such a stage gives data even where a hosted agent plays */
    bool hint_following; /* a model that an earlier stage has taught to obey hints */
} HpNeeds;

/* Plays, learns, and fills `result`, which starts empty. */
typedef bool HpStepFunction(const HpStepContext *context, HpStepResult *result, GError **error);

typedef enum { HP_DATA_CONVERSATIONS, HP_DATA_PREFERENCES } HpDataKind;

/* How a method learns from a log, in a stage that has `data`. */
typedef struct {
    HpDataKind kind;
    bool needs_reference;
    HpStepFunction *step;
    /* Sets the loss on the examples that hp_dataset_read_held_out gives, under the present
     * weights. */
    bool (*measure_held_out)(const HpStepContext *context, HpMean *loss, GError **error);
    const char *purpose; /* as a method's */
} HpDataMethod;

typedef struct {
    const char *key, *text;
} HpDefault;

#define HP_DEFAULTS(...)                                                                           \
    .defaults = (const HpDefault[])                                                                \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }

/* What the rest of a recipe means for one of its stages. */
typedef struct {
    bool hints_follow; /* a later stage needs hint_following */
    bool is_hosted;
} HpRecipeFacts;

struct HpMethod {
    const char *name;
    double lr; /* its peak learning rate, for an adapter */
    HpStepFunction *step;

    /* The rest is optional. */
    const char *purpose; /* what the printed plan says it will do; needed if the plan may pick it */
    /* Its own, which describe the struct that hp_own_settings gives. None may have the name of a
     * key that every stage has (stage.c). */
    const HpKey *keys;
    /* Its own defaults for keys that it shares with others. HP_DEFAULTS sets them. */
    const HpDefault *defaults;
    HpNeeds (*needs)(const HpStageSettings *stage);
    const HpDataMethod *from_data; /* gives it hp_data_keys */

    /* In place of `lr`, where the rate depends on its keys. */
    double (*choose_lr)(const HpStageSettings *stage);
    /* A default that depends on the rest of the recipe, for a key of the stage or of the run.
     * Zeroed for none. */
    HpDefault (*choose_default)(const HpStageSettings *stage, HpRecipeFacts facts);
    /* Both or neither, where the stage's length is one of its own keys, which counts episodes. */
    const HpLength *length;
    size_t (*n_steps)(const HpStageSettings *stage);
};

/* ---- A stage's keys ---- */

/* As hp_keys_at, for all the keys of a stage of this method, with the method's defaults. They
 * describe an HpStageSettings. */
bool hp_method_key_at(const HpMethod *method, size_t index, HpKey *key);
bool hp_method_find_key(const HpMethod *method, const char *name, HpKey *key);
/* Gives every key its default. */
void hp_stage_init(HpStageSettings *stage, const HpMethod *method);
/* The field of a key that is a count, for forecasts of a stage's cost; NULL if it has no such
 * key. */
size_t *hp_stage_find_count(const HpStageSettings *stage, const char *name);

/* ---- What follows from them ---- */

/* NULL unless the stage learns from a log. */
const HpDataMethod *hp_stage_data_method(const HpStageSettings *stage);
HpNeeds hp_stage_needs(const HpStageSettings *stage);
const HpLength *hp_stage_length(const HpStageSettings *stage);
/* A stage's log must have been read by now. */
size_t hp_stage_n_steps(const HpStageSettings *stage);
/* The examples that all its steps draw from that log. */
size_t hp_stage_count_drawn(const HpStageSettings *stage);
/* How often a stage on demonstrations trains on each. All are played, so it is at least 1. */
double hp_stage_count_passes(const HpStageSettings *stage);
/* The stage's own, or else its method's. */
double hp_stage_peak_rate(const HpStageSettings *stage, HpTrainMode train);

/* Takes a step by the context's method. */
bool hp_take_step(const HpStepContext *context, HpStepResult *result, GError **error);
