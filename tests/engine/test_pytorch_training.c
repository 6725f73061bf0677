/* Gradients and AdamW steps against PyTorch's, for a clipped policy loss on a branched tree. */
#include "base/json.h"
#include "engine/batch.h"
#include "engine/floats.h"
#include "engine/routes.h"
#include "engine/subject.h"
#include "model/safetensors.h"

#include <math.h>

/* Small enough that every long path crosses several chunks. */
enum { CHUNK_TOKENS = 29 };

typedef struct {
    const Subject *subject;
    json_t *record;
    HpTensors *tensors;
    HpEngine *engine;
    GPtrArray *batch;
} Training;

static double number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    g_assert_true(json_is_number(value));
    return json_number_value(value);
}

/* A group of the fixture's tensors, laid out as the engine's vector. */
static GArray *recorded_vector_new(const Training *training, const char *group)
{
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(training->engine, &n_params);
    size_t n_groups = training->subject->train == HP_TRAIN_LORA ? 3 : 2;
    g_assert_cmpuint(n_params * n_groups, ==, hp_tensors_count(training->tensors));
    GArray *vector = floats_new(hp_engine_n_trained(training->engine));
    for (const HpParam *param = params; param < params + n_params; param++) {
        g_autofree char *name = g_strconcat(group, "/", param->name, NULL);
        g_autoptr(GError) error = NULL;
        hp_tensors_read(training->tensors, name, param->rows, param->cols, 0, param->rows,
                        floats(vector) + param->offset, &error);
        g_assert_no_error(error);
    }
    return vector;
}

static Training training_open(const Subject *subject)
{
    bool lora = subject->train == HP_TRAIN_LORA;
    const char *mode = lora ? "lora" : "full";
    Training training = {.subject = subject, .record = record_load(subject->model, mode)};
    training.batch = batch_from_record(training.record);

    g_autofree char *folder = subject_fixture_path_dup("pytorch");
    g_autofree char *path = g_strdup_printf("%s/%s-%s.safetensors", folder, subject->model, mode);
    g_autoptr(GError) error = NULL;
    training.tensors = hp_tensors_open(path, &error);
    g_assert_no_error(error);

    HpEngineOptions options = {.chunk_tokens = CHUNK_TOKENS};
    if (lora) {
        options.lora_rank = (size_t)number(training.record, "lora_rank");
        options.lora_alpha = (float)number(training.record, "lora_alpha");
    }
    training.engine = subject_engine_new(subject, options);
    if (lora) {
        g_autoptr(GArray) start = recorded_vector_new(&training, "start");
        engine_state_write(training.engine, HP_STATE_WEIGHTS, start);
    }
    return training;
}

static void training_clear(Training *training)
{
    json_decref(training->record);
    hp_tensors_free(training->tensors);
    hp_engine_free(training->engine);
    g_ptr_array_unref(training->batch);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Training, training_clear)

typedef struct {
    const GArray *advantage, *old_logp;
    double clip;
    const json_t *pinned; /* if not NULL, whether each token is clipped, whatever its ratio */
    size_t n_clipped;
} ClippedLoss;

static float clipped_gradient(void *data, size_t index, float logp)
{
    ClippedLoss *loss = data;
    double advantage = floats(loss->advantage)[index];
    double ratio = exp((double)logp - floats(loss->old_logp)[index]);
    bool clipped = advantage > 0 ? ratio > 1 + loss->clip : ratio < 1 - loss->clip;
    if (loss->pinned)
        clipped = json_integer_value(json_array_get(loss->pinned, index));
    loss->n_clipped += clipped;
    return clipped ? 0 : (float)(-advantage * ratio / loss->advantage->len);
}

static void backward(const Training *training, const json_t *step)
{
    g_autoptr(GArray) advantage = floats_from_json(json_object_get(training->record, "advantage"));
    g_autoptr(GArray) old_logp = floats_from_json(json_object_get(step, "old_logp"));
    const json_t *pinned = training->subject->is_fp32 ? NULL : json_object_get(step, "clipped");
    ClippedLoss loss = {advantage, old_logp, number(step, "clip"), pinned, 0};
    g_array_unref(batch_backward(training->engine, training->batch, clipped_gradient, &loss));
    g_assert_cmpuint(loss.n_clipped, >, advantage->len / 10);
}

