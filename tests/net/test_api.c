/* The three APIs without a model. tests/peers has the real SDKs read the same responses. */
#include "base/random.h"
#include "chat/calls.h"
#include "net/api/listener.h"
#include "support/files.h"

#include <arpa/inet.h>
#include <string.h>
#include <unistd.h>

#define CHAT (&hp_api_chat_completions)
#define RESPONSES (&hp_api_responses)
#define MESSAGES (&hp_api_messages)

#define HI "'messages': [{'role': 'user', 'content': 'Hi'}]"
#define INPUT "'input': 'Hi'"
#define SCHEMA "{'type': 'object', 'properties': {'x': {'type': 'integer'}}}"
#define TOOLS "'tools': [{'name': 'f'}, {'name': 'g'}]"

static HpRequest *request_new(const HpApi *api, const char *quoted)
{
    g_autoptr(json_t) body = hp_test_json(quoted);
    g_autoptr(GError) error = NULL;
    HpRequest *request = hp_request_new(api, body, &(const char *){NULL}, &error);
    g_assert_no_error(error);
    return request;
}

/* As text, since a prompt shows the order of the keys. */
static void assert_spelt(const json_t *actual, const char *quoted)
{
    g_autoptr(json_t) expected = hp_test_json(quoted);
    g_autofree char *actual_text = hp_json_spaced_dup(actual);
    g_autofree char *expected_text = hp_json_spaced_dup(expected);
    g_assert_cmpstr(actual_text, ==, expected_text);
}

static void assert_equal(const json_t *actual, const json_t *expected)
{
    g_autofree char *actual_text = json_dumps(actual, JSON_SORT_KEYS);
    g_autofree char *expected_text = json_dumps(expected, JSON_SORT_KEYS);
    g_assert_cmpstr(actual_text, ==, expected_text);
}

/* ---- Requests ---- */

