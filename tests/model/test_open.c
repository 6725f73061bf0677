/* Opening model folders: the forms that checkpoints come in, and those that must be refused. */
#include "model/identity.h"
#include "model/layout.h"
#include "support/files.h"
#include "support/support.h"
#include "support/templates.h"
#include "weights.h"

#include <string.h>
#include <unistd.h>

#define LLAMA "tests/fixtures/llama" /* one file, with a head of its own */
#define QWEN2 "tests/fixtures/qwen2" /* two shards, tied */
#define QWEN3 "tests/fixtures/qwen3" /* one file, tied, with padding rows */
#define CONFIG "config.json"
#define WEIGHTS "model.safetensors"
#define INDEX "model.safetensors.index.json"
#define SHARD "model-00002-of-00002.safetensors"

static HpModel *open_edited(const char *fixture, const char *config_edit)
{
    g_autofree char *folder = hp_test_copy_folder(fixture);
    hp_test_edit_json(folder, CONFIG, config_edit);
    return model_open(folder);
}

/* The expected values are those of tools/fixtures/checkpoints.py. */
static void test_architectures(void)
{
    g_autoptr(HpModel) llama = open_edited(LLAMA, "{}");
    const HpModelConfig *c = &llama->config;
    g_assert_true(!c->tied && c->qkv_bias && c->out_bias && c->mlp_bias && !c->qk_norm);
    g_autoptr(HpModel) qwen2 = open_edited(QWEN2, "{}");
    c = &qwen2->config;
    g_assert_true(c->tied && c->qkv_bias && !c->out_bias && !c->mlp_bias && !c->qk_norm);
    g_assert_cmpuint(c->head_dim, ==, 16);
    g_autoptr(HpModel) qwen3 = open_edited(QWEN3, "{}");
    c = &qwen3->config;
    g_assert_true(c->tied && !c->qkv_bias && !c->out_bias && !c->mlp_bias && c->qk_norm);
    g_assert_cmpuint(c->head_dim, ==, 24);
    g_assert_cmpuint(c->vocab, ==, 460);
    g_assert_cmpuint(qwen3->n_tokens, ==, 439);
}

static void test_real_model(void)
{
    const char *folder = g_getenv("HAIRPIN_TEST_MODEL");
    if (!folder) {
        g_test_skip("HAIRPIN_TEST_MODEL is not set");
        return;
    }
    g_autoptr(HpModel) model = model_open(folder);
    g_assert_cmpuint(model->config.n_layers, ==, 30);
    g_assert_cmpfloat(model->config.rope.theta, ==, 1e5);
    g_assert_cmpuint(model->n_tokens, ==, 49152);
    g_assert_cmpint(model->stop_ids[0], ==, 2);
}

/* The shapes of published models. The counts are of transformers' decoder for the same config, with
 * its constants. */
static void test_published_shapes(void)
{
    static const struct {
        const char *name;
        uint64_t n_weights;
    } shapes[] = {
        {"gemma-3-270m", 268098176},    {"gemma-4-e2b", 4628569379},
        {"lfm2-350m", 354483968},       {"nemotron-3-nano", 31577940288},
        {"qwen3.5-0.8b", 752393024},    {"qwen3.5-35b-a3b", 34660610688},
        {"smollm3-3b", 3075098624},     {"mixtral-8x7b", 46702792704},
        {"qwen3-30b-a3b", 30532122624},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        g_autofree char *relative =
            g_strdup_printf("tests/fixtures/published/%s.json", shapes[i].name);
        g_autofree char *path = hp_test_source_path(relative);
        g_autoptr(GError) error = NULL;
        HpModelConfig config;
        hp_model_config_read(path, &config, &error);
        g_assert_no_error(error);
        g_autoptr(GArray) layout = hp_model_layout_new(&config);
        uint64_t n_weights = 0;
        for (guint j = 0; j < layout->len; j++)
            n_weights +=
                g_array_index(layout, HpTensor, j).rows * g_array_index(layout, HpTensor, j).cols;
        g_assert_cmpuint(n_weights, ==, shapes[i].n_weights);
    }
}

