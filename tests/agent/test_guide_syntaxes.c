/* The guide in each syntax of calls, with no model but a tokenizer. JSON here has ' for ". */
#include "agent/guide.h"
#include "chat/call_check.h"
#include "chat/syntax/table.h"
#include "support/files.h"
#include "support/random_calls.h"
#include "support/support.h"

#include <string.h>

static uint64_t count_seeds(void)
{
    return g_test_thorough() ? 200 : 12;
}

/* A model of which only the tokens are there. */
typedef struct {
    HpModel model;
    HpToken stop_ids[2];
    HpSortedVocab *vocab;
} Speaker;

static void add_control_token(json_t *spec, const char *text)
{
    json_t *added = json_object_get(spec, "added_tokens");
    json_int_t id =
        (json_int_t)json_object_size(json_object_get(json_object_get(spec, "model"), "vocab"));
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        if (g_strcmp0(hp_json_get_string(token, "content"), text) == 0)
            return;
        id = MAX(id, json_integer_value(json_object_get(token, "id")) + 1);
    }
    if (text)
        json_array_append_new(
            added, json_pack("{s:I, s:s, s:b}", "id", id, "content", text, "special", true));
}

/* Without `has_markers`, the syntax's markers are plain text. */
static Speaker *speaker_new(const HpCallSyntax *syntax, bool has_markers)
{
    g_autofree char *source = hp_test_source_path("tests/fixtures/llama/tokenizer.json");
    g_autofree char *folder = hp_test_scratch_dir(),
                    *path = g_build_filename(folder, "t.json", NULL);
    g_autoptr(json_t) spec = hp_json_load(source, 0, NULL);
    const char *end = has_markers ? hp_call_syntax_end(syntax) : NULL;
    add_control_token(spec, "<|im_end|>");
    add_control_token(spec, end);
    add_control_token(spec, has_markers ? syntax->layout->preamble : NULL);
    for (size_t i = 0; i < HP_MAX_MARKERS && has_markers; i++)
        add_control_token(spec, syntax->layout->markers[i]);
    g_assert_cmpint(json_dump_file(spec, path, 0), ==, 0);
    HpTokenizer *tokenizer = hp_tokenizer_load(path, NULL);
    Speaker *speaker = g_new0(Speaker, 1);
    speaker->stop_ids[0] = hp_tokenizer_added_id(tokenizer, "<|im_end|>");
    speaker->stop_ids[1] = hp_tokenizer_added_id(tokenizer, end ? end : "<|im_end|>");
    speaker->model = (HpModel){.tokenizer = tokenizer,
                               .n_tokens = hp_tokenizer_size(tokenizer),
                               .stop_ids = speaker->stop_ids,
                               .n_stop_ids = 2};
    speaker->vocab = hp_sorted_vocab_new(&speaker->model, syntax);
    return speaker;
}

static void speaker_free(Speaker *speaker)
{
    hp_sorted_vocab_free(speaker->vocab);
    hp_tokenizer_free(speaker->model.tokenizer);
    g_free(speaker);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Speaker, speaker_free)

/* Takes the guide. Whether it lets the text be written, and then the token `end`. */
static bool admits_take(const Speaker *speaker, HpGuide *guide, const char *text, HpToken end)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode_trusted(speaker->model.tokenizer, text, ids);
    g_array_append_val(ids, end);
    bool admits = true;
    for (guint i = 0; i < ids->len && admits; i++) {
        HpToken id = g_array_index(ids, HpToken, i);
        size_t n = 0, at = 0;
        const HpToken *allowed = guide->allow(guide, &n);
        while (at < n && allowed[at] != id)
            at++;
        admits = (n == 0 || at < n) && guide->take(guide, id);
    }
    hp_call_guide_free(guide);
    return admits;
}

/* Where any token may come, it often tries to end the turn, or writes a piece of markup. */
static HpToken draw_freely(const Speaker *speaker, HpRandom *random)
{
    static const char *const pieces[] = {"\n", "<", "</", "'", "\"", "\\", ",", ")", ">", "1", " "};
    size_t kind = hp_random_below(random, 4);
    if (kind < 2)
        return kind ? speaker->stop_ids[0]
                    : (HpToken)hp_random_below(random, speaker->model.n_tokens);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode(speaker->model.tokenizer,
                        pieces[hp_random_below(random, G_N_ELEMENTS(pieces))], ids);
    return g_array_index(ids, HpToken, 0);
}

/* Takes the guide. A random reply, which must end with the token `end`; NULL if it grows too long.
 */
