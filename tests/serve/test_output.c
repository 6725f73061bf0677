/* A reply's text, cut into tokens in many ways: its whole output, and that its pieces add up. */
#include "base/random.h"
#include "serve/output.h"
#include "support/files.h"

#include <string.h>

#define TOOLS "'tools': [{'type': 'function', 'function': {'name': 'f'}}]"
#define CALL(arguments) "<tool_call>\n{\"name\": \"f\", \"arguments\": " arguments "}\n</tool_call>"

enum { N_CUTTINGS = 40, LONGEST_TOKEN = 7 };

static const struct Case {
    const char *name, *parameters, *text;
    const char *content, *arguments, *finish_reason; /* the calls' arguments, end to end */
} cases[] = {
    {"plain", "{}", " héllo 世界 🙂\n", " héllo 世界 🙂\n", "", "stop"},
    {"broken-characters", "{}", "a\xff b\xe4\xb8", "a\uFFFD b\uFFFD\uFFFD", "", "stop"},
    {"stop", "{'stop': '世界'}", "a世b世界c", "a世b", "", "stop"},
    {"first-stop", "{'stop': ['cd', 'bcd', 'aab!']}", "aaabcde", "aaa", "", "stop"},
    {"stop-that-never-comes", "{'stop': 'END'}", "the EN", "the EN", "", "stop"},
    {"call-without-tools", "{}", CALL("{}"), CALL("{}"), "", "stop"},
    {"call", "{" TOOLS "}", CALL("{\"x\": 1.5}"), NULL, "{\"x\": 1.5}", "tool_calls"},
    {"words-and-parallel-calls", "{" TOOLS "}",
     "\n Let me <see>.\n" CALL("{\"é\": 1}") "\n" CALL("{}"), "Let me <see>.", "{\"é\": 1}{}",
     "tool_calls"},
    {"one-call", "{'parallel_tool_calls': false, " TOOLS "}",
     CALL("{\"x\": \"</tool_call>\"}") "\n" CALL("{}"), NULL, "{\"x\": \"</tool_call>\"}",
     "tool_calls"},
    {"malformed-call", "{" TOOLS "}", "a <tool_call>{oops} b ", "a <tool_call>{oops} b", "",
     "stop"},
    {"tool-choice-none", "{'tool_choice': 'none', " TOOLS "}", CALL("{}"), CALL("{}"), "", "stop"},
};

typedef struct {
    GString *content, *arguments, *bytes;
    char *finish_reason;
} Gathered;

static Gathered gathered_make(void)
{
    return (Gathered){g_string_new(NULL), g_string_new(NULL), g_string_new(NULL), NULL};
}

/* `key` is where the choice has its message. */
static void gather_take(Gathered *gathered, json_t *choice, const char *key)
{
    g_assert_null(gathered->finish_reason);
    gathered->finish_reason = g_strdup(hp_json_get_string(choice, "finish_reason"));
    const json_t *message = json_object_get(choice, key);
    const char *content = hp_json_get_string(message, "content");
    g_string_append(gathered->content, content ? content : "");
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        g_string_append(gathered->arguments, hp_json_get_string(function, "arguments"));
    }
    const json_t *tokens = json_object_get(json_object_get(choice, "logprobs"), "content");
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *bytes = json_object_get(json_array_get(tokens, i), "bytes");
        for (size_t j = 0; j < json_array_size(bytes); j++)
            g_string_append_c(gathered->bytes, (char)json_integer_value(json_array_get(bytes, j)));
    }
    json_decref(choice);
}

static void assert_and_clear(Gathered *gathered, const struct Case *c, size_t n_fed)
{
    g_assert_cmpstr(gathered->content->str, ==, c->content ? c->content : "");
    g_assert_cmpstr(gathered->arguments->str, ==, c->arguments);
    g_assert_cmpstr(gathered->finish_reason, ==, c->finish_reason);
    g_assert_cmpmem(gathered->bytes->str, gathered->bytes->len, c->text, n_fed);
    g_string_free(gathered->content, TRUE);
    g_string_free(gathered->arguments, TRUE);
    g_string_free(gathered->bytes, TRUE);
    g_free(gathered->finish_reason);
}

static void gather_pieces(Gathered *gathered, HpOutput *output)
{
    for (json_t *piece = NULL; (piece = hp_output_next_piece_new(output));)
        gather_take(gathered, piece, "delta");
}

static void check_cutting(const struct Case *c, const HpRequest *request, HpRandom random)
{
    g_autoptr(HpOutput) output = hp_output_new(request, 0);
    Gathered pieces = gathered_make(), whole = gathered_make();
    size_t n_fed = 0;
    for (bool is_complete = false; !is_complete && c->text[n_fed];) {
        size_t size = strnlen(c->text + n_fed, 1 + hp_random_below(&random, LONGEST_TOKEN));
        g_autoptr(GString) token = g_string_new_len(c->text + n_fed, (gssize)size);
        is_complete = hp_output_add(output, token, -1);
        n_fed += size;
        if (hp_random_below(&random, 4) > 0)
            gather_pieces(&pieces, output);
    }
    hp_output_end(output, false);
    gather_pieces(&pieces, output);
    json_t *choice = hp_output_whole_new(output);
    g_assert_cmpstr(hp_json_get_string(json_object_get(choice, "message"), "content"), ==,
                    c->content);
    gather_take(&whole, choice, "message");
    assert_and_clear(&pieces, c, n_fed);
    assert_and_clear(&whole, c, n_fed);
}

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autoptr(json_t) body = hp_test_json(c->parameters);
    json_object_set_new(body, "messages", json_pack("[o]", hp_json_message_new("user", "Hi")));
    json_object_set_new(body, "logprobs", json_true());
    const char *param = NULL;
    g_autoptr(HpRequest) request = hp_request_new(body, 1, &param, NULL);
    for (uint64_t seed = 0; seed < N_CUTTINGS; seed++)
        check_cutting(c, request, hp_random_seed(seed));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/output/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    return g_test_run();
}
