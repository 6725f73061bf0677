/* One seed gives one run, whatever the threads and however often it is stopped. */
#include "learn/methods/table.h"
#include "train/rigged.h"

#include <signal.h>
#include <sys/wait.h>

static const char RECIPE[] =
    "model: model\nenv: coins\nlora_rank: 2\neval_tasks: 4\n"
    "temperature: 4\ncheckpoint_seconds: 0\nthreads: 1\n"
    "search: {critic: expert, rollouts: 4, proposals: 2}\n"
    "stages:\n"
    "  - {method: sft, episodes: 2, steps: 1}\n"
    "  - {method: grpo, steps: 4, episodes: 8, tasks: 2, group: 4, lr: 0.003,\n"
    "     kl_weight: 0.1, buffer: 2, updates: 2}\n";

static json_t *show(const char *desk, const char *run)
{
    g_autofree char *line = g_strdup_printf("hairpin show %s --json", run);
    return shell_json(desk, line);
}

static size_t count_saved_steps(const char *desk, const char *run)
{
    g_autoptr(json_t) summary = show(desk, run);
    return json_array_size(at(summary, "stages.1.history"));
}

static void kill_at(const char *desk, const char *line, const char *cue)
{
    g_autoptr(Outcome) outcome = rigged_run(desk, line, (Mishap){.cue = cue, .signal = SIGKILL});
    assert_status(outcome, -SIGKILL);
}

/* The kill comes after step 3 and before its checkpoint, so the moments, the schedule, the
 * reference and the replay buffer of step 2 must all come back. */
static void check_method(gconstpointer method)
{
    g_autofree char *desk = desk_new(RECIPE);
    g_autofree char *start = g_strconcat("train r.yaml stages.1.method=", method,
                                         g_str_equal(method, "opd") ? " teacher=model" : "", NULL);
    g_autofree char *whole = g_strconcat(start, " --out whole", NULL);
    g_autofree char *broken = g_strconcat(start, " threads=2 --out broken", NULL);
    rigged_ok(desk, whole);
    kill_at(desk, broken, "step 3/4  success");
    g_assert_cmpuint(count_saved_steps(desk, "broken"), ==, 2);
    rigged_ok(desk, "resume broken live_episodes=3");
    assert_same_runs(desk, "whole", "broken");

    g_autoptr(json_t) summary = show(desk, "whole");
    g_assert_true(json_is_true(at(summary, "finished")));
    g_assert_cmpfloat(number_at(summary, "stages.1.history.0.metrics.grad_norm") +
                          number_at(summary, "stages.1.history.1.metrics.grad_norm"),
                      >, 0);
    g_assert_cmpfloat(number_at(summary, "stages.1.history.2.metrics.grad_norm") +
                          number_at(summary, "stages.1.history.3.metrics.grad_norm"),
                      >, 0);
}

static void test_budget(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.1.steps=999 stages.1.budget_tokens=3000 --out whole");
    kill_at(desk, "train r.yaml stages.1.steps=999 stages.1.budget_tokens=3000 --out broken",
            "step 3 (");
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");

    g_autoptr(json_t) summary = show(desk, "broken");
    const json_t *history = at(summary, "stages.1.history");
    const json_t *last = json_array_get(history, json_array_size(history) - 1);
    double spent = number_at(summary, "stages.1.cost.forward_tokens");
    g_assert_true(json_is_true(at(summary, "finished")));
    g_assert_cmpfloat(spent, >=, 3000);
    g_assert_cmpfloat(spent - number_at(last, "forward_tokens"), <, 3000);
    g_assert_cmpfloat(number_at(last, "metrics.lr"), <,
                      0.003 / 4); /* the cosine has nearly run out */
}

/* Only sft's two demonstrations and the student's wins are whole episodes to imitate. */
static void test_dagger_exports_no_mistakes(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.1.method=dagger --out run");
    shell_ok(desk, "hairpin export run --format sft --out a && test -s a && ! grep -v "
                   "'assistant.*assistant' a");
}

static void test_killed_everywhere(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml train=full --out whole");
    kill_at(desk, "train r.yaml train=full --out broken", "training broken");
    kill_at(desk, "resume broken", "sft step 1/1");
    kill_at(desk, "resume broken", "grpo step 1/4  success");
    kill_at(desk, "resume broken", "grpo step 2/4  success");
    kill_at(desk, "resume broken threads=2", "grpo step 4/4  success");
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
    /* As a kill just after the last commit would leave it. */
    shell_ok(desk, "mkdir broken/checkpoints/stage-1-step-3");
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
}

static void test_interrupt_saves_finished_steps(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.1.method=dpo --out whole");
    g_autoptr(Outcome) outcome =
        rigged_run(desk, "train r.yaml stages.1.method=dpo checkpoint_seconds=1000 --out broken",
                   (Mishap){.cue = "step 2/4  success", .signal = SIGINT});
    assert_refused(outcome, 1, "hairpin resume 'broken'");
    g_assert_cmpuint(count_saved_steps(desk, "broken"), ==, 2);
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
}

