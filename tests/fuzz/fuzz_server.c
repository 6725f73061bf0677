/* Requests to a running server of a tiny model, through a socket and on its own threads. */
#include "fuzz.h"

#include "serve/output.h"
#include "serve/server.h"
#include "support/support.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POST "POST /v1/chat/completions HTTP/1.0\r\n"

enum { MAX_CONTEXT = 768, SILENCE_SECONDS = 15 };

static HpModel *model;
static HpEngine *engine;
static HpServer *server;

static void stop_server(void)
{
    hp_server_free(server);
    hp_engine_free(engine);
    hp_model_free(model);
}

static uint16_t get_port(void)
{
    if (!server) {
        g_autofree char *folder = hp_test_source_path("tests/fixtures/llama");
        model = hp_model_open(folder, (HpProgress){0}, NULL);
        HpEngineOptions options = {.n_threads = 1,
                                   .memory_bytes = 64 << 20,
                                   .max_context = MAX_CONTEXT,
                                   .n_tokens = model->n_tokens};
        engine = hp_engine_new(&model->config, (HpWeightSource){hp_model_read_rows, model},
                               &options, NULL);
        HpServerSettings settings = {"127.0.0.1",       .name = "tiny",   .temperature = 1,
                                     .constrain = true, .thinking = true, .thinking_tokens = 2};
        server = hp_server_start(engine, model, &settings, NULL);
        g_assert_cmpint(atexit(stop_server), ==, 0);
    }
    return (uint16_t)g_ascii_strtoull(strrchr(hp_server_get_url(server), ':') + 1, NULL, 10);
}

/* Hangs up on a reply that takes long, at the server's first sign of life, and sets *is_whole. */
static GString *response_new(const char *bytes, size_t size_bytes, bool *is_whole)
{
    struct sockaddr_in address = {AF_INET, htons(get_port()), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int client = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval silence = {.tv_sec = SILENCE_SECONDS};
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof silence);
    g_assert_cmpint(connect(client, (struct sockaddr *)&address, sizeof address), ==, 0);
    send(client, bytes, size_bytes, MSG_NOSIGNAL);
    shutdown(client, SHUT_WR);
    GString *response = g_string_new(NULL);
    gint64 end_us = g_get_monotonic_time() + G_USEC_PER_SEC / 5;
    char piece[4096];
    ssize_t n = 0;
    do {
        n = TEMP_FAILURE_RETRY(read(client, piece, sizeof piece)); /* libFuzzer sets alarms */
        g_assert_true(n >= 0 || errno == ECONNRESET);              /* and not a silence */
        g_string_append_len(response, piece, MAX(n, 0));
    } while (n > 0 && g_get_monotonic_time() < end_us);
    *is_whole = n == 0;
    close(client);
    return response;
}

static int status_of(const GString *response)
{
    return g_str_has_prefix(response->str, "HTTP/1.") && response->len > strlen("HTTP/1.1 ")
               ? (int)g_ascii_strtoll(response->str + strlen("HTTP/1.1 "), NULL, 10)
               : 0;
}

/* Whatever comes, the next client is served. */
static bool check_http(const char *bytes, size_t size_bytes)
{
    static const char listing[] = "GET /v1/models HTTP/1.0\r\n\r\n";
    bool is_whole = false;
    g_autoptr(GString) response = response_new(bytes, size_bytes, &is_whole);
    g_autoptr(GString) next = response_new(listing, strlen(listing), &is_whole);
    g_assert_cmpint(status_of(next), ==, 200);
    return status_of(response) != 0;
}

