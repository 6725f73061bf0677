/* Tool calls in each model's syntax, and by a response template. JSON here has ' for ".
 *
 * With --serve, this is instead the program that tests/peers/test_calls.py questions. */
#include "chat/calls.h"
#include "chat/syntax/response_template.h"
#include "chat/syntax/syntax.h"
#include "support/files.h"
#include "support/random_calls.h"

#include <stdio.h>
#include <string.h>

static const HpCallSyntax *find_syntax(const char *name)
{
    size_t i = 0;
    while (!g_str_equal(hp_call_syntax_name(hp_call_syntax_at(i)), name))
        i++;
    return hp_call_syntax_at(i);
}

/* As in "content | f{"a": 1} g{}". */
static char *summary_dup(const json_t *message)
{
    GString *text = g_string_new(hp_json_get_string(message, "content"));
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        g_autofree char *arguments = hp_json_spaced_dup(json_object_get(function, "arguments"));
        g_string_append_printf(text, "%s%s%s", i ? " " : "|", hp_json_get_string(function, "name"),
                               g_strdelimit(arguments, "\"", '\''));
    }
    return g_string_free(text, FALSE);
}

#define TAGGED(parameters) "<tool_call>\n<function=f>\n" parameters "</function>\n</tool_call>"
#define PARAMETER(key, value) "<parameter=" key ">\n" value "\n</parameter>\n"
#define LFM(calls) "<|tool_call_start|>[" calls "]<|tool_call_end|>"
#define TOOLS                                                                                      \
    "[{'function': {'name': 'f', 'parameters': {'properties': {'s': {'type': 'STRING'}, 'i': "     \
    "{'type': 'integer'}, 'r': {'$ref': '#/d'}, 'e': {'anyOf': [{'type': 'string'}, {'type': "     \
    "'integer', 'maximum': 5}]}}, 'd': {'type': 'string', 'pattern': '^x'}}}}]"

/* With no summary, all of the text is content. */
static const struct Case {
    const char *name, *syntax, *text, *summary;
} cases[] = {
    {"tags-by-schema", "qwen3.5",
     "So.\n\n" TAGGED(PARAMETER("s", "12") PARAMETER("i", "12") PARAMETER("r", "true")),
     "So.|f{'s': '12', 'i': 12, 'r': 'true'}"},
    {"tags-by-bounds", "qwen3.5", TAGGED(PARAMETER("e", "5")) TAGGED(PARAMETER("e", "6")),
     "|f{'e': 5} f{'e': '6'}"},
    {"tags-untyped", "qwen3.5", TAGGED(PARAMETER("a", "None") PARAMETER("b", "1 b")),
     "|f{'a': null, 'b': '1 b'}"},
    {"tags-in-a-line", "qwen3.5",
     "<tool_call><function=f><parameter=s> x</parameter></function></tool_call>", "|f{'s': ' x'}"},
    {"tags-cut-off", "qwen3.5", "<tool_call>\n<function=f>\n<parameter=s>\nx", NULL},
    {"tags-are-not-hermes", "qwen3.5", "<tool_call>{\"name\": \"f\"}</tool_call>", NULL},
    {"llama-preamble", "llama3", "<|python_tag|>{\"name\":\"f\",\"parameters\":{\"a\":1}}\n",
     "|f{'a': 1}"},
    {"llama-other-json", "llama3", "{\"name\": \"Ann\", \"age\": 3}", NULL},
    {"llama-in-prose", "llama3", "Write {\"name\": \"f\", \"parameters\": {}}", NULL},
    {"mistral-id", "mistral", "Hi[TOOL_CALLS]f[CALL_ID]abc[ARGS]{}[TOOL_CALLS]g[ARGS]{} x",
     "Hi x|f{} g{}"},
    {"mistral-half-a-list", "mistral-nemo", "[TOOL_CALLS][{\"name\": \"f\", \"arguments\": {}}, 1]",
     NULL},
    {"gemma-content-last", "gemma4",
     "<|tool_call>call:f{a b:<|\"|>},<|\"|>, c:[None,{\"d\": 1}]}<tool_call|>Hi<|tool_response>",
     "Hi|f{'a b': '},', 'c': [null, {'d': 1}]}"},
    {"gemma-big-integer", "gemma4", "<|tool_call>call:f{a:123456789012345678901}<tool_call|>",
     "|f{'a': 123456789012345678901}"},
    {"gemma-quoted-in-a-broken-call", "gemma4",
     "<|tool_call>call:f{a:<|\"|><|tool_call>call:g{}<tool_call|>", NULL},
    {"gemma-nested", "gemma4", "<|tool_<|tool_call>call:f{}<tool_call|>call>call:g{}<tool_call|>",
     NULL},
    {"functiongemma", "functiongemma",
     "<start_function_call>call:f{a:<escape>x<escape>,b:2}<end_function_call><start_function_"
     "response>",
     "|f{'a': 'x', 'b': 2}"},
    {"lfm-escapes", "lfm", LFM("f(a=\"\\x41\\u00e9\\ud83d\\ude00\\d\", b={'c': True}), g()"),
     "|f{'a': 'Aé😀\\\\d', 'b': {'c': true}} g{}"},
    {"lfm-nul", "lfm", LFM("f(a='\\x00')"), NULL},
    {"lfm-positional", "lfm", LFM("f(1)"), NULL},
    {"lfm-quotes-in-a-string", "lfm-unescaped", LFM("f(a='say 'x', or (y')', b=1)"),
     "|f{'a': 'say 'x', or (y')', 'b': 1}"},
};

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autoptr(json_t) tools = hp_test_json(TOOLS);
    g_autoptr(json_t) message = hp_call_syntax_parse(find_syntax(c->syntax), c->text, tools);
    g_autofree char *summary = summary_dup(message);
    g_assert_cmpstr(summary, ==, c->summary ? c->summary : c->text);
}

