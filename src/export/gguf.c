/* Translates a model's shape and tensors from transformers' conventions to llama.cpp's. */
#include "export/gguf.h"

#include "export/gguf_tokenizer.h"
#include "model/layout.h"

#include <math.h>
#include <string.h>

enum { PIECE_VALUES = 1 << 20, DEFAULT_CONTEXT = 8192 };

typedef struct {
    const HpModel *model;
    const HpModelConfig *config;
    const char *architecture;
    HpWeightSource weights;
    HpGgufFile *file;
} Conversion;

size_t hp_gguf_context(const HpGgufOptions *options, const HpModel *model)
{
    size_t wanted = options->max_context ? options->max_context : DEFAULT_CONTEXT;
    return MIN(wanted, model->config.max_context);
}

/* ---- Metadata ---- */

/* Qwen3 alone normalises queries and keys, and Qwen2 alone has biases on q, k and v but not o. */
static const char *architecture_of(const HpModelConfig *config)
{
    if (config->qk_norm)
        return "qwen3";
    return config->qkv_bias && !config->out_bias ? "qwen2" : "llama";
}

/* A setting of config.json that llama.cpp's version of the architecture lacks, or NULL. */
static const char *find_unsupported(const HpModelConfig *config, const char *architecture)
{
    if (g_str_equal(architecture, "llama"))
        return NULL;
    if (config->rope.factor != 0)
        return "the rope_type llama3";
    if (config->out_bias)
        return "attention_bias";
    if (g_str_equal(architecture, "qwen2") && config->n_heads * config->head_dim != config->hidden)
        return "a head_dim other than hidden_size / num_attention_heads";
    return NULL;
}

