/* A thread reads the pipe, and sorts its messages into the channels' inboxes. */
#include "env/browser/devtools.h"

#include "base/child.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_MESSAGE_BYTES = 128 << 20, MAX_UNREAD_MESSAGES = 20000 };

struct HpDevTools {
    HpChild *child; /* the reader's, while that runs */
    int socket;
    double timeout_seconds;
    pthread_t reader;
    pthread_mutex_t write_lock;
    pthread_mutex_t lock; /* over the rest, and over the channels' fields */
    GPtrArray *channels;
    json_int_t last_id;
    char *fault; /* why the browser is of no more use */
};

struct HpChannel {
    HpDevTools *devtools;
    char *session;
    json_int_t asked; /* the last command to the browser itself, whose reply names no session */
    GQueue inbox;
    pthread_cond_t changed;
    const char *fault; /* of its page alone */
};

static void give_up(HpDevTools *devtools, const char *fault)
{
    pthread_mutex_lock(&devtools->lock);
    if (!devtools->fault)
        devtools->fault = g_strdup(fault);
    for (size_t i = 0; i < devtools->channels->len; i++)
        pthread_cond_signal(&((HpChannel *)devtools->channels->pdata[i])->changed);
    pthread_mutex_unlock(&devtools->lock);
    shutdown(devtools->socket, SHUT_RDWR);
}

/* ---- Reading ---- */

/* The code unit of a \uXXXX at `text`, or else -1. */
static int read_escape(const char *text)
{
    if (text[0] != '\\' || text[1] != 'u')
        return -1;
    int unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!g_ascii_isxdigit(text[i]))
            return -1;
        unit = unit * 16 + g_ascii_xdigit_value(text[i]);
    }
    return unit;
}

/* A page's strings may hold NUL and halves of surrogate pairs, both of which jansson refuses. */
static void mend_escapes(char *text)
{
    for (char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2) {
        int unit = read_escape(at);
        if (unit >> 10 == 0xd800 >> 10 && read_escape(at + 6) >> 10 == 0xdc00 >> 10)
            at += 6;
        else if (unit == 0 || unit >> 11 == 0xd800 >> 11)
            for (int i = 0; i < 4; i++)
                at[2 + i] = "fffd"[i];
    }
}

static void post(HpChannel *channel, json_t *message)
{
    const char *method = hp_json_get_string(message, "method");
    if (!g_strcmp0(method, "Inspector.targetCrashed") || !g_strcmp0(method, "Inspector.detached"))
        channel->fault = "the page crashed";
    else if (channel->inbox.length >= MAX_UNREAD_MESSAGES)
        channel->fault = "the page flooded the browser with events";
    else
        g_queue_push_tail(&channel->inbox, json_incref(message));
    pthread_cond_signal(&channel->changed);
}

static void deliver(HpDevTools *devtools, char *text)
{
    mend_escapes(text);
    json_t *message = json_loads(text, 0, NULL);
    const char *session = hp_json_get_string(message, "sessionId");
    json_int_t id = json_integer_value(json_object_get(message, "id"));
    pthread_mutex_lock(&devtools->lock);
    for (size_t i = 0; i < devtools->channels->len; i++) {
        HpChannel *channel = devtools->channels->pdata[i];
        if (session ? !g_strcmp0(session, channel->session) : id && id == channel->asked)
            post(channel, message);
    }
    json_decref(message);
    pthread_mutex_unlock(&devtools->lock);
}

/* Delivers the messages that end within `bytes`, and keeps the start of the next in `unread`. */
static void take_in(HpDevTools *devtools, GString *unread, const char *bytes, size_t size_bytes)
{
    const char *end = bytes + size_bytes;
    for (const char *stop; (stop = memchr(bytes, '\0', end - bytes)); bytes = stop + 1) {
        deliver(devtools, g_string_append(unread, bytes)->str);
        g_string_truncate(unread, 0);
    }
    g_string_append_len(unread, bytes, end - bytes);
}

