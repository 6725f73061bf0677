#include "model/adapter.h"

#include "chat/sample.h"
#include "chat/source.h"
#include "chat/template.h"
#include "model/hub.h"
#include "model/layout.h"

#include <math.h>
#include <string.h>

#define NAME_PREFIX "base_model.model."
#define A_SUFFIX ".lora_A.weight"

/* ---- The config ---- */

/* PEFT ignores a key that it doesn't know, and trainers add their own for bookkeeping. So only
 * these must be off: PEFT's keys that change what an adapter computes, and any that is named as
 * PEFT names its variants, of which it keeps adding more. */
static const char *const variant_keys[] = {
    "use_*",
    "*_config",
    "alora_*",
    "bias",
    "lora_bias",
    "modules_to_save",
    "layer_replication",
    "trainable_token_indices",
    "target_parameters",
};
static const char *const harmless_keys[] = {
    "use_rslora", "use_gradient_checkpointing", "eva_config", "runtime_config", "unsloth_*",
};

static bool is_among(const char *key, const char *const *patterns, size_t n_patterns)
{
    for (size_t i = 0; i < n_patterns; i++)
        if (g_pattern_match_simple(patterns[i], key))
            return true;
    return false;
}

static bool names_variant(const char *key)
{
    return is_among(key, variant_keys, G_N_ELEMENTS(variant_keys)) &&
           !is_among(key, harmless_keys, G_N_ELEMENTS(harmless_keys));
}

static bool is_off(const json_t *value)
{
    return json_is_null(value) || json_is_false(value) ||
           (json_is_object(value) && json_object_size(value) == 0) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           g_strcmp0(json_string_value(value), "none") == 0;
}

/* Whether the adapter's initialisation is supported. PiSSA and its like are not, since they also
 * change the base's weights. */
static bool is_plain_start(const json_t *value)
{
    static const char *const starts[] = {"gaussian", "eva", "orthogonal", NULL};
    return !json_is_string(value) || g_strv_contains(starts, json_string_value(value));
}

static bool check_plain(json_t *config, const char *path, GError **error)
{
    const char *type = hp_json_get_string(config, "peft_type");
    if (g_strcmp0(type, "LORA") != 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "%s: peft_type is %.40s, not LORA", path,
                       type ? type : "missing");
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        if (g_str_equal(key, "init_lora_weights") ? !is_plain_start(value)
                                                  : !is_off(value) && names_variant(key))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "%s: %s makes this more than plain LoRA: merge it with PEFT's "
                           "merge_and_unload, and name the result as the model",
                           path, key);
    }
    return true;
}

/* `key` is rank_pattern or alpha_pattern. */
static bool check_patterns(const json_t *config, const char *key, bool is_whole, const char *path,
                           GError **error)
{
    json_t *patterns = json_object_get(config, key);
    if (patterns && !json_is_object(patterns) && !is_off(patterns))
        return hp_fail(error, HP_ERROR_INPUT, "%s: %s must be an object", path, key);
    for (void *at = json_object_iter(patterns); at; at = json_object_iter_next(patterns, at)) {
        const json_t *value = json_object_iter_value(at);
        g_autoptr(GRegex) regex = g_regex_new(json_object_iter_key(at), 0, 0, NULL);
        if (!regex || json_number_value(value) <= 0 || (is_whole && !json_is_integer(value)))
            return hp_fail(error, HP_ERROR_INPUT,
                           "%s: %s must map regular expressions to %snumbers above 0, unlike "
                           "\"%.80s\"",
                           path, key, is_whole ? "whole " : "", json_object_iter_key(at));
    }
    return true;
}

static bool read_config(HpAdapter *adapter, GError **error)
{
    g_autofree char *path = g_build_filename(adapter->folder, HP_ADAPTER_CONFIG_FILE, NULL);
    json_t *config = adapter->config = hp_json_load(path, 0, error);
    if (!config || !check_plain(config, path, error))
        return false;
    if (json_integer_value(json_object_get(config, "r")) < 1 ||
        hp_json_get_number(config, "lora_alpha") <= 0)
        return hp_fail(error, HP_ERROR_INPUT, "%s: r and lora_alpha must be numbers above 0", path);
    const char *base = hp_json_get_string(config, "base_model_name_or_path");
    adapter->base = base && *base ? base : NULL;
    return check_patterns(config, "rank_pattern", true, path, error) &&
           check_patterns(config, "alpha_pattern", false, path, error);
}