static char *walk_take(const Speaker *speaker, HpGuide *guide, uint64_t seed, HpToken end)
{
    HpRandom random = hp_random_seed(seed);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    char *text = NULL;
    /* A bare string takes many tokens to close, so a wish to end the turn lasts for a while. */
    bool wants_end = false;
    while (!text && ids->len < 400) {
        size_t n = 0;
        const HpToken *allowed = guide->allow(guide, &n);
        HpToken id = n           ? allowed[hp_random_below(&random, n)]
                     : wants_end ? speaker->stop_ids[0]
                                 : draw_freely(speaker, &random);
        if (n == 0)
            wants_end = id == speaker->stop_ids[0] && hp_random_below(&random, 6) > 0;
        bool is_taken = guide->take(guide, id);
        g_assert_true(is_taken || n == 0);
        if (is_taken && hp_model_stops_at(&speaker->model, id)) {
            g_assert_cmpint(id, ==, end);
            text = hp_tokenizer_decode(speaker->model.tokenizer, (HpToken *)ids->data, ids->len);
        } else if (is_taken) {
            g_array_append_val(ids, id);
        }
    }
    hp_call_guide_free(guide);
    return text;
}

#define TOOL(name, schema) "{'function': {'name': '" name "', 'parameters': " schema "}}"
#define CLOSED(properties, required)                                                               \
    "{'additionalProperties': false, 'required': [" required "], 'properties': {" properties "}}"
#define TEXTS                                                                                      \
    CLOSED(                                                                                        \
        "'s': {'type': 'string'}, 'short': {'type': 'string', 'minLength': 2, 'maxLength': 4}, "   \
        "'e': {'anyOf': [{'type': 'string', 'maxLength': 1}, {'type': 'integer', 'minimum': 10, "  \
        "'maximum': 99}]}",                                                                        \
        "'s'")
#define NESTED                                                                                     \
    CLOSED("'list': {'type': 'array', 'maxItems': 2, 'items': {'type': ['string', 'null']}}, "     \
           "'o': " CLOSED(                                                                         \
               "'x': {'type': 'number', 'minimum': 0, 'maximum': 1}, 'y': {'type': 'boolean'}",    \
               "'x'") ", 'a:>=': {}",                                                              \
           "'o'")
#define OPEN "{'properties': {'ab': {'const': 1}}, 'additionalProperties': {'type': 'boolean'}}"
#define LISTED                                                                                     \
    CLOSED("'z': {'enum': ['', 'x', 'xy', 1, 12, null]}, 'B': {'type': 'boolean'}, 'a': "          \
           "{'const': {'k': [true, 'v'], 'j': null}}",                                             \
           "'z'")

static void test_walks_fit_the_schemas(gconstpointer syntax)
{
    g_autoptr(json_t) tools = hp_test_json("[" TOOL("t", TEXTS) ", " TOOL("n", NESTED) ", " TOOL(
        "o", OPEN) ", " TOOL("l", LISTED) "]");
    g_autoptr(json_t) called = json_object();
    for (int has_markers = 0; has_markers < 2; has_markers++) {
        g_autoptr(Speaker) speaker = speaker_new(syntax, has_markers);
        HpGuide *fresh = hp_call_guide_new(speaker->vocab, tools, true);
        for (uint64_t seed = 0; seed < count_seeds(); seed++) {
            g_autofree char *text = walk_take(speaker, hp_call_guide_dup(fresh),
                                              2 * seed + has_markers, speaker->stop_ids[1]);
            if (!text)
                continue;
            g_autoptr(json_t) message = hp_call_syntax_parse(syntax, text, tools);
            const json_t *calls = json_object_get(message, "tool_calls");
            g_assert_cmpstr(hp_json_get_string(message, "content"), ==, "");
            g_assert_nonnull(calls);
            for (size_t i = 0; i < json_array_size(calls); i++) {
                const json_t *call = json_array_get(calls, i);
                g_autofree char *why = NULL;
                if (hp_call_check(call, tools, &why) != HP_CALL_FITS)
                    g_error("%s: %s", why, text);
                json_object_set_new(called,
                                    hp_json_get_string(json_object_get(call, "function"), "name"),
                                    json_true());
            }
        }
        hp_call_guide_free(fresh);
    }
    g_assert_cmpuint(json_object_size(called), ==, json_array_size(tools));
}

