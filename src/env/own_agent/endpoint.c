#include "env/own_agent/endpoint.h"

#include "base/child.h"
#include "base/secrets.h"
#include "chat/calls.h"
#include "chat/conversation.h"
#include "env/own_agent/other_models.h"
#include "net/api/listener.h"

#include <errno.h>
#include <pthread.h>
#include <sys/random.h>

#define MODEL_NAME "hairpin"

enum { KEY_BYTES = 24, BYTES_PER_TOKEN = 4 };

static struct {
    pthread_mutex_t lock;
    HpListener *listener;
    GSList *inboxes;
} server = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The threads of its connections hold references too. */
struct HpInbox {
    GPtrArray *other_models;
    const char *origin;
    char *key;
    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t changed;
    GPtrArray *undelivered; /* the calls whose answers have not reached a client */
    GQueue untaken;         /* lends some of those */
    bool is_closed;
};

static void call_clear(void *data)
{
    HpModelCall *call = data;
    g_free(call->model);
    json_decref(call->request);
    json_decref(call->answer);
}

void hp_model_call_unref(HpModelCall *call)
{
    if (call)
        g_atomic_rc_box_release_full(call, call_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpModelCall, hp_model_call_unref)

/* ---- Inboxes ---- */

static void inbox_clear(void *data)
{
    HpInbox *inbox = data;
    g_ptr_array_unref(inbox->undelivered);
    g_ptr_array_unref(inbox->other_models);
    g_free(inbox->key);
}

static void inbox_unref(HpInbox *inbox)
{
    g_atomic_rc_box_release_full(inbox, inbox_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpInbox, inbox_unref)

static void refuse_all(HpInbox *inbox, bool closes)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->is_closed = closes;
    for (size_t i = 0; i < inbox->undelivered->len; i++) {
        HpModelCall *call = inbox->undelivered->pdata[i];
        call->answer = call->answer ? call->answer : json_null();
    }
    g_queue_clear(&inbox->untaken);
    g_ptr_array_set_size(inbox->undelivered, 0);
    pthread_cond_broadcast(&inbox->changed);
    pthread_mutex_unlock(&inbox->lock);
}

void hp_inbox_clear(HpInbox *inbox)
{
    refuse_all(inbox, false);
}

const char *hp_inbox_get_key(const HpInbox *inbox)
{
    return inbox->key;
}

const char *hp_inbox_get_origin(const HpInbox *inbox)
{
    return inbox->origin;
}

/* With the lock held. Returns false once the deadline has passed. */
static bool await_change(HpInbox *inbox, int64_t deadline)
{
    struct timespec until = {deadline / G_USEC_PER_SEC, deadline % G_USEC_PER_SEC * 1000};
    return pthread_cond_clockwait(&inbox->changed, &inbox->lock, CLOCK_MONOTONIC, &until) == 0;
}

HpModelCall *hp_inbox_take(HpInbox *inbox, int64_t deadline)
{
    pthread_mutex_lock(&inbox->lock);
    while (inbox->untaken.length == 0 && await_change(inbox, deadline))
        ;
    HpModelCall *call = g_queue_pop_head(&inbox->untaken);
    if (call)
        call = g_atomic_rc_box_acquire(call);
    pthread_mutex_unlock(&inbox->lock);
    return call;
}

void hp_inbox_answer_take(HpInbox *inbox, HpModelCall *call, json_t *answer)
{
    pthread_mutex_lock(&inbox->lock);
    g_assert(!call->answer);
    call->answer = answer;
    pthread_cond_broadcast(&inbox->changed);
    pthread_mutex_unlock(&inbox->lock);
}

/* ---- Reading a request ---- */

static json_t *tool_names_new(const json_t *tools)
{
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++)
        json_array_append(
            names, json_object_get(json_object_get(json_array_get(tools, i), "function"), "name"));
    return names;
}

/* What binds the reply. How it is sampled is left out, since that is the run's to say: training is
 * right only for the distribution that it knows. */
static json_t *options_new(const HpRequest *request)
{
    json_t *options = json_object();
    size_t n_callable = json_array_size(request->callable);
    if (n_callable < json_array_size(request->tools))
        json_object_set_new(options, "allowed_tools", tool_names_new(request->callable));
    if (request->must_call && n_callable > 0)
        json_object_set_new(options, "must_call", json_true());
    if (request->calls_once && n_callable > 0)
        json_object_set_new(options, "one_call", json_true());
    json_object_set(options, "schema", request->schema);
    if (request->stops->len > 0)
        json_object_set_new(options, "stop", json_array());
    for (size_t i = 0; i < request->stops->len; i++)
        json_array_append_new(json_object_get(options, "stop"),
                              hp_json_string_new(request->stops->pdata[i]));
    if (request->max_tokens <= G_MAXINT)
        json_object_set_new(options, "max_tokens", json_integer((json_int_t)request->max_tokens));
    return options;
}

