/* Real jobs under mpirun, against one process. */
#include "cli/program.h"
#include "model/safetensors.h"
#include "support/climb.h"
#include "support/support.h"

#include <math.h>

#define SETTINGS "model: model\nenv: household:easy\nthreads: 1\neval_tasks: 5\nmax_turns: 3\n"
#define STAGE(keys) "stages:\n  - {" keys "}\n"

static json_t *run_job(const char *desk, int n_ranks, const char *arguments)
{
    g_autofree char *line =
        n_ranks > 1 ? job_dup(n_ranks, arguments) : g_strconcat("hairpin ", arguments, NULL);
    return shell_json(desk, line);
}

/* How far two gradients may differ, as a share of their size. Ranks add the same terms in another
 * order, which in fp32 moves a sum by a few times 2^-24. But the avx512 set also rounds each
 * product's operand to bf16. One process rounds the gradient of a shared prompt once, after adding
 * up its tasks, where ranks round each their own part; either is off by up to 2^-9. A task that was
 * lost or counted twice would move the gradient by a tenth or more. */
static double rounding_of(const json_t *run)
{
    const char *kernels = hp_json_get_string(at(run, "settings"), "kernels");
    return g_str_equal(kernels, "avx512") || g_str_equal(kernels, "amx") ? 0x1p-8 : 1e-5;
}

static void assert_metrics_agree(const json_t *one, const json_t *several)
{
    json_t *expected = at(one, "stages.0.history.0.metrics"),
           *found = at(several, "stages.0.history.0.metrics");
    g_assert_cmpuint(json_object_size(found), ==, json_object_size(expected));
    for (void *key = json_object_iter(expected); key; key = json_object_iter_next(expected, key)) {
        double value = json_number_value(json_object_iter_value(key));
        g_test_message("%s", json_object_iter_key(key));
        g_assert_cmpfloat_with_epsilon(number_at(found, json_object_iter_key(key)), value,
                                       1e-6 + fmax(1e-4, rounding_of(one)) * fabs(value));
    }
}

/* |a - b| / |a| over the B matrices of two adapters. */
static double distance(const char *desk, const char *first, const char *second)
{
    double gap = 0, size = 0;
    g_autofree char *a_path = g_build_filename(desk, first, NULL),
                    *b_path = g_build_filename(desk, second, NULL);
    g_autoptr(HpTensors) a = hp_tensors_open(a_path, NULL);
    g_autoptr(HpTensors) b = hp_tensors_open(b_path, NULL);
    for (size_t i = 0; i < hp_tensors_count(a); i++) {
        const HpTensor *tensor = hp_tensors_get(a, i);
        if (!strstr(tensor->name, "lora_B"))
            continue;
        size_t n = tensor->rows * tensor->cols;
        g_autofree float *x = g_new(float, 2 * n);
        g_assert_true(
            hp_tensors_read(a, tensor->name, tensor->rows, tensor->cols, 0, tensor->rows, x, NULL));
        g_assert_true(hp_tensors_read(b, tensor->name, tensor->rows, tensor->cols, 0, tensor->rows,
                                      x + n, NULL));
        for (size_t j = 0; j < n; j++) {
            gap += pow(x[j] - x[n + j], 2);
            size += pow(x[j], 2);
        }
    }
    g_assert_cmpfloat(size, >, 0);
    return sqrt(gap / size);
}

/* A huge epsilon makes AdamW plain descent, and an adapter's B starts at 0, so the weights of B are
 * the gradient, scaled. */
