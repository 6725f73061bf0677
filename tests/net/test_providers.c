/* The client against mocks that have the habits of real providers. */
#include "chat/calls.h"
#include "net/hosted/client.h"
#include "net/hosted/completion.h"
#include "support/files.h"
#include "support/mock_chat.h"

#include <string.h>

static const HpHostedSettings settings = {1, 1, 30, .max_tokens = 99};

static HpClient *client_new(const MockChat *chat, const char *fields, HpAccount *account)
{
    g_autofree char *spec = g_strconcat(mock_chat_get_spec(chat), fields, NULL);
    return hp_client_new(spec, account, NULL);
}

static HpAnswer *answer_new(HpClient *client, HpQuestion question)
{
    HpAnswer *answer = NULL;
    g_autoptr(GError) error = NULL;
    hp_client_ask(client, question);
    hp_client_wait(client, &answer, &error);
    g_assert_no_error(error);
    return answer;
}

/* As a teacher is asked: for an object, at temperature 0. */
static HpQuestion review_of(const char *text)
{
    return (HpQuestion){json_pack("[o]", hp_json_message_new("user", text)),
                        .properties = hp_test_json("{'n': {'type': 'integer'}}")};
}

static void respond(MockResponse *response, int status, const char *quoted)
{
    response->status = status;
    g_strdelimit(g_string_assign(response->body, quoted)->str, "'", '"');
}

/* ---- Fields that must come back ---- */

#define SIGNED_CALL                                                                                \
    "{'id': 'Xy7aB9cD1', 'type': 'function', 'extra_content': {'google': {'thought_signature': "   \
    "'c2ln'}}, 'function': {'name': 'f', 'arguments': '{}'}}"

static void answer_strictly(void *bodies, const MockRequest *request, MockResponse *response)
{
    json_array_append_new(bodies, json_deep_copy(request->body));
    const json_t *reply = json_array_get(json_object_get(request->body, "messages"), 1);
    const json_t *call = json_array_get(json_object_get(reply, "tool_calls"), 0);
    if (!reply)
        respond(response, 200,
                "{'choices': [{'message': {'role': 'assistant', 'content': null, 'refusal': null, "
                "'annotations': [], 'reasoning_content': 'Hm.', 'tool_calls': [" SIGNED_CALL
                "]}}]}");
    else if (!json_object_get(call, "extra_content"))
        respond(response, 400,
                "[{'error': {'message': 'Function call is missing a thought_signature'}}]");
    else if (!json_object_get(reply, "reasoning_content"))
        respond(response, 400,
                "{'error': {'message': 'The reasoning_content must be passed back'}}");
    else
        mock_reply(response, "Done.");
}

/* After `action`, if there is one, and its result. */
static HpQuestion turn_after(const char *action)
{
    json_t *messages = hp_test_json("[{'role': 'user', 'content': 'Go.'}]");
    if (action) {
        json_array_append_new(messages, hp_reply_parse(action));
        json_array_append_new(messages, hp_json_message_new("tool", "2"));
    }
    return (HpQuestion){messages,
                        .tools = hp_test_json("[{'type': 'function', 'function': {'name': 'f'}}]")};
}

static bool find(void *kept, const char *key, char **text, size_t *n_tokens,
                 G_GNUC_UNUSED GError **error)
{
    *text = g_strdup(hp_json_get_string(kept, key));
    *n_tokens = 0;
    return true;
}

static bool keep(void *kept, const char *key, const char *text, G_GNUC_UNUSED size_t n_tokens,
                 G_GNUC_UNUSED GError **error)
{
    return json_object_set_new(kept, key, hp_json_nullable_new(text)) == 0;
}

