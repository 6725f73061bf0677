/* Each connection has a thread, which checks the request, starts a job and relays its results. */
#include "serve/server.h"

#include "serve/exchange.h"
#include "serve/job.h"

#include <arpa/inet.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define MODELS_PATH "/v1/models"
#define COMPLETIONS_PATH "/v1/chat/completions"

enum {
    HEARTBEAT_MS = 250,
    N_THREADS = 512,
    N_CROWD = 384, /* slow clients, which still leave threads for a full batch */
    CLIENT_TIMEOUT_SECONDS = 30,
    /* civetweb's threads have 100 kB. jansson recurses, up to 2048 levels, and JSON may hide in a
     * request's strings or come from the model. */
    STACK_BYTES = 8 << 20,
    LARGE_BODY_BYTES = 128 << 10,
};
enum {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_TIMEOUT = 408,
    HTTP_TOO_LARGE = 413,
    HTTP_UNAVAILABLE = 503,
};

struct HpServer {
    HpServerSettings settings;
    HpJobContext job_context;
    HpSortedVocab *vocab;
    HpWatchdog *watchdog;
    /* As JSON and then as tokens, a body can take a hundred times its size. Large ones take turns.
     */
    pthread_mutex_t large_body_lock;
    struct mg_context *context;
    char *url;
    json_int_t started;
    _Atomic(char *) first_complaint; /* of civetweb, which has no other way to say why it failed */
    atomic_bool is_stopping;
};

static void note_take(const HpServer *server, char *line)
{
    if (server->settings.note)
        server->settings.note(g_strdelimit(line, "\n", ' '));
    g_free(line);
}

/* ---- Errors ---- */

typedef struct {
    int status;
    const char *message;
    const char *param, *code; /* may be NULL */
} Refusal;

static json_t *error_new(Refusal refusal)
{
    bool is_ours = refusal.status == HTTP_UNAVAILABLE;
    return json_pack("{s:{s:o, s:s, s:o, s:s?}}", "error", "message",
                     hp_json_string_new(refusal.message), "type",
                     is_ours ? "server_error" : "invalid_request_error", "param",
                     hp_json_nullable_new(refusal.param), "code", refusal.code);
}

static void refuse(const HpServer *server, HpExchange *exchange, Refusal refusal)
{
    note_take(server, g_strdup_printf("refused with %d: %s", refusal.status, refusal.message));
    hp_exchange_send_json_take(exchange, refusal.status, error_new(refusal));
}

/* ---- Completions ---- */

/* Only a write shows that a client has hung up, so a quiet response gets bytes that mean nothing:
 * a comment between events, or white space before JSON. */
static void check_client_is_there(HpExchange *exchange, bool streams)
{
    if (g_get_monotonic_time() - exchange->sent_us >= HEARTBEAT_MS * G_TIME_SPAN_MILLISECOND)
        hp_exchange_send(exchange, HTTP_OK, streams ? HP_EVENTS_TYPE : HP_JSON_TYPE,
                         streams ? ":\n\n" : " ");
}

/* Returns whether the job ended before the client left or the server stopped. */
static bool follow(const HpServer *server, HpExchange *exchange, HpJob *job, bool streams)
{
    while (!exchange->has_left && !server->is_stopping) {
        bool has_ended = hp_job_wait(job, HEARTBEAT_MS);
        if (streams)
            hp_exchange_send_events_take(exchange, hp_job_take_chunks(job));
        if (has_ended)
            return true;
        check_client_is_there(exchange, streams);
    }
    return false;
}

static void conclude(HpExchange *exchange, HpJob *job, const HpRequest *request)
{
    if (!request->streams) {
        hp_exchange_send_json_take(exchange, HTTP_OK, hp_job_completion_new(job));
        return;
    }
    if (request->streams_usage)
        hp_exchange_send_events_take(exchange, json_pack("[o]", hp_job_usage_chunk_new(job)));
    hp_exchange_send(exchange, HTTP_OK, HP_EVENTS_TYPE, "data: [DONE]\n\n");
    hp_exchange_end(exchange);
}

/* A response that has begun is left without its end, so that no client takes it for whole. */
static void break_off(const HpServer *server, HpExchange *exchange)
{
    if (!exchange->status)
        refuse(server, exchange, (Refusal){HTTP_UNAVAILABLE, .message = "the server is stopping"});
}

