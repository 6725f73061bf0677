/* The files of a model or an adapter, but for its tokenizer and template; and packs. */
#include "fuzz.h"

#include "env/data/pack.h"
#include "model/adapter.h"
#include "model/config_reader.h"
#include "model/layout.h"
#include "model/shards.h"
#include "support/support.h"

#include <math.h>

/* ---- Safetensors ---- */

#define HEADER                                                                                     \
    "{'__metadata__': {'format': 'pt'}, 'a': {'dtype': 'F32', 'shape': [2, 3], 'data_offsets': "   \
    "[0, 24]}, 'b': {'dtype': 'BF16', 'shape': [4], 'data_offsets': [24, 32]}, 'c': {'dtype': "    \
    "'F16', 'shape': [2, 2], 'data_offsets': [32, 40]}, 'd': {'dtype': 'I64', 'shape': [], "       \
    "'data_offsets': [40, 48]}}"

static GString *tensor_file_new(const char *header, uint64_t size_bytes)
{
    GString *file = g_string_new_len((const char *)&size_bytes, sizeof size_bytes);
    g_string_append_len(file, header, (gssize)size_bytes);
    for (int i = 0; i < 256; i++)
        g_string_append_c(file, (char)(i % 100));
    return file;
}

/* From the definitions of the three formats. */
static double value_at(const char *values, const char *dtype, size_t index)
{
    bool is_half = g_str_equal(dtype, "F16");
    int n_bits = g_str_equal(dtype, "F32") ? 32 : 16, n_exponent = is_half ? 5 : 8;
    int n_fraction = n_bits - 1 - n_exponent, bias = (1 << (n_exponent - 1)) - 1;
    uint32_t bits = 0;
    memcpy(&bits, values + index * (size_t)n_bits / 8, (size_t)n_bits / 8);
    int exponent = (int)(bits >> n_fraction) & (2 * bias + 1);
    double fraction = ldexp(bits & ((1U << n_fraction) - 1), -n_fraction);
    if (exponent == 2 * bias + 1)
        return NAN;
    double size = exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
    return bits >> (n_bits - 1) ? -size : size;
}

static void check_tensor(const HpTensors *tensors, const HpTensor *tensor, const json_t *entry,
                         const char *data)
{
    g_assert_true(hp_tensors_find(tensors, tensor->name) == tensor);
    size_t n_values = tensor->rows * tensor->cols;
    g_assert_cmpuint(n_values, <=, HP_FUZZ_MAX_BYTES);
    g_autofree float *values = g_new(float, n_values);
    GError *error = NULL;
    bool is_read = hp_tensors_read(tensors, tensor->name, tensor->rows, tensor->cols, 0,
                                   tensor->rows, values, &error);
    hp_fuzz_outcome(is_read, &error, "not finite");
    data += json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), 0));
    bool is_finite = true;
    for (size_t i = 0; i < n_values; i++) {
        double expected = value_at(data, hp_json_get_string(entry, "dtype"), i);
        is_finite &= !isnan(expected);
        g_assert_true(!is_read || values[i] == expected);
    }
    g_assert_true(is_read == is_finite);
}

static bool check_tensor_file(const char *bytes, size_t size_bytes)
{
    const char *path = hp_fuzz_write("one.safetensors", bytes, size_bytes);
    GError *error = NULL;
    g_autoptr(HpTensors) tensors = hp_tensors_open(path, &error);
    if (!hp_fuzz_outcome(tensors, &error, path))
        return false;
    uint64_t header_bytes = 0;
    memcpy(&header_bytes, bytes, sizeof header_bytes);
    bytes += sizeof header_bytes;
    g_autoptr(json_t) header = json_loadb(bytes, header_bytes, 0, NULL);
    for (size_t i = 0; i < hp_tensors_count(tensors); i++) {
        const HpTensor *tensor = hp_tensors_get(tensors, i);
        check_tensor(tensors, tensor, json_object_get(header, tensor->name), bytes + header_bytes);
    }
    return true;
}

static bool check_header(const char *text, size_t size_bytes)
{
    g_autoptr(GString) file = tensor_file_new(text, size_bytes);
    return check_tensor_file(file->str, file->len);
}

static void add_tensor_file(GPtrArray *seeds)
{
    g_autofree char *header = g_strdelimit(g_strdup(HEADER), "'", '"');
    g_ptr_array_add(seeds, tensor_file_new(header, strlen(header)));
}

