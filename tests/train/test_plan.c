/* What a run does when its recipe leaves things out: its stages, their lengths, and the weights
 * that it hands back. The game is coins, which the expert always wins and a tiny model can learn.
 */
#include "train/rigged.h"

#include <signal.h>

#define KEYS "model=model env=coins lora_rank=8 threads=1 eval_tasks=10 validation_tasks=10 "
#define LEARNT "model: model\nenv: coins\nlora_rank: 8\neval_tasks: 10\nthreads: 1\n"
#define GOOD "{method: sft, episodes: 80, steps: 20, lr: 0.02}"
/* Weight decay alone, which wipes out the adapter. */
#define RUINOUS                                                                                    \
    "{method: sft, episodes: 2, steps: 2, lr: 1, epsilon: 1, grad_clip: 1e-6, weight_decay: 1, "   \
    "warmup: 0}"

static json_t *run_json(const char *desk, const char *line, char **progress)
{
    g_autoptr(Outcome) outcome = rigged_run(desk, line, (Mishap){0});
    assert_status(outcome, 0);
    if (progress)
        *progress = g_strdup(outcome->err);
    return json_loads(outcome->out, 0, NULL);
}

static char *methods_dup(const json_t *summary)
{
    GString *methods = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(at(summary, "stages")); i++)
        g_string_append_printf(
            methods, "%s%s", i ? " " : "",
            json_string_value(at(json_array_get(at(summary, "stages"), i), "method")));
    return g_string_free(methods, FALSE);
}

/* ---- The plan ---- */

static const struct Plan {
    const char *path, *keys, *methods;
} plans[] = {
    {"/plan/with-the-expert", "seed=1", "pivotq"},
    {"/plan/with-no-teacher", "teacher=none", "agentq"},
    {"/plan/with-a-model-as-teacher", "teacher=model", "pivotq"},
    {"/plan/a-weak-model-is-shown-first", "max_turns=1", "sft pivotq"},
    {"/plan/a-weak-model-cannot-show-itself", "max_turns=1 teacher=self", "pivotq"},
    {"/plan/from-logs", "logs=d.jsonl teacher=none", "sft agentq"},
};

#define LOG_LINE                                                                                   \
    "{\"messages\": [{\"role\": \"user\", \"content\": \"open\"}, {\"role\": \"assistant\", "      \
    "\"content\": \"open\"}]}\n"

static void check_plan(gconstpointer data)
{
    const struct Plan *plan = data;
    g_autofree char *desk = desk_new(""), *progress = NULL;
    hp_test_write(desk, "d.jsonl", LOG_LINE);
    g_autofree char *line = g_strconcat("train --json " KEYS "max_minutes=1e-6 ", plan->keys, NULL);
    g_autoptr(json_t) summary = run_json(desk, line, &progress);
    g_autofree char *methods = methods_dup(summary);
    g_assert_cmpstr(methods, ==, plan->methods);
    assert_contains(progress, "The plan:\n  stage 0, ");
    g_assert_null(strstr(progress, "(null)")); /* each planned method has a purpose */
    assert_contains(progress, "teacher calls at most. max_minutes and max_teacher_calls");
    g_assert_cmpuint(json_array_size(at(summary, "stages.0.history")), ==, 1);
    g_assert_true(hp_test_exists(desk, "runs/run-1/recipe.yaml"));
}

/* The pilot leaves no trace in training. */
static void test_stored_plan_is_a_recipe(void)
{
    g_autofree char *desk = desk_new(""), *progress = NULL;
    rigged_ok(desk, "train " KEYS "max_teacher_calls=12 --out planned");
    g_autoptr(json_t) again =
        run_json(desk, "train planned/recipe.yaml --json --out again", &progress);
    g_assert_null(strstr(progress, "The plan"));
    assert_same_runs(desk, "planned", "again");
    g_assert_cmpfloat(number_at(again, "stages.0.cost.teacher_calls"), ==, 12);
}

static void test_pivotopd_keeps_to_the_constraint(void)
{
    g_autofree char *desk =
        desk_new(LEARNT "validations: 0\nstages: [{method: pivotopd, steps: 1}]\n");
    rigged_ok(desk, "train r.yaml --out run");
    g_autoptr(GBytes) recipe = hp_test_read(desk, "run/recipe.yaml");
    assert_contains(g_bytes_get_data(recipe, NULL), "w_allowed: 1\n");
}

/* ---- Lengths ---- */

static void test_calls_are_shared_and_kept_to(void)
{
    g_autofree char *desk =
        desk_new(LEARNT "max_teacher_calls: 25\nvalidations: 0\ntemperature: 4\n"
                        "stages: [{method: sft}, {method: grpo, steps: 1}, "
                        "{method: dagger}]\n");
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --json", NULL);
    g_assert_cmpfloat(number_at(summary, "stages.0.cost.teacher_calls"), ==, 13);
    g_assert_cmpfloat(number_at(summary, "stages.2.cost.teacher_calls"), ==, 12);
}