static void test_stop_ids(void)
{
    g_autofree char *folder = hp_test_copy_folder(QWEN3);
    hp_test_edit_json(folder, CONFIG, "{'eos_token_id': 5}");
    hp_test_edit_json(folder, "generation_config.json", "{'eos_token_id': [0, 5, 450, 7]}");
    g_autoptr(HpModel) model = model_open(folder);
    /* 2 is <|im_end|>, which neither config names, and 450 is a padding row. */
    const int32_t expected[] = {2, 5, 0, 7};
    g_assert_cmpmem(model->stop_ids, model->n_stop_ids * sizeof(int32_t), expected,
                    sizeof expected);
}

static void test_rope_layouts(void)
{
    static const char *const edits[] = {
        "{}",
        "{'rope_parameters': null, 'rope_theta': 5000, 'rope_scaling': {'rope_type': 'llama3', "
        "'factor': 8, 'low_freq_factor': 1, 'high_freq_factor': 4, "
        "'original_max_position_embeddings': 1024}}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autoptr(HpModel) model = open_edited(LLAMA, edits[i]);
        g_assert_cmpfloat(model->config.rope.theta, ==, 5000);
        g_assert_cmpfloat(model->config.rope.factor, ==, 8);
        g_assert_cmpfloat(model->config.rope.low_freq_factor, ==, 1);
        g_assert_cmpfloat(model->config.rope.high_freq_factor, ==, 4);
        g_assert_cmpfloat(model->config.rope.original_context, ==, 1024);
    }
}

/* As the published Qwen2.5 configs have it. */
static void test_unused_sliding_window(void)
{
    g_autoptr(HpModel) model = open_edited(
        QWEN2, "{'layer_types': null, 'sliding_window': 32768, 'max_window_layers': 1}");
    g_assert_cmpuint(model->config.max_context, ==, 8192);
}

static void test_sharded_equals_single(void)
{
    g_autofree char *folder = hp_test_copy_folder(QWEN2);
    g_autoptr(HpModel) sharded = model_open(folder);
    save_weights(sharded, NULL, folder, WEIGHTS);
    hp_test_remove(folder, INDEX);
    g_autoptr(HpModel) single = model_open(folder);
    assert_same_weights(sharded, single);
}

static void test_stray_file(void)
{
    g_autofree char *folder = hp_test_copy_folder(QWEN2);
    g_autoptr(HpModel) before = model_open(folder);
    save_weights(before, "model.embed_tokens.weight", folder, "model-00001-of-00003.safetensors");
    g_autoptr(HpModel) after = model_open(folder);
    assert_same_weights(before, after);
}

/* Adds a head that is the embedding, but for its very last value. */
static void store_head(const HpModel *model, float change, const char *folder)
{
    size_t n_tensors = hp_tensors_count(model->weights);
    g_autofree HpTensor *tensors = g_new(HpTensor, n_tensors + 1);
    for (size_t i = 0; i < n_tensors; i++)
        tensors[i] = *hp_tensors_get(model->weights, i);
    const HpTensor *embedding = hp_tensors_find(model->weights, "model.embed_tokens.weight");
    tensors[n_tensors] = (HpTensor){"lm_head.weight", embedding->rows, embedding->cols, false};
    g_autofree char *path = g_build_filename(folder, WEIGHTS, NULL);
    g_autoptr(HpTensorWriter) writer =
        hp_tensor_writer_new(path, tensors, n_tensors + 1, HP_DTYPE_F32, NULL);
    for (size_t i = 0; i <= n_tensors; i++) {
        size_t n_values = tensors[i].rows * tensors[i].cols;
        g_autofree float *values =
            tensor_dup(model->weights, i < n_tensors ? &tensors[i] : embedding);
        values[n_values - 1] += i < n_tensors ? 0 : change;
        g_assert_true(hp_tensor_writer_add(writer, values, n_values, NULL));
    }
    g_assert_true(hp_tensor_writer_commit(writer, NULL));
}

