/* One HTTP request and its response, which is JSON or a stream of events. */
#pragma once

#include "base/json.h"
#include "serve/watchdog.h"

enum { HP_MAX_REQUEST_BYTES = 8 << 20, HP_MAX_REQUEST_NESTING = 128 };

typedef struct {
    struct mg_connection *connection;
    HpWatch *watch;
    int status;     /* of the response; 0 until it has begun */
    bool has_left;  /* a write has failed, so the client is gone */
    gint64 sent_us; /* when it last wrote, or else began */
} HpExchange;

/* The body. One that is too large is an HP_ERROR_LIMIT, and one that is too slow an HP_ERROR_IO. */
GString *hp_exchange_read(HpExchange *exchange, GError **error);
/* A body as JSON, unless it nests too deep. */
json_t *hp_exchange_parse(const GString *body, GError **error);

/* Sends a piece of the body, after the head if it is the first. */
void hp_exchange_send(HpExchange *exchange, int status, const char *type, const char *text);
/* Without this, the client sees a broken connection. */
void hp_exchange_end(HpExchange *exchange);

/* The rest of a response, and its end. */
void hp_exchange_send_json_take(HpExchange *exchange, int status, json_t *value);
/* Each value of the list as an event. */
void hp_exchange_send_events_take(HpExchange *exchange, json_t *values);

#define HP_JSON_TYPE "application/json"
#define HP_EVENTS_TYPE "text/event-stream"
