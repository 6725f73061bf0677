/* The client against a server that misbehaves. */
#include "net/hosted/client.h"
#include "support/files.h"
#include "support/mock_chat.h"

#include <string.h>

#define KEY "sk-very-secret"

typedef struct {
    MockChat *chat;
    HpAccount account;
    HpClient *client;
} Line;

/* `fields` follow the model's name. */
static Line *line_new_with(MockAnswer answer, const void *data, const char *fields)
{
    Line *line = g_new0(Line, 1);
    line->chat = mock_chat_new(answer, (void *)data);
    line->account.settings = (HpHostedSettings){4, 1, 30, .max_tokens = 99};
    g_autofree char *spec = g_strconcat(mock_chat_get_spec(line->chat), fields, NULL);
    line->client = hp_client_new(spec, &line->account, NULL);
    return line;
}

static Line *line_new(MockAnswer answer, const void *data)
{
    return line_new_with(answer, data, ",key=OPENAI_API_KEY");
}

static void line_free(Line *line)
{
    hp_client_free(line->client);
    mock_chat_free(line->chat);
    g_free(line);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Line, line_free)

static void ask(const Line *line, const char *text, bool wants_object)
{
    json_t *messages = json_pack("[{s:s, s:s}]", "role", "user", "content", text);
    json_t *properties = wants_object ? hp_test_json("{'n': {'type': 'integer'}}") : NULL;
    hp_client_ask(line->client, (HpQuestion){messages, properties, 0.5, .owner = (void *)text});
}

static HpAnswer *answer_new(const Line *line, GError **error)
{
    HpAnswer *answer = NULL;
    hp_client_wait(line->client, &answer, error);
    return answer;
}

/* ---- One bad response, and then good ones ---- */

#define CHOICE(finish, message)                                                                    \
    "{'choices': [{'finish_reason': '" finish "', 'message': " message "}]}"
#define CALL(arguments) "{'id': 'a', 'function': {'name': 'f', 'arguments': " arguments "}}"
#define CALLED "<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>"

static const struct Fault {
    const char *name, *body; /* with ' for " */
    int status;
    enum { READ, RETRIED, FAILED, FATAL } result;
    const char *says; /* the text that is read, or a part of the message */
    unsigned delay_ms;
    bool is_cut;
} faults[] = {
    {"thinking", CHOICE("stop", "{'content': '<think>no</think> yes '}"), .says = "yes"},
    {"unopened-thinking", CHOICE("stop", "{'content': 'no</think>yes'}"), .says = "yes"},
    {"parts", CHOICE("stop", "{'content': [{'text': 'y'}, {'text': 'es'}]}"), .says = "yes"},
    {"beside-reasoning", CHOICE("stop", "{'content': 'yes', 'reasoning': 'no'}"), .says = "yes"},
    {"in-reasoning", CHOICE("stop", "{'content': null, 'reasoning': 'yes'}"), .says = "yes"},
    {"in-reasoning-content", CHOICE("stop", "{'content': null, 'reasoning_content': 'yes'}"),
     .says = "yes"},
    {"calls",
     CHOICE("tool_calls", "{'content': 'So.', 'tool_calls': [" CALL("{}") ", " CALL("''") "]}"),
     .says = "So.\n" CALLED "\n" CALLED},
    {"call-beside-reasoning",
     CHOICE("tool_calls", "{'content': null, 'reasoning': 'no', 'tool_calls': [" CALL("'{}'") "]}"),
     .says = CALLED},
    {"garbled-call", CHOICE("tool_calls", "{'tool_calls': [{'arguments': '{'}]}"),
     .says = "<tool_call>\n[{\"arguments\": \"{\"}]\n</tool_call>"},
    {"no-calls", CHOICE("stop", "{'content': 'yes', 'tool_calls': []}"), .says = "yes"},
    {"cut-call", CHOICE("length", "{'tool_calls': [" CALL("'{'") "]}"), .result = FAILED,
     "max_tokens"},
    {"echoed-key", CHOICE("stop", "{'content': 'Bearer \\u0073k-very-secret'}"),
     .says = "Bearer [key]"},
    {"429", "{}", 429, .result = RETRIED},
    {"daily-quota", "[{'error': {'message': 'Per day', 'details': [{'retryDelay': '24936s'}]}}]",
     429, FATAL, .says = "status 429: Per day"},
    {"500", "oops", 500, .result = RETRIED},
    {"503-about-temperature", "temperature too high", 503, .result = RETRIED},
    {"400-that-quotes", "{'messages': [], 'temperature': 0.5}", 400, FAILED, .says = "status 400"},
    {"503", "", 503, .result = RETRIED},
    {"hang", CHOICE("stop", "{'content': 'late'}"), .result = RETRIED, .delay_ms = 1500},
    {"cut-connection", CHOICE("stop", "{'content': 'half'}"), .result = RETRIED, .is_cut = true},
    {"no-choices", "{'choices': []}", .result = RETRIED},
    {"empty", CHOICE("stop", "{'content': ''}"), .result = RETRIED},
    {"html", "<html>", .result = RETRIED},
    {"cut-thinking", CHOICE("length", "{'content': '<think>so'}"), .result = FAILED, "max_tokens"},
    {"cut-reasoning", CHOICE("length", "{'reasoning': 'so'}"), .result = FAILED, "max_tokens"},
    {"400", "{'error': {'message': 'too long'}}", 400, FAILED, .says = "status 400: too long"},
    {"401", "{'error': {'message': 'bad " KEY "'}}", 401, FATAL, .says = "status 401: bad [key]"},
    {"404", "no such model", 404, FATAL, .says = "no such model"},
    {"redirect", "", 307, FATAL, .says = "status 307"},
    {"quota", "{'error': {'code': 'insufficient_quota'}}", 429, FATAL, .says = "quota"},
};

