/* A reply's text, cut into tokens in many ways: its whole message, and that what is given out on
 * the way is the start of that. */
#include "base/random.h"
#include "chat/calls.h"
#include "model/model.h"
#include "serve/output.h"
#include "support/files.h"
#include "support/support.h"

#include <string.h>

#define TOOLS "'tools': [{'type': 'function', 'function': {'name': 'f'}}]"
#define CALL(arguments) "<tool_call>\n{\"name\": \"f\", \"arguments\": " arguments "}\n</tool_call>"

enum { N_CUTTINGS = 40, LONGEST_TOKEN = 7 };

static HpModel *model;

static const struct Case {
    const char *name, *parameters, *text;
    const char *content, *arguments; /* the calls' arguments, end to end */
    const char *stop, *thought, *reasoning;
} cases[] = {
    {"plain", "{}", " héllo 世界 🙂\n", .content = " héllo 世界 🙂\n"},
    {"first-newline", "{}", "\nA", .content = "\nA"},
    {"broken-characters", "{}", "a\xff b\xe4\xb8", .content = "a\uFFFD b\uFFFD\uFFFD"},
    {"stop", "{'stop': '世界'}", "a世b世界c", "a世b", .stop = "世界"},
    {"first-stop", "{'stop': ['cd', 'bcd', 'aab!']}", "aaabcde", "aaa", .stop = "bcd"},
    {"stop-that-never-comes", "{'stop': 'END'}", "the EN", .content = "the EN"},
    {"call-without-tools", "{}", CALL("{}"), .content = CALL("{}")},
    {"call", "{" TOOLS "}", CALL("{\"x\": 1.5}"), "", .arguments = "{\"x\": 1.5}"},
    {"words-and-parallel-calls", "{" TOOLS "}",
     "\n Let me <see>.\n" CALL("{\"é\": 1}") "\n" CALL("{}"), "Let me <see>.",
     .arguments = "{\"é\": 1}{}"},
    {"one-call", "{'parallel_tool_calls': false, " TOOLS "}",
     CALL("{\"x\": \"</tool_call>\"}") "and " CALL("{}"), "",
     .arguments = "{\"x\": \"</tool_call>\"}"},
    {"malformed-call", "{" TOOLS "}", "a <tool_call>{oops} b ", .content = "a <tool_call>{oops} b"},
    {"tool-choice-none", "{'tool_choice': 'none', " TOOLS "}", CALL("{}"), .content = CALL("{}")},
    {"thought", "{'stop': '世'}", "Yes", "Yes", .thought = "\nA </b> 世\n\nc\n</think>\n",
     .reasoning = "A </b> 世\n\nc"},
    {"thought-cut-short", "{}", "", "", .thought = "a </thi\xe4", .reasoning = "a </thi\uFFFD"},
    {"empty-thought", "{}", "Yes", "Yes", .thought = " \n</think>"},
    {"call-in-a-thought", "{'parallel_tool_calls': false, " TOOLS "}", CALL("{}"), "", "{}",
     .thought = CALL("{\"x\": 1}"), .reasoning = CALL("{\"x\": 1}")},
    {"tag-in-an-answer", "{" TOOLS "}", "a </think> b", .content = "a </think> b"},
};

static GString *next_token_new(const char **text, HpRandom *random)
{
    size_t size = strnlen(*text, 1 + hp_random_below(random, LONGEST_TOKEN));
    *text += size;
    return g_string_new_len(*text - size, (gssize)size);
}

static void assert_starts(const char *whole, const char *part, size_t size_bytes)
{
    g_autofree char *start = g_strndup(part ? part : "", size_bytes);
    g_assert_true(g_utf8_validate(start, -1, NULL));
    g_assert_true(g_str_has_prefix(whole ? whole : "", start));
}

static HpPartialChoice check_partial(const struct Case *c, HpOutput *output)
{
    HpPartialChoice partial = hp_output_get_partial(output);
    assert_starts(c->reasoning, partial.reasoning, partial.reasoning_bytes);
    assert_starts(c->content, partial.content, partial.content_bytes);
    return partial;
}

static void check_whole(const struct Case *c, const HpResponseChoice *whole)
{
    g_autoptr(GString) arguments = g_string_new(NULL);
    const json_t *calls = json_object_get(whole->message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        g_autofree char *text = hp_json_spaced_dup(json_object_get(function, "arguments"));
        g_string_append(arguments, text);
    }
    g_assert_cmpstr(arguments->str, ==, c->arguments ? c->arguments : "");
    g_assert_cmpstr(hp_message_get_content(whole->message), ==, c->content);
    g_assert_cmpstr(hp_json_get_string(whole->message, "reasoning_content"), ==, c->reasoning);
    g_assert_cmpstr(whole->stop, ==, c->stop);
    g_assert_cmpint(whole->finish, ==, c->stop ? HP_FINISH_STOP : HP_FINISH_END);
}

static void check_cutting(const struct Case *c, const HpRequest *request, HpRandom random)
{
    enum { MOST_HELD_BACK = 16 };
    g_autoptr(HpOutput) output = hp_output_new(request, model->chat);
    HpPartialChoice partial = {0};
    for (const char *thought = c->thought; thought && *thought;) {
        g_autoptr(GString) token = next_token_new(&thought, &random);
        hp_output_add_thought(output, token);
        partial = check_partial(c, output);
    }
    g_assert_true(!c->reasoning || partial.reasoning_bytes + MOST_HELD_BACK > strlen(c->reasoning));
    bool is_complete = false;
    for (const char *text = c->text; !is_complete && *text;) {
        g_autoptr(GString) token = next_token_new(&text, &random);
        is_complete = hp_output_add(output, token, NULL);
        partial = check_partial(c, output);
    }
    g_assert_true(partial.content_bytes > 0 || !*c->content);
    hp_output_end(output, false);
    check_whole(c, hp_output_get_whole(output));
}

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autoptr(json_t) body = hp_test_json(c->parameters);
    json_object_set_new(body, "messages", json_pack("[o]", hp_json_message_new("user", "Hi")));
    const char *param = NULL;
    g_autoptr(HpRequest) request = hp_request_new(&hp_api_chat_completions, body, &param, NULL);
    for (uint64_t seed = 0; seed < N_CUTTINGS; seed++)
        check_cutting(c, request, hp_random_seed(seed));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *folder = hp_test_source_path("tests/fixtures/llama");
    model = hp_model_open(folder, (HpProgress){0}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/output/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    int status = g_test_run();
    hp_model_free(model);
    return status;
}
