/* PEFT adapters: what is read, and what is refused. tests/peers compares log-probs with PEFT's. */
#include "mock_hub.h"
#include "model/adapter.h"
#include "support/files.h"
#include "support/support.h"
#include "support/templates.h"

#define MODULE(layer) "base_model.model.model.layers." #layer ".self_attn.o_proj"
#define CONFIG                                                                                     \
    "{\"peft_type\": \"LORA\", \"r\": 4, \"lora_alpha\": 6, \"target_modules\": [\"o_proj\"], "    \
    "\"bias\": \"none\", \"use_dora\": false, \"rank_pattern\": {}, \"init_lora_weights\": true}"

enum { RANK = 4 };

static HpModel *model;

/* `key` may be NULL, and else is the name of the first matrix. */
static char *adapter_folder_new(const char *key)
{
    char *folder = hp_test_scratch_dir();
    hp_test_write(folder, HP_ADAPTER_CONFIG_FILE, CONFIG);
    size_t hidden = model->config.hidden, inputs = model->config.n_heads * model->config.head_dim;
    const HpTensor tensors[] = {{key ? key : MODULE(0) ".lora_A.weight", RANK, inputs, false},
                                {MODULE(0) ".lora_B.weight", hidden, RANK, false},
                                {MODULE(1) ".lora_A.weight", RANK, inputs, false},
                                {MODULE(1) ".lora_B.weight", hidden, RANK, false}};
    g_autofree char *path = g_build_filename(folder, HP_ADAPTER_WEIGHTS_FILE, NULL);
    g_autoptr(HpTensorWriter) writer =
        hp_tensor_writer_new(path, tensors, G_N_ELEMENTS(tensors), HP_DTYPE_BF16, NULL);
    size_t n_values = (hidden + inputs) * RANK * 2;
    g_autofree float *values = g_new0(float, n_values);
    g_assert_true(hp_tensor_writer_add(writer, values, n_values, NULL));
    g_assert_true(hp_tensor_writer_commit(writer, NULL));
    return folder;
}

static const struct Case {
    const char *name, *edit, *template;
    double alpha;
    const char *refusal, *key;
} cases[] = {
    {"plain", "{}", .alpha = 6},
    {"rslora", "{'use_rslora': true}", .alpha = 12},
    {"pattern", "{'target_modules': '.*o_proj'}", .alpha = 6},
    {"same-template", "{}", HP_TEST_CHATML, .alpha = 6},
    {"other-template", "{}", HP_TEST_DEFAULT_SYSTEM("Be odd.") HP_TEST_CHATML,
     .refusal = "makes other prompts"},
    {"other-kind", "{'peft_type': 'IA3'}", .refusal = "peft_type is IA3"},
    {"dora", "{'use_dora': true}", .refusal = "use_dora makes"},
    {"pissa", "{'init_lora_weights': 'pissa_niter_4'}", .refusal = "init_lora_weights makes"},
    {"future-variant", "{'new_config': {'a': 1}}", .refusal = "new_config makes"},
    {"repeated-layers", "{'layer_replication': [[0, 2]]}", .refusal = "layer_replication makes"},
    {"activated", "{'alora_invocation_tokens': [1]}", .refusal = "alora_invocation_tokens makes"},
    {"bookkeeping", "{'unsloth_training_method': 'qlora', 'trained_by': 'me'}", .alpha = 6},
    /* The ranks are all 4, at which the scale 6 / 2 is that of an alpha of 12. */
    {"rank-pattern", "{'r': 2, 'rank_pattern': {'self_attn.o_proj': 4}}", .alpha = 12},
    {"rank-pattern-misses", "{'r': 2, 'rank_pattern': {'proj': 4}}", .refusal = "doesn't fit"},
    {"rank-pattern-broken", "{'rank_pattern': {'(': 4}}", .refusal = "rank_pattern must map"},
    {"alpha-pattern-zero", "{'alpha_pattern': {'o_proj': 0}}", .refusal = "alpha_pattern must"},
    {"no-rank", "{'r': null}", .refusal = "r and lora_alpha"},
    {"other-rank", "{'r': 8}", .refusal = "doesn't fit"},
    {"missing-tensor", "{'target_modules': ['o_proj', 'v_proj']}", .refusal = "v_proj.lora_A"},
    {"other-prefix", "{}", .refusal = "no tensor " MODULE(0) ".lora_A.weight",
     .key = "model.layers.0.self_attn.o_proj.lora_A.weight"},
    {"name-in-the-key", "{}", .refusal = "no tensor " MODULE(0) ".lora_A.weight",
     .key = MODULE(0) ".lora_A.default.weight"},
    {"unused-tensor", "{'layers_to_transform': 0}", .refusal = MODULE(1) ".lora_A.weight is no"},
};

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autofree char *folder = adapter_folder_new(c->key);
    hp_test_edit_json(folder, HP_ADAPTER_CONFIG_FILE, c->edit);
    if (c->template)
        hp_test_write(folder, "chat_template.jinja", c->template);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpAdapter) adapter = hp_adapter_open(folder, (HpProgress){0}, &error);
    if (adapter && hp_adapter_check_weights(adapter, model, &error) &&
        hp_adapter_check_template(adapter, model, &error))
        g_assert_cmpfloat(adapter->alpha, ==, c->alpha);
    else
        hp_test_assert_says(error, c->refusal);
}

static void test_by_hub_name(void)
{
    g_autofree char *folder = adapter_folder_new(NULL);
    g_autofree char *cache = hp_test_scratch_dir();
    g_setenv("HF_HOME", cache, TRUE);
    g_setenv("HF_HUB_CACHE", cache, TRUE);
    g_setenv("HF_TOKEN_PATH", cache, TRUE);
    g_unsetenv("HF_TOKEN");
    g_unsetenv("HF_HUB_OFFLINE");
    MockHub *hub = mock_hub_new(folder);
    for (int is_cached = 0; is_cached <= 1; is_cached++) {
        mock_hub_set_reachable(hub, !is_cached);
        g_autoptr(GError) error = NULL;
        g_autoptr(HpAdapter) adapter = hp_adapter_open(MOCK_MODEL, (HpProgress){0}, &error);
        g_assert_no_error(error);
        g_assert_true(hp_adapter_check_weights(adapter, model, NULL));
    }
    mock_hub_free(hub);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *folder = hp_test_source_path("tests/fixtures/llama");
    model = hp_model_open(folder, (HpProgress){0}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/adapter/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/adapter/by-hub-name", test_by_hub_name);
    int status = g_test_run();
    hp_model_free(model);
    return status;
}
