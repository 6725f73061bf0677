/* libcurl makes the connection, with its proxies and its checks of certificates, and wslay makes
 * and reads the frames. Neither of the libraries that are linked anyway can: Debian 12 builds
 * libcurl without WebSockets, and civetweb's client has no proxies or deadlines. */
#include "net/websocket.h"

#include "net/curl.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>
#include <wslay/wslay.h>

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum { MAX_HEAD_BYTES = 1 << 16, MAX_UNCLAIMED = 16, PONG_SECONDS = 10 };

struct HpWebSocket {
    CURL *curl;
    char detail[CURL_ERROR_SIZE];
    curl_socket_t descriptor;
    pthread_t listener;
    bool listens;
    pthread_mutex_t lock; /* for `curl` and what follows */
    wslay_event_context_ptr frames;
    GString *unread, *unsent; /* bytes on their way to and from `frames` */
    size_t n_taken;           /* of `unread`, by `frames` */
    GQueue messages;          /* of GString */
    GError *end;              /* why nothing more will come */
};

static bool wait_for(const HpWebSocket *socket, short events, int64_t deadline, GError **error)
{
    int64_t left_ms = (deadline - g_get_monotonic_time() + 999) / 1000;
    if (left_ms <= 0)
        return hp_fail(error, HP_ERROR_LIMIT, "did not answer in time");
    poll(&(struct pollfd){socket->descriptor, events, 0}, 1, (int)MIN(left_ms, INT_MAX));
    return true;
}

/* ---- Sending ---- */

static bool send_bytes(HpWebSocket *socket, const GString *bytes, int64_t deadline, GError **error)
{
    for (size_t sent = 0, size = 0; sent < bytes->len; sent += size) {
        size = 0;
        CURLcode code = curl_easy_send(socket->curl, bytes->str + sent, bytes->len - sent, &size);
        if (code != CURLE_OK && code != CURLE_AGAIN)
            return hp_fail(error, HP_ERROR_IO, "closed the connection");
        if (code == CURLE_AGAIN && !wait_for(socket, POLLOUT, deadline, error))
            return false;
    }
    return true;
}

static ssize_t give_bytes(G_GNUC_UNUSED wslay_event_context_ptr frames, const uint8_t *bytes,
                          size_t size_bytes, G_GNUC_UNUSED int flags, void *data)
{
    g_string_append_len(((HpWebSocket *)data)->unsent, (const char *)bytes, (gssize)size_bytes);
    return (ssize_t)size_bytes;
}

static int draw_mask(G_GNUC_UNUSED wslay_event_context_ptr frames, uint8_t *mask, size_t size_bytes,
                     G_GNUC_UNUSED void *data)
{
    return getentropy(mask, size_bytes);
}

/* Sends all that wslay has queued, its own pongs and closes included. */
static bool send_frames(HpWebSocket *socket, int64_t deadline, GError **error)
{
    g_string_truncate(socket->unsent, 0);
    if (wslay_event_send(socket->frames) != 0)
        return hp_fail(error, HP_ERROR_IO, "can't be sent a frame");
    return send_bytes(socket, socket->unsent, deadline, error);
}

bool hp_websocket_send(HpWebSocket *socket, const char *text, int64_t deadline, GError **error)
{
    pthread_mutex_lock(&socket->lock);
    struct wslay_event_msg message = {WSLAY_TEXT_FRAME, (const uint8_t *)text, strlen(text)};
    bool sent = wslay_event_queue_msg(socket->frames, &message) == 0
                    ? send_frames(socket, deadline, error)
                    : hp_fail(error, HP_ERROR_IO, "closed the connection");
    pthread_mutex_unlock(&socket->lock);
    return sent;
}

/* ---- Receiving ---- */

static bool end_with(HpWebSocket *socket, int code, const char *cause)
{
    if (!socket->end)
        socket->end = g_error_new_literal(HP_ERROR, code, cause);
    return false;
}

/* Returns whether there were any to read. */
static bool read_bytes(HpWebSocket *socket)
{
    char chunk[1 << 16];
    size_t size = 0;
    CURLcode code =
        socket->end ? CURLE_AGAIN : curl_easy_recv(socket->curl, chunk, sizeof chunk, &size);
    if (code == CURLE_AGAIN)
        return false;
    g_string_append_len(socket->unread, chunk, (gssize)size);
    return size > 0 || end_with(socket, HP_ERROR_IO, "closed the connection");
}

