#include "train/rigged.h"

#include "base/file.h"
#include "cli/command.h"
#include "run/store.h"
#include "train/coins.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- The linker takes these two in place of env/registry.c ---- */

HpEnv *hp_env_open(const char *spec, GError **error)
{
    return hp_env_open_with(spec, NULL, error);
}

HpEnv *hp_env_open_with(const char *spec, const HpEnvSettings *settings, GError **error)
{
    const char *colon = strchr(spec, ':');
    return hp_env_new_with(&coins_ops, colon ? colon + 1 : NULL, settings, error);
}

char *hp_env_spec_absolute_dup(const char *spec)
{
    return g_strdup(spec);
}

/* ---- The child ---- */

static ssize_t write_progress(void *data, const char *text, size_t size_bytes)
{
    const Mishap *mishap = data;
    if (mishap->cue && g_strstr_len(text, (gssize)size_bytes, mishap->cue))
        raise(mishap->signal);
    return write(STDERR_FILENO, text, size_bytes);
}

static char *log_name_dup(GPid child, const char *stream)
{
    return g_strdup_printf("%d.%s", child, stream);
}

static void redirect(FILE *stream, const char *name)
{
    g_autofree char *path = log_name_dup(getpid(), name);
    g_assert_nonnull(freopen(path, "w", stream));
}

static int run_command(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    size_t index = 0;
    while (!g_str_equal(hp_command_at(index)->name, words[0]))
        index++;
    g_auto(HpArguments) arguments = {0};
    g_autoptr(GError) error = NULL;
    if (hp_arguments_parse(&arguments, hp_command_at(index), words + 1, &error) &&
        hp_command_at(index)->run(&arguments, &error))
        return 0;
    fprintf(stderr, "%s\n", error->message);
    return 1;
}

GPid rigged_start(const char *desk, const char *line, Mishap mishap)
{
    fflush(NULL);
    GPid child = fork();
    g_assert_cmpint(child, >=, 0);
    if (child > 0)
        return child;
    g_assert_cmpint(chdir(desk), ==, 0);
    redirect(stdout, "out");
    redirect(stderr, "err");
    stderr = fopencookie(&mishap, "w", (cookie_io_functions_t){.write = write_progress});
    setvbuf(stderr, NULL, _IOLBF, 0);
    hp_file_fail_nth(mishap.fail_nth);
    signal(SIGXFSZ, SIG_IGN);
    if (mishap.max_file_bytes)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){mishap.max_file_bytes, mishap.max_file_bytes});
    exit(run_command(line));
}

static char *read_log(const char *desk, GPid child, const char *stream)
{
    g_autofree char *name = log_name_dup(child, stream);
    g_autofree char *path = g_build_filename(desk, name, NULL);
    char *text = NULL;
    /* A signal may end the child before it has opened its logs. */
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

Outcome *rigged_finish(const char *desk, GPid child)
{
    int status = 0;
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    Outcome *outcome = g_new(Outcome, 1);
    *outcome = (Outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
                         read_log(desk, child, "out"), read_log(desk, child, "err")};
    return outcome;
}

Outcome *rigged_run(const char *desk, const char *line, Mishap mishap)
{
    return rigged_finish(desk, rigged_start(desk, line, mishap));
}

void rigged_ok(const char *desk, const char *line)
{
    g_autoptr(Outcome) outcome = rigged_run(desk, line, (Mishap){0});
    assert_status(outcome, 0);
}

/* ---- Comparing runs ---- */

static json_t *read_tables(const char *desk, const char *run)
{
    static const char *const queries[] = {
        "SELECT stage, step, metrics FROM steps",
        "SELECT * FROM episodes",
        "SELECT * FROM turns",
        "SELECT * FROM pairs",
        "SELECT * FROM evaluations",
        "SELECT * FROM checkpoints",
        "SELECT stage, step, success, outcomes FROM validations",
    };
    g_autofree char *folder = g_build_filename(desk, run, NULL);
    g_autoptr(HpStore) store = hp_store_open(folder, false, NULL);
    g_assert_nonnull(store);
    json_t *tables = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        json_t *rows = hp_database_query_take(hp_store_get_database(store), queries[i], NULL, NULL);
        g_assert_nonnull(rows);
        json_array_append_new(tables, rows);
    }
    return tables;
}

/* Without the figures that a restart changes. */
static json_t *read_metrics(const char *desk, const char *run)
{
    g_autofree char *name = g_build_filename(run, "metrics.jsonl", NULL);
    g_autoptr(GBytes) text = hp_test_read(desk, name);
    g_auto(GStrv) lines = g_strsplit(g_bytes_get_data(text, NULL), "\n", -1);
    json_t *entries = json_array();
    for (char **line = lines; *line && line[1]; line++) {
        static const char *const keys[] = {"seconds", "run_tokens", "forward_tokens",
                                           "requested_tokens"};
        json_t *entry = json_loads(*line, 0, NULL);
        g_assert_nonnull(entry);
        for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
            json_object_del(entry, keys[i]);
        json_array_append_new(entries, entry);
    }
    return entries;
}

void assert_same_runs(const char *desk, const char *first, const char *second)
{
    g_autoptr(json_t) a = read_tables(desk, first);
    g_autoptr(json_t) b = read_tables(desk, second);
    g_assert_true(json_equal(a, b));
    g_autoptr(json_t) a_metrics = read_metrics(desk, first);
    g_autoptr(json_t) b_metrics = read_metrics(desk, second);
    g_assert_cmpuint(json_array_size(a_metrics), >=, json_array_size(json_array_get(a, 0)));
    g_assert_true(json_equal(a_metrics, b_metrics));
    g_autofree char *line = g_strdup_printf(
        "diff -r -x run.sqlite -x recipe.yaml -x metrics.jsonl -x 'events.*' %s %s >&2", first,
        second);
    shell_ok(desk, line);
}
