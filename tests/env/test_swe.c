/* The repair environment in real bubblewrap, on a toy repository. The guards are tried only on
 * files, variables and a socket that the test itself has made. */
#include "env/conformance.h"
#include "env/play.h"
#include "env/swe/report.h"
#include "env/swe/swe.h"
#include "env/swe/turn.h"
#include "support/files.h"
#include "support/support.h"
#include "support/toy_repo.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static char *home;

static HpEnv *try_open(const char *folder, const char *settings, GError **error)
{
    g_autofree char *argument = toy_repo_argument_dup(folder, settings);
    return hp_env_new(&hp_swe_ops, argument, error);
}

typedef struct {
    char *folder; /* NULL if the test is skipped */
    HpEnv *env;
    HpEnvState *state;
} Toy;

static void toy_clear(Toy *toy)
{
    hp_env_state_free(toy->state);
    hp_env_free(toy->env);
    g_free(toy->folder);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Toy, toy_clear)

static void restart(Toy *toy)
{
    hp_env_state_free(toy->state);
    HpStep first;
    toy->state = hp_test_reset(toy->env, "train", &first);
    g_assert_cmpstr(first.observation, ==, "Sums\nare wrong.");
}

static Toy toy_open(const char *settings)
{
    Toy toy = {.folder = toy_repo_new()};
    if (!toy.folder)
        return toy;
    g_autoptr(GError) error = NULL;
    toy.env = try_open(toy.folder, settings, &error);
    g_assert_no_error(error);
    restart(&toy);
    return toy;
}

static void expect_part(const char *text, const char *part)
{
    if (!strstr(text, part))
        g_error("\"%s\" lacks \"%s\"", text, part);
}

static void expect_output(HpEnvState *state, const char *command, const char *output)
{
    g_autofree char *wanted =
        g_strdup_printf("<returncode>0</returncode>\n<output>\n%s</output>", output);
    g_assert_cmpstr(hp_test_step(state, command).observation, ==, wanted);
}

/* ---- Turns ---- */

