/* Gemma 3, whose layout FunctionGemma has too, and Gemma 4. Most layers slide, with a rope of their
 * own, and each block's output is normalised. */
#include "model/arch/family.h"

static void read_shared(HpConfigReader *reader, HpModelConfig *config, size_t period)
{
    hp_config_require(reader, "hidden_activation", "gelu_pytorch_tanh");
    config->mlp_type = HP_MLP_GEGLU;
    config->qk_norm = config->post_norms = config->scales_embedding = true;
    config->qkv_bias = config->out_bias = hp_config_flag(reader, "attention_bias");
    if (hp_config_get(reader, "final_logit_softcapping"))
        config->logit_cap = hp_config_number(reader, "final_logit_softcapping", 0);
    if (!hp_config_layer_types(reader, config, HP_MIXER_NONE))
        hp_config_alternate(config, HP_MIXER_SLIDING, period);
    hp_config_window(reader, config);
}

/* rope_scaling, the older key, is only for the layers that don't slide. */
static void read_ropes(HpConfigReader *reader, HpModelConfig *config)
{
    const json_t *by_type = hp_config_get(reader, "rope_parameters");
    g_autoptr(json_t) full = json_object();
    json_object_update(full, json_object_get(by_type, "full_attention"));
    json_object_update(full, json_object_get(reader->values, "rope_scaling"));
    config->rope =
        hp_config_rope_from(reader, full, hp_config_number(reader, "rope_theta", 1e6), 0);
    const json_t *sliding = json_object_get(by_type, "sliding_attention");
    config->sliding_rope =
        hp_config_rope_from(reader, json_is_null(sliding) ? NULL : sliding,
                            hp_config_number(reader, "rope_local_base_freq", 1e4), 0);
}

static const char *describe_shared(const HpModelConfig *config, HpGgufShape *shape)
{
    hp_gguf_set_size(shape, "attention.sliding_window", config->window);
    hp_gguf_set_real(shape, "rope.freq_base_swa", config->sliding_rope.theta);
    /* Without the key, llama.cpp caps Gemma 4's logits at 30. */
    hp_gguf_set_real(shape, "final_logit_softcapping", config->logit_cap);
    if (config->sliding_rope.type != HP_ROPE_DEFAULT)
        return "scaled rope in its sliding layers";
    return config->out_bias ? "attention_bias" : NULL;
}

static const HpName names[] = {{HP_BLOCK_MLP, HP_NORM, "pre_feedforward_layernorm.", NULL}, {0}};

/* The published configs of the multimodal models leave even sizes to these. */
#define DEFAULTS                                                                                   \
    "'hidden_size': 2304, 'intermediate_size': 9216, 'num_attention_heads': 8, "                   \
    "'num_key_value_heads': 4, 'head_dim': 256, 'max_position_embeddings': 131072, "               \
    "'tie_word_embeddings': true, "

/* ---- Gemma 3 ---- */

static void read_gemma3(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_refuse(reader, "attn_logit_softcapping");
    hp_config_refuse(reader, "use_bidirectional_attention");
    read_shared(reader, config, hp_config_size(reader, "sliding_window_pattern", 6, HP_MAX_LAYERS));
    read_ropes(reader, config);
    config->norm_offset = 1;
    config->score_divisor = hp_config_number(reader, "query_pre_attn_scalar", 256);
}

static const char *describe_gemma3(const HpModelConfig *config, HpGgufShape *shape)
{
    enum { LAYERS_OF_27B = 62 }; /* by which llama.cpp knows the one model with another divisor */
    shape->architecture = "gemma3";
    size_t divisor =
        config->n_layers == LAYERS_OF_27B ? config->hidden / config->n_heads : config->head_dim;
    if (config->score_divisor != (double)divisor)
        return "that query_pre_attn_scalar";
    if (!hp_full_attention_period(config))
        return "layer_types that don't repeat";
    hp_gguf_set_size(shape, "attention.sliding_window_pattern", hp_full_attention_period(config));
    return describe_shared(config, shape);
}

const HpFamily hp_gemma3 = {
    .text = {"gemma3_text", "Gemma3ForCausalLM"},
    .multimodal = {"gemma3", "Gemma3ForConditionalGeneration"},
    .defaults =
        "{" DEFAULTS "'vocab_size': 262208, 'num_hidden_layers': 26, 'sliding_window': 4096}",
    .names = names,
    .read = read_gemma3,
    .describe_gguf = describe_gemma3,
};

/* ---- Gemma 4 ---- */

/* transformers saves as per_layer_config what the published configs give under two keys. */
static void read_full_heads(HpConfigReader *reader, HpModelConfig *config)
{
    json_t *layers = (json_t *)hp_config_get(reader, "per_layer_config");
    const json_t *outer = reader->values;
    const char *dim_key = layers ? "head_dim" : "global_head_dim";
    const char *heads_key = layers ? "num_key_value_heads" : "num_global_key_value_heads";
    if (layers)
        reader->values = json_object_iter_value(json_object_iter(layers));
    config->full_head_dim =
        hp_config_size(reader, dim_key, layers ? config->head_dim : 512, HP_MAX_HEADS);
    config->full_kv_heads = config->n_kv_heads;
    if (layers || config->full_keys_are_values)
        config->full_kv_heads = hp_config_size(reader, heads_key, config->n_kv_heads, HP_MAX_HEADS);
    for (void *at = json_object_iter(layers); at; at = json_object_iter_next(layers, at))
        if (!json_equal(json_object_iter_value(at), reader->values))
            hp_config_fail(
                reader, HP_ERROR_UNSUPPORTED,
                "per_layer_config is supported only with one setting for all its layers");
    reader->values = outer;
}