static bool check_index(const char *text, size_t size_bytes)
{
    const char *path = hp_fuzz_write(HP_INDEX_FILE, text, size_bytes);
    GError *error = NULL;
    g_autoptr(HpShards) shards = hp_shards_load(path, &error);
    if (!hp_fuzz_outcome(shards, &error, path))
        return false;
    g_assert_cmpuint(shards->files->len, >, 0);
    for (guint i = 0; i < shards->files->len; i++) {
        const char *file = shards->files->pdata[i];
        g_assert_true(g_str_has_suffix(file, ".safetensors") && !strpbrk(file, "/\n\033"));
        for (guint j = 0; j < i; j++)
            g_assert_cmpstr(file, !=, shards->files->pdata[j]);
    }
    return true;
}

/* ---- Configs ---- */

#define SHAPE                                                                                      \
    "'hidden_size': 32, 'intermediate_size': 52, 'num_attention_heads': 4, "                       \
    "'num_hidden_layers': 2, 'num_key_value_heads': 2, 'vocab_size': 439"

static bool check_config(const char *text, size_t size_bytes)
{
    const char *path = hp_fuzz_write("config.json", text, size_bytes);
    GError *error = NULL;
    HpModelConfig c;
    if (!hp_fuzz_outcome(hp_model_config_read(path, &c, &error), &error, path))
        return false;
    g_autoptr(json_t) root = hp_config_load(path, JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *keys = c.is_multimodal ? json_object_get(root, "text_config") : root;
    double hidden = hp_json_get_number(keys, "hidden_size"),
           vocab = hp_json_get_number(keys, "vocab_size");
    g_assert_true((!hidden || c.hidden == hidden) && (!vocab || c.vocab == vocab));
    g_assert_true(c.n_layers == hp_json_get_number(keys, "num_hidden_layers") || c.post_norms ||
                  c.mlp_type == HP_MLP_SQUARED_RELU);
    g_assert_true(c.n_heads % c.n_kv_heads == 0 && c.head_dim % 2 == 0 && c.max_context > 0);
    g_assert_true(c.norm_eps > 0 && isfinite(c.norm_eps) &&
                  (c.rope.theta > 0 || c.layers[0].lacks_rope));
    g_assert_true(!c.rope.original_context || c.rope.high_freq_factor > c.rope.low_freq_factor);
    c.n_layers = MIN(c.n_layers, 4);
    c.experts.n = MIN(c.experts.n, 4);
    g_autoptr(GArray) layout = hp_model_layout_new(&c);
    for (guint i = 0; i < layout->len; i++) {
        const HpTensor *tensor = &g_array_index(layout, HpTensor, i);
        g_assert_true(tensor->rows && tensor->cols && tensor->rows < SIZE_MAX / 4 / tensor->cols);
    }
    return true;
}

static void add_configs(GPtrArray *seeds)
{
    hp_fuzz_add_file(seeds, "tests/fixtures/llama/config.json");
    hp_fuzz_add_file(seeds, "tests/fixtures/qwen2/config.json");
    hp_fuzz_add_file(seeds, "tests/fixtures/qwen3/config.json");
    hp_fuzz_add_file(seeds, "tests/fixtures/families/gemma4.json");
    hp_fuzz_add_file(seeds, "tests/fixtures/families/lfm2.json");
    hp_fuzz_add_file(seeds, "tests/fixtures/families/nemotron_h-experts.json");
    hp_fuzz_add_file(seeds, "tests/fixtures/families/qwen2-sliding.json");
    hp_fuzz_add_file(seeds, "tests/fixtures/families/qwen3_5_moe-multimodal.json");
}

/* Also writes the weights of an adapter of rank 1 for its first q_proj. */
static HpModel *adapted_model_new(void)
{
    g_autofree char *folder = hp_test_source_path("tests/fixtures/llama");
    g_autofree char *header = g_strdup(
        "{'base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight': {'dtype': 'F32', "
        "'shape': [1, 32], 'data_offsets': [0, 128]}, "
        "'base_model.model.model.layers.0.self_attn.q_proj.lora_B.weight': {'dtype': 'F32', "
        "'shape': [32, 1], 'data_offsets': [128, 256]}}");
    g_autoptr(GString) file = tensor_file_new(g_strdelimit(header, "'", '"'), strlen(header));
    hp_fuzz_write(HP_ADAPTER_WEIGHTS_FILE, file->str, file->len);
    return hp_model_open(folder, (HpProgress){0}, NULL);
}

static bool check_adapter(const char *text, size_t size_bytes)
{
    static HpModel *model;
    if (!model)
        model = adapted_model_new();
    const char *path = hp_fuzz_write(HP_ADAPTER_CONFIG_FILE, text, size_bytes);
    GError *error = NULL;
    g_autoptr(HpAdapter) adapter = hp_adapter_open(hp_fuzz_folder(), (HpProgress){0}, &error);
    if (!hp_fuzz_outcome(adapter, &error, path) ||
        !hp_fuzz_outcome(hp_adapter_check_weights(adapter, model, &error), &error,
                         hp_fuzz_folder()))
        return false;
    g_assert_true(adapter->rank == 1 && adapter->alpha > 0);
    g_assert_false(json_is_true(json_object_get(adapter->config, "use_dora")));
    return true;
}

/* ---- Packs ---- */

/* What is packed comes back, and no other file opens: the input also says how to damage it. */
static bool check_pack(const char *bytes, size_t size_bytes)
{
    const char *path = hp_fuzz_write("pack", bytes, size_bytes);
    GError *error = NULL;
    g_assert_false(hp_fuzz_outcome(hp_pack_open(path, 7, &error), &error, path));
    HpRandom random = hp_random_seed(hp_hash_bytes(bytes, size_bytes));
    size_t cut = hp_random_below(&random, size_bytes + 1);
    g_autoptr(HpPackWriter) writer = hp_pack_writer_new(path, NULL);
    uint64_t first = hp_pack_writer_add(writer, bytes, cut);
    uint64_t root = hp_pack_writer_add(writer, bytes + cut, size_bytes + 1 - cut);
    g_assert_true(root % 8 == 0 && hp_pack_writer_commit(writer, root, 7, NULL));
    HpPackFile *pack = hp_pack_open(path, 7, NULL);
    g_assert_cmpmem(hp_pack_get(pack, first), cut, bytes, cut);
    g_assert_cmpmem(hp_pack_get_root(pack), size_bytes - cut, bytes + cut, size_bytes - cut);
    hp_pack_free(pack);

    g_autofree char *file = NULL;
    gsize size = 0;
    g_assert_true(g_file_get_contents(path, &file, &size, NULL));
    size_t back = 1 + hp_random_below(&random, size_bytes % 2 ? size : 32);
    if (size_bytes % 3)
        file[size - back] = (char)(file[size - back] ^ (1 + hp_random_below(&random, 255)));
    hp_fuzz_write("pack", file, size_bytes % 3 ? size : size - back);
    g_assert_false(hp_fuzz_outcome(hp_pack_open(path, 7, &error), &error, path));
    return true;
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"safetensors-header", check_header, .seeds = HP_SEEDS(HEADER)},
    {"safetensors-file", check_tensor_file, .add_seeds = add_tensor_file},
    {"shard-index", check_index,
     .seeds = HP_SEEDS("{'metadata': {'total_size': 8}, 'weight_map': {'a': 'x.safetensors', "
                       "'b': 'y.safetensors', 'c': 'x.safetensors'}}")},
    {"model-config", check_config,
     HP_SEEDS("{'model_type': 'llama', 'rope_theta': 5e5, 'rope_scaling': {'type': 'llama3', "
              "'factor': 8, 'low_freq_factor': 1, 'high_freq_factor': 4}, " SHAPE "}",
              "{'model_type': 'qwen2', 'use_sliding_window': true, 'max_window_layers': 2, "
              "'partial_rotary_factor': 1, 'quantization_config': null, " SHAPE "}"),
     add_configs},
    {"adapter-config", check_adapter,
     .seeds =
         HP_SEEDS("{'peft_type': 'LORA', 'r': 1, 'lora_alpha': 2, 'target_modules': "
                  "['q_proj'], 'layers_to_transform': [0], 'use_dora': false, 'bias': 'none', "
                  "'init_lora_weights': 'gaussian', 'base_model_name_or_path': 'a/b'}",
                  "{'use_rslora': true, 'layers_to_transform': 0, 'peft_type': 'LORA', 'r': 1, "
                  "'lora_alpha': 0.5, 'target_modules': '.*(q|k)_proj', 'exclude_modules': "
                  "['k_proj'], 'rank_pattern': {}}")},
    {"pack", check_pack, .seeds = HP_SEEDS("a few bytes, to be cut in two")},
    {0},
};
