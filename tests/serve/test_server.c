/* A server of a tiny model, through sockets. tests/peers has the real SDKs use one. */
#include "chat/survey.h"
#include "net/request_queue.h"
#include "serve/server.h"
#include "support/files.h"
#include "support/support.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define POST "POST /v1/chat/completions HTTP/1.0\r\n"
#define HI "'messages': [{'role': 'user', 'content': 'Hi'}]"
#define TOOL(name)                                                                                 \
    "{'type': 'function', 'function': {'name': '" name "', 'parameters': {'type': 'object', "      \
    "'properties': {'x': {'enum': ['a', 'b']}}, 'required': ['x']}}}"
#define TOOLS "'tools': [" TOOL("f") ", " TOOL("g") "]"

enum { N_ENDLESS = 32, MAX_CONTEXT = 8192, MEMORY_MB = 256, WAIT_MS = 60000 };

static HpModel *model;
static HpEngine *engine, *spare_engine;
static HpServer *server;
static atomic_size_t n_wasted; /* tokens of the last reply that was broken off */

static void note(const char *line)
{
    if (g_str_has_suffix(line, "broken off"))
        n_wasted = g_ascii_strtoull(strchr(line, ',') + 1, NULL, 10);
}

/* ---- A client ---- */

static unsigned port_of(const HpServer *of)
{
    return (unsigned)g_ascii_strtoull(strrchr(hp_server_get_url(of), ':') + 1, NULL, 10);
}

static int send_text(const HpServer *to, const char *text)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port_of(to)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    g_assert_cmpint(connect(client, (struct sockaddr *)&address, sizeof address), ==, 0);
    g_assert_cmpint(send(client, text, strlen(text), MSG_NOSIGNAL), ==, (gssize)strlen(text));
    return client;
}

/* `body` is written with ' for ". */
static int send_request(const char *head, const char *body)
{
    g_autofree char *text =
        g_strdup_printf("%sContent-Length: %zu\r\n\r\n%s", head, strlen(body), body);
    return send_text(server, g_strdelimit(text, "'", '"'));
}

static char *read_to_end(int client)
{
    GString *text = g_string_new(NULL);
    char piece[4096];
    for (ssize_t n = 0; (n = read(client, piece, sizeof piece)) > 0;)
        g_string_append_len(text, piece, n);
    close(client);
    return g_string_free(text, FALSE);
}

static json_t *ask(const char *head, const char *body, int status)
{
    g_autofree char *response = read_to_end(send_request(head, body));
    g_test_message("%.500s", response);
    g_assert_cmpint(g_ascii_strtoll(response + strlen("HTTP/1.1 "), NULL, 10), ==, status);
    json_t *value = json_loads(strstr(response, "\r\n\r\n"), 0, NULL);
    g_assert_nonnull(value);
    return value;
}

static json_t *choice_of(const json_t *completion, size_t index)
{
    return json_array_get(json_object_get(completion, "choices"), index);
}

static const char *content_of(const json_t *choice)
{
    return hp_json_get_string(json_object_get(choice, "message"), "content");
}

/* ---- Replies ---- */

static HpReply *reply_alone_new(uint64_t seed, size_t max_tokens)
{
    g_autoptr(GArray) prompt = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode_trusted(model->tokenizer,
                                "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", prompt);
    HpGeneration generation = {&g_array_index(prompt, HpToken, 0),
                               prompt->len,
                               max_tokens,
                               hp_random_fork(hp_random_seed(seed), 0),
                               .stop_ids = model->stop_ids,
                               .n_stop_ids = model->n_stop_ids,
                               .reply = hp_reply_new(),
                               .temperature = 1};
    hp_engine_generate(spare_engine, &generation, 1);
    return generation.reply;
}