/* Results stand in the order of their calls by now, and a turn's action has no ids. */
static void drop_ids(json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        const json_t *calls = json_object_get(message, "tool_calls");
        json_object_del(message, "tool_call_id");
        for (size_t j = 0; j < json_array_size(calls); j++)
            json_object_del(json_array_get(calls, j), "id");
    }
}

static json_t *own_request_new(const HpRequest *request)
{
    drop_ids(request->messages);
    g_autoptr(json_t) options = options_new(request);
    g_autoptr(json_t) whole =
        json_pack("{s:O, s:O, s:O*}", "messages", request->messages, "tools", request->tools,
                  "options", json_object_size(options) ? options : NULL);
    return hp_secrets_mask_json_new(whole);
}

static json_t *other_request_new(const HpExchange *exchange, json_t *body)
{
    static const char *const passed_on[] = {"anthropic-version", "anthropic-beta"};
    json_t *headers = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(passed_on); i++) {
        const char *value = hp_exchange_get_header(exchange, passed_on[i]);
        if (value)
            json_object_set_new(headers, passed_on[i], hp_json_string_new(value));
    }
    const char *path = exchange->counts_tokens ? exchange->api->count_path : exchange->api->path;
    return json_pack("{s:s, s:O, s:o}", "path", path, "body", body, "headers", headers);
}

/* ---- Serving it ---- */

/* Consumes `call`, and returns a reference to the call to wait on. A client that grew tired of
 * waiting sends its request again, and that must not become a second turn. OpenAI's and Anthropic's
 * SDKs say when they do, which may be before we notice that they have left. */
static HpModelCall *post_take(HpInbox *inbox, const HpExchange *exchange, HpModelCall *call)
{
    const char *n_retries = hp_exchange_get_header(exchange, "x-stainless-retry-count");
    bool is_retry = n_retries && !g_str_equal(n_retries, "0");
    pthread_mutex_lock(&inbox->lock);
    HpModelCall *same = NULL;
    for (size_t i = 0; !same && !call->other && i < inbox->undelivered->len; i++) {
        HpModelCall *earlier = inbox->undelivered->pdata[i];
        if ((is_retry || earlier->has_left) && json_equal(earlier->request, call->request))
            same = earlier;
    }
    if (same) {
        hp_model_call_unref(call);
        call = g_atomic_rc_box_acquire(same);
        call->has_left = false;
    } else if (inbox->is_closed) {
        call->answer = json_null();
    } else {
        g_ptr_array_add(inbox->undelivered, g_atomic_rc_box_acquire(call));
        g_queue_push_tail(&inbox->untaken, call);
        pthread_cond_broadcast(&inbox->changed);
    }
    pthread_mutex_unlock(&inbox->lock);
    return call;
}

/* Lends the answer, or returns NULL once the client has left. With a `request`, the client is sent
 * signs of life, since a busy model may take longer than it would wait in silence. */
static const json_t *await_answer(HpInbox *inbox, HpModelCall *call, HpExchange *exchange,
                                  const HpRequest *request)
{
    for (;;) {
        int64_t deadline = hp_deadline_in(HP_HEARTBEAT_MS / 1000.0);
        pthread_mutex_lock(&inbox->lock);
        while (!call->answer && await_change(inbox, deadline))
            ;
        const json_t *answer = call->answer;
        pthread_mutex_unlock(&inbox->lock);
        if (answer || (request && !hp_exchange_keep_alive(exchange, request)))
            return answer;
    }
}

static void send_reply(HpExchange *exchange, const HpRequest *request, const json_t *message,
                       size_t n_prompt_tokens)
{
    g_autofree char *text = hp_reply_text_dup(message);
    HpTokenCounts counts = {.n_prompt = n_prompt_tokens,
                            .n_reply = strlen(text) / BYTES_PER_TOKEN + 1};
    hp_exchange_answer(exchange, request, request->model ? request->model : MODEL_NAME,
                       &(HpResponseChoice){.message = message}, counts);
}

/* Consumes `posted`. `request` is NULL for a call to another model. */
static void serve_take(HpInbox *inbox, HpExchange *exchange, HpModelCall *posted,
                       const HpRequest *request, size_t n_prompt_tokens)
{
    g_autoptr(HpModelCall) call = post_take(inbox, exchange, posted);
    const json_t *answer = await_answer(inbox, call, exchange, request);
    if (json_is_null(answer)) {
        hp_exchange_refuse(exchange,
                           (HpRefusal){HP_HTTP_BAD_REQUEST, .message = "the episode is over"});
    } else if (answer && request) {
        send_reply(exchange, request, answer, n_prompt_tokens);
    } else if (answer) {
        hp_exchange_send(exchange, (int)hp_json_get_number(answer, "status"),
                         hp_json_get_string(answer, "type"), hp_json_get_string(answer, "body"));
        hp_exchange_end(exchange);
    }
    pthread_mutex_lock(&inbox->lock);
    call->has_left = exchange->has_left;
    if (!exchange->has_left)
        g_ptr_array_remove(inbox->undelivered, call);
    pthread_mutex_unlock(&inbox->lock);
}

