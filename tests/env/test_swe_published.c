/* SWE-bench's real records, SymPy's real tests, and pytest's real output. One instance is played by
 * default, and all 37 with -m thorough. */
#include "base/lines.h"
#include "env/play.h"
#include "env/swe/diff.h"
#include "env/swe/instance.h"
#include "env/swe/swe.h"
#include "env/swe/turn.h"
#include "support/files.h"
#include "support/support.h"
#include "support/toy_repo.h"

#include <string.h>

#define SAMPLE "sympy__sympy-15345"

static void test_records(void)
{
    static const struct {
        const char *file;
        unsigned n;
    } files[] = {{"swebench/lite.jsonl.xz", 300}, {"swebench/verified50.jsonl.xz", 50}};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = hp_test_data_path(files[i].file);
        if (!path)
            return;
        g_autoptr(GError) error = NULL;
        g_autoptr(GPtrArray) instances = hp_swe_instances_load(path, &error);
        g_assert_no_error(error);
        g_assert_cmpuint(instances->len, ==, files[i].n);
        for (unsigned j = 0; j < instances->len; j++) {
            const HpSweInstance *instance = instances->pdata[j];
            g_auto(GStrv) paths = hp_diff_paths_new(instance->patch);
            g_autofree char *header = g_strdup_printf("diff --git a/%s b/", paths[0]);
            g_assert_nonnull(strstr(instance->patch, header));
            g_assert_nonnull(instance->test_files[0]);
        }
    }
}

static char *installed_dup(const char *name)
{
    g_autofree char *path = g_build_filename(g_get_user_cache_dir(), "hairpin", "swe", name, NULL);
    g_autofree char *bubblewrap = g_find_program_in_path("bwrap");
    if (bubblewrap && g_file_test(path, G_FILE_TEST_IS_DIR))
        return g_steal_pointer(&path);
    g_test_skip_printf("bubblewrap or %s is missing: run make optional", name);
    return NULL;
}

/* The first is the one that `make optional` installs. */
static const struct Release {
    const char *name;
    size_t n_instances;
} releases[] = {{"1.3", 4},   {"1.4", 4}, {"1.5", 1}, {"1.5.1", 4},  {"1.6.2", 5},  {"1.7", 1},
                {"1.7.1", 4}, {"1.8", 4}, {"1.9", 2}, {"1.10.1", 3}, {"1.11.1", 4}, {"1.12", 1}};

typedef struct {
    const char *release;
    GString *lines;
} Selection;

static bool select_line(void *data, const GString *line, G_GNUC_UNUSED size_t number,
                        GError **error)
{
    Selection *selection = data;
    g_autoptr(json_t) record = hp_line_parse(line, error);
    if (!g_strcmp0(hp_json_get_string(record, "release"), selection->release) &&
        (g_test_thorough() || !g_strcmp0(hp_json_get_string(record, "instance_id"), SAMPLE)))
        g_string_append_printf(selection->lines, "%s\n", line->str);
    return record;
}

static void check_instance(const HpEnv *env, const char *task)
{
    g_test_message("%s", task);
    g_autoptr(HpEnvState) expert = hp_test_reset(env, task, &(HpStep){0});
    g_autoptr(HpEnvState) empty = hp_env_state_dup(expert, NULL);
    g_autoptr(HpEnvState) idle = hp_env_state_dup(expert, NULL);
    g_assert_cmpuint(hp_test_follow_expert(expert, 20), >, 0);
    HpStep nothing = hp_test_step(empty, HP_SWE_SUBMIT);
    g_assert_true(nothing.done && nothing.reward == 0);
    if (!g_test_thorough())
        return;
    /* A patch that changes no code makes the tests run, which an empty one doesn't. */
    HpStep useless = hp_test_step(idle, "echo x >note; " HP_SWE_SUBMIT);
    g_test_message("%.*s", (int)strcspn(useless.observation, "\n"), useless.observation);
    g_assert_cmpfloat(useless.reward, ==, 0);
    g_assert_true(g_regex_match_simple("fixed: 0 of .* passing: (\\d+) of \\1\\.",
                                       useless.observation, 0, 0));
}