static void assert_is_reply(const json_t *completion, const HpReply *reply, size_t max_tokens)
{
    const json_t *choice = choice_of(completion, 0);
    bool is_cut = reply->ids->len == max_tokens;
    size_t n_text = reply->ids->len - !is_cut;
    g_autofree char *text =
        hp_tokenizer_decode(model->tokenizer, &g_array_index(reply->ids, HpToken, 0), n_text);
    g_assert_cmpstr(content_of(choice), ==, text);
    g_assert_cmpstr(hp_json_get_string(choice, "finish_reason"), ==, is_cut ? "length" : "stop");
    g_assert_cmpfloat(hp_json_get_number(json_object_get(completion, "usage"), "completion_tokens"),
                      ==, reply->ids->len);
    const json_t *tokens = json_object_get(json_object_get(choice, "logprobs"), "content");
    g_assert_cmpuint(json_array_size(tokens), ==, n_text);
    for (size_t i = 0; i < n_text; i++)
        g_assert_cmpfloat((float)hp_json_get_number(json_array_get(tokens, i), "logprob"), ==,
                          g_array_index(reply->logp, float, i));
}

static void test_clients_at_once_get_what_each_would_alone(void)
{
    enum { N_CLIENTS = 16, MAX_TOKENS = 300 };
    HpRequestQueue *requests = hp_request_queue_new();
    g_autofree char *url = g_strconcat(hp_server_get_url(server), "/chat/completions", NULL);
    uint64_t seeds[N_CLIENTS];
    for (size_t i = 0; i < N_CLIENTS; i++) {
        seeds[i] = i;
        g_autofree char *body = g_strdup_printf(
            "{" HI ", 'seed': %zu, 'max_tokens': %d, 'logprobs': true}", i, MAX_TOKENS);
        hp_request_queue_send(
            requests, &(HpPostRequest){url, g_strdelimit(body, "'", '"'), .bypasses_proxy = true,
                                       .timeout_seconds = WAIT_MS / 1e3, .owner = &seeds[i]});
    }
    size_t n_cut = 0;
    while (hp_request_queue_count_pending(requests) > 0) {
        g_autoptr(HpPostResponse) response = hp_request_queue_wait(requests, WAIT_MS);
        if (!response)
            continue;
        g_assert_cmpstr(response->failure, ==, NULL);
        g_autoptr(json_t) completion = json_loads(response->body->str, 0, NULL);
        g_autoptr(HpReply) reply = reply_alone_new(*(uint64_t *)response->owner, MAX_TOKENS);
        assert_is_reply(completion, reply, MAX_TOKENS);
        n_cut += reply->ids->len == MAX_TOKENS;
    }
    g_assert_true(n_cut > 0 && n_cut < N_CLIENTS);
    hp_request_queue_free(requests);
}

static void test_choices_differ(void)
{
    g_autoptr(json_t) completion =
        ask(POST, "{" HI ", 'n': 2, 'seed': 1, 'max_completion_tokens': 9}", 200);
    g_assert_nonnull(choice_of(completion, 1));
    g_assert_cmpstr(content_of(choice_of(completion, 0)), !=, content_of(choice_of(completion, 1)));
}

static void test_spelt_out_defaults_pass(void)
{
    json_decref(
        ask(POST "Host: localhost:80\r\n",
            "\xef\xbb\xbf{" HI ", 'model': 'any', 'max_tokens': 2.0, 'top_p': 1.0, "
            "'frequency_penalty': 0, 'presence_penalty': 0.0, 'logit_bias': {}, 'stop': [], "
            "'tools': [], 'tool_choice': 'auto', 'user': 'me', 'seed': null, 'audio': null, "
            "'stream': false, 'response_format': {'type': 'text'}}",
            200));
    json_decref(ask(POST "Host: 127.0.0.1\r\n",
                    "{" HI ", 'max_tokens': 2, 'temperature': 0, 'top_p': 0.5}", 200));
}