/* Free numbers, escapes and ids have several spellings, so this schema has none of them. */
static void test_walks_are_spelt_as_templates_do(gconstpointer data)
{
    HpCallSyntax syntax = *(const HpCallSyntax *)data;
    syntax.before_id = syntax.after_id = NULL;
    g_autoptr(json_t) tools =
        hp_test_json("[" TOOL("l", LISTED) ", " TOOL("list", CLOSED("", "")) "]");
    g_autoptr(Speaker) speaker = speaker_new(&syntax, true);
    size_t n_ended = 0, n_parallel = 0;
    for (uint64_t seed = 0; seed < count_seeds(); seed++) {
        g_autofree char *text = walk_take(speaker, hp_call_guide_new(speaker->vocab, tools, true),
                                          seed, speaker->stop_ids[1]);
        if (!text)
            continue;
        g_autoptr(json_t) message = hp_call_syntax_parse(&syntax, text, tools);
        const json_t *calls = json_object_get(message, "tool_calls");
        g_autofree char *again = hp_call_syntax_text_dup(&syntax, calls);
        g_assert_cmpstr(text, ==, again);
        n_ended++;
        n_parallel += json_array_size(calls) > 1;
    }
    g_assert_cmpuint(n_ended, >=, count_seeds() / 3);
    g_assert_cmpint(n_parallel > 0, ==, syntax.layout->family != HP_CALLS_BARE_JSON);
}

/* In a list or an object, repr puts a string with an apostrophe between double quotes, which the
 * guide doesn't offer. Nor does it offer \u and \x there. */
static bool uses_repr(const HpCallSyntax *syntax)
{
    return syntax->arguments->member->item->string->escaping == HP_ESCAPE_REPR;
}

static void test_written_calls_are_admitted(gconstpointer data)
{
    const HpCallSyntax *syntax = data;
    g_autoptr(Speaker) speaker = speaker_new(syntax, true);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)hp_test_get_unspellable(syntax->name));
    /* The guide lets no string hold a control token but the syntax's own. */
    g_strv_builder_add_many(builder, "tool_call>", uses_repr(syntax) ? "'" : NULL, NULL);
    g_auto(GStrv) banned = g_strv_builder_end(builder);
    bool is_bare = syntax->layout->family == HP_CALLS_BARE_JSON;
    for (uint64_t seed = 0; seed < count_seeds(); seed++) {
        HpRandom random = hp_random_seed(seed);
        g_autoptr(json_t) tools = json_array();
        g_autoptr(json_t) calls = hp_test_random_calls_new(&random, is_bare ? 1 : 1 + seed % 3,
                                                           (const char *const *)banned, tools);
        g_autofree char *text = hp_call_syntax_text_dup(syntax, calls);
        if (!admits_take(speaker, hp_call_guide_new(speaker->vocab, tools, seed % 2), text,
                         speaker->stop_ids[1]))
            g_error("seed %d: %s", (int)seed, text);
    }
}

/* All that is left to the model is the token at a real choice, and the one that may run into it. */
static void test_fixed_text_is_forced(gconstpointer data)
{
    HpCallSyntax syntax = *(const HpCallSyntax *)data;
    syntax.before_id = syntax.after_id = NULL;
    g_autoptr(json_t) tools = hp_test_json(
        "[" TOOL("open_the_door", CLOSED("'which_of_them': {'const': 'the one in the kitchen'}",
                                         "'which_of_them'")) "]");
    g_autoptr(json_t) calls = hp_test_json("[{'function': {'name': 'open_the_door', 'arguments': "
                                           "{'which_of_them': 'the one in the kitchen'}}}]");
    g_autofree char *text = hp_call_syntax_text_dup(&syntax, calls);
    g_autoptr(Speaker) speaker = speaker_new(&syntax, true);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode_trusted(speaker->model.tokenizer, text, ids);
    HpGuide *guide = hp_call_guide_new(speaker->vocab, tools, true);
    size_t n_choices = 0;
    for (guint i = 0; i < ids->len; i++) {
        size_t n_allowed = 0;
        HpToken id = g_array_index(ids, HpToken, i);
        const HpToken *allowed = guide->allow(guide, &n_allowed);
        g_assert_true(n_allowed > 1 || allowed[0] == id);
        g_assert_true(guide->take(guide, id));
        n_choices += n_allowed > 1;
    }
    hp_call_guide_free(guide);
    g_assert_cmpuint(n_choices, <=, 2);
}

