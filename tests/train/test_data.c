/* sft and dpo on a user's files. Lines here have ' for ". */
#include "cli/program.h"
#include "support/templates.h"

#include <math.h>

#define RECIPE(stage) "model: model\nthreads: 1\nstages:\n  - {" stage "}\n"
#define SFT "method: sft, data: d.jsonl, hinted: 0, tasks: 4, held_out: 0.25"
#define USER "{'role': 'user', 'content': 'go to desk %d'}"
#define CALL                                                                                       \
    "{'role': 'assistant', 'content': '', 'tool_calls': [{'function': {'name': 'f', 'arguments': " \
    "{'a': 1}}}]}"
#define RESULT "{'role': 'tool', 'content': 'mug'}"
#define SAY(text) "{'role': 'assistant', 'content': '" text "'}"
#define LOG                                                                                        \
    "{'messages': [" USER ", " CALL ", " RESULT ", " SAY("take") "], 'tools': [{'name': 'f'}]}\n"

#define SCORED(task, reward, reply)                                                                \
    "{'task_id': '" task "', 'reward': " #reward ", 'messages': [" USER ", " SAY(reply) "]}\n"

/* n lines, each with its number in place of every %d. */
static char *desk_with(const char *recipe, const char *line, int n)
{
    char *desk = desk_new(recipe);
    g_autoptr(GString) data = g_string_new(NULL);
    for (int i = 0; i < n; i++) {
        g_autofree char *number = g_strdup_printf("%d", i);
        g_string_replace(g_string_append(data, line), "%d", number, 0);
    }
    hp_test_write(desk, "d.jsonl", g_strdelimit(data->str, "'", '"'));
    return desk;
}

static void test_sft_lowers_held_out_loss(void)
{
    g_autofree char *desk = desk_with(RECIPE(SFT ", epochs: 2"), LOG, 16);
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --out a --json");
    g_assert_cmpfloat(number_at(run, "stages.0.steps"), ==, 6);
    g_assert_cmpfloat(number_at(run, "stages.0.history.5.metrics.held_out_loss"), <,
                      number_at(run, "stages.0.history.0.metrics.held_out_loss_before") - 0.1);
    g_autofree char *shown = shell_text(desk, "hairpin show a");
    assert_contains(shown, "held-out loss");
}

/* `score` gives the whole conversation's log-probs, of which the last reply's are the loss. */
static void test_only_weighted_replies_are_trained(void)
{
    g_autofree char *desk = desk_with(
        RECIPE(SFT),
        "{'messages': [" USER ", {'role': 'assistant', 'content': 'move', 'weight': 0}, " RESULT
        ", " SAY("take") "]}\n",
        1);
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --json");
    g_autoptr(json_t) scored = shell_json(desk, "hairpin score model <d.jsonl");
    const json_t *logp = at(scored, "logprobs");
    size_t n = json_array_size(logp); /* "take", the end of turn and a newline come last */
    double loss = -(json_number_value(json_array_get(logp, n - 3)) +
                    json_number_value(json_array_get(logp, n - 2))) /
                  2;
    g_assert_cmpfloat(number_at(run, "stages.0.history.0.metrics.trained_tokens"), ==, 2);
    g_assert_cmpfloat_with_epsilon(number_at(run, "stages.0.history.0.metrics.loss"), loss, 1e-6);
}

static void test_spellings_train_alike(void)
{
    g_autofree char *clean = desk_with(RECIPE(SFT), LOG, 8);
    g_autofree char *messy =
        desk_with(RECIPE(SFT),
                  "\xef\xbb\xbf{'id': 'NaN\\u0000\\\\u0000', 'scores': [NaN, -Infinity], 'tools': "
                  "[{'type': 'function', 'function': "
                  "{'name': 'f'}}], 'messages': ["
                  "{'role': 'user', 'content': [{'type': 'text', 'text': 'go to desk %d'}]}, "
                  "{'role': 'assistant', 'content': null, "
                  "'tool_calls': [{'id': 'x', 'function': {'name': 'f', 'arguments': "
                  "'{\\'a\\':1}'}}]}, " RESULT ", " SAY("take") "]}\r\n\r\n"
                                                                "{'messages': [" USER "]}\n",
                  8);
    g_autofree char *line = g_strdup_printf("hairpin train r.yaml --out %s/b", clean);
    shell_ok(clean, "hairpin train r.yaml --out a");
    g_autoptr(Outcome) outcome = shell(messy, line);
    assert_status(outcome, 0);
    assert_contains(outcome->err, "in d.jsonl, 8 line(s) have no reply");
    g_assert_true(same_weights(clean, "a/checkpoints/stage-0", "b/checkpoints/stage-0"));
}