/* A resumed run has the first answer only from its cache. */
static void test_own_fields_come_back(const void *is_resumed)
{
    g_autoptr(json_t) bodies = json_array(), kept = json_object();
    g_autoptr(MockChat) chat = mock_chat_new(answer_strictly, bodies);
    HpAccount account = {settings, .cache = {find, keep, kept}};
    if (is_resumed) {
        g_autoptr(HpClient) earlier = client_new(chat, "", &account);
        hp_answer_free(answer_new(earlier, turn_after(NULL)));
    }
    g_autoptr(HpClient) client = client_new(chat, "", &account);
    g_autoptr(HpAnswer) first = answer_new(client, turn_after(NULL));
    g_autoptr(HpAnswer) second = answer_new(client, turn_after(first->text));
    g_assert_cmpstr(second->text, ==, "Done.");
    g_assert_cmpuint(json_array_size(bodies), ==, 2);
    g_autoptr(json_t) expected = hp_test_json(
        "[{'role': 'user', 'content': 'Go.'}, {'role': 'assistant', 'content': '', "
        "'reasoning_content': 'Hm.', 'tool_calls': [" SIGNED_CALL "]}, {'role': 'tool', "
        "'content': '2', 'tool_call_id': 'Xy7aB9cD1'}]");
    g_assert_true(json_equal(json_object_get(json_array_get(bodies, 1), "messages"), expected));
}

static void test_calls_from_elsewhere(void)
{
    g_autoptr(json_t) bodies = json_array();
    g_autoptr(MockChat) chat = mock_chat_new(answer_strictly, bodies);
    HpAccount account = {.settings = settings};
    g_autoptr(HpClient) client = client_new(chat, "", &account);
    for (size_t n_requests = 3; n_requests <= 4; n_requests++) {
        g_autoptr(HpAnswer) answer =
            answer_new(client, turn_after("<tool_call>{\"name\": \"f\"}</tool_call>"));
        g_assert_cmpstr(answer->text, ==, "Done.");
        g_assert_cmpuint(json_array_size(bodies), ==, n_requests);
    }
}

/* ---- Rate limits ---- */

static void test_delay_in_the_body(void)
{
    g_autoptr(GString) body =
        g_string_new("[{\"error\": {\"code\": 429, \"details\": [{\"violations\": []}, "
                     "{\"retryDelay\": \"57s\"}]}}]");
    g_assert_cmpfloat(hp_completion_retry_seconds(body), ==, 58);
}

/* ---- Temperature and other fields ---- */

static void loop_if_greedy(void *bodies, const MockRequest *request, MockResponse *response)
{
    json_array_append_new(bodies, json_deep_copy(request->body));
    const json_t *temperature = json_object_get(request->body, "temperature");
    if (temperature && json_number_value(temperature) == 0)
        respond(
            response, 200,
            "{'choices': [{'finish_reason': 'length', 'message': {'reasoning': 'Wait, wait'}}]}");
    else
        mock_reply_tagged_take(request, response, json_pack("{s:i}", "n", 7));
}

static const struct Sampling {
    const char *name, *fields;
    bool is_answered;
    size_t n_requests; /* for two questions */
    const char *sent;  /* a part of the last one */
} samplings[] = {
    {"default", "", true, 3, "\"max_tokens\":99"},
    {"named", ",temperature=0.5,kwargs.thinking=false", true, 2, "\"kwargs\":{\"thinking\":false}"},
    {"left-out", ",temperature=null,max_completion_tokens=5", true, 2,
     "\"max_completion_tokens\":5"},
    {"greedy", ",temperature=0", false, 2, "\"temperature\":0"},
};

static void test_sampling(const void *data)
{
    const struct Sampling *c = data;
    g_autoptr(json_t) bodies = json_array();
    g_autoptr(MockChat) chat = mock_chat_new(loop_if_greedy, bodies);
    HpAccount account = {.settings = settings};
    g_autoptr(HpClient) client = client_new(chat, c->fields, &account);
    for (size_t i = 0; i < 2; i++) {
        g_autoptr(HpAnswer) answer = answer_new(client, review_of("Well?"));
        g_assert_cmpint(answer->object != NULL, ==, c->is_answered);
    }
    g_assert_cmpuint(json_array_size(bodies), ==, c->n_requests);
    g_autofree char *last = json_dumps(json_array_get(bodies, c->n_requests - 1), JSON_COMPACT);
    g_assert_nonnull(strstr(last, c->sent));
}

/* ---- Prompts that are cut ---- */

static const struct Length {
    const char *name, *sentence; /* which the prompt holds 1000 times */
    int n_read;
    bool is_cut;
} lengths[] = {
    {"whole", "Go to shelf 3. ", 5000, false},
    {"halved", "Go to shelf 3. ", 2050, true},
    {"not-counted", "Go to shelf 3. ", 0, false},
    {"long-tokens", "                internationalization ================ ", 2050, false},
    {"chinese-whole", "维尔港口建于十九世纪初期。", 7000, false},
    {"chinese-cut", "维尔港口建于十九世纪初期。", 2050, true},
};