static void test_content_is_free_until_a_call(gconstpointer data)
{
    const HpCallSyntax *syntax = data;
    const HpCallLayout *layout = syntax->layout;
    g_autoptr(json_t) tools = hp_test_json("[" TOOL("f", "{}") "]");
    for (int has_markers = 0; has_markers < 2; has_markers++) {
        g_autoptr(Speaker) speaker = speaker_new(syntax, has_markers);
        HpToken end = speaker->stop_ids[0];
        const char *before = !layout->preamble ? "a <[" : has_markers ? layout->preamble : "\n";
        g_autofree char *opened = g_strconcat(before, layout->open, NULL);
        g_autofree char *late = g_strconcat("a", layout->open, NULL);
        g_assert_true(
            admits_take(speaker, hp_call_guide_new(speaker->vocab, tools, false), "a <[{", end));
        g_assert_false(
            admits_take(speaker, hp_call_guide_new(speaker->vocab, tools, true), "", end));
        g_assert_false(
            admits_take(speaker, hp_call_guide_new(speaker->vocab, tools, false), opened, end));
        g_assert_cmpint(
            admits_take(speaker, hp_call_guide_new(speaker->vocab, tools, false), late, end), ==,
            layout->family == HP_CALLS_BARE_JSON);
    }
}

/* A mask of nearly the whole vocabulary would be slow to make and large to store. */
static void test_bare_string_starts_unmasked(void)
{
    g_autoptr(Speaker) speaker = speaker_new(hp_call_syntax_at(1), true);
    g_autoptr(json_t) tools = hp_test_json("[" TOOL("t", TEXTS) "]");
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode_trusted(speaker->model.tokenizer,
                                "<tool_call>\n<function=t>\n<parameter=s>\n", ids);
    HpGuide *guide = hp_call_guide_new(speaker->vocab, tools, true);
    size_t n_allowed = 0;
    for (guint i = 0; i < ids->len; i++) {
        guide->allow(guide, &n_allowed);
        g_assert_cmpuint(n_allowed, >, 0);
        g_assert_true(guide->take(guide, g_array_index(ids, HpToken, i)));
    }
    guide->allow(guide, &n_allowed);
    g_assert_cmpuint(n_allowed, ==, 0);
    hp_call_guide_free(guide);
}

static void test_json_replies(void)
{
    static const struct {
        const char *schema, *good, *bad;
    } rows[] = {
        {NULL, "{\"a\": [1]}", "[1]"},
        {TEXTS, "{\"s\": \"x\"}", "{\"s\": \"x\"} "},
        {"{'type': 'integer', 'minimum': 10, 'maximum': 200}", "12", "1"},
        {"{'enum': [1, 12, 'x']}", "1", ""},
        {"{'type': 'array', 'maxItems': 2, 'items': {'type': 'string'}}", "[\"a\"]", "[\"a\""},
    };
    g_autoptr(Speaker) speaker = speaker_new(hp_call_syntax_at(0), true);
    HpToken end = speaker->stop_ids[0];
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(json_t) schema = rows[i].schema ? hp_test_json(rows[i].schema) : NULL;
        HpGuide *fresh = hp_json_guide_new(speaker->vocab, schema);
        g_assert_true(admits_take(speaker, hp_call_guide_dup(fresh), rows[i].good, end));
        g_assert_false(admits_take(speaker, hp_call_guide_dup(fresh), rows[i].bad, end));
        size_t n_ended = 0;
        for (uint64_t seed = 0; seed < count_seeds(); seed++) {
            g_autofree char *text = walk_take(speaker, hp_call_guide_dup(fresh), seed, end);
            g_autoptr(json_t) value = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
            g_assert_true(!text || (value && !hp_schema_violation_dup(value, schema)));
            n_ended += text != NULL;
        }
        g_assert_cmpuint(n_ended, >, 0);
        hp_call_guide_free(fresh);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        GTestDataFunc run;
    } tests[] = {{"walks-fit", test_walks_fit_the_schemas},
                 {"walks-are-spelt", test_walks_are_spelt_as_templates_do},
                 {"written-calls", test_written_calls_are_admitted},
                 {"fixed-text", test_fixed_text_is_forced},
                 {"content", test_content_is_free_until_a_call}};
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++) {
        for (size_t j = 0; hp_call_syntax_at(j); j++) {
            g_autofree char *path =
                g_strconcat("/guide/", tests[i].name, "/", hp_call_syntax_at(j)->name, NULL);
            g_test_add_data_func(path, hp_call_syntax_at(j), tests[i].run);
        }
    }
    g_test_add_func("/guide/bare-string-starts-unmasked", test_bare_string_starts_unmasked);
    g_test_add_func("/guide/json-replies", test_json_replies);
    return g_test_run();
}