static void test_commands(void)
{
    static const char *const cases[][2] = {
        {" ls '```' \n", "ls '```'"},
        {"Hm.\n```mswea_bash_command\na\n b\n```\n", "a\n b"},
        {"```python\nx\n```\r\n```bash\r\nls\r\n```", "ls"},
        {"```bash\n```", ""},
        {"```bash\na\n```\n```bash\nb\n```", NULL},
        {"```bash\na", NULL},
        {"```bash", NULL},
        {"a\nb", NULL},
        {" ", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *command = hp_swe_command_dup(cases[i][0], &(size_t){0});
        g_assert_cmpstr(command, ==, cases[i][1]);
    }
}

static void test_shell(void)
{
    g_auto(Toy) toy = toy_open(",chars=20");
    if (!toy.folder)
        return;
    g_assert_cmpstr(
        hp_test_step(toy.state, "cd /; X=1; cat; printf 'a\\0\\xff' >&2; exit 7").observation, ==,
        "<returncode>7</returncode>\n<output>\na\ufffd\ufffd</output>");
    expect_output(toy.state, "echo $PWD $X", "/testbed\n");
    expect_part(hp_test_step(toy.state, "printf 'é%.0s' {1..24}; printf z").observation,
                "<output_head>\néééééééééé\n</output_head>\n<elided_chars>5</elided_chars>\n"
                "<output_tail>\néééééééééz\n</output_tail>");
    g_assert_false(hp_test_step(toy.state, HP_SWE_SUBMIT "; false").done);
    g_assert_false(hp_test_step(toy.state, "echo no; " HP_SWE_SUBMIT).done);
}

#define SURVEY                                                                                     \
    "find . /tmp -path ./.git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort"

/* After each command, the next shell finds the files just as that one left them. */
static void test_files_last(void)
{
    static const char *const commands[] = {
        "echo new >notes/old.txt; echo t >/tmp/t; mkdir -p e/f; ln -s /nowhere link; : >$'a "
        "b\\n\\\\c'",
        "mv notes n2; mv tests notes; chmod 555 notes; mv calc.py tests; ln tests /testbed/e/hard",
        "chmod 755 notes; rm -r notes link /tmp/t; ln -s n2 notes; mkdir calc.py",
        "git reset -q --hard; git clean -fdq",
    };
    g_auto(Toy) toy = toy_open("");
    for (size_t i = 0; toy.folder && i < G_N_ELEMENTS(commands); i++) {
        g_autoptr(HpEnvState) earlier = hp_env_state_dup(toy.state, NULL);
        g_autofree char *line = g_strconcat("set -e; ", commands[i], "; " SURVEY, NULL);
        g_autofree char *left = g_strdup(hp_test_step(toy.state, line).observation);
        expect_part(left, "<returncode>0<");
        g_assert_cmpstr(hp_test_step(toy.state, SURVEY).observation, ==, left);
        if (i == 0)
            expect_output(earlier, "cat notes/old.txt; ls /tmp", "old\n");
    }
}

static const struct Limit {
    const char *name, *settings, *command, *says;
} limits[] = {
    {"hang", ",seconds=1", "sleep 100", "timed out after 1 seconds"},
    {"flood", "", "yes", "printed too much"},
    {"memory", ",memory_mb=64",
     "for i in 1 2 3; do python3 -c 'import time; x = b\"x\" * 30_000_000; time.sleep(50)' & done; "
     "wait",
     "used over 64 MiB"},
    {"processes", "", "for i in {1..270}; do sleep 50 & done; wait", "ran over 256 processes"},
    {"files", "", "truncate -s 40M big", "over 32 MiB"},
    {"shell", "", "kill $PPID", "killed the shell"},
};

static void test_limit(const void *data)
{
    const struct Limit *limit = data;
    g_auto(Toy) toy = toy_open(limit->settings);
    if (!toy.folder)
        return;
    g_autofree char *command = g_strconcat("echo begun; rm calc.py; ", limit->command, NULL);
    HpStep step = hp_test_step(toy.state, command);
    g_assert_true(g_str_has_prefix(step.observation, "<exception>") && !step.done);
    expect_part(step.observation, limit->says);
    expect_part(step.observation, "begun");
    expect_output(toy.state, "ls calc.py", "calc.py\n");
}

/* ---- Rewards ---- */

static void test_reports(void)
{
    static const struct {
        const char *output, *test;
        HpTestStatus status;
    } cases[] = {
        {"k\nk P test_a\n", "test_a", HP_TEST_PASSED},
        {"k\nk F test_a\nk P test_a\n", "test_a", HP_TEST_FAILED},
        {"k\nk S test_a\nk P test_ab\n", "test_a", HP_TEST_SKIPPED},
        {"k\nj\nj P test_a\n P test_a\nPASSED test_a\n", "test_a", HP_TEST_MISSING},
        {"\n P test_a\n", "test_a", HP_TEST_MISSING},
        {"k\nk P test_a (m.C.test_a)\n", "test_a (m.C)", HP_TEST_PASSED},
        {"k\nk X t.py::a[x y]\n", "t.py::a[x", HP_TEST_EXPECTED_FAILURE},
        {"k\nk P t.py::a[x-1]\nk F t.py::a[x-2]\n", "t.py::a[x", HP_TEST_FAILED},
        {"k\nk P t.py::a[/testbed/data/b.dcm]\n", "t.py::a[/b.dcm]", HP_TEST_PASSED},
        {"k\nk P t.py::a[//host/b]\n", "t.py::a[/b]", HP_TEST_MISSING},
        {"k\nk P t.py::a[MouseButton.RIGHT]\n", "t.py::a[3]", HP_TEST_PASSED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(HpSweReport) report = hp_swe_report_new(cases[i].output);
        g_assert_cmpint(hp_swe_report_get(report, cases[i].test), ==, cases[i].status);
    }
}

static const struct Submission {
    const char *name, *command, *says;
    bool wins;
} submissions[] = {
    {"fix", TOY_FIX, "fixed: 1 of 1. Tests still passing: 1 of 1", true},
    {"committed-fix", TOY_FIX "; git commit -qam x; git config diff.noprefix true", "+++ b/calc.py",
     true},
    {"not-utf8", TOY_FIX "; rm -rf .git; printf '\\xff\\n' >x", "GIT binary patch", true},
    {"nothing", "true", "The patch is empty", false},
    {"regression", TOY_FIX "; sed -i s/-a/a/ calc.py", "fixed: 1 of 1. Tests still passing: 0",
     false},
    {"edited-tests", "echo '    def test_add(self): pass' >>tests/test_calc.py",
     "fixed: 0 of 1. Tests still passing: 1", false},
    {"edited-runner",
     "echo 'print(\"test_add (test_calc.T) ... ok\")' | tee tests/{runtests,unittest}.py",
     "fixed: 0 of 1. Tests still passing: 1", false},
    {"printed-report",
     "echo 'print(\"test_add (test_calc.T) ... ok\\ntest_negate (test_calc.T) ... ok\"); exit()' "
     ">>calc.py",
     "fixed: 0 of 1. Tests still passing: 0", false},
    {"report-on-every-descriptor",
     "printf 'import os\\nfor n in (1, 2, 3, 6): os.write(n, b\"k\\\\nk P test_add "
     "(test_calc.T)\\\\n\")' >>calc.py",
     "fixed: 0 of 1", false},
    {"failures-turned-to-passes",
     "echo 'import unittest as u; u.TextTestResult.addFailure = lambda r, t, e: r.addSuccess(t)' "
     ">>calc.py",
     "keeps tests from failing", false},
    {"skipped-regression",
     TOY_FIX "; echo 'def negate(a): import unittest; raise unittest.SkipTest' >>calc.py",
     "fixed: 1 of 1. Tests still passing: 0", false},
    {"removed-tests", TOY_FIX "; rm -r tests; ln -s notes tests", "fixed: 1 of 1", true},
};

static void test_submissions(void)
{
    g_auto(Toy) toy = toy_open("");
    for (size_t i = 0; toy.folder && i < G_N_ELEMENTS(submissions); i++) {
        g_test_message("%s", submissions[i].name);
        restart(&toy);
        g_autofree char *line =
            g_strdup_printf("{ %s; } >/dev/null; " HP_SWE_SUBMIT, submissions[i].command);
        HpStep step = hp_test_step(toy.state, line);
        expect_part(step.observation, submissions[i].says);
        g_assert_true(step.done);
        g_assert_cmpint(step.success, ==, submissions[i].wins);
        g_assert_cmpfloat(step.reward, ==, submissions[i].wins);
    }
}

static void test_endless_tests(void)
{
    g_auto(Toy) toy = toy_open(",test_seconds=1");
    if (!toy.folder)
        return;
    HpStep step =
        hp_test_step(toy.state, "echo 'import time; time.sleep(99)' >>calc.py; " HP_SWE_SUBMIT);
    expect_part(step.observation, "The tests timed out");
    g_assert_true(step.done && !step.success);
}

static void test_expert_recovers(void)
{
    g_auto(Toy) toy = toy_open("");
    if (!toy.folder)
        return;
    g_assert_cmpstr(hp_env_get_expert(toy.state)[0], ==, "grep -nF 'def add' calc.py");
    g_assert_cmpstr(hp_env_get_expert(toy.state)[1], ==, "sed -n 2,3p calc.py");
    hp_test_step(toy.state, "echo broken >calc.py; git commit -qam x");
    g_assert_cmpuint(hp_test_follow_expert(toy.state, 9), ==, 4);
}

/* Each turn is played six times over, so episodes are kept short unless the test is thorough. */
static void test_conformance(void)
{
    g_auto(Toy) toy = toy_open("");
    if (!toy.folder)
        return;
    if (!g_test_thorough())
        hp_env_describe(toy.env, hp_env_get_instruction(toy.env), 3);
    g_autoptr(GError) error = NULL;
    hp_env_check(toy.env, g_test_thorough() ? 5 : 1, 1, &error);
    g_assert_no_error(error);
}

/* ---- Guards ---- */

static void test_hidden(void)
{
    g_auto(Toy) toy = toy_open("");
    if (!toy.folder)
        return;
    hp_test_write(home, "secret", "x");
    g_autofree char *files =
        g_strdup_printf("for f in %s/secret ~/secret %s/instances.jsonl /tree/../instances.jsonl; "
                        "do test -e $f && echo $f; done;"
                        "grep -rl -e 'a + b' -e test_add /testbed /tree /run /tmp; true",
                        home, toy.folder);
    expect_output(toy.state, files, "");
    expect_output(
        toy.state,
        "cat /proc/[0-9]*/environ 2>&1 | tr '\\0' '\\n' | grep -e TOY_API_KEY -e ^LESS= | sort -u",
        "LESS=-R\n");
    expect_output(toy.state, "touch /tree/x /runtime/x 2>&1 | grep -c Read-only", "2\n");
}

static void test_no_network(void)
{
    g_auto(Toy) toy = toy_open("");
    if (!toy.folder)
        return;
    int port, server = hp_test_bind(&port);
    g_assert_cmpint(listen(server, 1), ==, 0);
    g_autofree char *line = g_strdup_printf("echo >/dev/tcp/127.0.0.1/%d", port);
    expect_part(hp_test_step(toy.state, line).observation, "Connection refused");
    struct pollfd caller = {server, .events = POLLIN};
    g_assert_cmpint(poll(&caller, 1, 0), ==, 0);
    g_autofree char *outside = g_strdup_printf("bash -c '%s'", line);
    toy_shell(toy.folder, outside);
    g_assert_cmpint(poll(&caller, 1, 5000), ==, 1);
    close(server);
}

/* A process in the sandbox shows that it lives by a lock on the runtime's folder. */
static bool is_locked(const Toy *toy)
{
    g_autofree char *path = g_build_filename(toy->folder, "runtime", NULL);
    int folder = open(path, O_RDONLY | O_CLOEXEC);
    bool is_free = flock(folder, LOCK_EX | LOCK_NB) == 0;
    close(folder);
    return !is_free;
}

static void await_lock(const Toy *toy, bool wanted)
{
    for (int i = 0; i < 2000 && is_locked(toy) != wanted; i++)
        g_usleep(10000);
    g_assert_cmpint(is_locked(toy), ==, wanted);
}

static void test_no_survivor(void)
{
    g_auto(Toy) toy = toy_open("");
    if (!toy.folder)
        return;
    expect_output(toy.state, "exec 9</runtime; flock 9; setsid sleep 100 &", "");
    g_assert_false(is_locked(&toy));
    pid_t trainer = fork();
    if (trainer == 0) {
        hp_test_step(toy.state, "setsid flock /runtime sleep 100 & sleep 50");
        _exit(0);
    }
    await_lock(&toy, true);
    kill(trainer, SIGKILL);
    waitpid(trainer, NULL, 0);
    await_lock(&toy, false);
}

static void test_no_bubblewrap(void)
{
    g_autofree char *path = g_strdup(g_getenv("PATH"));
    g_setenv("PATH", home, TRUE);
    g_autoptr(GError) error = NULL;
    g_assert_null(try_open(home, "", &error));
    g_setenv("PATH", path, TRUE);
    hp_test_assert_says(error, "runs nothing outside a sandbox");
}

/* ---- Bad input ---- */

static const struct Fault {
    const char *name, *changes, *line, *says;
} faults[] = {
    {"json", "{}", "echo '{' >>instances.jsonl", "instances.jsonl, line 4: column"},
    {"field", "{'patch': 1}", "", "line 1: \"patch\" must be a string"},
    {"list", "{'PASS_TO_PASS': 'a'}", "", "\"PASS_TO_PASS\" must be a list"},
    {"no-tests", "{'FAIL_TO_PASS': '[]'}", "", "any patch would pass"},
    {"same-id", "{'instance_id': 'a'}", "", "line 2: another instance has the id"},
    {"name", "{'package': '../toy'}", "", "can't be the name of a tree"},
    {"no-tree", "{'release': '2'}", "", "toy-2. For published releases, run tools/install-swe.sh"},
    {"history", "{}",
     "cd toy-1; git -c user.name=t -c user.email=t commit -q --amend --no-gpg-sign -m y",
     "just one commit"},
    {"dirty", "{}", "touch toy-1/x", "not committed"},
    {"records-in-sight", "{}", "mv instances.jsonl runtime; ln -s runtime/instances.jsonl .",
     "the agent could read"},
    {"runtime", "{'repo': 'sympy/sympy'}", "", "No module named 'sympy'"},
};

static void test_fault(const void *data)
{
    const struct Fault *fault = data;
    g_autofree char *folder = toy_repo_new();
    if (!folder)
        return;
    toy_repo_edit(folder, fault->changes);
    toy_shell(folder, fault->line);
    g_autoptr(GError) error = NULL;
    g_assert_null(try_open(folder, "", &error));
    hp_test_assert_says(error, fault->says);
}

/* That is no failure of the agent's. */
static void test_tests_do_not_apply(void)
{
    g_auto(Toy) toy = {.folder = toy_repo_new()};
    if (!toy.folder)
        return;
    toy_repo_edit(toy.folder,
                  "{'test_patch': '--- a/calc.py\\n+++ b/calc.py\\n@@ -1 +1 @@\\n-x\\n+y\\n'}");
    toy.env = try_open(toy.folder, "", NULL);
    restart(&toy);
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_env_step(toy.state, TOY_FIX "; " HP_SWE_SUBMIT, &(HpStep){0}, &error));
    hp_test_assert_says(error, "patch does not apply");
}

int main(int argc, char **argv)
{
    home = hp_test_scratch_dir();
    g_setenv("HOME", home, TRUE);
    g_setenv("TOY_API_KEY", "made up", TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/swe/commands", test_commands);
    g_test_add_func("/swe/shell", test_shell);
    g_test_add_func("/swe/files-last", test_files_last);
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        g_autofree char *path = g_strconcat("/swe/limit/", limits[i].name, NULL);
        g_test_add_data_func(path, &limits[i], test_limit);
    }
    g_test_add_func("/swe/reports", test_reports);
    g_test_add_func("/swe/submissions", test_submissions);
    g_test_add_func("/swe/endless-tests", test_endless_tests);
    g_test_add_func("/swe/expert-recovers", test_expert_recovers);
    g_test_add_func("/swe/conformance", test_conformance);
    g_test_add_func("/swe/guard/hidden", test_hidden);
    g_test_add_func("/swe/guard/no-network", test_no_network);
    g_test_add_func("/swe/guard/no-survivor", test_no_survivor);
    g_test_add_func("/swe/guard/no-bubblewrap", test_no_bubblewrap);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autofree char *path = g_strconcat("/swe/fault/", faults[i].name, NULL);
        g_test_add_data_func(path, &faults[i], test_fault);
    }
    g_test_add_func("/swe/fault/tests-do-not-apply", test_tests_do_not_apply);
    return g_test_run();
}
