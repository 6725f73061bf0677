/* Exports that must be refused or must leave nothing behind. tests/peers has transformers and peft
 * load the ones that succeed. */
#include "base/file.h"
#include "export/weights.h"
#include "model/layout.h"
#include "support/files.h"
#include "support/support.h"
#include "support/templates.h"

#include <string.h>

#define PEFT_PREFIX "base_model.model."
#define TEMPLATE HP_TEST_DEFAULT_SYSTEM("Be brief.") HP_TEST_CHATML
#define TOOLS_TEMPLATE "{{ tools | tojson }}{{ messages | tojson }}" HP_TEST_CHATML

enum { RANK = 2, ALPHA = 4 };

typedef struct {
    HpModel *base;
    GArray *adapter; /* HpTensor: the A and B of every projection */
    GStringChunk *names;
    char *path;   /* of the adapter's file */
    char *parent; /* holds nothing but `out` */
    char *out;
} Scene;

static HpModel *model_open(const char *folder)
{
    g_autoptr(GError) error = NULL;
    HpModel *model = hp_model_open(folder, (HpProgress){0}, &error);
    g_assert_no_error(error);
    return model;
}

static void add_matrix(Scene *scene, const char *module, char matrix, size_t rows, size_t cols)
{
    g_autofree char *name = g_strdup_printf(PEFT_PREFIX "%s.lora_%c.weight", module, matrix);
    HpTensor tensor = {g_string_chunk_insert(scene->names, name), rows, cols, false};
    g_array_append_val(scene->adapter, tensor);
}

static void set_up(Scene *scene, G_GNUC_UNUSED gconstpointer data)
{
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/qwen2");
    hp_test_write(folder, "chat_template.jinja", TEMPLATE);
    scene->base = model_open(folder);
    scene->adapter = g_array_new(FALSE, FALSE, sizeof(HpTensor));
    scene->names = g_string_chunk_new(1024);
    scene->path = g_build_filename(folder, "trained.safetensors", NULL);
    scene->parent = hp_test_scratch_dir();
    scene->out = g_build_filename(scene->parent, "out", NULL);
    g_autoptr(GArray) layout = hp_model_layout_new(&scene->base->config);
    for (guint i = 0; i < layout->len; i++) {
        const HpTensor *tensor = &g_array_index(layout, HpTensor, i);
        if (!g_str_has_suffix(tensor->name, "_proj.weight"))
            continue;
        g_autofree char *module = g_strndup(tensor->name, strlen(tensor->name) - strlen(".weight"));
        add_matrix(scene, module, 'A', RANK, tensor->cols);
        add_matrix(scene, module, 'B', tensor->rows, RANK);
    }
}

static void tear_down(Scene *scene, G_GNUC_UNUSED gconstpointer data)
{
    hp_model_free(scene->base);
    g_array_unref(scene->adapter);
    g_string_chunk_free(scene->names);
    g_free(scene->path);
    g_free(scene->parent);
    g_free(scene->out);
}

/* Every value is 1/8. */
static HpTrainedWeights save_adapter(const Scene *scene)
{
    const HpTensor *tensors = &g_array_index(scene->adapter, HpTensor, 0);
    g_autoptr(HpTensorWriter) writer =
        hp_tensor_writer_new(scene->path, tensors, scene->adapter->len, HP_DTYPE_F32, NULL);
    for (guint i = 0; i < scene->adapter->len; i++)
        for (size_t n = tensors[i].rows * tensors[i].cols; n > 0; n--)
            g_assert_true(hp_tensor_writer_add(writer, &(float){0.125F}, 1, NULL));
    g_assert_true(hp_tensor_writer_commit(writer, NULL));
    return (HpTrainedWeights){scene->path, RANK, .lora_alpha = ALPHA};
}

static void assert_empty(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    g_assert_cmpstr(g_dir_read_name(entries), ==, NULL);
}

static void assert_both_refused(const Scene *scene, const char *part)
{
    HpTrainedWeights trained = save_adapter(scene);
    g_autoptr(GError) peft_error = NULL;
    g_assert_false(hp_export_peft(scene->base, &trained, scene->out, &peft_error));
    hp_test_assert_says(peft_error, part);
    g_autoptr(GError) hf_error = NULL;
    g_assert_false(hp_export_hf(scene->base, &trained, HP_DTYPE_F32, scene->out, &hf_error));
    hp_test_assert_says(hf_error, part);
}

/* alpha / rank * B A is 2 * (2 / 64) everywhere. */
static void assert_merged(const Scene *scene)
{
    g_autoptr(HpModel) merged = model_open(scene->out);
    const HpTensor *t = hp_tensors_find(merged->weights, "model.layers.1.mlp.up_proj.weight");
    g_autofree float *before = g_new(float, t->cols);
    g_autofree float *after = g_new(float, t->cols);
    for (size_t row = 0; row < t->rows; row++) {
        g_assert_true(
            hp_model_read_rows(scene->base, t->name, t->rows, t->cols, row, 1, before, NULL));
        g_assert_true(hp_model_read_rows(merged, t->name, t->rows, t->cols, row, 1, after, NULL));
        for (size_t col = 0; col < t->cols; col++)
            g_assert_cmpfloat(after[col], ==, before[col] + 0.0625F);
    }
}

