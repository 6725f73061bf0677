#include "run/checkpoint.h"

#include "base/cluster.h"
#include "base/crc32c.h"
#include "base/file.h"

#include <errno.h>
#include <stdio.h>

#define CHECKSUMS_NAME "crc32c.json"

enum { PIECE_FLOATS = 1 << 20 }; /* what is copied at a time, so that no second model is held */

static const struct {
    HpState state;
    const char *name;
} files[] = {
    {HP_STATE_WEIGHTS, "weights.safetensors"},
    {HP_STATE_MOMENT1, "moment1.safetensors"},
    {HP_STATE_MOMENT2, "moment2.safetensors"},
};

static size_t count_files(bool with_moments)
{
    return with_moments ? G_N_ELEMENTS(files) : 1;
}

char *hp_checkpoint_weights_path_dup(const char *folder)
{
    return g_build_filename(folder, files[0].name, NULL);
}

/* ---- Checksums ---- */

static json_t *checksum_new(const char *path, GError **error)
{
    enum { PIECE_BYTES = 1 << 20 };
    g_autofree char *piece = g_malloc(PIECE_BYTES);
    FILE *stream = fopen(path, "rbe");
    uint32_t crc = 0;
    while (stream && !feof(stream) && !ferror(stream))
        crc = hp_crc32c(crc, piece, fread(piece, 1, PIECE_BYTES, stream));
    int failure = !stream || ferror(stream) ? errno : 0;
    if (stream)
        (void)fclose(stream);
    if (!failure)
        return json_sprintf("%08x", crc);
    g_set_error(error, HP_ERROR, failure == ENOENT ? HP_ERROR_INPUT : HP_ERROR_IO,
                "cannot read %s: %s", path, g_strerror(failure));
    return NULL;
}

static bool save_checksums(const char *folder, size_t n_files, GError **error)
{
    g_autoptr(json_t) checksums = json_object();
    for (size_t i = 0; i < n_files; i++) {
        g_autofree char *path = g_build_filename(folder, files[i].name, NULL);
        if (json_object_set_new(checksums, files[i].name, checksum_new(path, error)) != 0)
            return false;
    }
    g_autofree char *path = g_build_filename(folder, CHECKSUMS_NAME, NULL);
    return n_files == 0 || hp_json_save(checksums, path, error);
}

/* `checksums` is NULL where the checkpoint has none. */
static bool verify_file(const char *folder, const char *name, const json_t *checksums,
                        GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(json_t) found = checksum_new(path, error);
    if (!found)
        return false;
    if (checksums)
        return json_equal(found, json_object_get(checksums, name)) ||
               hp_fail(error, HP_ERROR_INPUT,
                       "%s is damaged: its checksum is not the one in " CHECKSUMS_NAME, path);
    g_autoptr(HpTensors) tensors = hp_tensors_open(path, error);
    return tensors;
}

bool hp_checkpoint_verify(const char *folder, bool with_moments, GError **error)
{
    g_autofree char *path = g_build_filename(folder, CHECKSUMS_NAME, NULL);
    bool has_checksums = g_file_test(path, G_FILE_TEST_EXISTS);
    g_autoptr(json_t) checksums = has_checksums ? hp_json_load(path, 0, error) : NULL;
    if (has_checksums && !checksums)
        return false;
    for (size_t i = 0; i < (with_moments ? G_N_ELEMENTS(files) : 1); i++)
        if (!verify_file(folder, files[i].name, checksums, error))
            return false;
    return true;
}

json_t *hp_checkpoint_checksum_new(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, CHECKSUMS_NAME, NULL);
    g_autoptr(json_t) checksums = hp_json_load(path, 0, NULL);
    const char *checksum = hp_json_get_string(checksums, files[0].name);
    return checksum ? json_string(checksum) : NULL;
}

/* ---- Saving ---- */

static bool copy_state(const HpEngine *engine, HpState state, HpTensorWriter *writer,
                       GError **error)
{
    size_t n_floats = hp_engine_n_trained(engine);
    g_autofree float *piece = g_new(float, MIN(n_floats, PIECE_FLOATS));
    for (size_t offset = 0; offset < n_floats; offset += PIECE_FLOATS) {
        size_t n = MIN(n_floats - offset, PIECE_FLOATS);
        hp_engine_read(engine, state, offset, n, piece);
        if (writer && !hp_tensor_writer_add(writer, piece, n, error))
            return false;
    }
    return hp_cluster_check(error);
}

