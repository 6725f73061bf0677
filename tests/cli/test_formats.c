/* A stored run of each format still opens, shows, exports and resumes. Each in tests/fixtures/runs
 * was made from the recipe there, with validations where its format has them, and stopped after
 * step 2 of its last stage. */
#include "cli/program.h"
#include "run/tables.h"
#include "support/support.h"

#include <sqlite3.h>

static char *desk_with_run_new(int format)
{
    char *desk = desk_new("");
    g_autofree char *runs = hp_test_source_path("tests/fixtures/runs");
    g_autofree char *line = g_strdup_printf(
        "cp -r '%s/format-%d' run && cp -r run original && cp '%s/recipe.yaml' r.yaml", runs,
        format, runs);
    shell_ok(desk, line);
    return desk;
}

static int read_format(const char *desk)
{
    g_autofree char *path = g_build_filename(desk, "run/run.sqlite", NULL);
    HpDatabase *database = hp_database_open(path, false, NULL);
    int format = 0;
    g_assert_true(hp_tables_read_format(database, &format, NULL));
    hp_database_free(database);
    return format;
}

static void check_reading(gconstpointer data)
{
    g_autofree char *desk = desk_with_run_new(GPOINTER_TO_INT(data));
    g_assert_cmpint(read_format(desk), ==, GPOINTER_TO_INT(data));
    g_autoptr(json_t) summary = shell_json(desk, "hairpin show run --json");
    g_assert_true(json_is_false(at(summary, "finished")));
    g_assert_cmpuint(json_array_size(at(summary, "stages.2.history")), ==, 2);
    g_assert_cmpfloat(number_at(summary, "stages.1.evaluation.tasks"), ==, 2);
    g_autofree char *episodes = shell_text(desk, "hairpin show run@1 --step 1 --episodes 9");
    assert_contains(episodes, "the teacher wanted: ");
    g_autoptr(json_t) pairs = shell_json(desk, "hairpin export run --format dpo --out a --json");
    g_assert_cmpfloat(number_at(pairs, "lines"), >, 0);
    shell_ok(desk, "hairpin export run --format peft --out b && hairpin export run@0 --format hf "
                   "--out c && hairpin eval run threads=1 && diff -r run original");
}

static void check_resuming(gconstpointer data)
{
    g_autofree char *desk = desk_with_run_new(GPOINTER_TO_INT(data));
    g_autoptr(json_t) before = shell_json(desk, "hairpin show run --json");
    g_autoptr(json_t) after = shell_json(desk, "hairpin resume run --json");
    g_assert_cmpint(read_format(desk), ==, HP_FORMAT);
    g_assert_true(json_is_true(at(after, "finished")));
    g_assert_true(json_equal(at(before, "stages.2.history.1.metrics"),
                             at(after, "stages.2.history.1.metrics")));
    g_assert_true(json_equal(at(before, "stages.1.evaluation"), at(after, "stages.1.evaluation")));
    /* The replay buffer came back with it. */
    g_assert_cmpfloat(number_at(after, "stages.2.history.2.metrics.buffer_pairs"), ==,
                      number_at(before, "stages.2.history.1.metrics.buffer_pairs") +
                          number_at(after, "stages.2.history.2.metrics.pairs"));
}

/* The database may not grow, so the upgrade fails partway through its commit. */
static void test_upgrade_is_atomic(void)
{
    g_autofree char *desk = desk_with_run_new(HP_OLDEST_FORMAT);
    g_autoptr(Outcome) refused = shell(desk, "hairpin resume run memory_mb=1");
    assert_refused(refused, 1, "budget");
    g_autoptr(Outcome) failed = shell(
        desk, "trap '' XFSZ; ulimit -f $(($(wc -c <run/run.sqlite) / 512)); hairpin resume run");
    assert_refused(failed, 1, "run/run.sqlite");
    g_assert_cmpint(read_format(desk), ==, HP_OLDEST_FORMAT);
    shell_ok(desk, "diff -r run original && hairpin resume run");
}