static void test_named_tool_is_called_once(void)
{
    enum { N_CHOICES = 8 };
    g_autoptr(json_t) completion = ask(POST,
                                       "{" HI ", " TOOLS ", 'n': 8, 'seed': 1, 'tool_choice': "
                                       "{'type': 'function', 'function': {'name': 'g'}}}",
                                       200);
    for (size_t i = 0; i < N_CHOICES; i++) {
        const char *reason = NULL, *name = NULL, *arguments = NULL;
        g_assert_cmpint(json_unpack(choice_of(completion, i), "{ss s{sn s[{s{ss ss}}!]}}",
                                    "finish_reason", &reason, "message", "content", "tool_calls",
                                    "function", "name", &name, "arguments", &arguments),
                        ==, 0);
        g_assert_cmpstr(reason, ==, "tool_calls");
        g_assert_cmpstr(name, ==, "g");
        g_assert_true(g_regex_match_simple("^{\"x\": \"[ab]\"}$", arguments, 0, 0));
    }
}

/* ---- The log ---- */

#define SECRET "sk-0123456789abcdef"

static bool count_messages(G_GNUC_UNUSED void *data, HpLogEntry *entry, HpLogRow *row,
                           G_GNUC_UNUSED GError **fault)
{
    const json_t *reply = json_array_get(entry->messages, json_array_size(entry->messages) - 1);
    const json_t *weight = json_object_get(reply, "weight");
    row->hash = json_array_size(entry->messages);
    row->marks = !weight || json_number_value(weight) > 0;
    g_assert_cmpuint(json_array_size(entry->tools), ==, 2);
    g_assert_cmpuint(json_object_size(entry->unread), ==, 0);
    return true;
}

static json_t *ask_recording(const HpServer *recording, const char *path, json_t *body)
{
    g_autofree char *json = json_dumps(body, 0);
    g_autofree char *text = g_strdup_printf("POST %s HTTP/1.0\r\nx-api-key: " SECRET
                                            "\r\nContent-Length: %zu\r\n\r\n%s",
                                            path, strlen(json), json);
    g_autofree char *response = read_to_end(send_text(recording, text));
    g_assert_true(g_str_has_prefix(response, "HTTP/1.1 200 "));
    return json_loads(strstr(response, "\r\n\r\n"), 0, NULL);
}

/* Two turns of one conversation, and a reply that is cut off, after what a killed server left. */
static void test_log_is_read_as_conversations(void)
{
    g_autofree char *folder = hp_test_scratch_dir(), *path = g_build_filename(folder, "log", NULL);
    hp_test_write(folder, "log", "{\"messages\": [{\"ro");
    HpServerSettings settings = {"127.0.0.1", .name = "tiny", .key = SECRET, .record = path};
    g_autoptr(HpServer) recording = hp_server_start(spare_engine, model, &settings, NULL);
    g_autoptr(json_t) body = hp_test_json(
        "{'input': [{'role': 'user', 'content': 'My key is " SECRET "'}], 'tools': [{'name': 'f', "
        "'parameters': {'properties': {}, 'additionalProperties': false}}, {'name': 'g'}], "
        "'tool_choice': {'name': 'f'}}");
    g_autoptr(json_t) first = ask_recording(recording, "/v1/responses", body);
    json_t *input = json_object_get(body, "input");
    json_array_extend(input, json_object_get(first, "output"));
    json_array_append_new(input, hp_test_json("{'type': 'function_call_output', 'output': 'ok'}"));
    json_decref(ask_recording(recording, "/v1/responses", body));
    g_autoptr(json_t) other = hp_test_json("{" HI ", " TOOLS ", 'max_tokens': 1}");
    json_decref(ask_recording(recording, "/v1/chat/completions", other));

    g_autoptr(HpLog) log = hp_log_open(path, NULL, (HpLogOptions){0}, NULL);
    g_auto(HpLogSurvey) survey = {0};
    g_assert_true(
        hp_log_survey(log, NULL, (HpSurveyVisitor){.accept = count_messages}, &survey, NULL));
    g_assert_cmpuint(survey.rows->len, ==, 2);
    const HpLogRow *rows = &g_array_index(survey.rows, HpLogRow, 0);
    g_assert_true(rows[0].hash == 4 && rows[0].marks && rows[1].hash == 2 && !rows[1].marks);
    g_autoptr(GBytes) written = hp_test_read(folder, "log");
    g_assert_null(strstr(g_bytes_get_data(written, NULL), SECRET));
}

