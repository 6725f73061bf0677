/* The tokenizer against the tokenizers library, and on files and text that it must survive. */
#include "base/random.h"
#include "fixture.h"
#include "support/files.h"
#include "support/support.h"

#include <string.h>

enum { BLOCK_STRINGS = 250, DIGEST_CHARS = 12 };

static void digest_ids(const HpTokenizer *tokenizer, const char *text, GChecksum *digest)
{
    g_autoptr(GArray) ids = ids_new();
    hp_tokenizer_encode_trusted(tokenizer, text, ids);
    g_array_append_vals(ids, &(int32_t){-1}, 1);
    g_checksum_update(digest, (const guchar *)ids->data, ids->len * (gssize)sizeof(int32_t));
}

static void assert_digest(GChecksum *digest, const json_t *expected)
{
    g_autofree char *actual = g_strndup(g_checksum_get_string(digest), DIGEST_CHARS);
    g_assert_cmpstr(actual, ==, json_string_value(expected));
}

/* The generator of tokenizer_ids.py. */
static size_t below(uint64_t *state, size_t n)
{
    *state = *state * 48271 % 2147483647;
    return *state % n;
}

static void assert_mixed_strings(const HpTokenizer *tokenizer, const char *name, size_t n_blocks)
{
    g_autoptr(json_t) record = fixture_json("ids");
    const json_t *fragments = json_object_get(record, "fragments");
    const json_t *digests = json_object_get(json_object_get(record, name), "mixed");
    uint64_t state = 1;
    for (size_t block = 0; block < n_blocks; block++) {
        g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
        for (size_t i = 0; i < BLOCK_STRINGS; i++) {
            g_autoptr(GString) text = g_string_new(NULL);
            for (size_t n = 1 + below(&state, 12); n > 0; n--) {
                size_t choice = below(&state, json_array_size(fragments));
                g_string_append(text, json_string_value(json_array_get(fragments, choice)));
            }
            digest_ids(tokenizer, text->str, digest);
        }
        assert_digest(digest, json_array_get(digests, block));
    }
}

static void test_mixed_strings(gconstpointer name)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer(name);
    assert_mixed_strings(tokenizer, name, 10000 / BLOCK_STRINGS);
}

/* tests/peers tries these layouts on many more. */
static void test_some_mixed_strings(gconstpointer name)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer(name);
    assert_mixed_strings(tokenizer, name, 2000 / BLOCK_STRINGS);
}

static void test_real_mixed_strings(void)
{
    const char *folder = g_getenv("HAIRPIN_TEST_MODEL");
    if (!folder) {
        g_test_skip("HAIRPIN_TEST_MODEL is not set");
        return;
    }
    g_autofree char *path = g_build_filename(folder, "tokenizer.json", NULL);
    g_autoptr(HpTokenizer) tokenizer = hp_tokenizer_load(path, NULL);
    g_assert_nonnull(tokenizer);
    assert_mixed_strings(tokenizer, "smollm2", 10000 / BLOCK_STRINGS);
}

/* PCRE2, GLib and the library each go by another version of Unicode. */
static void test_each_character(gconstpointer name)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer(name);
    g_autoptr(json_t) record = fixture_json("ids");
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    size_t index = 0;
    json_t *range = NULL;
    json_array_foreach(json_object_get(record, "ranges"), index, range)
    {
        int first = 0, last = 0;
        g_assert_cmpint(json_unpack(range, "[ii]", &first, &last), ==, 0);
        for (gunichar code = (gunichar)first; code <= (gunichar)last; code++) {
            char c[7] = "", probe[64];
            g_unichar_to_utf8(code, c);
            g_snprintf(probe, sizeof probe, "a%s!%s1%s\t%sx\u0345%s\u0334", c, c, c, c, c);
            if (g_unichar_validate(code))
                digest_ids(tokenizer, probe, digest);
        }
    }
    assert_digest(digest, json_object_get(json_object_get(record, name), "probes"));
}

static void test_merges_as_strings(void)
{
    g_autoptr(json_t) description = fixture_json("qwen");
    json_t *merges = json_object_get(json_object_get(description, "model"), "merges");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const char *left = NULL, *right = NULL;
        g_assert_cmpint(json_unpack(json_array_get(merges, i), "[ss]", &left, &right), ==, 0);
        json_array_set_new(merges, i, json_sprintf("%s %s", left, right));
    }
    g_autoptr(HpTokenizer) tokenizer = tokenizer_from(description, NULL);
    assert_mixed_strings(tokenizer, "qwen", 2);
}

