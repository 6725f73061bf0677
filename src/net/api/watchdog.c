/* civetweb gives no connection's socket, and says nothing of one until its request's head has come.
 * So the watchdog looks through the process's own descriptors. */
#include "net/api/watchdog.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TICK_US = 100 * 1000, CROWDED_LIMIT_US = G_USEC_PER_SEC };

struct HpWatchdog {
    gint64 limit_us;
    size_t n_crowd;
    int port; /* 0 until the thread runs */
    pthread_t thread;

    pthread_mutex_t lock; /* of what follows, and of the watches */
    GHashTable *watches;  /* "ADDRESS:PORT" of the client -> HpWatch */
    size_t n_waiting;     /* in the last check_connections */
    bool is_closing;
};

struct HpWatch {
    HpWatchdog *watchdog;
    ino_t socket; /* tells it from an earlier connection from the same port; 0 until it is seen */
    HpWait wait;
    gint64 since_us;
    size_t n_handlers; /* two, if a client has come back from the same port before one noticed */
    bool was_cut, was_seen;
};

static HpWatch *get_watch(HpWatchdog *watchdog, const char *address, int port)
{
    g_autofree char *client = g_strdup_printf("%s:%d", address, port);
    HpWatch *watch = g_hash_table_lookup(watchdog->watches, client);
    if (!watch) {
        watch = g_new(HpWatch, 1);
        *watch = (HpWatch){watchdog, .wait = HP_WAIT_READ, .since_us = g_get_monotonic_time()};
        g_hash_table_insert(watchdog->watches, g_steal_pointer(&client), watch);
    }
    return watch;
}

static bool is_on_port(int descriptor, int port)
{
    struct sockaddr_in own = {0};
    return getsockname(descriptor, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
           own.sin_family == AF_INET && ntohs(own.sin_port) == port;
}

/* NULL unless the descriptor is a connection to the server. */
static HpWatch *find_watch(HpWatchdog *watchdog, int descriptor)
{
    struct sockaddr_in peer = {0};
    struct stat status;
    if (!is_on_port(descriptor, watchdog->port) ||
        getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0 ||
        fstat(descriptor, &status) != 0)
        return NULL;
    char address[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &peer.sin_addr, address, sizeof address);
    HpWatch *watch = get_watch(watchdog, address, ntohs(peer.sin_port));
    int n_unread = 0;
    ioctl(descriptor, FIONREAD, &n_unread);
    /* Unread bytes mean that it is the client who waits, for a free thread. */
    if (watch->n_handlers == 0 && (n_unread > 0 || watch->socket != status.st_ino))
        *watch = (HpWatch){watchdog, .wait = HP_WAIT_READ, .since_us = g_get_monotonic_time()};
    watch->socket = status.st_ino;
    watch->was_seen = true;
    return watch;
}

/* Returns whether it is a connection that waits. */
static bool inspect(HpWatchdog *watchdog, int descriptor, gint64 limit_us)
{
    HpWatch *watch = find_watch(watchdog, descriptor);
    if (!watch || watch->wait == HP_WAIT_NONE)
        return false;
    if (g_get_monotonic_time() - watch->since_us > limit_us) {
        /* A client that sends without a pause never lets a read find the end. */
        bool may_answer = watch->wait == HP_WAIT_READ && !watch->was_cut;
        shutdown(descriptor, may_answer ? SHUT_RD : SHUT_RDWR);
        watch->was_cut = true;
    }
    return true;
}

static gboolean is_gone(G_GNUC_UNUSED void *client, void *data, G_GNUC_UNUSED void *unused)
{
    HpWatch *watch = data;
    bool was_seen = watch->was_seen;
    watch->was_seen = false;
    return !was_seen && watch->n_handlers == 0;
}

static void check_connections(HpWatchdog *watchdog)
{
    bool is_crowded = watchdog->n_waiting >= watchdog->n_crowd;
    gint64 limit_us = is_crowded ? MIN(watchdog->limit_us, CROWDED_LIMIT_US) : watchdog->limit_us;
    watchdog->n_waiting = 0;
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name = NULL; descriptors && (name = g_dir_read_name(descriptors));) {
        /* A copy stays the same socket, whatever other threads close and open meanwhile. Files are
         * not copied, since closing one would drop the process's locks on it. */
        int descriptor = (int)g_ascii_strtoll(name, NULL, 10);
        int copy =
            is_on_port(descriptor, watchdog->port) ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
        if (copy < 0)
            continue;
        watchdog->n_waiting += inspect(watchdog, copy, limit_us);
        close(copy);
    }
    g_hash_table_foreach_remove(watchdog->watches, is_gone, NULL);
}

static void *run(void *data)
{
    HpWatchdog *watchdog = data;
    for (bool is_closing = false; !is_closing;) {
        g_usleep(TICK_US);
        pthread_mutex_lock(&watchdog->lock);
        check_connections(watchdog);
        is_closing = watchdog->is_closing;
        pthread_mutex_unlock(&watchdog->lock);
    }
    return NULL;
}

HpWatchdog *hp_watchdog_new(double limit_seconds, size_t n_crowd)
{
    HpWatchdog *watchdog = g_new(HpWatchdog, 1);
    *watchdog = (HpWatchdog){
        (gint64)(limit_seconds * G_USEC_PER_SEC), n_crowd, .lock = PTHREAD_MUTEX_INITIALIZER,
        .watches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return watchdog;
}

bool hp_watchdog_start(HpWatchdog *watchdog, int port)
{
    watchdog->port = port;
    if (pthread_create(&watchdog->thread, NULL, run, watchdog) != 0)
        watchdog->port = 0;
    return watchdog->port != 0;
}

void hp_watchdog_free(HpWatchdog *watchdog)
{
    if (!watchdog)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->is_closing = true;
    pthread_mutex_unlock(&watchdog->lock);
    if (watchdog->port)
        pthread_join(watchdog->thread, NULL);
    g_hash_table_unref(watchdog->watches);
    g_free(watchdog);
}

HpWatch *hp_watch_acquire(HpWatchdog *watchdog, const struct mg_connection *connection)
{
    const struct mg_request_info *info = mg_get_request_info(connection);
    pthread_mutex_lock(&watchdog->lock);
    HpWatch *watch = get_watch(watchdog, info->remote_addr, info->remote_port);
    watch->n_handlers++;
    watch->wait = HP_WAIT_READ;
    watch->since_us = g_get_monotonic_time();
    watch->was_cut = false;
    pthread_mutex_unlock(&watchdog->lock);
    return watch;
}

void hp_watch_release(HpWatch *watch)
{
    HpWatchdog *watchdog = watch->watchdog;
    pthread_mutex_lock(&watchdog->lock);
    watch->n_handlers--;
    pthread_mutex_unlock(&watchdog->lock);
}

void hp_watch_set(HpWatch *watch, HpWait wait)
{
    pthread_mutex_lock(&watch->watchdog->lock);
    watch->wait = wait;
    watch->since_us = g_get_monotonic_time();
    pthread_mutex_unlock(&watch->watchdog->lock);
}

bool hp_watch_was_cut(HpWatch *watch)
{
    pthread_mutex_lock(&watch->watchdog->lock);
    bool was_cut = watch->was_cut;
    pthread_mutex_unlock(&watch->watchdog->lock);
    return was_cut;
}
