/* The program itself on household and a tiny checkpoint: what it prints, and how it exits. */
#include "cli/program.h"
#include "support/support.h"

#include <math.h>

static const char RECIPE[] = "model: model\nenv: household:easy\nmax_turns: 3\neval_tasks: 3\n"
                             "stages:\n"
                             "  - {method: sft, episodes: 2, steps: 2, lr: 0.01}\n"
                             "  - {method: pivotopd, steps: 1, tasks: 1, group: 2}\n";

#define CHAT "{\"messages\":[{\"role\":\"user\",\"content\":\"go to desk\"}]}"
#define SCORE_CHAT "echo '" CHAT "' | hairpin score "

static char *desk; /* holds the finished run "run", which no test changes */

static void test_train_prints_results(void)
{
    g_autoptr(Outcome) first = shell(desk, "hairpin train r.yaml threads=1");
    assert_status(first, 0);
    g_assert_true(g_regex_match_simple("before +success .*\\] of 3 tasks\n"
                                       "after sft +success .*, gain .*\\]\n"
                                       "after pivotopd +success .*, gain .*\\]\n\n"
                                       "Task easy-(.*\n)+> (.*\n)+The run is in runs/r-1\n$",
                                       first->out, 0, 0));
    g_assert_true(g_regex_match_simple(
        "sft step 1/2  success \\d+%  \\d+ tokens/s  \\d+ (s|min|h) left  loss [0-9.]+\n",
        first->err, 0, 0));
    g_assert_null(strpbrk(first->err, "\r\033"));

    g_autoptr(Outcome) second = shell(desk, "hairpin train r.yaml threads=2 stages.0.w_rec=2");
    assert_contains(second->out, "The run is in runs/r-2");
    assert_contains(second->err, "w_rec has no effect on sft");
    g_assert_true(
        same_weights(desk, "runs/r-1/checkpoints/stage-1", "runs/r-2/checkpoints/stage-1"));
    g_assert_false(
        same_weights(desk, "runs/r-1/checkpoints/stage-0", "runs/r-1/checkpoints/stage-1"));
}

/* Standard output is a pipe that is already full, so the run can't end before the kill comes. */
static void test_kill_from_outside(void)
{
    g_autofree char *own = desk_new(RECIPE);
    shell_ok(own, "mkfifo progress results; exec 4<>results\n"
                  "dd if=/dev/zero of=results oflag=nonblock\n"
                  "hairpin train r.yaml checkpoint_seconds=0 --json --out run 2>progress >&4 &\n"
                  "exec 3<progress; grep -qm1 'sft step 2/2' <&3\n"
                  "kill -9 $!; wait $!; test $? = 137");
    shell_ok(own, "cd / && hairpin resume \"$OLDPWD/run\"");
    g_autofree char *whole = g_build_filename(desk, "run/checkpoints/stage-1", NULL);
    g_autofree char *broken = g_build_filename(own, "run/checkpoints/stage-1", NULL);
    g_assert_true(same_weights("/", whole, broken));
}

static void test_eval_repeats_the_run(void)
{
    g_autoptr(json_t) run = shell_json(desk, "hairpin show run --json");
    g_autoptr(json_t) last = shell_json(desk, "hairpin eval run --json");
    g_autoptr(json_t) model =
        shell_json(desk, "hairpin eval model --env household:easy --tasks=3 max_turns=3 --json");
    g_assert_true(json_equal(at(last, "outcomes"), at(run, "stages.1.evaluation.outcomes")));
    g_assert_true(json_equal(at(model, "outcomes"), at(run, "before.outcomes")));
    g_assert_cmpfloat(number_at(last, "tasks"), ==, 3);
    g_assert_cmpfloat(number_at(last, "interval.1"), >, number_at(last, "success"));
    g_assert_cmpstr(hp_json_get_string(last, "decoding"), ==, "constrained");

    g_autoptr(json_t) other = shell_json(desk, "hairpin eval run@0 --split validation --tasks 1 "
                                               "constrain=false max_reply_tokens=2 --json");
    g_assert_cmpstr(hp_json_get_string(other, "split"), ==, "validation");
    g_assert_cmpstr(hp_json_get_string(other, "decoding"), ==, "free");
}

static void test_eval_with_search(void)
{
    g_autoptr(json_t) result = shell_json(
        desk, "hairpin eval run --search --tasks 1 search.rollouts=2 search.critic=expert --json");
    g_assert_cmpstr(json_string_value(at(result, "critic.name")), ==, "expert");
    g_assert_cmpfloat(number_at(result, "best_of_n.tasks"), ==, 1);

    g_autofree char *text = shell_text(desk, "hairpin eval run --search --tasks 2 max_context=8");
    g_assert_true(
        g_regex_match_simple("reward +truncated (.*\n)+search .* 0\\.000 +2 ", text, 0, 0));
    assert_contains(text, "but the context holds 8");
}