static void test_hints_are_taught_only_for_pivotopd(void)
{
    g_autofree char *desk = desk_with(RECIPE("method: sft, data: d.jsonl"), LOG, 8);
    g_autoptr(json_t) alone = shell_json(desk, "hairpin train r.yaml --json");
    g_assert_null(json_object_get(at(alone, "stages.0.history.0.metrics"), "hinted_prob"));
    g_autoptr(json_t) followed =
        shell_json(desk, "hairpin train r.yaml env=household:easy eval_tasks=0 max_turns=1 "
                         "stages.1.method=pivotopd stages.1.steps=1 --json");
    g_assert_cmpfloat(number_at(followed, "stages.0.history.0.metrics.hinted_prob"), >, 0);
}

/* The one reply is "take", which each hint then names, and each decoy spells out in the user's
 * turn. Either is two more tokens to train. */
static void test_hints_come_with_decoys(void)
{
    g_autofree char *desk = desk_with(RECIPE("method: sft, data: d.jsonl, hinted: 16"),
                                      "{'messages': [" USER ", " SAY("take") "]}\n", 1);
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --json");
    double n_decoys = number_at(run, "stages.0.history.0.metrics.trained_tokens") / 2 - 1 - 16;
    g_assert_true(n_decoys > 0 && n_decoys < 16);
}

static void test_dpo_starts_at_ln_2_after_sft(void)
{
    g_autofree char *desk =
        desk_with(RECIPE("method: sft, data: d.jsonl}\n  - {method: dpo, data: d.jsonl, tasks: 4, "
                         "held_out: 0.25, lr: 1e-3, epochs: 1"),
                  "{'messages': [" USER ", " SAY("move") "], 'prompt': [" USER "], 'chosen': [" CALL
                                                         "], 'rejected': [" SAY("move") "]}\n",
                  16);
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --json");
    g_assert_cmpfloat_with_epsilon(number_at(run, "stages.1.history.0.metrics.loss"), log(2),
                                   1e-12);
    g_assert_cmpfloat(number_at(run, "stages.1.history.2.metrics.held_out_loss"), <, 0.6);
}

static void test_preference_forms_train_alike(void)
{
    static const char *const forms[] = {
        "{'prompt': [" USER "], 'chosen': [" SAY("take") "], 'rejected': [" SAY("move") "]}\n",
        "{'prompt': 'go to desk %d', 'chosen': 'take', 'rejected': 'move'}\n",
        "{'chosen': [" USER ", " SAY("take") "], 'rejected': [" USER ", " SAY("move") "]}\n",
        "{'prompt': 'go to desk %d', 'chosen': [" USER ", " SAY("take") "], 'rejected': [" USER
                                                                        ", " SAY("move") "]}\n",
    };
    g_autofree char *runs = desk_new("");
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autofree char *desk = desk_with(RECIPE("method: dpo, data: d.jsonl"), forms[i], 3);
        g_autofree char *line = g_strdup_printf("hairpin train r.yaml --out %s/%zu", runs, i);
        g_autofree char *weights = g_strdup_printf("%zu/checkpoints/stage-0", i);
        shell_ok(desk, line);
        g_assert_true(same_weights(runs, "0/checkpoints/stage-0", weights));
    }
}

/* Trains on two logs, the second with more arguments, and asserts that the weights end alike.
 * Returns what the second run printed. */
static char *train_alike(const char *stage, const char *plain, const char *other,
                         const char *arguments)
{
    g_autofree char *recipe =
        g_strdup_printf(RECIPE("data: d.jsonl, held_out: 0, method: %s"), stage);
    g_autofree char *first = desk_with(recipe, plain, 3), *second = desk_with(recipe, other, 3);
    hp_test_write(second, "tools.json", "[{\"name\": \"f\"}]");
    g_autofree char *line = g_strdup_printf("%s --out %s/b", arguments, first);
    shell_ok(first, "hairpin train r.yaml --out a");
    char *printed = shell_text(second, line);
    g_assert_true(same_weights(first, "a/checkpoints/stage-0", "b/checkpoints/stage-0"));
    return printed;
}