#define EXPORT_TEST(name) static void name(Scene *scene, G_GNUC_UNUSED gconstpointer data)

EXPORT_TEST(test_template_file_is_carried)
{
    hp_test_write(scene->base->folder, "chat_template.jinja", TOOLS_TEMPLATE);
    g_autoptr(HpModel) base = model_open(scene->base->folder);
    HpTrainedWeights trained = save_adapter(scene);
    g_assert_true(hp_export_hf(base, &trained, HP_DTYPE_BF16, scene->out, NULL));
    g_autoptr(GBytes) carried = hp_test_read(scene->out, "chat_template.jinja");
    g_assert_cmpmem(g_bytes_get_data(carried, NULL), g_bytes_get_size(carried), TOOLS_TEMPLATE,
                    strlen(TOOLS_TEMPLATE));
}

EXPORT_TEST(test_chatml_gains_tools_in_both_places)
{
    const char *before = "{\"model_max_length\": 1000000000000000019884624838656,\r\n "
                         "\"chat_template\" : ";
    g_autofree char *config = g_strconcat(before, "\"é \\\"old\\\"\", \"n\": 1}", NULL);
    hp_test_write(scene->base->folder, "tokenizer_config.json", config);
    HpTrainedWeights trained = save_adapter(scene);
    g_assert_true(hp_export_peft(scene->base, &trained, scene->out, NULL));

    const char *jinja = hp_chat_get_template(scene->base->chat)->source;
    g_assert_nonnull(strstr(jinja, "<tool_call>"));
    g_autoptr(GBytes) file = hp_test_read(scene->out, "chat_template.jinja");
    g_assert_cmpstr(g_bytes_get_data(file, NULL), ==, jinja);
    g_autoptr(GBytes) text = hp_test_read(scene->out, "tokenizer_config.json");
    g_assert_true(g_str_has_prefix(g_bytes_get_data(text, NULL), before));
    g_autoptr(json_t) read =
        json_loads(g_bytes_get_data(text, NULL), JSON_DECODE_INT_AS_REAL, NULL);
    g_assert_cmpstr(hp_json_get_string(read, "chat_template"), ==, jinja);
    g_assert_cmpfloat(hp_json_get_number(read, "n"), ==, 1);
}

EXPORT_TEST(test_missing_key)
{
    g_array_remove_index(scene->adapter, 0);
    assert_both_refused(scene, "no tensor " PEFT_PREFIX "model.layers.0.");
    assert_empty(scene->parent);
}

EXPORT_TEST(test_unused_key)
{
    add_matrix(scene, "lm_head", 'A', RANK, 48);
    assert_both_refused(scene, "lm_head.lora_A.weight belongs to no part");
    assert_empty(scene->parent);
}

EXPORT_TEST(test_occupied_folder)
{
    g_assert_cmpint(g_mkdir_with_parents(scene->out, 0777), ==, 0);
    hp_test_write(scene->out, "notes.txt", "mine");
    assert_both_refused(scene, "is not an empty folder");
    g_assert_true(hp_test_exists(scene->out, "notes.txt"));
}

EXPORT_TEST(test_full_disk)
{
    HpTrainedWeights trained = save_adapter(scene);
    for (unsigned n = 1;; n++) {
        g_autoptr(GError) error = NULL;
        hp_file_fail_nth(n);
        bool exported = hp_export_hf(scene->base, &trained, HP_DTYPE_F32, scene->out, &error);
        if (!hp_file_fail_nth(0)) {
            g_assert_true(exported && n > 10);
            assert_merged(scene);
            return;
        }
        hp_test_assert_says(error, "No space left");
        /* The last step is to sync the folder that holds the finished export. */
        if (hp_test_exists(scene->parent, "out"))
            assert_merged(scene);
        g_assert_true(hp_remove_tree(scene->out, NULL));
        assert_empty(scene->parent);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        void (*run)(Scene *scene, gconstpointer data);
    } tests[] = {
        {"/export/template-file-is-carried", test_template_file_is_carried},
        {"/export/chatml-gains-tools-in-both-places", test_chatml_gains_tools_in_both_places},
        {"/export/missing-adapter-key", test_missing_key},
        {"/export/unused-adapter-key", test_unused_key},
        {"/export/occupied-folder-is-kept", test_occupied_folder},
        {"/export/full-disk-leaves-all-or-nothing", test_full_disk},
    };
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].path, Scene, NULL, set_up, tests[i].run, tear_down);
    return g_test_run();
}
