/* The inside of an engine, shared by the files of this folder. Every float pointer here lies in the
 * device's memory. */
#pragma once

#include "engine/block/routing.h"
#include "engine/cache.h"
#include "engine/engine.h"
#include "engine/state_cache.h"
#include "model/layout.h"

/* A matrix or a vector of the model or its adapter. */
typedef struct {
    char *name;
    size_t rows, cols;
    size_t first_row, stored_rows; /* within the tensor of that name, which may stack several */
    bool is_vector, is_trained, is_adapter;
    bool is_adapted;   /* it has an adapter */
    bool is_packed;    /* as all matrices are, but a convolution's */
    bool is_table;     /* an embedding, whose rows are looked up */
    size_t least_bits; /* that it may be quantised to; 0 if it may not be */
    float norm_offset; /* of a norm */
    float *constants;  /* of what is never trained, in the host's memory */
    float *values;     /* of what is trained or not packed */
    float *gradient;   /* if it is trained */
    HpMatrix packed;
    size_t bits;         /* of `packed` under the plan, if it is quantised; else 0 */
    HpMatrix transposed; /* its transpose, unless the plan has no room or no use for it */
} HpWeight;

/* Any may be NULL. `down` and `up` are the adapter's A and B. */
typedef struct {
    HpWeight *weight, *bias, *down, *up;
} HpModule;

enum { HP_N_SAVED = 7, HP_N_WORK = 12, HP_MAX_RUNNING = 128 };

/* What a block's backward pass needs from its forward pass. */
typedef struct {
    float *output;            /* before a norm of its own */
    float *saved[HP_N_SAVED]; /* each kind of block has its own list */
    float *low[HP_N_ROLES];
} HpTape;

typedef struct {
    const HpRopeConfig *config; /* NULL if no block uses it */
    size_t head_dim;
    float *values;
} HpRopeTable;

typedef struct HpBlockOps HpBlockOps;
typedef struct HpActivationCache HpActivationCache;

typedef struct {
    HpBlock shape;
    const HpBlockOps *ops;
    size_t place; /* among its layer's blocks */
    HpModule modules[HP_N_ROLES];
    HpModule (*experts)[3];
    const HpRopeTable *rope;                /* NULL for none */
    size_t page_offset_bytes, state_offset; /* of its part of a page and of a recurrent state */

    /* In training. The first block has its x anyway. */
    float *x; /* its input */
    HpTape tape;
    HpRouting *routing;
    /* A row for each token of the chunk, and then one for each position, where the gradients of the
     * chunk's ancestors wait for their own chunk. */
    float *dk, *dv;
} HpLoadedBlock;

typedef struct {
    HpPrecision precision;
    size_t max_context, chunk_tokens, n_pages;
    size_t n_states, state_interval; /* recurrent states, and the tokens between those kept */
    size_t head_rows;                /* choices whose logits exist at once */
    size_t kept_tokens[2], activation_floats; /* of the activation cache, by HpKept and in all */
    bool recompute, both_packings;
    size_t n_bands; /* see bands.h */
    size_t n_bytes; /* once allocated */
} HpPlan;

enum {
    HP_MAX_HEAD_ROWS = 256,
    HP_MASK_ROWS = 256, /* rows of the head that are unpacked at once, for masked choices */
    HP_STAGED_ROWS = 4 * HP_PACK_ROWS,
};

/* Buffers of chunk_tokens rows, unless said otherwise. */
typedef struct {
    float *output, *normed;
    HpTape tapes[HP_MAX_LAYER_BLOCKS]; /* for each place in a layer, where a block has none of its
                                          own */
    float *work[HP_N_WORK];
    float *layer_inputs, *layer_projected;
    float *zeros;                                      /* one row, of any width */
    float *picked, *picked_normed, *logits, *uncapped; /* head_rows */
    float *mask_weights;                               /* HP_MASK_ROWS */
    float *staged; /* HP_STAGED_ROWS of any matrix, as it is loaded */

    float *dx, *dnormed, *dlow;
    float *dpicked;         /* head_rows */
    float *between_bands;   /* hp_band_nodes, if there are several bands */
    float *state_gradients; /* hp_max_state_gradients slots */
    void *transposed;       /* room for any layer's matrix, without both_packings */
} HpBuffers;

struct HpEngine {
    HpModelConfig config;
    HpEngineOptions options; /* with every default filled in but the plan's */
    HpPlan plan;
    const HpKernels *kernels;
    HpDevice *device;
    const char *gpu_obstacle;

    GPtrArray *weights;         /* HpWeight */
    HpModule outer[HP_N_ROLES]; /* what lies outside the blocks; a tied head is the embedding */
    HpLoadedBlock *blocks;
    size_t n_blocks;
    GArray *params; /* HpParam */
    size_t n_trained;
    float *states[HP_STATE_MOMENT2 + 1];
    /* The trained matrices' packings lag behind their values until they are next needed. */
    bool packed_is_stale, transposed_is_stale, frozen_are_transposed;

    HpBuffers buffers;
    HpRopeTable ropes[2]; /* for full attention, and for sliding attention if that differs */
    char *pages;
    size_t page_bytes; /* a page holds its tokens' keys and values for every block */
    HpCache *cache;
    float *recurrent_states;
    size_t state_floats; /* a state has a part for every recurrent block; 0 if there is none */
    HpStateCache *state_cache;
    float *activations;
    HpActivationCache *activation_cache;
    bool expects_backward, is_in_backward;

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

/* To be called before the first size_bytes of the cache's pages or states, or of their gradients,
 * are used. A GPU gives these their memory only now, as a CPU's system does by itself. */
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

/* Of the keys that the block itself makes. */
static inline size_t hp_key_width(const HpLoadedBlock *block)
{
    return block->modules[HP_K].weight ? block->modules[HP_K].weight->rows : 0;
}

static inline bool hp_is_recurrent(const HpEngine *engine)
{
    return engine->state_floats > 0;
}

static inline double hp_state_bytes(const HpEngine *engine)
{
    return (double)engine->state_floats * sizeof(float);
}

/* The most branches in one chunk of the backward pass, each of which pins pages of its own, and a
 * recurrent state. With those, it is also the most forks whose gradients wait for an earlier chunk.
 */
static inline size_t hp_max_spans(const HpEngine *engine)
{
    size_t n_tokens = engine->plan.chunk_tokens;
    return hp_is_recurrent(engine) ? n_tokens / 64 + 2 : n_tokens / 8 + 1;
}

/* For a chunk's spans, the forks that wait, and the next chunk's start. */
static inline size_t hp_max_state_gradients(const HpEngine *engine)
{
    return 2 * hp_max_spans(engine) + 1;
}
