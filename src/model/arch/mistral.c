/* Mistral, which is Llama with an optional sliding window, and Mixtral, which adds experts. */
#include "model/arch/family.h"

static void read_mistral(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_require(reader, "hidden_act", "silu");
    config->rope = hp_config_rope(reader, 0);
    if (!hp_config_layer_types(reader, config, HP_MIXER_NONE) &&
        hp_config_get(reader, "sliding_window"))
        hp_config_alternate(config, HP_MIXER_SLIDING, SIZE_MAX);
    hp_config_window(reader, config);
}

static void read_mixtral(HpConfigReader *reader, HpModelConfig *config)
{
    read_mistral(reader, config);
    hp_config_experts(reader, config, "num_local_experts", "intermediate_size");
    config->experts.normalises = true;
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].feed_forward = HP_FEED_EXPERTS;
}

/* llama.cpp's Llama has no window, so the file offers only the context that fits in one. */
static const char *describe_gguf(const HpModelConfig *config, HpGgufShape *shape)
{
    if (config->window)
        hp_gguf_set_size(shape, "context_length", MIN(config->window, config->max_context));
    return hp_llama.describe_gguf(config, shape);
}

const HpFamily hp_mistral = {
    .text = {"mistral", "MistralForCausalLM"},
    .defaults =
        "{'max_position_embeddings': 131072, 'num_key_value_heads': 8, 'sliding_window': 4096}",
    .read = read_mistral,
    .describe_gguf = describe_gguf,
};

static const HpName mixtral_names[] = {
    {HP_BLOCK_EXPERTS, HP_ROUTER, "block_sparse_moe.gate.", NULL},
    {HP_BLOCK_EXPERTS, HP_EXPERT_GATE, "block_sparse_moe.experts.#.w1.", NULL},
    {HP_BLOCK_EXPERTS, HP_EXPERT_UP, "block_sparse_moe.experts.#.w3.", NULL},
    {HP_BLOCK_EXPERTS, HP_EXPERT_DOWN, "block_sparse_moe.experts.#.w2.", NULL},
    {0},
};

const HpFamily hp_mixtral = {
    .text = {"mixtral", "MixtralForCausalLM"},
    .defaults = "{'max_position_embeddings': 131072, 'num_key_value_heads': 8, 'rope_theta': 1e6,"
                " 'rms_norm_eps': 1e-5, 'num_local_experts': 8, 'num_experts_per_tok': 2}",
    .names = mixtral_names,
    .read = read_mixtral,
    .describe_gguf = describe_gguf,
};