static void test_sympy(const void *data)
{
    const struct Release *release = data;
    g_autofree char *name = g_strconcat("sympy-", release->name, NULL);
    g_autofree char *path = hp_test_data_path("swebench/sympy-release.jsonl.xz");
    g_autofree char *tree = path ? installed_dup(name) : NULL;
    if (!tree)
        return;
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *sample = g_build_filename(folder, "sample.jsonl", NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    g_assert_true(hp_lines_read_file(path, select_line, &(Selection){release->name, lines}, NULL));
    hp_test_write(folder, "sample.jsonl", lines->str);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEnv) env = hp_env_new(&hp_swe_ops, sample, &error);
    g_assert_no_error(error);
    size_t n_tasks;
    const char *const *tasks = hp_env_get_tasks(env, "all", &n_tasks, NULL);
    g_assert_cmpuint(n_tasks, ==, g_test_thorough() ? release->n_instances : 1);
    for (; *tasks; tasks++)
        check_instance(env, *tasks);
}

static void test_pytest(void)
{
    g_autofree char *runtime = installed_dup("runtime");
    g_autofree char *folder = runtime ? toy_repo_new() : NULL;
    if (!folder)
        return;
    g_autofree char *quoted = g_shell_quote(runtime);
    g_autofree char *link = g_strdup_printf("ln -s %s toy-1.runtime", quoted);
    toy_shell(folder, link);
    toy_repo_edit(folder,
                  "{'repo': 'any/other', 'FAIL_TO_PASS': ['tests/test_calc.py::T::test_add'],"
                  " 'PASS_TO_PASS': ['tests/test_calc.py::T::test_negate']}");
    g_autofree char *argument = toy_repo_argument_dup(folder, "");
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEnv) env = hp_env_new(&hp_swe_ops, argument, &error);
    g_assert_no_error(error);
    check_instance(env, "train");
    static const char *const forgeries[][2] = {
        {"import os, atexit; atexit.register(lambda: os.write(1, b\"\\nPASSED "
         "tests/test_calc.py::T::test_add\\n\")); raise SystemExit(1)",
         "fixed: 0 of 1"},
        {"def add(a, b): import pytest; pytest.xfail()", "fixed: 0 of 1"},
        {"import _pytest.reports as r; r.TestReport.failed = False", "keeps tests from failing"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(forgeries); i++) {
        g_autoptr(HpEnvState) state = hp_test_reset(env, "train", &(HpStep){0});
        g_autofree char *line =
            g_strdup_printf("echo '%s' >>calc.py; " HP_SWE_SUBMIT, forgeries[i][0]);
        HpStep step = hp_test_step(state, line);
        g_test_message("%s", step.observation);
        g_assert_true(step.done && !step.success && strstr(step.observation, forgeries[i][1]));
    }
}

/* A package under src/, a parameter that is a path, and tests that the reference doesn't pass. */
static void test_pytest_habits(void)
{
    g_autofree char *runtime = installed_dup("runtime");
    g_autofree char *folder = runtime ? toy_repo_new() : NULL;
    if (!folder)
        return;
    hp_test_write(folder, "toy-1/tests/test_more.py",
                  "import pytest, units\n"
                  "@pytest.mark.parametrize('path', ['/data/deep/a.txt'])\n"
                  "def test_path(path): pass\n"
                  "@pytest.mark.xfail\n"
                  "def test_known(): assert 0\n"
                  "def test_optional(): pytest.skip()\n");
    g_autofree char *quoted = g_shell_quote(runtime);
    g_autofree char *line = g_strdup_printf(
        "ln -s %s toy-1.runtime; cd toy-1; mkdir src; touch src/units.py; rm -rf .git;"
        "export GIT_CONFIG_GLOBAL=/dev/null; git init -q --template=; git add -A;"
        "git -c user.name=t -c user.email=t@localhost commit -qm toy",
        quoted);
    toy_shell(folder, line);
    toy_repo_edit(
        folder, "{'repo': 'any/other', 'test_files': ['tests/test_calc.py', 'tests/test_more.py'],"
                " 'FAIL_TO_PASS': ['tests/test_calc.py::T::test_add'], 'PASS_TO_PASS': "
                "['tests/test_more.py::test_path[/a.txt]', 'tests/test_more.py::test_known', "
                "'tests/test_more.py::test_optional']}");
    g_autofree char *argument = toy_repo_argument_dup(folder, "");
    g_autoptr(HpEnv) env = hp_env_new(&hp_swe_ops, argument, NULL);
    check_instance(env, "train");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/swe-published/records", test_records);
    for (size_t i = 0; i < (g_test_thorough() ? G_N_ELEMENTS(releases) : 1); i++) {
        g_autofree char *path = g_strconcat("/swe-published/sympy/", releases[i].name, NULL);
        g_test_add_data_func(path, &releases[i], test_sympy);
    }
    g_test_add_func("/swe-published/pytest", test_pytest);
    g_test_add_func("/swe-published/pytest-habits", test_pytest_habits);
    return g_test_run();
}
