#include "net/api/listener.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define MODELS_PATH "/v1/models"

enum {
    DEFAULT_THREADS = 512,
    DEFAULT_TIMEOUT_SECONDS = 30,
    /* civetweb's threads have 100 kB. jansson recurses, up to 2048 levels, and JSON may hide in a
     * request's strings or come from the model. */
    STACK_BYTES = 8 << 20,
};

struct HpListener {
    HpListenerSettings settings;
    HpWatchdog *watchdog;
    struct mg_context *context;
    char *origin;
    json_int_t started;
    _Atomic(char *) first_complaint; /* of civetweb, which has no other way to say why it failed */
};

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
static const char *why_forbidden(const HpListener *listener, const struct mg_connection *connection)
{
    if (mg_get_header(connection, "Origin"))
        return "requests from web pages, which have an Origin header, are not served";
    const char *header = mg_get_header(connection, "Host");
    if (!header || !hp_host_is_loopback(listener->settings.host))
        return NULL;
    g_autofree char *host = g_strndup(header, strcspn(header, ":"));
    return hp_host_is_loopback(host) ? NULL
                                     : "this server must be addressed as localhost or 127.0.0.1";
}

/* ---- Routes ---- */

static json_t *openai_models_new(const HpListener *listener, bool as_list)
{
    json_int_t max_context = (json_int_t)listener->settings.max_context;
    json_t *model =
        json_pack("{s:o, s:s, s:I, s:s, s:o*}", "id", hp_json_string_new(listener->settings.model),
                  "object", "model", "created", listener->started, "owned_by", "hairpin",
                  "max_model_len", max_context > 0 ? json_integer(max_context) : NULL);
    return as_list ? json_pack("{s:s, s:[o]}", "object", "list", "data", model) : model;
}

static json_t *anthropic_models_new(const HpListener *listener, bool as_list)
{
    json_int_t max_context = (json_int_t)listener->settings.max_context;
    g_autoptr(GDateTime) started = g_date_time_new_from_unix_utc(listener->started);
    g_autofree char *created = g_date_time_format_iso8601(started);
    g_autoptr(json_t) id = hp_json_string_new(listener->settings.model);
    json_t *model =
        json_pack("{s:s, s:O, s:O, s:s, s:s, s:o*}", "type", "model", "id", id, "display_name", id,
                  "created_at", created, "lifecycle", "active", "max_input_tokens",
                  max_context > 0 ? json_integer(max_context) : NULL);
    return as_list ? json_pack("{s:[o], s:b, s:O, s:O}", "data", model, "has_more", false,
                               "first_id", id, "last_id", id)
                   : model;
}

static void describe_models(const HpListener *listener, HpExchange *exchange)
{
    bool as_list = g_str_equal(exchange->path, MODELS_PATH);
    hp_exchange_send_json_take(exchange, HP_HTTP_OK,
                               exchange->api == &hp_api_messages
                                   ? anthropic_models_new(listener, as_list)
                                   : openai_models_new(listener, as_list));
}

static void *run_handler(void *data)
{
    HpExchange *exchange = data;
    const HpListener *listener = mg_get_request_info(exchange->connection)->user_data;
    listener->settings.handle(listener->settings.data, exchange);
    return NULL;
}

static void handle_on_large_stack(HpExchange *exchange)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, run_handler, exchange) == 0)
        pthread_join(thread, NULL);
    else
        hp_exchange_refuse(
            exchange, (HpRefusal){HP_HTTP_UNAVAILABLE, .message = "the system refused a thread"});
    pthread_attr_destroy(&attributes);
}

/* Its status is 0 if the request is let in. */
static HpRefusal screen(const HpListener *listener, const HpExchange *exchange, bool asks_model)
{
    const HpListenerSettings *settings = &listener->settings;
    const char *forbidden = why_forbidden(listener, exchange->connection);
    if (forbidden)
        return (HpRefusal){HP_HTTP_FORBIDDEN, .message = forbidden};
    if (settings->has_key && !settings->has_key(settings->data, exchange))
        return (HpRefusal){HP_HTTP_UNAUTHORIZED, "the API key is missing or wrong",
                           .code = "invalid_api_key"};
    if (!asks_model && !g_str_equal(exchange->path, MODELS_PATH) &&
        !g_str_has_prefix(exchange->path, MODELS_PATH "/"))
        return (HpRefusal){HP_HTTP_NOT_FOUND,
                           "this server has only /v1/chat/completions, /v1/responses, /v1/messages "
                           "and " MODELS_PATH,
                           .code = "unknown_url"};
    const char *method = mg_get_request_info(exchange->connection)->request_method;
    if (!g_str_equal(method, asks_model ? "POST" : "GET"))
        return (HpRefusal){HP_HTTP_WRONG_METHOD, .message = asks_model ? "use POST" : "use GET"};
    return (HpRefusal){0};
}

