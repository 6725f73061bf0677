/* Llama, whose layout SmolLM2 and many others have too. */
#include "model/arch/family.h"

static void read_llama(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_require(reader, "hidden_act", "silu");
    config->rope = hp_config_rope(reader, 0);
    config->qkv_bias = config->out_bias = hp_config_flag(reader, "attention_bias");
    config->mlp_bias = hp_config_flag(reader, "mlp_bias");
    hp_config_layer_types(reader, config, HP_MIXER_NONE);
    for (size_t i = 0; i < config->n_layers; i++)
        if (config->layers[i].mixer == HP_MIXER_SLIDING)
            hp_config_fail(reader, HP_ERROR_UNSUPPORTED,
                           "layer_types has sliding-window attention, which Llama lacks");
}

static const char *describe_gguf(G_GNUC_UNUSED const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = "llama";
    shape->rotates_neighbours = shape->takes_rope_divisors = true;
    return NULL;
}

const HpFamily hp_llama = {
    .text = {"llama", "LlamaForCausalLM"},
    .defaults = "{'max_position_embeddings': 2048}",
    .read = read_llama,
    .describe_gguf = describe_gguf,
};