static void *read_messages(void *data)
{
    HpDevTools *devtools = data;
    g_autoptr(GString) unread = g_string_new(NULL);
    while (unread->len <= MAX_MESSAGE_BYTES) {
        char chunk[1 << 16];
        ssize_t size = recv(devtools->socket, chunk, sizeof chunk, 0);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            break;
        take_in(devtools, unread, chunk, (size_t)MAX(size, 0));
        /* Or the browser would block once its log had filled the pipe. */
        g_free(hp_child_errors_dup(devtools->child));
    }
    g_autofree char *log = hp_child_errors_dup(devtools->child);
    g_autofree char *ended =
        g_strconcat("the browser ended", *log ? HP_CHILD_ERRORS_HEADING : "", log, NULL);
    give_up(devtools, unread->len > MAX_MESSAGE_BYTES ? "a page is too big to read" : ended);
    g_clear_pointer(&devtools->child, hp_child_free);
    return NULL;
}

/* ---- The process ---- */

static void set_patience(int socket, int option, double seconds)
{
    struct timeval time = {(time_t)seconds + 1, 0};
    setsockopt(socket, SOL_SOCKET, option, &time, sizeof time);
}

HpDevTools *hp_devtools_start(const char *const *argv, const char *const *environment,
                              double timeout_seconds, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot make a pipe: %s", g_strerror(errno));
        return NULL;
    }
    /* Not the child's own pipes, which only one thread may use at a time. */
    HpChildSetup setup = {argv, environment, .shared = (int[]){ends[1], ends[1]}, .n_shared = 2};
    HpChild *child = hp_child_start(&setup, error);
    close(ends[1]);
    if (!child) {
        close(ends[0]);
        return NULL;
    }
    set_patience(ends[0], SO_RCVTIMEO, 0);
    set_patience(ends[0], SO_SNDTIMEO, timeout_seconds);
    HpDevTools *devtools = g_atomic_rc_box_new(HpDevTools);
    *devtools = (HpDevTools){child, ends[0], timeout_seconds, .channels = g_ptr_array_new()};
    pthread_mutex_init(&devtools->write_lock, NULL);
    pthread_mutex_init(&devtools->lock, NULL);
    if (pthread_create(&devtools->reader, NULL, read_messages, devtools))
        g_error("cannot start a thread");
    return devtools;
}

static void stop(void *data)
{
    HpDevTools *devtools = data;
    shutdown(devtools->socket, SHUT_RDWR);
    pthread_join(devtools->reader, NULL);
    close(devtools->socket);
    pthread_mutex_destroy(&devtools->write_lock);
    pthread_mutex_destroy(&devtools->lock);
    g_ptr_array_unref(devtools->channels);
    g_free(devtools->fault);
}

void hp_devtools_release(HpDevTools *devtools)
{
    if (devtools)
        g_atomic_rc_box_release_full(devtools, stop);
}

bool hp_devtools_is_alive(HpDevTools *devtools)
{
    pthread_mutex_lock(&devtools->lock);
    bool is_alive = !devtools->fault;
    pthread_mutex_unlock(&devtools->lock);
    return is_alive;
}

/* ---- Channels ---- */

HpChannel *hp_channel_new(HpDevTools *devtools)
{
    HpChannel *channel = g_new0(HpChannel, 1);
    channel->devtools = g_atomic_rc_box_acquire(devtools);
    pthread_cond_init(&channel->changed, NULL);
    pthread_mutex_lock(&devtools->lock);
    g_ptr_array_add(devtools->channels, channel);
    pthread_mutex_unlock(&devtools->lock);
    return channel;
}

void hp_channel_free(HpChannel *channel)
{
    if (!channel)
        return;
    HpDevTools *devtools = channel->devtools;
    pthread_mutex_lock(&devtools->lock);
    g_ptr_array_remove_fast(devtools->channels, channel);
    pthread_mutex_unlock(&devtools->lock);
    while (channel->inbox.length)
        json_decref(g_queue_pop_head(&channel->inbox));
    pthread_cond_destroy(&channel->changed);
    g_free(channel->session);
    g_free(channel);
    hp_devtools_release(devtools);
}

