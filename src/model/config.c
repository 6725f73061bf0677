/* Reads a config.json, with the defaults that transformers gives each architecture. */
#include "model/config.h"

#include "base/json.h"
#include "chat/bpe.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MAX_LAYERS = 1024, MAX_HEADS = 1024, MAX_WIDTH = 1 << 20, MAX_CONTEXT = 1 << 24 };

static const struct Architecture {
    const char *model_type, *class_name;
    size_t context, n_kv_heads, head_dim; /* defaults; 0 where it follows from the other sizes */
    bool qkv_bias, qk_norm;               /* whatever the config says */
    bool reads_attention_bias, reads_mlp_bias;
} architectures[] = {
    {"llama", "LlamaForCausalLM", 2048, .reads_attention_bias = true, .reads_mlp_bias = true},
    {"qwen2", "Qwen2ForCausalLM", 32768, 32, .qkv_bias = true},
    {"qwen3", "Qwen3ForCausalLM", 32768, 32, 128, .qk_norm = true, .reads_attention_bias = true},
};

/* Null counts as absent. */
static const json_t *get(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* A `fallback` of 0 makes the key required. */
static bool read_number(const json_t *object, const char *key, double fallback, double *out,
                        GError **error)
{
    const json_t *value = get(object, key);
    *out = value ? json_number_value(value) : fallback;
    if (*out <= 0)
        return hp_fail(error, HP_ERROR_INPUT, "%s %s", key,
                       value ? "must be a number above 0" : "is missing");
    return true;
}

static bool read_size(const json_t *root, const char *key, size_t fallback, size_t most,
                      size_t *out, GError **error)
{
    double number = 0;
    if (!read_number(root, key, (double)fallback, &number, error))
        return false;
    if (number != floor(number) || number > (double)most)
        return hp_fail(error, HP_ERROR_INPUT, "%s is %g, not a whole number from 1 to %zu", key,
                       number, most);
    *out = (size_t)number;
    return true;
}

static const struct Architecture *find_architecture(const json_t *root, GError **error)
{
    const char *type = hp_json_get_string(root, "model_type");
    const char *class_name = json_string_value(json_array_get(get(root, "architectures"), 0));
    for (size_t i = 0; i < G_N_ELEMENTS(architectures); i++)
        if (g_strcmp0(type, architectures[i].model_type) == 0 &&
            (!class_name || strcmp(class_name, architectures[i].class_name) == 0))
            return &architectures[i];
    g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                "the architecture %s (model_type %s) is not supported, only dense Llama, Qwen2 and "
                "Qwen3 language models",
                class_name ? class_name : "unnamed", type ? type : "missing");
    return NULL;
}

static bool read_shape(const json_t *root, const struct Architecture *kind, HpModelConfig *c,
                       GError **error)
{
    if (!read_size(root, "num_hidden_layers", 0, MAX_LAYERS, &c->n_layers, error) ||
        !read_size(root, "hidden_size", 0, MAX_WIDTH, &c->hidden, error) ||
        !read_size(root, "intermediate_size", 0, MAX_WIDTH, &c->intermediate, error) ||
        !read_size(root, "num_attention_heads", 0, MAX_HEADS, &c->n_heads, error) ||
        !read_size(root, "vocab_size", 0, HP_MAX_VOCAB, &c->vocab, error) ||
        !read_size(root, "max_position_embeddings", kind->context, MAX_CONTEXT, &c->max_context,
                   error))
        return false;
    bool kv_default = kind->n_kv_heads && !json_object_get(root, "num_key_value_heads");
    if (!read_size(root, "num_key_value_heads", kv_default ? kind->n_kv_heads : c->n_heads,
                   MAX_HEADS, &c->n_kv_heads, error) ||
        !read_size(root, "head_dim", kind->head_dim ? kind->head_dim : c->hidden / c->n_heads,
                   MAX_WIDTH / MAX_HEADS, &c->head_dim, error))
        return false;
    if (c->n_heads % c->n_kv_heads != 0)
        return hp_fail(error, HP_ERROR_INPUT,
                       "num_attention_heads (%zu) is not a multiple of num_key_value_heads (%zu)",
                       c->n_heads, c->n_kv_heads);
    if (c->head_dim % 2 != 0)
        return hp_fail(error, HP_ERROR_INPUT, "head_dim (%zu) is odd", c->head_dim);
    return true;
}

