/* A recipe as a struct. keys.c has its keys, whose help describes each field. */
#pragma once

#include "learn/method.h"
#include "run/policy.h"

enum { HP_MAX_STAGES = 32 };

typedef struct {
    /* HpEntry: the text of each key that has been given, and where. Change both it and the fields,
     * with hp_recipe_set. */
    GPtrArray *entries;

    HpPolicySettings policy;
    HpAgentSettings agent;
    HpSearchSettings search;
    HpHostedSettings hosted;
    HpEnvSettings env_settings;
    HpTeacherSettings teacher_settings;
    const char *env, *teacher, *from;
    const char *teacher_precision;
    const char *logs, *validations; /* a new run hands these on to its stages */
    double teacher_errors, max_minutes;
    size_t max_teacher_calls;
    const char *eval_split;
    size_t eval_tasks, eval_seed, validation_tasks;
    size_t seed, checkpoint_seconds;
    size_t n_stages;
    HpStageSettings stages[HP_MAX_STAGES];
} HpRecipe;
