/* Reads a config.json: finds its family, and reads the keys that all families have. */
#include "model/config.h"

#include "chat/bpe.h"
#include "model/arch/family.h"

#include <float.h>
#include <string.h>

enum { MAX_CONTEXT = 1 << 24 };

static const HpFamily *const families[] = {
    &hp_llama,  &hp_mistral,   &hp_mixtral,    &hp_smollm3,     &hp_qwen2,
    &hp_qwen3,  &hp_qwen3_moe, &hp_qwen3_5,    &hp_qwen3_5_moe, &hp_gemma3,
    &hp_gemma4, &hp_lfm2,      &hp_nemotron_h,
};

const HpFamily *hp_family_of(const HpModelConfig *config)
{
    return config->family ? config->family : &hp_llama;
}

static bool is_named(HpModelClass class, const char *type, const char *class_name)
{
    return type && g_strcmp0(type, class.model_type) == 0 &&
           (!class_name || g_str_equal(class_name, class.name));
}

static bool find_family(const json_t *root, HpModelConfig *config, GError **error)
{
    const char *type = hp_json_get_string(root, "model_type");
    const char *name = json_string_value(json_array_get(json_object_get(root, "architectures"), 0));
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        config->family = families[i];
        config->is_multimodal = is_named(families[i]->multimodal, type, name);
        if (config->is_multimodal || is_named(families[i]->text, type, name))
            return true;
        const char *shown = families[i]->multimodal.model_type;
        g_string_append_printf(known, "%s%s", i ? ", " : "",
                               shown ? shown : families[i]->text.model_type);
    }
    return hp_fail(error, HP_ERROR_UNSUPPORTED,
                   "the architecture %s (model_type %s) is not supported, only language models of "
                   "these types: %s",
                   name ? name : "unnamed", type ? type : "missing", known->str);
}

/* The decoder's keys over the family's defaults. A null leaves the default in place, except under
 * the keys where transformers gives it a meaning. */
static json_t *values_new(json_t *root, const HpModelConfig *config)
{
    static const char *const nullable[] = {"num_key_value_heads", "sliding_window",
                                           "block_ffn_dim_multiplier", NULL};
    g_autofree char *defaults = g_strdelimit(g_strdup(config->family->defaults), "'", '"');
    json_t *values = json_loads(defaults, 0, NULL);
    g_assert(values);
    const char *key = NULL;
    json_t *value = NULL,
           *given = config->is_multimodal ? json_object_get(root, "text_config") : root;
    json_object_foreach(given, key, value)
    {
        if (!json_is_null(value) || g_strv_contains(nullable, key))
            json_object_set(values, key, value);
    }
    if (json_is_boolean(json_object_get(root, "tie_word_embeddings")))
        json_object_set(values, "tie_word_embeddings",
                        json_object_get(root, "tie_word_embeddings"));
    return values;
}

static void read_shape(HpConfigReader *reader, HpModelConfig *c)
{
    c->n_layers = hp_config_size(reader, "num_hidden_layers", 0, HP_MAX_LAYERS);
    c->hidden = hp_config_size(reader, "hidden_size", 0, HP_MAX_WIDTH);
    c->intermediate = hp_config_size(reader, "intermediate_size", 0, HP_MAX_WIDTH);
    c->n_heads = hp_config_size(reader, "num_attention_heads", 0, HP_MAX_HEADS);
    c->vocab = hp_config_size(reader, "vocab_size", 0, HP_MAX_VOCAB);
    c->max_context = hp_config_size(reader, "max_position_embeddings", 0, MAX_CONTEXT);
    c->n_kv_heads = hp_config_size(reader, "num_key_value_heads", c->n_heads, HP_MAX_HEADS);
    c->head_dim =
        hp_config_size(reader, "head_dim", c->hidden / c->n_heads, HP_MAX_WIDTH / HP_MAX_HEADS);
    c->tied = hp_config_flag(reader, "tie_word_embeddings");
    const char *eps_key = c->family->eps_key ? c->family->eps_key : "rms_norm_eps";
    double eps = hp_config_number(reader, eps_key, 1e-6);
    if (eps < FLT_MIN || eps > FLT_MAX)
        hp_config_fail(reader, HP_ERROR_INPUT, "%s is %g, which fp32 can't hold", eps_key, eps);
    else
        c->norm_eps = (float)eps;
}

static void check_heads(HpConfigReader *reader, const HpModelConfig *c, size_t n_kv_heads,
                        size_t head_dim)
{
    size_t n_rotated = hp_rope_width(&c->rope, head_dim);
    if (c->n_heads % n_kv_heads != 0)
        hp_config_fail(reader, HP_ERROR_INPUT,
                       "num_attention_heads (%zu) is not a multiple of num_key_value_heads (%zu)",
                       c->n_heads, n_kv_heads);
    if (head_dim % 2 != 0)
        hp_config_fail(reader, HP_ERROR_INPUT, "head_dim (%zu) is odd", head_dim);
    if (n_rotated % 2 != 0 || n_rotated == 0)
        hp_config_fail(reader, HP_ERROR_INPUT,
                       "partial_rotary_factor leaves %zu features to rotate in pairs", n_rotated);
}

static bool read_config(json_t *root, HpModelConfig *c, GError **error)
{
    if (!find_family(root, c, error))
        return false;
    const json_t *quantization = hp_json_get_given(root, "quantization_config");
    const char *method = hp_json_get_string(quantization, "quant_method");
    if (quantization && !json_is_null(quantization))
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "quantised weights (%s) are not supported",
                       method ? method : "quantization_config");
    g_autoptr(json_t) values = values_new(root, c);
    HpConfigReader reader = {values, NULL};
    read_shape(&reader, c);
    c->family->read(&reader, c);
    check_heads(&reader, c, c->n_kv_heads, c->head_dim);
    if (c->full_head_dim)
        check_heads(&reader, c, c->full_kv_heads, c->full_head_dim);
    if (c->scan.n_heads && c->scan.n_heads % c->scan.n_key_heads != 0)
        hp_config_fail(&reader, HP_ERROR_INPUT,
                       "the recurrent layers' %zu heads can't share %zu key heads equally",
                       c->scan.n_heads, c->scan.n_key_heads);
    if (reader.error)
        g_propagate_error(error, reader.error);
    return !reader.error;
}

bool hp_model_config_read(const char *path, HpModelConfig *config, GError **error)
{
    g_autoptr(json_t) root = hp_config_load(path, JSON_DECODE_INT_AS_REAL, error);
    if (!root)
        return false;
    *config = (HpModelConfig){0};
    if (read_config(root, config, error))
        return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}
