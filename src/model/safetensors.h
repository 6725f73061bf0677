/* Safetensors files, read and written a piece at a time. Callers see only fp32. */
#pragma once

#include "base/json.h"

typedef enum { HP_DTYPE_F32, HP_DTYPE_BF16, HP_DTYPE_F16 } HpDtype;

typedef struct {
    const char *name, *torch_name; /* "BF16" and "bfloat16" */
    size_t size_bytes;
} HpDtypeInfo;

/* Indexed by HpDtype. */
extern const HpDtypeInfo hp_dtypes[];

/* A matrix, or a vector with rows == 1 and is_vector set. A tensor with more dimensions reads as a
 * matrix whose rows are all but the last. */
typedef struct {
    const char *name;
    size_t rows, cols;
    bool is_vector;
} HpTensor;

/* A tensor as a file holds it. */
typedef struct {
    HpTensor tensor;
    HpDtype dtype;
    json_t *shape; /* its dimensions; NULL if they are those of `tensor` */
} HpStoredTensor;

/* ---- Reading. Threads may share an HpTensors. ---- */

typedef struct HpTensors HpTensors;

/* One file. Its header is checked against its length, so a truncated file fails here. */
HpTensors *hp_tensors_open(const char *path, GError **error);
/* A model folder's model.safetensors, or else the shards that its index names. */
HpTensors *hp_tensors_open_folder(const char *folder, GError **error);
void hp_tensors_free(HpTensors *tensors);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTensors, hp_tensors_free)

/* The floating-point tensors, in order of name. Others are left out. */
size_t hp_tensors_count(const HpTensors *tensors);
const HpTensor *hp_tensors_get(const HpTensors *tensors, size_t index);
/* NULL if there is none of that name. */
const HpTensor *hp_tensors_find(const HpTensors *tensors, const char *name);
const HpStoredTensor *hp_tensors_find_stored(const HpTensors *tensors, const char *name);

/* Fails, naming the file and the tensor, if it is missing or its shape is not rows x cols. */
bool hp_tensors_check(const HpTensors *tensors, const char *name, size_t rows, size_t cols,
                      GError **error);
/* Checks that, and reads rows [first_row, first_row + n_rows), which must be finite. */
bool hp_tensors_read(const HpTensors *tensors, const char *name, size_t rows, size_t cols,
                     size_t first_row, size_t n_rows, float *out, GError **error);
/* Rows of one that hp_tensors_get gave, finite or not. */
bool hp_tensors_read_any(const HpTensors *tensors, const HpTensor *tensor, size_t first_row,
                         size_t n_rows, float *out, GError **error);

/* ---- Writing. The file appears whole at the commit, or not at all. ---- */

typedef struct HpTensorWriter HpTensorWriter;

/* Declares the tensors, whose values then follow in this order. `dtype` is F32 or BF16. */
HpTensorWriter *hp_tensor_writer_new(const char *path, const HpTensor *tensors, size_t n_tensors,
                                     HpDtype dtype, GError **error);
/* The same for tensors that each have their own dtype and shape. */
HpTensorWriter *hp_tensor_writer_new_stored(const char *path, const HpStoredTensor *tensors,
                                            size_t n_tensors, GError **error);
/* The next values, in pieces of any size: a piece may span tensors. */
bool hp_tensor_writer_add(HpTensorWriter *writer, const float *values, size_t n_values,
                          GError **error);
/* Every value must have been added. */
bool hp_tensor_writer_commit(HpTensorWriter *writer, GError **error);
void hp_tensor_writer_free(HpTensorWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTensorWriter, hp_tensor_writer_free)
