/* Messages as people log them, and replies as models write them. JSON here has ' for ". */
#include "base/random.h"
#include "chat/calls.h"
#include "chat/conversation.h"
#include "support/files.h"

#include <math.h>

#define CALL "{'type': 'function', 'function': {'name': 'f', 'arguments': {'a': 1}}}"
#define CALLING "{'role': 'assistant', 'content': '', 'tool_calls': [" CALL "]}"

static const struct Spelling {
    const char *name, *given, *read, *complaint;
} spellings[] = {
    {"null-content", "{'role': 'assistant', 'content': null, 'tool_calls': [" CALL "]}", CALLING,
     NULL},
    {"no-content", "{'role': 'assistant', 'tool_calls': [" CALL "], 'audio': null}", CALLING, NULL},
    {"arguments-as-a-string",
     "{'role': 'assistant', 'tool_calls': [{'function': {'name': 'f', 'arguments': "
     "'{\\'a\\':1}'}}]}",
     CALLING, NULL},
    {"bare-call", "{'role': 'assistant', 'tool_calls': [{'name': 'f', 'arguments': {'a': 1}}]}",
     CALLING, NULL},
    {"function-call",
     "{'role': 'assistant', 'function_call': {'name': 'f', 'arguments': {'a': 1}}}", CALLING, NULL},
    {"no-calls", "{'role': 'assistant', 'content': 'a', 'tool_calls': [], 'weight': null}",
     "{'role': 'assistant', 'content': 'a'}", NULL},
    {"refusal", "{'role': 'assistant', 'content': null, 'refusal': 'No.'}",
     "{'role': 'assistant', 'content': 'No.'}", NULL},
    {"weight", "{'role': 'assistant', 'content': 'a', 'weight': 0}",
     "{'role': 'assistant', 'content': 'a', 'weight': 0.0}", NULL},
    {"parts", "{'role': 'developer', 'content': [{'type': 'text', 'text': 'a'}, {'text': 'b'}]}",
     "{'role': 'system', 'content': 'a\\nb'}", NULL},
    {"result-as-a-value", "{'role': 'function', 'name': 'f', 'content': [1, {'a': []}]}",
     "{'role': 'tool', 'content': '[1, {\\'a\\': []}]'}", NULL},
    {"args", "{'role': 'assistant', 'tool_calls': [{'name': 'f', 'args': {'a': 1}}]}", CALLING,
     NULL},
    {"arguments-encoded-twice",
     "{'role': 'assistant', 'tool_calls': [{'name': 'f', 'arguments': "
     "'\\'{\\\\\\'a\\\\\\': 1}\\''}]}",
     CALLING, NULL},
    {"arguments-elsewhere",
     "{'role': 'assistant', 'tool_calls': [{'name': 'f', 'params': {'a': 1}}]}", NULL,
     "calls f with \"params\" in place of"},
    {"result-as-parts",
     "{'role': 'tool', 'content': [{'type': 'text', 'text': 'a'}, {'type': 'text', 'text': 'b'}]}",
     "{'role': 'tool', 'content': 'a\\nb'}", NULL},
    {"result-as-records", "{'role': 'tool', 'content': [{'id': 1, 'text': 'a'}]}",
     "{'role': 'tool', 'content': '[{\\'id\\': 1, \\'text\\': \\'a\\'}]'}", NULL},
    {"result-as-typed-records",
     "{'role': 'tool', 'content': [{'type': 'text', 'text': '', 'n': 1}]}",
     "{'role': 'tool', 'content': '[{\\'type\\': \\'text\\', \\'text\\': \\'\\', \\'n\\': 1}]'}",
     NULL},
    {"result-that-lists-a-file", "{'role': 'tool', 'content': [{'type': 'file'}]}",
     "{'role': 'tool', 'content': '[{\\'type\\': \\'file\\'}]'}", NULL},
    {"image-in-a-result",
     "{'role': 'tool', 'content': {'content': [{'type': 'image', 'data': 'iVBOR'}]}}", NULL,
     "a part of the type \"image\""},
    {"image", "{'role': 'user', 'content': [{'type': 'image_url'}]}", NULL,
     "message 1 has content that"},
    {"unknown-role", "{'role': 'robot', 'content': 'a'}", NULL, "message 1 has the role \"robot\""},
    {"cut-arguments", "{'role': 'assistant', 'tool_calls': [{'name': 'f', 'arguments': '{'}]}",
     NULL, "calls f with arguments that are not a JSON object"},
    {"negative-weight", "{'role': 'assistant', 'content': 'a', 'weight': -1}", NULL, "\"weight\""},
};

