/* Nemotron-H. Each layer is one block: Mamba-2, attention without rope, an MLP, or experts. */
#include "model/arch/family.h"

static const struct LayerType {
    const char *letter, *name, *older_name;
    HpLayerConfig layer;
} layer_types[] = {
    {"M", "linear_attention", "mamba", {HP_MIXER_MAMBA, HP_FEED_NONE, true}},
    {"*", "full_attention", "attention", {HP_MIXER_ATTENTION, HP_FEED_NONE, true}},
    {"-", "mlp", "mlp", {HP_MIXER_NONE, HP_FEED_MLP, true}},
    {"E", "moe", "moe", {HP_MIXER_NONE, HP_FEED_EXPERTS, true}},
};

static HpLayerConfig find_layer_type(HpConfigReader *reader, const char *name)
{
    for (const struct LayerType *type = layer_types; type < layer_types + G_N_ELEMENTS(layer_types);
         type++)
        if (g_strv_contains((const char *[]){type->letter, type->name, type->older_name, NULL},
                            name ? name : ""))
            return type->layer;
    hp_config_fail(reader, HP_ERROR_UNSUPPORTED,
                   "layers_block_type or hybrid_override_pattern has an unknown kind of layer");
    return layer_types->layer;
}

/* The list of layers counts, whatever num_hidden_layers says. */
static void read_layers(HpConfigReader *reader, HpModelConfig *config)
{
    const json_t *list = hp_config_get(reader, "layers_block_type");
    const json_t *pattern = hp_config_get(reader, "hybrid_override_pattern");
    size_t n = list ? json_array_size(list) : json_string_length(pattern);
    if (n < 1 || n > HP_MAX_LAYERS) {
        hp_config_fail(reader, HP_ERROR_INPUT,
                       "layers_block_type or hybrid_override_pattern must list 1 to %d layers",
                       HP_MAX_LAYERS);
        return;
    }
    config->n_layers = n;
    for (size_t i = 0; i < n; i++) {
        const char letter[2] = {list ? '\0' : json_string_value(pattern)[i]};
        config->layers[i] =
            find_layer_type(reader, list ? json_string_value(json_array_get(list, i)) : letter);
    }
}

/* A key that older configs have under another name, which wins. */
static const char *either(const HpConfigReader *reader, const char *key, const char *older_key)
{
    return hp_config_get(reader, older_key) ? older_key : key;
}

static void read_mamba(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_require(reader, "mamba_hidden_act", "silu");
    config->scan.n_heads = hp_config_size(reader, "mamba_num_heads", 128, HP_MAX_HEADS);
    config->scan.n_key_heads =
        hp_config_size(reader, either(reader, "n_groups", "mamba_n_groups"), 8, HP_MAX_HEADS);
    config->scan.key_dim = hp_config_size(reader, "ssm_state_size", 128, HP_MAX_HEADS);
    config->scan.value_dim = hp_config_size(reader, "mamba_head_dim", 64, HP_MAX_HEADS);
    config->n_taps =
        hp_config_size(reader, either(reader, "conv_kernel", "mamba_d_conv"), 4, HP_MAX_HEADS);
    config->conv_bias = hp_config_flag(reader, either(reader, "use_conv_bias", "mamba_conv_bias"));
    config->recurrent_bias = hp_config_flag(reader, "use_bias");
    const json_t *limit =
        hp_config_get(reader, either(reader, "time_step_limit", "mamba_dt_limit"));
    const json_t *most = json_array_get(limit, 1);
    if (json_number_value(json_array_get(limit, 0)) > 0 ||
        (json_is_number(most) && json_number_value(most) < 1e9))
        hp_config_fail(reader, HP_ERROR_UNSUPPORTED,
                       "a time_step_limit other than 0 to infinity is not supported");
}

static bool has_feed_forward(const HpModelConfig *config, HpFeedForward kind)
{
    for (size_t i = 0; i < config->n_layers; i++)
        if (config->layers[i].feed_forward == kind)
            return true;
    return false;
}

static void read_experts(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_refuse(reader, "moe_latent_size");
    if (hp_config_number(reader, "n_group", 1) != hp_config_number(reader, "topk_group", 1))
        hp_config_fail(reader, HP_ERROR_UNSUPPORTED,
                       "routing by groups of experts (topk_group) is not supported");
    hp_config_experts(reader, config, "n_routed_experts", "moe_intermediate_size");
    config->experts.shared_width =
        hp_config_size(reader, "moe_shared_expert_intermediate_size", 7688, HP_MAX_WIDTH);
    config->experts.normalises = hp_config_flag(reader, "norm_topk_prob");
    config->experts.sigmoid_scale = hp_config_number(reader, "routed_scaling_factor", 1);
}

