#include "env/browser/server.h"

#include <civetweb.h>
#include <string.h>

enum { MAX_FORM_BYTES = 1 << 17 };

struct HpWebServer {
    struct mg_context *context;
    HpWebHandler *handler;
    void *data;
    char *origin;
};

static GHashTable *fields_new(struct mg_connection *connection, bool is_post)
{
    const char *query = mg_get_request_info(connection)->query_string;
    g_autoptr(GString) form = g_string_new(is_post ? NULL : query);
    char chunk[4096];
    for (int size; is_post && form->len < MAX_FORM_BYTES &&
                   (size = mg_read(connection, chunk, sizeof chunk)) > 0;)
        g_string_append_len(form, chunk, size);
    /* It refuses the whole form if any of it isn't UTF-8. */
    GHashTable *fields = g_uri_parse_params(form->str, -1, "&", G_URI_PARAMS_WWW_FORM, NULL);
    return fields ? fields : g_hash_table_new(g_str_hash, g_str_equal);
}

static int serve(struct mg_connection *connection)
{
    const struct mg_request_info *info = mg_get_request_info(connection);
    const HpWebServer *server = info->user_data;
    const char *cookie = mg_get_header(connection, "Cookie");
    bool is_post = g_str_equal(info->request_method, "POST");
    g_autoptr(GHashTable) fields = fields_new(connection, is_post);
    g_autoptr(GString) body = g_string_new(NULL);
    HpWebRequest request = {info->local_uri ? info->local_uri : "", is_post, fields,
                            cookie ? cookie : ""};
    HpWebResponse response = {200, "text/html; charset=utf-8", .body = body};
    server->handler(server->data, &request, &response);

    g_autoptr(GString) message = g_string_new(NULL);
    g_string_printf(message,
                    "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                    "Connection: close\r\n",
                    response.status, mg_get_response_code_text(connection, response.status),
                    response.type, body->len);
    if (response.location)
        g_string_append_printf(message, "Location: %s\r\n", response.location);
    g_string_append_len(g_string_append(message, "\r\n"), body->str, (gssize)body->len);
    mg_write(connection, message->str, message->len);
    return response.status;
}

HpWebServer *hp_web_server_start(HpWebHandler *handler, void *data, GError **error)
{
    /* A connection that Chromium opens ahead of need holds a thread until it times out. */
    static const char *options[] = {"listening_ports",    "127.0.0.1:0", "num_threads", "32",
                                    "max_request_size",   "65536",       "tcp_nodelay", "1",
                                    "request_timeout_ms", "5000",        NULL};
    g_autoptr(HpWebServer) server = g_new(HpWebServer, 1);
    *server = (HpWebServer){.handler = handler, .data = data};
    server->context = mg_start(&(struct mg_callbacks){.begin_request = serve}, server, options);
    struct mg_server_port port;
    if (!server->context || mg_get_server_ports(server->context, 1, &port) != 1) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot listen on the loopback interface");
        return NULL;
    }
    server->origin = g_strdup_printf("http://127.0.0.1:%d", port.port);
    return g_steal_pointer(&server);
}

void hp_web_server_free(HpWebServer *server)
{
    if (!server)
        return;
    if (server->context)
        mg_stop(server->context);
    g_free(server->origin);
    g_free(server);
}

const char *hp_web_server_get_origin(const HpWebServer *server)
{
    return server->origin;
}

const char *hp_web_request_get(const HpWebRequest *request, const char *name)
{
    const char *value = g_hash_table_lookup(request->fields, name);
    return value ? value : "";
}
