/* Qwen3.5, dense or with experts: Gated DeltaNet between layers of gated attention. For text, its
 * multimodal rope is plain rope. */
#include "model/arch/family.h"

static void read_dense(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_require(reader, "hidden_act", "silu");
    config->rope = hp_config_rope(reader, 0.25);
    config->norm_offset = 1;
    config->qk_norm = config->gates_attention = true;
    config->qkv_bias = config->out_bias = hp_config_flag(reader, "attention_bias");
    if (!hp_config_layer_types(reader, config, HP_MIXER_DELTA_NET))
        hp_config_alternate(config, HP_MIXER_DELTA_NET,
                            hp_config_size(reader, "full_attention_interval", 4, HP_MAX_LAYERS));
    config->n_taps = hp_config_size(reader, "linear_conv_kernel_dim", 4, HP_MAX_HEADS);
    config->scan.n_heads = hp_config_size(reader, "linear_num_value_heads", 32, HP_MAX_HEADS);
    config->scan.n_key_heads = hp_config_size(reader, "linear_num_key_heads", 16, HP_MAX_HEADS);
    config->scan.key_dim = hp_config_size(reader, "linear_key_head_dim", 128, HP_MAX_HEADS);
    config->scan.value_dim = hp_config_size(reader, "linear_value_head_dim", 128, HP_MAX_HEADS);
}

static void read_moe(HpConfigReader *reader, HpModelConfig *config)
{
    read_dense(reader, config);
    hp_config_experts(reader, config, "num_experts", "moe_intermediate_size");
    config->experts.shared_width =
        hp_config_size(reader, "shared_expert_intermediate_size", 512, HP_MAX_WIDTH);
    config->experts.normalises = config->experts.gates_shared = true;
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].feed_forward = HP_FEED_EXPERTS;
}

static const char *describe_gguf(const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = config->experts.n ? "qwen35moe" : "qwen35";
    /* Pairs take turns among an image's three coordinates, which for text are all the position. */
    int n_pairs = (int)hp_rope_width(&config->rope, config->head_dim) / 2;
    json_object_set_new(shape->keys, "rope.dimension_sections",
                        json_pack("[iiii]", (n_pairs + 2) / 3, (n_pairs + 1) / 3, n_pairs / 3, 0));
    hp_gguf_set_size(shape, "full_attention_interval", hp_full_attention_period(config));
    if (!hp_full_attention_period(config))
        return "layer_types that don't repeat";
    if (config->scan.key_dim != config->scan.value_dim)
        return "a linear_value_head_dim other than linear_key_head_dim";
    return config->out_bias ? "attention_bias" : NULL;
}

static const HpName names[] = {
    {HP_BLOCK_MLP, HP_NORM, NULL, "post_attention_norm."},
    {HP_BLOCK_EXPERTS, HP_NORM, NULL, "post_attention_norm."},
    {0},
};

const HpFamily hp_qwen3_5 = {
    .text = {"qwen3_5_text", "Qwen3_5ForCausalLM"},
    .multimodal = {"qwen3_5", "Qwen3_5ForConditionalGeneration"},
    .defaults = "{'max_position_embeddings': 32768, 'num_key_value_heads': 4, 'head_dim': 256}",
    .names = names,
    .read = read_dense,
    .describe_gguf = describe_gguf,
};

const HpFamily hp_qwen3_5_moe = {
    .text = {"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM"},
    .multimodal = {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration"},
    .defaults = "{'max_position_embeddings': 32768, 'num_key_value_heads': 2, 'head_dim': 256,"
                " 'intermediate_size': 512, 'moe_intermediate_size': 512, 'num_experts': 256,"
                " 'num_experts_per_tok': 8}",
    .names = names,
    .read = read_moe,
    .describe_gguf = describe_gguf,
};
