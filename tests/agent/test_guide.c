/* Decoding that is held to tools. JSON here has ' for ". */
#include "agent/rig.h"
#include "agent/schema.h"
#include "agent/tool_schemas.h"
#include "chat/calls.h"
#include "support/files.h"

#define ONE(schema) "{'properties': {'a': " schema "}}"
#define TWO "{'properties': {'a': {}, 'ab': {}}, 'required': ['ab']}"
#define TREE                                                                                       \
    "{'properties': {'a': {'$ref': '#/$defs/t'}}, '$defs': {'t': {'type': 'array', 'items': "      \
    "{'$ref': '#/$defs/t'}}}}"
#define PET(kind, type) "{'properties': {'kind': {'const': '" kind "'}, 'n': {'type': '" type "'}}}"
#define UNION ONE("{'oneOf': [" PET("cat", "integer") ", " PET("cow", "string") "]}")
#define OPEN "{'properties': {'ab': {'type': 'integer'}}, 'additionalProperties': {'type': 'null'}}"
#define RANGE ONE("{'type': 'integer', 'minimum': 20, 'exclusiveMaximum': 105}")
#define UNIT ONE("{'type': 'number', 'exclusiveMinimum': 0, 'maximum': 1}")
#define WORD ONE("{'type': 'string', 'minLength': 2, 'maxLength': 3}")

