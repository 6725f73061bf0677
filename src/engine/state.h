/* The inside of an engine, shared by the files of this folder. Every float pointer here lies in the
 * device's memory. */
#pragma once

#include "engine/cache.h"
#include "engine/engine.h"

/* A matrix or a vector of the model or its adapter. */
typedef struct {
    char *name;
    size_t rows, cols;
    bool is_vector, is_trained, is_adapter;
    bool is_adapted;     /* it has an adapter */
    float *values;       /* of a vector or a trained matrix */
    float *gradient;     /* if it is trained */
    HpMatrix packed;     /* of a matrix */
    HpMatrix transposed; /* its transpose, unless the plan has no room or no use for it */
} HpWeight;

/* All but `weight` may be NULL. `down` and `up` are the adapter's A and B. */
typedef struct {
    HpWeight *weight, *bias, *down, *up;
} HpProjection;

enum { HP_Q, HP_K, HP_V, HP_O, HP_GATE, HP_UP, HP_DOWN, HP_N_PROJECTIONS };

typedef struct {
    HpWeight *input_norm, *mlp_norm, *q_norm, *k_norm;
    HpProjection projections[HP_N_PROJECTIONS];
} HpLayer;

/* What a layer's backward pass needs from its forward pass. */
typedef struct {
    float *q, *raw_q, *raw_k; /* raw: before the heads' own norm */
    float *attended, *log_sum_exp, *middle, *gate, *up;
    float *low[HP_N_PROJECTIONS];
} HpTape;

typedef struct {
    size_t max_context, chunk_tokens, n_pages;
    size_t head_rows; /* choices whose logits exist at once */
    bool recompute, both_packings;
    size_t n_bytes; /* once allocated */
} HpPlan;

enum {
    HP_MAX_HEAD_ROWS = 256,
    HP_MASK_ROWS = 256, /* rows of the head that are unpacked at once, for masked choices */
    HP_STAGED_ROWS = 4 * HP_PACK_ROWS,
};

/* Buffers of chunk_tokens rows, unless said otherwise. */
typedef struct {
    float **x;     /* the input of each layer, and the last one's output; one if nothing trains */
    HpTape *tapes; /* one for each layer, or a single one */
    float *normed, *k, *v, *activated;
    float *picked, *picked_normed, *logits; /* head_rows */
    float *mask_weights;                    /* HP_MASK_ROWS */
    float *staged;                          /* HP_STAGED_ROWS of any matrix, as it is loaded */

    float *dx, *dnormed, *dwide, *dq, *spare, *dlow;
    float *dpicked; /* head_rows */
    /* For each layer: a row for each token of the chunk, and then one for each position, where the
     * gradients of the chunk's ancestors wait for their own chunk. */
    float **dk, **dv;
    void *transposed; /* room for any layer's matrix, without both_packings */
} HpBuffers;

struct HpEngine {
    HpModelConfig config;
    HpEngineOptions options; /* with every default filled in but the plan's */
    HpPlan plan;
    const HpKernels *kernels;
    HpDevice *device;
    const char *gpu_obstacle;

    GPtrArray *weights; /* HpWeight */
    HpWeight *embedding, *head, *final_norm;
    HpLayer *layers;
    GArray *params; /* HpParam */
    size_t n_trained;
    float *states[HP_STATE_MOMENT2 + 1];
    /* The trained matrices' packings lag behind their values until they are next needed. */
    bool packed_is_stale, transposed_is_stale, frozen_are_transposed;

    HpBuffers buffers;
    float *rope_table;
    char *pages;
    HpCache *cache;

    GQueue waiting, finished; /* HpGeneration */
    GQueue running;           /* the generations that hold pages, in blocks for g_free */
    uint64_t requested_tokens, forward_tokens, backward_tokens;
    gint64 phase_us[HP_N_PHASES];
};

/* Tells a GPU to start on the operations that have been queued so far. */
static inline void hp_submit(HpEngine *engine, bool recurs)
{
    if (engine->kernels->gpu)
        engine->kernels->gpu->submit(engine->device, recurs);
}

/* To be called before the first size_bytes of the cache's pages, or of a layer's dk or dv, are
 * used. A GPU gives these their memory only now, as a CPU's system does by itself. */
static inline void hp_grow(HpEngine *engine, void *memory, size_t size_bytes)
{
    if (engine->kernels->gpu)
        engine->kernels->gpu->grow(engine->device, memory, size_bytes);
}

static inline void hp_phase_end(HpEngine *engine, HpPhase phase, gint64 start_us)
{
    if (engine->kernels->gpu)
        engine->kernels->gpu->wait(engine->device);
    engine->phase_us[phase] += g_get_monotonic_time() - start_us;
}

static inline size_t hp_query_width(const HpEngine *engine)
{
    return engine->config.n_heads * engine->config.head_dim;
}

static inline size_t hp_key_width(const HpEngine *engine)
{
    return engine->config.n_kv_heads * engine->config.head_dim;
}

static inline size_t hp_layer_page_bytes(const HpEngine *engine)
{
    return engine->kernels->page_bytes(engine->config.n_kv_heads, engine->config.head_dim);
}

/* A page holds its tokens' keys and values for every layer. */
static inline size_t hp_page_bytes(const HpEngine *engine)
{
    return engine->config.n_layers * hp_layer_page_bytes(engine);
}

/* The most branches in one chunk of the backward pass, each of which pins pages of its own. */
static inline size_t hp_max_spans(const HpPlan *plan)
{
    return plan->chunk_tokens / 8 + 1;
}