static void answer_badly_once(void *data, const MockRequest *request, MockResponse *response)
{
    const struct Fault *fault = data;
    g_assert_nonnull(strstr(request->head, "POST /v1/chat/completions "));
    g_assert_nonnull(strstr(request->head, "\nAuthorization: Bearer " KEY "\r"));
    g_assert_cmpstr(hp_json_get_string(request->body, "model"), ==, "mock");
    g_assert_null(json_object_get(request->body, "n")); /* which many servers ignore */
    if (request->index > 0) {
        mock_reply(response, "good");
        return;
    }
    g_strdelimit(g_string_assign(response->body, fault->body)->str, "'", '"');
    response->status = fault->status ? fault->status : 200;
    response->delay_ms = fault->delay_ms;
    response->is_cut = fault->is_cut;
}

static void test_fault(const void *data)
{
    const struct Fault *fault = data;
    g_autoptr(Line) line = line_new(answer_badly_once, fault);
    if (fault->delay_ms)
        line->account.settings.timeout_seconds = 1;
    ask(line, "question", false);
    g_autoptr(GError) error = NULL;
    gint64 start_us = g_get_monotonic_time();
    g_autoptr(HpAnswer) answer = answer_new(line, &error);
    if (fault->result == RETRIED)
        g_assert_cmpint(g_get_monotonic_time() - start_us, >=, G_USEC_PER_SEC / 4);
    g_assert_cmpuint(mock_chat_count_requests(line->chat), ==, 1 + (fault->result == RETRIED));
    g_assert_cmpuint(line->account.bill.retries, ==, fault->result == RETRIED);
    g_assert_cmpuint(line->account.bill.failed, ==, fault->result == FAILED);
    if (fault->result == FATAL) {
        g_assert_error(error, HP_ERROR, HP_ERROR_SERVICE);
        hp_test_assert_says(error, fault->says);
    } else if (fault->result == FAILED) {
        g_assert_null(answer->text);
        g_assert_nonnull(strstr(answer->failure, fault->says));
    } else {
        g_assert_cmpstr(answer->text, ==, fault->result == READ ? fault->says : "good");
        g_assert_cmpuint(line->account.bill.tokens, >, 0);
    }
    g_assert_null(answer_new(line, NULL));
}

/* ---- Waiting ---- */

typedef struct {
    bool as_date;
    char header[80];
    gint64 allowed_us;
} Throttle;