static void test_spelling(gconstpointer data)
{
    const struct Spelling *spelling = data;
    g_autoptr(json_t) given = json_pack("[o]", hp_test_json(spelling->given));
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) read = hp_messages_read(given, &error);
    if (spelling->complaint) {
        hp_test_assert_says(error, spelling->complaint);
        return;
    }
    g_autoptr(json_t) expected = hp_test_json(spelling->read);
    g_assert_true(json_equal(json_array_get(read, 0), expected));
}

/* The expected text is what Python's json.dumps(ensure_ascii=False) prints. */
static void test_python_spelling(void)
{
    g_autoptr(json_t) value = hp_test_json("{'b': [0.1, 100.0, 1e16, 1e15, 0.0001, 0.00001, -0.0, "
                                           "19.99, 5e-324, 7], 'a': 'é/\\u001f\\n\\\\', 'c': {}}");
    g_autofree char *text = hp_json_spaced_dup(value);
    g_assert_cmpstr(
        text, ==,
        "{\"b\": [0.1, 100.0, 1e+16, 1000000000000000.0, 0.0001, 1e-05, -0.0, 19.99, 5e-324, 7], "
        "\"a\": \"é/\\u001f\\n\\\\\", \"c\": {}}");
}

static void test_reply_with_stray_tags(void)
{
    g_autoptr(json_t) message = hp_reply_parse(
        " <tool_call> "
        "no\n<tool_call>{\"arguments\":{\"a\":\"</tool_call>\"},\"name\":\"f\"}</tool_call>\n"
        "<tool_call>\n{\"name\": \"g\"");
    g_autofree char *text = hp_reply_text_dup(message);
    g_assert_cmpstr(text, ==,
                    "<tool_call> no\n\n<tool_call>\n{\"name\": \"g\"\n<tool_call>\n"
                    "{\"name\": \"f\", \"arguments\": {\"a\": \"</tool_call>\"}}\n</tool_call>");
}

static void test_call_inside_a_call(void)
{
    const char *text =
        "<tool_call>{\"name\": \"f<tool_call>{\"name\": \"g\"}</tool_call>\"}</tool_call>";
    g_autoptr(json_t) message = hp_reply_parse(text);
    g_assert_null(json_object_get(message, "tool_calls"));
    g_assert_cmpstr(hp_message_get_content(message), ==, text);
}

static void test_replies_come_back(void)
{
    static const char *const pieces[] = {"a", "\"",          "\\",         "\n",  "é",
                                         "}", HP_CALL_CLOSE, "<tool_call", "\x01"};
    HpRandom random = hp_random_seed(1);
    for (size_t round = 0; round < 500; round++) {
        g_autoptr(GString) text = g_string_new("x");
        for (size_t n = hp_random_below(&random, 8); n > 0; n--)
            g_string_append(text, pieces[hp_random_below(&random, G_N_ELEMENTS(pieces))]);
        g_string_append_c(text, 'x');
        double real = ldexp(hp_random_uniform(&random), (int)hp_random_below(&random, 200) - 100);
        g_autoptr(json_t) call =
            json_pack("{s:s, s:{s:s, s:{s:s, s:f}}}", "type", "function", "function", "name",
                      text->str, "arguments", text->str, text->str, "real", real);
        g_autoptr(json_t) message = json_pack("{s:s, s:s, s:[OO]}", "role", "assistant", "content",
                                              round % 2 ? text->str : "", "tool_calls", call, call);
        g_autofree char *written = hp_reply_text_dup(message);
        g_autoptr(json_t) read = hp_reply_parse(written);
        g_assert_true(json_equal(read, message));
    }
}

