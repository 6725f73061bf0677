/* Child processes, played by the shell. */
#include "base/child.h"

#include "support/files.h"
#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL(script) ((const char *const[]){"sh", "-c", script, NULL})
#define SOON hp_deadline_in(60)

/* Prints the ids of a child, of a grandchild, and of an orphan in a session of its own. */
#define FAMILY "echo $$; sleep 600 & echo $!; (setsid sh -c 'echo $$; exec sleep 600' &); read x"
enum { N_FAMILY = 3 };

static HpChild *start(HpChildSetup setup)
{
    g_autoptr(GError) error = NULL;
    HpChild *child = hp_child_start(&setup, &error);
    g_assert_no_error(error);
    return child;
}

static void assert_line(HpChild *child, const char *expected)
{
    g_autoptr(GString) line = g_string_new(NULL);
    g_assert_true(hp_child_read_until(child, '\n', 1000, SOON, line, NULL));
    g_assert_cmpstr(line->str, ==, expected);
}

static void assert_read_fails(HpChild *child, int64_t deadline, int code, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) line = g_string_new(NULL);
    g_assert_false(hp_child_read_until(child, '\n', 1000, deadline, line, &error));
    g_assert_error(error, HP_ERROR, code);
    hp_test_assert_says(error, part);
}

static void test_setup(void)
{
    int stray = open("/dev/null", O_RDONLY), shared[2];
    g_assert_cmpint(pipe(shared), ==, 0);
    g_assert_cmpint(write(shared[1], "shared\n", 7), ==, 7);
    g_autoptr(HpChild) child = start((HpChildSetup){
        SHELL("echo $A$HOME; pwd >&2; read x <&3; echo $x; ls -m /proc/$$/fd; exit 3"),
        (const char *const[]){"A=a b", NULL}, "/usr", .merges_errors = true, .shared = shared,
        .n_shared = 1});
    assert_line(child, "a b");
    assert_line(child, "/usr");
    assert_line(child, "shared");
    assert_line(child, "0, 1, 2, 3");
    char rest;
    int status = 0;
    g_assert_cmpint(hp_child_read(child, &rest, 1, SOON, NULL), ==, 0);
    g_assert_true(hp_child_wait(child, SOON, &status, NULL));
    g_assert_cmpint(WEXITSTATUS(status), ==, 3);
    close(stray), close(shared[0]), close(shared[1]);
}

static void test_3_and_4(void)
{
    g_autoptr(HpChild) child = start((HpChildSetup){
        SHELL("cat; echo noise; read x <&3; echo $x$x >&4"), .talks_on_3_and_4 = true});
    g_assert_true(hp_child_write(child, "ab\n", 3, SOON, NULL));
    assert_line(child, "abab");
    g_autofree char *errors = hp_child_errors_dup(child);
    g_assert_cmpstr(errors, ==, "noise");
}

static void test_missing(void)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(
        hp_child_start(&(HpChildSetup){.argv = (const char *[]){"no-such", NULL}}, &error));
    hp_test_assert_says(error, "cannot run no-such: No such file");
}

static void test_large_both_ways(void)
{
    enum { SIZE = 1 << 20 };
    g_autoptr(HpChild) child = start((HpChildSetup){.argv = SHELL("tee /dev/stderr")});
    g_autofree char *text = g_strnfill(SIZE, 'x');
    g_assert_true(hp_child_write(child, text, SIZE + 1, SOON, NULL));
    g_autoptr(GString) record = g_string_new(NULL);
    g_assert_true(hp_child_read_until(child, '\0', SIZE, SOON, record, NULL));
    g_assert_cmpstr(record->str, ==, text);
    hp_child_close_input(child);
    g_assert_true(hp_child_wait(child, SOON, NULL, NULL));
}

