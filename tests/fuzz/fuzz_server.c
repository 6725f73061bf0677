/* Requests to a running server of a tiny model, through a socket and on its own threads. */
#include "fuzz.h"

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
        HpServerSettings settings = {"127.0.0.1", .name = "tiny", .temperature = 1,
                                     .constrain = true};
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

/* A body gets a completion, or an error in OpenAI's form. */
static bool check_body(const char *bytes, size_t size_bytes)
{
    g_autoptr(GString) request = g_string_new(NULL);
    g_string_printf(request, POST "Content-Length: %zu\r\n\r\n", size_bytes);
    g_string_append_len(request, bytes, (gssize)size_bytes);
    bool is_whole = false;
    g_autoptr(GString) response = response_new(request->str, request->len, &is_whole);
    int status = status_of(response);
    g_assert_true(status == 200 || status == 400);
    if (!is_whole)
        return status == 200;
    const char *body = strstr(response->str, "\r\n\r\n");
    g_autoptr(json_t) value = json_loads(body, JSON_ALLOW_NUL, NULL);
    if (status == 400)
        g_assert_nonnull(hp_json_get_string(json_object_get(value, "error"), "message"));
    else if (!g_str_has_suffix(body, "data: [DONE]\n\n"))
        g_assert_cmpuint(json_array_size(json_object_get(value, "choices")), >, 0);
    return status == 200;
}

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
    {"body", check_body,
     HP_SEEDS(
         "{" HI ", 'max_tokens': 3, 'n': 2, 'seed': 1, 'stream': true, 'logprobs': true, "
         "'stop': ['a'], 'stream_options': {'include_usage': true}}",
         "{'messages': [{'role': 'assistant', 'tool_calls': [{'id': '1', 'name': 'f', 'arguments': "
         "'{}'}]}, {'role': 'tool', 'tool_call_id': '1', 'content': {'a': [1]}}], 'max_tokens': 2, "
         "'temperature': 0}",
         "{" HI ", 'max_tokens': 40, 'seed': 1, 'tool_choice': 'required', 'tools': [{'name': 'f', "
         "'strict': true, "
         "'parameters': {'required': ['a'], 'properties': {'a': {'anyOf': [{'$ref': '#'}, "
         "{'allOf': [{'type': 'string'}], 'maxLength': 2}, {'type': 'number', 'minimum': "
         "3}]}}}}]}"),
     add_deep_body},
    {0},
};
