/* Runs that are stopped at random moments, by signals and by a disk that really fills, end as if
 * they never were. HAIRPIN_STOPS sets the number of each kind of stop. */
#include "train/rigged.h"

#include <signal.h>
#include <sys/wait.h>

enum { DEFAULT_STOPS = 3 };

static const char RECIPE[] =
    "model: model\nenv: coins\nlora_rank: 2\neval_tasks: 2\nvalidation_tasks: 2\nthreads: 1\n"
    "temperature: 4\nsearch: {critic: self, rollouts: 3, proposals: 2}\nteacher: self\n"
    "stages:\n"
    "  - {method: sft, episodes: 6, steps: 3, updates: 2}\n"
    "  - {method: dagger, steps: 2, tasks: 1, group: 2}\n"
    "  - {method: pivotopd, steps: 3, tasks: 2, updates: 2, kl_weight: 0.1, validations: 2}\n"
    "  - {method: agentq, steps: 3, tasks: 2, updates: 2, buffer: 2, validations: 1}\n";

static unsigned count_stops(void)
{
    const char *text = g_getenv("HAIRPIN_STOPS");
    return text ? (unsigned)g_ascii_strtoull(text, NULL, 10) : DEFAULT_STOPS;
}

typedef struct {
    char *desk;
    const char *keys;
    double whole_us; /* what an unbroken run took */
    unsigned n_stops, n_runs, n_before_run, n_in_creation, n_before_checkpoint;
} Trial;

static GPid start(const Trial *trial, const char *out)
{
    bool resumes = g_str_equal(out, "broken") && hp_test_exists(trial->desk, "broken/run.sqlite");
    g_autofree char *line = resumes
                                ? g_strdup("resume broken")
                                : g_strconcat("train r.yaml ", trial->keys, " --out ", out, NULL);
    return rigged_start(trial->desk, line, (Mishap){0});
}

static Trial trial_begin(const char *keys)
{
    Trial trial = {desk_new(RECIPE), .keys = keys};
    gint64 start_us = g_get_monotonic_time();
    g_autoptr(Outcome) outcome = rigged_finish(trial.desk, start(&trial, "whole"));
    assert_status(outcome, 0);
    trial.whole_us = (double)(g_get_monotonic_time() - start_us);
    return trial;
}

static void compare_and_clear(Trial *trial, const Outcome *outcome)
{
    assert_status(outcome, 0);
    assert_same_runs(trial->desk, "whole", "broken");
    shell_ok(trial->desk, "rm -r broken");
    trial->n_runs++;
}

static void trial_end(Trial *trial)
{
    g_autoptr(Outcome) outcome = rigged_finish(trial->desk, start(trial, "broken"));
    compare_and_clear(trial, outcome);
    g_free(trial->desk);
}

/* A run is created within a millisecond or so, which a uniform draw would never hit. */
static void await_moment(const Trial *trial)
{
    if (hp_test_exists(trial->desk, "broken/run.sqlite") || trial->n_stops % 3 != 0) {
        g_usleep((gulong)g_test_rand_double_range(0, trial->whole_us / 3));
        return;
    }
    gint64 limit_us = g_get_monotonic_time() + (gint64)trial->whole_us;
    while (!hp_test_exists(trial->desk, "broken") && g_get_monotonic_time() < limit_us)
        g_usleep(20);
    g_usleep((gulong)1 << g_test_rand_int_range(4, 15));
}

static void test_kills(void)
{
    Trial trial = trial_begin("checkpoint_seconds=0");
    while (trial.n_stops < count_stops()) {
        GPid child = start(&trial, "broken");
        await_moment(&trial);
        kill(child, SIGKILL);
        g_autoptr(Outcome) outcome = rigged_finish(trial.desk, child);
        if (outcome->status != -SIGKILL) {
            compare_and_clear(&trial, outcome);
            continue;
        }
        trial.n_stops++;
        if (hp_test_exists(trial.desk, "broken/run.sqlite"))
            trial.n_before_checkpoint += !hp_test_exists(trial.desk, "broken/checkpoints");
        else if (hp_test_exists(trial.desk, "broken/run.sqlite.partial"))
            trial.n_in_creation++;
        else
            trial.n_before_run++;
    }
    trial_end(&trial);
    g_test_message("%u kills in %u runs: %u before creation, %u in it, %u more before a checkpoint",
                   trial.n_stops, trial.n_runs, trial.n_before_run, trial.n_in_creation,
                   trial.n_before_checkpoint);
}

