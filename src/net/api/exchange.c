#include "net/api/exchange.h"

#include "net/api/writer.h"

#include <string.h>

#define BEARER "Bearer "

enum { PIECE_BYTES = 1 << 14, DIGEST_BYTES = 32 };

const char *hp_exchange_get_header(const HpExchange *exchange, const char *name)
{
    return mg_get_header(exchange->connection, name);
}

/* ---- Keys ---- */

static void digest(const char *text, guint8 out[DIGEST_BYTES])
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)text, (gssize)strlen(text));
    g_checksum_get_digest(checksum, out, &(gsize){DIGEST_BYTES});
}

/* Digests have one length, and every byte of them is compared. */
static bool keys_match(const char *given, const char *key)
{
    guint8 given_digest[DIGEST_BYTES], key_digest[DIGEST_BYTES];
    digest(given, given_digest);
    digest(key, key_digest);
    volatile guint8 difference = 0;
    for (size_t i = 0; i < DIGEST_BYTES; i++)
        difference |= given_digest[i] ^ key_digest[i];
    return difference == 0;
}

bool hp_exchange_has_key(const HpExchange *exchange, const char *key)
{
    const char *authorization = hp_exchange_get_header(exchange, "Authorization"),
               *plain = hp_exchange_get_header(exchange, "x-api-key");
    bool is_bearer =
        authorization && g_ascii_strncasecmp(authorization, BEARER, strlen(BEARER)) == 0;
    return (is_bearer && keys_match(authorization + strlen(BEARER), key)) ||
           (plain && keys_match(plain, key));
}

/* ---- Reading ---- */

static void *refuse_with(HpExchange *exchange, int status, const char *message)
{
    hp_exchange_refuse(exchange, (HpRefusal){status, .message = message});
    return NULL;
}

GString *hp_exchange_read(HpExchange *exchange)
{
    struct mg_connection *connection = exchange->connection;
    const char *expect = mg_get_header(connection, "Expect");
    bool fits = mg_get_request_info(connection)->content_length <= HP_MAX_REQUEST_BYTES;
    if (fits && expect && g_ascii_strcasecmp(expect, "100-continue") == 0)
        mg_printf(connection, "HTTP/1.1 100 Continue\r\n\r\n");
    g_autoptr(GString) body = g_string_new(NULL);
    char piece[PIECE_BYTES];
    for (int n = 0; fits && (n = mg_read(connection, piece, sizeof piece)) > 0;)
        fits = g_string_append_len(body, piece, n)->len <= HP_MAX_REQUEST_BYTES;
    hp_watch_set(exchange->watch, HP_WAIT_NONE);
    if (!fits) {
        g_autofree char *message =
            g_strdup_printf("the body is larger than %d MiB", HP_MAX_REQUEST_BYTES >> 20);
        return refuse_with(exchange, HP_HTTP_TOO_LARGE, message);
    }
    if (hp_watch_was_cut(exchange->watch))
        return refuse_with(exchange, HP_HTTP_TIMEOUT, "the request took too long to arrive");
    return g_steal_pointer(&body);
}

static bool nests_too_deep(const json_t *value, size_t depth)
{
    if (!json_is_array(value) && !json_is_object(value))
        return false;
    bool is_deep = depth == HP_MAX_REQUEST_NESTING;
    for (size_t i = 0; !is_deep && i < json_array_size(value); i++)
        is_deep = nests_too_deep(json_array_get(value, i), depth + 1);
    json_t *object = (json_t *)value;
    for (void *at = json_object_iter(object); !is_deep && at;
         at = json_object_iter_next(object, at))
        is_deep = nests_too_deep(json_object_iter_value(at), depth + 1);
    return is_deep;
}

json_t *hp_request_parse(const GString *body, GError **error)
{
    size_t skip = g_str_has_prefix(body->str, "\xef\xbb\xbf") ? 3 : 0;
    g_autoptr(json_t) value = hp_json_parse(body->str + skip, body->len - skip, error);
    if (!value)
        g_prefix_error(error, "the body is not JSON: ");
    else if (nests_too_deep(value, 0))
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "the body nests more than %d levels deep",
                    HP_MAX_REQUEST_NESTING);
    else
        return g_steal_pointer(&value);
    return NULL;
}

json_t *hp_exchange_parse(HpExchange *exchange, const GString *body)
{
    g_autoptr(GError) error = NULL;
    json_t *value = hp_request_parse(body, &error);
    return value ? value : refuse_with(exchange, HP_HTTP_BAD_REQUEST, error->message);
}

HpRequest *hp_exchange_try_interpret(const HpExchange *exchange, json_t *body, const char **param,
                                     GError **error)
{
    g_autoptr(HpRequest) request = hp_request_new(exchange->api, body, param, error);
    if (!request || !request->continues || exchange->counts_tokens)
        return g_steal_pointer(&request);
    *param = "messages";
    g_set_error_literal(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                        "messages: the last is an assistant's, and this server can't continue one");
    return NULL;
}

