/* Reads safetensors: an 8-byte length, a JSON header, then little-endian values. Values come
 * through pread, since the pages of a mapped file would count against the memory budget. */
#include "model/safetensors.h"

#include "base/bf16.h"
#include "base/json.h"
#include "model/shards.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

enum { MAX_HEADER_BYTES = 100000000 /* the format's own limit */, PIECE_VALUES = 1 << 14 };

const HpDtypeInfo hp_dtypes[] = {
    [HP_DTYPE_F32] = {"F32", "float32", 4},
    [HP_DTYPE_BF16] = {"BF16", "bfloat16", 2},
    [HP_DTYPE_F16] = {"F16", "float16", 2},
};

typedef struct {
    char *path;
    int fd;
    uint64_t data_start, data_bytes;
} File;

typedef struct {
    HpStoredTensor stored; /* owns its name and shape */
    const File *file;
    uint64_t offset; /* from the start of the file */
} Entry;

struct HpTensors {
    char *path; /* the one file, or the index */
    GPtrArray *files;
    GArray *entries; /* sorted by name */
};

static void file_free(void *data)
{
    File *file = data;
    if (file->fd >= 0)
        close(file->fd);
    g_free(file->path);
    g_free(file);
}

static void entry_clear(void *data)
{
    g_free((char *)((Entry *)data)->stored.tensor.name);
    json_decref(((Entry *)data)->stored.shape);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const HpTensor *)a)->name, ((const HpTensor *)b)->name);
}

static bool read_at(const File *file, uint64_t offset, void *out, size_t size, GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(file->fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (n == 0)
            return hp_fail(error, HP_ERROR_INPUT, "%s is truncated", file->path);
        if (n < 0 && errno != EINTR)
            return hp_fail(error, HP_ERROR_IO, "cannot read %s: %s", file->path, g_strerror(errno));
        done += (size_t)MAX(n, 0);
    }
    return true;
}

static json_t *header_load(File *file, GError **error)
{
    struct stat status;
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (file->fd < 0 || fstat(file->fd, &status) != 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot read %s: %s", file->path,
                    g_strerror(errno));
        return NULL;
    }
    uint64_t size = 0;
    if (!read_at(file, 0, &size, sizeof size, error))
        return NULL;
    if (size == 0 || size > MAX_HEADER_BYTES) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s is not a safetensors file (is it a Git LFS pointer?)", file->path);
        return NULL;
    }
    if (size > (uint64_t)status.st_size - sizeof size) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s is truncated", file->path);
        return NULL;
    }
    g_autofree char *text = g_malloc(size);
    if (!read_at(file, sizeof size, text, size, error))
        return NULL;
    file->data_start = sizeof size + size;
    file->data_bytes = (uint64_t)status.st_size - file->data_start;
    json_error_t problem;
    g_autoptr(json_t) header = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
    if (json_is_object(header))
        return g_steal_pointer(&header);
    g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s has a damaged header: %s", file->path,
                header ? "not an object" : problem.text);
    return NULL;
}

static bool find_dtype(const char *name, HpDtype *dtype)
{
    for (*dtype = HP_DTYPE_F32; *dtype <= HP_DTYPE_F16; ++*dtype)
        if (strcmp(name, hp_dtypes[*dtype].name) == 0)
            return true;
    return false;
}

/* False if a dimension is not above 0, or their product overflows. A scalar has one value. */
static bool read_shape(const json_t *shape, uint64_t *rows, uint64_t *cols)
{
    *rows = *cols = 1;
    for (size_t i = 0; i < json_array_size(shape); i++) {
        json_int_t size = json_integer_value(json_array_get(shape, i));
        if (size < 1 || !g_uint64_checked_mul(rows, *rows, *cols))
            return false;
        *cols = (uint64_t)size;
    }
    return json_is_array(shape);
}

