/* The engine: token ids in, token ids and log-probs out. It generates, scores, runs the backward
 * pass and takes optimiser steps. Callers hand it whole sequences; it finds what they share with
 * each other and with its cache, and computes that once.
 *
 * On a CPU, a token's log-prob depends only on the weights, their precision, the tokens before it,
 * its temperature, its mask and the kernel set, bit for bit. On a GPU, its rounding also depends on
 * the size of the batch. One thread uses an engine at a time. */
#pragma once

#include "base/error.h"
#include "base/random.h"
#include "engine/tokens.h"
#include "model/config.h"

typedef struct HpEngine HpEngine;

/* ---- Making an engine ---- */

/* Where the starting weights come from. `read` fills `out` with rows [first_row, first_row +
 * n_rows) of the tensor that transformers calls `name`, which must have the shape rows x cols. A
 * vector has rows == 1. */
typedef struct {
    bool (*read)(void *data, const char *name, size_t rows, size_t cols, size_t first_row,
                 size_t n_rows, float *out, GError **error);
    void *data;
} HpWeightSource;

typedef enum {
    HP_TRAIN_NONE, /* the model as it is; nothing to train */
    HP_TRAIN_LORA, /* an adapter on the projections of each block, but not on routed experts */
    HP_TRAIN_FULL, /* every weight */
} HpTrainMode;

/* How frozen matrices are kept. Quantised ones are rounded as they are loaded. Under int4, the
 * embeddings and the head have 8 bits, and under either, routers and DeltaNet's gates stay bf16. */
typedef enum {
    HP_PRECISION_BF16,
    HP_PRECISION_INT8,
    HP_PRECISION_INT4,
    HP_PRECISION_AUTO, /* the first of those that the engine can use, and that fits the budget */
} HpPrecision;

/* By HpPrecision; NULL past the last. */
const char *hp_precision_name(size_t index);

/* Zero or NULL picks the default of each field. */
typedef struct {
    const char *device;  /* "auto", "cpu" or "cuda": see hp_kernels_choose */
    const char *kernels; /* a set's name; default $HAIRPIN_KERNELS, or the best */
    size_t n_threads;    /* default: the cores that the process may use */
    size_t memory_bytes; /* for weights, optimiser, activations and cache; default from the shape */
    size_t max_context;  /* longest sequence; default and upper bound: the model's */
    size_t chunk_tokens; /* most tokens in one pass through the model; default from the budget */
    size_t n_tokens;     /* ids from here on are padding, never sampled or scored; default vocab */
    bool recompute;      /* recompute activations even where the budget could keep them */
    HpTrainMode train;
    HpPrecision precision; /* int8 and int4 need a CPU, and don't go with HP_TRAIN_FULL */
    float lora_alpha;      /* the adapter's output is scaled by alpha / rank */
    size_t lora_rank;      /* required with HP_TRAIN_LORA */
    uint64_t seed;         /* for the adapter's A matrices; B starts at 0 */
} HpEngineOptions;

/* The source is used only during the call. Fails with HP_ERROR_LIMIT, naming the bytes needed,
 * when no plan fits the budget. Memory for gradients and moments is touched only once used. */
HpEngine *hp_engine_new(const HpModelConfig *config, HpWeightSource source,
                        const HpEngineOptions *options, GError **error);
/* Fails as hp_engine_new would before it reads any weights: if no device can run the model, or no
 * plan fits the budget. */
bool hp_engine_check(const HpModelConfig *config, const HpEngineOptions *options, GError **error);
void hp_engine_free(HpEngine *engine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpEngine, hp_engine_free)

/* What the engine spends its time on. The backward pass includes its own forward pass. */
typedef enum {
    HP_PHASE_GENERATE,
    HP_PHASE_SCORE,
    HP_PHASE_BACKWARD,
    HP_PHASE_UPDATE,
    HP_N_PHASES,
} HpPhase;
extern const char *const hp_phase_names[HP_N_PHASES];