/* What runs of format 2 store for that fixture, with or without a head beside its tied flag. */
#define QWEN3_IN_FORMAT_2 "2078b7e9471e496ef7a763433ad8d303c6b8e77deffa58fc05451b4599b8a9b5"

static void test_tied_with_a_stored_head(void)
{
    g_autofree char *folder = hp_test_copy_folder(QWEN3);
    g_autoptr(HpModel) without = model_open(folder);
    g_assert_null(hp_tensors_find(without->weights, "lm_head.weight"));
    store_head(without, 0, folder);
    g_autoptr(HpModel) with_copy = model_open(folder);
    g_assert_true(with_copy->config.tied);
    assert_same_weights(with_copy, without);

    store_head(without, 1, folder);
    g_autoptr(HpModel) with_own = model_open(folder);
    g_assert_false(with_own->config.tied);
    g_autofree char *own = hp_model_identity_dup(with_own, NULL);
    g_assert_true(hp_model_match_identity(with_own, own, NULL));
    g_assert_false(with_own->config.tied);
    g_assert_false(hp_model_match_identity(without, own, NULL));

    /* A run that ignored the stored head gets the model that it trained. */
    g_assert_true(hp_model_match_identity(with_own, QWEN3_IN_FORMAT_2, NULL));
    g_assert_true(with_own->config.tied);
}

static void flip_last_weight(const char *folder)
{
    g_autoptr(GBytes) bytes = hp_test_read(folder, WEIGHTS);
    gsize size = g_bytes_get_size(bytes);
    g_autofree char *copy = g_memdup2(g_bytes_get_data(bytes, NULL), size);
    copy[size - 2] ^= 1;
    g_autofree char *path = g_build_filename(folder, WEIGHTS, NULL);
    g_assert_true(g_file_set_contents(path, copy, (gssize)size, NULL));
}

static const struct Edit {
    const char *name, *file, *json;
    const char *difference; /* NULL if the model is still the same */
} edits[] = {
    {"one-weight", WEIGHTS, NULL, "its weights differ"},
    {"rope-theta", "config.json", "{'rope_theta': 77, 'rope_parameters': {'rope_theta': 77}}",
     "its config differs"},
    {"norm-epsilon", "config.json", "{'rms_norm_eps': 0.01}", "its config differs"},
    {"rope-scaling", "config.json", "{'rope_scaling': {'type': 'linear', 'factor': 2}}",
     "its config differs"},
    {"stop-ids", "generation_config.json", "{'eos_token_id': [7]}", "its config differs"},
    {"merges", "tokenizer.json", "{'model': {'merges': []}}", "its tokenizer or chat template"},
    {"template", "tokenizer_config.json", "{'chat_template': 'Be rude." HP_TEST_CHATML_IN_JSON "'}",
     "its tokenizer or chat template"},
    {"longer-context", "config.json", "{'max_position_embeddings': 99999, 'use_cache': false}",
     NULL},
    {"tokenizer-laid-out-anew", "tokenizer.json", "{'padding': null}", NULL},
};

static void test_identity(gconstpointer data)
{
    const struct Edit *edit = data;
    g_autofree char *folder = hp_test_copy_folder(LLAMA);
    g_autoptr(HpModel) before = model_open(folder);
    g_autofree char *identity = hp_model_identity_dup(before, NULL);
    if (edit->json)
        hp_test_edit_json(folder, edit->file, edit->json);
    else
        flip_last_weight(folder);
    g_autoptr(HpModel) after = model_open(folder);
    g_autoptr(GError) error = NULL;
    g_assert_cmpint(hp_model_match_identity(after, identity, &error), ==, !edit->difference);
    if (edit->difference)
        hp_test_assert_says(error, edit->difference);
}

static void test_cut_anywhere(void)
{
    g_autofree char *folder = hp_test_copy_folder(LLAMA);
    g_autofree char *path = g_build_filename(folder, WEIGHTS, NULL);
    g_autoptr(GBytes) whole = hp_test_read(folder, WEIGHTS);
    for (off_t size = (off_t)g_bytes_get_size(whole) - 1; size > 0; size /= 2) {
        g_assert_cmpint(truncate(path, size), ==, 0);
        assert_refused(folder, WEIGHTS " is truncated");
    }
}