/* The fp32 kernels are held to `fp32_tolerance` in every tensor. The others are held to the error
 * that the record allows bf16: overall, and in every tensor to that of its worst tensor. That is
 * the error of PyTorch's bf16 run, or for some gradients what tools/fixtures/rounding.py
 * finds. */
static void compare(const Training *training, const GArray *actual, const char *group,
                    double fp32_tolerance)
{
    g_autoptr(GArray) expected = recorded_vector_new(training, group);
    const json_t *bf16 = json_object_get(json_object_get(training->record, "bf16_error"), group);
    double overall = floats_relative_error(actual, expected);
    g_test_message("relative error %.2g; bf16 is allowed %.2g", overall, number(bf16, "overall"));
    routes_check_flips(json_number_value(json_object_get(bf16, "router")));

    double allowed = training->subject->is_fp32 ? fp32_tolerance : number(bf16, "worst");
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(training->engine, &n_params);
    for (const HpParam *param = params; param < params + n_params; param++) {
        const float *truth = floats(expected) + param->offset;
        size_t n = param->rows * param->cols;
        double error = floats_distance(floats(actual) + param->offset, truth, n) /
                       floats_distance(truth, NULL, n);
        if (!(error <= allowed))
            g_test_fail_printf("%s is off by %.2g, over %.2g", param->name, error, allowed);
    }
    g_assert_cmpfloat(overall, <=, number(bf16, "overall"));
}

/* In qwen2 and qwen3 the embedding is the head too, so its gradient must sum both uses. */
static void test_gradient(const Subject *subject)
{
    g_auto(Training) training = training_open(subject);
    backward(&training, json_array_get(json_object_get(training.record, "steps"), 0));
    g_autoptr(GArray) gradient = engine_state_new(training.engine, HP_STATE_GRADIENT);
    compare(&training, gradient, "gradient", 1e-4);
}

static HpAdamW recorded_adamw(const json_t *record)
{
    const json_t *adamw = json_object_get(record, "adamw");
    return (HpAdamW){
        .learning_rate = number(adamw, "learning_rate"),
        .beta1 = number(adamw, "beta1"),
        .beta2 = number(adamw, "beta2"),
        .epsilon = number(adamw, "epsilon"),
        .weight_decay = number(adamw, "weight_decay"),
        .max_grad_norm = number(adamw, "max_grad_norm"),
    };
}

/* Compares how far the weights moved, since the weights themselves would dwarf any error. */
static void test_ten_steps(const Subject *subject)
{
    g_auto(Training) training = training_open(subject);
    g_autoptr(GArray) start = engine_state_new(training.engine, HP_STATE_WEIGHTS);
    const json_t *steps = json_object_get(training.record, "steps");
    HpAdamW adamw = recorded_adamw(training.record);
    for (adamw.step = 1; adamw.step <= json_array_size(steps); adamw.step++) {
        const json_t *step = json_array_get(steps, adamw.step - 1);
        backward(&training, step);
        double norm = 0;
        g_assert_true(hp_engine_step(training.engine, &adamw, &norm, NULL));
        if (subject->is_fp32)
            g_assert_cmpfloat_with_epsilon(norm / number(step, "grad_norm"), 1, 1e-4);
    }
    g_autoptr(GArray) update = engine_state_new(training.engine, HP_STATE_WEIGHTS);
    for (size_t i = 0; i < update->len; i++)
        floats(update)[i] -= floats(start)[i];
    compare(&training, update, "update", 1e-3);
}

int main(int argc, char **argv)
{
    const char *const *models = subject_recorded_models();
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; models[i]; i++) {
        for (HpTrainMode train = HP_TRAIN_LORA; train <= HP_TRAIN_FULL; train++) {
            subject_add_comparison("/pytorch/gradient", models[i], train, test_gradient);
            subject_add_comparison("/pytorch/ten-steps", models[i], train, test_ten_steps);
        }
    }
    return g_test_run();
}
