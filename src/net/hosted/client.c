#include "net/hosted/client.h"

#include "base/random.h"
#include "chat/conversation.h"
#include "net/hosted/completion.h"
#include "net/hosted/originals.h"
#include "net/hosted/truncation.h"
#include "net/request_queue.h"

#include <math.h>
#include <string.h>

enum {
    WAIT_MS = 100,
    ID_LENGTH = 8,
    LEAST_JUDGED = 8, /* questions, before "most have failed" means anything */
    MOST_JUDGED = 32,
    MAX_CAUSE_CHARACTERS = 300,
    BYTES_PER_TOKEN = 3, /* a high guess at the cost, where the server gives none */
};
enum { HTTP_TOO_MANY_REQUESTS = 429 };
static const double first_pause_seconds = 0.5, first_limited_pause_seconds = 4,
                    longest_pause_seconds = 120;
static const double daily_quota_seconds = 3600; /* a longer wait is for a daily quota */

struct HpClient {
    HpAddress *address;
    HpAccount *account;
    HpRequestQueue *queue;
    GHashTable *requests; /* every Request that has not been answered */
    GQueue unsent;
    gint64 paused_until_us;
    unsigned quirks;
    uint32_t failures; /* a bit for each of the latest questions */
    size_t n_judged;
    size_t n_completions;
    HpOriginals *originals;
};

typedef struct {
    void *owner;
    json_t *body, *properties;
    json_t *conversation; /* the question's messages, if it has tools; else NULL */
    char *key, *id;
    size_t n_retries, n_bytes;
    unsigned quirks;      /* the client's, when it was last sent */
    size_t n_completions; /* likewise */
} Request;

static void request_free(void *data)
{
    Request *request = data;
    json_decref(request->body);
    json_decref(request->properties);
    json_decref(request->conversation);
    g_free(request->key);
    g_free(request->id);
    g_free(request);
}

void hp_answer_free(HpAnswer *answer)
{
    if (!answer)
        return;
    g_free(answer->failure);
    g_free(answer->text);
    json_decref(answer->object);
    g_free(answer);
}

HpClient *hp_client_new(const char *spec, HpAccount *account, GError **error)
{
    HpAddress *address = hp_address_new(spec, error);
    if (!address)
        return NULL;
    account->is_used = true;
    HpClient *client = g_new(HpClient, 1);
    *client = (HpClient){address, account, hp_request_queue_new(),
                         .requests = g_hash_table_new_full(NULL, NULL, request_free, NULL),
                         .originals = hp_originals_new()};
    return client;
}

uint64_t hp_client_count_billed(const HpClient *client)
{
    return client->account->bill.tokens;
}

static void drop_questions(HpClient *client)
{
    hp_request_queue_cancel(client->queue);
    g_queue_clear(&client->unsent);
    g_hash_table_remove_all(client->requests);
}

void hp_client_free(HpClient *client)
{
    if (!client)
        return;
    drop_questions(client);
    g_hash_table_unref(client->requests);
    hp_request_queue_free(client->queue);
    hp_originals_free(client->originals);
    hp_address_free(client->address);
    g_free(client);
}

/* ---- Asking ---- */

static void demand_object(Request *request)
{
    request->id = g_strndup(request->key, ID_LENGTH);
    json_t *properties = json_pack("{s:{s:s, s:[s]}}", "id", "type", "string", "enum", request->id);
    json_object_update(properties, request->properties);
    json_object_set_new(request->body, "response_format",
                        json_pack("{s:s, s:{s:s, s:b, s:o}}", "type", "json_schema", "json_schema",
                                  "name", "answer", "strict", true, "schema",
                                  hp_object_schema_take(properties)));
    json_t *messages = json_object_get(request->body, "messages");
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    json_object_set_new(
        last, "content",
        json_sprintf("%s\nAnswer with that one JSON object, and add \"id\": \"%s\".",
                     hp_json_get_string(last, "content"), request->id));
}