static int route(struct mg_connection *connection)
{
    const struct mg_request_info *info = mg_get_request_info(connection);
    const HpListener *listener = info->user_data;
    const char *path = info->local_uri ? info->local_uri : "";
    const HpApi *api = hp_api_find(path);
    const HpApi *clients_api = mg_get_header(connection, "anthropic-version")
                                   ? &hp_api_messages
                                   : &hp_api_chat_completions;
    HpExchange exchange = {.path = path,
                           .api = api ? api : clients_api,
                           .counts_tokens = api && !g_str_equal(path, api->path),
                           .connection = connection,
                           .watch = hp_watch_acquire(listener->watchdog, connection),
                           .sent_us = g_get_monotonic_time(),
                           .note = listener->settings.note};
    HpRefusal refusal = screen(listener, &exchange, api);
    if (refusal.status)
        hp_exchange_refuse(&exchange, refusal);
    else if (api)
        handle_on_large_stack(&exchange);
    else
        describe_models(listener, &exchange);
    hp_watch_release(exchange.watch);
    return exchange.status ? exchange.status : HP_HTTP_UNAVAILABLE;
}

/* ---- Starting and stopping ---- */

static int complain(const struct mg_connection *connection, const char *message)
{
    HpListener *listener = mg_get_user_data(mg_get_context(connection));
    char *copy = g_strdup(message), *none = NULL;
    if (!atomic_compare_exchange_strong(&listener->first_complaint, &none, copy))
        g_free(copy);
    return 1;
}

static bool start_listening(HpListener *listener, size_t n_threads, GError **error)
{
    const HpListenerSettings *settings = &listener->settings;
    const char *host = is_localhost(settings->host) ? "127.0.0.1" : settings->host;
    g_autofree char *place = g_strdup_printf("%s:%u", host, settings->port);
    g_autofree char *threads = g_strdup_printf("%zu", n_threads);
    /* The watchdog's limits come first. */
    const char *options[] = {
        "listening_ports", place,  "num_threads",        threads, "tcp_nodelay", "1",
        "listen_backlog",  "4096", "request_timeout_ms", "60000", NULL};
    struct mg_callbacks callbacks = {.begin_request = route, .log_message = complain};
    listener->context = mg_start(&callbacks, listener, options);
    const char *complaint = listener->first_complaint;
    if (!listener->context)
        return hp_fail(error, HP_ERROR_IO, "cannot listen on %s: %s", place,
                       complaint ? complaint : "the system refused");
    struct mg_server_port bound;
    mg_get_server_ports(listener->context, 1, &bound);
    listener->origin = g_strdup_printf("http://%s:%d", host, bound.port);
    return hp_watchdog_start(listener->watchdog, bound.port) ||
           hp_fail(error, HP_ERROR_LIMIT, "the system refused a thread");
}

HpListener *hp_listener_start(const HpListenerSettings *settings, GError **error)
{
    g_assert(hp_host_is_valid(settings->host));
    if (!settings->has_key && !hp_host_is_loopback(settings->host)) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "listening on %s needs an API key",
                    settings->host);
        return NULL;
    }
    g_autoptr(HpListener) listener = g_new0(HpListener, 1);
    listener->settings = *settings;
    listener->started = g_get_real_time() / G_USEC_PER_SEC;
    size_t n_threads = settings->n_threads > 0 ? settings->n_threads : DEFAULT_THREADS;
    double timeout_seconds = settings->client_timeout_seconds;
    /* A crowd of slow clients still leaves a quarter of the threads to the others. */
    listener->watchdog = hp_watchdog_new(
        timeout_seconds > 0 ? timeout_seconds : DEFAULT_TIMEOUT_SECONDS, n_threads - n_threads / 4);
    return start_listening(listener, n_threads, error) ? g_steal_pointer(&listener) : NULL;
}

void hp_listener_free(HpListener *listener)
{
    if (!listener)
        return;
    if (listener->context)
        mg_stop(listener->context);
    hp_watchdog_free(listener->watchdog);
    g_free(listener->first_complaint);
    g_free(listener->origin);
    g_free(listener);
}

const char *hp_listener_get_origin(const HpListener *listener)
{
    return listener->origin;
}
