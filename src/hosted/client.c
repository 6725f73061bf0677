#include "hosted/client.h"

#include "base/conversation.h"
#include "base/poster.h"
#include "base/random.h"
#include "hosted/completion.h"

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
static const double first_pause_seconds = 0.5, longest_pause_seconds = 120;

struct HpClient {
    HpAddress *address;
    HpAccount *account;
    HpPoster *poster;
    GHashTable *requests; /* every Request that has not been answered */
    GQueue unsent;
    gint64 paused_until_us;
    unsigned quirks;
    uint32_t failures; /* a bit for each of the latest questions */
    size_t n_judged;
};

typedef struct {
    void *owner;
    json_t *body, *properties;
    char *key, *id;
    size_t n_retries, n_bytes;
    unsigned quirks; /* as it was last sent */
} Request;

static void request_free(void *data)
{
    Request *request = data;
    json_decref(request->body);
    json_decref(request->properties);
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
    *client = (HpClient){address, account, hp_poster_new(),
                         .requests = g_hash_table_new_full(NULL, NULL, request_free, NULL)};
    return client;
}

uint64_t hp_client_count_billed(const HpClient *client)
{
    return client->account->bill.tokens;
}

void hp_client_cancel(HpClient *client)
{
    hp_poster_cancel(client->poster);
    g_queue_clear(&client->unsent);
    g_hash_table_remove_all(client->requests);
}

void hp_client_free(HpClient *client)
{
    if (!client)
        return;
    hp_client_cancel(client);
    g_hash_table_unref(client->requests);
    hp_poster_free(client->poster);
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
    g_autofree char *words = json_dumps(request->body, JSON_COMPACT);
    g_autofree char *whole =
        g_strdup_printf("%s %" G_GUINT64_FORMAT " %s", client->address->url, question.salt, words);
    request->key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
    json_object_set_new(request->body, "max_tokens",
                        json_integer((json_int_t)client->account->settings.max_tokens));
    if (request->properties)
        demand_object(request);
    client->account->bill.questions++;
    g_hash_table_add(client->requests, request);
    g_queue_push_tail(&client->unsent, request);
}

static void send_request(HpClient *client, Request *request)
{
    g_autofree char *body = hp_completion_body_dup(request->body, client->quirks);
    request->quirks = client->quirks;
    request->n_bytes = strlen(body);
    hp_poster_send(client->poster, &(HpPost){client->address->url, body, client->address->key,
                                             client->address->is_loopback,
                                             client->account->settings.timeout_seconds, request});
}

/* ---- Answers ---- */

/* Servers quote a key that they refuse. */
static char *without_key_dup(const HpClient *client, const char *text)
{
    GString *clean = g_string_new(text);
    if (client->address->key)
        g_string_replace(clean, client->address->key, "[key]", 0);
    return g_string_free(clean, FALSE);
}

static char *describe_dup(const HpClient *client, const char *cause)
{
    g_autofree char *clean = without_key_dup(client, cause);
    g_autofree char *valid = g_utf8_make_valid(clean, -1);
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
    *answer = (HpAnswer){request->owner, NULL, g_strdup(text), g_steal_pointer(&object), n_tokens};
    return answer;
}

double hp_retry_pause_seconds(const char *key, size_t n_retries, double asked_seconds)
{
    HpRandom random = hp_random_fork_text(hp_random_seed(n_retries), key);
    double backoff =
        ldexp(first_pause_seconds, (int)n_retries) * (1 + hp_random_uniform(&random)) / 2;
    return fmin(asked_seconds > 0 ? asked_seconds : backoff, longest_pause_seconds);
}

/* Queues the request again, and returns NULL; or gives it up. All requests share the pause, since
 * what troubles one is likely to trouble the next. */
static HpAnswer *retry(HpClient *client, Request *request, const char *cause, double asked_seconds)
{
    if (request->n_retries == client->account->settings.retries)
        return failure_new(client, request, cause);
    double seconds = hp_retry_pause_seconds(request->key, request->n_retries++, asked_seconds);
    client->paused_until_us =
        MAX(client->paused_until_us, g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC));
    client->account->bill.retries++;
    g_queue_push_head(&client->unsent, request);
    return NULL;
}