static void test_seeds_differ(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.1.steps=1 --out one");
    rigged_ok(desk, "train r.yaml stages.1.steps=1 seed=2 --out two");
    g_assert_false(same_weights(desk, "one/checkpoints/stage-1", "two/checkpoints/stage-1"));
    g_autoptr(json_t) one = show(desk, "one");
    g_autoptr(json_t) two = show(desk, "two");
    g_assert_true(json_equal(at(one, "before"), at(two, "before")));
}

static void test_resume_keeps_what_the_engine_chose(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    g_autofree char *kernels = g_strdup(g_getenv("HAIRPIN_KERNELS"));
    g_setenv("HAIRPIN_KERNELS", "portable", TRUE);
    rigged_ok(desk, "train r.yaml chunk_tokens=32 --out whole");
    kill_at(desk, "train r.yaml chunk_tokens=32 --out broken", "step 2/4  success");
    if (kernels)
        g_setenv("HAIRPIN_KERNELS", kernels, TRUE);
    else
        g_unsetenv("HAIRPIN_KERNELS");
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
}

/* 2 MiB would hold the tiny model with a context of 1,024 tokens, but not with its 8,192. */
static void test_context_is_never_shortened(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    kill_at(desk, "train r.yaml chunk_tokens=32 --out roomy", "step 2/4  success");
    g_autoptr(Outcome) outcome = rigged_run(desk, "resume roomy memory_mb=2", (Mishap){0});
    assert_refused(outcome, 1, "budget");
    kill_at(desk, "train r.yaml memory_mb=2 --out tight", "step 2/4  success");
    rigged_ok(desk, "resume tight memory_mb=2");
}

static void test_from_equals_one_run(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    hp_test_write(
        desk, "next.yaml",
        "from: whole@0\nenv: coins\ntemperature: 4\neval_tasks: 4\ncheckpoint_seconds: 0\n"
        "stages: [{method: grpo, steps: 4, tasks: 2, lr: 0.003, kl_weight: 0.1, updates: 2}]");
    rigged_ok(desk, "train r.yaml --out whole");
    kill_at(desk, "train next.yaml --out next", "training next");
    kill_at(desk, "resume next", "step 3/4  success");
    shell_ok(desk, "mv whole moved");
    rigged_ok(desk, "resume next");
    g_assert_true(same_weights(desk, "moved/checkpoints/stage-1", "next/checkpoints/stage-0"));
    g_assert_false(same_weights(desk, "next/checkpoints/start", "next/checkpoints/stage-0"));

    g_autoptr(Outcome) outcome = shell(desk, "hairpin train next.yaml from=moved lora_alpha=8");
    assert_refused(outcome, 2, "lora_alpha=32");
}

static void test_one_writer(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml --out whole");
    GPid child = rigged_start(desk, "train r.yaml --out busy",
                              (Mishap){.cue = "step 3/4  success", .signal = SIGSTOP});
    g_assert_cmpint(waitpid(child, NULL, WUNTRACED), ==, child);
    g_autoptr(Outcome) resumed = shell(desk, "hairpin resume busy");
    g_autoptr(Outcome) trained = shell(desk, "hairpin train r.yaml --out busy");
    g_autoptr(Outcome) followed = shell(desk, "hairpin train r.yaml from=busy");
    g_autoptr(Outcome) shown = shell(desk, "hairpin show busy");
    g_autoptr(Outcome) evaluated = rigged_run(desk, "eval busy@last", (Mishap){0});
    kill(child, SIGCONT);
    g_autoptr(Outcome) first = rigged_finish(desk, child);

    assert_refused(resumed, 1, "another process is training busy");
    assert_refused(trained, 2, "busy already holds a run");
    assert_refused(followed, 1, "not a finished stage");
    assert_contains(shown->out, "grpo, 2 of 4 steps saved");
    assert_status(evaluated, 0);
    assert_contains(evaluated->err, "weights after step 2");
    assert_status(first, 0);
    assert_same_runs(desk, "whole", "busy");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/resume/dagger-exports-no-mistakes", test_dagger_exports_no_mistakes);
    g_test_add_func("/resume/budget", test_budget);
    for (size_t i = 0; hp_method_name(i); i++) {
        g_autofree char *path = g_strconcat("/resume/equals-unbroken/", hp_method_name(i), NULL);
        g_test_add_data_func(path, hp_method_name(i), check_method);
    }
    g_test_add_func("/resume/killed-everywhere", test_killed_everywhere);
    g_test_add_func("/resume/interrupt-saves-finished-steps", test_interrupt_saves_finished_steps);
    g_test_add_func("/resume/seeds-differ", test_seeds_differ);
    g_test_add_func("/resume/keeps-what-the-engine-chose", test_resume_keeps_what_the_engine_chose);
    g_test_add_func("/resume/context-is-never-shortened", test_context_is_never_shortened);
    g_test_add_func("/resume/from-equals-one-run", test_from_equals_one_run);
    g_test_add_func("/resume/one-writer", test_one_writer);
    return g_test_run();
}
