/* SmolLM3: Llama, in which some layers have no rope. */
#include "model/arch/family.h"

static void read_smollm3(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_refuse(reader, "use_sliding_window");
    hp_llama.read(reader, config);
    /* Despite its name, the list has a 1 for each layer with rope. */
    const json_t *listed = hp_config_get(reader, "no_rope_layers");
    size_t period = hp_config_size(reader, "no_rope_layer_interval", 4, HP_MAX_LAYERS);
    if (listed && json_array_size(listed) < config->n_layers)
        hp_config_fail(reader, HP_ERROR_INPUT, "no_rope_layers is not a list of %zu layers",
                       config->n_layers);
    for (size_t i = 0; i < config->n_layers; i++) {
        const json_t *flag = json_array_get(listed, i);
        config->layers[i].lacks_rope =
            listed ? !json_is_true(flag) && json_number_value(flag) == 0 : (i + 1) % period == 0;
    }
}

static const char *describe_gguf(const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = "smollm3";
    shape->rotates_neighbours = true;
    for (size_t i = 0; i < config->n_layers; i++)
        if (config->layers[i].lacks_rope != (i % 4 == 3))
            return "no_rope_layers other than every fourth";
    if (config->out_bias)
        return "attention_bias";
    return config->mlp_bias ? "mlp_bias" : NULL;
}

const HpFamily hp_smollm3 = {
    .text = {"smollm3", "SmolLM3ForCausalLM"},
    .defaults = "{'max_position_embeddings': 32768, 'num_key_value_heads': 4, 'rope_theta': 2e6,"
                " 'tie_word_embeddings': true}",
    .read = read_smollm3,
    .describe_gguf = describe_gguf,
};
