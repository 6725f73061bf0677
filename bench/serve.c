/* Compares the rate at which 16 clients get tokens from the server with that of the engine, given
 * the same prompts as one batch. Both write the same tokens, and each starts with an empty cache.
 */
#include "cli/command.h"
#include "measure.h"
#include "net/request_queue.h"
#include "run/policy.h"
#include "serve/server.h"

enum { N_CLIENTS = 16, MAX_TOKENS = 160, N_ROUNDS = 5, WAIT_SECONDS = 600 };

static json_t *messages_new(size_t client)
{
    g_autofree char *text =
        g_strdup_printf("Tell a long story about a cat of age %zu.", client + 1);
    return json_pack("[o]", hp_json_message_new("user", text));
}

static double engine_rate(const HpPolicy *policy)
{
    g_autoptr(GPtrArray) prompts = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    HpGeneration generations[N_CLIENTS];
    for (size_t i = 0; i < N_CLIENTS; i++) {
        g_autoptr(json_t) messages = messages_new(i);
        GArray *prompt = g_array_new(FALSE, FALSE, sizeof(HpToken));
        hp_chat_render_prompt(policy->model->chat, &(HpChatPrompt){messages, .n_messages = 1},
                              prompt, NULL);
        g_ptr_array_add(prompts, prompt);
        generations[i] = (HpGeneration){.prompt = &g_array_index(prompt, HpToken, 0),
                                        .n_prompt = prompt->len,
                                        .max_tokens = MAX_TOKENS,
                                        .stop_ids = policy->model->stop_ids,
                                        .n_stop_ids = policy->model->n_stop_ids,
                                        .reply = hp_reply_new()};
    }
    hp_engine_clear_cache(policy->engine);
    double start = wall_seconds();
    hp_engine_generate(policy->engine, generations, N_CLIENTS);
    double seconds = wall_seconds() - start, n_tokens = 0;
    for (size_t i = 0; i < N_CLIENTS; i++) {
        n_tokens += generations[i].reply->ids->len;
        hp_reply_free(generations[i].reply);
    }
    return n_tokens / seconds;
}

static double tokens_in(const HpPostResponse *response)
{
    const char *key = "\"completion_tokens\":";
    const char *count = response->failure ? NULL : g_strrstr(response->body->str, key);
    if (!count)
        g_error("a request failed: %s",
                response->failure ? response->failure : response->body->str);
    return g_ascii_strtod(count + strlen(key), NULL);
}

static double server_rate(const HpPolicy *policy, bool streams)
{
    hp_engine_clear_cache(policy->engine);
    g_autoptr(GError) error = NULL;
    HpServerSettings settings = {"127.0.0.1", .name = "bench"};
    g_autoptr(HpServer) server = hp_server_start(policy->engine, policy->model, &settings, &error);
    if (!server)
        g_error("%s", error->message);
    g_autofree char *url = g_strconcat(hp_server_get_url(server), "/chat/completions", NULL);
    HpRequestQueue *requests = hp_request_queue_new();
    double start = wall_seconds(), n_tokens = 0;
    for (size_t i = 0; i < N_CLIENTS; i++) {
        g_autoptr(json_t) request =
            json_pack("{so si sb s{sb}}", "messages", messages_new(i), "max_tokens", MAX_TOKENS,
                      "stream", streams, "stream_options", "include_usage", true);
        g_autofree char *body = json_dumps(request, 0);
        hp_request_queue_send(requests, &(HpPostRequest){url, body, .bypasses_proxy = true,
                                                         .timeout_seconds = WAIT_SECONDS});
    }
    while (hp_request_queue_count_pending(requests) > 0) {
        g_autoptr(HpPostResponse) response = hp_request_queue_wait(requests, WAIT_SECONDS * 1000);
        n_tokens += response ? tokens_in(response) : 0;
    }
    double seconds = wall_seconds() - start;
    hp_request_queue_free(requests);
    return n_tokens / seconds;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fprintf(stderr, "usage: %s MODEL [THREADS]\n", argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    HpPolicySettings settings = {.model = argv[1],
                                 .threads = argc == 3 ? g_ascii_strtoull(argv[2], NULL, 10) : 0};
    g_autoptr(HpPolicy) policy =
        hp_policy_open(&settings, (HpOrigin){0}, 0, (HpProgress){0}, &error);
    if (!policy)
        return report_error(error);
    engine_rate(policy); /* touches the memory that the others will use */
    for (size_t round = 0; round < N_ROUNDS; round++) {
        double engine = engine_rate(policy);
        double whole = server_rate(policy, false), streamed = server_rate(policy, true);
        hp_print_json_take(json_pack("{sf sf sf}", "engine_tokens_per_second", engine,
                                     "whole_share", whole / engine, "streamed_share",
                                     streamed / engine));
        fflush(stdout);
    }
    return 0;
}