static bool take_completion(HpClient *client, Request *request, const GString *body,
                            HpAnswer **answer, GError **error)
{
    HpAccount *account = client->account;
    HpCompletion completion = hp_completion_read(body);
    g_autofree char *text = completion.text;
    size_t n_tokens = completion.n_tokens ? completion.n_tokens
                                          : (request->n_bytes + body->len) / BYTES_PER_TOKEN;
    account->bill.tokens += n_tokens;
    if (completion.is_cut && (!text || request->id)) {
        *answer = failure_new(client, request, "the reply was cut off; raise hosted.max_tokens");
    } else if (!text) {
        g_autofree char *said = hp_completion_error_dup(body);
        g_autofree char *cause = g_strconcat("the response holds no reply: ", said, NULL);
        *answer = retry(client, request, cause, 0);
    } else {
        *answer = answer_new(client, request, text, n_tokens);
    }
    const char *usable = *answer ? (*answer)->text : NULL;
    return !account->cache.keep ||
           account->cache.keep(account->cache.data, request->key, usable, n_tokens, error);
}

static bool take_refusal(HpClient *client, Request *request, const HpPosted *posted,
                         HpAnswer **answer, GError **error)
{
    long status = posted->status;
    g_autofree char *message = hp_completion_error_dup(posted->body);
    g_autofree char *cause = g_strdup_printf("status %ld: %s", status, message);
    bool is_unpaid = status == 429 && strstr(posted->body->str, "insufficient_quota");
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
    else if (status == 408 || status == 409 || status == 429 || status >= 500)
        *answer = retry(client, request, cause, posted->retry_after_seconds);
    else
        *answer = failure_new(client, request, cause);
    return true;
}

static bool check_health(HpClient *client, const HpAnswer *answer, GError **error)
{
    if (answer->failure && client->failures == 0)
        note(client->account, "a question failed", answer->failure);
    client->account->bill.failed += answer->failure != NULL;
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
           hp_poster_count_pending(client->poster) < account->settings.concurrency) {
        Request *request = g_queue_peek_head(&client->unsent);
        g_autofree char *text = NULL;
        size_t n_tokens = 0;
        if (account->cache.find &&
            !account->cache.find(account->cache.data, request->key, &text, &n_tokens, error))
            return false;
        /* Requests under way are paid for already, so their answers are awaited and kept. */
        if (!text && is_spent(account))
            return hp_poster_count_pending(client->poster) > 0 ||
                   hp_fail(error, HP_ERROR_SERVICE,
                           "hosted models have used %" G_GUINT64_FORMAT
                           " tokens; to go on, raise hosted.budget_tokens from %zu",
                           account->bill.tokens, account->settings.budget_tokens);
        g_queue_pop_head(&client->unsent);
        if (text) {
            account->bill.cached++;
            *answer = answer_new(client, request, text, n_tokens);
            g_hash_table_remove(client->requests, request);
            return true;
        }
        send_request(client, request);
    }
    return true;
}

static bool receive(HpClient *client, HpAnswer **answer, GError **error)
{
    g_autoptr(HpPosted) posted = hp_poster_wait(client->poster, WAIT_MS);
    if (!posted)
        return true;
    Request *request = posted->owner;
    if (posted->failure)
        *answer = retry(client, request, posted->failure, 0);
    else if (!(posted->status / 100 == 2
                   ? take_completion(client, request, posted->body, answer, error)
                   : take_refusal(client, request, posted, answer, error)))
        return false;
    if (!*answer)
        return true;
    g_hash_table_remove(client->requests, request);
    return check_health(client, *answer, error);
}

bool hp_client_wait(HpClient *client, HpAnswer **answer, GError **error)
{
    const HpAccount *account = client->account;
    *answer = NULL;
    while (!*answer && g_hash_table_size(client->requests) > 0) {
        if ((account->goes_on && !account->goes_on(account->data, error)) ||
            !dispatch(client, answer, error) || (!*answer && !receive(client, answer, error))) {
            g_clear_pointer(answer, hp_answer_free);
            hp_client_cancel(client);
            return false;
        }
    }
    return true;
}
