/* Our side of a child process: its pipes, and the line to its supervisor. */
#include "base/child_supervisor.h"
#include "base/secrets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INPUT, OUTPUT, ERRORS, LINE, N_ENDS };

/* How much output is taken in while we write, so that neither side waits on the other. */
enum { MAX_UNREAD_BYTES = 64 << 20, CHUNK_BYTES = 1 << 16 };
/* More than is ever shown, so that a secret which the start of the tail would split is masked. */
enum { KEPT_ERROR_BYTES = 8 * HP_CHILD_TAIL_BYTES };

struct HpChild {
    pid_t supervisor;
    int ends[N_ENDS]; /* -1 once closed; the line closes when the child has ended */
    int status;
    GString *unread, *errors;
};

/* Any program that can start children can also be their supervisor. glibc passes main's
 * arguments. */
__attribute__((constructor)) static void keep_if_asked(int argc, char **argv)
{
    if (argc > 2 && g_str_equal(argv[0], HP_SUPERVISOR_NAME))
        hp_supervisor_run(argv[1], argv + 2);
}

int64_t hp_deadline_in(double seconds)
{
    return g_get_monotonic_time() + (int64_t)(MIN(seconds, 1e9) * G_USEC_PER_SEC);
}

static void close_end(int *end)
{
    if (*end >= 0)
        close(*end);
    *end = -1;
}

/* ---- Starting ---- */

static bool open_ends(int ours[N_ENDS], int theirs[N_ENDS])
{
    for (int i = 0; i < N_ENDS; i++) {
        int pair[2];
        if (i == LINE ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)
                      : pipe2(pair, O_CLOEXEC))
            return false;
        ours[i] = pair[i == INPUT];
        theirs[i] = pair[i != INPUT];
        if (i != LINE)
            fcntl(ours[i], F_SETFL, O_NONBLOCK);
    }
    return true;
}

static void place_descriptors(posix_spawn_file_actions_t *actions, const HpChildSetup *setup,
                              const int theirs[N_ENDS])
{
    int errors = theirs[setup->merges_errors ? OUTPUT : ERRORS];
    int plain[] = {theirs[INPUT], theirs[OUTPUT], errors};
    int aside[] = {-1, errors, errors, theirs[INPUT], theirs[OUTPUT]};
    int n_own = setup->talks_on_3_and_4 ? 5 : 3, sources[HP_SUPERVISOR_LINE + 1];
    int spare = HP_SUPERVISOR_LINE + 1;
    for (int i = 0; i <= HP_SUPERVISOR_LINE; i++) {
        if (i < n_own)
            sources[i] = setup->talks_on_3_and_4 ? aside[i] : plain[i];
        else if (i - n_own < (int)setup->n_shared)
            sources[i] = setup->shared[i - n_own];
        else
            sources[i] = i == HP_SUPERVISOR_LINE ? theirs[LINE] : -1;
        spare = MAX(spare, sources[i] + 1);
    }
    /* By way of spare numbers, since one's source may be another's place. */
    for (int i = 0; i <= HP_SUPERVISOR_LINE; i++)
        if (sources[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, sources[i], spare + i);
    for (int i = 0; i <= HP_SUPERVISOR_LINE; i++) {
        if (sources[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, spare + i, i);
        else if (i == STDIN_FILENO)
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDONLY, 0);
        else
            posix_spawn_file_actions_addclose(actions, i);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, HP_SUPERVISOR_LINE + 1);
}

static GStrv supervisor_variables_new(const HpChildSetup *setup)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **own = environ; *own; own++)
        if (!g_str_has_prefix(*own, HP_SUPERVISOR_MARK))
            g_strv_builder_add(builder, *own);
    const char *const *given = setup->environment ? setup->environment : (void *)environ;
    for (; *given; given++) {
        g_autofree char *marked = g_strconcat(HP_SUPERVISOR_MARK, *given, NULL);
        g_strv_builder_add(builder, marked);
    }
    return g_strv_builder_end(builder);
}

