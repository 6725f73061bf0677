#include "env/swe/runner.h"

#include <string.h>

static void note_take(GHashTable *passed, char *test, bool has_passed)
{
    void *earlier = NULL;
    if (g_hash_table_lookup_extended(passed, test, NULL, &earlier))
        has_passed &= earlier != NULL;
    g_hash_table_insert(passed, test, GINT_TO_POINTER(has_passed));
}

/* "test_name ok", with [OK] or [FAIL] after a file's last test. On a busy machine, a summary of
 * slow tests follows, with lines such as "test_name - Took 9.1 seconds". */
static void read_sympy(char *line, G_GNUC_UNUSED char **open_test, GHashTable *passed)
{
    if (!g_str_has_prefix(line, "test_") || strstr(line, " - Took "))
        return;
    if (g_str_has_suffix(line, " [OK]") || g_str_has_suffix(line, " [FAIL]"))
        *strrchr(line, ' ') = '\0';
    note_take(passed, g_strndup(line, strcspn(line, " ")),
              g_str_has_suffix(g_strchomp(line), " ok"));
}

/* "test_name (module.Class) ... ok". What a test prints puts its status on a later line. Python
 * 3.11 began to repeat the name after the class, and a record may have either form. */
static void read_unittest(char *line, char **open_test, GHashTable *passed)
{
    char *dots = strstr(line, " ...");
    if (dots) {
        *dots = '\0';
        *open_test = line;
        line = g_strchug(dots + strlen(" ..."));
    }
    const char *test = *open_test;
    if (!test || !g_strv_contains((const char *[]){"ok", "FAIL", "ERROR", NULL}, line))
        return;
    *open_test = NULL;
    note_take(passed, g_strdup(test), *line == 'o');
    g_autofree char *repeat = g_strdup_printf(".%.*s)", (int)strcspn(test, " "), test);
    if (g_str_has_suffix(test, repeat))
        note_take(passed, g_strdup_printf("%.*s)", (int)(strlen(test) - strlen(repeat)), test),
                  *line == 'o');
}

/* "PASSED path::name" or "FAILED path::name - why". SWE-bench cuts names at their first space. */
static void read_pytest(char *line, G_GNUC_UNUSED char **open_test, GHashTable *passed)
{
    bool has_passed = g_str_has_prefix(line, "PASSED ");
    if (!has_passed && !g_str_has_prefix(line, "FAILED ") && !g_str_has_prefix(line, "ERROR "))
        return;
    const char *test = strchr(line, ' ') + 1;
    note_take(passed, g_strdup(test), has_passed);
    note_take(passed, g_strndup(test, strcspn(test, " ")), has_passed);
}

static const HpSweRunner RUNNERS[] = {
    {"sympy/sympy", "python3 -W ignore -c 'import sympy'",
     "python3 -W ignore -c 'import sys, sympy; sympy.test(*sys.argv[1:], verbose=True, "
     "colors=False, subprocess=False, seed=0)' \"$@\"",
     (const char *const[]){"sympy/testing", "sympy/utilities/runtests.py",
                           "sympy/utilities/pytest.py", NULL},
     read_sympy},
    {"django/django", "python3 tests/runtests.py --help",
     "set -- \"${@#tests/}\"; set -- \"${@%.py}\"\n"
     "python3 tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1 \"${@//\\//.}\"",
     (const char *const[]){"django/test", NULL}, read_unittest},
    {NULL, "python3 -c 'import pytest'", "python3 -m pytest -rA --color=no \"$@\"",
     (const char *const[]){"pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg", "pyproject.toml",
                           "pytest.py", "pytest", "_pytest", NULL},
     read_pytest},
};

const HpSweRunner *hp_swe_runner_find(const char *repo)
{
    const HpSweRunner *runner = RUNNERS;
    while (runner->repo && !g_str_equal(runner->repo, repo))
        runner++;
    return runner;
}

size_t hp_swe_runner_count_passed(const HpSweRunner *runner, const char *output, char *const *tests)
{
    g_autoptr(GHashTable) passed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *lines = g_strdup(output);
    char *open_test = NULL;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        runner->read_line(g_strchomp(line), &open_test, passed);
    size_t n_passed = 0;
    for (; *tests; tests++)
        n_passed += g_hash_table_lookup(passed, *tests) != NULL;
    return n_passed;
}