typedef struct {
    const char *kernels;
    bool is_gpu;
    const char *gpu_obstacle; /* why "auto" passed over a GPU that is there; otherwise NULL */
    size_t n_threads;
    HpTrainMode train;
    HpPrecision precision; /* never HP_PRECISION_AUTO */
    size_t max_context;    /* no sequence may be longer: callers check this first */
    size_t chunk_tokens;   /* the rest is the memory plan */
    size_t cache_tokens;
    size_t kept_tokens;  /* whose activations can wait for the backward pass */
    size_t memory_bytes; /* all that it reserved, of which a CPU takes only what is used */
    bool recompute;
    size_t n_bands;            /* groups of layers that the backward pass takes in turn */
    bool both_packings;        /* the backward pass keeps its own packing of the weights */
    uint64_t requested_tokens; /* what each sequence so far would have cost alone */
    uint64_t forward_tokens;   /* tokens that went through the model */
    uint64_t backward_tokens;
    double seconds[HP_N_PHASES];
} HpEngineInfo;

HpEngineInfo hp_engine_info(const HpEngine *engine);

/* Measures how fast the kernel set multiplies in registers on all its threads. */
double hp_engine_peak_gflops(HpEngine *engine);

/* Forgets cached keys and values. Never needed for correctness. No generation may be pending. */
void hp_engine_clear_cache(HpEngine *engine);

/* ---- Generate ---- */

typedef enum {
    HP_STOP_END,     /* a stop id, which the reply includes, or the end of a sequence of the trie */
    HP_STOP_CALLER,  /* should_stop said so */
    HP_STOP_LENGTH,  /* max_tokens */
    HP_STOP_CONTEXT, /* the sequence reached max_context, or the prompt was already too long */
} HpStop;

/* Says token by token what may be written, where the choices are too many for a trie. */
typedef struct HpGuide HpGuide;
struct HpGuide {
    /* The ids that may come next, ascending and lent until the next call; none for any id. */
    const HpToken *(*allow)(HpGuide *guide, size_t *n_allowed);
    /* Only where any id was allowed may it refuse one, and it must then allow a list. */
    bool (*take)(HpGuide *guide, HpToken id);
};

/* Draws a token in the engine's place, for sampling that needs all of the logits, such as top-p. */
typedef struct HpSampler HpSampler;
struct HpSampler {
    /* logits[i] belongs to allowed[i], or to the id i where `allowed` is NULL. They have no
     * temperature applied, and may be overwritten. `uniform` is in [0, 1). Returns an index among
     * the n, and sets the log-prob that the reply is to record. */
    size_t (*draw)(HpSampler *sampler, float *logits, const HpToken *allowed, size_t n,
                   double uniform, float *logp);
    bool leaves_logp; /* to the engine, which then records the model's own */
};

typedef struct {
    const HpToken *prompt; /* at least one token; everything here is lent until the result */
    size_t n_prompt;
    size_t max_tokens;       /* new tokens */
    HpRandom random;         /* the draw for a token is keyed by this and the token's position */
    const HpTrie *trie;      /* if set, the new tokens are one of its sequences */
    HpGuide *guide;          /* optional, in place of a trie */
    HpSampler *sampler;      /* optional; not asked where only one token is allowed */
    const HpToken *stop_ids; /* unused with a trie */
    size_t n_stop_ids;
    bool (*should_stop)(void *data, const HpReply *reply); /* optional; asked after each token */
    void *data;                                            /* the caller's */

    /* New tokens are appended here. What it already holds follows the prompt, so one reply can be
     * written in several generations. */
    HpReply *reply;
    float temperature; /* 0 takes the likeliest token, and reports log-probs at temperature 1 */
    HpStop stop;       /* set when it finishes */
} HpGeneration;

/* Queues a generation. The latest in the queue starts first, since its prefix is likeliest to be
 * cached. Any number may be queued: the engine runs as many at once as its memory allows. */
void hp_engine_submit(HpEngine *engine, HpGeneration *generation);
/* Runs the model until a generation has finished, and returns it; NULL when none is pending.
 * Scoring, the backward pass and changes of weights need every generation to have been returned. */
