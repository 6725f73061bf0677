/* Qwen2, which has biases on q, k and v; and Qwen3, dense or with experts, which normalises queries
 * and keys. */
#include "model/arch/family.h"

/* These configs name a window even where no layer uses one. */
static void read_attention(HpConfigReader *reader, HpModelConfig *config, size_t first_sliding)
{
    hp_config_require(reader, "hidden_act", "silu");
    config->rope = hp_config_rope(reader, 0);
    bool slides =
        hp_config_flag(reader, "use_sliding_window") && hp_config_get(reader, "sliding_window");
    if (!hp_config_layer_types(reader, config, HP_MIXER_NONE) && slides)
        for (size_t i = first_sliding; i < config->n_layers; i++)
            config->layers[i].mixer = HP_MIXER_SLIDING;
    hp_config_window(reader, config);
    if (config->window && !slides)
        hp_config_fail(reader, HP_ERROR_INPUT,
                       "layer_types has sliding-window attention, but use_sliding_window is off");
}

static void read_qwen2(HpConfigReader *reader, HpModelConfig *config)
{
    read_attention(reader, config, hp_config_count(reader, "max_window_layers", HP_MAX_WIDTH));
    config->qkv_bias = true;
}

static void read_qwen3(HpConfigReader *reader, HpModelConfig *config)
{
    read_qwen2(reader, config);
    config->qkv_bias = config->out_bias = hp_config_flag(reader, "attention_bias");
    config->qk_norm = true;
}

static void read_qwen3_moe(HpConfigReader *reader, HpModelConfig *config)
{
    read_attention(reader, config, 0);
    config->qkv_bias = config->out_bias = hp_config_flag(reader, "attention_bias");
    config->qk_norm = true;
    hp_config_experts(reader, config, "num_experts", "moe_intermediate_size");
    config->experts.normalises = hp_config_flag(reader, "norm_topk_prob");
    size_t period = hp_config_size(reader, "decoder_sparse_step", 1, HP_MAX_LAYERS);
    for (size_t i = 0; i < config->n_layers; i++)
        if ((i + 1) % period == 0 && !hp_config_lists(reader, "mlp_only_layers", i))
            config->layers[i].feed_forward = HP_FEED_EXPERTS;
}

static const char *find_unsupported(const HpModelConfig *config)
{
    if (config->out_bias)
        return "attention_bias";
    return config->window ? "a sliding window" : NULL;
}

static const char *describe_qwen2(const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = "qwen2";
    if (config->n_heads * config->head_dim != config->hidden)
        return "a head_dim other than hidden_size / num_attention_heads";
    return find_unsupported(config);
}

static const char *describe_qwen3(const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = "qwen3";
    return find_unsupported(config);
}

static const char *describe_qwen3_moe(const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = "qwen3moe";
    for (size_t i = 0; i < config->n_layers; i++)
        if (config->layers[i].feed_forward != HP_FEED_EXPERTS)
            return "a layer without experts";
    return config->experts.normalises ? find_unsupported(config) : "norm_topk_prob off";
}

#define DEFAULTS "'max_position_embeddings': 32768, 'sliding_window': 4096, "

const HpFamily hp_qwen2 = {
    .text = {"qwen2", "Qwen2ForCausalLM"},
    .defaults = "{" DEFAULTS "'num_key_value_heads': 32, 'max_window_layers': 28}",
    .read = read_qwen2,
    .describe_gguf = describe_qwen2,
};

const HpFamily hp_qwen3 = {
    .text = {"qwen3", "Qwen3ForCausalLM"},
    .defaults = "{" DEFAULTS "'num_key_value_heads': 32, 'max_window_layers': 28, 'head_dim': 128}",
    .read = read_qwen3,
    .describe_gguf = describe_qwen3,
};

const HpFamily hp_qwen3_moe = {
    .text = {"qwen3_moe", "Qwen3MoeForCausalLM"},
    .defaults = "{" DEFAULTS "'num_key_value_heads': 4, 'num_experts': 128,"
                " 'num_experts_per_tok': 8, 'moe_intermediate_size': 768}",
    .read = read_qwen3_moe,
    .describe_gguf = describe_qwen3_moe,
};