static char *cache_key_dup(const HpAddress *address, const json_t *body, uint64_t salt)
{
    g_autoptr(json_t) asked = json_copy((json_t *)body);
    json_object_update(asked, address->fields);
    g_autofree char *words = json_dumps(asked, JSON_COMPACT);
    g_autofree char *whole =
        g_strdup_printf("%s %" G_GUINT64_FORMAT " %s", address->url, salt, words);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
}

void hp_client_ask(HpClient *client, HpQuestion question)
{
    Request *request = g_new0(Request, 1);
    request->owner = question.owner;
    request->properties = question.properties;
    g_autoptr(json_t) messages = question.messages;
    g_autoptr(json_t) tools = question.tools;
    request->body =
        json_pack("{s:s*, s:o, s:f, s:O*}", "model", client->address->model, "messages",
                  hp_messages_for_wire_new(messages), "temperature", question.temperature, "tools",
                  json_array_size(tools) > 0 ? tools : NULL);
    request->key = cache_key_dup(client->address, request->body, question.salt);
    if (json_array_size(tools) > 0) {
        request->conversation = json_incref(messages);
        g_autoptr(json_t) restored = hp_originals_restore_new(client->originals, messages);
        json_object_set_new(request->body, "messages", hp_messages_for_wire_new(restored));
    }
    json_object_set_new(request->body, "max_tokens",
                        json_integer((json_int_t)client->account->settings.max_tokens));
    if (request->properties)
        demand_object(request);
    client->account->bill.questions++;
    client->account->has_failed = false;
    g_hash_table_add(client->requests, request);
    g_queue_push_tail(&client->unsent, request);
}

static void send_request(HpClient *client, Request *request)
{
    g_autofree char *body =
        hp_completion_body_dup(request->body, client->quirks, client->address->fields);
    request->n_completions = client->n_completions;
    request->quirks = client->quirks;
    request->n_bytes = strlen(body);
    hp_request_queue_send(client->queue,
                          &(HpPostRequest){client->address->url, body, client->address->key,
                                           client->address->is_loopback,
                                           client->account->settings.timeout_seconds, request});
}

/* ---- Answers ---- */

/* Servers quote a key that they refuse, and a proxy may echo its headers as a reply. JSON is spelt
 * anew first, so that no escape hides the key. */
static void mask_key(const HpClient *client, GString *body)
{
    g_autoptr(json_t) value =
        client->address->key ? hp_json_parse(body->str, body->len, NULL) : NULL;
    g_autofree char *plain = value ? json_dumps(value, JSON_COMPACT) : NULL;
    g_autofree char *masked = hp_address_mask_dup(client->address, plain ? plain : body->str);
    g_string_assign(body, masked);
}

static char *describe_dup(const HpClient *client, const char *cause)
{
    g_autofree char *valid = g_utf8_make_valid(cause, -1);
    g_autofree char *start =
        g_utf8_substring(valid, 0, MIN(g_utf8_strlen(valid, -1), MAX_CAUSE_CHARACTERS));
    return g_strdup_printf("%s: %s", client->address->url, start);
}

static HpAnswer *failure_new(const HpClient *client, const Request *request, const char *cause)
{
    HpAnswer *answer = g_new(HpAnswer, 1);
    *answer = (HpAnswer){request->owner, .failure = describe_dup(client, cause)};
    return answer;
}

static void note(const HpAccount *account, const char *event, const char *cause)
{
    if (account->note)
        account->note("%s: %s", event, cause);
}

static bool has_keys(const json_t *object, json_t *properties)
{
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        if (!json_object_get(object, json_object_iter_key(at)))
            return false;
    return true;
}

static HpAnswer *answer_new(const HpClient *client, const Request *request, const char *text,
                            size_t n_tokens)
{
    g_autoptr(json_t) object = request->id ? hp_tagged_object_new(text, request->id) : NULL;
    if (request->id && !(object && has_keys(object, request->properties)))
        return failure_new(client, request, "the reply lacks the JSON object that was asked for");
    HpAnswer *answer = g_new(HpAnswer, 1);
    *answer = (HpAnswer){request->owner, NULL, g_strdup(text), g_steal_pointer(&object),
                         .n_tokens = n_tokens};
    return answer;
}

