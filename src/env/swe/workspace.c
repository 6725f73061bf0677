#include "env/swe/workspace.h"

#include "env/swe/diff.h"

#include <string.h>

enum { MB = 1 << 20, MAX_TEST_OUTPUT_MB = 64, STATUS_DIGITS = 3 };

#define CHECK                                                                                      \
    "refuse() { echo \"$1. docs/environments.md says how to make a tree\" >&2; exit 1; }\n"        \
    "[[ -d .git && $(git cat-file --batch-all-objects --batch-check | grep -c ' commit ') = 1 ]] " \
    "|| refuse 'it must be a git repository with just one commit'\n"                               \
    "[[ ! $(git status --porcelain) ]] || refuse 'it has changes that are not committed'\n"        \
    "%s >/dev/null\n"                                                                              \
    "begin\n"

/* Changes are the paths that have gone or been replaced, each with a NUL, then an empty one, then
 * a tar file. A folder is listed without its times, which its contents would move. */
#define LIST                                                                                       \
    "list() { find /testbed /tmp -mindepth 1 -type d -printf '%i:%m %p\\0' -o "                    \
    "-printf '%i:%m:%s:%T@:%C@ %p\\0' | sort -z; }\n"
#define RESTORE                                                                                    \
    "if IFS= read -r -d '' path; then\n"                                                           \
    "    while [[ $path ]]; do printf '%s\\0' \"$path\"; IFS= read -r -d '' path; done "           \
    ">/run/gone\n"                                                                                 \
    "    xargs -0r rm -fd </run/gone 2>/dev/null || :\n"                                           \
    "    tar -xpC / --delay-directory-restore\n"                                                   \
    "fi <&4\n"

static const char RUN[] =
    LIST "list >/run/before\n" RESTORE "IFS= read -r -d '' command <&5 || :\n"
         "begin\n"
         "set -m\n"
         "bash -c \"$command\" </dev/null 2>&1 4<&- 5<&- 6>&- &\n"
         "status=0; wait $! || status=$?\n"
         "kill -KILL -- -$! || :\n"
         "printf %03d $status >&6\n"
         "list >/run/after\n"
         "cmp -s /run/before /run/after && exit\n"
         "paths() { comm -z $1 /run/before /run/after | cut -z -d ' ' -f 2- | sort -z $2; }\n"
         "{ paths -23 -r; printf '\\0'; paths -13 | tar -c --null --no-recursion -T -; } >&6\n";

/* The agent may have changed the repository and git's settings. A patch that isn't UTF-8 is made
 * again with every file as binary. */
static const char DIFF[] =
    RESTORE "begin\n"
            "export HOME=/run GIT_DIR=/run/git GIT_WORK_TREE=/testbed\n"
            "cp -RP --preserve=timestamps /tree/.git /run/git\n"
            "git add -A --ignore-errors || :\n"
            "git diff --cached --binary HEAD >/run/patch\n"
            "if grep -qavx '.*' /run/patch || grep -qaP '\\x00' /run/patch; then\n"
            "    mkdir -p /run/git/info; echo '* -diff' >/run/git/info/attributes\n"
            "    git diff --cached --binary HEAD >/run/patch\n"
            "fi\n"
            "cat /run/patch\n";

/* Its arguments are the driver, the control's file and its text, the pathspecs to put back, "--",
 * and the test files. */
static const char TEST[] =
    "cat <&5 >/run/tests\n"
    "[[ ! -s /run/tests ]] || git apply --check /run/tests\n"
    "git update-index -q --refresh\n"
    "driver=$1 control=$2 control_text=$3; shift 3\n"
    "begin\n"
    "git apply --index <&4\n"
    "while [[ $1 != -- ]]; do guarded+=(\"$1\"); shift; done; shift\n"
    "git diff --cached --name-only --no-renames -z HEAD -- \"${guarded[@]}\" |\n"
    "    xargs -0r git --literal-pathspecs restore --source=HEAD --staged --worktree --\n"
    "[[ ! -s /run/tests ]] || git apply /run/tests\n"
    "if (($#)); then printf %s \"$control_text\" >\"$control\"; set -- \"$@\" \"$control\"; fi\n"
    "env -u PYTHONPATH python3 -c \"$driver\" \"$PYTHONPATH\" \"$@\" </dev/null 2>/dev/null || :\n";

/* One for each way in which a test can fail. CONTROL is replaced. */
static const char CONTROL[] = "import unittest\n"
                              "def CONTROL(): assert 1 + 1 == 3\n"
                              "class Test_CONTROL(unittest.TestCase):\n"
                              "    def CONTROL_a(self): assert 1 + 1 == 3\n"
                              "    def CONTROL_b(self): self.assertEqual(1, 2)\n"
                              "    def CONTROL_c(self): self.assertTrue(0)\n"
                              "    def CONTROL_d(self): raise ValueError\n";

/* Tests, and files that change how tests are checked out or started. */
static const char *const GUARDED[] = {
    ":(glob)**/tests/**",
    ":(glob)**/test_*.py",
    ":(glob)**/conftest.py",
    ":(glob)**/.gitattributes",
    ":(glob)**/sitecustomize*",
    ":(glob)**/sitecustomize/**",
    NULL,
};