static void test_no_evaluation(void)
{
    g_autoptr(json_t) run =
        shell_json(desk, "hairpin train r.yaml eval_tasks=0 --json --out blind");
    g_assert_true(json_is_true(at(run, "finished")));
    g_assert_true(json_is_null(at(run, "before")));
    g_assert_true(json_is_null(at(run, "stages.1.gain")));
    g_assert_true(same_weights(desk, "run/checkpoints/stage-1", "blind/checkpoints/stage-1"));
}

static void test_truncation_is_counted(void)
{
    g_autoptr(json_t) run =
        shell_json(desk, "hairpin train r.yaml max_turns=8 max_context=200 --json --out tight");
    g_assert_true(json_is_true(at(run, "finished")));
    g_assert_cmpfloat(number_at(run, "before.tasks"), ==, 3);
    g_assert_cmpfloat(number_at(run, "before.truncated"), ==, 3);
    g_assert_cmpfloat(number_at(run, "before.turns"), >, 0);
    g_assert_cmpfloat(number_at(run, "stages.1.history.0.metrics.truncated"), ==, 2);
    g_autofree char *text = shell_text(desk, "hairpin show tight");
    assert_contains(text, "of 3 tasks, 3 truncated");
}

static void test_show_episodes(void)
{
    g_autoptr(json_t) shown = shell_json(desk, "hairpin show run@0 --step 2 --json");
    g_assert_cmpstr(json_string_value(at(shown, "episodes.0.kind")), ==, "demonstration");
    g_autofree char *line = g_strdup_printf("hairpin show run@start --episodes 9 --task %s --json",
                                            json_string_value(at(shown, "before.outcomes.2.task")));
    g_autoptr(json_t) one = shell_json(desk, line);
    g_assert_cmpuint(json_array_size(at(one, "episodes")), ==, 1);
    g_assert_true(json_equal(at(one, "episodes.0.task"), at(shown, "before.outcomes.2.task")));
}

static void test_show_cost(void)
{
    g_autoptr(json_t) run = shell_json(desk, "hairpin show run --json");
    const json_t *cost = at(run, "stages.1.cost");
    double parts = 0;
    const char *phase = NULL;
    const json_t *seconds = NULL;
    json_object_foreach((json_t *)at(cost, "phases"), phase, seconds) parts +=
        json_number_value(seconds);
    g_assert_cmpfloat_with_epsilon(parts, number_at(cost, "seconds"), 1e-9);
    g_assert_cmpfloat(number_at(cost, "phases.generate"), >, 0);
    g_assert_cmpfloat(number_at(cost, "forward_tokens"), <, number_at(cost, "requested_tokens"));
    /* The first stage learns from demonstrations, which take no sampling. */
    g_assert_cmpfloat(number_at(run, "stages.0.cost.phases.generate"), ==, 0);
    g_assert_cmpfloat(number_at(run, "stages.0.cost.phases.backward"), >, 0);
    g_autofree char *text = shell_text(desk, "hairpin show run");
    assert_contains(text, " s: generate 0%, score 0%, backward ");
}

static double largest_gap(const json_t *a, const json_t *b)
{
    double largest = 0;
    g_assert_true(json_equal(at(a, "tokens"), at(b, "tokens")));
    for (size_t i = 0; i < json_array_size(at(a, "logprobs")); i++)
        largest = fmax(largest, fabs(json_real_value(json_array_get(at(a, "logprobs"), i)) -
                                     json_real_value(json_array_get(at(b, "logprobs"), i))));
    return largest;
}

static void test_score_follows_the_stage(void)
{
    g_autoptr(json_t) base = shell_json(desk, SCORE_CHAT "model");
    g_autoptr(json_t) start = shell_json(desk, SCORE_CHAT "run@start");
    g_autoptr(json_t) first = shell_json(desk, SCORE_CHAT "run@0");
    g_autoptr(json_t) second = shell_json(desk, SCORE_CHAT "run@1 --json");
    g_autoptr(json_t) last = shell_json(desk, SCORE_CHAT "run");
    g_assert_cmpuint(json_array_size(at(base, "logprobs")), ==,
                     json_array_size(at(base, "tokens")) - 1);
    g_assert_true(json_equal(base, start));
    g_assert_true(json_equal(second, last));
    g_assert_cmpfloat(largest_gap(start, first), >, 0);
    g_assert_cmpfloat(largest_gap(first, second), >, 0);
}