static void read_nemotron_h(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_require(reader, "mlp_hidden_act", "relu2");
    hp_config_refuse(reader, "sliding_window");
    config->prefix = "backbone.";
    config->mlp_type = HP_MLP_SQUARED_RELU;
    config->mlp_bias = hp_config_flag(reader, "mlp_bias");
    read_layers(reader, config);
    read_mamba(reader, config);
    if (has_feed_forward(config, HP_FEED_EXPERTS))
        read_experts(reader, config);
}

static size_t mlp_width(const HpModelConfig *config, size_t layer)
{
    if (config->layers[layer].feed_forward == HP_FEED_NONE)
        return 0;
    return config->experts.n ? config->experts.width : config->intermediate;
}

static const char *describe_gguf(const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = config->experts.n ? "nemotron_h_moe" : "nemotron_h";
    hp_gguf_set_layers(shape, "attention.head_count_kv", config, hp_layer_kv_heads);
    hp_gguf_set_layers(shape, "feed_forward_length", config, mlp_width);
    hp_gguf_set_real(shape, "attention.layer_norm_epsilon", config->norm_eps);
    if (config->experts.n) {
        json_object_set_new(shape->keys, "expert_weights_norm",
                            json_boolean(config->experts.normalises));
        hp_gguf_set_real(shape, "expert_weights_scale", config->experts.sigmoid_scale);
        if (has_feed_forward(config, HP_FEED_MLP) || config->mlp_bias)
            return "plain MLPs or mlp_bias beside experts";
    }
    if (config->scan.n_heads * config->scan.value_dim % config->scan.key_dim != 0)
        return "an ssm_state_size that doesn't divide the width of its Mamba heads";
    return config->recurrent_bias ? "use_bias" : NULL;
}

static const HpName names[] = {
    {HP_BLOCK_NONE, HP_EMBEDDING, "embeddings.", NULL},
    {HP_BLOCK_NONE, HP_NORM, "norm_f.", NULL},
    {HP_BLOCK_ATTENTION, HP_NORM, "norm.", NULL},
    {HP_BLOCK_ATTENTION, HP_Q, "mixer.q_proj.", NULL},
    {HP_BLOCK_ATTENTION, HP_K, "mixer.k_proj.", NULL},
    {HP_BLOCK_ATTENTION, HP_V, "mixer.v_proj.", NULL},
    {HP_BLOCK_ATTENTION, HP_OUT, "mixer.o_proj.", NULL},
    {HP_BLOCK_MLP, HP_NORM, "norm.", "attn_norm."},
    {HP_BLOCK_MLP, HP_UP, "mixer.up_proj.", NULL},
    {HP_BLOCK_MLP, HP_OUT, "mixer.down_proj.", NULL},
    {HP_BLOCK_EXPERTS, HP_NORM, "norm.", "attn_norm."},
    {HP_BLOCK_EXPERTS, HP_ROUTER, "mixer.gate.", NULL},
    {HP_BLOCK_EXPERTS, HP_EXPERT_UP, "mixer.experts.#.up_proj.", NULL},
    {HP_BLOCK_EXPERTS, HP_EXPERT_DOWN, "mixer.experts.#.down_proj.", NULL},
    {HP_BLOCK_EXPERTS, HP_SHARED_UP, "mixer.shared_experts.up_proj.", NULL},
    {HP_BLOCK_EXPERTS, HP_SHARED_DOWN, "mixer.shared_experts.down_proj.", NULL},
    {0},
};

const HpFamily hp_nemotron_h = {
    .text = {"nemotron_h", "NemotronHForCausalLM"},
    .defaults = "{'max_position_embeddings': 4096, 'num_key_value_heads': 8, 'head_dim': 128,"
                " 'num_hidden_layers': 1, 'intermediate_size': 21504, 'layer_norm_epsilon': 1e-5,"
                " 'use_conv_bias': true, 'norm_topk_prob': true, 'n_routed_experts': 8,"
                " 'num_experts_per_tok': 2, 'moe_intermediate_size': 7688}",
    .eps_key = "layer_norm_epsilon",
    .names = names,
    .read = read_nemotron_h,
    .describe_gguf = describe_gguf,
};
