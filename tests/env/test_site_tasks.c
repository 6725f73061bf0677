/* A site's file of tasks, read with no browser. */
#include "env/site/tasks.h"
#include "support/files.h"
#include "support/support.h"

static void test_spellings_of_a_split(void)
{
    static const char *const cases[][2] = {
        {"test", "test"}, {"Test", "test"}, {" TRAIN ", "train"}, {"Hard", "Hard"}};
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "tasks.jsonl", NULL);
    g_autoptr(GPtrArray) origins = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *line = g_strdup_printf(
            "{'goal': 'g', 'url': 'http://localhost/', 'success': 'true', 'split': '%s'}",
            cases[i][0]);
        hp_test_write(folder, "tasks.jsonl", g_strdelimit(line, "'", '"'));
        g_autoptr(json_t) tasks = hp_site_tasks_load(path, origins, NULL);
        g_assert_cmpstr(hp_json_get_string(json_array_get(tasks, 0), "split"), ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/site-tasks/spellings-of-a-split", test_spellings_of_a_split);
    return g_test_run();
}