void hp_channel_attach(HpChannel *channel, const char *session)
{
    pthread_mutex_lock(&channel->devtools->lock);
    channel->session = g_strdup(session);
    pthread_mutex_unlock(&channel->devtools->lock);
}

bool hp_channel_is_alive(HpChannel *channel)
{
    pthread_mutex_lock(&channel->devtools->lock);
    bool is_alive = !channel->fault && !channel->devtools->fault;
    pthread_mutex_unlock(&channel->devtools->lock);
    return is_alive;
}

static void write_message(HpDevTools *devtools, const json_t *message)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT);
    size_t size_bytes = strlen(text) + 1;
    pthread_mutex_lock(&devtools->write_lock);
    ssize_t size = 0;
    for (size_t sent = 0; size >= 0 && sent < size_bytes; sent += (size_t)size)
        size = TEMP_FAILURE_RETRY(
            send(devtools->socket, text + sent, size_bytes - sent, MSG_NOSIGNAL));
    bool is_stuck = size < 0 && errno == EAGAIN; /* the reader notices any other failure */
    pthread_mutex_unlock(&devtools->write_lock);
    if (is_stuck)
        give_up(devtools, "the browser stopped reading commands");
}

json_int_t hp_channel_send_take(HpChannel *channel, bool to_browser, const char *method,
                                json_t *params)
{
    HpDevTools *devtools = channel->devtools;
    pthread_mutex_lock(&devtools->lock);
    json_int_t id = devtools->last_id = devtools->last_id % INT32_MAX + 1;
    if (to_browser)
        channel->asked = id;
    pthread_mutex_unlock(&devtools->lock);
    g_autoptr(json_t) command =
        json_pack("{sI ss so* ss*}", "id", id, "method", method, "params", params, "sessionId",
                  to_browser ? NULL : channel->session);
    write_message(devtools, command);
    return id;
}

json_t *hp_channel_receive(HpChannel *channel, int64_t deadline, GError **error)
{
    HpDevTools *devtools = channel->devtools;
    struct timespec until = {deadline / G_USEC_PER_SEC, deadline % G_USEC_PER_SEC * 1000};
    json_t *message = NULL;
    pthread_mutex_lock(&devtools->lock);
    while (!channel->inbox.length && !channel->fault && !devtools->fault &&
           !pthread_cond_clockwait(&channel->changed, &devtools->lock, CLOCK_MONOTONIC, &until))
        ;
    if (devtools->fault || channel->fault)
        g_set_error_literal(error, HP_ERROR, HP_ERROR_IO,
                            devtools->fault ? devtools->fault : channel->fault);
    else if (g_get_monotonic_time() >= deadline || !(message = g_queue_pop_head(&channel->inbox)))
        g_set_error(error, HP_ERROR, HP_ERROR_LIMIT,
                    "the page did not load or answer within %g s (env_timeout_seconds)",
                    devtools->timeout_seconds);
    pthread_mutex_unlock(&devtools->lock);
    return message;
}

json_t *hp_channel_ask_take(HpChannel *channel, const char *method, json_t *params, GError **error)
{
    /* A short limit on pages must not make a busy browser look dead. */
    int64_t deadline = hp_deadline_in(MAX(channel->devtools->timeout_seconds, 15));
    json_int_t id = hp_channel_send_take(channel, true, method, params);
    for (;;) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(json_t) message = hp_channel_receive(channel, deadline, &cause);
        if (g_error_matches(cause, HP_ERROR, HP_ERROR_LIMIT)) {
            give_up(channel->devtools, "the browser stopped answering");
        } else if (cause) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return NULL;
        } else if (json_integer_value(json_object_get(message, "id")) == id) {
            return hp_devtools_result_dup(message, error);
        }
    }
}

json_t *hp_devtools_result_dup(const json_t *reply, GError **error)
{
    json_t *result = json_object_get(reply, "result");
    const char *cause = hp_json_get_string(json_object_get(reply, "error"), "message");
    if (!result)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "the browser refused a command: %s",
                    cause ? cause : "no reason given");
    return json_incref(result);
}
