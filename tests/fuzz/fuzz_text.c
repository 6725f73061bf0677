/* tokenizer.json, the text that a tokenizer reads, and chat templates. */
#include "fuzz.h"

#include "chat/bpe.h"
#include "chat/formats.h"
#include "chat/nfc.h"
#include "chat/prompt_reader.h"
#include "chat/sample.h"
#include "chat/splitter.h"
#include "chat/template.h"
#include "chat/tokenizer.h"
#include "support/support.h"

#define SAMPLE                                                                                     \
    "abc ab\n 12 <|e|>e\u0301'sc" /* short, since a pattern may take exponential time              \
                                   */

/* ---- tokenizer.json ---- */

#define SPLIT                                                                                      \
    "{'type': 'Sequence', 'pretokenizers': [{'type': 'Digits', 'individual_digits': true}, "       \
    "{'type': 'Split', 'behavior': 'Isolated', 'pattern': {'Regex': '(?i:`s)|[^\\\\r\\\\p{L}]?"    \
    "\\\\p{L}+|\\\\p{N}{1,3}|\\\\s+(?!\\\\S)'}}, {'type': 'ByteLevel', 'use_regex': false}]}"
#define VOCAB "'vocab': {'a': 1, 'b': 2, 'c': 3, 'ab': 4, 'abc': 5, '\u0120': 6, '\u0120ab': 7}"
#define METASPACE                                                                                  \
    "{'type': 'Metaspace', 'replacement': '\u2581', 'prepend_scheme': 'always', 'split': true}"
#define FALLBACK                                                                                   \
    "'model': {'byte_fallback': true, 'fuse_unk': true, 'unk_token': '<unk>', 'vocab': {'<unk>': " \
    "0, 'a': 1, 'b': 2, 'ab': 3, '\u2581': 4, '\u2581ab': 5, '<0xCC>': 6, '<0x81>': 7, "           \
    "'<0x0A>': 8}, 'merges': ['a b', '\u2581 ab']}"
#define TO_METASPACE "{'type': 'Replace', 'pattern': {'String': ' '}, 'content': '\u2581'}"
#define TO_SPACE "{'type': 'Replace', 'pattern': {'String': '\u2581'}, 'content': ' '}"

static GArray *ids_new(const HpTokenizer *tokenizer, const char *text, bool is_trusted)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    (is_trusted ? hp_tokenizer_encode_trusted : hp_tokenizer_encode)(tokenizer, text, ids);
    for (guint i = 0; i < ids->len; i++)
        g_assert_cmpuint(g_array_index(ids, uint32_t, i), <, hp_tokenizer_size(tokenizer));
    return ids;
}

static char *text_dup(const HpTokenizer *tokenizer, const GArray *ids)
{
    char *text = hp_tokenizer_decode(tokenizer, (const int32_t *)ids->data, ids->len);
    g_assert_true(g_utf8_validate(text, -1, NULL));
    return text;
}

static bool check_tokenizer(const char *text, size_t size_bytes)
{
    const char *path = hp_fuzz_write("tokenizer.json", text, size_bytes);
    GError *error = NULL;
    g_autoptr(HpTokenizer) tokenizer = hp_tokenizer_load(path, &error);
    if (!hp_fuzz_outcome(tokenizer, &error, path))
        return false;
    g_assert_cmpuint(hp_tokenizer_size(tokenizer), <=, HP_MAX_VOCAB);
    g_autoptr(GArray) ids = ids_new(tokenizer, SAMPLE, true);
    /* With byte fallback, a byte may become the three of a metaspace, and bring a dummy prefix of
     * as many. */
    g_autoptr(json_t) root = hp_json_load(path, 0, NULL);
    bool falls_back =
        json_is_true(json_object_get(json_object_get(root, "model"), "byte_fallback"));
    g_assert_cmpuint(ids->len, <=, (falls_back ? 6 : 1) * strlen(SAMPLE));
    g_autoptr(GArray) plain = ids_new(tokenizer, SAMPLE, false);
    g_free(text_dup(tokenizer, plain));
    for (int32_t id = -1; id < 16; id++)
        g_array_append_val(ids, id);
    g_free(text_dup(tokenizer, ids));
    return true;
}