#define TRAIN "hairpin train r.yaml"
#define PLAIN(reply) "{'messages': [" USER ", " SAY(reply) "]}\n"

static void test_sft_learns_from_wins(void)
{
    g_autofree char *printed = train_alike(
        "sft", SCORED("%d", 1, "take"),
        SCORED("%d", 0, "move") SCORED("%d", 1.0, "take") SCORED("%d", null, "open"), TRAIN);
    assert_contains(printed, "In the data of stage 0, 3 line(s) were lost, and are left out.");
    assert_contains(printed, "3 line(s) have null for their reward");
    g_free(train_alike("sft", SCORED("%d", 1, "take"),
                       SCORED("%d", 5, "move") SCORED("%d", 100, "take"),
                       TRAIN " stages.0.min_reward=50"));
}

static void test_dpo_pairs_trials(void)
{
    g_autofree char *desk =
        desk_with(RECIPE("method: dpo, data: d.jsonl"),
                  SCORED("t", 0, "move") SCORED("u", 0, "open") SCORED("t", 1, "take"), 1);
    g_autoptr(json_t) trials = shell_json(desk, TRAIN " --out a --json");
    g_assert_cmpfloat(number_at(trials, "stages.0.data.examples"), ==, 1);
    hp_test_write(desk, "d.jsonl",
                  "{\"prompt\": \"go to desk 0\", \"chosen\": \"take\", \"rejected\": \"move\"}");
    shell_ok(desk, TRAIN " --out b");
    g_assert_true(same_weights(desk, "a/checkpoints/stage-0", "b/checkpoints/stage-0"));
}

/* Of 3 tasks with 4 pairs each, a share that would split one holds out only whole tasks. */
static void test_trials_of_a_task_are_held_out_together(void)
{
    g_autofree char *desk =
        desk_with(RECIPE("method: dpo, data: d.jsonl, held_out: 0.5, steps: 1"),
                  SCORED("%d", 1, "take") SCORED("%d", 0, "a") SCORED("%d", 0, "b")
                      SCORED("%d", 0, "c") SCORED("%d", 0, "d"),
                  3);
    g_autoptr(json_t) run = shell_json(desk, TRAIN " --json");
    g_assert_cmpfloat(number_at(run, "stages.0.data.examples"), ==, 12);
    g_assert_cmpfloat(number_at(run, "stages.0.data.held_out"), ==, 4);
}

static void test_compressed_list_and_file_of_tools(void)
{
    g_free(train_alike("sft", LOG,
                       "{'messages': [" USER ", " CALL ", " RESULT ", " SAY("take") "]},\n",
                       "(echo [; sed '$s/,$//' d.jsonl; echo ]) | gzip > d.json.gz && " TRAIN
                       " stages.0.data=d.json.gz stages.0.tools=tools.json"));
}

static void test_a_few_bad_lines_are_skipped(void)
{
    g_autofree char *printed =
        train_alike("sft", PLAIN("take"), PLAIN("take"),
                    "printf '{\"messages\": [\\n{\"messages\": 1}\\n' >> d.jsonl && " TRAIN);
    assert_contains(printed, "1 line(s) are skipped, such as line 4: column ");
    assert_contains(printed, "1 line(s) are skipped, such as line 5: expected \"messages\"");
}

/* The tiny tokenizer has a token for "take", and one for each newline. The end of turn follows. */
static void test_white_space_is_trained(void)
{
    g_autofree char *desk = desk_with(RECIPE(SFT), PLAIN("\\ntake\\n"), 1);
    g_autoptr(json_t) run = shell_json(desk, TRAIN " --json");
    g_assert_cmpfloat(number_at(run, "stages.0.history.0.metrics.trained_tokens"), ==, 4);
}