/* ---- Refusals ---- */

static const struct Refusal {
    const char *name, *head, *body;
    int status;
    const char *param, *part;
} refusals[] = {
    {"not-json", POST, "{" HI, 400, NULL, "not JSON: column"},
    {"not-utf-8", POST, "{'a': '\xff'}", 400, NULL, "not JSON"},
    {"empty", POST, "", 400, NULL, "not JSON"},
    {"no-messages", POST, "[]", 400, "messages", "a list \"messages\""},
    {"image", POST, "{'messages': [{'role': 'user', 'content': [{'type': 'image_url'}]}]}", 400,
     "messages", "message 1 has content"},
    {"unknown", POST, "{" HI ", 'max_token': 5}", 400, "max_token", "no such parameter"},
    {"no-choices", POST, "{" HI ", 'n': 0}", 400, "n", "from 1 to 128"},
    {"temperature", POST, "{" HI ", 'temperature': '1'}", 400, "temperature", "a number"},
    {"empty-stop", POST, "{" HI ", 'stop': ['']}", 400, "stop", "a string"},
    {"required-without-tools", POST, "{" HI ", 'tool_choice': 'required'}", 400, "tool_choice",
     "needs tools"},
    {"absent-tool", POST, "{" HI ", " TOOLS ", 'tool_choice': {'function': {'name': 'h'}}}", 400,
     "tool_choice", "not among the tools"},
    {"strict-pattern", POST,
     "{" HI ", 'tools': [{'name': 'f', 'strict': true, 'input_schema': {'properties': {'a': "
     "{'pattern': '^x', 'format': 'uri'}}}}]}",
     400, "tools", "can't enforce: pattern (f). "},
    {"web-page", POST "Origin: http://page.test\r\n", "{" HI "}", 403, NULL, "web pages"},
    {"preflight",
     "OPTIONS /v1/chat/completions HTTP/1.0\r\nOrigin: null\r\nAccess-Control-Request-Method: "
     "POST\r\n",
     "", 403, NULL, "web pages"},
    {"other-name", "GET /v1/models HTTP/1.0\r\nHost: 127.0.0.1.page.test\r\n", "", 403, NULL,
     "localhost"},
    {"other-path", "GET /README.md HTTP/1.0\r\n", "", 404, NULL, "/v1/chat/completions"},
    {"other-method", "GET /v1/chat/completions HTTP/1.0\r\n", "", 405, NULL, "POST"},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    g_autoptr(json_t) body = ask(refusal->head, refusal->body, refusal->status);
    const json_t *error = json_object_get(body, "error");
    g_assert_cmpstr(hp_json_get_string(error, "type"), ==, "invalid_request_error");
    g_assert_cmpstr(hp_json_get_string(error, "param"), ==, refusal->param);
    g_assert_nonnull(strstr(hp_json_get_string(error, "message"), refusal->part));
}

static void test_oversized(void)
{
    g_autofree char *words = g_strnfill(HP_MAX_REQUEST_BYTES + 1, '7');
    json_decref(ask(POST, words, 413));
    g_autofree char *body =
        g_strdup_printf("{'messages': [{'role': 'user', 'content': '%.*s'}]}", MAX_CONTEXT, words);
    g_autoptr(json_t) refusal = ask(POST, body, 400);
    g_assert_cmpstr(hp_json_get_string(json_object_get(refusal, "error"), "code"), ==,
                    "context_length_exceeded");
}

static char *nested_dup(size_t depth)
{
    g_autofree char *opening = g_strnfill(depth, '['), *closing = g_strnfill(depth, ']');
    return g_strconcat(opening, closing, NULL);
}

