/* LFM2: gated short convolutions between layers of attention. */
#include "model/arch/family.h"

static size_t read_mlp_width(HpConfigReader *reader, size_t intermediate)
{
    size_t width = hp_config_size(reader, "block_ff_dim", intermediate, HP_MAX_WIDTH);
    if (!hp_config_flag(reader, "block_auto_adjust_ff_dim"))
        return width;
    size_t multiple = 1;
    double adjusted = (double)(size_t)(2 * (double)width / 3);
    if (hp_config_get(reader, "block_ffn_dim_multiplier")) {
        adjusted *= hp_config_number(reader, "block_ffn_dim_multiplier", 0);
        multiple = hp_config_size(reader, "block_multiple_of", 256, HP_MAX_WIDTH);
    }
    if (adjusted >= 1 && adjusted <= HP_MAX_WIDTH)
        return ((size_t)adjusted + multiple - 1) / multiple * multiple;
    hp_config_fail(reader, HP_ERROR_INPUT, "block_auto_adjust_ff_dim makes an MLP %g wide",
                   adjusted);
    return 1;
}

static void read_lfm2(HpConfigReader *reader, HpModelConfig *config)
{
    config->rope = hp_config_rope(reader, 0);
    config->qk_norm = true;
    if (hp_config_get(reader, "tie_embedding"))
        config->tied = hp_config_flag(reader, "tie_embedding");
    config->intermediate = read_mlp_width(reader, config->intermediate);
    config->n_taps = hp_config_size(reader, "conv_L_cache", 3, HP_MAX_HEADS);
    config->conv_bias = config->recurrent_bias = hp_config_flag(reader, "conv_bias");
    if (hp_config_layer_types(reader, config, HP_MIXER_CONVOLUTION) ||
        !hp_config_get(reader, "full_attn_idxs"))
        return;
    for (size_t i = 0; i < config->n_layers; i++)
        if (!hp_config_lists(reader, "full_attn_idxs", i))
            config->layers[i].mixer = HP_MIXER_CONVOLUTION;
}

static const char *describe_gguf(const HpModelConfig *config, HpGgufShape *shape)
{
    shape->architecture = "lfm2";
    hp_gguf_set_layers(shape, "attention.head_count_kv", config, hp_layer_kv_heads);
    hp_gguf_set_size(shape, "shortconv.l_cache", config->n_taps);
    if (config->n_heads * config->head_dim != config->hidden)
        return "a head_dim other than hidden_size / num_attention_heads";
    return config->conv_bias ? "conv_bias" : NULL;
}

static const HpName names[] = {
    {HP_BLOCK_NONE, HP_NORM, "embedding_norm.", "token_embd_norm."},
    {HP_BLOCK_ATTENTION, HP_NORM, "operator_norm.", NULL},
    {HP_BLOCK_ATTENTION, HP_OUT, "self_attn.out_proj.", NULL},
    {HP_BLOCK_ATTENTION, HP_Q_NORM, "self_attn.q_layernorm.", NULL},
    {HP_BLOCK_ATTENTION, HP_K_NORM, "self_attn.k_layernorm.", NULL},
    {HP_BLOCK_MLP, HP_NORM, "ffn_norm.", NULL},
    {HP_BLOCK_MLP, HP_GATE, "feed_forward.w1.", NULL},
    {HP_BLOCK_MLP, HP_UP, "feed_forward.w3.", NULL},
    {HP_BLOCK_MLP, HP_OUT, "feed_forward.w2.", NULL},
    {0},
};

const HpFamily hp_lfm2 = {
    .text = {"lfm2", "Lfm2ForCausalLM"},
    .defaults = "{'max_position_embeddings': 128000, 'num_key_value_heads': 8, 'rope_theta': 1e6,"
                " 'intermediate_size': 12288, 'norm_eps': 1e-5, 'tie_word_embeddings': true,"
                " 'block_auto_adjust_ff_dim': true, 'block_ffn_dim_multiplier': 1}",
    .eps_key = "norm_eps",
    .names = names,
    .read = read_lfm2,
    .describe_gguf = describe_gguf,
};