static bool save_state(const HpEngine *engine, HpState state, const char *path, GError **error)
{
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(engine, &n_params);
    g_autofree HpTensor *tensors = g_new(HpTensor, n_params);
    for (size_t i = 0; i < n_params; i++)
        tensors[i] =
            (HpTensor){params[i].name, params[i].rows, params[i].cols, params[i].is_vector};
    g_autoptr(HpTensorWriter) writer =
        hp_tensor_writer_new(path, tensors, n_params, HP_DTYPE_F32, error);
    return writer && copy_state(engine, state, writer, error) &&
           hp_tensor_writer_commit(writer, error);
}

void hp_checkpoint_help_save(const HpEngine *engine, bool with_moments)
{
    for (size_t i = 1; i < count_files(with_moments); i++)
        copy_state(engine, files[i].state, NULL, NULL);
}

/* Writes the first n_files of `files` into a folder aside, and then puts that in place. */
static bool save_files(const HpEngine *engine, const char *folder, size_t n_files, GError **error)
{
    g_autofree char *aside = g_strconcat(folder, ".partial", NULL);
    bool saved = hp_remove_tree(aside, error);
    if (saved)
        g_mkdir_with_parents(aside, 0777); /* the next write or the rename reports a failure */
    for (size_t i = 0; saved && i < n_files; i++) {
        g_autofree char *path = g_build_filename(aside, files[i].name, NULL);
        saved = save_state(engine, files[i].state, path, error);
    }
    saved = saved && save_checksums(aside, n_files, error) && hp_remove_tree(folder, error) &&
            hp_rename(aside, folder, error);
    if (!saved)
        hp_remove_tree(aside, NULL);
    return saved;
}

bool hp_checkpoint_save(const HpEngine *engine, const char *folder, bool with_moments,
                        GError **error)
{
    return save_files(engine, folder, count_files(with_moments), error);
}

bool hp_checkpoint_save_empty(const char *folder, GError **error)
{
    return save_files(NULL, folder, 0, error);
}

bool hp_checkpoint_drop_moments(const char *folder, GError **error)
{
    for (size_t i = 1; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = g_build_filename(folder, files[i].name, NULL);
        if (!hp_remove_tree(path, error))
            return false;
    }
    return true;
}

/* ---- Loading ---- */

static bool load_param(HpEngine *engine, HpState state, const HpParam *param,
                       const HpTensors *tensors, GError **error)
{
    size_t piece_rows = CLAMP(PIECE_FLOATS / param->cols, 1, param->rows);
    g_autofree float *piece = g_new(float, piece_rows * param->cols);
    for (size_t row = 0; row < param->rows; row += piece_rows) {
        size_t n_rows = MIN(param->rows - row, piece_rows), n = n_rows * param->cols;
        if (!hp_tensors_read(tensors, param->name, param->rows, param->cols, row, n_rows, piece,
                             error))
            return false;
        hp_engine_write(engine, state, param->offset + row * param->cols, n, piece);
    }
    return true;
}

static bool load_state(HpEngine *engine, HpState state, const char *path, GError **error)
{
    g_autoptr(HpTensors) tensors = hp_tensors_open(path, error);
    if (!tensors)
        return false;
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(engine, &n_params);
    if (hp_tensors_count(tensors) != n_params)
        return hp_fail(error, HP_ERROR_INPUT, "%s holds %zu tensors, but this run trains %zu", path,
                       hp_tensors_count(tensors), n_params);
    for (size_t i = 0; i < n_params; i++)
        if (!load_param(engine, state, &params[i], tensors, error))
            return false;
    return true;
}

bool hp_checkpoint_load(HpEngine *engine, const char *folder, bool with_moments, GError **error)
{
    for (size_t i = 0; i < count_files(with_moments); i++) {
        g_autofree char *path = g_build_filename(folder, files[i].name, NULL);
        if (!load_state(engine, files[i].state, path, error))
            return false;
    }
    return hp_checkpoint_verify(folder, with_moments, error);
}
