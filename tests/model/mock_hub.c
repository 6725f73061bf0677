#include "mock_hub.h"

#include "support/files.h"
#include "support/support.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    bool is_head, has_token;
    const char *text, *path, *file;
    size_t first_byte;
} Request;

typedef struct {
    MockHub *hub;
    void (*answer)(MockHub *hub, const Request *request, GString *out);
    int socket, port;
    pthread_t thread;
} Server;

struct MockHub {
    const char *folder;
    Server front, store, deaf;
    pthread_mutex_t lock; /* of what follows */
    MockHabits habits;
    MockRecord record;
    bool is_store_down;
    GHashTable *tried; /* methods with their paths */
};

/* ---- Answers ---- */

static void answer_status(int status, GString *out)
{
    g_string_printf(out, "HTTP/1.1 %d Mock\r\nConnection: close\r\n", status);
}

static void answer_body(const Request *request, bool sized, const char *bytes, size_t size,
                        GString *out)
{
    if (sized)
        g_string_append_printf(out, "Content-Length: %zu\r\n", size);
    g_string_append(out, "\r\n");
    g_string_append_len(out, bytes, request->is_head ? 0 : (gssize)size);
}

static void answer_error(const Request *request, int status, GString *out)
{
    answer_status(status, out);
    answer_body(request, true, "no", 2, out);
}

static void answer_redirect(const MockHub *hub, const Request *request, GBytes *bytes, GString *out)
{
    bool is_large = g_str_has_suffix(request->file, ".safetensors");
    g_autofree char *hash =
        g_compute_checksum_for_bytes(is_large ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1, bytes);
    answer_status(is_large ? 302 : 307, out);
    g_string_append_printf(out, "X-Repo-Commit: " MOCK_COMMIT "\r\nX-Linked-ETag: \"%s\"\r\n",
                           hub->habits.etag ? hub->habits.etag : hash);
    if (is_large)
        g_string_append_printf(out, "X-Linked-Size: %zu\r\nLocation: http://127.0.0.1:%d/%s\r\n",
                               g_bytes_get_size(bytes), hub->store.port, request->file);
    else
        g_string_append_printf(out, "Location: /small/%s\r\n", request->file);
    answer_body(request, true, "moved", 5, out);
}

static void answer_front(MockHub *hub, const Request *request, GString *out)
{
    g_autofree char *bearer =
        g_strconcat("\nAuthorization: Bearer ", hub->habits.token, "\r", NULL);
    if (hub->habits.token && !strstr(request->text, bearer)) {
        answer_error(request, 401, out);
        return;
    }
    bool is_small = g_str_has_prefix(request->path, "/small/");
    bool is_model = g_str_has_prefix(request->path, "/" MOCK_MODEL "/resolve/main/") ||
                    g_str_has_prefix(request->path, "/" MOCK_MODEL "/resolve/" MOCK_COMMIT "/");
    if (!(is_small || is_model) || !hp_test_exists(hub->folder, request->file)) {
        answer_error(request, 404, out);
        return;
    }
    g_autoptr(GBytes) bytes = hp_test_read(hub->folder, request->file);
    if (is_model) {
        answer_redirect(hub, request, bytes, out);
        return;
    }
    answer_status(200, out);
    answer_body(request, !hub->habits.hides_sizes, g_bytes_get_data(bytes, NULL),
                g_bytes_get_size(bytes), out);
}

static void answer_store(MockHub *hub, const Request *request, GString *out)
{
    hub->record.store_saw_token |= request->has_token;
    if (hub->is_store_down) {
        answer_error(request, 410, out);
        return;
    }
    if (request->is_head && hub->habits.signed_for_get) {
        answer_error(request, 403, out);
        return;
    }
    gsize size = 0;
    g_autofree char *bytes = g_bytes_unref_to_data(hp_test_read(hub->folder, request->file), &size);
    bytes[size - 1] ^= hub->habits.corrupts;
    size_t first = hub->habits.ignores_ranges ? 0 : request->first_byte, rest = size - first;
    answer_status(first ? 206 : 200, out);
    g_string_append(out, "ETag: \"of-the-store\"\r\n");
    if (first)
        g_string_append_printf(out, "Content-Range: bytes %zu-%zu/%zu\r\n", first, size - 1, size);
    answer_body(request, true, bytes + first, rest, out);
    if (request->is_head)
        return;
    size_t sent = hub->habits.cut_bytes ? MIN(rest, hub->habits.cut_bytes) : rest;
    g_string_truncate(out, out->len - (rest - sent));
    hub->record.weight_bytes += sent;
    hub->is_store_down = hub->habits.stays_down;
}

