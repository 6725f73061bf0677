/* Translates tokenizer.json for llama.cpp. GGUF holds the vocabulary and the merges, but only the
 * name of a pre-tokenizer, so whatever else tokenizer.json asks for has to be refused. */
#include "export/gguf_tokenizer.h"

#include "base/json.h"
#include "chat/sample.h"

#include <string.h>

#define KEY "tokenizer.ggml."

/* The numbers are those of llama_token_type. */
enum { TOKEN_NORMAL = 1, TOKEN_CONTROL = 3, TOKEN_USER_DEFINED = 4, TOKEN_UNUSED = 5 };

/* ---- The pipeline ---- */

#define SPLIT_WITH(digits)                                                                         \
    "Split((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                     \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+) "

/* In llama.cpp a name fixes both how text is split and ignore_merges. */
static const struct {
    const char *name;
    const char *steps; /* as describe_step spells them */
    bool ignore_merges;
} pre_tokenizers[] = {
    {"gpt-2", "ByteLevel(regex) ", false},
    {"smollm", "Digits(individual) ByteLevel(regex) ", false},
    {"qwen2", SPLIT_WITH("\\p{N}") "ByteLevel() ", false},
    {"llama-bpe", SPLIT_WITH("\\p{N}{1,3}") "ByteLevel() ", true},
    {"dbrx", SPLIT_WITH("\\p{N}{1,3}") "ByteLevel() ", false},
};

/* Appends a step's type and those of its options that change where it cuts. */
static void describe_step(const json_t *step, GString *steps)
{
    const char *type = hp_json_get_string(step, "type");
    if (g_strcmp0(type, "Sequence") == 0) {
        const json_t *list = json_object_get(step, "pretokenizers");
        for (size_t i = 0; i < json_array_size(list); i++)
            describe_step(json_array_get(list, i), steps);
        return;
    }
    g_string_append_printf(steps, "%s(", type ? type : "none");
    const char *pattern = hp_json_get_string(json_object_get(step, "pattern"), "Regex");
    if (pattern && g_strcmp0(hp_json_get_string(step, "behavior"), "Isolated") == 0)
        g_string_append(steps, pattern);
    if (json_is_true(json_object_get(step, "individual_digits")))
        g_string_append(steps, "individual");
    if (json_is_true(json_object_get(step, "add_prefix_space")))
        g_string_append(steps, "prefix space,");
    if (g_strcmp0(type, "ByteLevel") == 0 && !json_is_false(json_object_get(step, "use_regex")))
        g_string_append(steps, "regex");
    g_string_append(steps, ") ");
}

static bool put_pipeline(HpGgufFile *file, const json_t *root, GError **error)
{
    const json_t *bpe = json_object_get(root, "model");
    if (json_is_true(json_object_get(bpe, "byte_fallback")))
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "it uses byte_fallback");
    /* llama.cpp applies no normalizer. NFC passes, since it leaves nearly all real text alone. */
    const char *normalizer = hp_json_get_string(json_object_get(root, "normalizer"), "type");
    if (normalizer && !g_str_equal(normalizer, "NFC"))
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "it has the normalizer %s", normalizer);

    g_autoptr(GString) steps = g_string_new(NULL);
    describe_step(json_object_get(root, "pre_tokenizer"), steps);
    bool ignore_merges = json_is_true(json_object_get(bpe, "ignore_merges"));
    for (size_t i = 0; i < G_N_ELEMENTS(pre_tokenizers); i++) {
        if (g_str_equal(pre_tokenizers[i].steps, steps->str) &&
            pre_tokenizers[i].ignore_merges == ignore_merges) {
            hp_gguf_put_string(file, KEY "model", "gpt2"); /* any byte-level BPE */
            hp_gguf_put_string(file, KEY "pre", pre_tokenizers[i].name);
            return true;
        }
    }
    return hp_fail(error, HP_ERROR_UNSUPPORTED,
                   "its pre_tokenizer, %s%s ignore_merges, is not that of GPT-2, SmolLM2, Qwen or "
                   "Llama 3",
                   steps->str, ignore_merges ? "with" : "without");
}

/* ---- Tokens and merges ---- */