static void test_plain_text_makes_no_special_token(void)
{
    /* "the" is also a word of the vocabulary, which merges and ignore_merges would reach. */
    g_autoptr(json_t) description = fixture_json("llama");
    json_t *added = json_object_get(description, "added_tokens");
    add_token(description, "{'content': 'the', 'special': true}");
    g_autoptr(HpTokenizer) tokenizer = tokenizer_from(description, NULL);
    for (size_t i = 0; i < json_array_size(added); i++) {
        const char *text = hp_json_get_string(json_array_get(added, i), "content");
        g_autoptr(GArray) ids = ids_new();
        hp_tokenizer_encode(tokenizer, text, ids);
        g_assert_cmpuint(count_id(ids, hp_tokenizer_added_id(tokenizer, text)), ==, 0);
        g_autofree char *back = hp_tokenizer_decode(tokenizer, (int32_t *)ids->data, ids->len);
        g_assert_cmpstr(back, ==, text);
        hp_tokenizer_encode_trusted(tokenizer, text, ids);
        g_assert_cmpuint(count_id(ids, hp_tokenizer_added_id(tokenizer, text)), ==, 1);
    }
}

/* Whether plain text gives an added token. Each has no "special" unless it says so. */
static const struct Kind {
    const char *name, *content, *flags;
    bool is_ordinary;
} kinds[] = {
    {"word", "drawers", "", true},
    {"own-tag", "<wait>", "", true},
    {"special", "<wait>", ", 'special': true", false},
    {"special-and-normalized", "<wait>", ", 'special': true, 'normalized': true", false},
    {"special-letter", "e", ", 'special': true", false},
    {"bars", "<|fim_prefix|>", "", false},
    {"wide-bars", "<\uFF5CUser\uFF5C>", "", false},
    {"tools", "</tools>", ", 'normalized': true", false},
    {"gemma-turn", "<start_of_turn>", "", false},
    {"gemma4-turn", "<|turn>", "", false},
    {"gemma4-result", "<tool_response|>", "", false},
    {"functiongemma-result", "<start_function_response>", "", false},
    {"mistral-result", "[/TOOL_RESULTS]", "", false},
    {"mistral-turn", "[/INST]", "", false},
    {"holds-a-tag", "<tool_call>{", "", false},
};

static void test_kind(gconstpointer data)
{
    const struct Kind *kind = data;
    g_autoptr(json_t) description = fixture_json("gemma");
    g_autofree char *token = g_strdup_printf("{'content': '%s'%s}", kind->content, kind->flags);
    add_token(description, token);
    g_autoptr(HpTokenizer) tokenizer = tokenizer_from(description, NULL);
    int32_t id = hp_tokenizer_added_id(tokenizer, kind->content);
    g_autoptr(GArray) plain = ids_new();
    hp_tokenizer_encode(tokenizer, kind->content, plain);
    g_assert_cmpuint(count_id(plain, id), ==, kind->is_ordinary);
    g_autofree char *back = hp_tokenizer_decode(tokenizer, (int32_t *)plain->data, plain->len);
    g_assert_cmpstr(back, ==, kind->content);
    g_autoptr(GArray) trusted = ids_new();
    hp_tokenizer_encode_trusted(tokenizer, kind->content, trusted);
    g_assert_cmpuint(count_id(trusted, id), ==, 1);
}

static void assert_round_trip(const HpTokenizer *tokenizer, const char *text)
{
    g_autoptr(GArray) ids = ids_new();
    hp_tokenizer_encode(tokenizer, text, ids);
    g_autofree char *back = hp_tokenizer_decode(tokenizer, (int32_t *)ids->data, ids->len);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_assert_true(strcmp(back, valid) == 0);
}

static void test_random_bytes_round_trip(gconstpointer name)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer(name);
    HpRandom random = hp_random_seed(1);
    for (int trial = 0; trial < 500; trial++) {
        char text[40];
        for (size_t i = 0; i < sizeof text; i++)
            text[i] = (char)(i + 1 < sizeof text ? hp_random_below(&random, 256) : 0);
        assert_round_trip(tokenizer, text);
    }
}

