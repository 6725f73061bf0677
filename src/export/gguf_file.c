/* Writes the GGUF container. Numbers are little-endian, and a string is a length and its bytes. */
#include "export/gguf_file.h"

#include "base/bf16.h"
#include "base/file.h"

#include <math.h>
#include <string.h>

enum { VERSION = 3, ALIGNMENT_BYTES = 32, HALF_INFINITY = 0x7c00 };

/* The numbers are those of gguf_type. */
typedef enum {
    VALUE_UINT32 = 4,
    VALUE_INT32 = 5,
    VALUE_FLOAT32 = 6,
    VALUE_BOOL = 7,
    VALUE_STRING = 8,
    VALUE_ARRAY = 9,
} ValueType;

typedef struct {
    uint16_t scale; /* fp16 */
    int8_t multiples[HP_Q8_0_BLOCK_VALUES];
} Q8Block;
G_STATIC_ASSERT(sizeof(Q8Block) == 34);

/* Values are written as they lie in memory. */
G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

typedef struct {
    size_t rows, cols;
    HpGgmlType type;
} Declared;

struct HpGgufFile {
    GString *metadata, *tensor_list; /* the two parts of the header, as bytes */
    uint64_t n_keys;
    uint64_t data_bytes; /* of the declared tensors, each padded to the alignment */
    GArray *declared;
    HpWriter *writer;
    size_t n_tensors_done, n_rows_done;
};

HpGgufFile *hp_gguf_file_new(void)
{
    HpGgufFile *file = g_new0(HpGgufFile, 1);
    file->metadata = g_string_new(NULL);
    file->tensor_list = g_string_new(NULL);
    file->declared = g_array_new(FALSE, FALSE, sizeof(Declared));
    return file;
}

void hp_gguf_file_free(HpGgufFile *file)
{
    if (!file)
        return;
    hp_writer_free(file->writer);
    g_array_unref(file->declared);
    g_string_free(file->tensor_list, TRUE);
    g_string_free(file->metadata, TRUE);
    g_free(file);
}

/* ---- The header ---- */

static void append(GString *bytes, const void *data, size_t size_bytes)
{
    g_string_append_len(bytes, data, (gssize)size_bytes);
}

static void append_uint32(GString *bytes, uint32_t value)
{
    append(bytes, &value, sizeof value);
}

static void append_uint64(GString *bytes, uint64_t value)
{
    append(bytes, &value, sizeof value);
}

static void append_string(GString *bytes, const char *text)
{
    append_uint64(bytes, strlen(text));
    g_string_append(bytes, text);
}

/* Returns where the value is to be appended. */
static GString *start_key(HpGgufFile *file, const char *key, ValueType type)
{
    g_assert(!file->writer);
    file->n_keys++;
    append_string(file->metadata, key);
    append_uint32(file->metadata, type);
    return file->metadata;
}

static GString *start_array(HpGgufFile *file, const char *key, ValueType type, size_t n_values)
{
    GString *bytes = start_key(file, key, VALUE_ARRAY);
    append_uint32(bytes, type);
    append_uint64(bytes, n_values);
    return bytes;
}

void hp_gguf_put_bool(HpGgufFile *file, const char *key, bool value)
{
    append(start_key(file, key, VALUE_BOOL), &(uint8_t){value}, 1);
}

void hp_gguf_put_uint32(HpGgufFile *file, const char *key, uint32_t value)
{
    append_uint32(start_key(file, key, VALUE_UINT32), value);
}

void hp_gguf_put_int32(HpGgufFile *file, const char *key, int32_t value)
{
    append(start_key(file, key, VALUE_INT32), &value, sizeof value);
}

void hp_gguf_put_float(HpGgufFile *file, const char *key, float value)
{
    append(start_key(file, key, VALUE_FLOAT32), &value, sizeof value);
}

void hp_gguf_put_string(HpGgufFile *file, const char *key, const char *value)
{
    append_string(start_key(file, key, VALUE_STRING), value);
}

void hp_gguf_put_int32s(HpGgufFile *file, const char *key, const int32_t *values, size_t n_values)
{
    append(start_array(file, key, VALUE_INT32, n_values), values, n_values * sizeof *values);
}

void hp_gguf_put_floats(HpGgufFile *file, const char *key, const float *values, size_t n_values)
{
    append(start_array(file, key, VALUE_FLOAT32, n_values), values, n_values * sizeof *values);
}

void hp_gguf_put_strings(HpGgufFile *file, const char *key, const GPtrArray *values)
{
    GString *bytes = start_array(file, key, VALUE_STRING, values->len);
    for (guint i = 0; i < values->len; i++)
        append_string(bytes, values->pdata[i]);
}

static size_t stored_bytes(HpGgmlType type, size_t n_values)
{
    if (type == HP_GGML_Q8_0)
        return n_values / HP_Q8_0_BLOCK_VALUES * sizeof(Q8Block);
    return n_values * (type == HP_GGML_BF16 ? sizeof(uint16_t) : sizeof(float));
}

static size_t padding_bytes(size_t size_bytes)
{
    return (ALIGNMENT_BYTES - size_bytes % ALIGNMENT_BYTES) % ALIGNMENT_BYTES;
}

