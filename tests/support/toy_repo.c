#include "support/toy_repo.h"

#include "support/files.h"
#include "support/support.h"

static const char *const FILES[][2] = {
    {"toy-1/calc.py", "def add(a, b):\n    return a - b\n\n\ndef negate(a):\n    return -a\n"},
    {"toy-1/notes/old.txt", "old\n"},
    {"toy-1/tests/runtests.py", "import sys, unittest\n"
                                "unittest.main(None, argv=['', '-v'] + sys.argv[6:])\n"},
    {"toy-1/tests/test_calc.py", "import unittest\nfrom calc import *\n"
                                 "class T(unittest.TestCase):\n"
                                 "    def test_negate(self): assert negate(1) == -1\n"},
};

#define PATCH                                                                                      \
    "--- a/calc.py\n+++ b/calc.py\n@@ -2,2 +2,2 @@ def add(a, b):\n-    return a - b\n+    "       \
    "return a + b  # it's \\ fixed\n \n"
#define TEST_PATCH                                                                                 \
    "--- a/tests/test_calc.py\n+++ b/tests/test_calc.py\n@@ -4 +4,2 @@\n     def "                 \
    "test_negate(self): assert negate(1) == -1\n+    def test_add(self): assert add(1, 2) == 3\n"

void toy_shell(const char *folder, const char *line)
{
    int status = -1;
    g_spawn_sync(folder, (char *[]){"/bin/sh", "-ec", (char *)line, NULL}, NULL, G_SPAWN_DEFAULT,
                 NULL, NULL, NULL, NULL, &status, NULL);
    g_assert_cmpint(status, ==, 0);
}

void toy_repo_edit(const char *folder, const char *changes)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    for (const char **split = (const char *[]){"train", "validation", "test", NULL}; *split;
         split++) {
        g_autoptr(json_t) record =
            hp_test_json("{'repo': 'django/django', 'package': 'toy', 'release': '1',"
                         " 'problem_statement': 'Sums\\r\\nare wrong.\\r\\n',"
                         " 'FAIL_TO_PASS': '[\\'test_add (test_calc.T)\\']',"
                         " 'PASS_TO_PASS': ['test_negate (test_calc.T)']}");
        json_object_update_new(record,
                               json_pack("{s:s, s:s, s:s, s:s}", "instance_id", *split, "split",
                                         *split, "patch", PATCH, "test_patch", TEST_PATCH));
        json_object_update_new(record, hp_test_json(changes));
        g_autofree char *line = json_dumps(record, 0);
        g_string_append_printf(lines, "%s\n", line);
    }
    hp_test_write(folder, "instances.jsonl", lines->str);
}

char *toy_repo_new(void)
{
    g_autofree char *bubblewrap = g_find_program_in_path("bwrap");
    if (!bubblewrap || !hp_test_exists("/usr/bin", "git") ||
        !hp_test_exists("/usr/bin", "python3")) {
        g_test_skip("swe needs bubblewrap, git and Python: run make optional");
        return NULL;
    }
    char *folder = hp_test_scratch_dir();
    toy_shell(folder, "mkdir -p runtime toy-1/tests toy-1/notes");
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++)
        hp_test_write(folder, FILES[i][0], FILES[i][1]);
    toy_shell(folder,
              "cd toy-1; export GIT_CONFIG_GLOBAL=/dev/null; git init -q --template=; git add -A;"
              "git -c user.name=t -c user.email=t@localhost commit -qm toy");
    toy_repo_edit(folder, "{}");
    return folder;
}

char *toy_repo_argument_dup(const char *folder, const char *settings)
{
    return g_strconcat(folder, "/instances.jsonl,trees=.", settings, NULL);
}
