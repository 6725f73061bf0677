/* Trained weights as a folder that transformers, PEFT or llama.cpp loads. */
#include "export/weights.h"

#include "agent/thought.h"
#include "base/file.h"
#include "base/json.h"
#include "export/modelfile.h"
#include "model/adapter.h"
#include "model/layout.h"
#include "model/shards.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>

enum { PIECE_VALUES = 1 << 20 };

static const char *const tokenizer_files[] = {
    "tokenizer.json",      "tokenizer_config.json",
    "chat_template.jinja", "special_tokens_map.json",
    "added_tokens.json",   "vocab.json",
    "merges.txt",
};

typedef struct {
    const HpModel *base;
    const HpTrainedWeights *trained;
    HpDtype dtype;             /* of a safetensors file */
    const HpGgufOptions *gguf; /* NULL for the other formats */
    GArray *layout;            /* the base's tensors */
    HpTensors *weights;        /* the trained ones */
    char *folder;              /* where the export is put together */
} Export;

static void export_clear(Export *job)
{
    if (job->folder)
        hp_remove_tree(job->folder, NULL);
    g_free(job->folder);
    hp_tensors_free(job->weights);
    g_array_unref(job->layout);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Export, export_clear)

/* ---- The trained tensors ---- */

static bool is_adapted(const Export *job, const HpTensor *tensor)
{
    return job->trained->lora_rank && hp_adapter_fits(tensor);
}

static bool expect(const Export *job, char *name, size_t rows, size_t cols, GHashTable *expected,
                   GError **error)
{
    g_hash_table_add(expected, name);
    return hp_tensors_check(job->weights, name, rows, cols, error);
}

/* A tensor that is missing, or that nothing uses, would silently give the base model in place of
 * the trained one. */
static bool check_trained(const Export *job, GError **error)
{
    size_t rank = job->trained->lora_rank;
    g_autoptr(GHashTable) expected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < job->layout->len; i++) {
        const HpTensor *t = &g_array_index(job->layout, HpTensor, i);
        if (!rank && !expect(job, g_strdup(t->name), t->rows, t->cols, expected, error))
            return false;
        if (is_adapted(job, t) &&
            (!expect(job, hp_adapter_name_dup(t, 'A'), rank, t->cols, expected, error) ||
             !expect(job, hp_adapter_name_dup(t, 'B'), t->rows, rank, expected, error)))
            return false;
    }
    for (size_t i = 0; i < hp_tensors_count(job->weights); i++) {
        const char *name = hp_tensors_get(job->weights, i)->name;
        if (!g_hash_table_contains(expected, name))
            return hp_fail(error, HP_ERROR_INPUT, "%s: %s belongs to no part of %s",
                           job->trained->path, name, job->base->name);
    }
    return true;
}

/* ---- Weights ---- */

/* Adds rows [first_row, first_row + n_rows) of alpha / rank * B A to those of the base. */
static bool add_adapter(const Export *job, const HpTensor *tensor, size_t first_row, size_t n_rows,
                        float *values, GError **error)
{
    size_t rank = job->trained->lora_rank, cols = tensor->cols;
    g_autofree char *a_name = hp_adapter_name_dup(tensor, 'A');
    g_autofree char *b_name = hp_adapter_name_dup(tensor, 'B');
    g_autofree float *a = g_new(float, rank *cols);
    g_autofree float *b = g_new(float, n_rows *rank);
    if (!hp_tensors_read(job->weights, a_name, rank, cols, 0, rank, a, error) ||
        !hp_tensors_read(job->weights, b_name, tensor->rows, rank, first_row, n_rows, b, error))
        return false;
    float scale = job->trained->lora_alpha / (float)rank;
    g_autofree float *change = g_new(float, cols);
    for (size_t row = 0; row < n_rows; row++) {
        memset(change, 0, cols * sizeof *change);
        for (size_t k = 0; k < rank; k++)
            for (size_t col = 0; col < cols; col++)
                change[col] += b[row * rank + k] * a[k * cols + col];
        for (size_t col = 0; col < cols; col++)
            values[row * cols + col] += scale * change[col];
    }
    return true;
}

static bool read_rows(const Export *job, const HpTensors *source, const HpTensor *tensor,
                      size_t first_row, size_t n_rows, float *values, GError **error)
{
    if (!hp_tensors_read(source, tensor->name, tensor->rows, tensor->cols, first_row, n_rows,
                         values, error))
        return false;
    return !is_adapted(job, tensor) || add_adapter(job, tensor, first_row, n_rows, values, error);
}

/* The weights to which any adapter is added. */
static const HpTensors *whole_weights(const Export *job)
{
    return job->trained->lora_rank ? job->base->weights : job->weights;
}

/* An HpWeightSource's `read` for the trained model, whose data is the Export. */
static bool read_merged_rows(void *job, const char *name, size_t rows, size_t cols,
                             size_t first_row, size_t n_rows, float *out, GError **error)
{
    HpTensor tensor = {.name = name, .rows = rows, .cols = cols};
    return read_rows(job, whole_weights(job), &tensor, first_row, n_rows, out, error);
}

