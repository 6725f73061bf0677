/* Validation during a stage, and the best weights that it picks. */
#include "train/rigged.h"

#include <signal.h>

static const char RECIPE[] = "model: model\nenv: coins\nlora_rank: 2\neval_tasks: 0\nthreads: 1\n"
                             "temperature: 4\nvalidation_tasks: 10\neval_temperature: 4\n"
                             "stages: [{method: grpo, steps: 7, tasks: 2, lr: 0.01}]\n";

static json_t *run_json(const char *desk, const char *line)
{
    g_autoptr(Outcome) outcome = rigged_run(desk, line, (Mishap){0});
    assert_status(outcome, 0);
    return json_loads(outcome->out, 0, NULL);
}

/* The steps after which each stage was validated, as in "3 5 7; 2". */
static char *places_dup(const json_t *summary)
{
    GString *places = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(at(summary, "stages")); i++) {
        const json_t *all = at(json_array_get(at(summary, "stages"), i), "validations");
        g_string_append(places, i ? ";" : "");
        for (size_t j = 0; j < json_array_size(all); j++)
            g_string_append_printf(places, " %.0f", number_at(json_array_get(all, j), "step"));
    }
    return g_strstrip(g_string_free(places, FALSE));
}

#define LONG_SFT "stages.0.method=sft stages.0.episodes=40 stages.0.steps=40 "

static const struct Spacing {
    const char *path, *keys, *places;
} spacings[] = {
    {"/validation/spacing/by-steps", "stages.0.validations=3", "3 5 7"},
    {"/validation/spacing/once-a-step-at-most", "stages.0.steps=2 stages.0.validations=5", "1 2"},
    {"/validation/default/however-short", "stages.0.steps=1", "1"},
    {"/validation/default/every-stage-ends-with-one",
     LONG_SFT "stages.1.method=rft stages.1.steps=1", "20 40; 1"},
    {"/validation/default/can-be-declined", LONG_SFT "stages.0.validations=0", ""},
    {"/validation/default/can-be-declined-for-all",
     "validations=0 stages.1.method=rft stages.1.steps=1", ";"},
};

static void check_spacing(gconstpointer data)
{
    const struct Spacing *spacing = data;
    g_autofree char *desk = desk_new(RECIPE);
    g_autofree char *line = g_strconcat("train r.yaml --json ", spacing->keys, NULL);
    g_autoptr(json_t) summary = run_json(desk, line);
    g_autofree char *places = places_dup(summary);
    g_assert_cmpstr(places, ==, spacing->places);
    g_assert_cmpint(json_is_null(at(summary, "best")), ==, !strpbrk(places, "123456789"));
    g_assert_true(json_is_true(at(summary, "finished")));
}

#define BUDGET "train r.yaml --json stages.0.steps=999 stages.0.budget_tokens=3000 "

static void test_training_is_untouched(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    g_autoptr(json_t) plain = run_json(desk, BUDGET "validations=0 --out plain");
    g_autoptr(json_t) watched = run_json(desk, BUDGET "stages.0.validations=3 --out watched");
    g_assert_true(same_weights(desk, "plain/checkpoints/stage-0", "watched/checkpoints/stage-0"));
    g_assert_true(json_equal(at(plain, "stages.0.cost.forward_tokens"),
                             at(watched, "stages.0.cost.forward_tokens")));

    /* Each follows the step that passes a third of the budget. */
    const json_t *history = at(watched, "stages.0.history");
    double spent = 0;
    size_t n_passed = 0;
    for (size_t i = 0; i < json_array_size(history); i++) {
        spent += number_at(json_array_get(history, i), "forward_tokens");
        if (spent < 1000 * (double)(n_passed + 1))
            continue;
        const json_t *validation = json_array_get(at(watched, "stages.0.validations"), n_passed++);
        g_assert_cmpfloat(number_at(validation, "step"), ==, i + 1);
        g_assert_cmpfloat(number_at(validation, "forward_tokens"), ==, spent);
        g_assert_cmpstr(json_string_value(at(validation, "outcomes.0.task")), ==, "coin-10");
    }
    g_assert_cmpuint(n_passed, ==, 3);
}

