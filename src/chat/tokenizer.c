/* A tokenizer.json as a whole: added tokens, then the normaliser, the splitter and BPE. */
#include "chat/tokenizer.h"

#include "chat/bpe.h"
#include "chat/nfc.h"
#include "chat/splitter.h"

#include <string.h>

struct HpTokenizer {
    GHashTable *added_ids;   /* by text, which it owns */
    GHashTable *added_texts; /* by id */
    size_t longest_added;    /* in bytes */
    bool starts_added[256];  /* by first byte */
    size_t size;
    bool nfc;
    HpSplitter *splitter;
    HpBpe *bpe;
};

static bool read_added_token(HpTokenizer *tokenizer, const json_t *token, GError **error)
{
    const char *content = hp_json_get_string(token, "content");
    const json_t *number = json_object_get(token, "id");
    json_int_t id = json_integer_value(number);
    if (!content || !*content || !json_is_integer(number) || id < 0 || id >= HP_MAX_VOCAB)
        return hp_fail(error, HP_ERROR_INPUT, "an added token lacks its content or an id in 0..%d",
                       HP_MAX_VOCAB - 1);
    static const char *const options[] = {"single_word", "lstrip", "rstrip"};
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (json_is_true(json_object_get(token, options[i])))
            return hp_fail(error, HP_ERROR_UNSUPPORTED, "%s on the added token %s is not supported",
                           options[i], content);
    if (g_hash_table_contains(tokenizer->added_ids, content))
        return hp_fail(error, HP_ERROR_INPUT, "the added token %s is listed twice", content);
    char *text = g_strdup(content);
    g_hash_table_insert(tokenizer->added_ids, text, GINT_TO_POINTER(id));
    g_hash_table_insert(tokenizer->added_texts, GINT_TO_POINTER(id), text);
    tokenizer->longest_added = MAX(tokenizer->longest_added, strlen(text));
    tokenizer->starts_added[(uint8_t)text[0]] = true;
    tokenizer->size = MAX(tokenizer->size, (size_t)id + 1);
    return true;
}

/* A stage of the pipeline may be absent, or of the one type that is supported. */
static bool check_stage(const json_t *root, const char *key, const char *supported, GError **error)
{
    const char *type = hp_json_get_string(json_object_get(root, key), "type");
    if (type && strcmp(type, supported) != 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "the %s %s is not supported, only %s", key,
                       type, supported);
    return true;
}

static bool read_pipeline(HpTokenizer *tokenizer, const json_t *root, GError **error)
{
    if (!check_stage(root, "model", "BPE", error) ||
        !check_stage(root, "normalizer", "NFC", error) ||
        !check_stage(root, "decoder", "ByteLevel", error))
        return false;
    tokenizer->nfc = json_is_object(json_object_get(root, "normalizer"));
    const json_t *added = json_object_get(root, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++)
        if (!read_added_token(tokenizer, json_array_get(added, i), error))
            return false;
    tokenizer->bpe = hp_bpe_new(json_object_get(root, "model"), tokenizer->added_ids, error);
    if (!tokenizer->bpe)
        return false;
    tokenizer->size = MAX(tokenizer->size, hp_bpe_size(tokenizer->bpe));
    tokenizer->splitter = hp_splitter_new(json_object_get(root, "pre_tokenizer"), error);
    return tokenizer->splitter != NULL;
}

HpTokenizer *hp_tokenizer_load(const char *path, GError **error)
{
    g_autoptr(json_t) root = hp_json_load(path, 0, error);
    if (!root)
        return NULL;
    g_autoptr(HpTokenizer) tokenizer = g_new0(HpTokenizer, 1);
    tokenizer->added_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    tokenizer->added_texts = g_hash_table_new(NULL, NULL);
    if (!read_pipeline(tokenizer, root, error)) {
        g_prefix_error(error, "%s: ", path);
        return NULL;
    }
    return g_steal_pointer(&tokenizer);
}

void hp_tokenizer_free(HpTokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    hp_bpe_free(tokenizer->bpe);
    hp_splitter_free(tokenizer->splitter);
    g_hash_table_unref(tokenizer->added_texts);
    g_hash_table_unref(tokenizer->added_ids);
    g_free(tokenizer);
}

size_t hp_tokenizer_size(const HpTokenizer *tokenizer)
{
    return tokenizer->size;
}

int32_t hp_tokenizer_added_id(const HpTokenizer *tokenizer, const char *text)
{
    gpointer id = NULL;
    bool found = g_hash_table_lookup_extended(tokenizer->added_ids, text, NULL, &id);
    return found ? GPOINTER_TO_INT(id) : -1;
}

bool hp_tokenizer_drops_byte(const HpTokenizer *tokenizer, char byte)
{
    return !hp_bpe_has_byte(tokenizer->bpe, byte);
}

typedef struct {
    const HpBpe *bpe;
    GArray *ids;
} Encoding;

static void encode_word(void *data, const char *word, size_t size_bytes)
{
    const Encoding *encoding = data;
    hp_bpe_encode(encoding->bpe, word, size_bytes, encoding->ids);
}

void hp_tokenizer_encode(const HpTokenizer *tokenizer, const char *text, GArray *ids)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree char *normal = tokenizer->nfc ? hp_nfc_dup(valid) : NULL;
    hp_splitter_split(tokenizer->splitter, normal ? normal : valid, encode_word,
                      &(Encoding){tokenizer->bpe, ids});
}

/* The longest added token that `text` starts with, or -1. */
static int32_t match_added(const HpTokenizer *tokenizer, const char *text, size_t *size)
{
    if (!tokenizer->starts_added[(uint8_t)text[0]])
        return -1;
    g_autofree char *prefix = g_strndup(text, tokenizer->longest_added);
    for (*size = strlen(prefix); *size > 0; prefix[--*size] = '\0') {
        int32_t id = hp_tokenizer_added_id(tokenizer, prefix);
        if (id >= 0)
            return id;
    }
    return -1;
}

void hp_tokenizer_feed_trusted(const HpTokenizer *tokenizer, const char *text, GString *pending,
                               GArray *ids)
{
    while (*text) {
        size_t size = 0;
        int32_t id = match_added(tokenizer, text, &size);
        if (id < 0) {
            g_string_append_c(pending, *text++);
            continue;
        }
        hp_tokenizer_encode(tokenizer, pending->str, ids);
        g_string_truncate(pending, 0);
        g_array_append_val(ids, id);
        text += size;
    }
}

void hp_tokenizer_encode_trusted(const HpTokenizer *tokenizer, const char *text, GArray *ids)
{
    g_autoptr(GString) pending = g_string_new(NULL);
    hp_tokenizer_feed_trusted(tokenizer, text, pending, ids);
    hp_tokenizer_encode(tokenizer, pending->str, ids);
}

void hp_tokenizer_decode_bytes(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids,
                               GString *bytes)
{
    for (size_t i = 0; i < n_ids; i++) {
        const char *added = g_hash_table_lookup(tokenizer->added_texts, GINT_TO_POINTER(ids[i]));
        if (added)
            g_string_append(bytes, added);
        else
            hp_bpe_decode(tokenizer->bpe, ids[i], bytes);
    }
}

char *hp_tokenizer_decode(const HpTokenizer *tokenizer, const int32_t *ids, size_t n_ids)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    hp_tokenizer_decode_bytes(tokenizer, ids, n_ids, bytes);
    return g_utf8_make_valid(bytes->str, (gssize)bytes->len);
}