static ssize_t take_bytes(wslay_event_context_ptr frames, uint8_t *bytes, size_t max_bytes,
                          G_GNUC_UNUSED int flags, void *data)
{
    HpWebSocket *socket = data;
    size_t size_bytes = MIN(max_bytes, socket->unread->len - socket->n_taken);
    if (size_bytes == 0) {
        wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(bytes, socket->unread->str + socket->n_taken, size_bytes);
    socket->n_taken += size_bytes;
    return (ssize_t)size_bytes;
}

static void take_message(G_GNUC_UNUSED wslay_event_context_ptr frames,
                         const struct wslay_event_on_msg_recv_arg *message, void *data)
{
    enum { STATUS_BYTES = 2 }; /* before the reason of a close */
    HpWebSocket *socket = data;
    const char *text = (const char *)message->msg;
    gssize size = (gssize)message->msg_length;
    if (message->opcode == WSLAY_CONNECTION_CLOSE) {
        g_autofree char *why = size > STATUS_BYTES
                                   ? g_utf8_make_valid(text + STATUS_BYTES, size - STATUS_BYTES)
                                   : NULL;
        g_autofree char *cause = g_strjoin(": ", "closed the connection", why, NULL);
        end_with(socket, HP_ERROR_IO, cause);
    }
    if (socket->end || wslay_is_ctrl_frame(message->opcode))
        return;
    g_queue_push_tail(&socket->messages, g_string_new_len(text, size));
    if (socket->messages.length > MAX_UNCLAIMED)
        end_with(socket, HP_ERROR_INPUT, "sent messages that nothing asked for");
}

/* Hands wslay the bytes that have been read, and sends whatever it answers them with. */
static void take_frames(HpWebSocket *socket)
{
    socket->n_taken = 0;
    bool is_sound = wslay_event_recv(socket->frames) == 0;
    g_string_truncate(socket->unread, 0);
    send_frames(socket, g_get_monotonic_time() + PONG_SECONDS * G_TIME_SPAN_SECOND, NULL);
    if (is_sound && wslay_event_want_read(socket->frames))
        return;
    bool is_too_big =
        wslay_event_get_status_code_sent(socket->frames) == WSLAY_CODE_MESSAGE_TOO_BIG;
    end_with(socket, HP_ERROR_INPUT,
             is_too_big ? "sent a message of more than 100 MiB" : "sent a malformed frame");
}

/* Takes in some of what has come. Returns whether there may be more. */
static bool take_in(HpWebSocket *socket)
{
    take_frames(socket);
    bool any = read_bytes(socket);
    take_frames(socket);
    return any;
}

GString *hp_websocket_receive(HpWebSocket *socket, int64_t deadline, GError **error)
{
    pthread_mutex_lock(&socket->lock);
    for (bool may_have_more = true; !socket->messages.length && !socket->end;) {
        bool waits = !may_have_more || g_get_monotonic_time() > deadline;
        if (waits && !wait_for(socket, POLLIN, deadline, error))
            break;
        may_have_more = take_in(socket);
    }
    GString *message = g_queue_pop_head(&socket->messages);
    if (!message && socket->end)
        g_propagate_error(error, g_error_copy(socket->end));
    pthread_mutex_unlock(&socket->lock);
    return message;
}

/* A server drops a client that misses a ping, as one would during a step of training. */
static void *listen_between_calls(void *data)
{
    HpWebSocket *socket = data;
    for (bool is_open = true; is_open;) {
        pthread_mutex_lock(&socket->lock);
        bool any = take_in(socket);
        is_open = !socket->end;
        pthread_mutex_unlock(&socket->lock);
        /* A ping can also lie in libcurl's buffer, behind a reply, where poll can't see it. */
        if (is_open && !any)
            poll(&(struct pollfd){socket->descriptor, POLLIN, 0}, 1, 1000);
    }
    return NULL;
}

/* ---- Opening ---- */

static bool check_upgrade(const char *head, const char *key, GError **error)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
    g_checksum_update(sum, (const guchar *)key, -1);
    g_checksum_update(sum, (const guchar *)ACCEPT_SUFFIX, -1);
    guchar digest[20];
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    g_autofree char *accept = g_base64_encode(digest, sizeof digest);
    if (g_str_has_prefix(head, "HTTP/1.1 101") && strstr(head, accept))
        return true;
    g_autofree char *status = g_utf8_make_valid(head, (gssize)MIN(strcspn(head, "\r\n"), 80));
    return hp_fail(error, HP_ERROR_IO, "gave no WebSocket, but \"%s\"", status);
}