static bool add_entry(HpTensors *tensors, const File *file, const char *name, json_t *description,
                      GError **error)
{
    const char *dtype = NULL;
    json_t *shape = NULL;
    json_int_t begin = 0, end = 0;
    if (json_unpack(description, "{ss so s[II]}", "dtype", &dtype, "shape", &shape, "data_offsets",
                    &begin, &end) != 0 ||
        begin < 0 || end < begin)
        return hp_fail(error, HP_ERROR_INPUT, "%s has a damaged entry for %s", file->path, name);
    if ((uint64_t)end > file->data_bytes)
        return hp_fail(error, HP_ERROR_INPUT,
                       "%s is truncated: %s ends %" G_GUINT64_FORMAT " bytes past its end",
                       file->path, name, (uint64_t)end - file->data_bytes);
    size_t rank = json_array_size(shape);
    Entry entry = {.file = file, .offset = file->data_start + (uint64_t)begin};
    if (!find_dtype(dtype, &entry.stored.dtype))
        return true;
    uint64_t rows = 0, cols = 0, size = 0;
    if (!read_shape(shape, &rows, &cols) || !g_uint64_checked_mul(&size, rows, cols) ||
        !g_uint64_checked_mul(&size, size, hp_dtypes[entry.stored.dtype].size_bytes) ||
        size != (uint64_t)(end - begin))
        return hp_fail(error, HP_ERROR_INPUT, "%s: the shape of %s doesn't fit its bytes",
                       file->path, name);
    entry.stored.tensor = (HpTensor){g_strdup(name), rows, cols, rank <= 1};
    entry.stored.shape = rank == 1 || rank == 2 ? NULL : json_incref(shape);
    g_array_append_val(tensors->entries, entry);
    return true;
}

/* With a `weight_map`, takes only the tensors that it places in `shard`. */
static bool add_file(HpTensors *tensors, const char *path, const json_t *weight_map,
                     const char *shard, GError **error)
{
    File *file = g_new0(File, 1);
    file->path = g_strdup(path);
    g_ptr_array_add(tensors->files, file);
    g_autoptr(json_t) header = header_load(file, error);
    if (!header)
        return false;
    json_object_del(header, "__metadata__");
    const char *name = NULL;
    json_t *description = NULL;
    json_object_foreach(header, name, description)
    {
        bool wanted = !weight_map || g_strcmp0(hp_json_get_string(weight_map, name), shard) == 0;
        if (wanted && !add_entry(tensors, file, name, description, error))
            return false;
    }
    g_array_sort(tensors->entries, compare_names);
    return true;
}

static HpTensors *tensors_new(const char *path)
{
    HpTensors *tensors = g_new(HpTensors, 1);
    *tensors = (HpTensors){g_strdup(path), g_ptr_array_new_with_free_func(file_free),
                           g_array_new(FALSE, FALSE, sizeof(Entry))};
    g_array_set_clear_func(tensors->entries, entry_clear);
    return tensors;
}

HpTensors *hp_tensors_open(const char *path, GError **error)
{
    g_autoptr(HpTensors) tensors = tensors_new(path);
    return add_file(tensors, path, NULL, NULL, error) ? g_steal_pointer(&tensors) : NULL;
}

HpTensors *hp_tensors_open_folder(const char *folder, GError **error)
{
    g_autofree char *single = g_build_filename(folder, HP_WEIGHTS_FILE, NULL);
    g_autofree char *index = g_build_filename(folder, HP_INDEX_FILE, NULL);
    if (g_file_test(single, G_FILE_TEST_EXISTS) || !g_file_test(index, G_FILE_TEST_EXISTS))
        return hp_tensors_open(single, error);
    g_autoptr(HpShards) shards = hp_shards_load(index, error);
    if (!shards)
        return NULL;
    g_autoptr(HpTensors) tensors = tensors_new(index);
    for (guint i = 0; i < shards->files->len; i++) {
        const char *shard = shards->files->pdata[i];
        g_autofree char *path = g_build_filename(folder, shard, NULL);
        if (!add_file(tensors, path, shards->weight_map, shard, error))
            return NULL;
    }
    return g_steal_pointer(&tensors);
}

void hp_tensors_free(HpTensors *tensors)
{
    if (!tensors)
        return;
    g_array_unref(tensors->entries);
    g_ptr_array_unref(tensors->files);
    g_free(tensors->path);
    g_free(tensors);
}

