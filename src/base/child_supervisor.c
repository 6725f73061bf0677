/* A supervisor stands between us and a child, to kill its whole family when we go, even by SIGKILL.
 * A process group would miss those that leave it, as daemons and browsers do, and PR_SET_PDEATHSIG
 * reaches no grandchild and fires when the starting thread ends. The supervisor adopts every orphan
 * instead. It is a fresh program, since a mere fork would pin a copy of our memory. */
#include "base/child_supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void tell(int number)
{
    send(HP_SUPERVISOR_LINE, &number, sizeof number, MSG_NOSIGNAL);
}

/* Returns only if it fails. */
static void become_child(const char *folder, char **argv)
{
    GPtrArray *variables = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    for (char **variable = environ; *variable; variable++)
        if (g_str_has_prefix(*variable, HP_SUPERVISOR_MARK))
            g_ptr_array_add(variables, *variable + strlen(HP_SUPERVISOR_MARK));
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (chdir(folder) == 0)
        execvpe(argv[0], argv, (char **)variables->pdata);
}

/* Sets *cause to 0 or an errno. */
static pid_t start(const char *folder, char **argv, int *cause)
{
    int report[2];
    pid_t child = pipe2(report, O_CLOEXEC) == 0 ? fork() : -1;
    *cause = child < 0 ? errno : 0;
    if (child < 0)
        return child;
    if (child == 0) {
        become_child(folder, argv);
        _exit(write(report[1], &errno, sizeof errno) < 0);
    }
    close(report[1]);
    if (read(report[0], cause, sizeof *cause) < 0)
        *cause = errno;
    return child;
}

/* Until the child ends or the line closes. The child is not reaped, so that its id stays ours. */
static void watch(pid_t child, int signals)
{
    struct pollfd watched[] = {{HP_SUPERVISOR_LINE, POLLIN, 0}, {signals, POLLIN, 0}};
    struct signalfd_siginfo signal;
    while (poll(watched, 2, -1) > 0 && !watched[0].revents &&
           read(signals, &signal, sizeof signal) > 0) {
        siginfo_t ended = {0};
        while (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid) {
            if (ended.si_pid == child)
                return;
            waitpid(ended.si_pid, NULL, 0);
        }
    }
}

static pid_t parent_of(const char *process)
{
    g_autofree char *path = g_strdup_printf("/proc/%s/stat", process), *text = NULL;
    const char *name_end = g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;
    return name_end ? (pid_t)g_ascii_strtoll(name_end + strlen(") S "), NULL, 10) : 0;
}

/* Returns whether there were any. Their own children are then ours. */
static bool kill_orphans(void)
{
    bool any = false;
    g_autoptr(GDir) all = waitpid(-1, NULL, WNOHANG) < 0 ? NULL : g_dir_open("/proc", 0, NULL);
    for (const char *name = NULL; all && (name = g_dir_read_name(all));) {
        pid_t process = (pid_t)g_ascii_strtoll(name, NULL, 10);
        if (process > 0 && parent_of(name) == getpid() && kill(process, SIGKILL) == 0)
            any |= waitpid(process, NULL, 0) > 0;
    }
    return any;
}

void hp_supervisor_run(const char *folder, char **argv)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    prctl(PR_SET_NAME, HP_SUPERVISOR_NAME);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fcntl(HP_SUPERVISOR_LINE, F_SETFD, FD_CLOEXEC);

    int cause = 0, status = 0;
    pid_t child = start(folder, argv, &cause);
    tell(cause);
    if (cause)
        _exit(1);
    for (int descriptor = 0; descriptor < HP_SUPERVISOR_LINE; descriptor++)
        close(descriptor);
    watch(child, signalfd(-1, &signals, 0));
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    while (kill_orphans())
        ;
    tell(status);
    _exit(0);
}
