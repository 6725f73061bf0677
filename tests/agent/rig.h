/* A tiny checkpoint set to play the game of cues.h. */
#pragma once

#include "agent/cues.h"
#include "agent/rollout.h"

/* Zero or NULL picks the default of each field. */
typedef struct {
    const char *model;     /* a folder of tests/fixtures, or an absolute path; default "llama" */
    const char *tokenizer; /* for "llama": a file of tests/fixtures/text, or an absolute path */
    const char *quirks;    /* for cues_new */
    const char *chat_format, *style, *context, *thinking;
    size_t thinking_tokens, window, max_turns, max_reply_tokens, live_episodes;
    bool unconstrained, list_actions;
    double temperature;
    bool lora; /* instead of training every weight */
    const char *kernels;
    size_t n_threads, max_context, chunk_tokens, memory_bytes;
} RigOptions;

typedef struct {
    HpModel *model;
    HpEngine *engine;
    HpEnv *env;
    HpAgent *agent;
} Rig;

Rig *rig_new(RigOptions options);
void rig_free(Rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

/* Trees of the first n_tasks training tasks, each with n_attempts rollouts played to the end. */
GPtrArray *rig_play(const Rig *rig, size_t n_tasks, size_t n_attempts, uint64_t seed);
/* A tree whose one episode has taken the actions, which end with NULL, by script. */
HpTree *rig_script(const Rig *rig, const char *const *actions);
/* The share of the test tasks that the policy wins. */
double rig_success(const Rig *rig);

/* A new array that lends the turns of the trees' episodes of one kind. */
GPtrArray *rig_list_turns(const GPtrArray *trees, HpEpisodeKind kind);
/* The reply's log-probs after `prompt`, under its masks, scored afresh and alone. */
float *rig_score(const Rig *rig, const GArray *prompt, const HpReply *reply);
/* The ids as text, with special tokens spelt out. */
char *rig_decode(const Rig *rig, const GArray *ids);
/* A whole vector of the engine, as floats. */
GArray *rig_read(const Rig *rig, HpState state);

bool arrays_equal(GArray *a, GArray *b);
