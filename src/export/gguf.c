/* Translates a model's shape from transformers' conventions to llama.cpp's. */
#include "export/gguf.h"

#include "export/gguf_tensors.h"
#include "export/gguf_tokenizer.h"

#include <math.h>

enum { DEFAULT_CONTEXT = 8192 };

/* ---- The shape ---- */

static void describe_experts(const HpExpertsConfig *experts, HpGgufShape *shape)
{
    hp_gguf_set_size(shape, "expert_count", experts->n);
    hp_gguf_set_size(shape, "expert_used_count", experts->n_active);
    hp_gguf_set_size(shape, "expert_feed_forward_length", experts->width);
    if (experts->shared_width)
        hp_gguf_set_size(shape, "expert_shared_feed_forward_length", experts->shared_width);
}

static void describe_scan(const HpModelConfig *config, HpGgufShape *shape)
{
    hp_gguf_set_size(shape, "ssm.conv_kernel", config->n_taps);
    hp_gguf_set_size(shape, "ssm.state_size", config->scan.key_dim);
    hp_gguf_set_size(shape, "ssm.group_count", config->scan.n_key_heads);
    hp_gguf_set_size(shape, "ssm.time_step_rank", config->scan.n_heads);
    hp_gguf_set_size(shape, "ssm.inner_size", config->scan.n_heads * config->scan.value_dim);
}

/* Returns a setting that llama.cpp lacks, or NULL. */
static const char *describe_rope_scaling(const HpRopeConfig *rope, HpGgufShape *shape)
{
    if (rope->type == HP_ROPE_DEFAULT ||
        (hp_rope_needs_divisors(rope) && shape->takes_rope_divisors))
        return NULL;
    if (hp_rope_needs_divisors(rope))
        return rope->type == HP_ROPE_LLAMA3 ? "the rope_type llama3" : "the rope_type proportional";
    bool is_yarn = rope->type == HP_ROPE_YARN;
    json_object_set_new(shape->keys, "rope.scaling.type", json_string(is_yarn ? "yarn" : "linear"));
    hp_gguf_set_real(shape, "rope.scaling.factor", rope->factor);
    if (!is_yarn)
        return NULL;
    hp_gguf_set_size(shape, "rope.scaling.original_context_length", (size_t)rope->original_context);
    bool is_usual = rope->low_freq_factor == 1 && rope->high_freq_factor == 32 &&
                    fabs(rope->attention_factor - (1 + 0.1 * log(rope->factor))) < 1e-6;
    return is_usual ? NULL : "YaRN with its own beta_fast, beta_slow or attention_factor";
}

/* Returns a setting that llama.cpp lacks, or NULL. The caller frees the shape's keys. */
static const char *describe(const HpModel *model, HpGgufShape *shape)
{
    const HpModelConfig *config = &model->config;
    *shape = (HpGgufShape){.keys = json_object()};
    hp_gguf_set_size(shape, "vocab_size", model->n_tokens);
    hp_gguf_set_size(shape, "context_length", config->max_context);
    hp_gguf_set_size(shape, "block_count", config->n_layers);
    hp_gguf_set_size(shape, "embedding_length", config->hidden);
    hp_gguf_set_size(shape, "feed_forward_length", config->intermediate);
    hp_gguf_set_size(shape, "attention.head_count", config->n_heads);
    hp_gguf_set_size(shape, "attention.head_count_kv", config->n_kv_heads);
    hp_gguf_set_size(shape, "attention.key_length", config->head_dim);
    hp_gguf_set_size(shape, "attention.value_length", config->head_dim);
    hp_gguf_set_size(shape, "rope.dimension_count", hp_rope_width(&config->rope, config->head_dim));
    if (config->rope.theta > 0)
        hp_gguf_set_real(shape, "rope.freq_base", config->rope.theta);
    hp_gguf_set_real(shape, "attention.layer_norm_rms_epsilon", config->norm_eps);
    if (config->experts.n)
        describe_experts(&config->experts, shape);
    if (config->scan.n_heads)
        describe_scan(config, shape);
    const char *unsupported = hp_family_of(config)->describe_gguf(config, shape);
    return unsupported ? unsupported : describe_rope_scaling(&config->rope, shape);
}

size_t hp_gguf_context(const HpGgufOptions *options, const HpModel *model)
{
    HpGgufShape shape;
    describe(model, &shape);
    g_autoptr(json_t) keys = shape.keys;
    size_t longest = (size_t)json_integer_value(json_object_get(keys, "context_length"));
    return MIN(options->max_context ? options->max_context : DEFAULT_CONTEXT, longest);
}

/* ---- Metadata ---- */

static void put_general(const HpGgufJob *job, const HpGgufOptions *options)
{
    /* The numbers are those of llama_ftype. */
    enum { ALL_F32 = 0, MOSTLY_Q8_0 = 7, MOSTLY_BF16 = 32 };
    hp_gguf_put_string(job->file, "general.architecture", job->shape.architecture);
    hp_gguf_put_string(job->file, "general.type", "model");
    /* Not the base's name, which may be a private path. */
    hp_gguf_put_string(job->file, "general.name", "hairpin agent");
    hp_gguf_put_uint32(job->file, "general.file_type",
                       options->type == HP_GGML_Q8_0   ? MOSTLY_Q8_0
                       : options->type == HP_GGML_BF16 ? MOSTLY_BF16
                                                       : ALL_F32);
    hp_gguf_put_uint32(job->file, "general.quantization_version", 2);
    /* hairpin samples from the whole distribution, whose tail llama.cpp would cut by default. */
    hp_gguf_put_float(job->file, "general.sampling.temp", (float)options->temperature);
    hp_gguf_put_int32(job->file, "general.sampling.top_k", 0);
    hp_gguf_put_float(job->file, "general.sampling.top_p", 1);
    hp_gguf_put_float(job->file, "general.sampling.min_p", 0);
}

static void put_value(HpGgufFile *file, const char *key, const json_t *value)
{
    g_autofree int32_t *list = g_new(int32_t, json_array_size(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        list[i] = (int32_t)json_integer_value(json_array_get(value, i));
    if (json_is_array(value))
        hp_gguf_put_int32s(file, key, list, json_array_size(value));
    else if (json_is_integer(value))
        hp_gguf_put_uint32(file, key, (uint32_t)json_integer_value(value));
    else if (json_is_real(value))
        hp_gguf_put_float(file, key, (float)json_real_value(value));
    else if (json_is_string(value))
        hp_gguf_put_string(file, key, json_string_value(value));
    else
        hp_gguf_put_bool(file, key, json_is_true(value));
}

bool hp_gguf_write(const HpModel *model, HpWeightSource weights, const HpGgufOptions *options,
                   const char *path, GError **error)
{
    g_autoptr(HpGgufFile) file = hp_gguf_file_new();
    HpGgufJob job = {.model = model, .weights = weights, .type = options->type, .file = file};
    const char *unsupported = describe(model, &job.shape);
    g_autoptr(json_t) keys = job.shape.keys;
    if (unsupported)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "%s has %s, which llama.cpp's %s lacks, so use --format hf", model->name,
                       unsupported, job.shape.architecture);
    put_general(&job, options);
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        g_autofree char *key =
            g_strconcat(job.shape.architecture, ".", json_object_iter_key(at), NULL);
        put_value(file, key, json_object_iter_value(at));
    }
    return hp_gguf_put_tokenizer(file, model, options->thinks, error) &&
           hp_gguf_write_tensors(&job, path, error) && hp_gguf_commit(file, error);
}
