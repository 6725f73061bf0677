/* An OpenAI-compatible chat endpoint for one model: /v1/chat/completions and /v1/models. */
#pragma once

#include "engine/engine.h"
#include "model/model.h"

typedef struct {
    const char *host;   /* an IPv4 address, or localhost */
    unsigned port;      /* 0 takes a free one */
    const char *name;   /* of the model, for clients */
    double temperature; /* for requests that name none */
    bool constrain;     /* hold every call to the tools' schemas */
    /* The time for a request's head to arrive, for its body, and for each piece of a response to be
     * taken; 0 for 30. */
    double client_timeout_seconds;
    /* Optional: gets a line about each completion and each refusal, on any thread. */
    void (*note)(const char *line);
} HpServerSettings;

typedef struct HpServer HpServer;

/* Whether `host` is one that the settings may have, and whether only this machine can reach it. */
bool hp_host_is_valid(const char *host);
bool hp_host_is_loopback(const char *host);

/* Serves on threads of its own. The engine, which no one else may use meanwhile, the model and the
 * settings' strings are lent. */
HpServer *hp_server_start(HpEngine *engine, const HpModel *model, const HpServerSettings *settings,
                          GError **error);
/* Breaks off the requests that are under way. */
void hp_server_free(HpServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpServer, hp_server_free)

/* What clients take as their base URL, ending in /v1. */
const char *hp_server_get_url(const HpServer *server);
