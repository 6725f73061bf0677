/* Writes a safetensors file as its values arrive. */
#include "model/safetensors.h"

#include "base/bf16.h"
#include "base/file.h"
#include "base/json.h"

enum { ALIGNMENT = 8, PIECE_VALUES = 1 << 14 };

/* Values of one dtype. */
typedef struct {
    HpDtype dtype;
    size_t n_due; /* still to come */
} Stretch;

struct HpTensorWriter {
    HpWriter *file;
    GArray *stretches; /* from the last to the next */
};

static json_t *shape_new(const HpStoredTensor *stored)
{
    json_int_t rows = (json_int_t)stored->tensor.rows, cols = (json_int_t)stored->tensor.cols;
    if (stored->shape)
        return json_incref(stored->shape);
    return stored->tensor.is_vector ? json_pack("[I]", cols) : json_pack("[II]", rows, cols);
}

/* The JSON header, padded with spaces so that the values are aligned. */
static GString *header_new(const HpStoredTensor *tensors, size_t n_tensors)
{
    g_autoptr(json_t) header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    json_int_t offset = 0;
    for (const HpStoredTensor *at = tensors; at < tensors + n_tensors; at++) {
        const HpDtypeInfo *dtype = &hp_dtypes[at->dtype];
        json_int_t end =
            offset + (json_int_t)(at->tensor.rows * at->tensor.cols * dtype->size_bytes);
        json_object_set_new(header, at->tensor.name,
                            json_pack("{ss so s[II]}", "dtype", dtype->name, "shape", shape_new(at),
                                      "data_offsets", offset, end));
        offset = end;
    }
    g_autofree char *text = json_dumps(header, JSON_COMPACT);
    GString *padded = g_string_new(text);
    while (padded->len % ALIGNMENT != 0)
        g_string_append_c(padded, ' ');
    return padded;
}

HpTensorWriter *hp_tensor_writer_new_stored(const char *path, const HpStoredTensor *tensors,
                                            size_t n_tensors, GError **error)
{
    g_autoptr(HpTensorWriter) writer = g_new(HpTensorWriter, 1);
    *writer =
        (HpTensorWriter){hp_writer_new(path, error), g_array_new(FALSE, FALSE, sizeof(Stretch))};
    for (size_t i = n_tensors; i-- > 0;) {
        Stretch stretch = {tensors[i].dtype, tensors[i].tensor.rows * tensors[i].tensor.cols};
        g_assert(stretch.dtype == HP_DTYPE_F32 || stretch.dtype == HP_DTYPE_BF16);
        if (i + 1 < n_tensors && tensors[i + 1].dtype == stretch.dtype)
            g_array_index(writer->stretches, Stretch, writer->stretches->len - 1).n_due +=
                stretch.n_due;
        else
            g_array_append_val(writer->stretches, stretch);
    }
    g_autoptr(GString) header = header_new(tensors, n_tensors);
    uint64_t size = header->len;
    bool ok = writer->file && hp_writer_add(writer->file, &size, sizeof size, error) &&
              hp_writer_add(writer->file, header->str, header->len, error);
    return ok ? g_steal_pointer(&writer) : NULL;
}

HpTensorWriter *hp_tensor_writer_new(const char *path, const HpTensor *tensors, size_t n_tensors,
                                     HpDtype dtype, GError **error)
{
    g_autofree HpStoredTensor *stored = g_new(HpStoredTensor, n_tensors + 1);
    for (size_t i = 0; i < n_tensors; i++)
        stored[i] = (HpStoredTensor){tensors[i], dtype, NULL};
    return hp_tensor_writer_new_stored(path, stored, n_tensors, error);
}

static bool add_values(HpTensorWriter *writer, HpDtype dtype, const float *values, size_t n_values,
                       GError **error)
{
    if (dtype == HP_DTYPE_F32)
        return hp_writer_add(writer->file, values, n_values * sizeof *values, error);
    uint16_t piece[PIECE_VALUES];
    for (size_t done = 0; done < n_values; done += PIECE_VALUES) {
        size_t n = MIN(PIECE_VALUES, n_values - done);
        for (size_t i = 0; i < n; i++)
            piece[i] = hp_bf16_from_float(values[done + i]);
        if (!hp_writer_add(writer->file, piece, n * sizeof *piece, error))
            return false;
    }
    return true;
}

bool hp_tensor_writer_add(HpTensorWriter *writer, const float *values, size_t n_values,
                          GError **error)
{
    for (size_t done = 0, n = 0; done < n_values; done += n) {
        g_assert(writer->stretches->len > 0);
        Stretch *next = &g_array_index(writer->stretches, Stretch, writer->stretches->len - 1);
        n = MIN(next->n_due, n_values - done);
        if (!add_values(writer, next->dtype, values + done, n, error))
            return false;
        next->n_due -= n;
        if (next->n_due == 0)
            g_array_set_size(writer->stretches, writer->stretches->len - 1);
    }
    return true;
}

bool hp_tensor_writer_commit(HpTensorWriter *writer, GError **error)
{
    g_assert(writer->stretches->len == 0);
    return hp_writer_commit(writer->file, error);
}

void hp_tensor_writer_free(HpTensorWriter *writer)
{
    if (!writer)
        return;
    hp_writer_free(writer->file);
    g_array_unref(writer->stretches);
    g_free(writer);
}