static HpModelCall *call_new_take(const char *model, const HpAddress *other, json_t *request)
{
    HpModelCall *call = g_atomic_rc_box_new(HpModelCall);
    *call = (HpModelCall){g_strdup(model), other, .request = request};
    return call;
}

static void serve_own(HpInbox *inbox, HpExchange *exchange, json_t *body, size_t n_prompt_tokens)
{
    g_autoptr(HpRequest) request = hp_exchange_interpret(exchange, body);
    if (!request)
        return;
    if (exchange->counts_tokens)
        hp_exchange_answer_count(exchange, n_prompt_tokens);
    else if (request->n_choices > 1 || request->has_logprobs)
        hp_exchange_refuse(
            exchange, (HpRefusal){HP_HTTP_BAD_REQUEST,
                                  "in training, a request gets one reply and no log-probs",
                                  request->has_logprobs ? "logprobs" : "n", HP_CODE_UNSUPPORTED});
    else
        serve_take(inbox, exchange, call_new_take(request->model, NULL, own_request_new(request)),
                   request, n_prompt_tokens);
}

/* A new reference, or NULL. */
static HpInbox *find_inbox(const HpExchange *exchange)
{
    HpInbox *found = NULL;
    pthread_mutex_lock(&server.lock);
    for (const GSList *at = server.inboxes; at && !found; at = at->next) {
        HpInbox *inbox = at->data;
        if (hp_exchange_has_key(exchange, inbox->key))
            found = g_atomic_rc_box_acquire(inbox);
    }
    pthread_mutex_unlock(&server.lock);
    return found;
}

static bool has_key(G_GNUC_UNUSED void *data, const HpExchange *exchange)
{
    g_autoptr(HpInbox) inbox = find_inbox(exchange);
    return inbox;
}

static void handle(G_GNUC_UNUSED void *data, HpExchange *exchange)
{
    g_autoptr(HpInbox) inbox = find_inbox(exchange);
    if (!inbox) {
        hp_exchange_refuse(exchange,
                           (HpRefusal){HP_HTTP_UNAUTHORIZED, .message = "the key has expired"});
        return;
    }
    g_autoptr(GString) text = hp_exchange_read(exchange);
    if (text)
        g_string_replace(text, inbox->key, "[key]", 0); /* a tool may have read it out */
    g_autoptr(json_t) body = text ? hp_exchange_parse(exchange, text) : NULL;
    if (!body)
        return;
    const char *model = hp_json_get_string(body, "model");
    const HpAddress *other = hp_other_models_find(inbox->other_models, model);
    /* An environment has no tokenizer, and a replay must be told what the record was. */
    size_t n_prompt_tokens = text->len / BYTES_PER_TOKEN;
    if (other)
        serve_take(inbox, exchange, call_new_take(model, other, other_request_new(exchange, body)),
                   NULL, 0);
    else
        serve_own(inbox, exchange, body, n_prompt_tokens);
}

/* ---- Opening and closing ---- */

static char *key_dup(GError **error)
{
    guchar bytes[KEY_BYTES];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot draw a key: %s", g_strerror(errno));
        return NULL;
    }
    GString *key = g_string_new("sk-hairpin-");
    for (size_t i = 0; i < sizeof bytes; i++)
        g_string_append_printf(key, "%02x", bytes[i]);
    return g_string_free(key, FALSE);
}

HpInbox *hp_inbox_open(GPtrArray *other_models, GError **error)
{
    g_autofree char *key = key_dup(error);
    if (!key)
        return NULL;
    HpListenerSettings settings = {
        .host = "127.0.0.1", .model = MODEL_NAME, .has_key = has_key, .handle = handle};
    HpInbox *inbox = NULL;
    pthread_mutex_lock(&server.lock);
    if (server.listener || (server.listener = hp_listener_start(&settings, error))) {
        inbox = g_atomic_rc_box_new(HpInbox);
        *inbox = (HpInbox){g_ptr_array_ref(other_models),
                           hp_listener_get_origin(server.listener),
                           g_steal_pointer(&key),
                           PTHREAD_MUTEX_INITIALIZER,
                           PTHREAD_COND_INITIALIZER,
                           .undelivered =
                               g_ptr_array_new_with_free_func((GDestroyNotify)hp_model_call_unref)};
        server.inboxes = g_slist_prepend(server.inboxes, inbox);
    }
    pthread_mutex_unlock(&server.lock);
    return inbox;
}

void hp_inbox_close(HpInbox *inbox)
{
    if (!inbox)
        return;
    pthread_mutex_lock(&server.lock);
    server.inboxes = g_slist_remove(server.inboxes, inbox);
    pthread_mutex_unlock(&server.lock);
    refuse_all(inbox, true);
    inbox_unref(inbox);
}