static void answer(const HpServer *server, HpExchange *exchange, const HpRequest *request,
                   HpJob *job, gint64 start_us)
{
    bool has_ended = follow(server, exchange, job, request->streams);
    if (has_ended)
        conclude(exchange, job, request);
    else
        break_off(server, exchange);
    hp_job_stop(job);
    const char *unenforced = hp_job_get_unenforced(job);
    note_take(server,
              g_strdup_printf("%zu tokens in, %zu out, %.2f s%s%s%s",
                              hp_job_count_prompt_tokens(job), hp_job_count_reply_tokens(job),
                              (double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC,
                              unenforced ? ", not enforced: " : "", unenforced ? unenforced : "",
                              has_ended ? "" : ", broken off"));
}

/* What came of a body: a job, or else why it is refused. */
typedef struct {
    HpRequest *request;
    HpJob *job;
    GError *error;
    char *param;
    const char *code;
} Admission;

static void admission_clear(Admission *admission)
{
    hp_job_free(admission->job);
    hp_request_free(admission->request);
    g_clear_error(&admission->error);
    g_free(admission->param);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Admission, admission_clear)

static Admission admit(const HpServer *server, const GString *body)
{
    Admission admission = {0};
    const char *param = NULL;
    g_autoptr(json_t) value = hp_exchange_parse(body, &admission.error);
    HpRequest *request =
        value ? hp_request_new(value, server->settings.temperature, &param, &admission.error)
              : NULL;
    admission.job = request ? hp_job_start(&server->job_context, request, &admission.error) : NULL;
    if (admission.job) {
        admission.request = request;
        return admission;
    }
    bool is_long = g_error_matches(admission.error, HP_ERROR, HP_ERROR_LIMIT);
    bool is_unsupported =
        request || g_error_matches(admission.error, HP_ERROR, HP_ERROR_UNSUPPORTED);
    admission.param = g_strdup(!request ? param : is_long ? "messages" : "tools");
    admission.code = is_long          ? "context_length_exceeded"
                     : is_unsupported ? "unsupported_parameter"
                                      : NULL;
    hp_request_free(request);
    return admission;
}

static void complete(HpServer *server, HpExchange *exchange)
{
    g_autoptr(GError) error = NULL;
    GString *body = hp_exchange_read(exchange, &error);
    if (!body) {
        bool is_large = g_error_matches(error, HP_ERROR, HP_ERROR_LIMIT);
        refuse(server, exchange,
               (Refusal){is_large ? HTTP_TOO_LARGE : HTTP_TIMEOUT, .message = error->message});
        return;
    }
    gint64 start_us = g_get_monotonic_time();
    bool takes_turns = body->len > LARGE_BODY_BYTES;
    if (takes_turns)
        pthread_mutex_lock(&server->large_body_lock);
    g_auto(Admission) admission = server->is_stopping ? (Admission){0} : admit(server, body);
    g_string_free(body, TRUE);
    if (takes_turns) {
        malloc_trim(0); /* or each thread's arena would keep that much */
        pthread_mutex_unlock(&server->large_body_lock);
    }
    if (admission.job)
        answer(server, exchange, admission.request, admission.job, start_us);
    else if (admission.error)
        refuse(
            server, exchange,
            (Refusal){HTTP_BAD_REQUEST, admission.error->message, admission.param, admission.code});
    else
        break_off(server, exchange);
}

static void *run_completion(void *data)
{
    HpExchange *exchange = data;
    complete(mg_get_request_info(exchange->connection)->user_data, exchange);
    return NULL;
}

static void complete_on_large_stack(const HpServer *server, HpExchange *exchange)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, run_completion, exchange) == 0)
        pthread_join(thread, NULL);
    else
        refuse(server, exchange,
               (Refusal){HTTP_UNAVAILABLE, .message = "the system refused a thread"});
    pthread_attr_destroy(&attributes);
}

/* ---- Who may ask ---- */

static bool is_localhost(const char *host)
{
    return g_ascii_strcasecmp(host, "localhost") == 0;
}

/* Debian builds civetweb without IPv6. */
bool hp_host_is_valid(const char *host)
{
    struct in_addr address;
    return is_localhost(host) || inet_pton(AF_INET, host, &address) == 1;
}

