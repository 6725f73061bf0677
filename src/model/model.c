/* Opens a model folder and checks that its parts fit each other. */
#include "model/model.h"

#include "base/json.h"
#include "model/hub.h"
#include "model/layout.h"
#include "model/shards.h"

#define EMBEDDING "model.embed_tokens.weight"
#define HEAD "lm_head.weight"

enum { COMPARED_ROWS = 256 };

static char *folder_find(const char *name, const char *chat_format, HpProgress progress,
                         GError **error)
{
    if (g_file_test(name, G_FILE_TEST_IS_DIR))
        return g_canonicalize_filename(name, NULL);
    if (hp_hub_is_name(name) && !g_file_test(name, G_FILE_TEST_EXISTS))
        return hp_hub_fetch(name, chat_format, progress, error);
    g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                "the model \"%s\" is neither a folder nor a hub name such as owner/model", name);
    return NULL;
}

static bool open_config(HpModel *model, GError **error)
{
    g_autofree char *path = g_build_filename(model->folder, "config.json", NULL);
    g_autofree char *adapter = g_build_filename(model->folder, HP_ADAPTER_CONFIG_FILE, NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && g_file_test(adapter, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "%s is a PEFT adapter, not a whole model: name its base as the model, and "
                       "add adapter=%s",
                       model->name, model->name);
    return hp_model_config_read(path, &model->config, error);
}

static bool open_text(HpModel *model, const char *chat_format, GError **error)
{
    g_autofree char *path = g_build_filename(model->folder, "tokenizer.json", NULL);
    model->tokenizer = hp_tokenizer_load(path, error);
    if (!model->tokenizer)
        return false;
    model->n_tokens = hp_tokenizer_size(model->tokenizer);
    if (model->n_tokens > model->config.vocab)
        return hp_fail(error, HP_ERROR_INPUT,
                       "%s has %zu tokens, but the model's vocab_size is %zu", path,
                       model->n_tokens, model->config.vocab);
    model->chat = hp_chat_load(model->folder, chat_format, model->tokenizer, error);
    return model->chat != NULL;
}

bool hp_model_stops_at(const HpModel *model, int32_t id)
{
    for (size_t i = 0; i < model->n_stop_ids; i++)
        if (model->stop_ids[i] == id)
            return true;
    return false;
}

static void add_stop_id(HpModel *model, int32_t id)
{
    if (hp_model_stops_at(model, id))
        return;
    model->stop_ids = g_renew(int32_t, model->stop_ids, model->n_stop_ids + 1);
    model->stop_ids[model->n_stop_ids++] = id;
}

/* eos_token_id is an id or a list. One that has no token can't be sampled, and is left out. */
static bool read_stop_ids(HpModel *model, const char *file, GError **error)
{
    g_autofree char *path = g_build_filename(model->folder, file, NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(json_t) config = hp_json_load(path, JSON_DECODE_INT_AS_REAL, error);
    if (!config)
        return false;
    const json_t *ends = json_object_get(config, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(ends) ? json_array_size(ends) : 1); i++) {
        const json_t *end = json_is_array(ends) ? json_array_get(ends, i) : ends;
        double id = json_number_value(end);
        if (json_is_number(end) && id >= 0 && id < (double)model->n_tokens)
            add_stop_id(model, (int32_t)id);
    }
    return true;
}

/* A weight that the config has no place for means that the two don't belong together. Spare copies
 * of a tied head and of the rotary frequencies are harmless, and common. */
static bool check_all_used(const HpModel *model, const GArray *layout, GError **error)
{
    g_autoptr(GHashTable) used = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < layout->len; i++)
        g_hash_table_add(used, (char *)g_array_index(layout, HpTensor, i).name);
    for (size_t i = 0; i < hp_tensors_count(model->weights); i++) {
        const char *name = hp_tensors_get(model->weights, i)->name;
        if (g_str_has_prefix(name, "model.") && !g_str_has_suffix(name, ".inv_freq") &&
            !g_hash_table_contains(used, name))
            return hp_fail(error, HP_ERROR_INPUT,
                           "%s: the weights include %s, for which config.json has no place",
                           model->folder, name);
    }
    return true;
}

/* As in transformers, a stored head that differs from the embedding is used even where the config
 * says that the two are tied. Every row is compared, since training may have moved only a few. */
static bool untie_distinct_head(HpModel *model, GError **error)
{
    HpModelConfig *config = &model->config;
    if (!config->tied || !hp_tensors_find(model->weights, HEAD))
        return true;
    size_t rows = config->vocab, cols = config->hidden;
    if (!hp_tensors_check(model->weights, HEAD, rows, cols, error))
        return false;
    g_autofree float *head = g_new(float, MIN(rows, COMPARED_ROWS) * cols);
    g_autofree float *embedding = g_new(float, MIN(rows, COMPARED_ROWS) * cols);
    for (size_t first = 0; config->tied && first < rows; first += COMPARED_ROWS) {
        size_t n_rows = MIN(rows - first, COMPARED_ROWS);
        if (!hp_model_read_rows(model, HEAD, rows, cols, first, n_rows, head, error) ||
            !hp_model_read_rows(model, EMBEDDING, rows, cols, first, n_rows, embedding, error))
            return false;
        for (size_t i = 0; i < n_rows * cols; i++)
            config->tied &= head[i] == embedding[i];
    }
    model->overrides_tie = !config->tied;
    return true;
}

static bool open_weights(HpModel *model, GError **error)
{
    model->weights = hp_tensors_open_folder(model->folder, error);
    if (!model->weights || !untie_distinct_head(model, error))
        return false;
    g_autoptr(GArray) layout = hp_model_layout_new(&model->config);
    for (guint i = 0; i < layout->len; i++) {
        const HpTensor *tensor = &g_array_index(layout, HpTensor, i);
        if (!hp_tensors_check(model->weights, tensor->name, tensor->rows, tensor->cols, error))
            return false;
    }
    return check_all_used(model, layout, error);
}

HpModel *hp_model_open(const char *name, HpProgress progress, GError **error)
{
    return hp_model_open_as(name, NULL, progress, error);
}

HpModel *hp_model_open_as(const char *name, const char *chat_format, HpProgress progress,
                          GError **error)
{
    g_autoptr(HpModel) model = g_new0(HpModel, 1);
    model->name = g_strdup(name);
    model->folder = folder_find(name, chat_format, progress, error);
    if (!model->folder || !open_config(model, error) || !open_text(model, chat_format, error))
        return NULL;
    add_stop_id(model, hp_chat_end_of_turn(model->chat));
    add_stop_id(model, hp_chat_end_of_calls(model->chat));
    bool ok = read_stop_ids(model, "config.json", error) &&
              read_stop_ids(model, "generation_config.json", error) && open_weights(model, error);
    return ok ? g_steal_pointer(&model) : NULL;
}

void hp_model_free(HpModel *model)
{
    if (!model)
        return;
    hp_tensors_free(model->weights);
    hp_chat_free(model->chat);
    hp_tokenizer_free(model->tokenizer);
    g_free(model->stop_ids);
    g_free(model->folder);
    g_free(model->name);
    g_free(model);
}

bool hp_model_read_rows(void *model, const char *name, size_t rows, size_t cols, size_t first_row,
                        size_t n_rows, float *out, GError **error)
{
    return hp_tensors_read(((const HpModel *)model)->weights, name, rows, cols, first_row, n_rows,
                           out, error);
}