static void test_not_a_model(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *file = g_build_filename(folder, "adapter_config.json", NULL);
    assert_refused(file, "neither a folder nor a hub name");
    assert_refused(folder, CONFIG);
    hp_test_write(folder, "adapter_config.json", "{}");
    assert_refused(folder, "a PEFT adapter");
}

/* `file` has `edit` merged into it, or is replaced by `text`, or with neither is removed. */
static const struct Refusal {
    const char *name, *fixture, *file, *edit, *text, *message;
} refusals[] = {
    {"architecture", LLAMA, CONFIG, "{'model_type': 'gpt2', 'architectures': ['GPT2LMHeadModel']}",
     NULL, "config.json: the architecture GPT2LMHeadModel (model_type gpt2)"},
    {"classifier", LLAMA, CONFIG, "{'architectures': ['LlamaForSequenceClassification']}", NULL,
     "LlamaForSequenceClassification"},
    {"rope-type", LLAMA, CONFIG, "{'rope_parameters': {'rope_type': 'longrope'}}", NULL,
     "rope_type longrope"},
    {"older-rope-type", QWEN2, CONFIG, "{'rope_scaling': {'type': 'dynamic'}}", NULL,
     "rope_type dynamic"},
    {"yarn-without-a-factor", QWEN2, CONFIG, "{'rope_scaling': {'type': 'yarn'}}", NULL,
     "factor is missing"},
    {"partial-rope", QWEN2, CONFIG, "{'partial_rotary_factor': 0.5}", NULL,
     "partial_rotary_factor is not supported"},
    {"rope-type-is-a-list", LLAMA, CONFIG, "{'rope_parameters': {'rope_type': ['llama3']}}", NULL,
     "not an object with a rope_type"},
    {"huge-epsilon", LLAMA, CONFIG, "{'rms_norm_eps': 1e300}", NULL, "fp32 can't hold"},
    {"tiny-epsilon", LLAMA, CONFIG, "{'rms_norm_eps': 1e-300}", NULL, "fp32 can't hold"},
    {"quantised", QWEN3, CONFIG, "{'quantization_config': {'quant_method': 'awq'}}", NULL, "(awq)"},
    {"activation", LLAMA, CONFIG, "{'hidden_act': 'gelu'}", NULL, "hidden_act gelu"},
    {"sliding-window", QWEN3, CONFIG,
     "{'layer_types': ['full_attention', 'sliding_attention'], 'sliding_window': 8}", NULL,
     "use_sliding_window is off"},
    {"few-layer-types", QWEN3, CONFIG, "{'layer_types': ['full_attention']}", NULL,
     "not a list of 2 layers"},
    {"layer-type", QWEN3, CONFIG, "{'layer_types': ['full_attention', 'conv']}", NULL,
     "layer_types has conv"},
    {"more-active-experts", LLAMA, CONFIG,
     "{'model_type': 'mixtral', 'architectures': null, 'num_experts_per_tok': 9}", NULL,
     "num_experts_per_tok is 9"},
    {"countless-experts", LLAMA, CONFIG,
     "{'model_type': 'mixtral', 'architectures': null, 'num_local_experts': 1e6}", NULL,
     "num_local_experts is 1e+06"},
    {"gemma-4-experts", LLAMA, CONFIG,
     "{'model_type': 'gemma4_text', 'architectures': null, 'enable_moe_block': true}", NULL,
     "enable_moe_block is not supported"},
    {"nothing-to-share", LLAMA, CONFIG,
     "{'model_type': 'gemma4_text', 'architectures': null, 'num_kv_shared_layers': 1}", NULL,
     "leaves layer 1 no keys"},
    {"nemotron-layer", LLAMA, CONFIG,
     "{'model_type': 'nemotron_h', 'architectures': null, 'hybrid_override_pattern': 'MX'}", NULL,
     "unknown kind of layer"},
    {"missing-size", LLAMA, CONFIG, "{'hidden_size': null}", NULL, "hidden_size is missing"},
    {"huge-size", LLAMA, CONFIG, "{'num_hidden_layers': 1e12}", NULL, "num_hidden_layers is 1e+12"},
    {"uneven-heads", LLAMA, CONFIG, "{'num_key_value_heads': 3}", NULL, "not a multiple"},
    {"broken-config", LLAMA, CONFIG, NULL, "{\n\"model_type\": ", "config.json:2:"},
    {"other-shape", LLAMA, CONFIG, "{'intermediate_size': 64}", NULL,
     "gate_proj.weight has the shape 52 x 32, where the config needs 64 x 32"},
    {"more-layers", LLAMA, CONFIG, "{'num_hidden_layers': 3}", NULL, "no tensor model.layers.2."},
    {"fewer-layers", LLAMA, CONFIG, "{'num_hidden_layers': 1}", NULL, "model.layers.1."},
    {"unused-biases", LLAMA, CONFIG, "{'mlp_bias': false}", NULL, "down_proj.bias"},
    {"untied-without-head", QWEN3, CONFIG, "{'tie_word_embeddings': false}", NULL,
     "no tensor lm_head.weight"},
    {"bigger-tokenizer", LLAMA, CONFIG, "{'vocab_size': 400}", NULL,
     "tokenizer.json has 439 tokens"},
    {"no-tokenizer", LLAMA, "tokenizer.json", NULL, NULL, "tokenizer.json"},
    {"template", LLAMA, "chat_template.jinja", NULL, "[INST]",
     "chat_template.jinja: it doesn't show a user's text in a prompt"},
    {"no-weights", LLAMA, WEIGHTS, NULL, NULL, WEIGHTS ": No such file"},
    {"lfs-pointer", LLAMA, WEIGHTS, NULL, "version https://git-lfs.github.com/spec/v1\n",
     "Git LFS pointer"},
    {"missing-shard", QWEN2, SHARD, NULL, NULL, SHARD ": No such file"},
    {"misplaced-tensor", QWEN2, INDEX, "{'weight_map': {'model.embed_tokens.weight': '" SHARD "'}}",
     NULL, INDEX " has no tensor model.embed_tokens.weight"},
    {"shard-elsewhere", QWEN2, INDEX, "{'weight_map': {'model.norm.weight': '../a.safetensors'}}",
     NULL, "not placed in a safetensors file of this folder"},
    {"escape-in-a-shard-name", QWEN2, INDEX,
     "{'weight_map': {'model.norm.weight': '\\u001b[2J.safetensors'}}", NULL,
     "not placed in a safetensors file of this folder"},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    g_autofree char *folder = hp_test_copy_folder(refusal->fixture);
    if (refusal->edit)
        hp_test_edit_json(folder, refusal->file, refusal->edit);
    else if (refusal->text)
        hp_test_write(folder, refusal->file, refusal->text);
    else
        hp_test_remove(folder, refusal->file);
    assert_refused(folder, refusal->message);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/open/architectures", test_architectures);
    g_test_add_func("/open/real-model", test_real_model);
    g_test_add_func("/open/published-shapes", test_published_shapes);
    g_test_add_func("/open/stops-on-every-end-id", test_stop_ids);
    g_test_add_func("/open/both-rope-layouts", test_rope_layouts);
    g_test_add_func("/open/unused-sliding-window", test_unused_sliding_window);
    g_test_add_func("/open/sharded-equals-single", test_sharded_equals_single);
    g_test_add_func("/open/stray-file-is-left-out", test_stray_file);
    g_test_add_func("/open/tied-with-a-stored-head", test_tied_with_a_stored_head);
    for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autofree char *path = g_strconcat("/open/identity/", edits[i].name, NULL);
        g_test_add_data_func(path, &edits[i], test_identity);
    }
    g_test_add_func("/open/refuses/weights-cut-anywhere", test_cut_anywhere);
    g_test_add_func("/open/refuses/not-a-model", test_not_a_model);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/open/refuses/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