/* A text that doesn't fit has a ^ before the first byte to be refused. */
static const struct Case {
    const char *name, *schema, *text;
} cases[] = {
    {"any-order", TWO, "{'ab': 1, 'a': {'x': [null, 'y', -0.5]}}"},
    {"optional", TWO, "{'ab': true}"},
    {"required", TWO, "{'a': 1^}"},
    {"twice", TWO, "{'ab': 1, 'a^b': 1}"},
    {"none-left", TWO, "{'ab': 1, 'a': 1^, "},
    {"unknown-key", TWO, "{'^c': 1}"},
    {"no-properties", "{'properties': {}}", "{^'a': 1}"},
    {"open", "{'type': 'object'}", "{'x': 1, 'y': {}}"},
    {"map", "{'additionalProperties': {'type': 'null'}}", "{'x': null, 'y': ^1}"},
    {"integer", ONE("{'type': 'integer'}"), "{'a': -12^.5}"},
    {"huge-integer", ONE("{'type': 'integer'}"), "{'a': 999999999999999999^9}"},
    {"leading-zero", ONE("{'type': 'number'}"), "{'a': 0^1}"},
    {"exponent", ONE("{'type': 'number'}"), "{'a': 1.5e-07}"},
    {"bare-point", ONE("{'type': 'number'}"), "{'a': 1.^}"},
    {"escapes", ONE("{'type': 'string'}"), "{'a': 'é\\'\\\\\\u00e9x'}"},
    {"bad-escape", ONE("{'type': 'string'}"), "{'a': '\\u00^g'}"},
    {"escaped-nul", ONE("{'type': 'string'}"), "{'a': '\\u000^0'}"},
    {"escaped-pair", ONE("{'type': 'string'}"), "{'a': '\\ud83d\\uDE00\\ud7ff'}"},
    {"first-half-alone", ONE("{'type': 'string'}"), "{'a': '\\ud83d^'}"},
    {"first-half-twice", ONE("{'type': 'string'}"), "{'a': '\\ud83d\\ud^83d'}"},
    {"second-half-alone", ONE("{'type': 'string'}"), "{'a': '\\ud^e00'}"},
    {"raw-newline", ONE("{'type': 'string'}"), "{'a': 'x^\n'}"},
    {"enum-short", ONE("{'enum': [12, 1, 'x']}"), "{'a': 1}"},
    {"enum-long", ONE("{'enum': [1, 12, 'x']}"), "{'a': 12}"},
    {"enum-other", ONE("{'enum': [1, 12, 'x']}"), "{'a': 'x^y'}"},
    {"nullable", ONE("{'type': 'array', 'items': {'type': ['string', 'null']}}"),
     "{'a': [null, 'x', ^1]}"},
    {"any-of", ONE("{'anyOf': [{'const': 'x'}, {'type': 'boolean'}]}"), "{'a': ^null}"},
    {"two-objects", ONE("{'anyOf': [" ONE("{}") ", {'properties': {'b': {}}}]}"),
     "{'a': {'a': 1}}"},
    {"recursion", TREE, "{'a': [[], [[], ^1]]}"},
    {"endless-reference", ONE("{'$ref': '#/properties/a'}"), "{^'a': 1}"},
    {"all-of",
     "{'properties': {'a': {'allOf': [{'$ref': '#/d/x~1y'}]}}, 'd': {'x/y': {'enum': ['x']}}}",
     "{'a': '^y'}"},
    {"all-of-at-the-root",
     "{'allOf': [" ONE("{}") ", {'properties': {'b': {}}, 'required': ['b']}]}", "{'a': 1^}"},
    {"all-of-narrows", ONE("{'allOf': [{'enum': [1, 2]}, {'enum': [2, 3]}]}"), "{'a': ^1}"},
    {"beside-a-reference",
     "{'properties': {'a': {'$ref': '#/d', 'maximum': 5}}, 'd': {'type': 'integer'}}", "{'a': ^6}"},
    {"beside-any-of",
     "{'properties': {'a': {}, 'b': {}}, 'anyOf': [{'required': ['a']}, {'required': ['b']}]}",
     "{^}"},
    {"union-first", UNION, "{'a': {'n': 1, 'kind': 'cat'}}"},
    {"union-second", UNION, "{'a': {'n': 'x', 'kind': 'cow'}}"},
    {"union-mixed", UNION, "{'a': {'n': 1, 'kind': 'c^ow'}}"},
    {"any-of-constants", ONE("{'anyOf': [{'const': 'x'}, {'const': 'y'}]}"), "{'a': '^z'}"},
    {"enum-and-type", ONE("{'type': 'string', 'enum': ['x', null]}"), "{'a': ^null}"},
    {"capitals", ONE("{'type': 'INTEGER', 'nullable': true}"), "{'a': ^'1'}"},
    {"forbidden", "{'properties': {'a': false, 'b': {}}}", "{'^a': 1}"},
    {"closed", "{'additionalProperties': false}", "{^'a': 1}"},
    {"required-alone", "{'required': ['a']}", "{'b': 1^}"},
    {"others", OPEN, "{'abc': null, 'ab': 1, 'a': null, 'z': null}"},
    {"others-keep-the-declared", OPEN, "{'ab': ^null}"},
    {"others-are-no-repeat", OPEN, "{'ab': 1, 'ab^': null}"},
    {"others-are-no-disguise", OPEN, "{'a^\\u0062': null}"},
    {"integer-within", RANGE, "{'a': 104}"},
    {"integer-above", RANGE, "{'a': 10^5}"},
    {"integer-below", RANGE, "{'a': 1^}"},
    {"integer-negative", RANGE, "{'a': ^-20}"},
    {"real-within", UNIT, "{'a': 0.001}"},
    {"real-at-the-top", UNIT, "{'a': 1.0}"},
    {"real-above", UNIT, "{'a': 1.0^1}"},
    {"real-excluded", UNIT, "{'a': 0.0^}"},
    {"real-exponent", UNIT, "{'a': 1^e+9}"},
    {"length-within", WORD, "{'a': 'é\\ud83d\\ude00\\n'}"},
    {"too-short", WORD, "{'a': 'é^'}"},
    {"too-long", WORD, "{'a': 'abc^d'}"},
    {"too-few", ONE("{'type': 'array', 'minItems': 2}"), "{'a': [1^]}"},
    {"too-many", ONE("{'type': 'array', 'maxItems': 2}"), "{'a': [1, 2^, 3]}"},
    {"tuple", ONE("{'prefixItems': [{'const': 1}, {'const': 'x'}], 'items': false}"),
     "{'a': [1, 'x'^, 1]}"},
    {"older-tuple", ONE("{'items': [{'const': 1}, {'const': 'x'}]}"), "{'a': [1, ^1]}"},
};

