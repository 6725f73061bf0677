/* A model as a list of blocks, with the tensors that each has. Loading, LoRA, the memory plan, the
 * cache and the exports all follow from it. */
#pragma once

#include "model/config.h"
#include "model/safetensors.h"

/* A block is a residual branch: x += block(norm(x)). */
typedef enum {
    HP_BLOCK_NONE, /* stands for what lies outside the blocks */
    HP_BLOCK_ATTENTION,
    HP_BLOCK_DELTA_NET,
    HP_BLOCK_MAMBA,
    HP_BLOCK_CONVOLUTION,
    HP_BLOCK_MLP,
    HP_BLOCK_EXPERTS,
    HP_BLOCK_LAYER_INPUT, /* Gemma 4's gate on a layer's own embedding */
    HP_N_BLOCK_KINDS,
} HpBlockKind;

/* What a weight is for. The three matrices of an MLP follow each other. */
typedef enum {
    HP_EMBEDDING,
    HP_HEAD,
    HP_LAYER_EMBEDDING,
    HP_LAYER_PROJECTION,
    HP_NORM, /* of a block's input, or of the head's */
    HP_POST_NORM,
    HP_INNER_NORM,
    HP_Q,
    HP_K,
    HP_V,
    HP_Q_NORM,
    HP_K_NORM,
    HP_GATE,
    HP_UP,
    HP_OUT, /* a block's last projection */
    HP_IN,
    HP_CONV,
    HP_BETA,
    HP_ALPHA,
    HP_A_LOG,
    HP_DT_BIAS,
    HP_SKIP,
    HP_ROUTER,
    HP_SHARED_ROUTER,
    HP_EXPERT_GATE,
    HP_EXPERT_UP,
    HP_EXPERT_DOWN,
    HP_SHARED_GATE,
    HP_SHARED_UP,
    HP_SHARED_DOWN,
    HP_ROUTER_BIAS, /* from here on they are constants, which even full training leaves alone */
    HP_LAYER_SCALE,
    HP_N_ROLES,
} HpRole;

enum { HP_MAX_LAYER_BLOCKS = 3 };

typedef struct {
    HpBlockKind kind;
    size_t layer;
    /* Of attention. */
    size_t n_kv_heads, head_dim;
    size_t window;   /* 0 for none */
    size_t kv_block; /* the block whose keys and values it reads, which is mostly itself */
    bool has_rope;
} HpBlock;

/* A weight or a bias. It is a whole tensor, unless that stacks the matrices of experts. */
typedef struct {
    HpTensor tensor;
    size_t first_row, n_rows;
    HpBlockKind kind;
    size_t block, expert; /* where they apply */
    HpRole role;
    bool is_bias;
    const char *module;    /* if LoRA adapts it: its name in transformers and PEFT */
    const char *gguf_name; /* the same for all experts */
} HpPart;

typedef struct {
    GArray *blocks; /* HpBlock */
    GArray *parts;  /* HpPart; those of one tensor follow each other, in order */
    GStringChunk *names;
} HpLayout;

HpLayout *hp_layout_new(const HpModelConfig *config);
void hp_layout_free(HpLayout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpLayout, hp_layout_free)

/* Its tensors alone, as a new array of HpTensor that owns the names. The head is there only if it
 * is untied. */
GArray *hp_model_layout_new(const HpModelConfig *config);

/* What the names of the decoder's tensors start with, in the checkpoint. */
const char *hp_layout_prefix(const HpModelConfig *config);
/* The names of the embedding and of the head, even if the head is tied. */
char *hp_layout_embedding_dup(const HpModelConfig *config);
char *hp_layout_head_dup(const HpModelConfig *config);

static inline bool hp_part_is_constant(const HpPart *part)
{
    return part->role >= HP_ROUTER_BIAS;
}

/* Of a routed one. */
static inline bool hp_part_is_expert(const HpPart *part)
{
    return part->role >= HP_EXPERT_GATE && part->role <= HP_EXPERT_DOWN;
}

/* Whether the config's norm_offset is added to it. */
static inline bool hp_role_takes_offset(HpRole role)
{
    return role == HP_NORM || role == HP_POST_NORM || role == HP_Q_NORM || role == HP_K_NORM;
}

/* PEFT's name for the matrix 'A' or 'B' of the part's adapter. */
char *hp_adapter_name_dup(const HpPart *part, char matrix);
