/* A policy: a model in an engine, with a run's trained weights where it has some. */
#pragma once

#include "engine/engine.h"
#include "model/model.h"

typedef struct {
    const char *model;
    /* A PEFT adapter to start from, unless there is a checkpoint. It brings its own `train`, rank
     * and alpha. May be NULL. */
    const char *adapter;
    const char *chat_format; /* NULL for the one that the model's template is recognised as */
    const char *train;       /* "lora" or "full"; NULL for a model that only plays */
    size_t lora_rank;
    double lora_alpha;
    /* Zero or NULL leaves each of these to the engine. */
    const char *device, *kernels;
    size_t threads, memory_mb, max_context, chunk_tokens;
} HpPolicySettings;

/* Where trained weights come from; zeroed for none. */
typedef struct {
    const char *checkpoint;     /* a folder to load, or NULL */
    const char *model_identity; /* of the model that they were trained on */
} HpOrigin;

typedef struct {
    HpModel *model;
    HpEngine *engine;
} HpPolicy;

/* The choices for `train`, by index; NULL past the last. */
const char *hp_train_mode_name(size_t index);
HpTrainMode hp_train_mode(const HpPolicySettings *settings);

/* Opens the model alone, and refuses it if it is not the one that the origin was trained on. */
HpModel *hp_policy_model_open(const HpPolicySettings *settings, HpOrigin origin,
                              HpProgress download, GError **error);

/* `seed` draws a new adapter, or the parts that a given one lacks. */
HpPolicy *hp_policy_open(const HpPolicySettings *settings, HpOrigin origin, uint64_t seed,
                         HpProgress download, GError **error);
/* A sentence if the settings ask for a longer context than the model has; else NULL. */
char *hp_policy_context_warning_dup(const HpPolicy *policy, const HpPolicySettings *settings);
void hp_policy_free(HpPolicy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpPolicy, hp_policy_free)