/* Each step that has finished has a line in metrics.jsonl. */
static void assert_finished_steps_are_saved(const char *desk)
{
    g_autoptr(json_t) summary = shell_json(desk, "hairpin show broken --json");
    g_autofree char *n_finished = shell_text(desk, "grep '\"train\"' broken/metrics.jsonl | wc -l");
    size_t n_saved = 0;
    for (size_t i = 0; i < json_array_size(at(summary, "stages")); i++)
        n_saved += json_array_size(at(json_array_get(at(summary, "stages"), i), "history"));
    g_assert_cmpuint(n_saved, ==, g_ascii_strtoull(n_finished, NULL, 10));
}

static void test_interrupts(void)
{
    Trial trial = trial_begin("checkpoint_seconds=1000");
    while (trial.n_stops < count_stops()) {
        GPid child = start(&trial, "broken");
        g_usleep((gulong)g_test_rand_double_range(0, trial.whole_us / 2));
        kill(child, SIGINT);
        g_autoptr(Outcome) outcome = rigged_finish(trial.desk, child);
        if (outcome->status == 0) {
            compare_and_clear(&trial, outcome);
        } else if (outcome->status != -SIGINT) { /* which it is before training has begun */
            assert_refused(outcome, 1, "interrupted; go on with");
            assert_finished_steps_are_saved(trial.desk);
            trial.n_stops++;
        }
    }
    trial_end(&trial);
}

#define IN_SMALL_DISK                                                                              \
    "mkdir -p disk && unshare --map-root-user --mount sh -ec '"                                    \
    "mount -t tmpfs -o size=1024k tmpfs disk; "

/* The run takes more than 200 KiB. Before the disk is freed, it is read and resumed in vain. */
static void test_full_disk(void)
{
    g_autofree char *desk = desk_new(
        "model: model\nenv: household:easy\nmax_turns: 2\nlora_rank: 1\neval_tasks: 2\nthreads: 1\n"
        "checkpoint_seconds: 0\nsearch: {critic: expert, rollouts: 3}\nvalidation_tasks: 1\n"
        "stages: [{method: sft, episodes: 2, steps: 2}, {method: agentq, steps: 3, tasks: 1, "
        "validations: 1}]\n");
    g_autoptr(Outcome) probe = shell(desk, IN_SMALL_DISK "'");
    if (probe->status != 0) {
        g_test_skip("needs to mount a tmpfs in a namespace");
        return;
    }
    shell_ok(desk, "hairpin train r.yaml --out whole");
    for (unsigned i = 0; i < count_stops(); i++) {
        g_autofree char *line = g_strdup_printf(
            "rm -rf broken; " IN_SMALL_DISK "head -c %dk /dev/zero >disk/filler; "
            "hairpin train r.yaml --out disk/run && exit 9; "
            "if [ -e disk/run/run.sqlite ]; then hairpin show disk/run; hairpin resume disk/run && "
            "exit 9; "
            "rm disk/filler; hairpin resume disk/run; "
            "else rm disk/filler; hairpin train r.yaml --out disk/run; fi; cp -r disk/run broken'",
            1024 - 4 * g_test_rand_int_range(0, 50));
        g_autoptr(Outcome) outcome = shell(desk, line);
        assert_status(outcome, 0);
        g_assert_true(g_regex_match_simple("No space left|disk is full", outcome->err, 0, 0));
        assert_same_runs(desk, "whole", "broken");
    }
}

/* Each limit is spent by the first of very many steps. */
static void test_time_left_follows_limits(void)
{
    static const char *const limits[] = {"max_minutes=0.000001", "max_teacher_calls=1",
                                         "stages.0.budget_tokens=1"};
    g_autofree char *desk =
        desk_new("model: model\nenv: household:easy\nmax_turns: 1\neval_tasks: 0\nthreads: 1\n"
                 "validations: 0\nteacher: expert\n"
                 "stages: [{method: dagger, steps: 1000000, tasks: 1, group: 1}]\n");
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        g_autofree char *line = g_strdup_printf("hairpin train r.yaml %s --out %zu", limits[i], i);
        g_autoptr(Outcome) outcome = shell(desk, line);
        assert_status(outcome, 0);
        assert_contains(outcome->err, "  0 s left");
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/stops/time-left-follows-limits", test_time_left_follows_limits);
    g_test_add_func("/stops/kills", test_kills);
    g_test_add_func("/stops/interrupts", test_interrupts);
    g_test_add_func("/stops/full-disk", test_full_disk);
    return g_test_run();
}