static void test_score_reads_saved_files(void)
{
    hp_test_write(desk, "chats.jsonl", "\xef\xbb\xbf" CHAT "\r\n \r\n\n" CHAT);
    g_autofree char *once = shell_text(desk, SCORE_CHAT "model");
    g_autofree char *expected = g_strconcat(once, once, NULL);
    g_autofree char *twice = shell_text(desk, "hairpin score model < chats.jsonl");
    g_assert_cmpstr(twice, ==, expected);
}

static void test_export_reports_the_merge_gap(void)
{
    g_autoptr(json_t) result =
        shell_json(desk, "hairpin export run --format hf --out merged --json");
    g_autoptr(json_t) base = shell_json(desk, SCORE_CHAT "model");
    g_autoptr(json_t) trained = shell_json(desk, SCORE_CHAT "run");
    g_autoptr(json_t) merged = shell_json(desk, SCORE_CHAT "merged");
    double learnt = largest_gap(base, trained);
    g_assert_cmpfloat(largest_gap(merged, trained), <, learnt / 10);
    g_assert_cmpfloat(number_at(result, "mean_logprob_gap"), >, 0);
    g_assert_cmpfloat(number_at(result, "max_logprob_gap"), >,
                      number_at(result, "mean_logprob_gap"));
    g_assert_cmpfloat(number_at(result, "max_logprob_gap"), <, learnt / 10);

    shell_ok(desk, "hairpin export run@0 --format peft --out adapter && "
                   "test -s adapter/adapter_model.safetensors");
    g_autoptr(json_t) data =
        shell_json(desk, "hairpin export run --format sft --out sft.jsonl --json");
    g_assert_cmpfloat(number_at(data, "lines"), ==, 2);
}

/* The shell waits for each answer before it asks again, as a trainer would. */
static void test_play_protocol(void)
{
    g_autofree char *text = shell_text(
        desk, "mkfifo asks answers; hairpin play household:easy --json <asks >answers &\n"
              "exec 3>asks 4<answers\n"
              "ask() { echo \"$1\" >&3; read -r answer <&4; }\n"
              "ask 'nonsense'; printf '%s\\n' \"$answer\"\n"
              "ask '{\"op\":\"reset\",\"task\":\"easy-0000\"}'\n"
              "for turn in 1 2 3 4 5 6; do case $answer in *'\"done\":true'*) break; esac\n"
              "  action=${answer##*'\"expert\":[\"'}\n"
              "  ask '{\"op\":\"step\",\"action\":\"'\"${action%%\\\"*}\"'\"}'\n"
              "done; printf '%s\\n' \"$answer\"; exec 3>&-; wait $!");
    g_assert_true(g_str_has_prefix(text, "{\"error\":"));
    assert_contains(text, "\"done\":true,\"success\":true");
}

static void test_play_by_hand(void)
{
    g_autofree char *text = shell_text(
        desk, "printf '?\\r\\n!\\nfly\\n' | hairpin play household:easy --task easy-0000");
    assert_contains(text, "Task easy-0000");
    assert_contains(text, ">   go to ");
    assert_contains(text, "> Nothing happens.");
}

static void test_help(void)
{
    g_autofree char *all = shell_text(desk, "hairpin --help");
    assert_contains(all, "resume RUN");
    g_autofree char *resume = shell_text(desk, "hairpin resume --help");
    assert_contains(resume, "threads=0");
    g_assert_null(strstr(resume, "seed="));
    g_autoptr(Outcome) bare = shell(desk, "hairpin");
    assert_status(bare, 2);
}

