/* Log-probs against those of transformers, which ran each sequence alone. */
#include "base/json.h"
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/routes.h"
#include "engine/subject.h"

#include <math.h>

/* The fp32 kernels must agree with PyTorch's fp32 at every token. The others must be at least as
 * near to it as PyTorch's own bf16 is. */
static void check_record(const Subject *subject, const json_t *record, double fp32_tolerance)
{
    g_autoptr(GPtrArray) batch = batch_from_record(record);
    g_autoptr(GArray) fp32 = floats_from_json(json_object_get(record, "fp32"));
    g_autoptr(GArray) bf16 = floats_from_json(json_object_get(record, "bf16"));
    HpEngineOptions options = {.n_threads = 2, .max_context = 4096, .chunk_tokens = 100};
    g_autoptr(HpEngine) engine = subject_engine_new(subject, options);
    g_autoptr(GArray) logp = batch_score(engine, batch);
    g_assert_cmpuint(logp->len, ==, fp32->len);

    double error = floats_distance(floats(logp), floats(fp32), fp32->len) / sqrt(fp32->len);
    double allowed = floats_distance(floats(bf16), floats(fp32), fp32->len) / sqrt(fp32->len);
    g_test_message("RMS error %.2g; PyTorch's bf16 has %.2g", error, allowed);
    routes_check_flips(json_number_value(json_object_get(record, "bf16_router_error")));
    g_assert_cmpfloat(error, <=, allowed);
    for (size_t i = 0; subject->is_fp32 && i < logp->len; i++)
        g_assert_cmpfloat_with_epsilon(floats(logp)[i], floats(fp32)[i], fp32_tolerance);
}

static void check_case(const Subject *subject, const char *name, double fp32_tolerance)
{
    g_autoptr(json_t) record = record_load(subject->model, "scores");
    check_record(subject, json_object_get(record, name), fp32_tolerance);
}

/* The tree forks at a reply's first token and has duplicates and replies that are prefixes of
 * others. In qwen3, a padding row has the highest logit at most tokens. */
static void test_tree(const Subject *subject)
{
    check_case(subject, "tree", 1e-4);
}

static void test_temperature(const Subject *subject)
{
    check_case(subject, "temperature", 1e-4);
}

static void test_masks(const Subject *subject)
{
    check_case(subject, "masks", 1e-4);
}

/* Short prompts hide a wrong theta and a missing Llama 3 scaling. PyTorch computes angles in fp32,
 * so at these positions its own are off by 1e-4 radians. */
static void test_long_positions(const Subject *subject)
{
    check_case(subject, "long", 1e-3);
}

static void test_real_model(const Subject *subject)
{
    g_autoptr(json_t) record = record_load(subject->model, "scores");
    check_record(subject, record, 1e-3);
}

int main(int argc, char **argv)
{
    const char *const *models = subject_recorded_models();
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; models[i]; i++) {
        subject_add_comparison("/pytorch/tree", models[i], HP_TRAIN_NONE, test_tree);
        subject_add_comparison("/pytorch/temperature", models[i], HP_TRAIN_NONE, test_temperature);
        subject_add_comparison("/pytorch/masks", models[i], HP_TRAIN_NONE, test_masks);
        subject_add_comparison("/pytorch/long-positions", models[i], HP_TRAIN_NONE,
                               test_long_positions);
    }
    subject_add_comparison("/pytorch/real-model", "smollm2", HP_TRAIN_NONE, test_real_model);
    return g_test_run();
}
