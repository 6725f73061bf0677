#include "weights.h"

#include "model/identity.h"
#include "model/layout.h"
#include "support/files.h"

#include <string.h>

HpModel *model_open(const char *name)
{
    g_autoptr(GError) error = NULL;
    HpModel *model = hp_model_open(name, (HpProgress){0}, &error);
    g_assert_no_error(error);
    return model;
}

void assert_refused(const char *name, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_model_open(name, (HpProgress){0}, &error));
    hp_test_assert_says(error, part);
}

float *tensor_dup(const HpTensors *tensors, const HpTensor *tensor)
{
    size_t n_values = tensor->rows * tensor->cols;
    float *values = g_new(float, n_values);
    g_assert_true(hp_tensors_read(tensors, tensor->name, tensor->rows, tensor->cols, 0,
                                  tensor->rows, values, NULL));
    return values;
}

void assert_same_weights(const HpModel *a, const HpModel *b)
{
    g_autoptr(GArray) layout = hp_model_layout_new(&a->config);
    for (guint i = 0; i < layout->len; i++) {
        const HpTensor *tensor = &g_array_index(layout, HpTensor, i);
        g_autofree float *first = tensor_dup(a->weights, tensor);
        g_autofree float *second = tensor_dup(b->weights, tensor);
        size_t size = tensor->rows * tensor->cols * sizeof(float);
        g_assert_cmpmem(first, size, second, size);
    }
    g_autofree char *identity = hp_model_identity_dup(a, NULL);
    g_autofree char *other = hp_model_identity_dup(b, NULL);
    g_assert_nonnull(identity);
    g_assert_cmpstr(identity, ==, other);
}

void save_weights(const HpModel *model, const char *extra, const char *folder, const char *file)
{
    g_autoptr(GArray) tensors = g_array_new(FALSE, FALSE, sizeof(HpTensor));
    for (size_t i = 0; i < hp_tensors_count(model->weights); i++)
        if (g_strcmp0(hp_tensors_get(model->weights, i)->name, extra) != 0)
            g_array_append_vals(tensors, hp_tensors_get(model->weights, i), 1);
    guint n_copied = tensors->len;
    HpTensor added = {extra, model->config.vocab, model->config.hidden, false};
    g_array_append_vals(tensors, &added, extra ? 1 : 0);

    g_autofree char *path = g_build_filename(folder, file, NULL);
    const HpTensor *list = &g_array_index(tensors, HpTensor, 0);
    g_autoptr(HpTensorWriter) writer =
        hp_tensor_writer_new(path, list, tensors->len, HP_DTYPE_F32, NULL);
    for (guint i = 0; i < n_copied; i++) {
        g_autofree float *values = tensor_dup(model->weights, &list[i]);
        g_assert_true(hp_tensor_writer_add(writer, values, list[i].rows * list[i].cols, NULL));
    }
    for (size_t i = 0; extra && i < added.rows * added.cols; i++)
        g_assert_true(hp_tensor_writer_add(writer, &(float){7}, 1, NULL));
    g_assert_true(hp_tensor_writer_commit(writer, NULL));
}
