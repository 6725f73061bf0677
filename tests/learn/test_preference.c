/* The DPO loss against PyTorch's, and the replay buffer. */
#include "learn/preference.h"
#include "learn/stored.h"
#include "run/checkpoint.h"
#include "run/checkpoint_store.h"
#include "support/files.h"
#include "support/support.h"

#include <math.h>

static void test_loss(void)
{
    static const struct {
        double margin, beta, value, dlogp;
    } cases[] = {
        {0, 0.1, G_LN2, -0.05},
        {2 * G_LN2, 0.5, 0.4054651081081644, -1 / 6.0}, /* sigmoid is 2/3 */
        {-10000, 0.1, 1000, -0.1},
        {10000, 0.1, 0, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        HpLoss loss = hp_loss_dpo(cases[i].margin, cases[i].beta);
        g_assert_cmpfloat_with_epsilon(loss.value, cases[i].value, 1e-12);
        g_assert_cmpfloat_with_epsilon(loss.dlogp, cases[i].dlogp, 1e-12);
    }
}

/* ---- Against PyTorch ---- */

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static GArray *ids_new(const json_t *list)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    for (size_t i = 0; i < json_array_size(list); i++)
        g_array_append_vals(ids, &(HpToken){(HpToken)json_integer_value(json_array_get(list, i))},
                            1);
    return ids;
}

static void add_moves(GArray *side, const json_t *turns)
{
    for (size_t i = 0; i < json_array_size(turns); i++) {
        const json_t *turn = json_array_get(turns, i);
        HpMove move = {ids_new(json_object_get(turn, "prompt")), hp_reply_new()};
        g_autoptr(GArray) response = ids_new(json_object_get(turn, "response"));
        for (size_t j = 0; j < response->len; j++) {
            g_autoptr(GArray) mask = ids_new(json_array_get(json_object_get(turn, "masks"), j));
            double logp = json_number_value(json_array_get(json_object_get(turn, "reference"), j));
            hp_reply_add(move.reply, g_array_index(response, HpToken, j), (float)logp,
                         (const HpToken *)mask->data, mask->len);
        }
        g_array_append_val(side, move);
    }
}

static GPtrArray *recorded_pairs_new(const json_t *record)
{
    GPtrArray *pairs = hp_pairs_new();
    const json_t *list = json_object_get(record, "pairs");
    for (size_t i = 0; i < json_array_size(list); i++) {
        HpPair *pair = hp_pairs_add(pairs, i % 2 ? "odd" : "even");
        add_moves(pair->sides[HP_CHOSEN], json_object_get(json_array_get(list, i), "chosen"));
        add_moves(pair->sides[HP_REJECTED], json_object_get(json_array_get(list, i), "rejected"));
    }
    return pairs;
}

static GArray *recorded_gradient_new(const Rig *rig, const char *group)
{
    g_autofree char *path = hp_test_source_path("tests/fixtures/pytorch/llama-dpo.safetensors");
    g_autoptr(HpTensors) tensors = hp_tensors_open(path, NULL);
    GArray *vector = rig_read(rig, HP_STATE_WEIGHTS);
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(rig->engine, &n_params);
    for (const HpParam *param = params; param < params + n_params; param++) {
        g_autofree char *name = g_strconcat(group, "/", param->name, NULL);
        g_assert_true(hp_tensors_read(tensors, name, param->rows, param->cols, 0, param->rows,
                                      &g_array_index(vector, float, param->offset), NULL));
    }
    return vector;
}

static void test_pytorch(const void *name)
{
    g_autofree char *path = hp_test_source_path("tests/fixtures/pytorch/llama-dpo.json");
    g_autoptr(json_t) record = hp_json_load(path, 0, NULL);
    const json_t *expected = json_object_get(record, name);
    g_autoptr(Stage) stage =
        stage_new("dpo", (RigOptions){.kernels = "portable",
                                      .temperature = number(record, "temperature"),
                                      .chunk_tokens = 19});
    g_autoptr(HpStore) store = stage_store_new(stage);
    HpDpoSettings dpo = {number(record, "beta"), number(expected, "w_likelihood"), .buffer = 3};
    stage_expose_gradient(stage);

    g_autoptr(GPtrArray) pairs = recorded_pairs_new(record);
    g_autoptr(HpStepResult) result = hp_step_result_new();
    g_assert_true(hp_preferences_learn(&stage->context, dpo, pairs, NULL, result, NULL));
    g_autoptr(GArray) gradient = rig_read(stage->rig, HP_STATE_MOMENT1);
    g_autoptr(GArray) truth = recorded_gradient_new(stage->rig, name);
    g_test_message("the loss is off by %.2g and the gradient by %.2g",
                   metric(result, "loss") - number(expected, "loss"),
                   relative_error(gradient, truth));
    g_assert_cmpfloat_with_epsilon(metric(result, "loss"), number(expected, "loss"), 1e-4);
    g_assert_cmpfloat(relative_error(gradient, truth), <, 1e-4);
}