static void test_stopped_in_a_validation(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.0.validations=3 --out whole");
    static const struct {
        const char *line;
        Mishap mishap;
    } stops[] = {
        {"train r.yaml stages.0.validations=3 --out broken", {"step 3/7  success", SIGINT, 0, 0}},
        {"resume broken", {"validation after step 5", SIGKILL, 0, 0}},
        {"resume broken", {"step 7/7  success", SIGINT, 0, 0}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(stops); i++) {
        g_autoptr(Outcome) outcome = rigged_run(desk, stops[i].line, stops[i].mishap);
        g_autoptr(json_t) summary = run_json(desk, "show broken --json");
        g_assert_cmpuint(json_array_size(at(summary, "stages.0.history")), ==, 3 + 2 * i);
        g_assert_cmpuint(json_array_size(at(summary, "stages.0.validations")), ==, i ? 2 : 0);
        g_assert_true(json_is_false(at(summary, "finished")));
    }
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
}

/* A last stage at a ruinous rate leaves the best behind it. */
static void test_best(void)
{
    g_autofree char *desk = desk_new(
        "model: model\nenv: coins\nlora_rank: 8\neval_tasks: 0\nthreads: 1\ncheckpoint_seconds: 0\n"
        "stages: [{method: sft, episodes: 80, steps: 20, lr: 0.02, hinted: 0},\n"
        "  {method: sft, episodes: 6, steps: 6, lr: 1, warmup: 1, epsilon: 0.01, grad_clip: 0,\n"
        "   weight_decay: 1, hinted: 0, validations: 6}]\n");
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --out run --json");
    const json_t *all = at(summary, "stages.1.validations"), *best = json_array_get(all, 0);
    for (size_t i = 0; i < json_array_size(all); i++)
        if (number_at(json_array_get(all, i), "success") >= number_at(best, "success"))
            best = json_array_get(all, i);
    g_assert_cmpfloat(number_at(best, "step"), <, 6);
    g_assert_true(json_equal(at(summary, "best.step"), at(best, "step")));

    g_autofree char *kept = shell_text(desk, "cd run/checkpoints && echo */*.safetensors");
    g_autofree char *expected =
        g_strdup_printf("stage-0/weights.safetensors stage-1-step-%.0f/weights.safetensors "
                        "stage-1/weights.safetensors start/weights.safetensors\n",
                        number_at(best, "step"));
    g_assert_cmpstr(kept, ==, expected);
    g_autoptr(json_t) again = run_json(desk, "eval run@best --split validation --tasks 32 --json");
    g_assert_true(json_equal(at(again, "outcomes"), at(best, "outcomes")));

    rigged_ok(desk, "train r.yaml from=run@best stages.0.episodes=1 stages.1.episodes=1 --out on");
    g_autofree char *folder =
        g_strdup_printf("run/checkpoints/stage-1-step-%.0f", number_at(best, "step"));
    g_assert_true(same_weights(desk, folder, "on/checkpoints/start"));
}

static void test_no_best_without_validation(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.0.steps=1 validations=0 --out run");
    g_autoptr(Outcome) outcome = shell(desk, "hairpin eval run@best");
    assert_refused(outcome, 1, "has not been validated");
}

/* Ranks share the tasks, and go back together from a damaged checkpoint. */
static void test_among_ranks(void)
{
    if (!has_mpi())
        return;
    g_autofree char *desk = desk_new(
        "model: model\nenv: household:easy\nmax_turns: 2\neval_tasks: 0\nvalidation_tasks: 3\n"
        "threads: 1\nlora_rank: 1\nstages: [{method: sft, episodes: 2, validations: 0},\n"
        "  {method: sft, episodes: 8, steps: 4, validations: 2}]\n");
    g_autofree char *train = job_dup(2, "train r.yaml --out run --json");
    g_autofree char *resume = job_dup(2, "resume run --json");
    g_autoptr(json_t) first = shell_json(desk, train);
    shell_ok(desk, "cp -r run whole && truncate -s -1 run/checkpoints/stage-1/weights.safetensors");
    g_autoptr(json_t) again = shell_json(desk, resume);
    g_autofree char *places = places_dup(again);
    g_assert_cmpstr(places, ==, "; 2 4");
    g_assert_cmpfloat(number_at(first, "stages.1.validations.0.tasks"), ==,
                      number_at(first, "stages.1.validations.0.decision.tasks"));
    g_assert_true(json_equal(at(first, "stages.1.validations.1.forward_tokens"),
                             at(first, "stages.1.cost.forward_tokens")));
    g_assert_true(json_equal(at(first, "stages.1.validations.1.outcomes"),
                             at(again, "stages.1.validations.1.outcomes")));
    g_assert_true(same_weights(desk, "whole/checkpoints/stage-1", "run/checkpoints/stage-1"));
}

/* Coins last two turns. dagger asks at each, in four attempts and in the teacher's own episode. */
static void test_teacher_calls_are_counted(void)
{
    g_autofree char *desk = desk_new(
        "model: model\nenv: coins\nlora_rank: 1\neval_tasks: 0\nthreads: 1\ntemperature: 4\n"
        "search: {critic: expert, rollouts: 1, proposals: 2}\n"
        "stages: [{method: sft, episodes: 5, steps: 2}, {method: dagger, steps: 2, tasks: 3},\n"
        "  {method: pivotopd, steps: 1, tasks: 2}, {method: agentq, selection: ucb, steps: 1, "
        "tasks: 3}]\n");
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --json");
    g_assert_cmpfloat(number_at(summary, "stages.0.cost.teacher_actions"), ==, 5 * 2);
    g_assert_cmpfloat(number_at(summary, "stages.1.cost.teacher_actions"), ==, 2 * 3 * (4 + 1) * 2);
    g_assert_cmpfloat(number_at(summary, "stages.1.cost.teacher_reviews"), ==, 0);
    g_assert_cmpfloat(number_at(summary, "stages.2.cost.teacher_reviews"), ==, 2);
    g_assert_cmpfloat(number_at(summary, "stages.3.cost.teacher_rankings"), ==, 3);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(spacings); i++)
        g_test_add_data_func(spacings[i].path, &spacings[i], check_spacing);
    g_test_add_func("/validation/training-is-untouched", test_training_is_untouched);
    g_test_add_func("/validation/stopped-in-one", test_stopped_in_a_validation);
    g_test_add_func("/validation/best", test_best);
    g_test_add_func("/validation/no-best-without-it", test_no_best_without_validation);
    g_test_add_func("/validation/among-ranks", test_among_ranks);
    g_test_add_func("/cost/teacher-calls-are-counted", test_teacher_calls_are_counted);
    return g_test_run();
}