bool hp_host_is_loopback(const char *host)
{
    struct in_addr address;
    return is_localhost(host) || (inet_pton(AF_INET, host, &address) == 1 &&
                                  ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

/* A web page can post to any address, and can read the response by pointing its own name at this
 * machine. Browsers mark the first with Origin, and the second shows in Host. */
static const char *why_forbidden(const HpServer *server, const struct mg_connection *connection)
{
    if (mg_get_header(connection, "Origin"))
        return "requests from web pages, which have an Origin header, are not served";
    const char *header = mg_get_header(connection, "Host");
    if (!header || !hp_host_is_loopback(server->settings.host))
        return NULL;
    g_autofree char *host = g_strndup(header, strcspn(header, ":"));
    return hp_host_is_loopback(host) ? NULL
                                     : "this server must be addressed as localhost or 127.0.0.1";
}

/* ---- Routes ---- */

static void describe(const HpServer *server, HpExchange *exchange, bool as_list)
{
    json_t *model =
        json_pack("{s:o, s:s, s:I, s:s, s:I}", "id", hp_json_string_new(server->settings.name),
                  "object", "model", "created", server->started, "owned_by", "hairpin",
                  "max_model_len", (json_int_t)server->job_context.max_context);
    hp_exchange_send_json_take(exchange, HTTP_OK,
                               as_list ? json_pack("{s:s, s:[o]}", "object", "list", "data", model)
                                       : model);
}

static int route(struct mg_connection *connection)
{
    const struct mg_request_info *info = mg_get_request_info(connection);
    const HpServer *server = info->user_data;
    HpExchange exchange = {connection, hp_watch_acquire(server->watchdog, connection),
                           .sent_us = g_get_monotonic_time()};
    const char *path = info->local_uri ? info->local_uri : "";
    const char *forbidden = why_forbidden(server, connection);
    bool completes = g_str_equal(path, COMPLETIONS_PATH), lists = g_str_equal(path, MODELS_PATH);
    if (forbidden)
        refuse(server, &exchange, (Refusal){HTTP_FORBIDDEN, .message = forbidden});
    else if (!completes && !lists && !g_str_has_prefix(path, MODELS_PATH "/"))
        refuse(server, &exchange,
               (Refusal){HTTP_NOT_FOUND,
                         "this server has only " COMPLETIONS_PATH " and " MODELS_PATH,
                         .code = "unknown_url"});
    else if (!g_str_equal(info->request_method, completes ? "POST" : "GET"))
        refuse(server, &exchange,
               (Refusal){HTTP_WRONG_METHOD, .message = completes ? "use POST" : "use GET"});
    else if (completes)
        complete_on_large_stack(server, &exchange);
    else
        describe(server, &exchange, lists);
    hp_watch_release(exchange.watch);
    return exchange.status ? exchange.status : HTTP_UNAVAILABLE;
}

/* ---- Starting and stopping ---- */

static int complain(const struct mg_connection *connection, const char *message)
{
    HpServer *server = mg_get_user_data(mg_get_context(connection));
    char *copy = g_strdup(message), *none = NULL;
    if (!atomic_compare_exchange_strong(&server->first_complaint, &none, copy))
        g_free(copy);
    return 1;
}

static bool start_listening(HpServer *server, GError **error)
{
    const char *host = is_localhost(server->settings.host) ? "127.0.0.1" : server->settings.host;
    g_autofree char *place = g_strdup_printf("%s:%u", host, server->settings.port);
    g_autofree char *n_threads = g_strdup_printf("%d", N_THREADS);
    /* The watchdog's limits come first. */
    const char *options[] = {
        "listening_ports", place,  "num_threads",        n_threads, "tcp_nodelay", "1",
        "listen_backlog",  "4096", "request_timeout_ms", "60000",   NULL};
    struct mg_callbacks callbacks = {.begin_request = route, .log_message = complain};
    server->context = mg_start(&callbacks, server, options);
    const char *complaint = server->first_complaint;
    if (!server->context)
        return hp_fail(error, HP_ERROR_IO, "cannot listen on %s: %s", place,
                       complaint ? complaint : "the system refused");
    struct mg_server_port bound;
    mg_get_server_ports(server->context, 1, &bound);
    server->url = g_strdup_printf("http://%s:%d/v1", host, bound.port);
    return hp_watchdog_start(server->watchdog, bound.port) ||
           hp_fail(error, HP_ERROR_LIMIT, "the system refused a thread");
}

HpServer *hp_server_start(HpEngine *engine, const HpModel *model, const HpServerSettings *settings,
                          GError **error)
{
    g_assert(hp_host_is_valid(settings->host));
    g_autoptr(HpServer) server = g_new0(HpServer, 1);
    server->settings = *settings;
    server->started = g_get_real_time() / G_USEC_PER_SEC;
    server->vocab = hp_sorted_vocab_new(model, hp_call_syntax_at(0));
    server->job_context = (HpJobContext){settings->name, model, server->vocab,
                                         .max_context = hp_engine_info(engine).max_context,
                                         .constrain = settings->constrain};
    server->job_context.batcher = hp_batcher_new(engine);
    double timeout_seconds = settings->client_timeout_seconds;
    server->watchdog =
        hp_watchdog_new(timeout_seconds > 0 ? timeout_seconds : CLIENT_TIMEOUT_SECONDS, N_CROWD);
    pthread_mutex_init(&server->large_body_lock, NULL);
    bool ok = server->job_context.batcher
                  ? start_listening(server, error)
                  : hp_fail(error, HP_ERROR_LIMIT, "the system refused a thread");
    return ok ? g_steal_pointer(&server) : NULL;
}

void hp_server_free(HpServer *server)
{
    if (!server)
        return;
    server->is_stopping = true;
    if (server->context)
        mg_stop(server->context);
    hp_watchdog_free(server->watchdog);
    hp_batcher_free(server->job_context.batcher);
    hp_sorted_vocab_free(server->vocab);
    g_free(server->first_complaint);
    g_free(server->url);
    g_free(server);
}

const char *hp_server_get_url(const HpServer *server)
{
    return server->url;
}