/* Returns 0 or an errno. */
static int spawn_supervisor(HpChild *child, const HpChildSetup *setup, const int theirs[N_ENDS])
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, HP_SUPERVISOR_NAME, setup->folder ? setup->folder : ".", NULL);
    g_strv_builder_addv(builder, (const char **)setup->argv);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_auto(GStrv) variables = supervisor_variables_new(setup);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    place_descriptors(&actions, setup, theirs);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    int cause =
        posix_spawn(&child->supervisor, "/proc/self/exe", &actions, &attributes, argv, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static int hear(const HpChild *child, int otherwise)
{
    int number = 0;
    ssize_t size = TEMP_FAILURE_RETRY(read(child->ends[LINE], &number, sizeof number));
    return size == sizeof number ? number : otherwise;
}

HpChild *hp_child_start(const HpChildSetup *setup, GError **error)
{
    g_assert(setup->n_shared <= HP_CHILD_MAX_SHARED);
    g_autoptr(HpChild) child = g_new(HpChild, 1);
    *child = (HpChild){0, {-1, -1, -1, -1}, 0, g_string_new(NULL), g_string_new(NULL)};
    int theirs[N_ENDS] = {-1, -1, -1, -1};
    int cause = open_ends(child->ends, theirs) ? spawn_supervisor(child, setup, theirs) : errno;
    for (int i = 0; i < N_ENDS; i++)
        close_end(&theirs[i]);
    if (!cause && !(cause = hear(child, ECHILD)))
        return g_steal_pointer(&child);
    g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot run %s%s%s: %s", setup->argv[0],
                setup->folder ? " in " : "", setup->folder ? setup->folder : "", g_strerror(cause));
    return NULL;
}

void hp_child_free(HpChild *child)
{
    if (!child)
        return;
    /* A fork in another thread may hold a copy of the line, so closing it would not be enough. */
    if (child->ends[LINE] >= 0)
        shutdown(child->ends[LINE], SHUT_RDWR);
    if (child->supervisor > 0)
        TEMP_FAILURE_RETRY(waitpid(child->supervisor, NULL, 0));
    for (int i = 0; i < N_ENDS; i++)
        close_end(&child->ends[i]);
    g_string_free(child->unread, TRUE);
    g_string_free(child->errors, TRUE);
    g_free(child);
}

/* ---- Talking ---- */

static void take_in(int *end, GString *into)
{
    char chunk[CHUNK_BYTES];
    ssize_t size = *end < 0 ? 0 : read(*end, chunk, sizeof chunk);
    if (size > 0)
        g_string_append_len(into, chunk, size);
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        close_end(end);
}

static void take_in_errors(HpChild *child)
{
    take_in(&child->ends[ERRORS], child->errors);
    if (child->errors->len > KEPT_ERROR_BYTES)
        g_string_erase(child->errors, 0, (gssize)child->errors->len - KEPT_ERROR_BYTES);
}

/* Waits for anything to happen, and takes in what has come. */
static bool pump(HpChild *child, bool is_writing, int64_t deadline, GError **error)
{
    int64_t left_ms = (deadline - g_get_monotonic_time() + 999) / 1000;
    if (left_ms <= 0)
        return hp_fail(error, HP_ERROR_LIMIT, "did not answer in time");
    bool is_full = is_writing && child->unread->len > MAX_UNREAD_BYTES;
    struct pollfd ends[N_ENDS] = {
        [INPUT] = {is_writing ? child->ends[INPUT] : -1, POLLOUT, 0},
        [OUTPUT] = {is_full ? -1 : child->ends[OUTPUT], POLLIN, 0},
        [ERRORS] = {child->ends[ERRORS], POLLIN, 0},
        [LINE] = {child->ends[LINE], POLLIN, 0},
    };
    poll(ends, N_ENDS, (int)MIN(left_ms, INT_MAX));
    if (ends[OUTPUT].revents)
        take_in(&child->ends[OUTPUT], child->unread);
    if (ends[ERRORS].revents)
        take_in_errors(child);
    if (ends[LINE].revents) {
        child->status = hear(child, SIGKILL);
        close_end(&child->ends[LINE]);
    }
    return true;
}