double hp_retry_pause_seconds(const char *key, size_t n_retries, double asked_seconds,
                              bool is_rate_limited)
{
    HpRandom random = hp_random_fork_text(hp_random_seed(n_retries), key);
    double first = is_rate_limited ? first_limited_pause_seconds : first_pause_seconds;
    double backoff = ldexp(first, (int)n_retries) * (1 + hp_random_uniform(&random)) / 2;
    return fmin(asked_seconds > 0 ? asked_seconds : backoff, longest_pause_seconds);
}

static double asked_wait_seconds(const HpPostResponse *response)
{
    return response->retry_after_seconds > 0 ? response->retry_after_seconds
                                             : hp_completion_retry_seconds(response->body);
}

/* Queues the request again, and returns NULL; or gives it up. All requests share the pause, since
 * what troubles one is likely to trouble the next. */
static HpAnswer *retry(HpClient *client, Request *request, const char *cause,
                       const HpPostResponse *response)
{
    bool is_limited = response->status == HTTP_TOO_MANY_REQUESTS;
    /* While other requests get through a rate limit, this one's refusals don't count as
     * failures. */
    if (is_limited && client->n_completions > request->n_completions)
        request->n_retries = 0;
    if (request->n_retries == client->account->settings.retries)
        return failure_new(client, request, cause);
    double seconds = hp_retry_pause_seconds(request->key, request->n_retries++,
                                            asked_wait_seconds(response), is_limited);
    client->paused_until_us =
        MAX(client->paused_until_us, g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC));
    client->account->bill.retries++;
    g_queue_push_head(&client->unsent, request);
    return NULL;
}

/* In the cache, the server's own message lies beside an answer's text, under this key. */
static char *original_key_dup(const Request *request)
{
    return g_strconcat(request->key, " message", NULL);
}

static bool keep_original(HpClient *client, const Request *request, const HpCompletion *completion,
                          GError **error)
{
    const HpAnswerCache *cache = &client->account->cache;
    hp_originals_add(client->originals, request->conversation, completion->text,
                     completion->message);
    g_autofree char *key = original_key_dup(request);
    g_autofree char *spelt = json_dumps(completion->message, JSON_COMPACT);
    return !cache->keep || cache->keep(cache->data, key, spelt, 0, error);
}

static bool recall_original(HpClient *client, const Request *request, const char *text,
                            GError **error)
{
    const HpAnswerCache *cache = &client->account->cache;
    g_autofree char *key = original_key_dup(request), *spelt = NULL;
    if (!cache->find(cache->data, key, &spelt, &(size_t){0}, error))
        return false;
    g_autoptr(json_t) original = spelt ? hp_json_parse(spelt, strlen(spelt), NULL) : NULL;
    if (original)
        hp_originals_add(client->originals, request->conversation, text, original);
    return true;
}

/* Whether a reply that never ended may have been due to hairpin's own choice of temperature 0. */
static bool was_greedy(const HpClient *client, const Request *request)
{
    return request->id && hp_json_get_number(request->body, "temperature") == 0 &&
           !json_object_get(client->address->fields, "temperature") &&
           !(request->quirks & (HP_QUIRK_NO_GREEDY | HP_QUIRK_NO_TEMPERATURE));
}

static void ask_again_sampling(HpClient *client, Request *request)
{
    if (!(client->quirks & HP_QUIRK_NO_GREEDY))
        note(client->account, "a reply at temperature 0 didn't end, so the server's own is used",
             client->address->url);
    client->quirks |= HP_QUIRK_NO_GREEDY;
    client->account->bill.retries++;
    g_queue_push_head(&client->unsent, request);
}