static void test_stops_when_learnt(void)
{
    g_autofree char *desk = desk_new(LEARNT "stages: [{method: sft, lr: 0.02}]\n"),
                    *progress = NULL;
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --json --out whole", &progress);
    g_assert_cmpfloat(number_at(summary, "stages.0.steps"), ==, 320);
    g_assert_cmpfloat(number_at(summary, "weights.evaluation.success"), ==, 1);
    const json_t *history = at(summary, "stages.0.history");
    size_t n_steps = json_array_size(history);
    g_assert_cmpuint(n_steps, <=, 70);
    g_assert_cmpuint(n_steps % 20, ==, 10); /* a validation, and then the ending */
    g_assert_cmpfloat_with_epsilon(number_at(json_array_get(history, n_steps - 1), "metrics.lr"),
                                   0.1 * 0.02, 1e-9);

    /* Progress counts towards the cap until the stage knows its end, and then towards that. */
    g_autofree char *both = g_strdup_printf("step %zu/320 .* at most \\d+ (s|min|h) left(?s:.*)"
                                            "step %zu/%zu .*tokens/s  \\d+ (s|min|h) left",
                                            n_steps - 10, n_steps - 9, n_steps);
    g_assert_true(g_regex_match_simple(both, progress, 0, 0));

    g_autofree char *cue = g_strdup_printf("step %zu/%zu", n_steps - 4, n_steps);
    g_autoptr(Outcome) stopped =
        rigged_run(desk, "train r.yaml --out broken", (Mishap){.cue = cue, .signal = SIGINT});
    assert_refused(stopped, 1, "interrupted");
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
}

/* 13 steps are the first to hold 100 tasks. No validation has come by then. */
static void test_stops_when_training_wins_all(void)
{
    g_autofree char *desk =
        desk_new(LEARNT "temperature: 0.1\nstages: [" GOOD ", {method: grpo, group: 2}]\n");
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --json", NULL);
    g_assert_cmpuint(json_array_size(at(summary, "stages.1.history")), ==, 13 + 10);
    g_assert_cmpfloat(number_at(summary, "weights.evaluation.success"), ==, 1);
}

/* ---- Acceptance ---- */

static void test_a_worse_stage_is_not_handed_back(void)
{
    g_autofree char *desk = desk_new(LEARNT "stages: [" GOOD ", " RUINOUS "]\n"), *progress = NULL;
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --json --out run", NULL);
    g_assert_cmpfloat(number_at(summary, "stages.1.evaluation.success"), <, 1);
    g_assert_cmpfloat(number_at(summary, "weights.stage"), ==, 0);
    assert_contains(json_string_value(at(summary, "verdict.0")), "which validation preferred to");
    assert_contains(json_string_value(at(summary, "verdict.2")), "already won nearly every task");

    g_autoptr(json_t) bare = run_json(desk, "eval run --json", &progress);
    g_assert_cmpfloat(number_at(bare, "success"), ==, 1);
    assert_contains(progress, "after step 20 of stage 0 (sft), which validation preferred");
    assert_contains(progress, "run@last names its last weights");
    g_autoptr(json_t) last = run_json(desk, "eval run@last --json", NULL);
    g_assert_true(json_equal(at(last, "outcomes"), at(summary, "stages.1.evaluation.outcomes")));

    shell_ok(desk, "hairpin export run --format peft --out bare && "
                   "hairpin export run@0 --format peft --out first && "
                   "cmp bare/adapter_model.safetensors first/adapter_model.safetensors && "
                   "grep -q 'which validation preferred' bare/README.md");
    g_autoptr(json_t) unchecked = run_json(desk, "train r.yaml --json validations=0", NULL);
    g_assert_cmpfloat(number_at(unchecked, "weights.stage"), ==, 1);
}

static void test_the_start_is_handed_back(void)
{
    g_autofree char *desk = desk_new(LEARNT "stages: [" GOOD "]\n");
    hp_test_write(desk, "on.yaml", LEARNT "from: good\nstages: [" RUINOUS "]\n");
    rigged_ok(desk, "train r.yaml --out good");
    g_autoptr(json_t) summary = run_json(desk, "train on.yaml --json --out on", NULL);
    g_assert_cmpfloat(number_at(summary, "weights.stage"), ==, -1);
    assert_contains(json_string_value(at(summary, "verdict.0")), "the starting weights, which");
    rigged_ok(desk, "train on.yaml from=on validations=0 --out next");
    g_assert_true(same_weights(desk, "good/checkpoints/stage-0", "next/checkpoints/start"));

    /* The next validation would need them, so the run goes back for them. */
    shell_ok(desk, "cp -r on whole && truncate -s -1 on/checkpoints/start/weights.safetensors");
    rigged_ok(desk, "resume on");
    assert_same_runs(desk, "whole", "on");
}