static void answer_busy(const MockHub *hub, const Request *request, GString *out)
{
    answer_status(hub->habits.busy_status, out);
    g_string_append(out, "Retry-After: 0\r\n");
    answer_body(request, true, "busy", 4, out);
}

/* ---- Sockets ---- */

static bool is_first_try(const Server *server, const Request *request)
{
    return g_hash_table_add(server->hub->tried,
                            g_strconcat(request->is_head ? "HEAD" : "GET", request->path, NULL));
}

static void serve_connection(const Server *server, int connection)
{
    char text[4096] = "";
    for (size_t size = 0; !strstr(text, "\r\n\r\n");) {
        ssize_t n = read(connection, text + size, sizeof text - 1 - size);
        if (n <= 0)
            return;
        size += (size_t)n;
    }
    g_auto(GStrv) words = g_strsplit(text, " ", 3);
    const char *range = strstr(text, "\nRange: bytes=");
    Request request = {
        .is_head = strcmp(words[0], "HEAD") == 0,
        .has_token = strstr(text, "\nAuthorization:") != NULL,
        .text = text,
        .path = words[1],
        .file = strrchr(words[1], '/') + 1,
        .first_byte = range ? g_ascii_strtoull(strchr(range, '=') + 1, NULL, 10) : 0,
    };
    g_autoptr(GString) out = g_string_new(NULL);
    pthread_mutex_lock(&server->hub->lock);
    server->hub->record.n_requests++;
    const MockHabits *habits = &server->hub->habits;
    if (habits->busy_status && (habits->is_always_busy || is_first_try(server, &request)))
        answer_busy(server->hub, &request, out);
    else
        server->answer(server->hub, &request, out);
    pthread_mutex_unlock(&server->hub->lock);
    send(connection, out->str, out->len, MSG_NOSIGNAL);
}

static void *serve(void *data)
{
    const Server *server = data;
    for (int connection; (connection = accept(server->socket, NULL, NULL)) >= 0; close(connection))
        serve_connection(server, connection);
    return NULL;
}

static void server_start(Server *server)
{
    server->socket = hp_test_bind(&server->port);
    g_assert_cmpint(listen(server->socket, 8), ==, 0);
    g_assert_cmpint(pthread_create(&server->thread, NULL, serve, server), ==, 0);
}

static void server_stop(Server *server)
{
    shutdown(server->socket, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->socket);
}

MockHub *mock_hub_new(const char *folder)
{
    MockHub *hub = g_new0(MockHub, 1);
    hub->folder = folder;
    hub->tried = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    hub->front = (Server){.hub = hub, .answer = answer_front};
    hub->store = (Server){.hub = hub, .answer = answer_store};
    pthread_mutex_init(&hub->lock, NULL);
    server_start(&hub->store);
    server_start(&hub->front);
    hub->deaf.socket = hp_test_bind(&hub->deaf.port);
    mock_hub_set_reachable(hub, true);
    return hub;
}

void mock_hub_free(MockHub *hub)
{
    server_stop(&hub->front);
    server_stop(&hub->store);
    close(hub->deaf.socket);
    pthread_mutex_destroy(&hub->lock);
    g_hash_table_unref(hub->tried);
    g_free(hub);
}

void mock_hub_set_reachable(const MockHub *hub, bool reachable)
{
    g_autofree char *endpoint =
        g_strdup_printf("http://127.0.0.1:%d", reachable ? hub->front.port : hub->deaf.port);
    g_setenv("HF_ENDPOINT", endpoint, TRUE);
    g_setenv("no_proxy", "*", TRUE);
}

void mock_hub_behave(MockHub *hub, MockHabits habits)
{
    pthread_mutex_lock(&hub->lock);
    hub->habits = habits;
    hub->is_store_down = false;
    g_hash_table_remove_all(hub->tried);
    pthread_mutex_unlock(&hub->lock);
}

MockRecord mock_hub_take_record(MockHub *hub)
{
    pthread_mutex_lock(&hub->lock);
    MockRecord record = hub->record;
    hub->record = (MockRecord){0};
    pthread_mutex_unlock(&hub->lock);
    return record;
}