static HpSandboxJob make_job(const HpSweWorkspace *workspace, const char *script)
{
    return (HpSandboxJob){workspace->tree, workspace->runtime, script,
                          .seconds = workspace->test_seconds,
                          .max_output_bytes = HP_SWE_MAX_OUTPUT_MB * MB};
}

static GBytes *bytes_new(const char *text)
{
    return g_bytes_new_static(text, strlen(text));
}

bool hp_swe_check_tree(const HpSweWorkspace *workspace, const HpSweRunner *runner, GError **error)
{
    g_autofree char *script = g_strdup_printf(CHECK, runner->probe);
    HpSandboxJob job = make_job(workspace, script);
    g_autoptr(HpSandboxResult) result = hp_sandbox_run(workspace->sandbox, &job, error);
    return result;
}

HpSandboxResult *hp_swe_run(const HpSweWorkspace *workspace, const char *command, GBytes **changes,
                            int *status, GError **error)
{
    g_autoptr(GBytes) text = bytes_new(command);
    HpSandboxJob job = make_job(workspace, RUN);
    job.inputs[0] = *changes;
    job.inputs[1] = text;
    job.seconds = workspace->command_seconds;
    HpSandboxResult *result = hp_sandbox_run(workspace->sandbox, &job, error);
    if (!result || !result->product)
        return result;
    size_t size_bytes;
    const char *product = g_bytes_get_data(result->product, &size_bytes);
    if (size_bytes < STATUS_DIGITS) {
        result->end = HP_SANDBOX_FAILED;
        return result;
    }
    g_autofree char *digits = g_strndup(product, STATUS_DIGITS);
    *status = (int)g_ascii_strtoll(digits, NULL, 10);
    g_autoptr(GBytes) now =
        g_bytes_new_from_bytes(result->product, STATUS_DIGITS, size_bytes - STATUS_DIGITS);
    if (!g_bytes_equal(now, *changes)) { /* else the states of a tree go on sharing one copy */
        g_bytes_unref(*changes);
        *changes = g_steal_pointer(&now);
    }
    return result;
}

char *hp_swe_patch_dup(const HpSweWorkspace *workspace, GBytes *changes, GError **error)
{
    if (!g_bytes_get_size(changes))
        return g_strdup("");
    HpSandboxJob job = make_job(workspace, DIFF);
    job.inputs[0] = changes;
    g_autoptr(HpSandboxResult) result = hp_sandbox_run(workspace->sandbox, &job, error);
    if (!result)
        return NULL;
    return g_utf8_make_valid(result->end == HP_SANDBOX_DONE ? result->output->str : "", -1);
}

static void add_pathspecs(GStrvBuilder *arguments, const char *magic, char **paths, char **unless)
{
    for (; *paths; paths++) {
        g_autofree char *pathspec = g_strconcat(magic, *paths, NULL);
        if (!unless || !g_strv_contains((const char **)unless, *paths))
            g_strv_builder_add(arguments, pathspec);
    }
}

/* A file that the reference changes may be changed, though it looks like a test's. */
static char **test_arguments_new(const HpSweInstance *instance, const char *control)
{
    g_autofree char *driver = hp_swe_driver_dup(instance->runner);
    g_autofree char *folder =
        g_path_get_dirname(*instance->test_files ? *instance->test_files : "");
    g_autofree char *path = g_str_equal(folder, ".")
                                ? g_strconcat(control, ".py", NULL)
                                : g_strconcat(folder, "/", control, ".py", NULL);
    g_autoptr(GString) text = g_string_new(CONTROL);
    g_string_replace(text, "CONTROL", control, 0);
    g_auto(GStrv) tests = hp_diff_paths_new(instance->test_patch);
    g_auto(GStrv) fixes = hp_diff_paths_new(instance->patch);
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
    g_strv_builder_add_many(arguments, driver, path, text->str, NULL);
    g_strv_builder_addv(arguments, (const char **)GUARDED);
    g_strv_builder_addv(arguments, (const char **)instance->runner->own_files);
    add_pathspecs(arguments, ":(literal)", tests, NULL);
    add_pathspecs(arguments, ":(literal)", instance->test_files, NULL);
    add_pathspecs(arguments, ":(exclude,literal)", fixes, tests);
    g_strv_builder_add(arguments, "--");
    g_strv_builder_addv(arguments, (const char **)instance->test_files);
    return g_strv_builder_end(arguments);
}

HpSandboxResult *hp_swe_run_tests(const HpSweWorkspace *workspace, const HpSweInstance *instance,
                                  const char *patch, const char *control, GError **error)
{
    g_auto(GStrv) arguments = test_arguments_new(instance, control);
    g_autoptr(GBytes) fix = bytes_new(patch);
    g_autoptr(GBytes) tests = bytes_new(instance->test_patch);
    HpSandboxJob job = make_job(workspace, TEST);
    job.arguments = (const char **)arguments;
    job.inputs[0] = fix;
    job.inputs[1] = tests;
    job.max_output_bytes = MAX_TEST_OUTPUT_MB * MB;
    return hp_sandbox_run(workspace->sandbox, &job, error);
}
