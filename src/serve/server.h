/* One model behind the APIs of net/api. */
#pragma once

#include "engine/engine.h"
#include "model/model.h"
#include "net/api/listener.h"

typedef struct {
    const char *host;   /* an IPv4 address, or localhost */
    unsigned port;      /* 0 takes a free one */
    const char *name;   /* of the model, for clients */
    const char *key;    /* that clients must give; may be NULL if the host is loopback */
    const char *record; /* the path of a log of the conversations; may be NULL */
    bool constrain;     /* hold every call to the tools' schemas */
    /* These are for requests that don't say. */
    double temperature;
    bool thinking;
    size_t thinking_tokens;
    double client_timeout_seconds; /* as in HpListenerSettings */
    /* Optional: gets a line about each reply and each refusal, on any thread. */
    void (*note)(const char *line);
} HpServerSettings;

typedef struct HpServer HpServer;

/* Serves on threads of its own. The engine, which no one else may use meanwhile, the model and the
 * settings' strings are lent. */
HpServer *hp_server_start(HpEngine *engine, const HpModel *model, const HpServerSettings *settings,
                          GError **error);
/* Breaks off the requests that are under way. */
void hp_server_free(HpServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpServer, hp_server_free)

/* What OpenAI's clients take as their base URL, ending in /v1. */
const char *hp_server_get_url(const HpServer *server);
