/* openenv: against a mock with one session, whose frames take every form that RFC 6455 allows.
 * tests/peers/test_openenv.py has the real server. */
#include "chat/calls.h"
#include "env/conformance.h"
#include "play.h"
#include "support/files.h"
#include "support/support.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define SCHEMA                                                                                     \
    "{\"action\": {\"properties\": {\"metadata\": {}, \"guess\": {\"type\": \"integer\"}}}, "      \
    "\"observation\": {\"properties\": {\"hint\": {}, \"best\": {}, \"secret\": {}}}}"

/* Guesses that make it misbehave. */
enum { RAISE = 100, SILENCE, HANG_UP, GARBAGE, HUGE_FRAME, LONG_HINT, LATE_PING };
enum { LONG_BYTES = 70000 };

static int listener, port;
static atomic_int n_sessions, n_pongs;

static void send_frame(int socket, int first_byte, const char *payload, uint64_t size)
{
    g_autoptr(GString) frame = g_string_append_c(g_string_new(NULL), (char)first_byte);
    int n_length = size < 126 ? 0 : size < 65536 ? 2 : 8;
    g_string_append_c(frame, (char)(n_length == 0 ? size : n_length == 2 ? 126 : 127));
    while (n_length-- > 0)
        g_string_append_c(frame, (char)(size >> 8 * n_length));
    /* Without a payload, the frame breaks off after its first byte. */
    g_string_append_len(frame, payload ? payload : "{", payload ? (gssize)size : 1);
    send(socket, frame->str, frame->len, MSG_NOSIGNAL);
}

/* In two fragments, with a ping between them. */
static void send_message(int socket, const char *type, json_t *data)
{
    g_autoptr(json_t) message = json_pack("{s:s, s:o}", "type", type, "data", data);
    g_autofree char *text = json_dumps(message, JSON_INDENT(8));
    send_frame(socket, 0x01, text, 5);
    send_frame(socket, 0x89, "early", 5);
    send_frame(socket, 0x80, text + 5, strlen(text) - 5);
}

static void send_error(int socket, const char *code)
{
    send_message(socket, "error", json_pack("{s:s, s:s}", "code", code, "message", "No."));
}

/* NULL once the client has gone. */
static json_t *receive_message(int socket)
{
    for (guchar head[2], bytes[8], mask[4]; recv(socket, head, 2, MSG_WAITALL) == 2;) {
        g_assert_true(head[0] & head[1] & 0x80);
        size_t size = head[1] & 0x7f, n_length = size == 126 ? 2 : size == 127 ? 8 : 0;
        if (n_length)
            recv(socket, bytes, n_length, MSG_WAITALL);
        for (size_t i = 0; i < n_length; i++)
            size = (i ? size << 8 : 0) | bytes[i];
        recv(socket, mask, 4, MSG_WAITALL);
        g_autofree char *payload = g_malloc0(size + 1);
        recv(socket, payload, size, size ? MSG_WAITALL : MSG_DONTWAIT);
        for (size_t i = 0; i < size; i++)
            payload[i] = (char)(payload[i] ^ mask[i % 4]);
        if (head[0] == 0x81)
            return hp_json_parse_with(payload, size, HP_JSON_EXACT, NULL);
        n_pongs += head[0] == 0x8a && g_str_equal(payload, "late");
    }
    return NULL;
}

static void send_hint(int socket, const char *hint, json_int_t secret, json_t *reward, bool done)
{
    send_message(socket, "observation",
                 json_pack("{s:{s:s, s:I, s:I}, s:o, s:b}", "observation", "hint", hint, "best",
                           secret, "secret", secret, "reward", reward, "done", done));
}

static void answer_step(int socket, const json_t *guess, json_int_t secret)
{
    json_int_t number = json_integer_value(guess);
    g_autofree char *filler = g_strnfill(LONG_BYTES, 'x');
    if (!json_is_integer(guess) || number == RAISE)
        send_error(socket, number ? "EXECUTION_ERROR" : "VALIDATION_ERROR");
    else if (number == HANG_UP)
        send_frame(socket, 0x88, "\x03\xe8", 2);
    else if (number == GARBAGE)
        send_frame(socket, 0x81, "oops", 4);
    else if (number == HUGE_FRAME)
        send_frame(socket, 0x81, NULL, INT64_MAX);
    else if (number == secret)
        send_hint(socket, "Right.", secret, json_true(), true);
    else if (number != SILENCE)
        send_hint(socket, number == LONG_HINT ? filler : "Wrong.", secret, json_real(-0.5), false);
    if (number == LATE_PING) {
        g_usleep(50000);
        send_frame(socket, 0x89, "late", 4);
    }
}

/* As a tool server. Its one tool gives two parts, of which the second quotes the arguments, or else
 * is an image. */
