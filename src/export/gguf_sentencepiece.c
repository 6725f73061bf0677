#include "export/gguf_sentencepiece.h"

#include <string.h>

#define KEY "tokenizer.ggml."
#define SPACE_MARK "\u2581"

/* ---- The pipeline ---- */

typedef struct {
    bool marks_spaces;
    bool prefixes_each, prefixes_first; /* stretch of text between added tokens */
} Pipeline;

static bool has_text(const json_t *object, const char *key, const char *text)
{
    return g_strcmp0(hp_json_get_string(object, key), text) == 0;
}

/* Adds a step of the normalizer or the pre-tokenizer. False if llama.cpp has no such step. */
static bool add_step(Pipeline *pipeline, const json_t *step)
{
    bool is_on_spaces = has_text(json_object_get(step, "pattern"), "String", " ");
    if (has_text(step, "type", "Replace") && is_on_spaces &&
        has_text(step, "content", SPACE_MARK)) {
        pipeline->marks_spaces = true;
    } else if (has_text(step, "type", "Prepend") && has_text(step, "prepend", SPACE_MARK)) {
        pipeline->prefixes_each = true;
    } else if (has_text(step, "type", "Metaspace") &&
               json_is_false(json_object_get(step, "split"))) {
        pipeline->marks_spaces = true;
        pipeline->prefixes_first = has_text(step, "prepend_scheme", "first");
        return pipeline->prefixes_first || has_text(step, "prepend_scheme", "never");
    } else {
        /* Gemma splits at spaces after it has replaced them all. NFC leaves most text alone. */
        return (has_text(step, "type", "Split") && is_on_spaces && pipeline->marks_spaces) ||
               has_text(step, "type", "NFC");
    }
    return true;
}

/* `list_key` is where a Sequence keeps its steps. */
static bool add_steps(Pipeline *pipeline, const json_t *step, const char *list_key, GError **error)
{
    if (!has_text(step, "type", "Sequence")) {
        const char *type = hp_json_get_string(step, "type");
        return !type || add_step(pipeline, step) ||
               hp_fail(error, HP_ERROR_UNSUPPORTED, "it has byte_fallback, and that %s step", type);
    }
    const json_t *list = json_object_get(step, list_key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!add_steps(pipeline, json_array_get(list, i), list_key, error))
            return false;
    return true;
}

bool hp_gguf_put_sentencepiece(HpGgufFile *file, const json_t *root, bool opens_with_token,
                               GError **error)
{
    Pipeline pipeline = {0};
    if (!add_steps(&pipeline, json_object_get(root, "normalizer"), "normalizers", error) ||
        !add_steps(&pipeline, json_object_get(root, "pre_tokenizer"), "pretokenizers", error))
        return false;
    const json_t *bpe = json_object_get(root, "model");
    if (!pipeline.marks_spaces || json_is_true(json_object_get(bpe, "ignore_merges")))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "it has byte_fallback, but is not SentencePiece's BPE");
    /* llama.cpp prefixes every stretch or none. After an opening token, no stretch is the first. */
    if (pipeline.prefixes_first && !opens_with_token)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "it puts a space before a prompt alone, which llama.cpp can't");
    hp_gguf_put_string(file, KEY "model", "llama");
    hp_gguf_put_bool(file, KEY "add_space_prefix", pipeline.prefixes_each);
    const char *unknown = hp_json_get_string(bpe, "unk_token");
    const json_t *id = unknown ? json_object_get(json_object_get(bpe, "vocab"), unknown) : NULL;
    if (id)
        hp_gguf_put_uint32(file, KEY "unknown_token_id", (uint32_t)json_integer_value(id));
    return true;
}

/* ---- Scores ---- */

/* The two tokenizers agree only if every way to join two tokens into this one is a merge. */
static bool check_splits(const char *token, GHashTable *ids, GHashTable *merges, GError **error)
{
    for (const char *cut = g_utf8_next_char(token); *cut; cut = g_utf8_next_char(cut)) {
        g_autofree char *left = g_strndup(token, (gsize)(cut - token));
        if (!g_hash_table_contains(ids, left) || !g_hash_table_contains(ids, cut))
            continue;
        g_autofree char *merge = g_strjoin(" ", left, cut, NULL);
        if (!g_hash_table_contains(merges, merge))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "it has byte_fallback, and lacks the merge \"%s\" that llama.cpp would "
                           "make",
                           merge);
    }
    return true;
}

bool hp_gguf_put_scores(HpGgufFile *file, const GPtrArray *tokens, const GPtrArray *merges,
                        GError **error)
{
    enum { MAX_TOKEN_BYTES = 1024 }; /* since checking a token takes the square of its length */
    const float unmerged = -1e9F;
    g_autofree float *scores = g_new(float, tokens->len);
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint id = 0; id < tokens->len; id++) {
        scores[id] = unmerged;
        g_hash_table_insert(ids, tokens->pdata[id], &scores[id]);
    }
    for (guint rank = merges->len; rank-- > 0;) {
        g_autoptr(GString) joined = g_string_new(merges->pdata[rank]);
        g_string_replace(joined, " ", "", 1);
        float *score = g_hash_table_lookup(ids, joined->str);
        if (!score || joined->len > MAX_TOKEN_BYTES)
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "the merge \"%.80s\" makes no token of at most %d bytes",
                           (const char *)merges->pdata[rank], MAX_TOKEN_BYTES);
        *score = -(float)rank;
        g_hash_table_add(listed, merges->pdata[rank]);
    }
    for (guint id = 0; id < tokens->len; id++)
        if (scores[id] > unmerged && !check_splits(tokens->pdata[id], ids, listed, error))
            return false;
    hp_gguf_put_floats(file, KEY "scores", scores, tokens->len);
    return true;
}