/* A reply gains no space and loses none, at its start or after an added token. */
static void test_spaces_round_trip(gconstpointer name)
{
    g_autoptr(json_t) description = fixture_json(name);
    if (g_str_equal(name, "llama2")) /* merges make this one too */
        add_token(description, "{'content': '\u2581\u2581'}");
    g_autoptr(HpTokenizer) tokenizer = tokenizer_from(description, NULL);
    static const char *const texts[] = {"go",     " go",      "a     go ", "\n go",
                                        "<hold>", "<hold>go", "<hold> go", "a <hold><hold>\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_round_trip(tokenizer, texts[i]);
}

/* A byte-level vocabulary spells the byte 0xE9 as this token is spelt. */
static void test_added_token_that_is_also_a_byte(void)
{
    g_autoptr(json_t) description = fixture_json("llama");
    add_token(description, "{'content': '\u00e9'}");
    g_autoptr(HpTokenizer) tokenizer = tokenizer_from(description, NULL);
    assert_round_trip(tokenizer, "\u9f8d");
}

/* With a quadratic step anywhere, these would outlast the test's time limit. */
static void test_long_runs(gconstpointer name)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer(name);
    static const char *const units[] = {" ", "a", "\n", "7", "é", "<", "the "};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        while (text->len < 100000)
            g_string_append(text, units[i]);
        assert_round_trip(tokenizer, text->str);
    }
}

static void test_long_run_of_stripping_tokens(void)
{
    g_autoptr(json_t) description = fixture_json("mistral");
    add_token(description, "{'content': '\\n', 'rstrip': true}");
    g_autoptr(HpTokenizer) tokenizer = tokenizer_from(description, NULL);
    g_autofree char *text = g_strnfill(1000000, '\n');
    g_autoptr(GArray) ids = ids_new();
    hp_tokenizer_encode(tokenizer, text, ids);
    g_assert_cmpuint(count_id(ids, hp_tokenizer_added_id(tokenizer, "\n")), ==, strlen(text));
}

static void test_half_a_character(void)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer("llama");
    g_autoptr(GArray) ids = ids_new();
    hp_tokenizer_encode(tokenizer, "\u0416", ids);
    g_assert_cmpuint(ids->len, ==, 2);
    int32_t cut[] = {g_array_index(ids, int32_t, 0), -1, (int32_t)hp_tokenizer_size(tokenizer)};
    g_autoptr(GString) bytes = g_string_new(NULL);
    hp_tokenizer_decode_bytes(tokenizer, cut, G_N_ELEMENTS(cut), bytes);
    g_assert_cmpstr(bytes->str, ==, "\xd0");
    g_autofree char *text = hp_tokenizer_decode(tokenizer, cut, G_N_ELEMENTS(cut));
    g_assert_cmpstr(text, ==, "\ufffd");
}