/* transformers 5 keeps everything in rope_parameters. Before it, rope_theta stood at the top and
 * the rest in rope_scaling, which still wins where a user has added it. */
static bool read_rope(const json_t *root, HpModelConfig *c, GError **error)
{
    const json_t *rope = get(root, "rope_scaling");
    if (json_object_size(rope) == 0)
        rope = get(root, "rope_parameters");
    if (!read_number(get(rope, "rope_theta") ? rope : root, "rope_theta", 10000, &c->rope.theta,
                     error))
        return false;
    const char *partial_key = "partial_rotary_factor";
    const json_t *partial = get(get(rope, partial_key) ? rope : root, partial_key);
    if (partial && json_number_value(partial) != 1)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "%s is not supported", partial_key);
    const json_t *named = get(rope, get(rope, "rope_type") ? "rope_type" : "type");
    const char *type = named ? json_string_value(named) : "default";
    if (!type || (rope && !json_is_object(rope)))
        return hp_fail(error, HP_ERROR_INPUT,
                       "the rope settings are not an object with a rope_type");
    if (strcmp(type, "default") == 0)
        return true;
    if (strcmp(type, "llama3") != 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the rope_type %s is not supported, only default and llama3", type);
    if (!read_number(rope, "factor", 0, &c->rope.factor, error) ||
        !read_number(rope, "low_freq_factor", 0, &c->rope.low_freq_factor, error) ||
        !read_number(rope, "high_freq_factor", 0, &c->rope.high_freq_factor, error) ||
        !read_number(rope, "original_max_position_embeddings", (double)c->max_context,
                     &c->rope.original_context, error))
        return false;
    if (c->rope.high_freq_factor <= c->rope.low_freq_factor)
        return hp_fail(error, HP_ERROR_INPUT, "high_freq_factor is not above low_freq_factor");
    return true;
}

/* Qwen configs name a window even where no layer uses one. */
static bool has_sliding_layer(const json_t *root, const HpModelConfig *c)
{
    const json_t *types = get(root, "layer_types"), *first = get(root, "max_window_layers");
    for (size_t i = 0; i < json_array_size(types); i++)
        if (g_strcmp0(json_string_value(json_array_get(types, i)), "full_attention") != 0)
            return true;
    return !types && json_is_true(get(root, "use_sliding_window")) &&
           !json_is_null(json_object_get(root, "sliding_window")) &&
           (first ? json_number_value(first) : 28) < (double)c->n_layers;
}

static bool check_features(const json_t *root, const HpModelConfig *c, GError **error)
{
    const json_t *quantization = get(root, "quantization_config");
    const char *method = hp_json_get_string(quantization, "quant_method");
    if (quantization)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "quantised weights (%s) are not supported",
                       method ? method : "quantization_config");
    const char *activation = hp_json_get_string(root, "hidden_act");
    if (activation && strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "the hidden_act %s is not supported, only silu",
                       activation);
    if (has_sliding_layer(root, c))
        return hp_fail(
            error, HP_ERROR_UNSUPPORTED,
            "sliding-window attention (use_sliding_window, layer_types) is not supported");
    return true;
}

static bool read_config(const json_t *root, HpModelConfig *c, GError **error)
{
    const struct Architecture *kind = find_architecture(root, error);
    double norm_eps = 0;
    if (!kind || !read_shape(root, kind, c, error) || !check_features(root, c, error) ||
        !read_rope(root, c, error) || !read_number(root, "rms_norm_eps", 1e-6, &norm_eps, error))
        return false;
    if (norm_eps < FLT_MIN || norm_eps > FLT_MAX)
        return hp_fail(error, HP_ERROR_INPUT, "rms_norm_eps is %g, which fp32 can't hold",
                       norm_eps);
    c->norm_eps = (float)norm_eps;
    c->tied = json_is_true(get(root, "tie_word_embeddings"));
    c->out_bias = kind->reads_attention_bias && json_is_true(get(root, "attention_bias"));
    c->qkv_bias = kind->qkv_bias || c->out_bias;
    c->mlp_bias = kind->reads_mlp_bias && json_is_true(get(root, "mlp_bias"));
    c->qk_norm = kind->qk_norm;
    return true;
}

bool hp_model_config_read(const char *path, HpModelConfig *config, GError **error)
{
    g_autoptr(json_t) root = hp_json_load(path, JSON_DECODE_INT_AS_REAL, error);
    if (!root)
        return false;
    *config = (HpModelConfig){0};
    if (read_config(root, config, error))
        return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}