#define DESCENT "steps: 1, epsilon: 1, lr: 1, grad_clip: 0"
static const struct Case {
    const char *name, *recipe;
    int n_ranks;
} cases[] = {
    {"sft-2", SETTINGS STAGE("method: sft, episodes: 5, " DESCENT), 2},
    {"sft-3-with-a-second-pass",
     SETTINGS STAGE(
         "method: sft, episodes: 2, epochs: 2, steps: 2, epsilon: 1, lr: 0.01, decay: 0"),
     3},
    {"pivotopd-2",
     SETTINGS STAGE("method: pivotopd, tasks: 5, group: 4, updates: 1, candidates: 2, "
                    "max_recoveries: 23, " DESCENT),
     2},
    {"pivotopd-4-with-an-idle-rank",
     SETTINGS STAGE("method: pivotopd, tasks: 3, updates: 2, " DESCENT), 4},
    {"agentq-2",
     SETTINGS "search: {critic: expert, rollouts: 4}\n" STAGE(
         "method: agentq, tasks: 3, updates: 1, " DESCENT),
     2},
    {"logs-3", SETTINGS STAGE("method: sft, data: d.jsonl, held_out: 0.3, " DESCENT), 3},
    {"preferences-2", SETTINGS STAGE("method: dpo, data: d.jsonl, updates: 2, " DESCENT), 2},
};

static void test_ranks_take_the_same_step(gconstpointer data)
{
    const struct Case *c = data;
    if (!has_mpi())
        return;
    g_autofree char *desk = desk_new(c->recipe);
    shell_ok(desk, "for i in $(seq 9); do echo '{\"prompt\": \"'$i'\", \"chosen\": \"go\", "
                   "\"rejected\": \"take\", \"messages\": "
                   "[{\"role\": \"user\", \"content\": \"go\"}, {\"role\": \"assistant\", "
                   "\"content\": \"'$i'\"}]}'; done >d.jsonl");
    g_autoptr(json_t) one = run_job(desk, 1, "train r.yaml --out a --json");
    g_autoptr(json_t) several = run_job(desk, c->n_ranks, "train r.yaml --out b --json");
    g_assert_true(json_equal(at(one, "before"), at(several, "before")));
    g_assert_cmpfloat(number_at(one, "stages.0.history.0.metrics.grad_norm"), >, 0);
    assert_metrics_agree(one, several);
    double gap = distance(desk, "a/checkpoints/stage-0/weights.safetensors",
                          "b/checkpoints/stage-0/weights.safetensors");
    g_test_message("the updates differ by %.2g", gap);
    g_assert_cmpfloat(gap, <, rounding_of(one));
    if (!strstr(c->recipe, "data:"))
        shell_ok(
            desk,
            "for r in a b; do hairpin show $r@0 --step 1 --episodes 999 >$r.txt || exit; done; "
            "grep -q Task a.txt && grep -A999999 ^Task a.txt >x && grep -A999999 ^Task b.txt | cmp "
            "- x");
}

/* Which wins are rehearsed and replayed must not depend on who holds them. The rate is so low that
 * rounding in the first steps changes no later draw. */
static void test_ranks_replay_the_same_wins(gconstpointer method)
{
    if (!has_mpi())
        return;
    g_autofree char *spec = hp_test_climb_spec("snapshots");
    g_autofree char *recipe = g_strdup_printf(
        "model: model\nenv: \"%s\"\nlora_rank: 1\nthreads: 1\neval_tasks: 0\nvalidations: 0\n"
        "temperature: 100\neval_temperature: 100\nstages: [{method: %s, steps: 3, tasks: 11, "
        "updates: 2, replay_wins: 1, epsilon: 1, lr: 1e-5, grad_clip: 0}]\n",
        spec, (const char *)method);
    g_autofree char *desk = desk_new(recipe);
    g_autoptr(json_t) one = run_job(desk, 1, "train r.yaml --out a --json");
    g_autoptr(json_t) several = run_job(desk, 3, "train r.yaml --out b --json");
    const json_t *last = at(one, "stages.0.history.2.metrics");
    g_assert_cmpfloat(number_at(last, "success"), >, 1.5 / 11);
    g_assert_cmpfloat(number_at(last, "solved"), >, number_at(last, "success"));
    g_assert_true(json_equal(at(last, "trained_tokens"),
                             at(several, "stages.0.history.2.metrics.trained_tokens")));
    g_assert_cmpfloat(distance(desk, "a/checkpoints/stage-0/weights.safetensors",
                               "b/checkpoints/stage-0/weights.safetensors"),
                      <, rounding_of(one));
}