static void read_sharing(HpConfigReader *reader, HpModelConfig *config)
{
    config->n_shared_kv_layers =
        hp_config_count(reader, "num_kv_shared_layers", config->n_layers - 1);
    config->widens_shared_mlp = hp_config_flag(reader, "use_double_wide_mlp");
    bool has_keys[HP_MIXER_NONE] = {0};
    for (size_t i = 0; i < config->n_layers; i++) {
        has_keys[config->layers[i].mixer] |= i + config->n_shared_kv_layers < config->n_layers;
        if (!has_keys[config->layers[i].mixer])
            hp_config_fail(reader, HP_ERROR_INPUT,
                           "num_kv_shared_layers leaves layer %zu no keys of its kind to share", i);
    }
}

static void read_gemma4(HpConfigReader *reader, HpModelConfig *config)
{
    hp_config_refuse(reader, "enable_moe_block");
    hp_config_require(reader, "use_bidirectional_attention", "vision");
    read_shared(reader, config, 6);
    config->layers[config->n_layers - 1].mixer = HP_MIXER_ATTENTION;
    read_ropes(reader, config);
    config->score_divisor = 1;
    config->v_norm = config->scales_layers = true;
    config->full_keys_are_values = hp_config_flag(reader, "attention_k_eq_v");
    read_full_heads(reader, config);
    read_sharing(reader, config);
    config->layer_input_dim = hp_config_count(reader, "hidden_size_per_layer_input", HP_MAX_HEADS);
    if (config->layer_input_dim &&
        hp_config_number(reader, "vocab_size_per_layer_input", 0) != (double)config->vocab)
        hp_config_fail(reader, HP_ERROR_UNSUPPORTED,
                       "a vocab_size_per_layer_input other than vocab_size is not supported");
}

static size_t slides(const HpModelConfig *config, size_t layer)
{
    return config->layers[layer].mixer == HP_MIXER_SLIDING;
}

static size_t count_kv_heads(const HpModelConfig *config, size_t layer)
{
    return slides(config, layer) ? config->n_kv_heads : config->full_kv_heads;
}

static size_t mlp_width(const HpModelConfig *config, size_t layer)
{
    bool is_shared = layer + config->n_shared_kv_layers >= config->n_layers;
    return config->widens_shared_mlp && is_shared ? 2 * config->intermediate : config->intermediate;
}

static const char *describe_gemma4(const HpModelConfig *config, HpGgufShape *shape)
{
    static const char *const head_keys[] = {"attention.key_length", "attention.value_length",
                                            "rope.dimension_count"};
    shape->architecture = "gemma4";
    shape->takes_rope_divisors = true;
    for (size_t i = 0; i < G_N_ELEMENTS(head_keys); i++) {
        g_autofree char *sliding_key = g_strconcat(head_keys[i], "_swa", NULL);
        hp_gguf_set_size(shape, head_keys[i], config->full_head_dim);
        hp_gguf_set_size(shape, sliding_key, config->head_dim);
    }
    hp_gguf_set_layers(shape, "attention.sliding_window_pattern", config, slides);
    hp_gguf_set_layers(shape, "attention.head_count_kv", config, count_kv_heads);
    hp_gguf_set_layers(shape, "feed_forward_length", config, mlp_width);
    hp_gguf_set_size(shape, "attention.shared_kv_layers", config->n_shared_kv_layers);
    hp_gguf_set_size(shape, "embedding_length_per_layer_input", config->layer_input_dim);
    /* llama.cpp takes the shared keys from the two layers just before. */
    size_t n_own = config->n_layers - config->n_shared_kv_layers;
    if (n_own < 2 ||
        (config->n_shared_kv_layers && (slides(config, n_own - 1) || !slides(config, n_own - 2))))
        return "that num_kv_shared_layers";
    if (config->rope.type != HP_ROPE_PROPORTIONAL)
        return "a rope_type other than proportional";
    return describe_shared(config, shape);
}

const HpFamily hp_gemma4 = {
    .text = {"gemma4_text", "Gemma4ForCausalLM"},
    .multimodal = {"gemma4", "Gemma4ForConditionalGeneration"},
    .defaults = "{" DEFAULTS "'vocab_size': 262144, 'num_hidden_layers': 30, 'sliding_window': 512,"
                " 'vocab_size_per_layer_input': 262144, 'hidden_size_per_layer_input': 256,"
                " 'rope_parameters': {'full_attention': {'rope_type': 'proportional',"
                " 'partial_rotary_factor': 0.25}}}",
    .names = names,
    .spare = "*.self_attn.?_*.weight", /* the keys and values of layers that share another's */
    .read = read_gemma4,
    .describe_gguf = describe_gemma4,
};
