#include "serve/exchange.h"

#include <string.h>

enum { HTTP_OK = 200, PIECE_BYTES = 1 << 14 };

#define DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(9)) /* enough for any float */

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

json_t *hp_exchange_parse(const GString *body, GError **error)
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

GString *hp_exchange_read(HpExchange *exchange, GError **error)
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
    if (!fits)
        g_set_error(error, HP_ERROR, HP_ERROR_LIMIT, "the body is larger than %d MiB",
                    HP_MAX_REQUEST_BYTES >> 20);
    else if (hp_watch_was_cut(exchange->watch))
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "the request took too long to arrive");
    else
        return g_steal_pointer(&body);
    return NULL;
}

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

void hp_exchange_send_json_take(HpExchange *exchange, int status, json_t *value)
{
    g_autofree char *text = json_dumps(value, DUMP_FLAGS);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    json_decref(value);
    hp_exchange_send(exchange, status, HP_JSON_TYPE, line);
    hp_exchange_end(exchange);
}

void hp_exchange_send_events_take(HpExchange *exchange, json_t *values)
{
    g_autoptr(GString) events = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(values); i++) {
        g_autofree char *text = json_dumps(json_array_get(values, i), DUMP_FLAGS);
        g_string_append_printf(events, "data: %s\n\n", text);
    }
    json_decref(values);
    if (events->len > 0)
        hp_exchange_send(exchange, HTTP_OK, HP_EVENTS_TYPE, events->str);
}
