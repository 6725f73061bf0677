/* Plays a browser environment with its expert on several threads: how well it does, how fast, and
 * what memory and processes it holds as the episodes go by. */
#include "env/env.h"
#include "measure.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { N_ROUNDS = 10, MAX_THREADS = 64 };

typedef struct {
    const HpEnv *env;
    const char *const *tasks;
    size_t n_tasks, end;
    atomic_size_t next, n_won, n_broken, n_turns, n_bytes;
} Work;

static bool play(Work *work, const char *task, GError **error)
{
    HpStep step;
    g_autoptr(HpEnvState) state = hp_env_reset(work->env, task, 0, &step, error);
    if (!state)
        return false;
    for (unsigned turn = 0; !step.done && turn < hp_env_turn_limit(work->env); turn++) {
        const char *const *advice = hp_env_get_expert(state);
        if (!advice)
            return hp_fail(error, HP_ERROR_UNSUPPORTED, "there is no expert");
        work->n_bytes += strlen(step.observation) + strlen(advice[0]);
        if (!hp_env_step(state, advice[0], &step, error))
            return false;
        work->n_turns++;
    }
    work->n_won += step.success;
    if (!step.success)
        fprintf(stderr, "%s: lost\n", task);
    return true;
}

static void *play_share(void *data)
{
    Work *work = data;
    for (size_t i; (i = work->next++) < work->end;) {
        g_autoptr(GError) error = NULL;
        if (!play(work, work->tasks[i % work->n_tasks], &error)) {
            fprintf(stderr, "%s: %s\n", work->tasks[i % work->n_tasks], error->message);
            work->n_broken++;
        }
    }
    return NULL;
}

typedef struct {
    unsigned n_processes;
    double memory_mib, cpu_seconds;
} Usage;

static char *proc_dup(const char *pid, const char *name)
{
    g_autofree char *path = g_build_filename("/proc", pid, name, NULL);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* Of a process and all below it. A shared page counts once, and an ended child's time is kept. */
static void add_usage(const char *pid, Usage *usage)
{
    g_autofree char *memory = proc_dup(pid, "smaps_rollup"), *stat = proc_dup(pid, "stat");
    if (!strstr(memory, "Pss:") || !strrchr(stat, ')'))
        return;
    usage->n_processes++;
    usage->memory_mib += g_ascii_strtod(strstr(memory, "Pss:") + strlen("Pss:"), NULL) / 1024;
    g_auto(GStrv) fields = g_strsplit(strrchr(stat, ')') + 2, " ", -1);
    for (size_t i = 11; i < 15; i++) /* utime to cstime */
        usage->cpu_seconds += g_ascii_strtod(fields[i], NULL) / (double)sysconf(_SC_CLK_TCK);

    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *other; (other = g_dir_read_name(processes));) {
        g_autofree char *status = g_ascii_isdigit(*other) ? proc_dup(other, "status") : NULL;
        g_autofree char *parent = g_strdup_printf("\nPPid:\t%s\n", pid);
        if (status && strstr(status, parent))
            add_usage(other, usage);
    }
}

static Usage measure_usage(void)
{
    g_usleep(G_USEC_PER_SEC); /* for the last tabs to close */
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    Usage usage = {0};
    add_usage(pid, &usage);
    return usage;
}

static double play_round(Work *work, size_t end, size_t n_threads)
{
    double start = wall_seconds();
    work->next = work->end;
    work->end = end;
    pthread_t threads[MAX_THREADS];
    for (size_t i = 0; i < n_threads; i++)
        if (pthread_create(&threads[i], NULL, play_share, work))
            g_error("cannot start a thread");
    for (size_t i = 0; i < n_threads; i++)
        pthread_join(threads[i], NULL);
    return wall_seconds() - start;
}

int main(int argc, char **argv)
{
    guint64 n_episodes, n_threads = 4;
    if (argc < 4 || !g_ascii_string_to_unsigned(argv[3], 10, 1, INT_MAX, &n_episodes, NULL) ||
        (argc > 4 && !g_ascii_string_to_unsigned(argv[4], 10, 1, MAX_THREADS, &n_threads, NULL))) {
        fprintf(stderr, "usage: %s ENV SPLIT EPISODES [THREADS]\n", argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEnv) env = hp_env_open(argv[1], &error);
    Work work = {.env = env};
    if (!env || !(work.tasks = hp_env_get_tasks(env, argv[2], &work.n_tasks, &error)))
        return report_error(error);
    double seconds = 0;
    Usage first = measure_usage(), usage = first;
    size_t n_rounds = CLAMP(n_episodes / 100, 1, N_ROUNDS);
    for (size_t round = 1; round <= n_rounds; round++) {
        seconds += play_round(&work, n_episodes * round / n_rounds, n_threads);
        usage = measure_usage();
        printf("after %zu episodes: %u processes, %.0f MiB\n", work.end, usage.n_processes,
               usage.memory_mib);
        fflush(stdout);
    }
    double n = (double)n_episodes, n_turns = (double)work.n_turns;
    printf("%zu of %zu won, %zu broken; %.1f turns and %.0f bytes an episode; %.1f steps a second, "
           "and %.0f ms of CPU time a step, resets included\n",
           (size_t)work.n_won, work.end, (size_t)work.n_broken, n_turns / n,
           (double)work.n_bytes / n, n_turns / seconds,
           1000 * (usage.cpu_seconds - first.cpu_seconds) / n_turns);
    return work.n_won != n_episodes;
}
