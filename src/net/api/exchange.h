/* One HTTP request and its response, which is JSON or a stream of events. It belongs to the thread
 * of its handler. */
#pragma once

#include "net/api/response.h"
#include "net/api/watchdog.h"

enum { HP_MAX_REQUEST_BYTES = 8 << 20, HP_MAX_REQUEST_NESTING = 128 };

typedef struct {
    const char *path;
    const HpApi *api;   /* by the path; for any other, the one whose errors the client reads */
    bool counts_tokens; /* the path is the API's count_path */
    int status;         /* of the response; 0 until it has begun */
    bool has_left;      /* a write has failed, so the client is gone */

    /* The rest is the listener's. */
    struct mg_connection *connection;
    HpWatch *watch;
    gint64 sent_us; /* when it last wrote, or else began */
    void (*note)(const char *line);
} HpExchange;

/* NULL if the request has no such header. */
const char *hp_exchange_get_header(const HpExchange *exchange, const char *name);
/* Whether the client gave this key, as a bearer token or as x-api-key. The time that this takes
 * tells nothing about the key. */
bool hp_exchange_has_key(const HpExchange *exchange, const char *key);

/* ---- Reading. Each returns NULL after it has refused the request. ---- */

GString *hp_exchange_read(HpExchange *exchange);
json_t *hp_exchange_parse(HpExchange *exchange, const GString *body);
/* Also refuses a request that `continues`, unless it only counts tokens. */
HpRequest *hp_exchange_interpret(HpExchange *exchange, json_t *body);
/* Those three in turn. */
HpRequest *hp_exchange_read_request(HpExchange *exchange);

/* The last two steps again, for a caller that must not wait for the client just now. They send
 * nothing, and leave it to the caller to refuse with hp_refusal_of. */
json_t *hp_request_parse(const GString *body, GError **error);
HpRequest *hp_exchange_try_interpret(const HpExchange *exchange, json_t *body, const char **param,
                                     GError **error);

/* ---- Whole responses ---- */

/* Streamed or not, as the request asks. There are request->n_choices choices. */
void hp_exchange_answer(HpExchange *exchange, const HpRequest *request, const char *model,
                        const HpResponseChoice *choices, HpTokenCounts counts);
/* The answer to a request that only counts tokens. */
void hp_exchange_answer_count(HpExchange *exchange, size_t n_prompt_tokens);
/* A response that has already begun is left without its end, so that no client takes it for whole.
 */
void hp_exchange_refuse(HpExchange *exchange, HpRefusal refusal);
void hp_exchange_send_json_take(HpExchange *exchange, int status, json_t *value);

/* ---- Responses in pieces ---- */

enum { HP_HEARTBEAT_MS = 250 };

/* Only a write shows that a client has hung up. So once a response has been quiet for
 * HP_HEARTBEAT_MS, this sends bytes that mean nothing, which fixes its status at 200. Returns
 * whether the client is still there. */
bool hp_exchange_keep_alive(HpExchange *exchange, const HpRequest *request);
/* Sends what the response has written since the last time. */
void hp_exchange_flush(HpExchange *exchange, const HpRequest *request, HpResponse *response);
/* Sends a piece of the body, after the head if it is the first. */
void hp_exchange_send(HpExchange *exchange, int status, const char *type, const char *text);
/* Without this, the client sees a broken connection. */
void hp_exchange_end(HpExchange *exchange);

#define HP_JSON_TYPE "application/json"
#define HP_EVENTS_TYPE "text/event-stream"