/* NULL if the request has been queued again. */
static HpAnswer *weigh_completion(HpClient *client, Request *request,
                                  const HpPostResponse *response, const HpCompletion *completion,
                                  size_t n_tokens)
{
    const json_t *messages = json_object_get(request->body, "messages");
    if (hp_prompt_was_cut(messages, completion->n_prompt_tokens)) {
        g_autofree char *cause = g_strdup_printf(
            "the server cut the prompt to %zu tokens, of at least %zu; raise its context length "
            "(Ollama's is OLLAMA_CONTEXT_LENGTH)",
            completion->n_prompt_tokens, hp_count_least_tokens(messages));
        return failure_new(client, request, cause);
    }
    if (completion->is_cut && was_greedy(client, request)) {
        ask_again_sampling(client, request);
        return NULL;
    }
    if (completion->is_cut && (!completion->text || request->id))
        return failure_new(client, request, "the reply was cut off; raise hosted.max_tokens");
    if (completion->text) {
        HpAnswer *answer = answer_new(client, request, completion->text, n_tokens);
        answer->is_cut = completion->is_cut;
        return answer;
    }
    g_autofree char *said = hp_completion_error_dup(response->body);
    g_autofree char *cause = g_strconcat("the response holds no reply: ", said, NULL);
    return retry(client, request, cause, response);
}

static bool take_completion(HpClient *client, Request *request, const HpPostResponse *response,
                            HpAnswer **answer, GError **error)
{
    HpAccount *account = client->account;
    g_auto(HpCompletion) completion = hp_completion_read(response->body);
    size_t n_tokens = completion.n_tokens
                          ? completion.n_tokens
                          : (request->n_bytes + response->body->len) / BYTES_PER_TOKEN;
    account->bill.tokens += n_tokens;
    client->n_completions++;
    *answer = weigh_completion(client, request, response, &completion, n_tokens);
    const char *usable = *answer ? (*answer)->text : NULL;
    if (usable && request->conversation && !keep_original(client, request, &completion, error))
        return false;
    return !account->cache.keep ||
           account->cache.keep(account->cache.data, request->key, usable, n_tokens, error);
}

static bool take_refusal(HpClient *client, Request *request, const HpPostResponse *response,
                         HpAnswer **answer, GError **error)
{
    long status = response->status;
    g_autofree char *message = hp_completion_error_dup(response->body);
    g_autofree char *cause = g_strdup_printf("status %ld: %s", status, message);
    bool is_unpaid =
        status == HTTP_TOO_MANY_REQUESTS && (strstr(response->body->str, "insufficient_quota") ||
                                             asked_wait_seconds(response) > daily_quota_seconds);
    if (status < 400 || (status >= 401 && status <= 405) || is_unpaid) {
        g_autofree char *refusal = describe_dup(client, cause);
        return hp_fail(error, HP_ERROR_SERVICE, "%s%s", refusal,
                       status != 401 || client->address->key
                           ? ""
                           : " (no key was sent: name its variable, as in URL#MODEL,key=VARIABLE)");
    }
    unsigned quirks =
        status == 400 || status == 422 ? hp_completion_quirks(message) & ~request->quirks : 0;
    if (quirks & ~client->quirks & (HP_QUIRK_NO_SCHEMA | HP_QUIRK_NO_TEMPERATURE)) {
        g_autofree char *refusal = describe_dup(client, cause);
        note(client->account, "going on without a parameter", refusal);
    }
    client->quirks |= quirks;
    if (quirks)
        g_queue_push_head(&client->unsent, request);
    else if (status == 408 || status == 409 || status == HTTP_TOO_MANY_REQUESTS || status >= 500)
        *answer = retry(client, request, cause, response);
    else
        *answer = failure_new(client, request, cause);
    return true;
}

static bool check_health(HpClient *client, const HpAnswer *answer, GError **error)
{
    if (answer->failure && client->failures == 0)
        note(client->account, "a question failed", answer->failure);
    client->account->bill.failed += answer->failure != NULL;
    if (answer->failure)
        g_strlcpy(client->account->last_failure, answer->failure,
                  sizeof client->account->last_failure);
    client->failures = client->failures << 1 | (answer->failure != NULL);
    client->n_judged = MIN(client->n_judged + 1, MOST_JUDGED);
    size_t n_failed = (size_t)__builtin_popcount(client->failures);
    return !answer->failure || client->n_judged < LEAST_JUDGED ||
           2 * n_failed <= client->n_judged ||
           hp_fail(error, HP_ERROR_SERVICE, "%zu of the last %zu questions failed. The last: %s",
                   n_failed, client->n_judged, answer->failure);
}