/* ---- Ranks and scales ---- */

/* The value of the first pattern that matches the end of the module's name, as in PEFT, or else
 * that of the key `otherwise`. `module` may be NULL. */
static const json_t *get_for_module(const json_t *config, const char *patterns_key,
                                    const char *otherwise, const char *module)
{
    json_t *patterns = module ? json_object_get(config, patterns_key) : NULL;
    for (void *at = json_object_iter(patterns); at; at = json_object_iter_next(patterns, at)) {
        g_autofree char *end = g_strconcat("^(.*\\.)?(", json_object_iter_key(at), ")$", NULL);
        if (g_regex_match_simple(end, module, 0, 0))
            return json_object_iter_value(at);
    }
    return json_object_get(config, otherwise);
}

static size_t rank_of(const json_t *config, const char *module)
{
    return (size_t)json_integer_value(get_for_module(config, "rank_pattern", "r", module));
}

/* The alpha that gives the module's scale at the adapter's rank. rsLoRA scales by alpha / sqrt(r),
 * and plain LoRA by alpha / r. */
static double alpha_of(const HpAdapter *adapter, const char *module)
{
    const json_t *config = adapter->config;
    double rank = (double)rank_of(config, module);
    double alpha = json_number_value(get_for_module(config, "alpha_pattern", "lora_alpha", module));
    if (json_is_true(json_object_get(config, "use_rslora")))
        alpha *= sqrt(rank);
    return alpha * ((double)adapter->rank / rank);
}

static bool open_weights(HpAdapter *adapter, GError **error)
{
    g_autofree char *path = g_build_filename(adapter->folder, HP_ADAPTER_WEIGHTS_FILE, NULL);
    adapter->weights = hp_tensors_open(path, error);
    if (!adapter->weights)
        return false;
    adapter->rank = 1;
    for (size_t i = 0; i < hp_tensors_count(adapter->weights); i++) {
        const HpTensor *tensor = hp_tensors_get(adapter->weights, i);
        if (g_str_has_suffix(tensor->name, A_SUFFIX))
            adapter->rank = MAX(adapter->rank, tensor->rows);
    }
    adapter->alpha = alpha_of(adapter, NULL);
    return true;
}

bool hp_adapter_read(const HpAdapter *adapter, const char *name, size_t rows, size_t cols,
                     float *out, GError **error)
{
    g_autofree char *module =
        g_strndup(name + strlen(NAME_PREFIX), strlen(name) - strlen(NAME_PREFIX A_SUFFIX));
    size_t rank = rank_of(adapter->config, module);
    memset(out, 0, rows * cols * sizeof *out);
    if (g_str_has_suffix(name, A_SUFFIX))
        return hp_tensors_read(adapter->weights, name, rank, cols, 0, rank, out, error);
    g_autofree float *stored = g_new(float, rows *rank);
    if (!hp_tensors_read(adapter->weights, name, rows, rank, 0, rows, stored, error))
        return false;
    double factor = alpha_of(adapter, module) / adapter->alpha;
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < rank; i++)
            out[row * cols + i] = (float)(stored[row * rank + i] * factor);
    return true;
}

/* ---- Opening ---- */

HpAdapter *hp_adapter_open(const char *name, HpProgress progress, GError **error)
{
    g_autoptr(HpAdapter) adapter = g_new0(HpAdapter, 1);
    if (g_file_test(name, G_FILE_TEST_IS_DIR))
        adapter->folder = g_canonicalize_filename(name, NULL);
    else if (hp_hub_is_name(name) && !g_file_test(name, G_FILE_TEST_EXISTS))
        adapter->folder = hp_hub_fetch_adapter(name, progress, error);
    else
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "the adapter \"%s\" is neither a folder nor a hub name", name);
    bool ok = adapter->folder && read_config(adapter, error) && open_weights(adapter, error);
    return ok ? g_steal_pointer(&adapter) : NULL;
}

void hp_adapter_free(HpAdapter *adapter)
{
    if (!adapter)
        return;
    hp_tensors_free(adapter->weights);
    json_decref(adapter->config);
    g_free(adapter->folder);
    g_free(adapter);
}

/* ---- Against a model ---- */