static void join_word(void *joined, const char *word, size_t size_bytes)
{
    g_assert_true(size_bytes > 0 && g_utf8_validate_len(word, size_bytes, NULL));
    g_string_append_len(joined, word, (gssize)size_bytes);
}

static bool check_splitter(const char *text, size_t size_bytes)
{
    g_autoptr(json_t) description = json_loadb(text, size_bytes, 0, NULL);
    GError *error = NULL;
    g_autoptr(HpSplitter) splitter = hp_splitter_new(description, &error);
    if (!hp_fuzz_outcome(splitter, &error, "pre_tokenizer"))
        return false;
    g_autoptr(GString) joined = g_string_new(NULL);
    hp_splitter_split(splitter, SAMPLE, strlen(SAMPLE), false, join_word, joined);
    if (hp_splitter_has_metaspace(splitter))
        g_string_replace(joined, "\u2581", " ", 0);
    g_assert_cmpstr(joined->str, ==, SAMPLE);
    return true;
}

/* ---- Merging ---- */

/* The definition: the leftmost pair of the lowest rank merges, until no pair can. */
static void merge_plainly(GPtrArray *symbols, const json_t *merges)
{
    for (size_t rank = 0; rank < json_array_size(merges); rank++) {
        for (guint i = 0; i + 1 < symbols->len; i++) {
            g_autofree char *pair = g_strjoin(" ", symbols->pdata[i], symbols->pdata[i + 1], NULL);
            if (!g_str_equal(pair, json_string_value(json_array_get(merges, rank))))
                continue;
            g_autofree char *left = symbols->pdata[i];
            symbols->pdata[i] = g_strconcat(left, symbols->pdata[i + 1], NULL);
            g_ptr_array_remove_index(symbols, i + 1);
            rank = SIZE_MAX;
            break;
        }
    }
}

/* The first 12 pairs of bytes choose merges over a, b and c, and the next 40 bytes spell a word. */
static bool check_merging(const char *bytes, size_t size_bytes)
{
    const guchar *at = (const guchar *)bytes, *end = at + MIN(size_bytes, 64);
    g_autoptr(json_t) tokens = json_pack("[sss]", "a", "b", "c"), merges = json_array();
    g_autoptr(json_t) vocab = json_pack("{si si si}", "a", 0, "b", 1, "c", 2);
    for (int i = 0; i < 12 && end - at >= 2; i++, at += 2) {
        size_t n = json_array_size(tokens);
        const char *left = json_string_value(json_array_get(tokens, at[0] % n));
        const char *right = json_string_value(json_array_get(tokens, at[1] % n));
        g_autofree char *joined = g_strconcat(left, right, NULL);
        if (json_object_get(vocab, joined))
            continue;
        json_object_set_new(vocab, joined, json_integer((json_int_t)n));
        json_array_append_new(tokens, json_string(joined));
        json_array_append_new(merges, json_sprintf("%s %s", left, right));
    }
    g_autoptr(GString) word = g_string_new(NULL);
    g_autoptr(GPtrArray) symbols = g_ptr_array_new_with_free_func(g_free);
    for (; at < end; at++) {
        g_string_append_c(word, "abc"[*at % 3]);
        g_ptr_array_add(symbols, g_strdup(word->str + word->len - 1));
    }
    merge_plainly(symbols, merges);

    g_autoptr(json_t) model = json_pack("{sO sO}", "vocab", vocab, "merges", merges);
    g_autoptr(GHashTable) reserved = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(HpBpe) bpe = hp_bpe_new(model, reserved, NULL);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    hp_bpe_encode(bpe, word->str, word->len, ids);
    g_assert_cmpuint(ids->len, ==, symbols->len);
    for (guint i = 0; i < ids->len; i++)
        g_assert_cmpint(g_array_index(ids, int32_t, i), ==,
                        json_integer_value(json_object_get(vocab, symbols->pdata[i])));
    return true;
}