static size_t count_most_calls(const HpCallSyntax *syntax)
{
    return syntax == find_syntax("llama3") ? 1 : 3;
}

/* The peer test shows that the real templates write what hp_call_syntax_text_dup does. */
static void test_random_calls_survive(gconstpointer syntax)
{
    const char *const *banned = hp_test_get_unspellable(hp_call_syntax_name(syntax));
    const char *content = count_most_calls(syntax) > 1 ? "I <see [it]." : "";
    for (uint64_t seed = 0; seed < 300; seed++) {
        HpRandom random = hp_random_seed(seed);
        g_autoptr(json_t) tools = json_array();
        g_autoptr(json_t) calls =
            hp_test_random_calls_new(&random, 1 + seed % count_most_calls(syntax), banned, tools);
        g_autofree char *written = hp_call_syntax_text_dup(syntax, calls);
        g_autofree char *text = g_strconcat(content, written, NULL);
        g_autoptr(json_t) message = hp_call_syntax_parse(syntax, text, tools);
        for (size_t i = 0; i < json_array_size(calls); i++)
            json_object_del(json_array_get(calls, i), "id");
        if (!json_equal(json_object_get(message, "tool_calls"), calls))
            g_error("seed %d: %s", (int)seed, text);
        g_assert_cmpstr(hp_json_get_string(message, "content"), ==, content);
        size_t size = strlen(content) + hp_random_below(&random, strlen(written));
        g_assert_cmpuint(hp_call_syntax_count_content(syntax, text, size), ==, strlen(content));
        g_assert_cmpuint(hp_call_syntax_count_content(syntax, "a < b", 5), ==, 5);
    }
}

static void test_probe_tells_it_apart(gconstpointer syntax)
{
    g_autoptr(json_t) probe = hp_call_syntax_probe_new(MIN(count_most_calls(syntax), 2));
    g_autofree char *text = hp_call_syntax_text_dup(syntax, json_object_get(probe, "tool_calls"));
    g_assert_cmpstr(hp_call_syntax_name(hp_call_syntax_find(text, probe)), ==,
                    hp_call_syntax_name(syntax));
    g_assert_null(hp_call_syntax_find("No calls.", probe));
}

/* ---- Response templates ---- */

#define FIELDS(fields) "{'start_anchor': 'x', 'fields': {" fields "}}"
#define NAMED "'transform': {'function': {'name': '{name}', 'arguments': '{content}'}}"
#define CALLS(parser)                                                                              \
    FIELDS("'content': {'close': '<end>'}, 'tool_calls': {'open_pattern': '<(?P<name>f)>', "       \
           "'close': ['</', '</f>'], "                                                             \
           "'repeats': true, " NAMED ", " parser "}")