HpRequest *hp_exchange_interpret(HpExchange *exchange, json_t *body)
{
    g_autoptr(GError) error = NULL;
    const char *param = NULL;
    HpRequest *request = hp_exchange_try_interpret(exchange, body, &param, &error);
    if (!request)
        hp_exchange_refuse(exchange, hp_refusal_of(error, param));
    return request;
}

HpRequest *hp_exchange_read_request(HpExchange *exchange)
{
    g_autoptr(GString) text = hp_exchange_read(exchange);
    g_autoptr(json_t) body = text ? hp_exchange_parse(exchange, text) : NULL;
    return body ? hp_exchange_interpret(exchange, body) : NULL;
}

/* ---- Responses in pieces ---- */

static bool is_chunked(const HpExchange *exchange)
{
    return g_strcmp0(mg_get_request_info(exchange->connection)->http_version, "1.0") != 0;
}

static void put(HpExchange *exchange, const char *bytes, size_t size_bytes)
{
    exchange->sent_us = g_get_monotonic_time();
    hp_watch_set(exchange->watch, HP_WAIT_WRITE);
    exchange->has_left =
        exchange->has_left || mg_write(exchange->connection, bytes, size_bytes) != (int)size_bytes;
    hp_watch_set(exchange->watch, HP_WAIT_NONE);
}

void hp_exchange_send(HpExchange *exchange, int status, const char *type, const char *text)
{
    g_autoptr(GString) out = g_string_new(NULL);
    if (!exchange->status)
        g_string_printf(out,
                        "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nCache-Control: no-store\r\n"
                        "Connection: close\r\n%s\r\n",
                        status, mg_get_response_code_text(exchange->connection, status), type,
                        is_chunked(exchange) ? "Transfer-Encoding: chunked\r\n" : "");
    exchange->status = status;
    if (is_chunked(exchange))
        g_string_append_printf(out, "%zx\r\n%s\r\n", strlen(text), text);
    else
        g_string_append(out, text);
    put(exchange, out->str, out->len);
}

/* A socket that is closed on unread bytes is reset, and the response may be lost with it. */
static void drain(const HpExchange *exchange)
{
    char piece[PIECE_BYTES];
    hp_watch_set(exchange->watch, HP_WAIT_READ);
    for (size_t n_pieces = 8 * HP_MAX_REQUEST_BYTES / PIECE_BYTES; n_pieces > 0; n_pieces--)
        if (mg_read(exchange->connection, piece, sizeof piece) <= 0)
            return;
}

void hp_exchange_end(HpExchange *exchange)
{
    static const char last_chunk[] = "0\r\n\r\n";
    if (is_chunked(exchange))
        put(exchange, last_chunk, strlen(last_chunk));
    drain(exchange);
}

static void send_success(HpExchange *exchange, const HpRequest *request, const char *text)
{
    hp_exchange_send(exchange, HP_HTTP_OK, request->streams ? HP_EVENTS_TYPE : HP_JSON_TYPE, text);
}

/* A comment between events, or white space before JSON. */
bool hp_exchange_keep_alive(HpExchange *exchange, const HpRequest *request)
{
    if (g_get_monotonic_time() - exchange->sent_us >= HP_HEARTBEAT_MS * G_TIME_SPAN_MILLISECOND)
        send_success(exchange, request, request->streams ? ":\n\n" : " ");
    return !exchange->has_left;
}

void hp_exchange_flush(HpExchange *exchange, const HpRequest *request, HpResponse *response)
{
    g_autofree char *text = hp_response_take_text(response);
    if (*text)
        send_success(exchange, request, text);
}

/* ---- Whole responses ---- */

void hp_exchange_send_json_take(HpExchange *exchange, int status, json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_COMPACT);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    json_decref(value);
    hp_exchange_send(exchange, status, HP_JSON_TYPE, line);
    hp_exchange_end(exchange);
}

void hp_exchange_answer(HpExchange *exchange, const HpRequest *request, const char *model,
                        const HpResponseChoice *choices, HpTokenCounts counts)
{
    g_autoptr(HpResponse) response = hp_response_new(request, model, counts.n_prompt);
    for (size_t i = 0; i < request->n_choices; i++)
        hp_response_end_choice(response, i, &choices[i]);
    hp_response_end(response, counts);
    hp_exchange_flush(exchange, request, response);
    hp_exchange_end(exchange);
}

void hp_exchange_answer_count(HpExchange *exchange, size_t n_prompt_tokens)
{
    hp_exchange_send_json_take(exchange, HP_HTTP_OK,
                               exchange->api->writer->count_new(n_prompt_tokens));
}

void hp_exchange_refuse(HpExchange *exchange, HpRefusal refusal)
{
    if (exchange->status)
        return;
    if (exchange->note) {
        g_autofree char *line =
            g_strdup_printf("refused with %d: %s", refusal.status, refusal.message);
        exchange->note(g_strdelimit(line, "\n", ' '));
    }
    hp_exchange_send_json_take(exchange, refusal.status, exchange->api->error_new(refusal));
}