static void answer_tool(int socket, const json_t *action)
{
    const json_t *arguments = json_object_get(action, "arguments");
    g_autofree char *quoted = arguments ? hp_json_spaced_dup(arguments) : NULL;
    json_t *observation = hp_test_json(
        "{'tools': [{'name': 'echo'}], 'result': {'content': [{'type': 'text', 'text': 'Got'}]}}");
    json_array_append_new(json_object_get(json_object_get(observation, "result"), "content"),
                          json_object_size(arguments) > 0
                              ? json_pack("{s:s, s:s}", "type", "text", "text", quoted)
                              : hp_test_json("{'type': 'image', 'data': 'AAAA'}"));
    send_message(socket, "observation", json_pack("{s:o}", "observation", observation));
}

static void hold_session(int socket)
{
    for (json_int_t secret = 0;;) {
        g_autoptr(json_t) message = receive_message(socket);
        const char *type = hp_json_get_string(message, "type");
        const json_t *data = json_object_get(message, "data");
        if (!type || g_str_equal(type, "close"))
            return;
        if (g_str_equal(type, "state")) {
            send_message(socket, "state", json_object());
        } else if (g_str_equal(type, "reset")) {
            secret = (json_int_t)(hp_json_get_number(data, "seed") +
                                  hp_json_get_number(data, "offset")) %
                     10;
            send_hint(socket, "Guess.", secret, json_null(), false);
        } else if (json_object_get(data, "type")) {
            answer_tool(socket, data);
        } else {
            answer_step(socket, json_object_get(data, "guess"), secret);
        }
    }
}

static void upgrade(int socket, const char *key)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
    g_checksum_update(sum, (const guchar *)key, 24);
    g_checksum_update(sum, (const guchar *)"258EAFA5-E914-47DA-95CA-C5AB0DC85B11", -1);
    guchar digest[20];
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    g_autofree char *accept = g_base64_encode(digest, sizeof digest);
    dprintf(socket, "HTTP/1.1 101 Go\r\nsec-websocket-accept: %s\r\n\r\n", accept);
    if (n_sessions++ == 0)
        hold_session(socket);
    else
        send_error(socket, "CAPACITY_REACHED");
    n_sessions--;
    send_frame(socket, 0x88, "\x03\xe8", 2);
}

static void *serve(void *data)
{
    int socket = GPOINTER_TO_INT(data);
    char head[4096] = "";
    for (size_t n = 0; !strstr(head, "\r\n\r\n") && read(socket, head + n, 1) == 1;)
        n++;
    if (g_str_has_prefix(head, "GET /ws "))
        upgrade(socket, strstr(head, "Key: ") + strlen("Key: "));
    else if (g_str_has_prefix(head, "GET /schema "))
        dprintf(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" SCHEMA);
    else
        dprintf(socket, "HTTP/1.1 404 No\r\nConnection: close\r\n\r\n");
    shutdown(socket, SHUT_WR);
    while (read(socket, head, sizeof head) > 0)
        ;
    close(socket);
    return NULL;
}

static void *accept_all(G_GNUC_UNUSED void *data)
{
    for (int socket = 0; (socket = accept(listener, NULL, NULL)) >= 0;) {
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        pthread_t thread;
        pthread_create(&thread, NULL, serve, GINT_TO_POINTER(socket));
        pthread_detach(thread);
    }
    return NULL;
}

/* ---- The tests ---- */

static HpEnv *try_mock(const char *scheme, const char *rest, double timeout_seconds, GError **error)
{
    g_autofree char *spec = g_strdup_printf("openenv:%s127.0.0.1:%d%s", scheme, port, rest);
    return hp_env_open_with(spec, &(HpEnvSettings){true, .timeout_seconds = timeout_seconds},
                            error);
}

static HpEnv *open_mock(const char *rest, double timeout_seconds)
{
    g_autoptr(GError) error = NULL;
    HpEnv *env = try_mock("http://", rest, timeout_seconds, &error);
    g_assert_no_error(error);
    return env;
}

static void test_episode(void)
{
    g_autoptr(HpEnv) env = open_mock(",expert=best,reset.offset=2", 60);
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "seed-3", &step);
    g_assert_cmpstr(step.observation, ==, "Guess."); /* with neither the secret nor the advice */
    g_assert_cmpfloat(hp_test_step(state, "4").reward, ==, -0.5);
    g_assert_cmpuint(strlen(hp_test_step(state, "105").observation), ==, LONG_BYTES);
    for (size_t size = 1; size < 1000000; size *= 300) {
        g_autofree char *word = g_strnfill(size, 'x');
        g_assert_cmpstr(hp_test_step(state, word).observation, ==, "No.");
    }
    g_assert_cmpstr(hp_env_get_expert(state)[0], ==, "5");
    step = hp_test_step(state, "5");
    g_assert_true(step.success && step.reward == 1);
    g_assert_true(hp_env_check(env, 2, 1, NULL));
}