static void put_general(const Conversion *job, const HpGgufOptions *options)
{
    /* The numbers are those of llama_ftype. */
    enum { ALL_F32 = 0, MOSTLY_Q8_0 = 7, MOSTLY_BF16 = 32 };
    hp_gguf_put_string(job->file, "general.architecture", job->architecture);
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

static void put_shape(const Conversion *job)
{
    const HpModelConfig *config = job->config;
    const struct {
        const char *key;
        size_t value;
    } sizes[] = {
        {"vocab_size", job->model->n_tokens},
        {"context_length", config->max_context},
        {"block_count", config->n_layers},
        {"embedding_length", config->hidden},
        {"feed_forward_length", config->intermediate},
        {"attention.head_count", config->n_heads},
        {"attention.head_count_kv", config->n_kv_heads},
        {"attention.key_length", config->head_dim},
        {"attention.value_length", config->head_dim},
        {"rope.dimension_count", config->head_dim},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autofree char *key = g_strconcat(job->architecture, ".", sizes[i].key, NULL);
        hp_gguf_put_uint32(job->file, key, (uint32_t)sizes[i].value);
    }
    g_autofree char *theta = g_strconcat(job->architecture, ".rope.freq_base", NULL);
    hp_gguf_put_float(job->file, theta, (float)config->rope.theta);
    g_autofree char *epsilon =
        g_strconcat(job->architecture, ".attention.layer_norm_rms_epsilon", NULL);
    hp_gguf_put_float(job->file, epsilon, config->norm_eps);
}

/* ---- The list of tensors ---- */

static char *tensor_name_dup(const char *name)
{
    static const char *const replacements[][2] = {
        {"model.embed_tokens.", "token_embd."},
        {"model.norm.", "output_norm."},
        {"lm_head.", "output."},
        {"model.layers.", "blk."},
        {"input_layernorm.", "attn_norm."},
        {"self_attn.q_proj.", "attn_q."},
        {"self_attn.k_proj.", "attn_k."},
        {"self_attn.v_proj.", "attn_v."},
        {"self_attn.o_proj.", "attn_output."},
        {"self_attn.q_norm.", "attn_q_norm."},
        {"self_attn.k_norm.", "attn_k_norm."},
        {"post_attention_layernorm.", "ffn_norm."},
        {"mlp.gate_proj.", "ffn_gate."},
        {"mlp.up_proj.", "ffn_up."},
        {"mlp.down_proj.", "ffn_down."},
    };
    GString *renamed = g_string_new(name);
    for (size_t i = 0; i < G_N_ELEMENTS(replacements); i++)
        g_string_replace(renamed, replacements[i][0], replacements[i][1], 1);
    return g_string_free(renamed, FALSE);
}

/* The embedding and the head lose their rows past the last token. hairpin leaves those out of the
 * softmax, and llama.cpp would sample them. */
static size_t count_kept_rows(const Conversion *job, const HpTensor *tensor)
{
    bool is_by_token = g_str_equal(tensor->name, "model.embed_tokens.weight") ||
                       g_str_equal(tensor->name, "lm_head.weight");
    return is_by_token ? job->model->n_tokens : tensor->rows;
}

static void declare_tensor(const Conversion *job, const HpTensor *tensor, HpGgmlType type)
{
    if (tensor->is_vector)
        type = HP_GGML_F32;
    else if (type == HP_GGML_Q8_0 && tensor->cols % HP_Q8_0_BLOCK_VALUES != 0)
        type = HP_GGML_BF16;
    g_autofree char *name = tensor_name_dup(tensor->name);
    HpTensor stored = {name, count_kept_rows(job, tensor), tensor->cols, tensor->is_vector};
    hp_gguf_declare(job->file, &stored, type);
}

/* ---- Their values ---- */

/* In transformers, rope rotates a head's outputs i and i + head_dim / 2 together. llama.cpp does so
 * for Qwen, but for Llama it rotates neighbours. This reorders `n_outputs`, of `width` values each,
 * to match. Queries and keys are reordered alike, so their products stay the same. */
static void interleave_halves(float *values, size_t n_outputs, size_t width, size_t head_dim)
{
    g_autofree float *original = g_memdup2(values, n_outputs * width * sizeof *values);
    for (size_t to = 0; to < n_outputs; to++) {
        size_t within = to % head_dim;
        size_t from = to - within + within / 2 + within % 2 * (head_dim / 2);
        memcpy(values + to * width, original + from * width, width * sizeof *values);
    }
}

static bool write_tensor(const Conversion *job, const HpTensor *tensor, GError **error)
{
    size_t head_dim = job->config->head_dim, cols = tensor->cols;
    size_t n_rows = count_kept_rows(job, tensor);
    bool is_interleaved = g_str_equal(job->architecture, "llama") &&
                          (strstr(tensor->name, ".q_proj.") || strstr(tensor->name, ".k_proj."));
    /* No head is split between two pieces. */
    size_t piece_rows = MAX(PIECE_VALUES / cols / head_dim, 1) * head_dim;
    g_autofree float *values = g_new(float, MIN(piece_rows, n_rows) * cols);
    for (size_t row = 0; row < n_rows; row += piece_rows) {
        size_t n = MIN(piece_rows, n_rows - row);
        if (!job->weights.read(job->weights.data, tensor->name, tensor->rows, cols, row, n, values,
                               error))
            return false;
        if (is_interleaved && tensor->is_vector)
            interleave_halves(values, cols, 1, head_dim);
        else if (is_interleaved)
            interleave_halves(values, n, cols, head_dim);
        if (!hp_gguf_add_rows(job->file, values, n, error)) {
            g_prefix_error(error, "%s: ", tensor->name);
            return false;
        }
    }
    return true;
}

/* llama.cpp takes Llama 3's rope scaling as a tensor: what each frequency is divided by. */
static bool write_rope_divisors(const Conversion *job, GError **error)
{
    const HpModelConfig *config = job->config;
    g_autofree float *divisors = g_new(float, config->head_dim / 2);
    for (size_t i = 0; i < config->head_dim / 2; i++) {
        double frequency = pow(config->rope.theta, -2.0 * (double)i / (double)config->head_dim);
        double n_periods = config->rope.original_context * frequency / (2 * G_PI);
        double unscaled_share = (n_periods - config->rope.low_freq_factor) /
                                (config->rope.high_freq_factor - config->rope.low_freq_factor);
        unscaled_share = CLAMP(unscaled_share, 0, 1);
        divisors[i] = (float)(1 / (unscaled_share + (1 - unscaled_share) / config->rope.factor));
    }
    return hp_gguf_add_rows(job->file, divisors, 1, error);
}

bool hp_gguf_write(const HpModel *model, HpWeightSource weights, const HpGgufOptions *options,
                   const char *path, GError **error)
{
    const HpModelConfig *config = &model->config;
    g_autoptr(HpGgufFile) file = hp_gguf_file_new();
    Conversion job = {model, config, architecture_of(config), weights, file};
    const char *unsupported = find_unsupported(config, job.architecture);
    if (unsupported)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "%s has %s, which llama.cpp's %s lacks, so use --format hf", model->name,
                       unsupported, job.architecture);
    put_general(&job, options);
    put_shape(&job);
    if (!hp_gguf_put_tokenizer(file, model, options->thinks, error))
        return false;

    g_autoptr(GArray) layout = hp_model_layout_new(config);
    bool scales_rope = config->rope.factor != 0;
    if (scales_rope)
        hp_gguf_declare(file, &(HpTensor){"rope_freqs.weight", 1, config->head_dim / 2, true},
                        HP_GGML_F32);
    for (guint i = 0; i < layout->len; i++)
        declare_tensor(&job, &g_array_index(layout, HpTensor, i), options->type);

    if (!hp_gguf_start(file, path, error) || (scales_rope && !write_rope_divisors(&job, error)))
        return false;
    for (guint i = 0; i < layout->len; i++)
        if (!write_tensor(&job, &g_array_index(layout, HpTensor, i), error))
            return false;
    return hp_gguf_commit(file, error);
}
