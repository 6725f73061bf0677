#include "env/searchqa/server.h"

#include "env/searchqa/source.h"
#include "net/request_queue.h"

#include <string.h>

struct HpQaServer {
    char *url;
    bool is_loopback;
    double timeout_seconds;
};

HpQaServer *hp_qa_server_new(const char *url, double timeout_seconds, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);
    const char *host = uri ? g_uri_get_host(uri) : NULL;
    if (!host || !*host || g_uri_get_userinfo(uri) || g_uri_get_query(uri) ||
        !g_strv_contains((const char *[]){"http", "https", NULL}, g_uri_get_scheme(uri))) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "searchqa: server= takes a URL such as http://localhost:8000/retrieve, with no "
                    "user, password or query");
        return NULL;
    }
    const char *path = g_uri_get_path(uri);
    HpQaServer server = {
        path[strspn(path, "/")] ? g_strdup(url) : g_build_path("/", url, "retrieve", NULL),
        g_strv_contains((const char *[]){"localhost", "127.0.0.1", "::1", NULL}, host),
        timeout_seconds};
    return g_memdup2(&server, sizeof server);
}

void hp_qa_server_free(HpQaServer *server)
{
    if (server)
        g_free(server->url);
    g_free(server);
}

static HpPostResponse *post_query(const HpQaServer *server, const char *query, size_t max_hits)
{
    g_autoptr(json_t) request = json_pack("{s:[s], s:I, s:b}", "queries", query, "topk",
                                          (json_int_t)max_hits, "return_scores", true);
    g_autofree char *body = json_dumps(request, 0);
    HpRequestQueue *requests = hp_request_queue_new();
    hp_request_queue_send(requests,
                          &(HpPostRequest){server->url, body, .bypasses_proxy = server->is_loopback,
                                           .timeout_seconds = server->timeout_seconds});
    HpPostResponse *response = NULL;
    while (!response)
        response = hp_request_queue_wait(requests, 1000);
    hp_request_queue_free(requests);
    return response;
}

static bool read_response(const HpPostResponse *response, size_t max_hits, GArray *passages,
                          GError **error)
{
    if (response->failure)
        return hp_fail(error, HP_ERROR_IO, "%s", response->failure);
    if (response->status != 200)
        return hp_fail(error, HP_ERROR_IO, "it answered with HTTP status %ld", response->status);
    g_autoptr(json_t) answer = hp_json_parse(response->body->str, response->body->len, NULL);
    const json_t *hits = json_array_get(json_object_get(answer, "result"), 0);
    if (!json_is_array(hits))
        return hp_fail(error, HP_ERROR_INPUT, "its answer is not {\"result\":[[...]]}");
    for (size_t i = 0; i < MIN(json_array_size(hits), max_hits); i++) {
        const json_t *document = json_object_get(json_array_get(hits, i), "document");
        const char *contents = hp_json_get_string(document, "contents");
        if (!contents)
            return hp_fail(error, HP_ERROR_INPUT, "a result has no \"document\" with \"contents\"");
        g_autofree char *id = hp_qa_id_dup(json_object_get(document, "id"));
        hp_qa_passages_add(passages, id ? id : "", contents);
    }
    return true;
}

bool hp_qa_server_search(const HpQaServer *server, const char *query, size_t max_hits,
                         GArray *passages, GError **error)
{
    g_autoptr(HpPostResponse) response = post_query(server, query, max_hits);
    if (read_response(response, max_hits, passages, error))
        return true;
    g_prefix_error(error, "the retrieval server %s: ", server->url);
    return false;
}