void hp_gguf_declare_stack(HpGgufFile *file, const HpTensor *tensor, size_t n, HpGgmlType type)
{
    g_assert(!file->writer);
    g_assert(type != HP_GGML_Q8_0 || tensor->cols % HP_Q8_0_BLOCK_VALUES == 0);
    append_string(file->tensor_list, tensor->name);
    /* ggml lists the contiguous dimension first. */
    append_uint32(file->tensor_list, (tensor->is_vector ? 1 : 2) + (n > 1));
    append_uint64(file->tensor_list, tensor->cols);
    if (!tensor->is_vector)
        append_uint64(file->tensor_list, tensor->rows);
    if (n > 1)
        append_uint64(file->tensor_list, n);
    append_uint32(file->tensor_list, type);
    append_uint64(file->tensor_list, file->data_bytes);
    size_t size_bytes = stored_bytes(type, n * tensor->rows * tensor->cols);
    file->data_bytes += size_bytes + padding_bytes(size_bytes);
    Declared declared = {n * tensor->rows, tensor->cols, type};
    g_array_append_val(file->declared, declared);
}

void hp_gguf_declare(HpGgufFile *file, const HpTensor *tensor, HpGgmlType type)
{
    hp_gguf_declare_stack(file, tensor, 1, type);
}

/* ---- Values ---- */

/* The bits of the nearest fp16, with ties to even. `value` is finite and not negative. A result of
 * HALF_INFINITY or more means that it is too large. */
static long half_bits(float value)
{
    /* Subnormal numbers share the lowest exponent. A mantissa's leading 1, and any carry from
     * rounding it, add to the exponent's field. */
    int exponent = value < 0x1p-14F ? -14 : ilogbf(value);
    return (exponent + 14) * 1024L + lrintf(ldexpf(value, 10 - exponent));
}

/* Each value becomes a multiple, from -127 to 127, of the block's scale. */
static bool quantize_block(const float *values, Q8Block *block)
{
    float largest = 0;
    for (size_t i = 0; i < HP_Q8_0_BLOCK_VALUES; i++) {
        if (!isfinite(values[i]))
            return false;
        largest = MAX(largest, fabsf(values[i]));
    }
    float scale = largest / 127;
    long scale_bits = half_bits(scale);
    if (scale_bits >= HALF_INFINITY)
        return false;
    block->scale = (uint16_t)scale_bits;
    /* Dividing by the scale would round some values differently from ggml, which multiplies. */
    float inverse = isnormal(scale) ? 1 / scale : 0;
    for (size_t i = 0; i < HP_Q8_0_BLOCK_VALUES; i++)
        block->multiples[i] = (int8_t)roundf(values[i] * inverse);
    return true;
}

static bool write_values(HpWriter *writer, HpGgmlType type, const float *values, size_t n_values,
                         GError **error)
{
    size_t size_bytes = stored_bytes(type, n_values);
    if (type == HP_GGML_F32)
        return hp_writer_add(writer, values, size_bytes, error);
    if (type == HP_GGML_BF16) {
        g_autofree uint16_t *rounded = g_malloc(size_bytes);
        for (size_t i = 0; i < n_values; i++)
            rounded[i] = hp_bf16_from_float(values[i]);
        return hp_writer_add(writer, rounded, size_bytes, error);
    }
    g_autofree Q8Block *blocks = g_malloc(size_bytes);
    for (size_t i = 0; i < n_values / HP_Q8_0_BLOCK_VALUES; i++)
        if (!quantize_block(values + i * HP_Q8_0_BLOCK_VALUES, &blocks[i]))
            return hp_fail(error, HP_ERROR_LIMIT, "a weight is too large for q8_0");
    return hp_writer_add(writer, blocks, size_bytes, error);
}

/* ---- The file ---- */

static bool write_padding(HpWriter *writer, size_t after_bytes, GError **error)
{
    static const char zeros[ALIGNMENT_BYTES];
    return hp_writer_add(writer, zeros, padding_bytes(after_bytes), error);
}

bool hp_gguf_start(HpGgufFile *file, const char *path, GError **error)
{
    g_autoptr(GString) header = g_string_new("GGUF");
    append_uint32(header, VERSION);
    append_uint64(header, file->declared->len);
    append_uint64(header, file->n_keys);
    append(header, file->metadata->str, file->metadata->len);
    append(header, file->tensor_list->str, file->tensor_list->len);
    file->writer = hp_writer_new(path, error);
    return file->writer && hp_writer_add(file->writer, header->str, header->len, error) &&
           write_padding(file->writer, header->len, error);
}

bool hp_gguf_add_rows(HpGgufFile *file, const float *values, size_t n_rows, GError **error)
{
    g_assert(file->n_tensors_done < file->declared->len);
    const Declared *tensor = &g_array_index(file->declared, Declared, file->n_tensors_done);
    g_assert(n_rows <= tensor->rows - file->n_rows_done);
    if (!write_values(file->writer, tensor->type, values, n_rows * tensor->cols, error))
        return false;
    file->n_rows_done += n_rows;
    if (file->n_rows_done < tensor->rows)
        return true;
    file->n_tensors_done++;
    file->n_rows_done = 0;
    return write_padding(file->writer, stored_bytes(tensor->type, tensor->rows * tensor->cols),
                         error);
}

bool hp_gguf_commit(HpGgufFile *file, GError **error)
{
    g_assert(file->n_tensors_done == file->declared->len);
    return hp_writer_commit(file->writer, error);
}
