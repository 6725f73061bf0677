/* An HTTP server for the APIs of api.h. It turns away web pages, clients without a key, other paths
 * and clients that stall, answers GET /v1/models, and hands the rest to a handler:
 *
 *     g_autoptr(HpRequest) request = hp_exchange_read_request(exchange);
 *     if (request)
 *         hp_exchange_answer(exchange, request, name, &(HpResponseChoice){message}, counts);
 */
#pragma once

#include "net/api/exchange.h"

typedef struct {
    const char *host;   /* an IPv4 address, or localhost */
    unsigned port;      /* 0 takes a free one */
    const char *model;  /* its name, for /v1/models */
    size_t max_context; /* likewise; 0 if it isn't known */
    size_t n_threads;   /* the connections that are served at once; 0 for 512 */
    /* The time for a request's head to arrive, for its body, and for each piece of a response to be
     * taken; 0 for 30. */
    double client_timeout_seconds;

    /* These are called on many threads at once. */

    /* Asks hp_exchange_has_key. NULL lets everyone in, and then the host must be loopback. */
    bool (*has_key)(void *data, const HpExchange *exchange);
    /* Answers a POST to an API's path or count_path, on a thread of its own with a large stack. */
    void (*handle)(void *data, HpExchange *exchange);
    void (*note)(const char *line); /* optional: gets a line about each refusal */
    void *data;
} HpListenerSettings;

typedef struct HpListener HpListener;

/* Whether `host` is one that the settings may have, and whether only this machine can reach it. */
bool hp_host_is_valid(const char *host);
bool hp_host_is_loopback(const char *host);

/* The settings' strings are lent. */
HpListener *hp_listener_start(const HpListenerSettings *settings, GError **error);
/* Waits for the handlers that are running, so first tell those that wait to give up. */
void hp_listener_free(HpListener *listener);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpListener, hp_listener_free)

/* Such as http://127.0.0.1:8000, which is the base URL for Anthropic's clients. OpenAI's take it
 * with /v1 added. */
const char *hp_listener_get_origin(const HpListener *listener);
