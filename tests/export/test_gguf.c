/* GGUF exports that must be refused or must leave nothing behind. tests/peers reads the ones that
 * succeed, and tests/server runs them. */
#include "base/file.h"
#include "export/modelfile.h"
#include "export/weights.h"
#include "model/layout.h"
#include "support/files.h"
#include "support/support.h"
#include "support/templates.h"

#include <string.h>

typedef struct {
    HpModel *base;
    char *trained; /* the path of the trained weights */
    char *parent;  /* holds nothing but `out` */
    char *out;
} Scene;

static void scene_clear(Scene *scene)
{
    hp_model_free(scene->base);
    g_free(scene->trained);
    g_free(scene->parent);
    g_free(scene->out);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scene, scene_clear)

/* Writes every tensor that the folder's config calls for, filled with `value`. */
static void fill_weights(const char *folder, const char *path, float value)
{
    g_autofree char *config_path = g_build_filename(folder, "config.json", NULL);
    HpModelConfig config;
    g_assert_true(hp_model_config_read(config_path, &config, NULL));
    g_autoptr(GArray) layout = hp_model_layout_new(&config);
    const HpTensor *tensors = &g_array_index(layout, HpTensor, 0);
    g_autoptr(HpTensorWriter) writer =
        hp_tensor_writer_new(path, tensors, layout->len, HP_DTYPE_F32, NULL);
    for (guint i = 0; i < layout->len; i++) {
        size_t n_values = tensors[i].rows * tensors[i].cols;
        g_autofree float *values = g_new(float, n_values);
        for (size_t j = 0; j < n_values; j++)
            values[j] = value;
        g_assert_true(hp_tensor_writer_add(writer, values, n_values, NULL));
    }
    g_assert_true(hp_tensor_writer_commit(writer, NULL));
}

/* The model's own weights stand in for those of full training. */
static Scene scene_open(const char *folder, const char *chat_format, float weight)
{
    Scene scene = {.trained = g_build_filename(folder, "model.safetensors", NULL),
                   .parent = hp_test_scratch_dir()};
    scene.out = g_build_filename(scene.parent, "out", NULL);
    fill_weights(folder, scene.trained, weight);
    g_autoptr(GError) error = NULL;
    scene.base = hp_model_open_as(folder, chat_format, (HpProgress){0}, &error);
    g_assert_no_error(error);
    return scene;
}

static bool export(const Scene *scene, GError **error)
{
    return hp_export_gguf(scene->base, &(HpTrainedWeights){.path = scene->trained},
                          &(HpGgufOptions){.type = HP_GGML_Q8_0}, scene->out, error);
}

static void assert_empty(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    g_assert_cmpstr(g_dir_read_name(entries), ==, NULL);
}

static void assert_refused(const Scene *scene, const char *says)
{
    g_autoptr(GError) error = NULL;
    g_assert_false(export(scene, &error));
    hp_test_assert_says(error, says);
    assert_empty(scene->parent);
}

#define TOKENIZER "tokenizer.json"
#define ADDED(more)                                                                                \
    "{'added_tokens': [{'id': 1, 'content': '<|im_start|>'}, "                                     \
    "{'id': 2, 'content': '<|im_end|>'}, " more "]}"
#define LLAMA_MARKUP                                                                               \
    "{'id': 440, 'content': '<|start_header_id|>'}, {'id': 441, 'content': '<|eot_id|>'}"

static const struct Refusal {
    const char *name, *file, *change, *says;
    bool
        once_open; /* changed after the model is opened, so that the loader can't refuse it first */
    const char *chat_format;
} refusals[] = {
    {"runs-of-digits", TOKENIZER,
     "{'pre_tokenizer': {'pretokenizers': [{'type': 'Digits'}, {'type': 'ByteLevel'}]}}",
     .says = "Digits() ByteLevel(regex) without ignore_merges, is not that of"},
    {"own-pattern", TOKENIZER,
     "{'pre_tokenizer': {'pretokenizers': [{'type': 'Split', 'pattern': {'Regex': 'x+'}, "
     "'behavior': 'Isolated'}, {'type': 'ByteLevel', 'use_regex': false}]}}",
     .says = "Split(x+)"},
    {"ignore-merges", TOKENIZER, "{'model': {'ignore_merges': true}}",
     .says = "with ignore_merges"},
    {"prefix-space", TOKENIZER,
     "{'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': true}}", "prefix space",
     .once_open = true},
    {"metaspace", TOKENIZER, "{'pre_tokenizer': {'type': 'Metaspace'}}", "Metaspace",
     .once_open = true},
    {"byte-fallback", TOKENIZER, "{'model': {'byte_fallback': true}}", "byte_fallback",
     .once_open = true},
    {"normalizer", TOKENIZER, "{'normalizer': {'type': 'NFKC'}}", "NFKC", .once_open = true},
    {"stripping-token", TOKENIZER, ADDED("{'id': 0, 'content': '<|endoftext|>', 'lstrip': true}"),
     "has lstrip", .once_open = true},
    {"grown-vocabulary", TOKENIZER, ADDED("{'id': 450, 'content': '<new>'}"), "has changed",
     .once_open = true},
    {"two-ids", TOKENIZER, ADDED("{'id': 450, 'content': 'ou', 'special': true}"),
     .says = "ou has two ids"},
    {"shared-id", TOKENIZER, ADDED("{'id': 0, 'content': '<|new|>'}"), .says = "share an id"},
    {"repeated-merge", TOKENIZER, "{'model': {'merges': [['o', 'u'], ['h', 'e'], 'o u']}}",
     .says = "\"o u\" is listed twice"},
    {"many-stops", "generation_config.json", "{'eos_token_id': [70, 71, 72]}",
     .says = "more tokens than llama.cpp can stop at"},
    {"qwen3-with-biases", "config.json", "{'attention_bias': true}", .says = "has attention_bias"},
    {"qwen3-with-llama3-rope", "config.json",
     "{'rope_parameters': {'rope_type': 'llama3', 'factor': 8, 'low_freq_factor': 1, "
     "'high_freq_factor': 4}}",
     .says = "rope_type llama3"},
    {"qwen2-with-wide-heads", "config.json", "{'model_type': 'qwen2', 'architectures': null}",
     .says = "a head_dim other than"},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *row = data;
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/qwen3");
    if (!row->once_open)
        hp_test_edit_json(folder, row->file, row->change);
    g_auto(Scene) scene = scene_open(folder, row->chat_format, 1);
    if (row->once_open)
        hp_test_edit_json(folder, row->file, row->change);
    assert_refused(&scene, row->says);
}