/* ---- Cost ---- */

/* Together the pairs outgrow the activation cache, which holds twice the context. */
static void test_pairs_go_forward_once(void)
{
    enum { N_PAIRS = 8, N_SHARED = 64, N_REPLY = 33, N_OWN = N_REPLY - 1 };
    g_autoptr(Stage) stage =
        stage_new("dpo", (RigOptions){.lora = true, .max_context = 128, .chunk_tokens = N_OWN});
    g_autoptr(GPtrArray) pairs = hp_pairs_new();
    for (HpToken i = 0; i < N_PAIRS; i++) {
        HpPair *pair = hp_pairs_add(pairs, "");
        for (HpSide side = 0; side < HP_N_SIDES; side++) {
            HpMove move = {g_array_new(FALSE, TRUE, sizeof(HpToken)), hp_reply_new()};
            g_array_append_val(g_array_set_size(move.prompt, N_SHARED), i);
            for (size_t j = 0; j < N_REPLY; j++)
                hp_reply_add(move.reply, 10 + (HpToken)side, -6, NULL, 0);
            g_array_append_val(pair->sides[side], move);
        }
    }
    g_autoptr(HpStepResult) result = hp_step_result_new();
    g_assert_true(
        hp_preferences_train(&stage->context, (HpDpoSettings){.beta = 0.01}, pairs, result, NULL));
    HpEngineInfo info = hp_engine_info(stage->rig->engine);
    g_assert_cmpuint(info.backward_tokens, ==, N_SHARED + N_PAIRS * (1 + 2 * N_OWN));
    /* The prompt is the oldest, but the pairs give their room back before it has to go. */
    g_assert_cmpuint(info.forward_tokens, ==, info.backward_tokens);
}

/* ---- The first loss, and the buffer ---- */

static Stage *small_stage_new(const char *method, RigOptions options)
{
    Stage *stage = stage_new(method, options);
    stage->settings.tasks = 3;
    stage_set(stage, "group", 12);
    stage->search.rollouts = 8;
    stage->search.critic = "expert";
    return stage;
}

/* The policy that sampled the pairs is not the base model, and it sampled under masks, at 0.7, and
 * in agentq without replacement. */
static void test_first_loss(const void *method)
{
    g_autoptr(Stage) stage = stage_new(method, (RigOptions){.lora = true, .temperature = 0.7});
    stage_warm_up(stage, 8, 0);
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->search.critic = "expert";
    stage->search.rollouts = 6;
    stage_set(stage, "buffer", 1);
    for (size_t i = 0; i < 2; i++) {
        g_autoptr(HpStepResult) result = stage_step(stage);
        g_assert_cmpfloat(metric(result, "pairs"), >, 0);
        g_assert_cmpfloat(metric(result, "margin"), ==, 0);
        g_assert_cmpfloat_with_epsilon(metric(result, "loss"), G_LN2, 1e-12);
        g_assert_cmpfloat(metric(result, "grad_norm"), >, 0);
    }
}

static void check_buffer(uint64_t seed)
{
    g_autoptr(Stage) stage = small_stage_new("agentq", (RigOptions){0});
    stage->context.seed = seed;
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage_set(stage, "buffer", 2);
    /* One step then gains a margin of about 0.01, where bf16 products move it by 0.002. */
    stage->settings.optimiser.lr = 1e-3;
    double n_before = 0;
    for (size_t i = 0; i < 3; i++) {
        g_autoptr(HpStepResult) result = stage_step(stage);
        g_assert_cmpfloat(metric(result, "buffer_pairs"), ==, n_before + metric(result, "pairs"));
        /* Older pairs keep the reference that they were sampled with. Only the first are sure to
         * have gained on it, since only they had an update to themselves. */
        g_assert_cmpint(metric(result, "margin") != 0, ==, i > 0);
        if (i == 1)
            g_assert_cmpfloat(metric(result, "margin"), >, 0);
        n_before = metric(result, "pairs");
    }
    stage_follow(stage, "dpo");
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "buffer_pairs"), ==, metric(result, "pairs"));
}