/* One request in each spelling. The results come in the other order than their calls. */
static const struct Spelling {
    const HpApi *api;
    const char *body;
} spellings[] = {
    {CHAT,
     "{'model': 'm', 'messages': [{'role': 'developer', 'content': 'Be brief.'}, {'role': 'user', "
     "'content': 'Hi'}, {'role': 'assistant', 'reasoning_content': 'Hm.', 'content': 'On it.', "
     "'tool_calls': [{'id': 'a', 'function': {'name': 'f', 'arguments': '{\\'x\\': 1}'}}, {'id': "
     "'b', 'function': {'name': 'g', 'arguments': '{}'}}]}, {'role': 'tool', 'tool_call_id': 'b', "
     "'content': ''}, {'role': 'tool', 'tool_call_id': 'a', 'content': 'A'}, {'role': 'user', "
     "'content': 'And?'}], 'tools': [{'type': 'function', 'function': {'name': 'f', "
     "'description': 'F.', 'parameters': " SCHEMA ", 'strict': true}}, {'type': 'function', "
     "'function': {'name': 'g', 'parameters': {}}}], 'tool_choice': {'type': 'function', "
     "'function': {'name': 'g'}}, 'response_format': {'type': 'json_schema', 'json_schema': "
     "{'name': 'n', 'strict': true, 'schema': " SCHEMA "}}, 'reasoning_effort': 'low', "
     "'max_completion_tokens': 9, 'top_p': 0.5, 'verbosity': 'low', 'stream': true}"},
    {RESPONSES,
     "{'model': 'm', 'instructions': 'Be brief.', 'input': [{'role': 'user', 'content': [{'type': "
     "'input_text', 'text': 'Hi'}]}, {'type': 'reasoning', 'id': 'rs_1', 'summary': [{'type': "
     "'summary_text', 'text': 'Hm.'}]}, {'type': 'message', 'role': 'assistant', 'content': "
     "[{'type': 'output_text', 'text': 'On it.', 'annotations': []}]}, {'type': 'function_call', "
     "'id': 'fc_1', 'call_id': 'a', 'name': 'f', 'arguments': '{\\'x\\': 1}'}, {'type': "
     "'function_call', 'call_id': 'b', 'name': 'g', 'arguments': ''}, {'type': "
     "'function_call_output', 'call_id': 'b', 'output': ''}, {'type': 'function_call_output', "
     "'call_id': 'a', 'output': [{'type': 'input_text', 'text': 'A'}]}, {'role': 'user', "
     "'content': 'And?'}], 'tools': [{'name': 'f', 'parameters': " SCHEMA ", 'strict': true, "
     "'type': 'function', 'description': 'F.'}, {'type': 'function', 'name': 'g', 'description': "
     "null, 'parameters': {}, 'strict': false}], 'tool_choice': {'type': 'function', 'name': 'g'}, "
     "'text': {'verbosity': 'low', 'format': {'type': 'json_schema', 'name': 'n', 'strict': true, "
     "'schema': " SCHEMA "}}, 'reasoning': {'effort': 'low', 'summary': 'auto'}, 'include': [], "
     "'max_output_tokens': 9, 'top_p': 0.5, 'store': true, 'stream': true}"},
    {MESSAGES,
     "{'model': 'm', 'system': [{'type': 'text', 'text': 'Be brief.', 'cache_control': {'type': "
     "'ephemeral'}}], 'messages': [{'role': 'user', 'content': 'Hi'}, {'role': 'assistant', "
     "'content': [{'type': 'redacted_thinking', 'data': 'x'}, {'type': 'thinking', 'thinking': "
     "'Hm.', 'signature': 's'}, {'type': 'text', 'text': 'On it.'}, {'type': 'tool_use', 'id': "
     "'a', 'name': 'f', 'input': {'x': 1}}, {'type': 'tool_use', 'id': 'b', 'name': 'g', 'input': "
     "{}}]}, {'role': 'user', 'content': [{'type': 'tool_result', 'tool_use_id': 'b', 'content': "
     "[]}, {'type': 'tool_result', 'tool_use_id': 'a', 'content': [{'type': 'text', 'text': "
     "'A'}]}, {'type': 'text', 'text': 'And?'}]}], 'tools': [{'input_schema': " SCHEMA ", 'name': "
     "'f', 'description': 'F.', 'strict': true, 'cache_control': {'type': 'ephemeral'}}, {'type': "
     "'custom', 'name': 'g', 'input_schema': {}}], 'tool_choice': {'type': 'tool', 'name': 'g'}, "
     "'output_config': {'format': {'type': 'json_schema', 'schema': " SCHEMA "}}, 'thinking': "
     "{'type': 'adaptive'}, 'max_tokens': 9, 'top_p': 0.5, 'metadata': {}, 'stream': true}"},
};

#define TOOL_G "{'type': 'function', 'function': {'name': 'g', 'parameters': {}}}"

static void test_spelling(gconstpointer data)
{
    const struct Spelling *spelling = data;
    g_autoptr(HpRequest) request = request_new(spelling->api, spelling->body);
    g_autoptr(json_t) messages = hp_test_json(
        "[{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': 'Hi'}, {'role': "
        "'assistant', 'reasoning_content': 'Hm.', 'content': 'On it.', 'tool_calls': [{'id': 'a', "
        "'type': 'function', 'function': {'name': 'f', 'arguments': {'x': 1}}}, {'id': 'b', "
        "'type': 'function', 'function': {'name': 'g', 'arguments': {}}}]}, {'role': 'tool', "
        "'tool_call_id': 'a', 'content': 'A'}, {'role': 'tool', 'tool_call_id': 'b', 'content': "
        "''}, {'role': 'user', 'content': 'And?'}]");
    assert_equal(request->messages, messages);
    assert_spelt(request->tools, "[{'type': 'function', 'function': {'name': 'f', 'description': "
                                 "'F.', 'parameters': " SCHEMA ", 'strict': true}}, " TOOL_G "]");
    assert_spelt(request->callable, "[" TOOL_G "]");
    assert_spelt(request->schema, SCHEMA);
    g_assert_true(request->must_call && request->calls_once && request->is_strict &&
                  request->is_schema_strict && request->streams && !request->continues);
    g_assert_cmpstr(request->model, ==, "m");
    g_assert_cmpint(request->thinking, ==, HP_THINKING_ON);
    g_assert_cmpuint(request->max_tokens, ==, 9);
    g_assert_cmpfloat(request->sampling.top_p, ==, 0.5);
    g_assert_cmpfloat(request->sampling.temperature, <, 0);
}