static const struct Refusal {
    const char *name, *edit, *message;
    const char *base;    /* the fixture that is edited; NULL for "qwen" */
    const char *missing; /* a token that is taken out of its vocabulary, or NULL */
} refusals[] = {
    {"unigram", "{'model':{'type':'Unigram'}}", .message = "model Unigram"},
    {"byte-fallback-and-byte-level", "{'model':{'byte_fallback':true}}",
     .message = "byte_fallback with a ByteLevel"},
    {"third-merge-form", "{'model':{'merges':[{'a':'b'}]}}", .message = "merges[0] is neither"},
    {"unknown-merge", "{'model':{'merges':['qqq z']}}", .message = "not in the vocabulary"},
    {"huge-id", "{'model':{'vocab':{'a':99999999999}}}", .message = "token \"a\""},
    {"normalizer", "{'normalizer':{'type':'Lowercase'}}", .message = "Lowercase"},
    {"no-byte-level", "{'pre_tokenizer':{'type':'Digits'}}", .message = "not ByteLevel"},
    {"bad-pattern",
     "{'pre_tokenizer':{'type':'Split','behavior':'Isolated','pattern':{'Regex':'('}}}",
     .message = "parenthesis"},
    {"prepend-to-byte-level", "{'normalizer':{'type':'Prepend','prepend':'\u2581'}}",
     .message = "before ByteLevel"},
    {"fallback-decoder", "{'decoder':{'type':'ByteFallback'}}", .message = "ByteFallback"},
    {"misnumbered-token", "{'added_tokens':[{'id':1,'content':'<x>'}]}",
     .message = "<x> has the id 1, but"},
    {"shared-id", "{'added_tokens':[{'id':1,'content':'x'},{'id':1,'content':'y'}]}",
     .message = "x and y have the same id"},
    {"no-fallback", "{'model':{'byte_fallback':false,'unk_token':null}}",
     .message = "byte_fallback is off", .base = "mistral"},
    {"dropout", "{'model':{'dropout':0.1}}", .message = "dropout", .base = "mistral"},
    {"other-replacement", "{'pre_tokenizer':{'replacement':'_'}}", .message = "Metaspace",
     .base = "mistral"},
    {"other-scheme", "{'pre_tokenizer':{'prepend_scheme':'last'}}", .message = "last",
     .base = "mistral"},
    {"scheme-contradicted", "{'pre_tokenizer':{'add_prefix_space':false}}",
     .message = "add_prefix_space", .base = "mistral"},
    {"late-metaspace",
     "{'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'Digits'},"
     "{'type':'Metaspace'}]}}",
     .message = "only as the first", .base = "mistral"},
    {"other-split", "{'pre_tokenizer':{'behavior':'Removed'}}", .message = "Removed",
     .base = "gemma"},
    {"inverted-split", "{'pre_tokenizer':{'invert':true}}", .message = "invert", .base = "gemma"},
    {"other-replace", "{'normalizer':{'content':''}}", .message = "Replace", .base = "gemma"},
    {"other-prepend", "{'normalizer':{'normalizers':[{'type':'Prepend','prepend':'x'}]}}",
     .message = "Prepend", .base = "llama2"},
    {"precompiled", "{'normalizer':{'normalizers':[{'type':'Precompiled'}]}}",
     .message = "Precompiled", .base = "llama2"},
    {"byte-level-decoder", "{'decoder':{'type':'ByteLevel'}}", .message = "ByteLevel",
     .base = "llama2"},
    {"strip-of-each-token", "{'decoder':{'decoders':[{'type':'Strip','content':' ','start':1}]}}",
     .message = "Strip", .base = "llama2"},
    {"same-once-normalized",
     "{'added_tokens':[{'id':1,'content':'a b','normalized':true},"
     "{'id':2,'content':'a\u2581b','normalized':true}]}",
     .message = "same once normalized", .base = "gemma"},
    {"special-byte", "{'added_tokens':[{'id':4,'content':'<0x00>','special':true}]}",
     .message = "byte token <0x00>", .base = "gemma"},
    {"unk-ends-the-turn", "{'model':{'unk_token':'<|im_end|>'}}", .message = "could forge",
     .base = "gemma", .missing = "<0xE2>"},
    {"unk-is-absent", "{'model':{'unk_token':'[UNK]'}}", .message = "[UNK] is not in",
     .base = "gemma", .missing = "<0xE2>"},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    g_autoptr(json_t) description = fixture_json(refusal->base ? refusal->base : "qwen");
    json_t *vocab = json_object_get(json_object_get(description, "model"), "vocab");
    if (refusal->missing)
        g_assert_cmpint(json_object_del(vocab, refusal->missing), ==, 0);
    g_autoptr(json_t) edit = hp_test_json(refusal->edit);
    json_object_update_recursive(description, edit);
    g_autoptr(GError) error = NULL;
    g_assert_null(tokenizer_from(description, &error));
    hp_test_assert_says(error, "tokenizer.json: ");
    hp_test_assert_says(error, refusal->message);
}

/* Adds a test for each of the fixtures in `names`, which has spaces between them. */
static void add_for_each(const char *test, const char *names, GTestDataFunc check)
{
    g_auto(GStrv) list = g_strsplit(names, " ", -1);
    for (char **name = list; *name; name++) {
        g_autofree char *path = g_strdup_printf("/tokenizer/%s/%s", test, *name);
        g_test_add_data_func(path, g_intern_string(*name), check);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_for_each("mixed-strings", "digits qwen llama", test_mixed_strings);
    add_for_each("mixed-strings", "qwen3_5 llama2 mistral gemma added", test_some_mixed_strings);
    g_test_add_func("/tokenizer/mixed-strings/smollm2", test_real_mixed_strings);
    add_for_each("each-character", "digits qwen qwen3_5 added", test_each_character);
    g_test_add_func("/tokenizer/both-merge-forms-agree", test_merges_as_strings);
    g_test_add_func("/tokenizer/plain-text-makes-no-special-token",
                    test_plain_text_makes_no_special_token);
    add_for_each("random-bytes-round-trip", "llama llama2 gemma", test_random_bytes_round_trip);
    add_for_each("spaces-round-trip", "llama2 mistral gemma", test_spaces_round_trip);
    g_test_add_func("/tokenizer/added-token-that-is-also-a-byte",
                    test_added_token_that_is_also_a_byte);
    add_for_each("long-runs", "qwen gemma", test_long_runs);
    g_test_add_func("/tokenizer/long-run-of-stripping-tokens", test_long_run_of_stripping_tokens);
    g_test_add_func("/tokenizer/half-a-character", test_half_a_character);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        g_autofree char *path = g_strconcat("/tokenizer/ordinary-or-control/", kinds[i].name, NULL);
        g_test_add_data_func(path, &kinds[i], test_kind);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/tokenizer/refuses/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
