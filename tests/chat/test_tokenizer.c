/* The tokenizer against the tokenizers library, and on files and text that it must survive. */
#include "base/random.h"
#include "fixture.h"
#include "support/files.h"
#include "support/support.h"

#include <string.h>

enum { BLOCK_STRINGS = 250, DIGEST_CHARS = 12 };

static HpTokenizer *load_edited(const json_t *description, GError **error)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "tokenizer.json", NULL);
    g_assert_true(hp_json_save(description, path, NULL));
    return hp_tokenizer_load(path, error);
}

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
    g_autoptr(HpTokenizer) tokenizer = load_edited(description, NULL);
    assert_mixed_strings(tokenizer, "qwen", 2);
}

static void test_plain_text_makes_no_added_token(void)
{
    /* "the" is also a word of the vocabulary, which merges and ignore_merges would reach. */
    g_autoptr(json_t) description = fixture_json("llama");
    json_t *added = json_object_get(description, "added_tokens");
    json_t *vocab = json_object_get(json_object_get(description, "model"), "vocab");
    json_array_append_new(
        added, json_pack("{sO ss}", "id", json_object_get(vocab, "the"), "content", "the"));
    g_autoptr(HpTokenizer) tokenizer = load_edited(description, NULL);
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

static void assert_round_trip(const HpTokenizer *tokenizer, const char *text)
{
    g_autoptr(GArray) ids = ids_new();
    hp_tokenizer_encode_trusted(tokenizer, text, ids);
    g_autofree char *back = hp_tokenizer_decode(tokenizer, (int32_t *)ids->data, ids->len);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_assert_true(strcmp(back, valid) == 0);
}

static void test_random_bytes_round_trip(void)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer("llama");
    HpRandom random = hp_random_seed(1);
    for (int trial = 0; trial < 500; trial++) {
        char text[40];
        for (size_t i = 0; i < sizeof text; i++)
            text[i] = (char)(i + 1 < sizeof text ? hp_random_below(&random, 256) : 0);
        assert_round_trip(tokenizer, text);
    }
}

/* With a quadratic step anywhere, these would outlast the test's time limit. */
static void test_long_runs(void)
{
    g_autoptr(HpTokenizer) tokenizer = fixture_tokenizer("qwen");
    static const char *const units[] = {" ", "a", "\n", "7", "é", "<"};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        while (text->len < 100000)
            g_string_append(text, units[i]);
        assert_round_trip(tokenizer, text->str);
    }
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
} refusals[] = {
    {"unigram", "{'model':{'type':'Unigram'}}", "model Unigram"},
    {"byte-fallback", "{'model':{'byte_fallback':true}}", "byte_fallback"},
    {"third-merge-form", "{'model':{'merges':[{'a':'b'}]}}", "merges[0] is neither"},
    {"unknown-merge", "{'model':{'merges':['qqq z']}}", "not in the vocabulary"},
    {"huge-id", "{'model':{'vocab':{'a':99999999999}}}", "token \"a\""},
    {"normalizer", "{'normalizer':{'type':'Lowercase'}}", "Lowercase"},
    {"metaspace", "{'pre_tokenizer':{'type':'Metaspace'}}", "Metaspace"},
    {"no-byte-level", "{'pre_tokenizer':{'type':'Digits'}}", "not ByteLevel"},
    {"bad-pattern",
     "{'pre_tokenizer':{'type':'Split','behavior':'Isolated','pattern':{'Regex':'('}}}",
     "parenthesis"},
    {"stripping-token", "{'added_tokens':[{'id':1,'content':'x','lstrip':true}]}", "lstrip"},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    g_autoptr(json_t) description = fixture_json("qwen");
    g_autoptr(json_t) edit = hp_test_json(refusal->edit);
    json_object_update_recursive(description, edit);
    g_autoptr(GError) error = NULL;
    g_assert_null(load_edited(description, &error));
    hp_test_assert_says(error, "tokenizer.json: ");
    hp_test_assert_says(error, refusal->message);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/tokenizer/mixed-strings/digits", "digits", test_mixed_strings);
    g_test_add_data_func("/tokenizer/mixed-strings/qwen", "qwen", test_mixed_strings);
    g_test_add_data_func("/tokenizer/mixed-strings/llama", "llama", test_mixed_strings);
    g_test_add_func("/tokenizer/mixed-strings/smollm2", test_real_mixed_strings);
    g_test_add_data_func("/tokenizer/each-character/digits", "digits", test_each_character);
    g_test_add_data_func("/tokenizer/each-character/qwen", "qwen", test_each_character);
    g_test_add_func("/tokenizer/both-merge-forms-agree", test_merges_as_strings);
    g_test_add_func("/tokenizer/plain-text-makes-no-added-token",
                    test_plain_text_makes_no_added_token);
    g_test_add_func("/tokenizer/random-bytes-round-trip", test_random_bytes_round_trip);
    g_test_add_func("/tokenizer/long-runs", test_long_runs);
    g_test_add_func("/tokenizer/half-a-character", test_half_a_character);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/tokenizer/refuses/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
