/* sft with `epochs`, whose later passes train on stored demonstrations. */
#include "train/rigged.h"

#include <math.h>
#include <signal.h>

#define SETTINGS "model: model\nenv: household:easy\neval_tasks: 0\nvalidations: 0\nthreads: 1\n"

static json_t *train(const char *desk, const char *keys)
{
    g_autofree char *line = g_strconcat("hairpin train r.yaml --json ", keys, NULL);
    return shell_json(desk, line);
}

static double metric(const json_t *summary, size_t step, const char *name)
{
    return number_at(at(json_array_get(at(summary, "stages.0.history"), step), "metrics"), name);
}

static bool agree(const json_t *summary, size_t step, size_t other, const char *name)
{
    return fabs(metric(summary, step, name) / metric(summary, other, name) - 1) < 1e-5;
}

/* The rate is too low to move a weight, so a repeated step must find what the first one found,
 * although other code computes it. */
static void test_each_pass_repeats_each_step(gconstpointer keys)
{
    enum { N_OF_PASS = 4, N_PASSES = 3 };
    g_autofree char *desk = desk_new(
        SETTINGS "stages: [{method: sft, episodes: 11, epochs: 3, steps: 12, lr: 1e-30}]\n");
    g_autoptr(json_t) summary = train(desk, keys);
    g_assert_cmpuint(json_array_size(at(summary, "stages.0.history")), ==, N_OF_PASS * N_PASSES);
    for (size_t first = 0; first < N_OF_PASS; first++)
        for (size_t pass = 1; pass < N_PASSES; pass++) {
            size_t n_alike = 0;
            for (size_t step = pass * N_OF_PASS; step < (pass + 1) * N_OF_PASS; step++)
                n_alike += agree(summary, step, first, "loss") &&
                           agree(summary, step, first, "grad_norm") &&
                           agree(summary, step, first, "trained_tokens") &&
                           metric(summary, step, "repeated") == metric(summary, first, "kept");
            g_assert_cmpuint(n_alike, ==, 1);
        }
}

static void test_the_teacher_is_paid_once(void)
{
    g_autofree char *desk = desk_new(SETTINGS "stages: [{method: sft, episodes: 12}]\n");
    g_autoptr(json_t) once = train(desk, "--out once");
    g_autoptr(json_t) more = train(desk, "stages.0.epochs=2.5 --out more");
    g_assert_cmpuint(json_array_size(at(once, "stages.0.history")), ==, 3);
    g_assert_cmpuint(json_array_size(at(more, "stages.0.history")), ==, 8);
    g_assert_cmpfloat(number_at(once, "stages.0.cost.teacher_calls"), >, 0);
    g_assert_cmpfloat(number_at(more, "stages.0.cost.teacher_calls"), ==,
                      number_at(once, "stages.0.cost.teacher_calls"));
}

/* Else the stage would stop by itself, most likely inside its first pass. */
static void test_epochs_name_a_length(void)
{
    g_autofree char *desk = desk_new("model: model\nenv: household:easy\nmax_turns: 1\neval_tasks: "
                                     "0\nthreads: 1\nmax_minutes: 1e-6\n"
                                     "validation_tasks: 2\nstages: [{method: sft, epochs: 2}]\n");
    g_autoptr(json_t) summary = train(desk, "--out run");
    g_assert_cmpfloat(number_at(summary, "stages.0.steps"), ==, 2 * 200.0 / 4);
}

static void test_resumes_in_a_later_pass(void)
{
    g_autofree char *desk =
        desk_new(SETTINGS "stages: [{method: sft, episodes: 8, epochs: 20, lr: 0.01}]\n");
    rigged_ok(desk, "train r.yaml --out whole");
    g_autoptr(Outcome) stopped = rigged_run(desk, "train r.yaml --out broken",
                                            (Mishap){.cue = "step 5/40", .signal = SIGINT});
    assert_refused(stopped, 1, "interrupted");
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/repeated/plain", "stages.0.noise=0", test_each_pass_repeats_each_step);
    g_test_add_data_func("/repeated/with-noise", "stages.0.noise=0.3 stages.0.updates=2",
                         test_each_pass_repeats_each_step);
    g_test_add_data_func("/repeated/with-empty-thoughts", "chat_format=qwen3 thinking=true",
                         test_each_pass_repeats_each_step);
    g_test_add_func("/repeated/the-teacher-is-paid-once", test_the_teacher_is_paid_once);
    g_test_add_func("/repeated/epochs-name-a-length", test_epochs_name_a_length);
    g_test_add_func("/repeated/resumes", test_resumes_in_a_later_pass);
    return g_test_run();
}