static bool upgrade(HpWebSocket *socket, const char *url, int64_t deadline, GError **error)
{
    guchar nonce[16];
    g_assert_true(getentropy(nonce, sizeof nonce) == 0);
    g_autofree char *key = g_base64_encode(nonce, sizeof nonce);
    const char *host = strstr(url, "://") + strlen("://"), *path = host + strcspn(host, "/");
    g_autoptr(GString) request = g_string_new(NULL);
    g_string_printf(request,
                    "GET %s HTTP/1.1\r\nHost: %.*s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n",
                    *path ? path : "/", (int)(path - host), host, key);
    if (!send_bytes(socket, request, deadline, error))
        return false;
    const char *end = NULL;
    while (!(end = strstr(socket->unread->str, "\r\n\r\n"))) {
        if (socket->end || socket->unread->len > MAX_HEAD_BYTES)
            return hp_fail(error, HP_ERROR_IO, "gave no answer in HTTP");
        if (!read_bytes(socket) && !wait_for(socket, POLLIN, deadline, error))
            return false;
    }
    g_autofree char *head = g_strndup(socket->unread->str, (size_t)(end - socket->unread->str));
    g_string_erase(socket->unread, 0, (gssize)(strlen(head) + strlen("\r\n\r\n")));
    return check_upgrade(head, key, error);
}

static void start_frames(HpWebSocket *socket)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = take_bytes,
                                                           .send_callback = give_bytes,
                                                           .genmask_callback = draw_mask,
                                                           .on_msg_recv_callback = take_message};
    if (wslay_event_context_client_init(&socket->frames, &callbacks, socket) != 0)
        g_error("out of memory");
    wslay_event_config_set_max_recv_msg_length(socket->frames, HP_WEBSOCKET_MAX_BYTES);
}

HpWebSocket *hp_websocket_open(const char *url, int64_t deadline, GError **error)
{
    g_autoptr(HpWebSocket) socket = g_new0(HpWebSocket, 1);
    pthread_mutex_init(&socket->lock, NULL);
    socket->unread = g_string_new(NULL);
    socket->unsent = g_string_new(NULL);
    start_frames(socket);
    socket->curl = hp_curl_new(url, NULL, socket->detail);
    curl_easy_setopt(socket->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(socket->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(socket->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    CURLcode code = curl_easy_perform(socket->curl);
    if (code != CURLE_OK) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "can't be reached: %s",
                    *socket->detail ? socket->detail : curl_easy_strerror(code));
        return NULL;
    }
    curl_easy_getinfo(socket->curl, CURLINFO_ACTIVESOCKET, &socket->descriptor);
    if (!upgrade(socket, url, deadline, error))
        return NULL;
    socket->listens = pthread_create(&socket->listener, NULL, listen_between_calls, socket) == 0;
    if (!socket->listens)
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "needs a thread, and none can be started");
    return socket->listens ? g_steal_pointer(&socket) : NULL;
}

void hp_websocket_free(HpWebSocket *socket)
{
    if (!socket)
        return;
    if (socket->listens) {
        shutdown(socket->descriptor, SHUT_RDWR);
        pthread_join(socket->listener, NULL);
    }
    curl_easy_cleanup(socket->curl);
    for (GString *message = NULL; (message = g_queue_pop_head(&socket->messages));)
        g_string_free(message, TRUE);
    g_string_free(socket->unread, TRUE);
    g_string_free(socket->unsent, TRUE);
    wslay_event_context_free(socket->frames);
    g_clear_error(&socket->end);
    pthread_mutex_destroy(&socket->lock);
    g_free(socket);
}
