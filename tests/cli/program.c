#include "cli/program.h"

#include "run/database.h"
#include "support/support.h"

#include <sys/wait.h>
#include <unistd.h>

char *desk_new(const char *recipe)
{
    char *desk = hp_test_scratch_dir();
    g_autofree char *model = hp_test_source_path("tests/fixtures/llama");
    g_autofree char *link = g_build_filename(desk, "model", NULL);
    g_assert_cmpint(symlink(model, link), ==, 0);
    hp_test_write(desk, "r.yaml", recipe);
    return desk;
}

void outcome_free(Outcome *outcome)
{
    g_free(outcome->out);
    g_free(outcome->err);
    g_free(outcome);
}

Outcome *shell(const char *desk, const char *line)
{
    g_autofree char *build = g_path_get_dirname(hp_test_program());
    g_autofree char *path = g_strjoin(":", build, g_getenv("PATH"), NULL);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "PATH", path, TRUE);
    environment = g_environ_setenv(environment, "HF_HUB_OFFLINE", "1", TRUE);
    const char *words[] = {"/bin/sh", "-c", line, NULL};
    Outcome *outcome = g_new(Outcome, 1);
    int status = 0;
    g_assert_true(g_spawn_sync(desk, (char **)words, environment, G_SPAWN_DEFAULT, NULL, NULL,
                               &outcome->out, &outcome->err, &status, NULL));
    outcome->status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    return outcome;
}

char *shell_text(const char *desk, const char *line)
{
    g_autoptr(Outcome) outcome = shell(desk, line);
    assert_status(outcome, 0);
    return g_steal_pointer(&outcome->out);
}

json_t *shell_json(const char *desk, const char *line)
{
    g_autofree char *text = shell_text(desk, line);
    json_t *value = json_loads(text, 0, NULL);
    if (!value)
        g_error("%s printed no JSON: %s", line, text);
    return value;
}

void shell_ok(const char *desk, const char *line)
{
    g_free(shell_text(desk, line));
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        g_error("expected \"%s\" in: %s", part, text);
}

void assert_status(const Outcome *outcome, int status)
{
    if (outcome->status != status || strstr(outcome->err, "Sanitizer"))
        g_error("expected status %d, not %d, after: %s", status, outcome->status, outcome->err);
}

void assert_refused(const Outcome *outcome, int status, const char *part)
{
    assert_status(outcome, status);
    g_autofree char *err = g_strchomp(g_strdup(outcome->err));
    const char *last = strrchr(err, '\n');
    assert_contains(last ? last : err, part);
}

json_t *at(const json_t *value, const char *path)
{
    g_auto(GStrv) keys = g_strsplit(path, ".", -1);
    for (char **key = keys; *key; key++)
        value = json_is_array(value) ? json_array_get(value, g_ascii_strtoull(*key, NULL, 10))
                                     : json_object_get(value, *key);
    if (!value)
        g_error("there is no %s", path);
    return (json_t *)value;
}

double number_at(const json_t *value, const char *path)
{
    g_assert_true(json_is_number(at(value, path)));
    return json_number_value(at(value, path));
}

static GBytes *read_weights(const char *desk, const char *checkpoint)
{
    g_autofree char *folder = g_build_filename(desk, checkpoint, NULL);
    return hp_test_read(folder, "weights.safetensors");
}

void change_run(const char *desk, const char *run, const char *sql)
{
    g_autofree char *path = g_build_filename(desk, run, "run.sqlite", NULL);
    g_autoptr(GError) error = NULL;
    HpDatabase *database = hp_database_open(path, false, &error);
    hp_database_script(database, sql, &error);
    g_assert_no_error(error);
    hp_database_free(database);
}

bool same_weights(const char *desk, const char *first, const char *second)
{
    g_autoptr(GBytes) a = read_weights(desk, first);
    g_autoptr(GBytes) b = read_weights(desk, second);
    return g_bytes_equal(a, b);
}

#define MPIRUN                                                                                     \
    "ASAN_OPTIONS=detect_leaks=0 timeout 100 mpirun --allow-run-as-root --oversubscribe "          \
    "--mca btl self,vader --mca pml ob1 --mca mpi_yield_when_idle 1 --mca "                        \
    "odls_base_sigkill_timeout 0 "

bool has_mpi(void)
{
    g_autofree char *mpirun = g_find_program_in_path("mpirun");
    if (!mpirun)
        g_test_skip("needs Open MPI: make optional");
    return mpirun;
}

char *job_dup(int n_ranks, const char *arguments)
{
    return g_strdup_printf(MPIRUN "-n %d '%s' %s", n_ranks, hp_test_program(), arguments);
}