/* A rank is killed once there is a checkpoint. */
static void test_kill_and_resume(void)
{
    if (!has_mpi())
        return;
    g_autofree char *desk = desk_new(SETTINGS "train: full\ncheckpoint_seconds: 0\n" STAGE(
        "method: sft, episodes: 40, steps: 20"));
    g_autoptr(json_t) whole = run_job(desk, 2, "train r.yaml --out whole --json");
    g_autofree char *job = job_dup(2, "train r.yaml --out cut");
    g_autofree char *line = g_strconcat(
        job,
        " & until ls cut/checkpoints/stage-0-step-? >/dev/null 2>&1; do sleep 0.01; done; "
        "pkill -9 -n -P $(pgrep -P $!); wait $!",
        NULL);
    g_autoptr(Outcome) killed = shell(desk, line);
    assert_status(killed, 137);
    assert_contains(killed->err, "signal 9");
    shell_ok(desk, "test ! -e cut/checkpoints/stage-0 && cp -r cut other");
    g_autoptr(json_t) same = run_job(desk, 2, "resume cut --json");
    g_assert_true(same_weights(desk, "whole/checkpoints/stage-0", "cut/checkpoints/stage-0"));
    g_autoptr(json_t) other = run_job(desk, 3, "resume other --json");
    double loss = number_at(whole, "stages.0.history.19.metrics.loss");
    g_assert_cmpfloat_with_epsilon(number_at(other, "stages.0.history.19.metrics.loss"), loss,
                                   2e-3 * loss);
}

static void test_evaluation_with_search(gconstpointer selection)
{
    if (!has_mpi())
        return;
    g_autofree char *desk = desk_new("");
    g_autofree char *arguments =
        g_strdup_printf("eval model --env household:easy --tasks 3 --search --selection %s "
                        "threads=1 max_turns=3 search.rollouts=3 search.critic=self --json",
                        (const char *)selection);
    g_autoptr(json_t) one = run_job(desk, 1, arguments);
    g_autoptr(json_t) several = run_job(desk, 2, arguments);
    static const char *const keys[] = {"outcomes", "tokens", "budget_tokens", "critic.rankings",
                                       "best_of_n.outcomes"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        g_assert_true(json_equal(at(one, keys[i]), at(several, keys[i])));
}

static const struct Refusal {
    const char *name, *second, *message;
} refusals[] = {
    {"recipes-differ", "seed=2",
     "ranks 0 and 1 have different recipes or models: seed is \"1\" and \"2\""},
    {"models-differ", "model=other", "model_identity is"},
    {"one-fails-alone", "env=alfworld:gone", "hairpin: rank 1: "},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    if (!has_mpi())
        return;
    g_autofree char *desk = desk_new(SETTINGS STAGE("method: sft"));
    g_autofree char *other = hp_test_source_path("tests/fixtures/qwen2");
    g_autofree char *first = job_dup(1, "train r.yaml --out a");
    g_autofree char *line =
        g_strdup_printf("ln -s '%s' other && %s : -n 1 '%s' train r.yaml --out a %s", other, first,
                        hp_test_program(), refusal->second);
    g_autoptr(Outcome) outcome = shell(desk, line);
    g_assert_true(outcome->status == 1 || outcome->status == 2);
    assert_contains(outcome->err, refusal->message);
    g_assert_false(hp_test_exists(desk, "a"));
}

int main(int argc, char **argv)
{
    hp_test_climb_if_asked(argc, argv);
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/ranks/same-step/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_ranks_take_the_same_step);
    }
    g_test_add_data_func("/ranks/same-wins/pivotq", "pivotq", test_ranks_replay_the_same_wins);
    g_test_add_data_func("/ranks/same-wins/agentq", "agentq", test_ranks_replay_the_same_wins);
    g_test_add_func("/ranks/kill-and-resume", test_kill_and_resume);
    g_test_add_data_func("/ranks/search/unsure", "unsure", test_evaluation_with_search);
    g_test_add_data_func("/ranks/search/ucb", "ucb", test_evaluation_with_search);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/ranks/refused/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