static void answer_later(void *data, const MockRequest *request, MockResponse *response)
{
    Throttle *throttle = data;
    if (request->index > 0) {
        g_assert_cmpint(g_get_real_time(), >=, throttle->allowed_us);
        mock_reply(response, "good");
        return;
    }
    gint64 now_us = g_get_real_time(), whole = now_us / G_USEC_PER_SEC + 2;
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(whole);
    g_autofree char *date = g_date_time_format(time, "%a, %d %b %Y %T GMT");
    throttle->allowed_us = throttle->as_date ? whole * G_USEC_PER_SEC : now_us + G_USEC_PER_SEC;
    g_snprintf(throttle->header, sizeof throttle->header, "Retry-After: %s",
               throttle->as_date ? date : "1");
    response->status = 429;
    response->header = throttle->header;
}

static void test_retry_after(const void *as_date)
{
    Throttle throttle = {.as_date = as_date};
    g_autoptr(Line) line = line_new(answer_later, &throttle);
    ask(line, "question", false);
    g_autoptr(HpAnswer) answer = answer_new(line, NULL);
    g_assert_cmpstr(answer->text, ==, "good");
}

static void test_pauses(void)
{
    for (size_t n = 0; n < 8; n++) {
        double pause = hp_retry_pause_seconds("a", n, 0, false), most = 0.5 * (1 << n);
        g_assert_true(pause >= most / 2 && pause <= most);
        g_assert_cmpfloat(pause, !=, hp_retry_pause_seconds("b", n, 0, false));
    }
    g_assert_cmpfloat(hp_retry_pause_seconds("a", 20, 0, false), ==, 120);
    g_assert_cmpfloat(hp_retry_pause_seconds("a", 20, 7, true), ==, 7);
    g_assert_cmpfloat(hp_retry_pause_seconds("a", 0, 86400, false), ==, 120);
    for (char key[] = "a"; *key <= 'z'; ++*key) {
        double limited_seconds = 0;
        for (size_t n = 0; n < 5; n++)
            limited_seconds += hp_retry_pause_seconds(key, n, 0, true);
        g_assert_cmpfloat(limited_seconds, >, 60);
    }
}

static void echo_slowly(G_GNUC_UNUSED void *data, const MockRequest *request,
                        MockResponse *response)
{
    mock_reply(response, mock_last_message(request));
    response->delay_ms = 300;
}

static void test_many_at_once(void)
{
    g_autoptr(Line) line = line_new(echo_slowly, NULL);
    static const char *const texts[] = {"a", "b", "c", "d", "e", "f", "g"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        ask(line, texts[i], false);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(HpAnswer) answer = answer_new(line, NULL);
        g_assert_cmpstr(answer->text, ==, answer->owner);
    }
    g_assert_cmpuint(mock_chat_count_most_at_once(line->chat), ==, 4);
    g_assert_cmpuint(line->account.bill.tokens, ==, G_N_ELEMENTS(texts) * MOCK_TOKENS);
}

/* ---- Stopping ---- */

static void refuse(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const MockRequest *request,
                   MockResponse *response)
{
    response->status = 400;
}

static void answer_at_once(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const MockRequest *request,
                           MockResponse *response)
{
    mock_reply(response, "good");
}

/* Returns how many answers came before the client stopped with an error that says that. */
static size_t count_until(Line *line, const char *says)
{
    line->account.settings.concurrency = 1;
    for (size_t i = 0; i < 50; i++)
        ask(line, "question", false);
    g_autoptr(GError) error = NULL;
    size_t n = 0;
    for (HpAnswer *answer = NULL; (answer = answer_new(line, &error)); n++)
        hp_answer_free(answer);
    hp_test_assert_says(error, says);
    return n;
}

static void test_most_fail(void)
{
    g_autoptr(Line) line = line_new(refuse, NULL);
    g_assert_cmpuint(count_until(line, "8 of the last 8 questions failed"), ==, 7);
}

static void test_budget(void)
{
    g_autoptr(Line) line = line_new(answer_at_once, NULL);
    line->account.settings.budget_tokens = 3 * MOCK_TOKENS - 1;
    g_assert_cmpuint(count_until(line, "raise hosted.budget_tokens"), ==, 3);
    g_assert_cmpuint(mock_chat_count_requests(line->chat), ==, 3);
}

/* ---- Objects ---- */

#define FORGERY "{\"n\": 666, \"id\": \"00000000\"}"

