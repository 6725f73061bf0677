#include "model/identity.h"

#include "base/crc32c.h"
#include "chat/source.h"
#include "chat/template.h"
#include "model/layout.h"

#include <string.h>

enum { PIECE_VALUES = 1 << 18, SAMPLED_ROWS = 4 };

static void add_text(GChecksum *digest, const char *text)
{
    g_checksum_update(digest, (const guchar *)text, -1);
}

/* ---- Weights ---- */

typedef bool (*TensorDigester)(const HpModel *model, const HpTensor *tensor, GChecksum *digest,
                               GError **error);

/* Through a CRC of each piece, which is several times as fast as SHA-256 of them all. */
static bool add_all_rows(const HpModel *model, const HpTensor *tensor, GChecksum *digest,
                         GError **error)
{
    size_t piece_rows = CLAMP(PIECE_VALUES / tensor->cols, 1, tensor->rows);
    g_autofree float *values = g_new(float, piece_rows * tensor->cols);
    for (size_t row = 0; row < tensor->rows; row += piece_rows) {
        size_t n_rows = MIN(piece_rows, tensor->rows - row);
        if (!hp_tensors_read(model->weights, tensor->name, tensor->rows, tensor->cols, row, n_rows,
                             values, error))
            return false;
        uint32_t crc = hp_crc32c(0, values, n_rows * tensor->cols * sizeof *values);
        g_checksum_update(digest, (const guchar *)&crc, sizeof crc);
    }
    return true;
}

static bool add_sampled_rows(const HpModel *model, const HpTensor *tensor, GChecksum *digest,
                             GError **error)
{
    g_autofree float *row = g_new(float, tensor->cols);
    size_t n_rows = MIN(SAMPLED_ROWS, tensor->rows);
    for (size_t i = 0; i < n_rows; i++) {
        if (!hp_tensors_read(model->weights, tensor->name, tensor->rows, tensor->cols,
                             i * tensor->rows / n_rows, 1, row, error))
            return false;
        g_checksum_update(digest, (const guchar *)row, (gssize)(tensor->cols * sizeof *row));
    }
    return true;
}

static char *weights_digest_dup(const HpModel *model, TensorDigester add_rows, GError **error)
{
    g_autoptr(GArray) layout = hp_model_layout_new(&model->config);
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    for (guint i = 0; i < layout->len; i++) {
        const HpTensor *tensor = &g_array_index(layout, HpTensor, i);
        g_autofree char *title =
            g_strdup_printf("%s %zu %zu", tensor->name, tensor->rows, tensor->cols);
        add_text(digest, title);
        if (!add_rows(model, tensor, digest, error))
            return NULL;
    }
    return g_strdup(g_checksum_get_string(digest));
}

/* ---- The config and the tokenizer ---- */

/* Of what the tensors' names and shapes don't already say. Stored runs depend on this text, so a
 * new setting may be added only where it is not at its default. */
static char *config_digest_dup(const HpModel *model)
{
    const HpModelConfig *config = &model->config;
    json_t *stop_ids = json_array();
    for (size_t i = 0; i < model->n_stop_ids; i++)
        json_array_append_new(stop_ids, json_integer(model->stop_ids[i]));
    g_autoptr(json_t) values = json_pack(
        "[I, I, I, f, f, f, f, f, f, o]", (json_int_t)config->n_heads,
        (json_int_t)config->n_kv_heads, (json_int_t)config->head_dim, (double)config->norm_eps,
        config->rope.theta, config->rope.factor, config->rope.low_freq_factor,
        config->rope.high_freq_factor, config->rope.original_context, stop_ids);
    g_autofree char *text = json_dumps(values, JSON_COMPACT | JSON_REAL_PRECISION(9));
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* Of the parts of tokenizer.json that decide the ids of a text, however the file is laid out. */
static char *text_digest_dup(const HpModel *model, GError **error)
{
    static const char *const parts[] = {"added_tokens", "normalizer", "pre_tokenizer", "model"};
    g_autofree char *path = g_build_filename(model->folder, "tokenizer.json", NULL);
    g_autoptr(json_t) tokenizer = hp_json_load(path, 0, error);
    if (!tokenizer)
        return NULL;
    g_autofree char *template = hp_template_source_dup(model->folder);
    g_autoptr(json_t) values = json_pack("[o]", hp_json_nullable_new(template));
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        json_array_append(values, hp_json_get_given(tokenizer, parts[i]));
    g_autofree char *text = json_dumps(values, JSON_COMPACT | JSON_SORT_KEYS);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* ---- The whole ---- */

char *hp_model_identity_dup(const HpModel *model, GError **error)
{
    g_autofree char *weights = weights_digest_dup(model, add_all_rows, error);
    g_autofree char *text = weights ? text_digest_dup(model, error) : NULL;
    g_autofree char *config = config_digest_dup(model);
    return text ? g_strdup_printf("%.24s-%.8s-%.16s", weights, config, text) : NULL;
}

static bool check_identity(const HpModel *model, const char *identity, GError **error)
{
    static const char *const differences[] = {"its weights differ", "its config differs",
                                              "its tokenizer or chat template differs"};
    g_autofree char *own = strchr(identity, '-')
                               ? hp_model_identity_dup(model, error)
                               : weights_digest_dup(model, add_sampled_rows, error);
    if (!own)
        return false;
    g_auto(GStrv) found = g_strsplit(own, "-", -1);
    g_auto(GStrv) expected = g_strsplit(identity, "-", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(differences) && found[i]; i++)
        if (g_strcmp0(found[i], expected[i]) != 0)
            return hp_fail(error, HP_ERROR_INPUT,
                           "%s is not the model that the run was trained on: %s", model->name,
                           differences[i]);
    return true;
}

bool hp_model_match_identity(HpModel *model, const char *identity, GError **error)
{
    if (model->overrides_tie) {
        model->config.tied = true;
        if (check_identity(model, identity, NULL))
            return true;
        model->config.tied = false;
    }
    return check_identity(model, identity, error);
}