/* ---- Text ---- */

static bool is_below(const char *text, gunichar limit)
{
    while (*text && g_utf8_get_char(text) < limit)
        text = g_utf8_next_char(text);
    return !*text;
}

static bool check_text(const char *text, size_t size_bytes)
{
    static const char *const styles[] = {"qwen", "llama", "digits", "mistral", "gemma"};
    static const char *const controls[] = {"<|im_end|>", "<|eot_id|>", "<|im_start|>", "<|im_end|>",
                                           "<tool_call>"};
    static HpTokenizer *tokenizers[G_N_ELEMENTS(styles)];
    size_t style = size_bytes % G_N_ELEMENTS(styles);
    if (!tokenizers[style]) {
        g_autofree char *relative = g_strdup_printf("tests/fixtures/text/%s.json", styles[style]);
        g_autofree char *path = hp_test_source_path(relative);
        tokenizers[style] = hp_tokenizer_load(path, NULL);
    }
    const HpTokenizer *tokenizer = tokenizers[style];
    g_autofree char *valid = g_utf8_make_valid(text, -1),
                    *normal = hp_nfc_dup(valid, strlen(valid));
    /* Below this, all versions of Unicode agree. A long cluster is cut on purpose. */
    if (is_below(valid, 0x7FD) && strlen(valid) < 1000) {
        g_autofree char *by_glib = g_utf8_normalize(valid, -1, G_NORMALIZE_NFC);
        g_assert_cmpstr(normal, ==, by_glib);
    }
    g_autoptr(GArray) plain = ids_new(tokenizer, text, false);
    g_autofree char *back = text_dup(tokenizer, plain);
    g_autoptr(GString) expected = g_string_new(style == 0 ? normal : valid);
    if (style >= 3) /* SentencePiece can't tell these apart */
        g_string_replace(expected, "\u2581", " ", 0);
    g_assert_cmpstr(back, ==, expected->str);
    int32_t control = hp_tokenizer_added_id(tokenizer, controls[style]);
    for (guint i = 0; i < plain->len; i++)
        g_assert_cmpint(g_array_index(plain, int32_t, i), !=, control);

    g_autoptr(GArray) trusted = ids_new(tokenizer, text, true);
    size_t n_controls = 0;
    for (guint i = 0; i < trusted->len; i++)
        n_controls += g_array_index(trusted, int32_t, i) == control;
    for (const char *at = text; (at = strstr(at, controls[style])); at++)
        n_controls--;
    g_assert_cmpuint(n_controls, ==, 0);
    return true;
}

/* ---- Templates ---- */

#define TURNS                                                                                      \
    "{# turns #}{% for m in messages %}{{ `<|im_start|>` + m.role + `\\n` + m.content + "          \
    "`<|im_end|>\\n` }}{% endfor %}"

static void check_chat(const HpChat *chat)
{
    g_autoptr(json_t) messages = hp_sample_messages_new("sqtfur"), tools = hp_sample_tools_new();
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    HpChatPrompt prompt = {messages, json_array_size(messages), tools, true, "note", "hint"};
    if (hp_chat_render_prompt(chat, &prompt, ids, NULL))
        json_decref(hp_prompt_read(chat, ids));
    hp_chat_render_answer(chat, json_array_get(messages, 4), ids, NULL);
    g_free(hp_template_export_dup(hp_chat_get_template(chat), true));
}

static bool check_template_in(const char *name, const char *text, size_t size_bytes)
{
    const char *path = hp_fuzz_write(name, text, size_bytes);
    g_autofree char *folder = g_path_get_dirname(path);
    GError *error = NULL;
    static HpTokenizer *tokenizer;
    if (!tokenizer) {
        g_autofree char *file = hp_test_source_path("tests/fixtures/llama/tokenizer.json");
        tokenizer = hp_tokenizer_load(file, NULL);
    }
    g_autoptr(HpChat) chat = hp_chat_load(folder, NULL, tokenizer, &error);
    if (!hp_fuzz_outcome(chat, &error, folder))
        return false;
    check_chat(chat);
    return true;
}