static void test_tool_arguments_and_results(void)
{
    g_autoptr(HpEnv) env = open_mock(",action=tools", 60);
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "seed-3", &step);
    step = hp_test_step(state, "<tool_call>{\"name\": \"echo\", \"arguments\": "
                               "{\"id\": 12345678901234567890123}}</tool_call>");
    g_assert_nonnull(strstr(step.observation, "Got\\n{\\\"id\\\": 12345678901234567890123}"));
    step = hp_test_step(state, "<tool_call>{\"name\": \"echo\"}</tool_call>");
    g_assert_nonnull(strstr(step.observation, "The result has content that is not text"));
}

static void test_settings(void)
{
    g_autoptr(HpEnv) env =
        try_mock("ws://", "/ws/, action=json,show=hint+secret,errors=show,tasks=20", 60, NULL);
    size_t n_tasks = 0;
    g_assert_cmpstr(hp_env_get_tasks(env, "test", &n_tasks, NULL)[0], ==, "seed-19");
    g_assert_cmpuint(n_tasks, ==, 2);
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "seed-3", &step);
    g_assert_cmpstr(step.observation, ==, "hint: Guess.\nsecret: 3");
    g_assert_cmpstr(hp_test_step(state, "3").observation, ==, "That is not a JSON object.");
    g_assert_cmpstr(hp_test_step(state, "{\"guess\": 100}").observation, ==, "No.");
    g_assert_true(hp_test_step(state, "{\"guess\": 3}").success);
}

static void test_refusals(void)
{
    static const char *const cases[][3] = {
        {"ftp://", "", "needs a server's URL"},
        {"http://me:key@", "", "with no user"},
        {"", "/other", "no OpenEnv server: /schema gave status 404"},
        {"", ",shw=hint", "the settings are"},
        {"", ",show", "expected SETTING=VALUE"},
        {"", ",tasks=2", "from 10 to"},
        {"", ",show=hnt", "no field \"hnt\"; the fields are hint, best, secret"},
        {"", ",action=text", "no field \"text\"; the fields are guess"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(try_mock(cases[i][0], cases[i][1], 60, &error));
        hp_test_assert_says(error, cases[i][2]);
    }
}

static void test_faults_cost_one_episode(void)
{
    static const char *const cases[][2] = {
        {"100", "EXECUTION_ERROR: No."},  {"101", "in time"},
        {"102", "closed the connection"}, {"103", "malformed message: oops"},
        {"104", "more than 100 MiB"},
    };
    g_autoptr(HpEnv) env = open_mock("", 1);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        HpStep step;
        g_autoptr(GError) error = NULL;
        g_autoptr(HpEnvState) state = hp_test_reset(env, "seed-1", &step);
        g_assert_false(hp_env_step(state, cases[i][0], &step, &error));
        hp_test_assert_says(error, cases[i][1]);
    }
}

static void test_pings_between_steps(void)
{
    g_autoptr(HpEnv) env = open_mock("", 60);
    g_autoptr(HpEnvState) state = hp_test_reset(env, "seed-1", &(HpStep){0});
    hp_test_step(state, "106");
    for (int waited_ms = 0; n_pongs == 0; waited_ms++, g_usleep(1000))
        g_assert_cmpint(waited_ms, <, 60000);
}

static void *win(void *env)
{
    g_autoptr(HpEnvState) state = hp_test_reset(env, "seed-1", &(HpStep){0});
    g_assert_true(hp_test_step(state, "1").success);
    return NULL;
}

static void test_one_session(void)
{
    g_autoptr(HpEnv) env = open_mock("", 60);
    g_assert_cmpuint(hp_env_max_states(env), ==, 1);
    pthread_t threads[4];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_create(&threads[i], NULL, win, env);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_join(threads[i], NULL);
    g_autoptr(GError) error = NULL;
    g_assert_null(try_mock("", "", 0.3, &error));
    g_assert_true(strstr(error->message, "CAPACITY_REACHED") || strstr(error->message, "in time"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    listener = hp_test_bind(&port);
    listen(listener, 16);
    pthread_t thread;
    pthread_create(&thread, NULL, accept_all, NULL);
    g_test_add_func("/openenv/episode", test_episode);
    g_test_add_func("/openenv/tool-arguments-and-results", test_tool_arguments_and_results);
    g_test_add_func("/openenv/settings", test_settings);
    g_test_add_func("/openenv/refusals", test_refusals);
    g_test_add_func("/openenv/faults-cost-one-episode", test_faults_cost_one_episode);
    g_test_add_func("/openenv/pings-between-steps", test_pings_between_steps);
    g_test_add_func("/openenv/one-session", test_one_session);
    return g_test_run();
}