static void test_wire_pairs_results_with_calls(void)
{
    g_autoptr(json_t) messages =
        hp_test_json("[{'role': 'assistant', 'content': '', 'tool_calls': [" CALL ", " CALL "]},"
                     "{'role': 'tool', 'content': 'x'}, {'role': 'tool', 'content': 'y'}]");
    g_autoptr(json_t) wire = hp_messages_for_wire_new(messages);
    const char *arguments = NULL, *ids[4] = {0};
    g_assert_cmpint(json_unpack(wire, "[{s:[{s:s, s:{s:s}}, {s:s}]}, {s:s}, {s:s}]", "tool_calls",
                                "id", &ids[0], "function", "arguments", &arguments, "id", &ids[1],
                                "tool_call_id", &ids[2], "tool_call_id", &ids[3]),
                    ==, 0);
    g_assert_cmpstr(arguments, ==, "{\"a\": 1}");
    g_assert_cmpstr(ids[0], !=, ids[1]);
    g_assert_cmpstr(ids[0], ==, ids[2]);
    g_assert_cmpstr(ids[1], ==, ids[3]);
}

static void test_big_integers_keep_their_digits(void)
{
    g_autoptr(json_t) given =
        hp_test_json("{'role': 'assistant', 'tool_calls': [{'name': 'f', "
                     "'arguments': '{\\'a\\':-89014103211118510721,\\'b\\':3}'}]}");
    g_autoptr(json_t) message = hp_message_read(given, NULL);
    g_autofree char *text = hp_reply_text_dup(message), *again = hp_reply_canonical_dup(text);
    g_assert_cmpstr(text, ==,
                    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": -89014103211118510721, "
                    "\"b\": 3}}\n</tool_call>");
    g_autoptr(json_t) parsed = hp_reply_parse(again);
    g_assert_true(json_equal(parsed, message));
}

#define RESULT(key, value) "{'role': 'tool', '" key "': '" value "', 'content': '" value "'}"

static void test_results_follow_their_calls(void)
{
    static const char *const cases[][2] = {
        {RESULT("tool_call_id", "c") "," RESULT("tool_call_id", "a") "," RESULT("tool_call_id",
                                                                                "b"),
         "abc"},
        {RESULT("tool_call_id", "b") ", {'role': 'user', 'content': '-'}," RESULT("tool_call_id",
                                                                                  "a"),
         "a-b"},
        {RESULT("name", "g") "," RESULT("name", "f"), "fg"},
        {RESULT("tool_call_id", "b") "," RESULT("tool_call_id", "z"), "bz"},
        {RESULT("tool_call_id", "b"), NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text =
            g_strdup_printf("[{'role': 'assistant', 'tool_calls': [{'id': 'a', 'name': 'f'}, "
                            "{'id': 'b', 'name': 'g'}, {'id': 'c', 'name': 'h'}]}, %s]",
                            cases[i][0]);
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) given = hp_test_json(text), read = hp_messages_read(given, &error);
        g_autoptr(GString) order = g_string_new(NULL);
        for (size_t j = 0; j < json_array_size(read); j++)
            g_string_append(order, hp_message_get_content(json_array_get(read, j)));
        if (cases[i][1])
            g_assert_cmpstr(order->str, ==, cases[i][1]);
        else
            hp_test_assert_says(error, "message 1 has no result for its call 1");
    }
}

static void test_input_schema_is_parameters(void)
{
    g_autoptr(json_t) given = hp_test_json("[{'name': 'f', 'input_schema': {}, 'strict': true}]");
    g_autoptr(json_t) tools = hp_tools_read(given, NULL);
    g_autofree char *text = hp_json_spaced_dup(tools);
    g_assert_cmpstr(text, ==,
                    "[{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\": {}, "
                    "\"strict\": true}}]");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autofree char *path = g_strconcat("/conversation/message/", spellings[i].name, NULL);
        g_test_add_data_func(path, &spellings[i], test_spelling);
    }
    g_test_add_func("/conversation/python-spelling", test_python_spelling);
    g_test_add_func("/conversation/reply-with-stray-tags", test_reply_with_stray_tags);
    g_test_add_func("/conversation/call-inside-a-call", test_call_inside_a_call);
    g_test_add_func("/conversation/replies-come-back", test_replies_come_back);
    g_test_add_func("/conversation/wire-pairs-results-with-calls",
                    test_wire_pairs_results_with_calls);
    g_test_add_func("/conversation/big-integers-keep-their-digits",
                    test_big_integers_keep_their_digits);
    g_test_add_func("/conversation/results-follow-their-calls", test_results_follow_their_calls);
    g_test_add_func("/conversation/input-schema-is-parameters", test_input_schema_is_parameters);
    return g_test_run();
}