static void count_tokens(void *data, const MockRequest *request, MockResponse *response)
{
    g_autofree char *text = mock_tagged_take(request, json_pack("{s:i}", "n", 7));
    g_autoptr(json_t) completion =
        json_pack("{s:[{s:{s:s}}], s:{s:i}}", "choices", "message", "content", text, "usage",
                  "prompt_tokens", ((const struct Length *)data)->n_read);
    g_autofree char *body = json_dumps(completion, 0);
    g_string_assign(response->body, body);
}

static void test_length(const void *data)
{
    const struct Length *c = data;
    g_autoptr(MockChat) chat = mock_chat_new(count_tokens, (void *)c);
    HpAccount account = {.settings = settings};
    g_autoptr(HpClient) client = client_new(chat, "", &account);
    g_autoptr(GString) prompt = g_string_new(NULL);
    for (size_t i = 0; i < 1000; i++)
        g_string_append(prompt, c->sentence);
    g_autoptr(HpAnswer) answer = answer_new(client, review_of(prompt->str));
    g_assert_cmpint(answer->object == NULL, ==, c->is_cut);
    g_assert_true(!c->is_cut || strstr(answer->failure, "cut the prompt to 2050 tokens"));
}

/* ---- Keys ---- */

static void echo_head(G_GNUC_UNUSED void *data, const MockRequest *request, MockResponse *response)
{
    mock_reply(response, request->head);
}

static void test_keys(void)
{
    static const char *const cases[][2] = {{"", NULL},
                                           {",key=OPENAI_API_KEY", "Bearer [key]\r"},
                                           {",key=PLACEHOLDER", "Bearer none\r"}};
    g_autoptr(MockChat) chat = mock_chat_new(echo_head, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) kept = json_object();
        HpAccount account = {settings, .cache = {find, keep, kept}};
        g_autoptr(HpClient) client = client_new(chat, cases[i][0], &account);
        g_autoptr(HpAnswer) answer = answer_new(client, turn_after(NULL));
        g_assert_true(cases[i][1] ? strstr(answer->text, cases[i][1]) != NULL
                                  : !strstr(answer->text, "Bearer"));
        g_autofree char *stored = json_dumps(kept, 0);
        g_assert_true(strstr(stored, "POST") && !strstr(stored, "sk-very-secret"));
    }
}

static void test_tagged_object_as_python_writes_it(void)
{
    g_autoptr(json_t) object = hp_tagged_object_new(
        "So: {\"id\": \"7\", \"lesson\": \"cut \\ud83d\", \"order\": 12345678901234567890123}.",
        "7");
    g_assert_cmpstr(hp_json_get_string(object, "lesson"), ==, "cut \ufffd");
    g_assert_cmpstr(hp_json_get_big_integer(json_object_get(object, "order")), ==,
                    "12345678901234567890123");
}

int main(int argc, char **argv)
{
    g_setenv("OPENAI_API_KEY", "sk-very-secret", TRUE);
    g_setenv("PLACEHOLDER", "none", TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/providers/own-fields/come-back", NULL, test_own_fields_come_back);
    g_test_add_data_func("/providers/own-fields/after-resuming", "yes", test_own_fields_come_back);
    g_test_add_func("/providers/own-fields/stand-ins", test_calls_from_elsewhere);
    g_test_add_func("/providers/delay-in-the-body", test_delay_in_the_body);
    for (size_t i = 0; i < G_N_ELEMENTS(samplings); i++) {
        g_autofree char *path = g_strconcat("/providers/temperature/", samplings[i].name, NULL);
        g_test_add_data_func(path, &samplings[i], test_sampling);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        g_autofree char *path = g_strconcat("/providers/prompt/", lengths[i].name, NULL);
        g_test_add_data_func(path, &lengths[i], test_length);
    }
    g_test_add_func("/providers/tagged-object-as-python-writes-it",
                    test_tagged_object_as_python_writes_it);
    g_test_add_func("/providers/keys", test_keys);
    return g_test_run();
}
