/* A family of models: how to read its config.json, and what its tensors are called. One that is
 * made of known blocks needs only a file here, and a place in the list in config.c. */
#pragma once

#include "model/config_reader.h"
#include "model/names.h"

typedef struct {
    const char *model_type, *name;
} HpModelClass;

/* What a GGUF file says of a model. */
typedef struct {
    const char *architecture;
    json_t *keys;             /* within the architecture's; it starts with those that all have */
    bool rotates_neighbours;  /* llama.cpp pairs the features 2i and 2i + 1 for rope */
    bool takes_rope_divisors; /* in the tensor rope_freqs, for scaling that it has no name for */
} HpGgufShape;

struct HpFamily {
    HpModelClass text;
    HpModelClass multimodal; /* if some checkpoints have the decoder under text_config */
    const char *defaults;    /* transformers', as JSON with single quotes */
    const char *eps_key;     /* NULL for rms_norm_eps */
    const HpName *names;     /* those that differ from the usual, up to a zeroed row; optional */
    const char *spare;       /* a pattern for tensors that are stored but not used; optional */
    /* Reads what config.c doesn't: all but the sizes that Llama has too. */
    void (*read)(HpConfigReader *reader, HpModelConfig *config);
    /* Returns a setting that llama.cpp's version of the family lacks, or NULL. */
    const char *(*describe_gguf)(const HpModelConfig *config, HpGgufShape *shape);
};

extern const HpFamily hp_llama, hp_mistral, hp_mixtral, hp_smollm3, hp_qwen2, hp_qwen3,
    hp_qwen3_moe, hp_qwen3_5, hp_qwen3_5_moe, hp_gemma3, hp_gemma4, hp_lfm2, hp_nemotron_h;

const HpFamily *hp_family_of(const HpModelConfig *config);

/* ---- For describe_gguf ---- */

static inline void hp_gguf_set_size(HpGgufShape *shape, const char *key, size_t value)
{
    json_object_set_new(shape->keys, key, json_integer((json_int_t)value));
}

static inline void hp_gguf_set_real(HpGgufShape *shape, const char *key, double value)
{
    json_object_set_new(shape->keys, key, json_real(value));
}

/* Sets the key to a list with a value for each layer. */
static inline void hp_gguf_set_layers(HpGgufShape *shape, const char *key,
                                      const HpModelConfig *config,
                                      size_t (*of_layer)(const HpModelConfig *, size_t))
{
    json_t *values = json_array();
    for (size_t i = 0; i < config->n_layers; i++)
        json_array_append_new(values, json_integer((json_int_t)of_layer(config, i)));
    json_object_set_new(shape->keys, key, values);
}

/* For that function: the key heads of a layer with full attention, and 0 for any other. */
static inline size_t hp_layer_kv_heads(const HpModelConfig *config, size_t layer)
{
    return config->layers[layer].mixer == HP_MIXER_ATTENTION ? config->n_kv_heads : 0;
}

/* n if just every n-th layer has full attention, and otherwise 0. */
static inline size_t hp_full_attention_period(const HpModelConfig *config)
{
    size_t period = 1;
    while (period <= config->n_layers && config->layers[period - 1].mixer != HP_MIXER_ATTENTION)
        period++;
    for (size_t i = 0; i < config->n_layers; i++)
        if ((config->layers[i].mixer == HP_MIXER_ATTENTION) != ((i + 1) % period == 0))
            return 0;
    return period;
}