HpGeneration *hp_engine_poll(HpEngine *engine);
/* The same, but it makes one pass at most, so it may return NULL while some are pending. */
HpGeneration *hp_engine_advance(HpEngine *engine);
/* Submits them all and polls until none is pending. */
void hp_engine_generate(HpEngine *engine, HpGeneration *generations, size_t n);

/* ---- Score and backward ---- */

/* A response after a prompt. n_prompt >= 1, and n_prompt + n_response <= max_context. */
typedef struct {
    const HpToken *prompt, *response;
    size_t n_prompt, n_response;
    HpMasks masks;     /* zeroed: the whole vocabulary at every token */
    float temperature; /* 0 means 1 */
    float *logp;       /* out, n_response values. A token that its mask forces gets 0. */
} HpSequence;

/* The reply after `prompt`, under the masks that it was sampled with. */
HpSequence hp_reply_sequence(const HpReply *reply, const GArray *prompt, double temperature,
                             float *logp);

void hp_engine_score(HpEngine *engine, const HpSequence *sequences, size_t n);

/* The derivative of the loss by the log-prob of response token `index` of sequence `sequence`.
 * Called once for each token that its mask doesn't force, in no useful order. */
typedef float (*HpLossGradient)(void *data, size_t sequence, size_t index, float logp);

/* Scores the sequences (here `logp` may be NULL) and adds the loss's gradient to the engine's. A
 * loss that couples tokens, such as DPO, scores first and then returns constants. */
void hp_engine_backward(HpEngine *engine, const HpSequence *sequences, size_t n,
                        HpLossGradient gradient, void *data);

/* Told of sequences just before their gradients are asked for, perhaps more than once. It may call
 * hp_engine_score. */
typedef void (*HpLossPreparation)(void *data, const size_t *sequences, size_t n);

/* The same for a loss that couples a few sequences, and scores them only as `prepare` names them.
 * The backward pass can then use the activations of that scoring. */
void hp_engine_backward_coupled(HpEngine *engine, const HpSequence *sequences, size_t n,
                                HpLossPreparation prepare, HpLossGradient gradient, void *data);

/* While this is set, generation and scoring keep their activations as far as memory allows, and a
 * backward pass under the same weights doesn't compute those tokens again. It changes no result. */
void hp_engine_expect_backward(HpEngine *engine, bool expects);

/* ---- Step ---- */

typedef struct {
    double learning_rate, beta1, beta2, epsilon, weight_decay;
    double max_grad_norm; /* 0 for no clipping */
    uint64_t step;        /* counted from 1 since the moments were zeroed, for bias correction */
} HpAdamW;

/* Applies and clears the gradient, and gives its norm before clipping. A gradient that is not
 * finite is cleared and fails with HP_ERROR_NUMERIC, leaving weights and moments as they were.
 * Among ranks it is collective (base/cluster.h), and applies the sum of their gradients. */
bool hp_engine_step(HpEngine *engine, const HpAdamW *adamw, double *grad_norm, GError **error);

/* ---- The trained weights ---- */

/* The trained tensors lie end to end in one fp32 vector. They are named as in a checkpoint of
 * transformers (full training) or of PEFT (LoRA). */
typedef struct {
    const char *name;
    size_t rows, cols; /* a vector has rows == 1 and is_vector set */
    bool is_vector;
    size_t offset; /* in floats */
} HpParam;

typedef enum { HP_STATE_WEIGHTS, HP_STATE_GRADIENT, HP_STATE_MOMENT1, HP_STATE_MOMENT2 } HpState;

const HpParam *hp_engine_params(const HpEngine *engine, size_t *n_params);
size_t hp_engine_n_trained(const HpEngine *engine); /* floats in the vector */
/* Copies floats [offset, offset + n) of a vector out or in. NULL `values` writes zeros. New
 * weights take effect at once, so a reference policy is a copy that is swapped in. Each rank holds
 * a shard of the moments, so reading those is collective. */
void hp_engine_read(const HpEngine *engine, HpState state, size_t offset, size_t n, float *values);
void hp_engine_write(HpEngine *engine, HpState state, size_t offset, size_t n, const float *values);