static void test_newer_is_left_alone(void)
{
    g_autofree char *desk = desk_with_run_new(HP_OLDEST_FORMAT);
    /* SQLite keeps user_version in bytes 60 to 63. */
    shell_ok(desk, "printf c | dd of=run/run.sqlite bs=1 seek=63 conv=notrunc && "
                   "mkdir run/checkpoints/stage-9 && cp -r run newer");
    static const char *const lines[] = {"hairpin resume run", "hairpin show run",
                                        "hairpin export run --format peft --out a"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(Outcome) outcome = shell(desk, lines[i]);
        assert_refused(outcome, 1, "newer hairpin, in format 99");
    }
    g_autoptr(Outcome) trained = shell(desk, "hairpin train r.yaml --out run");
    assert_refused(trained, 2, "already holds a run");
    shell_ok(desk, "diff -r run newer");
}

static void test_unreleased_is_left_alone(void)
{
    g_autofree char *desk = desk_with_run_new(HP_OLDEST_FORMAT);
    shell_ok(desk,
             "printf '\\001' | dd of=run/run.sqlite bs=1 seek=63 conv=notrunc && cp -r run first");
    g_autoptr(Outcome) outcome = shell(desk, "hairpin resume run");
    assert_refused(outcome, 1, "format 1");
    shell_ok(desk, "diff -r run first");
}

static void test_stored_recipe_trains_alike(void)
{
    g_autofree char *desk = desk_with_run_new(HP_OLDEST_FORMAT);
    g_autoptr(json_t) first =
        shell_json(desk, "hairpin train r.yaml seed=7 stages.2.steps=1 --out first --json "
                         "\"instructions_text=$(printf ' a: \"b\" # c\\n\\t- \\033é ')\"");
    g_autoptr(json_t) second = shell_json(
        desk, "cd original && hairpin train ../first/recipe.yaml --out ../second --json");
    g_assert_true(json_equal(at(first, "settings"), at(second, "settings")));
    g_assert_true(same_weights(desk, "first/checkpoints/stage-2", "second/checkpoints/stage-2"));
    g_assert_cmpstr(json_string_value(at(first, "program_version")), ==, HAIRPIN_VERSION);
}

static void test_later_keys_change_no_stored_run(void)
{
    g_autofree char *desk = desk_new("model: model\nenv: household:easy\nmax_turns: 2\n"
                                     "eval_tasks: 0\nthreads: 1\nstages:\n"
                                     "  - {method: dagger, steps: 1, tasks: 2, group: 1}\n");
    shell_ok(desk, "hairpin train r.yaml stages.0.demonstrate=false --out off && "
                   "hairpin train r.yaml --out on && cp -r on old && rm -r old/checkpoints/*");
    g_autofree char *path = g_build_filename(desk, "old/run.sqlite", NULL);
    sqlite3 *database = NULL;
    g_assert_cmpint(sqlite3_open(path, &database), ==, SQLITE_OK);
    static const char *const rewind =
        "UPDATE run SET settings = json_remove(settings, '$.\"stages.0.demonstrate\"');"
        "DELETE FROM checkpoints; DELETE FROM steps; DELETE FROM episodes; DELETE FROM turns;"
        "DELETE FROM validations; ALTER TABLE validations DROP decision; DROP TABLE wins;"
        "ALTER TABLE run DROP task_lists; ALTER TABLE run DROP warnings;"
        "PRAGMA user_version = 2";
    g_assert_cmpint(sqlite3_exec(database, rewind, NULL, NULL, NULL), ==, SQLITE_OK);
    sqlite3_close(database);
    shell_ok(desk, "hairpin resume old");
    g_assert_true(same_weights(desk, "old/checkpoints/stage-0", "off/checkpoints/stage-0"));
    g_assert_false(same_weights(desk, "old/checkpoints/stage-0", "on/checkpoints/stage-0"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (int format = HP_OLDEST_FORMAT; format <= HP_FORMAT; format++) {
        g_autofree char *reads = g_strdup_printf("/format/%d/reads-without-writing", format);
        g_autofree char *resumes = g_strdup_printf("/format/%d/resumes", format);
        g_test_add_data_func(reads, GINT_TO_POINTER(format), check_reading);
        g_test_add_data_func(resumes, GINT_TO_POINTER(format), check_resuming);
    }
    g_test_add_func("/format/upgrade-is-atomic", test_upgrade_is_atomic);
    g_test_add_func("/format/newer-is-left-alone", test_newer_is_left_alone);
    g_test_add_func("/format/unreleased-is-left-alone", test_unreleased_is_left_alone);
    g_test_add_func("/format/stored-recipe-trains-alike", test_stored_recipe_trains_alike);
    g_test_add_func("/format/later-keys-change-no-stored-run",
                    test_later_keys_change_no_stored_run);
    return g_test_run();
}
