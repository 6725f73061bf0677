/* A policy: the model that a run trains or plays. It is a model in an engine, with a run's trained
 * weights where it has some (policy.c), or else a hosted one (hosted_policy.c). */
#pragma once

#include "agent/agent.h"

typedef struct {
    const char *model;
    /* A PEFT adapter to start from, unless there is a checkpoint. It brings its own `train`, rank
     * and alpha. May be NULL. */
    const char *adapter;
    const char *chat_format; /* NULL for the model's own template */
    const char *train;       /* "lora" or "full"; NULL for a model that only plays */
    /* A name of hp_precision_name. NULL means auto for a model, but bf16 for a run's, since a run
     * stores any other precision that it was trained with. */
    const char *precision;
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

typedef struct HpPolicy HpPolicy;

typedef struct {
    bool has_weights; /* so it can be trained, validated and exported */
    /* As hp_agent_new. The policy must outlive the agent. */
    HpAgent *(*agent_new)(const HpPolicy *policy, const HpEnv *env, const HpAgentSettings *settings,
                          GError **error);
    /* What a run stores, to know its model again. */
    char *(*identity_dup)(const HpPolicy *policy, GError **error);
    HpEngineInfo (*info)(const HpPolicy *policy); /* see hp_policy_info */
    void (*clear_cache)(HpPolicy *policy);
    void (*reset_optimiser)(HpPolicy *policy);
    /* As the functions of run/checkpoint.h. Saving is collective, and `folder` is NULL on every
     * rank but the leader. */
    bool (*save)(const HpPolicy *policy, const char *folder, bool with_moments, GError **error);
    bool (*load)(HpPolicy *policy, const char *folder, bool with_moments, GError **error);
} HpPolicyOps;

extern const HpPolicyOps hp_local_policy_ops;

struct HpPolicy {
    const HpPolicyOps *ops;
    HpModel *model; /* this and the engine are set if it has_weights */
    HpEngine *engine;
    const char *address; /* this and the account are lent to a hosted one */
    HpAccount *account;
};

/* What it has cost this process. That is all zeros for a hosted model. */
static inline HpEngineInfo hp_policy_info(const HpPolicy *policy)
{
    return policy->ops->info(policy);
}

/* The choices for `train`, by index; NULL past the last. */
const char *hp_train_mode_name(size_t index);
HpTrainMode hp_train_mode(const HpPolicySettings *settings);
/* The precision of that name, or `fallback` for NULL. */
HpPrecision hp_precision_named(const char *name, HpPrecision fallback);

/* Opens the model alone, and refuses it if it is not the one that the origin was trained on. */
HpModel *hp_policy_model_open(const HpPolicySettings *settings, HpOrigin origin,
                              HpProgress download, GError **error);

/* `seed` draws a new adapter, or the parts that a given one lacks. If the model is quantised
 * without being asked to be, that is said on standard error. */
HpPolicy *hp_policy_open(const HpPolicySettings *settings, HpOrigin origin, uint64_t seed,
                         HpProgress download, GError **error);
/* Its agents are those of hp_agent_new_hosted. */
HpPolicy *hp_hosted_policy_new(const char *address, HpAccount *account);
/* A sentence if the settings ask for a longer context than the model has; else NULL. */
char *hp_policy_context_warning_dup(const HpPolicy *policy, const HpPolicySettings *settings);
void hp_policy_free(HpPolicy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpPolicy, hp_policy_free)
