/* sft and dpo on a user's files. Lines here have ' for ". */
#include "cli/program.h"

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
    assert_contains(outcome->err, "8 line(s) of d.jsonl have no reply");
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
                         "held_out: 0.25, lr: 1e-3"),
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
    {"one-list", "[\n" LOG "]\n", "", 1, "line 1: expected a JSON object on each line"},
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
    g_test_add_func("/data/spellings-train-alike", test_spellings_train_alike);
    g_test_add_func("/data/hints-are-taught-only-for-pivotopd",
                    test_hints_are_taught_only_for_pivotopd);
    g_test_add_func("/data/hints-come-with-decoys", test_hints_come_with_decoys);
    g_test_add_func("/data/dpo-starts-at-ln-2-after-sft", test_dpo_starts_at_ln_2_after_sft);
    g_test_add_func("/data/preference-forms-train-alike", test_preference_forms_train_alike);
    g_test_add_func("/data/resume-needs-the-same-data", test_resume_needs_the_same_data);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/data/refused/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