/* A pipe has closed. That is nearly always since the child is ending, which says more. */
static bool fail_closed(HpChild *child, const char *what, GError **error)
{
    int64_t deadline = hp_deadline_in(1);
    while (child->ends[LINE] >= 0 && child->unread->len <= MAX_UNREAD_BYTES &&
           pump(child, false, deadline, NULL))
        ;
    if (child->ends[LINE] >= 0)
        return hp_fail(error, HP_ERROR_IO, "closed its %s", what);
    if (WIFEXITED(child->status))
        return hp_fail(error, HP_ERROR_IO, "exited with status %d", WEXITSTATUS(child->status));
    return hp_fail(error, HP_ERROR_IO, "was ended by signal %d (%s)", WTERMSIG(child->status),
                   g_strsignal(WTERMSIG(child->status)));
}

/* Ignoring SIGPIPE instead would change the whole program. */
static ssize_t write_without_signal(int end, const void *bytes, size_t size_bytes)
{
    sigset_t broken, before;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    ssize_t size = write(end, bytes, size_bytes);
    int cause = errno;
    if (size != (ssize_t)size_bytes)
        sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return size;
}

bool hp_child_write(HpChild *child, const void *bytes, size_t size_bytes, int64_t deadline,
                    GError **error)
{
    for (size_t sent = 0; sent < size_bytes;) {
        ssize_t size =
            write_without_signal(child->ends[INPUT], (const char *)bytes + sent, size_bytes - sent);
        if (size >= 0)
            sent += (size_t)size;
        else if (errno != EAGAIN && errno != EINTR)
            return fail_closed(child, "input", error);
        else if (!pump(child, true, deadline, error))
            return false;
    }
    return true;
}

void hp_child_close_input(HpChild *child)
{
    close_end(&child->ends[INPUT]);
}

ssize_t hp_child_read(HpChild *child, void *buffer, size_t size_bytes, int64_t deadline,
                      GError **error)
{
    while (child->unread->len == 0 && child->ends[OUTPUT] >= 0)
        if (!pump(child, false, deadline, error))
            return -1;
    ssize_t size = (ssize_t)MIN(size_bytes, child->unread->len);
    memcpy(buffer, child->unread->str, (size_t)size);
    g_string_erase(child->unread, 0, size);
    return size;
}

bool hp_child_read_until(HpChild *child, char end, size_t max_bytes, int64_t deadline,
                         GString *record, GError **error)
{
    GString *unread = child->unread;
    for (size_t searched = 0;;) {
        const char *found = memchr(unread->str + searched, end, unread->len - searched);
        searched = found ? (size_t)(found - unread->str) : unread->len;
        if (searched > max_bytes)
            return hp_fail(error, HP_ERROR_INPUT, "wrote more than %zu bytes in one answer",
                           max_bytes);
        if (found) {
            g_string_append_len(g_string_truncate(record, 0), unread->str, (gssize)searched);
            g_string_erase(unread, 0, (gssize)searched + 1);
            return true;
        }
        if (child->ends[OUTPUT] < 0)
            return fail_closed(child, "output", error);
        if (!pump(child, false, deadline, error))
            return false;
    }
}

bool hp_child_has_output(HpChild *child)
{
    if (child->unread->len == 0)
        take_in(&child->ends[OUTPUT], child->unread);
    return child->unread->len > 0 || child->ends[OUTPUT] < 0;
}

bool hp_child_wait(HpChild *child, int64_t deadline, int *status, GError **error)
{
    for (; child->ends[LINE] >= 0; g_string_truncate(child->unread, 0))
        if (!pump(child, false, deadline, error))
            return false;
    if (status)
        *status = child->status;
    return true;
}

char *hp_child_errors_dup(HpChild *child)
{
    take_in_errors(child);
    g_autofree char *valid = g_utf8_make_valid(child->errors->str, (gssize)child->errors->len);
    g_autofree char *masked = hp_secrets_mask_dup(valid);
    size_t length = strlen(masked);
    return g_strstrip(g_utf8_make_valid(masked + length - MIN(length, HP_CHILD_TAIL_BYTES), -1));
}
