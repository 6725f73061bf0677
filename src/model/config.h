/* The shape of a decoder, as config.json gives it. Whatever is left zero is as in Llama. */
#pragma once

#include "base/error.h"
#include "model/rope.h"

#include <stddef.h>
#include <stdint.h>

enum { HP_MAX_LAYERS = 1024 };

/* A layer has a block that mixes tokens, and then one that works on each alone. */
typedef enum {
    HP_MIXER_ATTENTION,
    HP_MIXER_SLIDING,
    HP_MIXER_DELTA_NET,
    HP_MIXER_MAMBA,
    HP_MIXER_CONVOLUTION,
    HP_MIXER_NONE,
} HpMixer;

typedef enum { HP_FEED_MLP, HP_FEED_EXPERTS, HP_FEED_NONE } HpFeedForward;

typedef struct {
    uint8_t mixer, feed_forward; /* an HpMixer and an HpFeedForward */
    bool lacks_rope;
} HpLayerConfig;

/* The first two are gated. */
typedef enum { HP_MLP_SWIGLU, HP_MLP_GEGLU, HP_MLP_SQUARED_RELU } HpMlpType;

typedef struct {
    size_t n, n_active, width;
    size_t shared_width; /* of an expert that takes every token; 0 for none */
    bool gates_shared;   /* its output is scaled by a sigmoid */
    bool normalises;     /* the active experts' weights sum to 1 */
    /* Routing is by sigmoids in place of a softmax, with a bias on the choice, and with weights
     * that are multiplied by this. 0 for a softmax. */
    double sigmoid_scale;
    bool are_stacked; /* the checkpoint holds all experts' matrices in two tensors */
} HpExpertsConfig;

typedef struct HpFamily HpFamily;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped for the reader */
typedef struct {
    const HpFamily *family; /* NULL for Llama */
    bool is_multimodal;     /* the decoder is one part of the checkpoint */
    const char *prefix;     /* of the tensors' names; NULL for the family's usual one */

    size_t n_layers, hidden;
    size_t vocab;       /* rows of the embedding and the head, padding included */
    size_t max_context; /* positions */
    bool tied;          /* the head is the embedding */
    float norm_eps;
    float norm_offset;     /* added to the weights of norms */
    bool post_norms;       /* each block's output is normalised too */
    bool scales_embedding; /* by sqrt(hidden) */
    double logit_cap;      /* logits are cap tanh(x / cap); 0 for none */
    HpLayerConfig layers[HP_MAX_LAYERS];

    size_t intermediate;
    HpMlpType mlp_type;
    bool mlp_bias;
    HpExpertsConfig experts;

    size_t n_heads, n_kv_heads, head_dim;
    bool qkv_bias;        /* q_proj, k_proj and v_proj have biases */
    bool out_bias;        /* o_proj has one */
    bool qk_norm;         /* each query and key head is normalised, as in Qwen3 */
    bool gates_attention; /* q_proj also makes a sigmoid gate for the output */
    double score_divisor; /* q . k is divided by its root; 0 for head_dim */
    size_t window;        /* the tokens that a sliding layer sees */
    HpRopeConfig rope;
    HpRopeConfig sliding_rope; /* zeroed where sliding layers use `rope` */

    size_t n_taps;       /* of the convolutions */
    bool conv_bias;      /* they have biases */
    bool recurrent_bias; /* so do the projections of their blocks */
    struct {
        size_t n_heads, n_key_heads, key_dim, value_dim;
    } scan; /* of DeltaNet and Mamba-2 */

    /* Gemma 4's own. */
    size_t full_head_dim, full_kv_heads; /* of the layers that don't slide; 0 where the same */
    bool full_keys_are_values;           /* those layers have no v_proj */
    bool v_norm;                         /* each value head is normalised, without weights */
    size_t n_shared_kv_layers; /* the last layers use the keys and values of earlier ones */
    bool widens_shared_mlp;    /* and have MLPs of twice the width */
    size_t layer_input_dim;    /* each layer has an embedding of its own, this wide */
    bool scales_layers;        /* each layer's output is multiplied by a stored number */
} HpModelConfig;

/* Reads a config.json. An architecture or setting that the engine can't run is refused by name. */
bool hp_model_config_read(const char *path, HpModelConfig *config, GError **error);
