#include "model/config_reader.h"

#include <math.h>
#include <string.h>

enum { MAX_EXPERTS = 1 << 16 }; /* in all layers together */

json_t *hp_config_load(const char *path, size_t flags, GError **error)
{
    g_autofree char *text = NULL;
    gsize size = 0;
    json_t *root = NULL;
    if (g_file_get_contents(path, &text, &size, NULL) && strstr(text, "Infinity"))
        root = hp_json_parse_with(text, size, HP_JSON_PYTHON, NULL);
    return root ? root : hp_json_load(path, flags, error);
}

void hp_config_fail(HpConfigReader *reader, int code, const char *format, ...)
{
    if (reader->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    reader->error = g_error_new_valist(HP_ERROR, code, format, arguments);
    va_end(arguments);
}

const json_t *hp_config_get(const HpConfigReader *reader, const char *key)
{
    const json_t *value = json_object_get(reader->values, key);
    return json_is_null(value) ? NULL : value;
}

bool hp_config_flag(const HpConfigReader *reader, const char *key)
{
    return json_is_true(hp_config_get(reader, key));
}

double hp_config_number(HpConfigReader *reader, const char *key, double fallback)
{
    const json_t *value = hp_config_get(reader, key);
    double number = value ? json_number_value(value) : fallback;
    if (number > 0)
        return number;
    hp_config_fail(reader, HP_ERROR_INPUT, "%s %s", key,
                   value ? "must be a number above 0" : "is missing");
    return 1;
}

size_t hp_config_size(HpConfigReader *reader, const char *key, size_t fallback, size_t most)
{
    double number = hp_config_number(reader, key, (double)fallback);
    if (number == floor(number) && number <= (double)most)
        return (size_t)number;
    hp_config_fail(reader, HP_ERROR_INPUT, "%s is %g, not a whole number from 1 to %zu", key,
                   number, most);
    return 1;
}

static bool is_off(const json_t *value)
{
    return !value || json_is_false(value) ||
           (json_is_number(value) && json_number_value(value) == 0);
}

size_t hp_config_count(HpConfigReader *reader, const char *key, size_t most)
{
    return is_off(hp_config_get(reader, key)) ? 0 : hp_config_size(reader, key, 0, most);
}

bool hp_config_lists(const HpConfigReader *reader, const char *key, size_t number)
{
    const json_t *list = hp_config_get(reader, key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_number_value(json_array_get(list, i)) == (double)number)
            return true;
    return false;
}

void hp_config_refuse(HpConfigReader *reader, const char *key)
{
    if (!is_off(hp_config_get(reader, key)))
        hp_config_fail(reader, HP_ERROR_UNSUPPORTED, "%s is not supported", key);
}

void hp_config_require(HpConfigReader *reader, const char *key, const char *supported)
{
    const char *value = hp_json_get_string(reader->values, key);
    if (g_strcmp0(value, "swish") == 0)
        value = "silu";
    if (value && !g_str_equal(value, supported))
        hp_config_fail(reader, HP_ERROR_UNSUPPORTED, "the %s %s is not supported, only %s", key,
                       value, supported);
}

/* ---- Layers ---- */

bool hp_config_layer_types(HpConfigReader *reader, HpModelConfig *config, HpMixer recurrent)
{
    const json_t *types = hp_config_get(reader, "layer_types");
    if (types && json_array_size(types) < config->n_layers)
        hp_config_fail(reader, HP_ERROR_INPUT, "layer_types is not a list of %zu layers",
                       config->n_layers);
    for (size_t i = 0; i < MIN(json_array_size(types), config->n_layers); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        const char *other = recurrent == HP_MIXER_NONE          ? "sliding_attention"
                            : recurrent == HP_MIXER_CONVOLUTION ? "conv"
                                                                : "linear_attention";
        if (g_strcmp0(type, other) == 0)
            config->layers[i].mixer = recurrent == HP_MIXER_NONE ? HP_MIXER_SLIDING : recurrent;
        else if (g_strcmp0(type, "full_attention") != 0)
            hp_config_fail(reader, HP_ERROR_UNSUPPORTED,
                           "layer_types has %s, but only full_attention and %s are supported",
                           type ? type : "something that is no name", other);
    }
    return types != NULL;
}

void hp_config_alternate(HpModelConfig *config, HpMixer other, size_t period)
{
    for (size_t i = 0; i < config->n_layers; i++)
        config->layers[i].mixer = (i + 1) % period ? other : HP_MIXER_ATTENTION;
}

void hp_config_window(HpConfigReader *reader, HpModelConfig *config)
{
    for (size_t i = 0; i < config->n_layers; i++)
        if (config->layers[i].mixer == HP_MIXER_SLIDING)
            config->window = hp_config_size(reader, "sliding_window", 0, 1 << 24);
}

void hp_config_experts(HpConfigReader *reader, HpModelConfig *config, const char *count_key,
                       const char *width_key)
{
    /* transformers saves the count under this name for some families. */
    if (hp_config_get(reader, "num_local_experts"))
        count_key = "num_local_experts";
    HpExpertsConfig *experts = &config->experts;
    experts->n = hp_config_size(reader, count_key, 0, MAX_EXPERTS / config->n_layers);
    experts->n_active = hp_config_size(reader, "num_experts_per_tok", 0, experts->n);
    experts->width = hp_config_size(reader, width_key, 0, HP_MAX_WIDTH);
}

/* ---- Rope ---- */

static HpRopeType read_rope_type(HpConfigReader *reader)
{
    static const char *const names[] = {[HP_ROPE_DEFAULT] = "default",
                                        [HP_ROPE_LLAMA3] = "llama3",
                                        [HP_ROPE_LINEAR] = "linear",
                                        [HP_ROPE_YARN] = "yarn",
                                        [HP_ROPE_PROPORTIONAL] = "proportional"};
    const json_t *named =
        hp_config_get(reader, hp_config_get(reader, "rope_type") ? "rope_type" : "type");
    const char *type = named ? json_string_value(named) : "default";
    if (!type || (reader->values && !json_is_object(reader->values))) {
        hp_config_fail(reader, HP_ERROR_INPUT,
                       "the rope settings are not an object with a rope_type");
        return HP_ROPE_DEFAULT;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_str_equal(type, names[i]))
            return (HpRopeType)i;
    hp_config_fail(reader, HP_ERROR_UNSUPPORTED,
                   "the rope_type %s is not supported, only default, linear, llama3, proportional "
                   "and yarn",
                   type);
    return HP_ROPE_DEFAULT;
}

static void read_yarn(HpConfigReader *reader, HpRopeConfig *rope)
{
    hp_config_refuse(reader, "mscale_all_dim");
    if (json_is_false(hp_config_get(reader, "truncate")))
        hp_config_fail(reader, HP_ERROR_UNSUPPORTED, "YaRN without truncate is not supported");
    if (rope->theta <= 1)
        hp_config_fail(reader, HP_ERROR_INPUT, "YaRN needs a rope_theta above 1");
    rope->low_freq_factor = hp_config_number(reader, "beta_slow", 1);
    rope->high_freq_factor = hp_config_number(reader, "beta_fast", 32);
    rope->attention_factor =
        hp_config_number(reader, "attention_factor", 1 + 0.1 * log(fmax(rope->factor, 1)));
}

static void read_scaling(HpConfigReader *reader, HpRopeConfig *rope, double max_context)
{
    rope->factor = hp_config_number(reader, "factor", rope->type == HP_ROPE_PROPORTIONAL ? 1 : 0);
    if (rope->type != HP_ROPE_LLAMA3 && rope->type != HP_ROPE_YARN)
        return;
    rope->original_context =
        hp_config_number(reader, "original_max_position_embeddings", max_context);
    if (rope->type == HP_ROPE_YARN) {
        read_yarn(reader, rope);
    } else {
        rope->low_freq_factor = hp_config_number(reader, "low_freq_factor", 0);
        rope->high_freq_factor = hp_config_number(reader, "high_freq_factor", 0);
    }
    if (rope->high_freq_factor <= rope->low_freq_factor)
        hp_config_fail(reader, HP_ERROR_INPUT,
                       rope->type == HP_ROPE_YARN
                           ? "beta_fast is not above beta_slow"
                           : "high_freq_factor is not above low_freq_factor");
}

HpRopeConfig hp_config_rope_from(HpConfigReader *reader, const json_t *settings, double theta,
                                 double share)
{
    const char *share_key = "partial_rotary_factor";
    double max_context = hp_config_number(reader, "max_position_embeddings", 0);
    double outer_share = hp_config_number(reader, share_key, share > 0 ? share : 1);
    const json_t *outer = reader->values;
    reader->values = settings;
    HpRopeConfig rope = {.type = read_rope_type(reader)};
    rope.theta = hp_config_number(reader, "rope_theta", theta);
    rope.share = hp_config_number(reader, share_key, outer_share);
    if (rope.share > 1 || (rope.share < 1 && share == 0 && rope.type != HP_ROPE_PROPORTIONAL))
        hp_config_fail(reader, HP_ERROR_UNSUPPORTED, "%s is not supported", share_key);
    if (rope.share >= 1)
        rope.share = 0;
    if (rope.type != HP_ROPE_DEFAULT)
        read_scaling(reader, &rope, max_context);
    reader->values = outer;
    return rope;
}

/* transformers 5 keeps everything in rope_parameters. Before it, rope_theta stood at the top and
 * the rest in rope_scaling, which still wins where a user has added it. */
HpRopeConfig hp_config_rope(HpConfigReader *reader, double share)
{
    const json_t *settings = hp_config_get(reader, "rope_scaling");
    if (json_object_size(settings) == 0)
        settings = hp_config_get(reader, "rope_parameters");
    return hp_config_rope_from(reader, settings, hp_config_number(reader, "rope_theta", 10000),
                               share);
}