static void test_thinking_switches(void)
{
    static const struct {
        const HpApi *api;
        const char *body;
        HpThinkingSwitch thinking;
        size_t n_tokens;
    } cases[] = {
        {CHAT, "{" HI ", 'chat_template_kwargs': {}}", HP_THINKING_UNSAID, 0},
        {CHAT, "{" HI ", 'chat_template_kwargs': {'enable_thinking': true}}", HP_THINKING_ON, 0},
        {CHAT, "{" HI ", 'chat_template_kwargs': {'enable_thinking': false}}", HP_THINKING_OFF, 0},
        {CHAT, "{" HI ", 'reasoning_effort': 'none'}", HP_THINKING_OFF, 0},
        {RESPONSES, "{" INPUT ", 'reasoning': {'effort': null}}", HP_THINKING_UNSAID, 0},
        {RESPONSES, "{" INPUT ", 'reasoning': {'effort': 'minimal'}}", HP_THINKING_OFF, 0},
        {MESSAGES, "{" HI ", 'thinking': {'type': 'disabled'}}", HP_THINKING_OFF, 0},
        {MESSAGES, "{" HI ", 'thinking': {'type': 'enabled', 'budget_tokens': 7}}", HP_THINKING_ON,
         7},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(HpRequest) request = request_new(cases[i].api, cases[i].body);
        g_assert_cmpint(request->thinking, ==, cases[i].thinking);
        g_assert_cmpuint(request->thinking_tokens, ==, cases[i].n_tokens);
    }
}