static bool write_tensor(const Export *job, const HpTensors *source, const HpTensor *tensor,
                         HpTensorWriter *writer, GError **error)
{
    size_t piece_rows = CLAMP(PIECE_VALUES / tensor->cols, 1, tensor->rows);
    g_autofree float *values = g_new(float, piece_rows * tensor->cols);
    for (size_t row = 0; row < tensor->rows; row += piece_rows) {
        size_t n = MIN(piece_rows, tensor->rows - row);
        if (!read_rows(job, source, tensor, row, n, values, error))
            return false;
        if (!hp_tensor_writer_add(writer, values, n * tensor->cols, error))
            return false;
    }
    return true;
}

static bool write_weights(const Export *job, const char *file, const HpTensors *source,
                          const GArray *tensors, GError **error)
{
    g_autofree char *path = g_build_filename(job->folder, file, NULL);
    const HpTensor *list = &g_array_index(tensors, HpTensor, 0);
    g_autoptr(HpTensorWriter) writer =
        hp_tensor_writer_new(path, list, tensors->len, job->dtype, error);
    for (guint i = 0; writer && i < tensors->len; i++)
        if (!write_tensor(job, source, &list[i], writer, error))
            return false;
    return writer && hp_tensor_writer_commit(writer, error);
}

/* ---- The tokenizer and its template ---- */

/* transformers records in a config the paths that it was loaded from, under keys such as
 * name_or_path and tokenizer_file. Each becomes null. */
static char *without_paths_dup(const char *json)
{
    g_autoptr(GRegex) path =
        g_regex_new("(?<!\\\\)(\"\\w*_(?:path|file)\"\\s*:\\s*)\"/(?:[^\"\\\\]|\\\\.)*+\"",
                    G_REGEX_RAW, 0, NULL);
    char *public = g_regex_replace(path, json, -1, 0, "\\1null", 0, NULL);
    return public ? public : g_strdup(json);
}

static bool carry_file(const Export *job, const char *file, GError **error)
{
    g_autofree char *from = g_build_filename(job->base->folder, file, NULL);
    g_autofree char *to = g_build_filename(job->folder, file, NULL);
    g_autofree char *bytes = NULL;
    gsize size = 0;
    if (!g_file_test(from, G_FILE_TEST_EXISTS))
        return true;
    if (!g_file_get_contents(from, &bytes, &size, error))
        return false;
    if (!g_str_has_suffix(file, "_config.json"))
        return hp_write_file(to, bytes, size, error);
    g_autofree char *public = without_paths_dup(bytes);
    return hp_write_file(to, public, strlen(public), error);
}

/* Some readers prefer the template in tokenizer_config.json to the file. The value is replaced in
 * the text, since jansson can't hold that file's huge integers. */
static bool replace_in_config(const Export *job, const char *jinja, GError **error)
{
    g_autofree char *path = g_build_filename(job->folder, "tokenizer_config.json", NULL);
    g_autofree char *text = NULL;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    g_autoptr(GRegex) key = g_regex_new("\"chat_template\"\\s*:\\s*", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    if (!g_regex_match(key, text, 0, &match) || !g_match_info_fetch_pos(match, 0, NULL, &start))
        return true;
    json_error_t place;
    g_autoptr(json_t) old =
        json_loads(text + start, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &place);
    if (!old)
        return hp_fail(error, HP_ERROR_INPUT, "%s: chat_template in tokenizer_config.json: %s",
                       job->base->name, place.text);
    g_autoptr(json_t) string = json_string(jinja);
    g_autofree char *value = json_dumps(string, JSON_ENCODE_ANY);
    g_autofree char *changed =
        g_strdup_printf("%.*s%s%s", start, text, value, text + start + place.position);
    return hp_write_file(path, changed, strlen(changed), error);
}

static bool write_tokenizer(const Export *job, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(tokenizer_files); i++)
        if (!carry_file(job, tokenizer_files[i], error))
            return false;
    g_autofree char *jinja =
        hp_template_export_dup(hp_chat_get_template(job->base->chat),
                               hp_thinking_is_on(job->base, job->trained->thinking));
    g_autofree char *path = g_build_filename(job->folder, "chat_template.jinja", NULL);
    if (!jinja)
        return true;
    return hp_write_file(path, jinja, strlen(jinja), error) && replace_in_config(job, jinja, error);
}

/* ---- The formats ---- */

/* A local base model goes unnamed. Its path is private, and PEFT would look for its bare name on
 * the hub. */
