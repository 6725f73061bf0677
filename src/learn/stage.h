/* What a recipe can say about any stage. stage.c has the keys, whose help describes each field. */
#pragma once

#include "base/key.h"

typedef struct HpMethod HpMethod;

typedef struct {
    double lr; /* the peak learning rate; 0 for the method's own */
    double warmup, decay;
    double beta1, beta2, epsilon, weight_decay; /* AdamW's */
    double grad_clip;
} HpOptimiserSettings;

/* For a method that can learn from a log. */
typedef struct {
    const char *path; /* NULL to learn from the environment */
    const char *tools, *min_reward;
    double epochs, held_out;
    size_t n_examples; /* no key: those that are not held out, once the driver has read the log */
} HpDataSettings;

enum { HP_MAX_OWN_SETTINGS_BYTES = 256 };

/* It holds no resource, so it may be copied. */
typedef struct {
    const HpMethod *method;
    size_t steps, budget_tokens, tasks, updates, patience, validations;
    bool stop_early;
    HpOptimiserSettings optimiser;
    HpDataSettings data;
    union {
        max_align_t alignment;
        unsigned char bytes[HP_MAX_OWN_SETTINGS_BYTES];
    } own; /* the struct that the method's own keys describe */
} HpStageSettings;

static inline const void *hp_own_settings(const HpStageSettings *stage)
{
    return &stage->own;
}

/* Both describe an HpStageSettings. */
extern const HpKey hp_stage_keys[], hp_data_keys[];

/* The key that says how long a stage is, and its value where the recipe gives no length. */
typedef struct {
    const char *key;
    size_t most;         /* where validation will end the stage sooner */
    size_t under_budget; /* where budget_tokens will; 0 keeps the key's default */
} HpLength;

enum { HP_ENDLESS = 100000 }; /* so many steps or episodes that a budget runs out first */

extern const HpLength hp_length_in_steps, hp_length_in_epochs;