#define DEEP_CALL                                                                                  \
    "'messages': [{'role': 'assistant', 'tool_calls': [{'name': 'f', 'arguments': '{\\'a\\': "
#define DEEP_CALL_END "}'}]}, {'role': 'tool', 'content': ''}]"

static void test_nesting(void)
{
    static const struct {
        const char *before, *after;
        size_t depth;
        int status;
    } cases[] = {
        {"'messages': [{'role': 'tool', 'content': ", "}]", HP_MAX_REQUEST_NESTING - 3, 200},
        {"'messages': [{'role': 'tool', 'content': ", "}]", HP_MAX_REQUEST_NESTING - 2, 400},
        {HI ", 'metadata': ", "", 2040, 400},
        {HI ", 'metadata': ", "", 100000, 400},
        /* Inside strings, which the limit doesn't look into. */
        {HI ", 'tools': '", "'", 2040, 400},
        {DEEP_CALL, DEEP_CALL_END, 400, 200},
        {DEEP_CALL, DEEP_CALL_END, 2040, 400}, /* the template has a limit of its own */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *nested = nested_dup(cases[i].depth);
        g_autofree char *body =
            g_strconcat("{'max_tokens': 1, ", cases[i].before, nested, cases[i].after, "}", NULL);
        g_autoptr(json_t) response = ask(POST, body, cases[i].status);
        const char *message = hp_json_get_string(json_object_get(response, "error"), "message");
        g_assert_true(!message || !strstr(message, "fixtures"));
    }
}

static void test_port_in_use(void)
{
    g_autoptr(GError) error = NULL;
    HpServerSettings settings = {"localhost", port_of(server), .name = "second"};
    g_assert_null(hp_server_start(spare_engine, model, &settings, &error));
    hp_test_assert_says(error, "in use");
}

/* ---- Slow clients ---- */

#define UNFINISHED POST "Content-Length: 1000\r\n\r\n{"

/* More of them than the server has threads. Without the watchdog, they would hold those a minute.
 */
static void test_stalled_clients_keep_nobody_out(void)
{
    static const char *const starts[] = {"", "POST /v1/chat", UNFINISHED,
                                         "GET /v1/models HTTP/1.0\r\nContent-Length: 9\r\n\r\n"};
    int clients[600];
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    g_assert_cmpint(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}), ==,
                    0);
    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++)
        clients[i] = send_text(server, starts[i % G_N_ELEMENTS(starts)]);
    g_test_timer_start();
    json_decref(ask(POST, "{" HI ", 'max_tokens': 2}", 200));
    g_assert_cmpfloat(g_test_timer_elapsed(), <, 15);
    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++)
        close(clients[i]);
}

static void test_trickling_client_is_cut_off(void)
{
    HpServerSettings settings = {"127.0.0.1", .name = "hasty", .client_timeout_seconds = 0.3};
    g_autoptr(HpServer) hasty = hp_server_start(spare_engine, model, &settings, NULL);
    int client = send_text(hasty, UNFINISHED);
    while (poll(&(struct pollfd){client, .events = POLLIN}, 1, 50) == 0)
        send(client, " ", 1, MSG_NOSIGNAL);
    g_autofree char *response = read_to_end(client);
    g_assert_true(g_str_has_prefix(response, "HTTP/1.1 408 "));
}

/* ---- Leaving ---- */

/* Replies that would fill the context. Returns once the response has begun. */
static int start_endless(const char *head, int n_choices, bool streams)
{
    size_t n_stop_ids = model->n_stop_ids;
    model->n_stop_ids = 0;
    g_autofree char *body =
        g_strdup_printf("{" HI ", 'n': %d, 'stream': %s}", n_choices, streams ? "true" : "false");
    int client = send_request(head, body);
    g_assert_cmpint(recv(client, &(char){0}, 1, MSG_PEEK), ==, 1);
    model->n_stop_ids = n_stop_ids;
    return client;
}