static bool write_peft(const Export *job, GError **error)
{
    bool is_local = g_file_test(job->base->name, G_FILE_TEST_IS_DIR);
    g_autoptr(json_t) config = json_pack(
        "{ss ss so sI sf sf ss sb s[sssssss]}", "peft_type", "LORA", "task_type", "CAUSAL_LM",
        "base_model_name_or_path", hp_json_nullable_new(is_local ? NULL : job->base->name), "r",
        (json_int_t)(job->trained->lora_rank), "lora_alpha", (double)(job->trained->lora_alpha),
        "lora_dropout", 0.0, "bias", "none", "inference_mode", true, "target_modules", "q_proj",
        "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj");
    g_autofree char *path = g_build_filename(job->folder, HP_ADAPTER_CONFIG_FILE, NULL);
    g_autoptr(GArray) tensors = g_array_new(FALSE, FALSE, sizeof(HpTensor));
    for (size_t i = 0; i < hp_tensors_count(job->weights); i++)
        g_array_append_vals(tensors, hp_tensors_get(job->weights, i), 1);
    return hp_json_save(config, path, error) && write_tokenizer(job, error) &&
           write_weights(job, HP_ADAPTER_WEIGHTS_FILE, job->weights, tensors, error);
}

static bool write_config(const Export *job, GError **error)
{
    g_autofree char *from = g_build_filename(job->base->folder, "config.json", NULL);
    g_autofree char *to = g_build_filename(job->folder, "config.json", NULL);
    g_autoptr(json_t) config = hp_json_load(from, 0, error);
    if (!config)
        return false;
    json_object_del(config, "_name_or_path"); /* where the base was loaded from */
    /* transformers renamed the key in 4.56. */
    const char *dtype = hp_dtypes[job->dtype].torch_name;
    json_object_set_new(config, "dtype", json_string(dtype));
    json_object_set_new(config, "torch_dtype", json_string(dtype));
    json_object_set_new(config, "tie_word_embeddings", json_boolean(job->base->config.tied));
    return hp_json_save(config, to, error);
}

static bool write_hf(const Export *job, GError **error)
{
    return write_config(job, error) && carry_file(job, "generation_config.json", error) &&
           write_tokenizer(job, error) &&
           write_weights(job, HP_WEIGHTS_FILE, whole_weights(job), job->layout, error);
}

/* The tokenizer's own files come too, because vLLM prefers them to a GGUF file's. */
static bool write_gguf(const Export *job, GError **error)
{
    const HpModel *base = job->base;
    g_autofree char *path = g_build_filename(job->folder, HP_GGUF_FILE, NULL);
    HpWeightSource weights = {read_merged_rows, (void *)job};
    if (!hp_gguf_write(base, weights, job->gguf, path, error))
        return false;
    g_autofree char *modelfile_path = g_build_filename(job->folder, "Modelfile", NULL);
    g_autofree char *modelfile = hp_modelfile_dup(base, job->gguf);
    return hp_write_file(modelfile_path, modelfile, strlen(modelfile), error) &&
           write_tokenizer(job, error);
}

/* ---- The folder ---- */

static bool check_free(const char *out, GError **error)
{
    g_autoptr(GDir) folder = g_dir_open(out, 0, NULL);
    if (folder ? g_dir_read_name(folder) != NULL : g_file_test(out, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_IO, "%s already exists and is not an empty folder", out);
    return true;
}

/* `request` has the base, the trained weights and the format's own settings. */
static bool export_as(bool (*write)(const Export *, GError **), Export request, const char *out,
                      GError **error)
{
    if (!check_free(out, error))
        return false;
    g_auto(Export) job = request;
    const HpTrainedWeights *trained = job.trained;
    job.layout = hp_model_layout_new(&job.base->config);
    job.weights = hp_tensors_open(trained->path, error);
    if (!job.weights || !check_trained(&job, error))
        return false;
    g_autofree char *destination = g_canonicalize_filename(out, NULL);
    g_autofree char *parent = g_path_get_dirname(destination);
    g_autofree char *aside = g_strconcat(destination, ".partial-XXXXXX", NULL);
    if (g_mkdir_with_parents(parent, 0777) != 0 || !g_mkdtemp_full(aside, 0777))
        return hp_fail(error, HP_ERROR_IO, "cannot write %s: %s", out, g_strerror(errno));
    job.folder = g_steal_pointer(&aside);
    g_autofree char *readme = g_build_filename(job.folder, "README.md", NULL);
    if (trained->card && !hp_write_file(readme, trained->card, strlen(trained->card), error))
        return false;
    /* A rename replaces an empty folder and no other, even one that has been filled meanwhile. */
    return write(&job, error) && hp_rename(job.folder, destination, error);
}

bool hp_export_peft(const HpModel *base, const HpTrainedWeights *trained, const char *out,
                    GError **error)
{
    if (!trained->lora_rank)
        return hp_fail(error, HP_ERROR_USAGE,
                       "every weight was trained, so there is no adapter: use the format hf");
    return export_as(write_peft, (Export){base, trained, .dtype = HP_DTYPE_F32}, out, error);
}

bool hp_export_hf(const HpModel *base, const HpTrainedWeights *trained, HpDtype dtype,
                  const char *out, GError **error)
{
    return export_as(write_hf, (Export){base, trained, .dtype = dtype}, out, error);
}

bool hp_export_gguf(const HpModel *base, const HpTrainedWeights *trained,
                    const HpGgufOptions *options, const char *out, GError **error)
{
    return export_as(write_gguf, (Export){base, trained, .gguf = options}, out, error);
}