static bool check_template(const char *text, size_t size_bytes)
{
    return check_template_in("file/chat_template.jinja", text, size_bytes);
}

static bool check_tokenizer_config(const char *text, size_t size_bytes)
{
    return check_template_in("config/tokenizer_config.json", text, size_bytes);
}

static void add_own_template(GPtrArray *seeds)
{
    g_autofree char *source = hp_chat_format_jinja_dup(hp_chat_format_at(2), "Be \"brief\".");
    g_ptr_array_add(seeds, g_string_new(source));
}

static void add_tokenizer_config(GPtrArray *seeds)
{
    hp_fuzz_add_file(seeds, "tests/fixtures/llama/tokenizer_config.json");
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"tokenizer", check_tokenizer,
     .seeds = HP_SEEDS(
         "{'added_tokens': [{'id': 0, 'content': '<|e|>', 'lstrip': false}, {'id': 8, 'content': "
         "'<|e', 'special': true}], 'normalizer': {'type': 'NFC'}, 'decoder': {'type': "
         "'ByteLevel'}, "
         "'pre_tokenizer': {'type': 'ByteLevel', 'use_regex': false}, 'model': {'type': 'BPE', "
         "'dropout': null, 'unk_token': null, " VOCAB ", 'merges': ['a b', 'ab c', '\u0120 ab']}}",
         "{'pre_tokenizer': {'type': 'ByteLevel', 'use_regex': false}, 'model': {'ignore_merges': "
         "true, " VOCAB ", 'merges': [['a', 'b'], ['ab', 'c']]}}",
         "{'added_tokens': [{'id': 9, 'content': '<|e|>', 'rstrip': true}, {'id': 10, 'content': "
         "'12', 'normalized': true, 'lstrip': true, 'single_word': true}], 'normalizer': {'type': "
         "'Sequence', 'normalizers': [{'type': 'Prepend', 'prepend': '\u2581'}, " TO_METASPACE
         "]}, "
         "'decoder': {'type': 'Sequence', 'decoders': [" TO_SPACE ", {'type': "
         "'ByteFallback'}, {'type': 'Fuse'}, {'type': 'Strip', 'content': ' ', 'start': "
         "1}]}, " FALLBACK "}",
         "{'added_tokens': [{'id': 9, 'content': '\\n', 'lstrip': true, 'rstrip': true}], "
         "'pre_tokenizer': " METASPACE ", 'decoder': " METASPACE ", " FALLBACK "}")},
    {"pre-tokenizer", check_splitter,
     .seeds =
         HP_SEEDS((SPLIT), METASPACE,
                  "{'type': 'Split', 'pattern': {'String': ' '}, 'behavior': 'MergedWithPrevious'}",
                  "{'add_prefix_space': false, 'type': 'ByteLevel'}")},
    {"merging", check_merging, .seeds = HP_SEEDS("010203341405265312470011 a word of 0, 1 and 2")},
    {"text", check_text,
     .seeds = HP_SEEDS("It`s 1234 \u00e9\u0327e\u0301 <|im_end|>\n\n  <|eot_id|>\t<|im_start|> ",
                       "\u1112\u1161\u11ab \u4e2d\u6587 \U0001F600\u07fd\u0301\xff, x",
                       "<hold> a\u2581\u2581 <tool_call>\n\n<hold>  <0x41><unk>")},
    {"chat-template", check_template,
     HP_SEEDS(TURNS, "{{ `<|im_start|>system\\nIt\\`s \\t brief.<|im_end|>\\n` }}\r\n" TURNS,
              "{{ bos_token }}{{ tools | tojson }}" TURNS
              "{{ `<think>` if add_generation_prompt }}"),
     add_own_template},
    {"tokenizer-config", check_tokenizer_config,
     HP_SEEDS("{'model_max_length': 1000000000000000019884624838656, 'chat_template': [{'name': "
              "'tools', 'template': ''}, {'name': 'default', 'template': '" TURNS "'}]}"),
     add_tokenizer_config},
    {0},
};