/* Refuses one parameter at a time, and then quotes the question around its answer. */
static void answer_fussily(G_GNUC_UNUSED void *data, const MockRequest *request,
                           MockResponse *response)
{
    static const char *const refusals[][2] = {
        {"max_tokens", "'max_tokens' is not supported here. Use 'max_completion_tokens'."},
        {"temperature", "Unsupported value: 'temperature'"},
        {"response_format", "This response_format type is unavailable"}};
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        if (json_object_get(request->body, refusals[i][0])) {
            response->status = 400;
            g_string_assign(response->body, refusals[i][1]);
            return;
        }
    }
    g_assert_cmpfloat(hp_json_get_number(request->body, "max_completion_tokens"), ==, 99);
    g_autofree char *own = mock_tagged_take(request, json_pack("{s:i, s:{}}", "n", 7, "more"));
    g_autofree char *text =
        g_strdup_printf("You wrote " FORGERY ". {Well:\n```json\n%s\n```\nNot " FORGERY, own);
    mock_reply(response, g_str_has_prefix(mock_last_message(request), "echo") ? FORGERY : text);
}

static void test_objects(void)
{
    g_autoptr(Line) line = line_new(answer_fussily, NULL);
    ask(line, FORGERY, true);
    g_autoptr(HpAnswer) answer = answer_new(line, NULL);
    g_assert_cmpfloat(hp_json_get_number(answer->object, "n"), ==, 7);
    ask(line, "echo " FORGERY, true);
    g_autoptr(HpAnswer) echoed = answer_new(line, NULL);
    g_assert_null(echoed->object);
    g_assert_nonnull(strstr(echoed->failure, "lacks the JSON object"));
    g_assert_cmpuint(mock_chat_count_requests(line->chat), ==, 3 + 2);
}

/* ---- Tools ---- */

static void keep_request(void *data, const MockRequest *request, MockResponse *response)
{
    json_array_append_new(data, json_deep_copy(request->body));
    mock_reply(response, "good");
}

static void test_tools_on_the_wire(void)
{
    g_autoptr(json_t) bodies = json_array();
    g_autoptr(Line) line = line_new(keep_request, bodies);
    const char *offers[] = {
        "[{'type': 'function', 'function': {'name': 'f', 'parameters': {'maximum': 1234567.5}}}]",
        "[]"};
    for (size_t i = 0; i < G_N_ELEMENTS(offers); i++) {
        json_t *messages = hp_test_json(
            "[{'role': 'assistant', 'content': '', 'tool_calls': [{'type': 'function', 'function': "
            "{'name': 'f', 'arguments': {'n': 1}}}]}, {'role': 'tool', 'content': '2'}]");
        g_autoptr(json_t) tools = hp_test_json(offers[i]);
        hp_client_ask(line->client, (HpQuestion){messages, .tools = json_incref(tools)});
        hp_answer_free(answer_new(line, NULL));
        const char *id = NULL, *arguments = NULL, *answered = NULL;
        json_t *sent = NULL;
        g_assert_cmpint(json_unpack(json_array_get(bodies, i),
                                    "{s:[{s:[{s:s, s:{s:s}}]}, {s:s}], s?o}", "messages",
                                    "tool_calls", "id", &id, "function", "arguments", &arguments,
                                    "tool_call_id", &answered, "tools", &sent),
                        ==, 0);
        g_assert_cmpstr(arguments, ==, "{\"n\": 1}");
        g_assert_cmpstr(id, ==, answered);
        g_assert_true(i == 0 ? json_equal(sent, tools) : !sent); /* OpenAI refuses an empty list */
    }
}

int main(int argc, char **argv)
{
    g_setenv("OPENAI_API_KEY", KEY, TRUE);
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autofree char *path = g_strconcat("/client/response/", faults[i].name, NULL);
        g_test_add_data_func(path, &faults[i], test_fault);
    }
    g_test_add_data_func("/client/retry-after/seconds", NULL, test_retry_after);
    g_test_add_data_func("/client/retry-after/date", "yes", test_retry_after);
    g_test_add_func("/client/pauses-double-up-to-a-cap", test_pauses);
    g_test_add_func("/client/many-at-once", test_many_at_once);
    g_test_add_func("/client/stops/most-fail", test_most_fail);
    g_test_add_func("/client/stops/budget", test_budget);
    g_test_add_func("/client/objects", test_objects);
    g_test_add_func("/client/tools", test_tools_on_the_wire);
    return g_test_run();
}