static const struct Refusal {
    const char *name, *line;
    int status;
    const char *message;
} refusals[] = {
    {"command", "hairpin trian", 2, "did you mean train?"},
    {"flag", "hairpin train r.yaml --ot x", 2, "did you mean --out?"},
    {"flag-without-value", "hairpin train r.yaml --out", 2, "--out needs a value"},
    {"flag-twice", "hairpin eval run --tasks 1 --tasks 2", 2, "--tasks is given twice"},
    {"no-operand", "hairpin train", 2, "train needs RECIPE"},
    {"two-operands", "hairpin train r.yaml run", 2, "\"run\" is one too many"},
    {"no-recipe", "hairpin train none.yaml", 2, "none.yaml: No such file"},
    {"key", "hairpin train r.yaml sed=2", 2, "did you mean seed?"},
    {"escape-in-a-key", "hairpin train r.yaml \"$(printf 'x\\033[2J')=2\"", 2, "x\\x1b[2J"},
    {"environment", "hairpin train r.yaml env=house", 2, "unknown environment"},
    {"split", "hairpin train r.yaml eval_split=tset", 2, "tset"},
    {"model", "hairpin train r.yaml model=./none", 1, "./none"},
    {"kernels", "hairpin train r.yaml kernels=fast", 1, "fast"},
    {"memory", "hairpin train r.yaml memory_mb=1 chunk_tokens=4096", 1, "budget"},
    {"context", "hairpin train r.yaml max_context=8 --out cramped", 1, "context"},
    {"out-is-a-run", "hairpin train r.yaml --out run", 2, "already holds a run"},
    {"out-is-in-use", "hairpin train r.yaml --out .", 2, "not an empty folder"},
    {"out-under-a-file", "hairpin train r.yaml --out r.yaml/x", 1, "cannot create r.yaml/x"},
    {"resume-no-run", "hairpin resume model", 2, "model is not a run"},
    {"resume-another-seed", "hairpin resume run seed=2", 2, "can't set seed"},
    {"eval-no-env", "hairpin eval model", 2, "needs --env"},
    {"eval-no-tasks", "hairpin eval run --tasks 0", 2, "--tasks must be"},
    {"eval-no-stage", "hairpin eval run@2", 2, "from 0 to 1"},
    {"show-no-episode", "hairpin show run --step 9", 1, "no such episode"},
    {"export-format", "hairpin export run --format onnx --out x", 2, "hf|peft"},
    {"export-dtype", "hairpin export run --format peft --dtype fp32 --out x", 2, "gguf alone"},
    {"export-hf-dtype", "hairpin export run --format hf --dtype q8_0 --out x", 2, "bf16 or fp32"},
    {"export-gguf-dtype", "hairpin export run --format gguf --dtype q4_0 --out x", 2, "or q8_0"},
    {"export-model", "hairpin export model --format hf --out x", 2, "not the folder of a run"},
    {"export-untrained",
     "hairpin train r.yaml validations=0 --out unchecked >/dev/null 2>&1 && hairpin export "
     "unchecked@start --format hf --out x",
     1, "no trained weights"},
    {"export-data-of-a-stage", "hairpin export run@0 --format sft --out x", 2, "whole run"},
    {"bench-key-without-a-model", "hairpin bench kernels=fast", 1, "kernels named \"fast\""},
    {"score-not-json", "printf '\\n{]' | hairpin score model", 1, "line 2: column 2"},
    {"score-no-messages", "echo '{}' | hairpin score model", 1, "a list \"messages\""},
    {"score-no-content", "echo '{\"messages\":[{\"role\":\"user\"}]}' | hairpin score model", 1,
     "message 1 has no \"content\""},
    {"score-too-long",
     "echo '{\"messages\":[{\"role\":\"user\",\"content\":\"'$(seq 3000)'\"}]}' | hairpin score "
     "model",
     1, "don't fit the context of 8192"},
    {"score-utf-16", "printf '\\377\\376{\\0' | hairpin score model", 1, "UTF-16"},
    {"endless-line", "hairpin score model < /dev/zero", 1, "at most 8388608 bytes"},
    {"full-output", "hairpin show run > /dev/full", 1, "No space left on device"},
};

static void check_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    g_autoptr(Outcome) outcome = shell(desk, refusal->line);
    assert_refused(outcome, refusal->status, refusal->message);
    g_assert_false(hp_test_exists(desk, "runs/r-3"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    desk = desk_new(RECIPE);
    shell_ok(desk, "hairpin train r.yaml --out run");
    g_test_add_func("/train/prints-results", test_train_prints_results);
    g_test_add_func("/train/kill-from-outside", test_kill_from_outside);
    g_test_add_func("/train/no-evaluation", test_no_evaluation);
    g_test_add_func("/train/truncation-is-counted", test_truncation_is_counted);
    g_test_add_func("/eval/repeats-the-run", test_eval_repeats_the_run);
    g_test_add_func("/eval/with-search", test_eval_with_search);
    g_test_add_func("/show/episodes", test_show_episodes);
    g_test_add_func("/show/cost", test_show_cost);
    g_test_add_func("/score/follows-the-stage", test_score_follows_the_stage);
    g_test_add_func("/score/reads-saved-files", test_score_reads_saved_files);
    g_test_add_func("/export/reports-the-merge-gap", test_export_reports_the_merge_gap);
    g_test_add_func("/play/protocol", test_play_protocol);
    g_test_add_func("/play/by-hand", test_play_by_hand);
    g_test_add_func("/help", test_help);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/refused/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], check_refusal);
    }
    return g_test_run();
}