typedef struct {
    GPtrArray *texts; /* by id */
    int32_t *types;   /* by id */
    GHashTable *seen; /* the same texts, as a set */
} Vocabulary;

static void vocabulary_clear(Vocabulary *vocabulary)
{
    g_hash_table_unref(vocabulary->seen);
    g_ptr_array_unref(vocabulary->texts);
    g_free(vocabulary->types);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Vocabulary, vocabulary_clear)

/* An added token may repeat an entry of the vocabulary, and then sets its type. Otherwise ids and
 * texts must pair off, or llama.cpp aborts as it loads the file. */
static bool set_token(Vocabulary *vocabulary, json_int_t id, const char *text, int32_t type,
                      GError **error)
{
    if (!text || id < 0 || id >= vocabulary->texts->len)
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "it has changed since the model was opened");
    const char *earlier = vocabulary->texts->pdata[id];
    if (earlier && !g_str_equal(earlier, text))
        return hp_fail(error, HP_ERROR_UNSUPPORTED, "the tokens %s and %s share an id", earlier,
                       text);
    if (!earlier) {
        vocabulary->texts->pdata[id] = g_strdup(text);
        if (!g_hash_table_add(vocabulary->seen, vocabulary->texts->pdata[id]))
            return hp_fail(error, HP_ERROR_UNSUPPORTED, "the token %s has two ids", text);
    }
    vocabulary->types[id] = type;
    return true;
}

static bool set_added_token(Vocabulary *vocabulary, const json_t *token, GError **error)
{
    const char *text = hp_json_get_string(token, "content");
    bool is_special = json_is_true(json_object_get(token, "special"));
    if (!set_token(vocabulary, json_integer_value(json_object_get(token, "id")), text,
                   is_special ? TOKEN_CONTROL : TOKEN_USER_DEFINED, error))
        return false;
    static const char *const options[] = {"single_word", "lstrip", "rstrip"};
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (json_is_true(json_object_get(token, options[i])))
            return hp_fail(error, HP_ERROR_UNSUPPORTED, "the added token %s has %s", text,
                           options[i]);
    return true;
}

static bool put_tokens(HpGgufFile *file, const json_t *root, size_t n_tokens, GError **error)
{
    g_auto(Vocabulary)
        vocabulary = {g_ptr_array_new_with_free_func(g_free), g_new0(int32_t, n_tokens),
                      g_hash_table_new(g_str_hash, g_str_equal)};
    g_ptr_array_set_size(vocabulary.texts, (int)n_tokens);
    json_t *vocab = json_object_get(json_object_get(root, "model"), "vocab");
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at))
        if (!set_token(&vocabulary, json_integer_value(json_object_iter_value(at)),
                       json_object_iter_key(at), TOKEN_NORMAL, error))
            return false;
    const json_t *added = json_object_get(root, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++)
        if (!set_added_token(&vocabulary, json_array_get(added, i), error))
            return false;
    for (size_t id = 0; id < n_tokens; id++) {
        if (vocabulary.texts->pdata[id])
            continue;
        g_autofree char *filler = g_strdup_printf("[PAD%zu]", id);
        if (!set_token(&vocabulary, (json_int_t)id, filler, TOKEN_UNUSED, error))
            return false;
    }
    hp_gguf_put_strings(file, KEY "tokens", vocabulary.texts);
    hp_gguf_put_int32s(file, KEY "token_type", vocabulary.types, n_tokens);
    return true;
}

/* "a b", from that or from ["a", "b"]. */
static char *merge_dup(const json_t *entry)
{
    if (json_is_string(entry))
        return g_strdup(json_string_value(entry));
    return g_strjoin(" ", json_string_value(json_array_get(entry, 0)),
                     json_string_value(json_array_get(entry, 1)), NULL);
}

static bool put_merges(HpGgufFile *file, const json_t *root, GError **error)
{
    const json_t *list = json_object_get(json_object_get(root, "model"), "merges");
    g_autoptr(GPtrArray) merges = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < json_array_size(list); i++) {
        char *merge = merge_dup(json_array_get(list, i));
        g_ptr_array_add(merges, merge);
        /* hairpin and the tokenizers library would go by its last rank, llama.cpp by its first. */
        if (!g_hash_table_add(seen, merge))
            return hp_fail(error, HP_ERROR_UNSUPPORTED, "the merge \"%s\" is listed twice", merge);
    }
    hp_gguf_put_strings(file, KEY "merges", merges);
    return true;
}