static void assert_reads(const json_t *schema, const char *quoted)
{
    g_autoptr(GPtrArray) shapes = hp_shapes_new();
    HpSchemaReader reader = hp_reader_start(hp_shape_add_object(shapes, schema));
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    const char *at = text;
    for (; *at && *at != '^'; at++)
        g_assert_true(hp_reader_take(&reader, *at));
    g_assert_true(*at ? !hp_reader_take(&reader, at[1]) : reader.depth == 0);
}

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autoptr(json_t) schema = hp_test_json(c->schema);
    assert_reads(schema, c->text);
    g_autoptr(json_t) unenforced = hp_schema_unenforced_new(schema);
    g_assert_cmpuint(json_object_size(unenforced), ==, 0);
}

static void test_many_properties(void)
{
    g_autoptr(json_t) schema = hp_test_json("{'properties': {}, 'required': ['p3', 'p199']}");
    for (int i = 0; i < 200; i++) {
        g_autofree char *name = g_strdup_printf("p%d", i);
        json_object_set_new(json_object_get(schema, "properties"), name,
                            hp_test_json("{'enum': ['x']}"));
    }
    assert_reads(schema, "{'p3': 'x', 'p70': 'x', 'p199': 'x'}");
    assert_reads(schema, "{'p3': 'x', 'p70': '^y'}");
    assert_reads(schema, "{'p3': 'x', 'p70': 'x'^}");
    assert_reads(schema, "{'p3': 'x', 'p70': 'x', 'p7^0'");
}

static void test_unenforced_keywords_are_listed(void)
{
    g_autoptr(json_t) tools = hp_test_json(
        "[{'function': {'name': 'f', 'parameters': {'properties': {'pattern': {'uniqueItems': "
        "false, "
        "'x-note': 1}, 'a': {'items': {'format': 'date'}}}}}},"
        " {'function': {'name': 'g', 'input_schema': {'properties': {'a': {'format': 'uri'}, "
        "'b': {'$ref': 'other.json'}, 'c': {'oneOf': [{'minimum': 1}, {'maximum': 5}]}}}}}]");
    g_autoptr(json_t) found = json_object();
    g_assert_null(hp_unenforced_text_dup(found));
    hp_tools_find_unenforced(tools, found);
    g_autofree char *text = hp_unenforced_text_dup(found);
    g_assert_cmpstr(text, ==, "format (f, g); $ref (g); oneOf (g)");
}

/* Multiplied out, it would have 2^30 alternatives. */
static void test_explosive_schema_is_given_up(void)
{
    json_t *all = json_array();
    for (int i = 0; i < 30; i++)
        json_array_append_new(all, hp_test_json("{'anyOf': [{'const': 1}, {'const': 1}]}"));
    g_autoptr(json_t) schema = json_pack("{s:{s:{s:o}}}", "properties", "a", "allOf", all);
    g_autoptr(json_t) unenforced = hp_schema_unenforced_new(schema);
    g_assert_nonnull(json_object_get(unenforced, "anyOf"));
    assert_reads(schema, "{'a': 1}");
}

static void assert_call_fits(json_t *call)
{
    const char *name = NULL, *size = NULL, *note = NULL;
    json_t *arguments = NULL;
    json_int_t count = 0;
    g_assert_cmpint(
        json_unpack(call, "{s:{s:s, s:o}}", "function", "name", &name, "arguments", &arguments), ==,
        0);
    if (g_str_equal(name, "wait")) {
        g_assert_cmpuint(json_object_size(arguments), ==, 0);
        return;
    }
    g_assert_cmpstr(name, ==, "order");
    g_assert_cmpint(
        json_unpack(arguments, "{s:s, s:s, s?I !}", "size", &size, "note", &note, "count", &count),
        ==, 0);
    g_assert_true(g_str_equal(size, "small") || g_str_equal(size, "large"));
}

