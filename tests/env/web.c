#include "web.h"

#include "env/conformance.h"
#include "play.h"
#include "support/files.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

HpEnv *hp_test_web_open(const HpEnvOps *ops, const char *argument)
{
    g_autoptr(GError) error = NULL;
    HpEnv *env = hp_env_new(ops, argument, &error);
    g_assert_no_error(error);
    return env;
}

void hp_test_assert_refused(const HpEnvOps *ops, const char *argument, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_env_new(ops, argument, &error));
    hp_test_assert_says(error, part);
}

void hp_test_assert_step(HpEnvState *state, const char *action, const char *observation)
{
    g_assert_cmpstr(hp_test_step(state, action).observation, ==, observation);
}

void hp_test_assert_list(const char *const *items, const char *joined)
{
    g_autofree char *found = g_strjoinv("; ", (char **)items);
    g_assert_cmpstr(found, ==, joined);
}

void hp_test_check_web(const HpEnvOps *ops, const char *argument, unsigned n_turns)
{
    g_autoptr(HpEnv) env = hp_test_web_open(ops, argument);
    if (!g_test_slow()) {
        hp_env_describe(env, hp_env_get_instruction(env), n_turns);
        hp_env_add_traits(env, HP_ENV_CANNOT_DUP);
    }
    g_autoptr(GError) error = NULL;
    hp_env_check(env, g_test_slow() ? 2 : 1, 1, &error);
    g_assert_no_error(error);
}

static char *proc_dup(int pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text;
    size_t size;
    if (!g_file_get_contents(path, &text, &size, NULL))
        return g_strdup("");
    for (size_t i = 0; i < size; i++)
        text[i] = text[i] ? text[i] : ' ';
    return text;
}

/* 0 once it has ended. */
static int parent_of(int pid)
{
    g_autofree char *stat = proc_dup(pid, "stat");
    const char *after_name = strrchr(stat, ')');
    return after_name && after_name[2] != 'Z' ? (int)strtol(after_name + 4, NULL, 10) : 0;
}

GArray *hp_test_list_processes(int root, const char *part)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(int));
    g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder));) {
        int pid = (int)strtol(name, NULL, 10), above = parent_of(pid);
        while (above && above != root)
            above = parent_of(above);
        g_autofree char *command = above ? proc_dup(pid, "cmdline") : NULL;
        if (command && strstr(command, part))
            g_array_append_val(pids, pid);
    }
    return pids;
}

void hp_test_await_end(const GArray *pids)
{
    int64_t deadline = g_get_monotonic_time() + 30 * G_TIME_SPAN_SECOND;
    for (size_t i = 0; i < pids->len; i++)
        for (; parent_of(g_array_index(pids, int, i)); g_usleep(10000))
            g_assert_cmpint(g_get_monotonic_time(), <, deadline);
}

unsigned hp_test_kill_processes(const char *part)
{
    g_autoptr(GArray) pids = hp_test_list_processes(getpid(), part);
    for (size_t i = 0; i < pids->len; i++)
        kill(g_array_index(pids, int, i), SIGKILL);
    hp_test_await_end(pids);
    return pids->len;
}