/* ---- Waiting ---- */

static bool is_spent(const HpAccount *account)
{
    size_t budget = account->settings.budget_tokens;
    return budget && account->bill.tokens >= budget;
}

/* Sends what may be sent, unless it first comes upon an answer in the cache. */
static bool dispatch(HpClient *client, HpAnswer **answer, GError **error)
{
    HpAccount *account = client->account;
    while (client->unsent.length > 0 && g_get_monotonic_time() >= client->paused_until_us &&
           hp_request_queue_count_pending(client->queue) < account->settings.concurrency) {
        Request *request = g_queue_peek_head(&client->unsent);
        g_autofree char *text = NULL;
        size_t n_tokens = 0;
        if (account->cache.find &&
            !account->cache.find(account->cache.data, request->key, &text, &n_tokens, error))
            return false;
        /* Requests under way are paid for already, so their answers are awaited and kept. */
        if (!text && is_spent(account))
            return hp_request_queue_count_pending(client->queue) > 0 ||
                   hp_fail(error, HP_ERROR_SERVICE,
                           "hosted models have used %" G_GUINT64_FORMAT
                           " tokens; to go on, raise hosted.budget_tokens from %zu",
                           account->bill.tokens, account->settings.budget_tokens);
        g_queue_pop_head(&client->unsent);
        if (text) {
            if (request->conversation && !recall_original(client, request, text, error))
                return false;
            account->bill.cached++;
            *answer = answer_new(client, request, text, n_tokens);
            g_hash_table_remove(client->requests, request);
            return true;
        }
        send_request(client, request);
    }
    return true;
}

static bool receive(HpClient *client, int wait_ms, HpAnswer **answer, GError **error)
{
    g_autoptr(HpPostResponse) response = hp_request_queue_wait(client->queue, wait_ms);
    if (!response)
        return true;
    Request *request = response->owner;
    mask_key(client, response->body);
    if (response->failure)
        *answer = retry(client, request, response->failure, response);
    else if (!(response->status / 100 == 2
                   ? take_completion(client, request, response, answer, error)
                   : take_refusal(client, request, response, answer, error)))
        return false;
    if (!*answer)
        return true;
    g_hash_table_remove(client->requests, request);
    return check_health(client, *answer, error);
}

bool hp_client_poll(HpClient *client, int wait_ms, HpAnswer **answer, GError **error)
{
    HpAccount *account = client->account;
    *answer = NULL;
    if (g_hash_table_size(client->requests) == 0)
        return true;
    bool goes_on = wait_ms == 0 || !account->goes_on || account->goes_on(account->data, error);
    if (goes_on && dispatch(client, answer, error) &&
        (*answer || receive(client, wait_ms, answer, error)))
        return true;
    g_clear_pointer(answer, hp_answer_free);
    drop_questions(client);
    account->has_failed = goes_on;
    return false;
}

bool hp_client_wait(HpClient *client, HpAnswer **answer, GError **error)
{
    *answer = NULL;
    while (!*answer && g_hash_table_size(client->requests) > 0)
        if (!hp_client_poll(client, WAIT_MS, answer, error))
            return false;
    return true;
}

void hp_client_cancel(HpClient *client)
{
    const HpAccount *account = client->account;
    while (account->has_failed && account->cache.keep &&
           hp_request_queue_count_pending(client->queue) > 0) {
        g_autoptr(HpAnswer) answer = NULL;
        g_autoptr(GError) error = NULL;
        if ((account->goes_on && !account->goes_on(account->data, &error)) ||
            !receive(client, WAIT_MS, &answer, &error))
            break;
    }
    drop_questions(client);
}