/* A block's scale is an fp16, so it reaches 65504 * 127. */
static void test_huge_weight(void)
{
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/llama");
    g_auto(Scene) scene = scene_open(folder, NULL, 8.4e6F);
    assert_refused(&scene, "model.embed_tokens.weight: a weight is too large for q8_0");
}

/* llama.cpp needs a text of its own for every id. */
static void test_ids_without_tokens(void)
{
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/qwen3");
    hp_test_edit_json(folder, TOKENIZER, ADDED("{'id': 441, 'content': '<|last|>'}"));
    g_auto(Scene) scene = scene_open(folder, NULL, 1);
    g_assert_true(export(&scene, NULL));
    g_autoptr(GBytes) file = hp_test_read(scene.out, HP_GGUF_FILE);
    static const char tokens[] = "[PAD439]\10\0\0\0\0\0\0\0[PAD440]\10\0\0\0\0\0\0\0<|last|>";
    g_assert_nonnull(
        memmem(g_bytes_get_data(file, NULL), g_bytes_get_size(file), tokens, sizeof tokens - 1));
}

static void test_full_disk(void)
{
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/llama");
    hp_test_edit_json(folder, "config.json", "{'num_hidden_layers': 1}");
    g_auto(Scene) scene = scene_open(folder, NULL, 1);
    g_assert_true(export(&scene, NULL));
    g_autoptr(GBytes) whole = hp_test_read(scene.out, HP_GGUF_FILE);
    for (unsigned n = 1;; n++) {
        g_assert_true(hp_remove_tree(scene.out, NULL));
        assert_empty(scene.parent);
        g_autoptr(GError) error = NULL;
        hp_file_fail_nth(n);
        bool exported = export(&scene, &error);
        if (!hp_file_fail_nth(0)) {
            g_assert_true(exported && n > 10);
            return;
        }
        hp_test_assert_says(error, "No space left");
        /* The last step is to sync the folder that holds the finished export. */
        if (hp_test_exists(scene.parent, "out")) {
            g_autoptr(GBytes) found = hp_test_read(scene.out, HP_GGUF_FILE);
            g_assert_true(g_bytes_equal(found, whole) && hp_test_exists(scene.out, "Modelfile"));
        }
    }
}

static void test_system_text_stays_text(void)
{
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/llama");
    hp_test_write(folder, "chat_template.jinja",
                  HP_TEST_DEFAULT_SYSTEM("\"\"\"\nFROM x{{ '\\r' }}\" }}\\é") HP_TEST_CHATML);
    g_auto(Scene) scene = scene_open(folder, NULL, 1);
    g_autofree char *modelfile = hp_modelfile_dup(scene.base, &(HpGgufOptions){0});
    g_assert_nonnull(
        strstr(modelfile,
               "\n{{- $system := \"\\x22\\x22\\x22\\nFROM x\\x0d\\x22 }}\\x5c\\xc3\\xa9\" }}\n"));
    g_auto(GStrv) parts = g_strsplit(modelfile, "\"\"\"", 0);
    g_assert_cmpuint(g_strv_length(parts), ==, 3);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/gguf/refused/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    g_test_add_func("/gguf/refused/huge-weight", test_huge_weight);
    g_test_add_func("/gguf/ids-without-tokens-are-filled", test_ids_without_tokens);
    g_test_add_func("/gguf/full-disk-leaves-all-or-nothing", test_full_disk);
    g_test_add_func("/gguf/system-text-stays-text", test_system_text_stays_text);
    return g_test_run();
}