static void test_tool_choices(void)
{
    static const struct {
        const HpApi *api;
        const char *body;
        size_t n_shown, n_callable;
        bool must_call, calls_once;
    } cases[] = {
        {CHAT,
         "{" HI ", " TOOLS ", 'tool_choice': {'type': 'allowed_tools', 'allowed_tools': {'mode': "
         "'auto', 'tools': [{'function': {'name': 'g'}}, {'function': {'name': 'g'}}]}}}",
         2, 1, false, false},
        {RESPONSES,
         "{" INPUT ", " TOOLS ", 'parallel_tool_calls': false, 'tool_choice': {'type': "
         "'allowed_tools', 'mode': 'required', 'tools': [{'name': 'f'}]}}",
         2, 1, true, true},
        {MESSAGES, "{" HI ", " TOOLS ", 'tool_choice': {'type': 'any'}}", 2, 2, true, false},
        {MESSAGES, "{" HI ", " TOOLS ", 'tool_choice': {'type': 'none'}}", 0, 0, false, false},
        {MESSAGES,
         "{" HI ", " TOOLS ", 'tool_choice': {'type': 'auto', 'disable_parallel_tool_use': true}}",
         2, 2, false, true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(HpRequest) request = request_new(cases[i].api, cases[i].body);
        g_assert_cmpuint(json_array_size(request->tools), ==, cases[i].n_shown);
        g_assert_cmpuint(json_array_size(request->callable), ==, cases[i].n_callable);
        g_assert_cmpint(request->must_call, ==, cases[i].must_call);
        g_assert_cmpint(request->calls_once, ==, cases[i].calls_once);
    }
}

static const struct Refusal {
    const char *name;
    const HpApi *api;
    const char *body, *param, *part;
} refusals[] = {
    {"top-p", CHAT, "{" HI ", 'top_p': 1.5}", "top_p", "from 0 to 1"},
    {"top-k", CHAT, "{" HI ", 'top_k': '3'}", "top_k", "a whole number"},
    {"penalty", CHAT, "{" HI ", 'repetition_penalty': 0}", "repetition_penalty", "from 0.1"},
    {"top-logprobs", CHAT, "{" HI ", 'top_logprobs': 21}", "top_logprobs", "to 20"},
    {"bias", CHAT, "{" HI ", 'logit_bias': {'1': 5}}", "logit_bias", "only {}"},
    {"no-schema", CHAT, "{" HI ", 'response_format': {'type': 'json_schema'}}", "response_format",
     "needs a \"schema\""},
    {"template-variable", CHAT, "{" HI ", 'chat_template_kwargs': {'x': 1}}",
     "chat_template_kwargs", "chat_template_kwargs: x: this server has no such"},
    {"effort", RESPONSES, "{" INPUT ", 'reasoning': {'effort': 'much'}}", "reasoning",
     "reasoning: effort: must be"},
    {"no-input", RESPONSES, "{" HI "}", "input", "a string or a list"},
    {"stored-response", RESPONSES, "{'input': [], 'previous_response_id': 'resp_1'}",
     "previous_response_id", "send the whole conversation"},
    {"stored-item", RESPONSES, "{'input': [{'type': 'item_reference', 'id': 'x'}]}", "input",
     "item 1 has the type \"item_reference\""},
    {"broken-arguments", RESPONSES,
     "{'input': [{'role': 'user', 'content': ''}, {'type': 'function_call', 'name': 'f', "
     "'arguments': '{'}]}",
     "input", "item 2 calls f with arguments"},
    {"truncation", RESPONSES, "{" INPUT ", 'truncation': 'auto'}", "truncation", "\"disabled\""},
    {"hosted-tool", RESPONSES, "{" INPUT ", 'tools': [{'type': 'web_search'}]}", "tools",
     "\"web_search\""},
    {"free-text-tool", RESPONSES, "{" INPUT ", 'tools': [{'type': 'custom', 'name': 'f'}]}",
     "tools", "\"custom\""},
    {"built-in-tool", MESSAGES, "{" HI ", 'tools': [{'type': 'bash_20250124', 'name': 'bash'}]}",
     "tools", "\"bash_20250124\""},
    {"image", MESSAGES,
     "{'system': 's', 'messages': [{'role': 'user', 'content': [{'type': 'tool_result', "
     "'content': [{'type': 'image', 'source': {}}]}]}]}",
     "messages", "message 1 has content that is not text"},
    {"container", MESSAGES, "{" HI ", 'container': 'c'}", "container", "no such parameter"},
    {"openai-choice", MESSAGES, "{" HI ", 'tool_choice': 'auto'}", "tool_choice", "the type auto"},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    g_autoptr(json_t) body = hp_test_json(refusal->body);
    g_autoptr(GError) error = NULL;
    const char *param = NULL;
    g_assert_null(hp_request_new(refusal->api, body, &param, &error));
    g_assert_cmpstr(param, ==, refusal->param);
    hp_test_assert_says(error, refusal->part);
}

/* ---- Responses ---- */

static char *random_text_dup(HpRandom *random)
{
    static const char *const words[] = {"a", " ", "é", "世", "🙂", "\"", "\\", "\n\ndata: x"};
    GString *text = g_string_new(NULL);
    for (size_t n = hp_random_below(random, 3) * hp_random_below(random, 6); n > 0; n--)
        g_string_append(text, words[hp_random_below(random, G_N_ELEMENTS(words))]);
    return g_string_free(text, FALSE);
}

static json_t *random_reply_new(HpRandom *random)
{
    g_autofree char *thought = random_text_dup(random), *content = random_text_dup(random);
    g_strstrip(thought); /* reading drops the newlines at its ends */
    json_t *calls = NULL;
    for (size_t n = hp_random_below(random, 3); n > 0; n--) {
        g_autofree char *text = random_text_dup(random);
        calls = calls ? calls : json_array();
        json_array_append_new(calls, json_pack("{s:o, s:s, s:{s:s, s:{s:s, s:f}}}", "id",
                                               json_sprintf("id%zu", n), "type", "function",
                                               "function", "name", "f", "arguments", "text", text,
                                               "number", hp_random_uniform(random)));
    }
    return json_pack("{s:s, s:s*, s:s, s:o*}", "role", "assistant", "reasoning_content",
                     *thought ? thought : NULL, "content", content, "tool_calls", calls);
}

static char *whole_text_dup(const HpRequest *request, const json_t *reply)
{
    g_autoptr(HpResponse) response = hp_response_new(request, "m", 1);
    hp_response_end_choice(response, 0, &(HpResponseChoice){.message = reply});
    hp_response_end(response, (HpTokenCounts){1, 2, 0});
    return hp_response_take_text(response);
}

/* What a client sends next, with the reply as it got it. */
static json_t *next_body_new(const HpApi *api, json_t *whole)
{
    if (api == RESPONSES)
        return json_pack("{s:O}", "input", json_object_get(whole, "output"));
    json_t *choice = json_array_get(json_object_get(whole, "choices"), 0);
    return json_pack("{s:[O]}", "messages", choice ? json_object_get(choice, "message") : whole);
}

static void test_reply_comes_back_the_same(gconstpointer api)
{
    g_autoptr(HpRequest) request = request_new(api, api == RESPONSES ? "{" INPUT "}" : "{" HI "}");
    for (uint64_t seed = 0; seed < 200; seed++) {
        HpRandom random = hp_random_seed(seed);
        g_autoptr(json_t) reply = random_reply_new(&random), expected = json_pack("[O]", reply);
        g_autofree char *text = whole_text_dup(request, reply);
        g_autoptr(json_t) whole = json_loads(text, 0, NULL), body = next_body_new(api, whole);
        g_autoptr(HpRequest) next = hp_request_new(api, body, &(const char *){NULL}, NULL);
        assert_equal(next->messages, expected);
    }
}

static void test_long_integers_keep_their_digits(gconstpointer api)
{
    g_autoptr(HpRequest) request = request_new(api, api == RESPONSES ? "{" INPUT "}" : "{" HI "}");
    const char *spelt =
        "{\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [{\"function"
        "\": {\"name\": \"f\", \"arguments\": {\"n\": 123456789012345678901234}}}]}";
    g_autoptr(json_t) reply = hp_json_parse_with(spelt, strlen(spelt), HP_JSON_EXACT, NULL);
    g_autofree char *text = whole_text_dup(request, reply);
    g_assert_nonnull(strstr(text, "\": 123456789012345678901234}"));
}

/* ---- The listener ---- */

#define KEY "k-0123456789"

static bool has_key(G_GNUC_UNUSED void *data, const HpExchange *exchange)
{
    return hp_exchange_has_key(exchange, KEY);
}

static void greet(G_GNUC_UNUSED void *data, HpExchange *exchange)
{
    g_autoptr(HpRequest) request = hp_exchange_read_request(exchange);
    g_autoptr(json_t) reply = hp_json_message_new("assistant", "Hello");
    if (request && exchange->counts_tokens)
        hp_exchange_answer_count(exchange, 7);
    else if (request)
        hp_exchange_answer(exchange, request, "m", &(HpResponseChoice){.message = reply},
                           (HpTokenCounts){7, 1, 0});
}

static char *ask_dup(const HpListener *listener, const char *line, const char *header,
                     const char *quoted)
{
    const char *port = strrchr(hp_listener_get_origin(listener), ':') + 1;
    struct sockaddr_in address = {AF_INET, htons((uint16_t)g_ascii_strtoull(port, NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int client = socket(AF_INET, SOCK_STREAM, 0);
    g_assert_cmpint(connect(client, (struct sockaddr *)&address, sizeof address), ==, 0);
    g_autofree char *text = g_strdup_printf("%s HTTP/1.0\r\n%s\r\nContent-Length: %zu\r\n\r\n%s",
                                            line, header, strlen(quoted), quoted);
    g_strdelimit(text, "'", '"');
    g_assert_cmpint(send(client, text, strlen(text), MSG_NOSIGNAL), ==, (gssize)strlen(text));
    GString *response = g_string_new(NULL);
    char piece[4096];
    for (ssize_t n = 0; (n = read(client, piece, sizeof piece)) > 0;)
        g_string_append_len(response, piece, n);
    close(client);
    return g_string_free(response, FALSE);
}

#define BEARER "Authorization: Bearer " KEY
#define PREFILL "{'messages': [{'role': 'assistant', 'content': 'Well'}]}"

static void test_listener(void)
{
    static const struct {
        const char *line, *header, *body;
        int status;
        const char *part;
    } cases[] = {
        {"POST /v1/chat/completions", BEARER, "{" HI "}", 200, "\"content\":\"Hello\""},
        {"POST /v1/responses", "authorization: bearer " KEY, "{" INPUT ", 'stream': true}", 200,
         "\n\nevent: response.completed\ndata: {"},
        {"POST /v1/messages?beta=true", "X-Api-Key: " KEY, "{" HI ", 'stream': true}", 200,
         "\n\nevent: message_stop\n"},
        {"POST /v1/messages", BEARER, PREFILL, 400, "can't continue"},
        {"POST /v1/messages/count_tokens", BEARER, PREFILL, 200, "{\"input_tokens\":7}"},
        {"POST /v1/responses", "Accept: */*", "{" INPUT "}", 401, "invalid_api_key"},
        {"POST /v1/responses", BEARER "0", "{" INPUT "}", 401, "invalid_api_key"},
        {"POST /v1/responses", "Authorization: Digest " KEY, "{" INPUT "}", 401, "invalid_api_key"},
        {"POST /v1/messages", "X-Api-Key: k-", "{" HI "}", 401, "authentication_error"},
        {"GET /v1/models", "X-Api-Key:", "", 401, "invalid_api_key"},
        {"GET /v1/models", BEARER, "", 200, "\"object\":\"list\""},
        {"GET /v1/models", BEARER "\r\nOrigin: null", "", 403, "web pages"},
        {"POST /v1/v1/messages", BEARER "\r\nanthropic-version: 1", "", 404, "not_found_error"},
    };
    HpListenerSettings settings = {"127.0.0.1", .model = "m", .n_threads = 2, .has_key = has_key,
                                   .handle = greet};
    g_autoptr(HpListener) listener = hp_listener_start(&settings, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *response =
            ask_dup(listener, cases[i].line, cases[i].header, cases[i].body);
        g_test_message("%s", response);
        g_assert_cmpint(g_ascii_strtoll(response + strlen("HTTP/1.1 "), NULL, 10), ==,
                        cases[i].status);
        g_assert_nonnull(strstr(response, cases[i].part));
    }
}

static void test_other_hosts_need_a_key(void)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_listener_start(&(HpListenerSettings){"0.0.0.0", .handle = greet}, &error));
    hp_test_assert_says(error, "needs an API key");
}

static void add_for_api(const HpApi *api, const char *name, gconstpointer data, GTestDataFunc test)
{
    g_autofree char *path = g_strconcat("/api", strrchr(api->path, '/'), "/", name, NULL);
    g_test_add_data_func(path, data, test);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        const HpApi *api = spellings[i].api;
        add_for_api(api, "spelling", &spellings[i], test_spelling);
        add_for_api(api, "reply-comes-back-the-same", api, test_reply_comes_back_the_same);
        add_for_api(api, "long-integers", api, test_long_integers_keep_their_digits);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *name = g_strconcat("refuses-", refusals[i].name, NULL);
        add_for_api(refusals[i].api, name, &refusals[i], test_refusal);
    }
    g_test_add_func("/api/thinking-switches", test_thinking_switches);
    g_test_add_func("/api/tool-choices", test_tool_choices);
    g_test_add_func("/api/listener", test_listener);
    g_test_add_func("/api/other-hosts-need-a-key", test_other_hosts_need_a_key);
    return g_test_run();
}