size_t hp_tensors_count(const HpTensors *tensors)
{
    return tensors->entries->len;
}

const HpTensor *hp_tensors_get(const HpTensors *tensors, size_t index)
{
    return &g_array_index(tensors->entries, Entry, index).stored.tensor;
}

const HpTensor *hp_tensors_find(const HpTensors *tensors, const char *name)
{
    guint index = 0;
    bool found =
        g_array_binary_search(tensors->entries, &(HpTensor){.name = name}, compare_names, &index);
    return found ? hp_tensors_get(tensors, index) : NULL;
}

const HpStoredTensor *hp_tensors_find_stored(const HpTensors *tensors, const char *name)
{
    return (const HpStoredTensor *)hp_tensors_find(tensors, name);
}

bool hp_tensors_check(const HpTensors *tensors, const char *name, size_t rows, size_t cols,
                      GError **error)
{
    const Entry *entry = (const Entry *)hp_tensors_find(tensors, name);
    if (!entry)
        return hp_fail(error, HP_ERROR_INPUT, "%s has no tensor %s in F32, BF16 or F16",
                       tensors->path, name);
    if (entry->stored.tensor.rows != rows || entry->stored.tensor.cols != cols)
        return hp_fail(error, HP_ERROR_INPUT,
                       "%s: %s has the shape %zu x %zu, where the config needs %zu x %zu",
                       entry->file->path, name, entry->stored.tensor.rows,
                       entry->stored.tensor.cols, rows, cols);
    return true;
}

static float f16_to_float(uint16_t bits)
{
    int exponent = bits >> 10 & 0x1F, fraction = bits & 0x3FF;
    float size = ldexpf((float)(exponent ? fraction | 0x400 : fraction), MAX(exponent, 1) - 25);
    if (exponent == 0x1F)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static bool read_values(const Entry *entry, size_t first, size_t n_values, float *out,
                        GError **error)
{
    uint64_t offset = entry->offset + first * hp_dtypes[entry->stored.dtype].size_bytes;
    if (entry->stored.dtype == HP_DTYPE_F32)
        return read_at(entry->file, offset, out, n_values * sizeof *out, error);
    uint16_t piece[PIECE_VALUES] = {0};
    for (size_t done = 0; done < n_values; done += PIECE_VALUES) {
        size_t n = MIN(PIECE_VALUES, n_values - done);
        if (!read_at(entry->file, offset + done * sizeof *piece, piece, n * sizeof *piece, error))
            return false;
        if (entry->stored.dtype == HP_DTYPE_BF16)
            for (size_t i = 0; i < n; i++)
                out[done + i] = hp_bf16_to_float(piece[i]);
        else
            for (size_t i = 0; i < n; i++)
                out[done + i] = f16_to_float(piece[i]);
    }
    return true;
}

bool hp_tensors_read_any(const HpTensors *tensors, const HpTensor *tensor, size_t first_row,
                         size_t n_rows, float *out, GError **error)
{
    const Entry *entry = (const Entry *)hp_tensors_find(tensors, tensor->name);
    g_assert(first_row <= tensor->rows && n_rows <= tensor->rows - first_row);
    return read_values(entry, first_row * tensor->cols, n_rows * tensor->cols, out, error);
}

/* Without an early exit, so that it is vectorised. */
static bool are_finite(const float *values, size_t n)
{
    int all = 1;
    for (size_t i = 0; i < n; i++)
        all &= fabsf(values[i]) < INFINITY;
    return all;
}

bool hp_tensors_read(const HpTensors *tensors, const char *name, size_t rows, size_t cols,
                     size_t first_row, size_t n_rows, float *out, GError **error)
{
    if (!hp_tensors_check(tensors, name, rows, cols, error))
        return false;
    g_assert(first_row <= rows && n_rows <= rows - first_row);
    const Entry *entry = (const Entry *)hp_tensors_find(tensors, name);
    if (!read_values(entry, first_row * cols, n_rows * cols, out, error))
        return false;
    return are_finite(out, n_rows * cols) ||
           hp_fail(error, HP_ERROR_INPUT, "%s: %s holds a value that is not finite",
                   entry->file->path, name);
}