/* Without a text, the summary is part of an error. */
static const struct TemplateCase {
    const char *name, *spec, *text, *summary;
} template_cases[] = {
    {"json",
     CALLS("'content': 'json', 'content_args': {'unquoted_keys': true, 'string_delims': [['(', "
           "')']]}"),
     " Hi <f>{a:(x,b:), i:(3)}</f><f>{}</f><end>", "Hi|f{'a': 'x,b:', 'i': 3} f{}"},
    {"bad-json", CALLS("'content': 'json'"), "Hi<f>{</f>", "Hi<f>{</f>"},
    {"lines", CALLS("'content': 'kv-lines'"), "<f>s: 1\ni: 2.0\nnone", "|f{'s': '1', 'i': 2}"},
    {"tags",
     CALLS("'content': 'xml-inline', 'content_args': {'tag_pattern': '(?P<key>.)=(?P<value>.)', "
           "'merge_duplicates': true}"),
     "<f>i=1 i=2 s=3</f>", "|f{'i': [1, 2], 's': '3'}"},
    {"call-list",
     FIELDS("'tool_calls': {'content': 'python-call-list', 'transform_each': true, 'transform': "
            "{'function': {'name': '{name}', 'arguments': '{arguments}'}}}"),
     "[f(a=None), g()]", "|f{'a': null} g{}"},
    {"join", FIELDS("'content': {'open': '(', 'close': ')', 'repeats': true, 'join': '+'}"),
     "(a) b (c)", "a+c"},
    {"endless-regions", FIELDS("'content': {'open_pattern': '', 'close_pattern': ''}"), "a", "a"},
    {"explosive-pattern", FIELDS("'content': {'open_pattern': '(a|aa)+$'}"),
     "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa! a",
     "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa! a"},
    {"unknown-parser", CALLS("'content': 'yaml'"), NULL,
     "the field \"tool_calls\": the parser \"yaml\" is not supported"},
    {"unknown-key", FIELDS("'content': {'shut': 'x'}"), NULL, "the key \"shut\" is not supported"},
    {"wrong-type", FIELDS("'content': {'close': 1}"), NULL, "\"close\" has the wrong type"},
    {"bad-pattern", FIELDS("'content': {'close_pattern': 'a('}"), NULL,
     "\"close_pattern\": byte 2"},
    {"two-implicit", FIELDS("'a': {}, 'b': {}"), NULL, "only one field"},
    {"mixed-placeholder", FIELDS("'a': {'transform': ['x{content}']}"), NULL, "mixes"},
    {"version", "{'version': 2}", NULL, "\"version\""},
};

static void test_template_case(gconstpointer data)
{
    const struct TemplateCase *c = data;
    g_autoptr(json_t) spec = hp_test_json(c->spec), tools = hp_test_json(TOOLS);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpResponseTemplate) template = hp_response_template_new(spec, &error);
    if (!c->text) {
        g_assert_null(template);
        g_assert_nonnull(strstr(error->message, c->summary));
        return;
    }
    g_assert_no_error(error);
    g_autoptr(json_t) message = hp_response_template_parse(template, c->text, tools);
    g_autofree char *summary = summary_dup(message);
    g_assert_cmpstr(summary, ==, c->summary);
}

/* ---- For the peer test ---- */

static json_t *examples_new(const HpCallSyntax *syntax, size_t n_examples)
{
    const char *const *banned = hp_test_get_unspellable(hp_call_syntax_name(syntax));
    json_t *examples = json_array();
    for (size_t seed = 0; seed < n_examples; seed++) {
        HpRandom random = hp_random_seed(seed);
        json_t *tools = json_array();
        json_t *calls =
            hp_test_random_calls_new(&random, 1 + seed % count_most_calls(syntax), banned, tools);
        g_autofree char *text = hp_call_syntax_text_dup(syntax, calls);
        json_array_append_new(
            examples, json_pack("{s:o, s:o, s:s}", "calls", calls, "tools", tools, "text", text));
    }
    return examples;
}

static json_t *answer_new(const json_t *question)
{
    const char *ask = hp_json_get_string(question, "ask"),
               *text = hp_json_get_string(question, "text");
    const char *name = hp_json_get_string(question, "syntax");
    const json_t *tools = json_object_get(question, "tools");
    size_t n = (size_t)hp_json_get_number(question, "n");
    if (g_str_equal(ask, "probe"))
        return hp_call_syntax_probe_new(n);
    if (g_str_equal(ask, "examples"))
        return examples_new(find_syntax(name), n);
    if (g_str_equal(ask, "find")) {
        const HpCallSyntax *syntax =
            hp_call_syntax_find(text, json_object_get(question, "message"));
        return hp_json_nullable_new(syntax ? hp_call_syntax_name(syntax) : NULL);
    }
    if (name)
        return hp_call_syntax_parse(find_syntax(name), text, tools);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpResponseTemplate) template =
        hp_response_template_new(json_object_get(question, "template"), &error);
    g_assert_no_error(error);
    return hp_response_template_parse(template, text, tools);
}

static int serve(void)
{
    for (json_t *question; (question = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));
         json_decref(question)) {
        g_autoptr(json_t) answer = answer_new(question);
        json_dumpf(answer, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        putchar('\n');
    }
    return 0;
}

static void add_test(const char *group, const char *name, gconstpointer data, GTestDataFunc test)
{
    g_autofree char *path = g_strconcat("/syntax/", group, "/", name, NULL);
    g_test_add_data_func(path, data, test);
}

int main(int argc, char **argv)
{
    if (argc == 2 && g_str_equal(argv[1], "--serve"))
        return serve();
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        add_test("parse", cases[i].name, &cases[i], test_case);
    const HpCallSyntax *syntax = NULL;
    for (size_t i = 0; (syntax = hp_call_syntax_at(i)); i++) {
        add_test("random-calls", hp_call_syntax_name(syntax), syntax, test_random_calls_survive);
        add_test("probe", hp_call_syntax_name(syntax), syntax, test_probe_tells_it_apart);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(template_cases); i++)
        add_test("response-template", template_cases[i].name, &template_cases[i],
                 test_template_case);
    return g_test_run();
}