/* The template refuses a prompt with no question, as Qwen3.5's does. */
static void test_greeting_is_only_history(void)
{
    g_autofree char *desk =
        desk_with(RECIPE(SFT), "{'messages': [" SAY("move") ", " USER ", " SAY("take") "]}\n", 1);
    shell_ok(desk, "cp -rL model strict");
    hp_test_write(desk, "strict/chat_template.jinja",
                  "{{ raise_exception('No question.') if not messages }}" HP_TEST_CHATML);
    g_autoptr(json_t) both = shell_json(desk, "hairpin train r.yaml --out both --json");
    g_assert_cmpfloat(number_at(both, "stages.0.history.0.metrics.trained_tokens"), ==, 4);
    g_autofree char *printed = shell_text(desk, "hairpin train r.yaml model=strict --out one");
    assert_contains(printed, "1 line(s) start with a reply for which the chat template has no");
    g_autoptr(json_t) one = shell_json(desk, "hairpin show one --json");
    g_assert_cmpfloat(number_at(one, "stages.0.history.0.metrics.trained_tokens"), ==, 2);
}

/* An empty thought only stands in for reasoning, and is not trained. */
static void test_reasoning_is_trained(void)
{
    g_autofree char *plain = desk_with(RECIPE(SFT) "thinking: true\n", PLAIN("take"), 1);
    g_autoptr(json_t) without = shell_json(plain, TRAIN " --json");
    g_assert_cmpfloat(number_at(without, "stages.0.history.0.metrics.trained_tokens"), ==, 2);
    g_free(train_alike("sft", PLAIN("<think>move</think>take"),
                       "{'messages': [" USER
                       ", {'role': 'assistant', 'reasoning_content': 'move', 'content': "
                       "'take'}]}\n",
                       TRAIN));
    g_autofree char *desk = desk_with(RECIPE(SFT), PLAIN("<think>move</think>take"), 1);
    g_autoptr(json_t) with = shell_json(desk, TRAIN " --json");
    g_assert_cmpfloat(number_at(with, "stages.0.history.0.metrics.trained_tokens"), >, 6);
}

#define LONG "a b c d e f g h i j k l m n o p q r s t u v w x y z "

static void test_check_foresees_what_train_drops(void)
{
    g_autofree char *desk = desk_with(
        RECIPE("method: sft, data: d.jsonl") "max_context: 200\nthinking: false\n",
        PLAIN(LONG LONG LONG LONG LONG) "{'messages': [" USER ", " SAY("take") ", " USER ", " SAY(
            LONG LONG LONG LONG LONG) "]}\n"
                                      "{'messages': [" USER ", " CALL "]}\n"
                                      "{'messages': [" USER
                                      ", {'role': 'assistant', 'content': 'a', "
                                      "'reasoning_content': 'b', 'mask': 1}]}\n",
        2);
    static const char *const sentences[] = {
        "2 line(s) outgrow the context of 200 tokens, and are left out",
        "2 line(s) outgrow the context of 200 tokens, and their later turns are left out",
        "2 line(s) call a tool that they don't declare",
        "2 line(s) have reasoning, which is left out",
        "these keys are not read: mask",
    };
    g_autofree char *checked = shell_text(desk, "hairpin check r.yaml"),
                    *trained = shell_text(desk, TRAIN);
    for (size_t i = 0; i < G_N_ELEMENTS(sentences); i++) {
        assert_contains(checked, sentences[i]);
        assert_contains(trained, sentences[i]);
    }
}

static void test_score_keeps_in_step(void)
{
    g_autofree char *desk =
        desk_with("",
                  PLAIN("take") "{'conversations': [{'from': 'human', 'value': 'go to desk 0'}, "
                                "{'from': 'gpt', 'value': 'take'}]}\n{]\n",
                  1);
    g_autoptr(json_t) lines = shell_json(
        desk, "gzip d.jsonl; hairpin score model < d.jsonl.gz | sed '1s/^/[/; $!s/$/,/; $s/$/]/'");
    g_assert_true(json_equal(at(lines, "0.logprobs"), at(lines, "1.logprobs")));
    g_assert_cmpfloat(number_at(lines, "2.line"), ==, 3);
}

/* A limit on the size of files stops the run at its first checkpoint. */
static void test_resume_needs_the_same_data(void)
{
    g_autofree char *desk = desk_with(RECIPE(SFT) "train: full\ncheckpoint_seconds: 0\n", LOG, 8);
    shell_ok(desk,
             "hairpin train r.yaml --out a && (ulimit -f 200; ! hairpin train r.yaml --out b)");
    g_autoptr(Outcome) outcome =
        shell(desk, "cp d.jsonl kept && sed -i s/mug/pen/ d.jsonl && hairpin resume b");
    assert_refused(outcome, 1, "d.jsonl has changed since the run began");
    shell_ok(desk,
             "mv kept d.jsonl && cd b && hairpin resume . && rm ../d.jsonl && hairpin resume .");
    g_assert_true(same_weights(desk, "a/checkpoints/stage-0", "b/checkpoints/stage-0"));
}