static void test_hanging_up_stops_the_reply(gconstpointer streams)
{
    n_wasted = 0;
    int client = start_endless(POST, N_ENDLESS, streams);
    /* A newcomer is served while that one goes on. */
    json_decref(ask(POST, "{" HI ", 'max_tokens': 2}", 200));
    close(client);
    for (int waited_ms = 0; n_wasted == 0 && waited_ms < WAIT_MS; waited_ms++)
        g_usleep(1000);
    g_assert_cmpuint(n_wasted, >, 0);
    g_assert_cmpuint(n_wasted, <, N_ENDLESS * MAX_CONTEXT / 2);
}

/* Its choices fill the batch, and the newcomer gets in long before they end. */
static void test_one_request_keeps_nobody_out(void)
{
    enum { BATCH = 128 };
    n_wasted = 0;
    int client = start_endless(POST, BATCH, false);
    json_decref(ask(POST, "{" HI ", 'max_tokens': 2}", 200));
    close(client);
    for (int waited_ms = 0; n_wasted == 0 && waited_ms < WAIT_MS; waited_ms++)
        g_usleep(1000);
    g_assert_cmpuint(n_wasted, >, 0);
    g_assert_cmpuint(n_wasted, <, BATCH * 2048);
}

/* It comes last. */
static void test_stopping_breaks_off_replies(void)
{
    int client = start_endless("POST /v1/chat/completions HTTP/1.1\r\n", N_ENDLESS, false);
    g_clear_pointer(&server, hp_server_free);
    g_autofree char *response = read_to_end(client);
    g_assert_true(g_str_has_suffix(response, "1\r\n \r\n"));
}

static HpEngine *engine_new(void)
{
    HpEngineOptions options = {
        .n_threads = 1, .memory_bytes = MEMORY_MB << 20, .n_tokens = model->n_tokens};
    return hp_engine_new(&model->config, (HpWeightSource){hp_model_read_rows, model}, &options,
                         NULL);
}

int main(int argc, char **argv)
{
    g_setenv("HAIRPIN_API_KEY", SECRET, TRUE);
    g_test_init(&argc, &argv, NULL);
    g_autofree char *folder = hp_test_source_path("tests/fixtures/llama");
    model = hp_model_open(folder, (HpProgress){0}, NULL);
    engine = engine_new();
    spare_engine = engine_new();
    HpServerSettings settings = {"127.0.0.1", .name = "tiny", .temperature = 1, .note = note};
    server = hp_server_start(engine, model, &settings, NULL);

    g_test_add_func("/server/clients-at-once", test_clients_at_once_get_what_each_would_alone);
    g_test_add_func("/server/choices-differ", test_choices_differ);
    g_test_add_func("/server/spelt-out-defaults-pass", test_spelt_out_defaults_pass);
    g_test_add_func("/server/named-tool-is-called-once", test_named_tool_is_called_once);
    g_test_add_func("/server/log", test_log_is_read_as_conversations);
    g_test_add_func("/server/oversized", test_oversized);
    g_test_add_func("/server/nesting", test_nesting);
    g_test_add_func("/server/stalled-clients", test_stalled_clients_keep_nobody_out);
    g_test_add_func("/server/trickling-client", test_trickling_client_is_cut_off);
    g_test_add_func("/server/port-in-use", test_port_in_use);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/server/refuses-", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    g_test_add_data_func("/server/hanging-up", NULL, test_hanging_up_stops_the_reply);
    g_test_add_data_func("/server/hanging-up-on-a-stream", "", test_hanging_up_stops_the_reply);
    g_test_add_func("/server/full-batch-of-one-request", test_one_request_keeps_nobody_out);
    g_test_add_func("/server/stopping", test_stopping_breaks_off_replies);
    int status = g_test_run();
    hp_server_free(server);
    hp_engine_free(engine);
    hp_engine_free(spare_engine);
    hp_model_free(model);
    return status;
}
