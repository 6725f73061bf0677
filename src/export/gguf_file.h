/* The GGUF container, version 3: typed metadata, a list of tensors, and then their values. The file
 * appears whole at the commit, or not at all. */
#pragma once

#include "model/safetensors.h"

#include <stdint.h>

/* How a tensor's values are stored. The numbers are those of ggml_type. */
typedef enum { HP_GGML_F32 = 0, HP_GGML_Q8_0 = 8, HP_GGML_BF16 = 30 } HpGgmlType;

/* Q8_0 stores a row in blocks of this many values, so its width must be a multiple. */
enum { HP_Q8_0_BLOCK_VALUES = 32 };

typedef struct HpGgufFile HpGgufFile;

HpGgufFile *hp_gguf_file_new(void);
void hp_gguf_file_free(HpGgufFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpGgufFile, hp_gguf_file_free)

/* ---- The header, which is kept in memory. Each key is given once. ---- */

void hp_gguf_put_bool(HpGgufFile *file, const char *key, bool value);
void hp_gguf_put_uint32(HpGgufFile *file, const char *key, uint32_t value);
void hp_gguf_put_int32(HpGgufFile *file, const char *key, int32_t value);
void hp_gguf_put_float(HpGgufFile *file, const char *key, float value);
void hp_gguf_put_string(HpGgufFile *file, const char *key, const char *value);
void hp_gguf_put_int32s(HpGgufFile *file, const char *key, const int32_t *values, size_t n_values);
void hp_gguf_put_floats(HpGgufFile *file, const char *key, const float *values, size_t n_values);
void hp_gguf_put_strings(HpGgufFile *file, const char *key, const GPtrArray *values);

/* The tensors' values must later follow in the order in which they were declared. */
void hp_gguf_declare(HpGgufFile *file, const HpTensor *tensor, HpGgmlType type);
/* n matrices of that shape, as one tensor. */
void hp_gguf_declare_stack(HpGgufFile *file, const HpTensor *tensor, size_t n, HpGgmlType type);

/* ---- The file ---- */

/* Writes the header, which can't change after this. */
bool hp_gguf_start(HpGgufFile *file, const char *path, GError **error);
/* The next values, in whole rows of one tensor. Fails if Q8_0 can't hold them. */
bool hp_gguf_add_rows(HpGgufFile *file, const float *values, size_t n_rows, GError **error);
/* Every row must have been added. */
bool hp_gguf_commit(HpGgufFile *file, GError **error);