static const struct Refusal {
    const char *name, *lines, *arguments;
    int status;
    const char *message;
} refusals[] = {
    {"bad-line", LOG "\n{'messages': [}\n", "", 1, "d.jsonl, line 3: column 15"},
    {"bad-message", LOG "{'messages': [" USER ", {'content': 'a'}]}\n", "", 1,
     "line 2: message 2 has no \"role\""},
    {"parquet", "PAR1\x15\x04", "", 1, "d.jsonl: this is Parquet; turn it into JSON lines with: "},
    {"all-lost", "{'reward': 0, 'messages': [" USER ", " SAY("a") "]}", "", 1, "is a won episode"},
    {"unknown-scale", SCORED("t", 5, "move") SCORED("t", 100, "take"), "", 1,
     "its rewards run from 5 to 100, and nothing says which are wins"},
    {"no-trial-to-pair", SCORED("t", 0, "move") SCORED("u", 1, "take"), "stages.0.method=dpo", 1,
     "is a lost trial that parts from a won trial"},
    {"no-tools-file", LOG, "stages.0.tools=gone", 1, "cannot read gone"},
    {"no-replies", "{'messages': [" USER "]}\n", "", 1, "none of its 1 line(s)"},
    {"not-preferences", LOG, "stages.0.method=dpo", 1, "line 1: expected \"chosen\""},
    {"nothing-fits", LOG, "max_context=16", 1, "the context holds 16"},
    {"missing", LOG, "stages.0.data=gone", 1, "cannot read gone"},
    {"method", LOG, "stages.0.method=grpo", 2, "grpo learns only from an environment"},
};

static void test_refusal(gconstpointer data)
{
    const struct Refusal *refusal = data;
    g_autofree char *desk = desk_with(RECIPE(SFT), refusal->lines, 1);
    g_autofree char *line = g_strconcat("hairpin train r.yaml ", refusal->arguments, NULL);
    g_autoptr(Outcome) outcome = shell(desk, line);
    assert_refused(outcome, refusal->status, refusal->message);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/data/sft-lowers-held-out-loss", test_sft_lowers_held_out_loss);
    g_test_add_func("/data/only-weighted-replies-are-trained",
                    test_only_weighted_replies_are_trained);
    g_test_add_func("/data/greeting-is-only-history", test_greeting_is_only_history);
    g_test_add_func("/data/reasoning-is-trained", test_reasoning_is_trained);
    g_test_add_func("/data/spellings-train-alike", test_spellings_train_alike);
    g_test_add_func("/data/hints-are-taught-only-for-pivotopd",
                    test_hints_are_taught_only_for_pivotopd);
    g_test_add_func("/data/hints-come-with-decoys", test_hints_come_with_decoys);
    g_test_add_func("/data/dpo-starts-at-ln-2-after-sft", test_dpo_starts_at_ln_2_after_sft);
    g_test_add_func("/data/preference-forms-train-alike", test_preference_forms_train_alike);
    g_test_add_func("/data/sft-learns-from-wins", test_sft_learns_from_wins);
    g_test_add_func("/data/dpo-pairs-trials", test_dpo_pairs_trials);
    g_test_add_func("/data/trials-of-a-task-are-held-out-together",
                    test_trials_of_a_task_are_held_out_together);
    g_test_add_func("/data/compressed-list-and-file-of-tools",
                    test_compressed_list_and_file_of_tools);
    g_test_add_func("/data/a-few-bad-lines-are-skipped", test_a_few_bad_lines_are_skipped);
    g_test_add_func("/data/white-space-is-trained", test_white_space_is_trained);
    g_test_add_func("/data/check-foresees-what-train-drops", test_check_foresees_what_train_drops);
    g_test_add_func("/data/score-keeps-in-step", test_score_keeps_in_step);
    g_test_add_func("/data/resume-needs-the-same-data", test_resume_needs_the_same_data);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/data/refused/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