bool hp_adapter_fits(const HpTensor *tensor)
{
    return g_str_has_suffix(tensor->name, "_proj.weight");
}

static char *module_dup(const HpTensor *tensor)
{
    return g_strndup(tensor->name, strlen(tensor->name) - strlen(".weight"));
}

char *hp_adapter_name_dup(const HpTensor *tensor, char matrix)
{
    g_autofree char *module = module_dup(tensor);
    return g_strdup_printf(NAME_PREFIX "%s.lora_%c.weight", module, matrix);
}

/* As in PEFT, a string is a pattern for the whole name, and a list holds the ends of names. */
static bool selects(const json_t *selection, const char *module)
{
    const char *pattern = json_string_value(selection);
    if (pattern) {
        g_autofree char *whole = g_strconcat("^(?:", pattern, ")$", NULL);
        return g_str_equal(pattern, "all-linear") || g_regex_match_simple(whole, module, 0, 0);
    }
    for (size_t i = 0; i < json_array_size(selection); i++) {
        g_autofree char *end =
            g_strconcat(".", json_string_value(json_array_get(selection, i)), NULL);
        if (g_str_has_suffix(module, end) || g_str_equal(module, end + 1))
            return true;
    }
    return false;
}

static bool is_targeted(const json_t *config, const HpTensor *tensor)
{
    g_autofree char *module = module_dup(tensor);
    if (!selects(json_object_get(config, "target_modules"), module) ||
        selects(json_object_get(config, "exclude_modules"), module))
        return false;
    const json_t *layers = json_object_get(config, "layers_to_transform");
    gint64 layer = g_ascii_strtoll(module + strlen("model.layers."), NULL, 10);
    if (json_is_integer(layers))
        return json_integer_value(layers) == layer;
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (json_integer_value(json_array_get(layers, i)) == layer)
            return true;
    return json_array_size(layers) == 0;
}

/* A tensor that is missing, or that nothing uses, would silently give the base model in place of
 * the adapted one. */
bool hp_adapter_check_weights(const HpAdapter *adapter, const HpModel *model, GError **error)
{
    g_autoptr(GArray) layout = hp_model_layout_new(&model->config);
    g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < layout->len; i++) {
        const HpTensor *tensor = &g_array_index(layout, HpTensor, i);
        if (!hp_adapter_fits(tensor) || !is_targeted(adapter->config, tensor))
            continue;
        char *a = hp_adapter_name_dup(tensor, 'A'), *b = hp_adapter_name_dup(tensor, 'B');
        g_hash_table_add(used, a);
        g_hash_table_add(used, b);
        g_autofree char *module = module_dup(tensor);
        size_t rank = rank_of(adapter->config, module);
        if (!hp_tensors_check(adapter->weights, a, rank, tensor->cols, error) ||
            !hp_tensors_check(adapter->weights, b, tensor->rows, rank, error)) {
            g_prefix_error(error, "the adapter doesn't fit %s: ", model->name);
            return false;
        }
    }
    for (size_t i = 0; i < hp_tensors_count(adapter->weights); i++) {
        const char *name = hp_tensors_get(adapter->weights, i)->name;
        if (!g_hash_table_contains(used, name))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "%s: %s is no matrix of a targeted projection in a layer of %s",
                           adapter->folder, name, model->name);
    }
    return g_hash_table_size(used) > 0 ||
           hp_fail(error, HP_ERROR_INPUT, "%s adapts no part of %s", adapter->folder, model->name);
}

bool hp_adapter_check_template(const HpAdapter *adapter, const HpModel *model, GError **error)
{
    g_autofree char *source = hp_template_source_dup(adapter->folder);
    if (!source)
        return true;
    const HpTemplate *own = hp_chat_get_template(model->chat);
    g_autoptr(HpTemplate) other =
        hp_template_new(adapter->folder, source, own->special_tokens, error);
    if (!other)
        return false;
    g_autofree char *theirs = hp_sample_render_dup(other, "qaf>", NULL);
    g_autofree char *ours = hp_sample_render_dup(own, "qaf>", NULL);
    return g_strcmp0(theirs, ours) == 0 ||
           hp_fail(
               error, HP_ERROR_INPUT,
               "the chat template of %s makes other prompts than that of %s: set chat_format to "
               "choose, and give your own system message",
               adapter->folder, model->name);
}
