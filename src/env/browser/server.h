/* A web server on a free port of the loopback interface, for a site of our own. */
#pragma once

#include "base/error.h"

typedef struct HpWebServer HpWebServer;

typedef struct {
    const char *path;
    bool is_post;
    GHashTable *fields; /* of the query or the posted form, as valid UTF-8 */
    const char *cookie; /* the whole header, or "" */
} HpWebRequest;

typedef struct {
    int status;           /* starts as 200 */
    const char *type;     /* starts as HTML */
    const char *location; /* of a redirect */
    GString *body;
} HpWebResponse;

/* Called from several threads at once. */
typedef void HpWebHandler(void *data, const HpWebRequest *request, HpWebResponse *response);

HpWebServer *hp_web_server_start(HpWebHandler *handler, void *data, GError **error);
void hp_web_server_free(HpWebServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpWebServer, hp_web_server_free)
/* In the form of origin.h. */
const char *hp_web_server_get_origin(const HpWebServer *server);

/* "" if the request has no such field. */
const char *hp_web_request_get(const HpWebRequest *request, const char *name);