/* Weights inside a stage get an evaluation of their own, whose episodes can be read. */
static void test_weights_inside_a_stage(void)
{
    g_autofree char *desk =
        desk_new(LEARNT "stages: [" GOOD
                        ", {method: sft, episodes: 6, steps: 6, lr: 1, warmup: 1, epsilon: 1,\n"
                        "  grad_clip: 1e-6, weight_decay: 1, validations: 6}]\n");
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --json --out run", NULL);
    g_assert_cmpfloat(number_at(summary, "weights.stage"), ==, 1);
    g_assert_cmpfloat(number_at(summary, "weights.step"), <, 6);
    g_autoptr(json_t) played = run_json(desk, "eval run --json", NULL);
    g_assert_true(json_equal(at(played, "outcomes"), at(summary, "weights.evaluation.outcomes")));
    g_autoptr(json_t) shown = run_json(desk, "show run --episodes 99 --json", NULL);
    g_assert_cmpuint(json_array_size(at(shown, "episodes")), ==, 10);
    shell_ok(desk, "hairpin report run && hairpin compare run run@last");
}

/* With no environment, the lines that are held out decide. */
static void test_logs_go_by_held_out_loss(void)
{
    g_autofree char *desk =
        desk_new("model: model\nthreads: 1\nstages:\n"
                 "  - {method: sft, data: d.jsonl, held_out: 0.25, lr: 0.02}\n"
                 "  - {method: sft, data: d.jsonl, held_out: 0.25, steps: 2, lr: 1, epsilon: 1,\n"
                 "     grad_clip: 1e-6, weight_decay: 1, warmup: 0}\n");
    shell_ok(desk, "for i in $(seq 32); do printf '%s' '" LOG_LINE
                   "' | sed \"s/open/go to desk $i/\"; done >d.jsonl");
    g_autoptr(json_t) summary = shell_json(desk, "hairpin train r.yaml --json");
    const json_t *decision = at(summary, "stages.1.validations.0.decision");
    g_assert_cmpfloat(number_at(decision, "loss"), >, number_at(decision, "rival_loss"));
    g_assert_true(json_is_false(at(decision, "accepted")));
    g_assert_cmpfloat(number_at(summary, "weights.stage"), ==, 0);
    assert_contains(json_string_value(at(summary, "verdict.0")), "a held-out loss of");
}

/* So near a temperature of 0, the untrained model makes the same mistakes at every attempt. */
static void test_says_when_nothing_is_explored(void)
{
    g_autofree char *desk =
        desk_new(LEARNT "temperature: 0.01\nstages: [{method: grpo, steps: 4}]\n");
    g_autoptr(json_t) summary = run_json(desk, "train r.yaml --json", NULL);
    assert_contains(json_string_value(at(summary, "verdict.2")), "a larger stages.0.group");
}

/* ---- Teachers ---- */

static void test_a_model_can_start_an_agent(void)
{
    g_autofree char *desk = desk_new(LEARNT "stages: [" GOOD "]\n");
    rigged_ok(desk, "train r.yaml --out teacher");
    g_autoptr(json_t) taught = run_json(desk, "train r.yaml teacher=teacher seed=2 --json", NULL);
    g_assert_cmpfloat(number_at(taught, "weights.evaluation.success"), ==, 1);
    g_assert_cmpfloat(number_at(taught, "stages.0.cost.teacher_actions"), ==, 80 * 2);

    /* Only the demonstrations that won are trained on. */
    g_autoptr(json_t) erring = run_json(
        desk, "train r.yaml teacher=teacher teacher_errors=0.4 stages.0.steps=1 --json", NULL);
    const json_t *metrics = at(erring, "stages.0.history.0.metrics");
    g_assert_cmpfloat_with_epsilon(number_at(metrics, "success"), 0.6, 0.2);
    g_assert_cmpfloat_with_epsilon(number_at(metrics, "kept"), 80 * number_at(metrics, "success"),
                                   1e-9);

    g_autoptr(Outcome) alone = rigged_run(desk, "train r.yaml teacher=none", (Mishap){0});
    assert_refused(alone, 1, "set teacher=URL#MODEL");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(plans); i++)
        g_test_add_data_func(plans[i].path, &plans[i], check_plan);
    g_test_add_func("/plan/is-stored-as-a-recipe", test_stored_plan_is_a_recipe);
    g_test_add_func("/length/calls-are-shared-and-kept-to", test_calls_are_shared_and_kept_to);
    g_test_add_func("/length/stops-when-learnt", test_stops_when_learnt);
    g_test_add_func("/length/stops-when-training-wins-all", test_stops_when_training_wins_all);
    g_test_add_func("/acceptance/a-worse-stage", test_a_worse_stage_is_not_handed_back);
    g_test_add_func("/acceptance/the-start", test_the_start_is_handed_back);
    g_test_add_func("/acceptance/inside-a-stage", test_weights_inside_a_stage);
    g_test_add_func("/acceptance/logs", test_logs_go_by_held_out_loss);
    g_test_add_func("/verdict/nothing-is-explored", test_says_when_nothing_is_explored);
    g_test_add_func("/teacher/a-model-can-start-an-agent", test_a_model_can_start_an_agent);
    g_test_add_func("/defaults/pivotopd-keeps-to-the-constraint",
                    test_pivotopd_keeps_to_the_constraint);
    return g_test_run();
}