/* A body gets an error, a stream that ends with the event `last`, or JSON with a list `replies`. */
static bool check_body(const char *path, const char *last, const char *replies, const char *bytes,
                       size_t size_bytes)
{
    g_autoptr(GString) request = g_string_new(NULL);
    g_string_printf(request, "POST %s HTTP/1.0\r\nContent-Length: %zu\r\n\r\n", path, size_bytes);
    g_string_append_len(request, bytes, (gssize)size_bytes);
    bool is_whole = false;
    g_autoptr(GString) response = response_new(request->str, request->len, &is_whole);
    int status = status_of(response);
    g_assert_true(status == 200 || status == 400);
    if (!is_whole)
        return status == 200;
    const char *body = strstr(response->str, "\r\n\r\n");
    g_autoptr(json_t) value = json_loads(body, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    if (status == 400)
        g_assert_nonnull(hp_json_get_string(json_object_get(value, "error"), "message"));
    else if (!g_regex_match_simple(last, body, G_REGEX_RAW, 0))
        g_assert_cmpuint(json_array_size(json_object_get(value, replies)), >, 0);
    return status == 200;
}

static bool check_chat_completions(const char *bytes, size_t size_bytes)
{
    return check_body("/v1/chat/completions", "\ndata: \\[DONE]\n\n$", "choices", bytes,
                      size_bytes);
}

static bool check_responses(const char *bytes, size_t size_bytes)
{
    return check_body("/v1/responses", "\nevent: response.(completed|incomplete)\n[^\n]*\n\n$",
                      "output", bytes, size_bytes);
}

static bool check_messages(const char *bytes, size_t size_bytes)
{
    return check_body("/v1/messages", "\nevent: message_stop\n[^\n]*\n\n$", "content", bytes,
                      size_bytes);
}

/* What is streamed of a reply, and its message, which must start with that. */
static json_t *served_new(const HpRequest *request, const char *text, size_t token_bytes)
{
    g_autoptr(HpOutput) output = hp_output_new(request, model->chat);
    g_autoptr(GString) streamed = g_string_new(NULL);
    for (bool is_complete = false; !is_complete && *text;) {
        g_autoptr(GString) token = g_string_new_len(text, (gssize)strnlen(text, token_bytes));
        text += token->len;
        is_complete = hp_output_add(output, token, NULL);
        HpPartialChoice partial = hp_output_get_partial(output);
        if (partial.content_bytes > streamed->len)
            g_string_append_len(streamed, partial.content + streamed->len,
                                (gssize)(partial.content_bytes - streamed->len));
    }
    hp_output_end(output, false);
    const json_t *message = hp_output_get_whole(output)->message;
    g_assert_true(g_str_has_prefix(hp_message_get_content(message), streamed->str));
    return json_deep_copy(message);
}

/* A served reply is the same however it is cut into tokens. */
static bool check_reply(const char *text, size_t size_bytes)
{
    get_port();
    g_autoptr(json_t) body =
        json_pack("{s:[o], s:[{s:s}], s:s}", "messages", hp_json_message_new("user", ""), "tools",
                  "name", "f", "stop", "STOP");
    if (size_bytes % 4 == 0)
        json_object_del(body, "tools");
    g_autoptr(HpRequest) request =
        hp_request_new(&hp_api_chat_completions, body, &(const char *){NULL}, NULL);
    g_autofree char *start = g_strndup(text, 256);
    g_autoptr(json_t) in_bytes = served_new(request, start, 1);
    g_autoptr(json_t) in_words = served_new(request, start, 2 + size_bytes % 7);
    hp_fuzz_assert_same(in_words, in_bytes);
    return true;
}

#define CALL                                                                                       \
    "<tool_call>\n{'name': 'f', 'arguments': {'a': [1, 0.5, '</tool_call>']}}\n</tool_call>"
#define SCHEMA "{'properties': {'a': {'enum': [1, 'b']}}, 'additionalProperties': false}"
#define HI "'messages': [{'role': 'user', 'content': 'Hi'}]"

static void add_deep_body(GPtrArray *seeds)
{
    g_autofree char *opening = g_strnfill(120, '['), *closing = g_strnfill(120, ']');
    GString *body = g_string_new(NULL);
    g_string_printf(body, "{'max_tokens': 1, 'messages': [{'role': 'tool', 'content': %s%s}]}",
                    opening, closing);
    g_strdelimit(body->str, "'", '"');
    g_ptr_array_add(seeds, body);
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"http", check_http,
     .seeds =
         HP_SEEDS("GET /v1/models/a%20b?c HTTP/1.1\r\nHost: localhost:1\r\n\r\n",
                  POST "Content-Length: 2\r\nExpect: 100-continue\r\n\r\n{}",
                  "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: "
                  "chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n")},
    {"chat-completions", check_chat_completions,
     HP_SEEDS(
         "{" HI ", 'max_tokens': 3, 'n': 2, 'seed': 1, 'stream': true, 'logprobs': true, "
         "'stop': ['a'], 'stream_options': {'include_usage': true}}",
         "{'messages': [{'role': 'assistant', 'tool_calls': [{'id': '1', 'name': 'f', 'arguments': "
         "'{}'}]}, {'role': 'tool', 'tool_call_id': '1', 'content': {'a': [1]}}], 'max_tokens': 2, "
         "'temperature': 0}",
         "{" HI ", 'max_tokens': 4, 'seed': 1, 'top_p': 0.5, 'top_k': 3, 'min_p': 0.1, "
         "'top_logprobs': 2, 'repetition_penalty': 2, 'frequency_penalty': -1, "
         "'response_format': {'type': 'json_object'}}",
         "{" HI ", 'max_tokens': 40, 'seed': 1, 'tool_choice': 'required', 'tools': [{'name': 'f', "
         "'strict': true, "
         "'parameters': {'required': ['a'], 'properties': {'a': {'anyOf': [{'$ref': '#'}, "
         "{'allOf': [{'type': 'string'}], 'maxLength': 2}, {'type': 'number', 'minimum': "
         "3}]}}}}]}"),
     add_deep_body},
    {"responses", check_responses,
     .seeds = HP_SEEDS(
         "{'input': 'Hi', 'instructions': 'a', 'max_output_tokens': 9, 'seed': 1, 'stream': true, "
         "'reasoning': {'effort': 'low'}, 'top_logprobs': 1, 'tools': [{'name': 'f'}], 'text': "
         "{'format': {'type': 'json_schema', 'schema': " SCHEMA "}}}",
         "{'input': [{'role': 'user', 'content': 'a'}, {'type': 'reasoning', 'summary': [{'text': "
         "'b'}]}, {'type': 'function_call', 'call_id': '1', 'name': 'f', 'arguments': '{}'}, "
         "{'type': 'function_call_output', 'call_id': '1', 'output': 'c'}], 'seed': 1, "
         "'max_output_tokens': 3, 'tools': [{'name': 'f'}], 'tool_choice': {'type': "
         "'allowed_tools', 'mode': 'auto', 'tools': [{'name': 'f'}]}}")},
    {"messages", check_messages,
     .seeds = HP_SEEDS(
         "{" HI ", 'system': [{'type': 'text', 'text': 'a'}], 'max_tokens': 20, 'seed': 1, "
         "'stream': true, 'thinking': {'type': 'enabled', 'budget_tokens': 2}, 'stop_sequences': "
         "['a'], 'output_config': {'format': {'type': 'json_schema', 'schema': " SCHEMA "}}}",
         "{'messages': [{'role': 'assistant', 'content': [{'type': 'thinking', 'thinking': 'a'}, "
         "{'type': 'tool_use', 'id': '1', 'name': 'f', 'input': {}}]}, {'role': 'user', 'content': "
         "[{'type': 'tool_result', 'tool_use_id': '1', 'content': 'b'}]}], 'max_tokens': 60, "
         "'seed': 1, 'tools': [{'name': 'f', 'input_schema': " SCHEMA "}], 'tool_choice': {'type': "
         "'tool', 'name': 'f'}}")},
    {"reply", check_reply,
     .seeds = HP_SEEDS(" Sure \u00e9\u4e2d. " CALL " Then ST\n" CALL " STOP x", "a <tool \xe4 b ")},
    {0},
};