static void test_buffer(void)
{
    for (uint64_t seed = 1; seed <= 8; seed++)
        check_buffer(seed);
}

static void test_updates_share_out_tasks(void)
{
    g_autoptr(Stage) stage = small_stage_new("agentq", (RigOptions){0});
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->settings.updates = 5;
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "updates"), ==, 3);
    g_assert_cmpfloat(metric(result, "trained_tokens"), ==, 2 * metric(result, "pairs"));
}

static bool stop_before_update(G_GNUC_UNUSED void *data, const char *phase,
                               G_GNUC_UNUSED const HpTally *through, G_GNUC_UNUSED size_t n,
                               GError **error)
{
    return !g_str_equal(phase, "update") || hp_fail(error, HP_ERROR_IO, "stopped");
}

/* Step 1 is stopped with its pairs saved, and checkpointed so. A second try at it is then lost. */
static char *broken_run_new(const char *method, uint64_t *n_updates)
{
    g_autoptr(Stage) stage = small_stage_new(method, (RigOptions){0});
    g_autoptr(HpStore) store = stage_store_new(stage);
    hp_step_result_free(stage_step(stage));
    stage->context.watcher.report = stop_before_update;
    g_assert_null(stage_try_step(stage, NULL));
    *n_updates = stage->n_updates;
    HpPosition position = {.n_steps = 1, .n_updates = *n_updates};
    HpPolicy policy = {&hp_local_policy_ops, .engine = stage->rig->engine};
    g_assert_true(hp_store_checkpoint(store, &policy, position, NULL));
    stage->context.watcher.report = NULL;
    hp_step_result_free(stage_step(stage));
    return g_strdup(hp_store_get_folder(store));
}

static void test_resume(const void *method)
{
    g_autoptr(Stage) whole = small_stage_new(method, (RigOptions){0});
    g_autoptr(HpStore) whole_store = stage_store_new(whole);
    hp_step_result_free(stage_step(whole));
    g_autoptr(HpStepResult) expected = stage_step(whole);
    g_assert_cmpfloat(metric(expected, "buffer_pairs"), >, metric(expected, "pairs"));

    g_autoptr(Stage) resumed = small_stage_new(method, (RigOptions){0});
    g_autofree char *folder = broken_run_new(method, &resumed->n_updates);
    g_autoptr(HpStore) store = hp_store_open(folder, true, NULL);
    g_autofree char *checkpoint =
        hp_store_checkpoint_folder_dup(store, hp_store_last_checkpoint(store));
    g_assert_true(hp_checkpoint_load(resumed->rig->engine, checkpoint, true, NULL));
    resumed->context.store = store;
    resumed->context.step = 1;
    g_autoptr(HpStepResult) result = stage_step(resumed);
    g_assert_cmpfloat(metric(result, "buffer_pairs"), ==, metric(expected, "buffer_pairs"));
    g_autoptr(GArray) a = rig_read(whole->rig, HP_STATE_WEIGHTS);
    g_autoptr(GArray) b = rig_read(resumed->rig, HP_STATE_WEIGHTS);
    g_assert_true(arrays_equal(a, b));
}

static void test_damaged_row(void)
{
    g_autoptr(Stage) stage = small_stage_new("agentq", (RigOptions){0});
    g_autoptr(HpStore) store = stage_store_new(stage);
    hp_step_result_free(stage_step(stage));
    g_assert_true(hp_database_script(hp_store_get_database(store),
                                     "UPDATE pairs SET rejected = '[{}]' WHERE id = 2", NULL));
    g_autoptr(GError) error = NULL;
    g_assert_null(stage_try_step(stage, &error));
    hp_test_assert_says(error, "row 2 of its pairs is damaged");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/preference/loss", test_loss);
    g_test_add_data_func("/preference/pytorch/plain", "plain", test_pytorch);
    g_test_add_data_func("/preference/pytorch/likelihood", "likelihood", test_pytorch);
    g_test_add_data_func("/preference/first-loss/dpo", "dpo", test_first_loss);
    g_test_add_data_func("/preference/first-loss/agentq", "agentq", test_first_loss);
    g_test_add_func("/preference/pairs-go-forward-once", test_pairs_go_forward_once);
    g_test_add_func("/preference/buffer", test_buffer);
    g_test_add_func("/preference/updates", test_updates_share_out_tasks);
    g_test_add_data_func("/preference/resume/dpo", "dpo", test_resume);
    g_test_add_data_func("/preference/resume/agentq", "agentq", test_resume);
    g_test_add_func("/preference/damaged-row", test_damaged_row);
    return g_test_run();
}