static void test_faults(void)
{
    g_autoptr(HpChild) slow = start((HpChildSetup){.argv = SHELL("printf a; read x; echo b")});
    assert_read_fails(slow, hp_deadline_in(0.05), HP_ERROR_LIMIT, "in time");
    g_assert_true(hp_child_write(slow, "\n", 1, SOON, NULL));
    assert_line(slow, "ab");

    g_autoptr(HpChild) flood = start((HpChildSetup){.argv = SHELL("cat /dev/zero")});
    assert_read_fails(flood, SOON, HP_ERROR_INPUT, "more than 1000 bytes");

    g_autoptr(HpChild) noisy = start((HpChildSetup){.argv = SHELL("yes >&2")});
    assert_read_fails(noisy, hp_deadline_in(0.05), HP_ERROR_LIMIT, "in time");

    g_autoptr(HpChild) crash =
        start((HpChildSetup){.argv = SHELL("seq 99999 >&2; sleep 600 & kill -TERM $$")});
    assert_read_fails(crash, SOON, HP_ERROR_IO, "signal 15");
    g_autofree char *errors = hp_child_errors_dup(crash);
    g_assert_true(g_str_has_suffix(errors, "99998\n99999"));
    g_assert_cmpuint(strlen(errors), <=, HP_CHILD_TAIL_BYTES);
    g_assert_false(hp_child_write(crash, "\n", 1, SOON, NULL)); /* and no SIGPIPE */
}

static void *start_cat(G_GNUC_UNUSED void *data)
{
    return start((HpChildSetup){.argv = SHELL("cat")});
}

static void test_outlives_its_thread(void)
{
    pthread_t thread;
    g_autoptr(HpChild) child = NULL;
    pthread_create(&thread, NULL, start_cat, NULL);
    pthread_join(thread, (void **)&child);
    g_assert_true(hp_child_write(child, "alive\n", 6, SOON, NULL));
    assert_line(child, "alive");
}

static HpChild *start_family(pid_t ids[N_FAMILY])
{
    HpChild *child = start((HpChildSetup){.argv = SHELL(FAMILY)});
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; i < N_FAMILY; i++) {
        g_assert_true(hp_child_read_until(child, '\n', 100, SOON, line, NULL));
        ids[i] = (pid_t)g_ascii_strtoll(line->str, NULL, 10);
        g_assert_cmpint(kill(ids[i], 0), ==, 0);
    }
    return child;
}

static bool all_gone(const pid_t ids[N_FAMILY])
{
    for (size_t i = 0; i < N_FAMILY; i++)
        if (kill(ids[i], 0) == 0)
            return false;
    return true;
}

static size_t count_descriptors(void)
{
    size_t count = 0;
    for (int descriptor = 0; descriptor < 100; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void test_free_leaves_nothing(void)
{
    size_t before = count_descriptors();
    pid_t ids[N_FAMILY];
    hp_child_free(start_family(ids));
    g_assert_true(all_gone(ids));
    g_assert_cmpuint(count_descriptors(), ==, before);
    g_assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void test_kill_leaves_nothing(void)
{
    pid_t ids[N_FAMILY];
    int report[2];
    g_assert_cmpint(pipe(report), ==, 0);
    pid_t parent = fork();
    if (parent == 0) {
        start_family(ids);
        g_assert_cmpint(write(report[1], ids, sizeof ids), ==, sizeof ids);
        raise(SIGKILL);
    }
    close(report[1]);
    g_assert_cmpint(read(report[0], ids, sizeof ids), ==, sizeof ids);
    close(report[0]);
    waitpid(parent, NULL, 0);
    for (int64_t deadline = SOON; !all_gone(ids); g_usleep(1000))
        g_assert_cmpint(g_get_monotonic_time(), <, deadline);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/child/setup", test_setup);
    g_test_add_func("/child/talks-on-3-and-4", test_3_and_4);
    g_test_add_func("/child/missing-program", test_missing);
    g_test_add_func("/child/large-both-ways", test_large_both_ways);
    g_test_add_func("/child/hangs-floods-and-crashes", test_faults);
    g_test_add_func("/child/outlives-its-thread", test_outlives_its_thread);
    g_test_add_func("/child/free-leaves-nothing", test_free_leaves_nothing);
    g_test_add_func("/child/kill-leaves-nothing", test_kill_leaves_nothing);
    return g_test_run();
}