/* ---- Where a prompt starts and a reply stops ---- */

/* llama.cpp adds the BOS token to every prompt or to none, and drops the template's own. */
static void put_begin(HpGgufFile *file, const HpModel *model)
{
    g_autoptr(json_t) messages = hp_sample_messages_new("q");
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    hp_chat_render_prompt(model->chat, &(HpChatPrompt){messages, .n_messages = 1}, ids, NULL);
    const int32_t *id = (const int32_t *)ids->data;
    const json_t *named = hp_chat_get_template(model->chat)->special_tokens;
    const char *first = hp_tokenizer_get_added_text(model->tokenizer, id[0]);
    /* SmolLM2's bos_token opens every turn, so it is not one to add. */
    bool has_begin = first && g_strcmp0(first, hp_json_get_string(named, "bos_token")) == 0;
    for (guint i = 1; i < ids->len; i++)
        has_begin &= id[i] != id[0];
    /* Without the key, llama.cpp would take the ordinary token 11 for BOS. */
    hp_gguf_put_uint32(file, KEY "bos_token_id",
                       (uint32_t)(first ? id[0] : hp_chat_end_of_turn(model->chat)));
    hp_gguf_put_bool(file, KEY "add_bos_token", has_begin);
    hp_gguf_put_bool(file, KEY "add_eos_token", false);
}

/* llama.cpp stops at a token of one of these spellings, whatever the metadata says. */
static bool always_stops(const HpModel *model, int32_t id)
{
    static const char *const texts[] = {"<|im_end|>", "<|endoftext|>",   "<|eot_id|>",
                                        "<|eom_id|>", "<|end_of_text|>", NULL};
    g_autofree char *text = hp_tokenizer_decode(model->tokenizer, &id, 1);
    return g_strv_contains(texts, text);
}

/* llama.cpp has three keys of one id each. EOS is the end of turn, which leaves two for others. */
static bool put_stops(HpGgufFile *file, const HpModel *model, GError **error)
{
    int32_t end_of_turn = hp_chat_end_of_turn(model->chat), others[2] = {0};
    size_t n_others = 0;
    for (size_t i = 0; i < model->n_stop_ids; i++) {
        int32_t id = model->stop_ids[i];
        if (id == end_of_turn || always_stops(model, id))
            continue;
        if (n_others == G_N_ELEMENTS(others))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "eos_token_id lists more tokens than llama.cpp can stop at");
        others[n_others++] = id;
    }
    hp_gguf_put_uint32(file, KEY "eos_token_id", (uint32_t)end_of_turn);
    hp_gguf_put_uint32(file, KEY "eot_token_id",
                       (uint32_t)(n_others > 1 ? others[1] : end_of_turn));
    if (n_others > 0)
        hp_gguf_put_uint32(file, KEY "eom_token_id", (uint32_t)others[0]);
    /* Ollama's own engine goes by this list. */
    hp_gguf_put_int32s(file, KEY "eos_token_ids", model->stop_ids, model->n_stop_ids);
    return true;
}

static void put_template(HpGgufFile *file, const HpModel *model, bool thinks)
{
    const HpTemplate *template = hp_chat_get_template(model->chat);
    g_autofree char *changed = hp_template_export_dup(template, thinks);
    hp_gguf_put_string(file, "tokenizer.chat_template", changed ? changed : template->source);
}

bool hp_gguf_put_tokenizer(HpGgufFile *file, const HpModel *model, bool thinks, GError **error)
{
    g_autofree char *path = g_build_filename(model->folder, "tokenizer.json", NULL);
    g_autoptr(json_t) root = hp_json_load(path, 0, error);
    if (!root)
        return false;
    if (put_pipeline(file, root, error) && put_tokens(file, root, model->n_tokens, error) &&
        put_merges(file, root, error) && put_stops(file, model, error)) {
        put_begin(file, model);
        put_template(file, model, thinks);
        return true;
    }
    g_prefix_error(
        error, "the tokenizer of %s can't go into a GGUF file, so use --format hf: ", model->name);
    return false;
}