/* A random model tries every way out, and also ends its strings with tokens that break them. */
static void test_random_model_makes_valid_calls(gconstpointer options)
{
    g_autoptr(Rig) rig = rig_new(*(const RigOptions *)options);
    g_autoptr(HpSortedVocab) vocab = hp_sorted_vocab_new(rig->model, hp_call_syntax_at(0));
    g_autoptr(json_t) tools =
        hp_test_json("[{'function': {'name': 'wait', 'parameters': {'properties': {}}}},"
                     " {'function': {'name': 'order', 'parameters': {'required': ['size', 'note'], "
                     "'properties': {"
                     "'size': {'enum': ['small', 'large']}, 'note': {'type': 'string'}, 'count': "
                     "{'type': 'integer'}}}}}]");
    g_autoptr(GArray) prompt = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode_trusted(rig->model->tokenizer, "<|im_start|>assistant\n", prompt);
    size_t n_with_text = 0, n_parallel = 0;
    /* Few random replies end after a second call, so it goes on until one has. */
    for (uint64_t seed = 0; seed < 30 || (seed < 3000 && !(n_with_text && n_parallel)); seed++) {
        g_autoptr(HpReply) reply = hp_reply_new();
        HpGeneration generation = {(const HpToken *)prompt->data,
                                   prompt->len,
                                   480,
                                   hp_random_seed(seed),
                                   .guide = hp_call_guide_new(vocab, tools, true),
                                   .stop_ids = rig->model->stop_ids,
                                   .n_stop_ids = rig->model->n_stop_ids,
                                   .reply = reply,
                                   .temperature = 1};
        hp_engine_generate(rig->engine, &generation, 1);
        hp_call_guide_free(generation.guide);
        g_autofree float *scored = rig_score(rig, prompt, reply);
        g_assert_cmpmem(scored, reply->ids->len * sizeof(float), reply->logp->data,
                        reply->ids->len * sizeof(float));
        if (generation.stop != HP_STOP_END)
            continue;
        g_autofree char *text = rig_decode(rig, g_array_set_size(reply->ids, reply->ids->len - 1));
        g_autoptr(json_t) message = hp_reply_parse(text);
        g_assert_cmpstr(hp_message_get_content(message), ==, "");
        const json_t *calls = json_object_get(message, "tool_calls");
        g_assert_cmpuint(json_array_size(calls), >, 0);
        for (size_t i = 0; i < json_array_size(calls); i++)
            assert_call_fits(json_array_get(calls, i));
        n_with_text += strstr(text, "\"note\"") != NULL;
        n_parallel += json_array_size(calls) > 1;
    }
    g_assert_cmpuint(n_with_text, >, 0);
    g_assert_cmpuint(n_parallel, >, 0);
}

static void test_content_is_free_until_a_tag(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){0});
    g_autoptr(HpSortedVocab) vocab = hp_sorted_vocab_new(rig->model, hp_call_syntax_at(0));
    g_autoptr(json_t) tools = hp_test_json("[{'function': {'name': 'wait'}}]");
    HpGuide *guide = hp_call_guide_new(vocab, tools, false);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode(rig->model->tokenizer, "a <tool <" HP_CALL_OPEN, ids);
    size_t n_allowed = 0;
    for (size_t i = 0; i < ids->len; i++) {
        guide->allow(guide, &n_allowed);
        g_assert_cmpuint(n_allowed, ==, 0);
        g_assert_true(guide->take(guide, g_array_index(ids, HpToken, i)));
    }
    const HpToken *allowed = guide->allow(guide, &n_allowed);
    g_autofree char *next = hp_tokenizer_decode(rig->model->tokenizer, allowed, n_allowed);
    g_assert_cmpstr(next, ==, "\n");
    hp_call_guide_free(guide);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/guide/schema/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/guide/schema/many-properties", test_many_properties);
    g_test_add_func("/guide/schema/unenforced", test_unenforced_keywords_are_listed);
    g_test_add_func("/guide/schema/explosive", test_explosive_schema_is_given_up);
    static const RigOptions llama = {0}, qwen3 = {.model = "qwen3"},
                            llama2 = {.tokenizer = "llama2.json"};
    g_test_add_data_func("/guide/valid-calls/llama", &llama, test_random_model_makes_valid_calls);
    g_test_add_data_func("/guide/valid-calls/qwen3", &qwen3, test_random_model_makes_valid_calls);
    g_test_add_data_func("/guide/valid-calls/llama2", &llama2, test_random_model_makes_valid_calls);
    g_test_add_func("/guide/content-is-free-until-a-tag", test_content_is_free_until_a_tag);
    return g_test_run();
}
