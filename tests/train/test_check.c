/* hairpin check on recipes: what it lets pass, what it finds, and what it foresees. */
#include "cli/program.h"
#include "support/mock_chat.h"

#include <math.h>

/* One turn, which "yes" wins. Its arguments are the tasks of train and of test, and a task shows
 * the part of its id before any dot. */
static const char GAME[] =
    "while read -r line; do case $line in\n"
    "*'\"tasks\"'*'\"train\"'*) echo \"{\\\"tasks\\\":[\\\"$1\\\"]}\" | sed 's/,/\",\"/g' ;;\n"
    "*'\"tasks\"'*'\"test\"'*) echo \"{\\\"tasks\\\":[\\\"$2\\\"]}\" | sed 's/,/\",\"/g' ;;\n"
    "*'\"tasks\"'*) echo '{\"tasks\":[\"v\"]}' ;;\n"
    "*'\"reset\"'*) task=${line#*\\\"task\\\":\\\"}; task=${task%%[.\\\"]*}\n"
    "  echo '{\"observation\":\"'$task'?\",\"reward\":0,\"done\":false,"
    "\"actions\":[\"no\",\"yes\"]'${3-',\"expert\":[\"yes\"]'}'}' ;;\n"
    "*'\"yes\"'*) echo '{\"observation\":\"good\",\"reward\":1,\"done\":true}' ;;\n"
    "*'\"step\"'*) echo '{\"observation\":\"bad\",\"reward\":0,\"done\":true}' ;;\n"
    "*) echo '{\"error\":\"unknown op\"}' ;;\n"
    "esac; done\n";

static const char RECIPE[] =
    "model: model\nenv: exec:sh game.sh a,b,c x,y\nreplay: true\nthreads: 1\nstages:\n"
    "  - {method: sft, episodes: 8, hinted: 0}\n"
    "  - {method: pivotopd, steps: 2, tasks: 2, group: 2}\n";

static char *desk;

static void test_a_sound_recipe_passes_and_leaves_nothing(void)
{
    g_autofree char *text = shell_text(
        desk,
        "mkdir scratch; ls >before; TMPDIR=$PWD/scratch hairpin check r.yaml && ls | cmp - before "
        "&& rmdir scratch");
    assert_contains(text, "how 6 of their 6 tasks begin");
    g_assert_true(
        g_regex_match_simple("sft +\\d+ s\npivotopd +\\d+ s\nevaluation +\\d+ s\nin all .*\n\n"
                             ".* of memory.* of disk.\nNo fault found.\n$",
                             text, 0, 0));
}

static void test_estimates_are_near_the_run(void)
{
    g_autoptr(json_t) report = shell_json(desk, "hairpin check r.yaml --json");
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --out run --json");
    double ratio = number_at(report, "parts.0.computed_tokens") /
                   number_at(run, "stages.0.cost.forward_tokens");
    g_assert_cmpfloat(fabs(log2(ratio)), <, 1);
    g_autofree char *size = shell_text(desk, "cat run/checkpoints/*/* | wc -c");
    g_assert_cmpfloat(number_at(report, "estimate.disk_bytes"), >, g_ascii_strtod(size, NULL));

    g_autoptr(json_t) longer =
        shell_json(desk, "hairpin check r.yaml from=run stages.0.episodes=80 stages.1.steps=100000 "
                         "stages.1.budget_tokens=5000 --json");
    g_assert_cmpfloat(number_at(longer, "parts.0.computed_tokens"), ==,
                      10 * number_at(report, "parts.0.computed_tokens"));
    g_assert_cmpfloat(number_at(longer, "parts.1.computed_tokens"), ==, 5000);
}

static void test_every_method_can_be_probed(void)
{
    shell_ok(
        desk,
        "(sed /method/d r.yaml; for method in grpo gigpo dagger opd opsd rft dpo agentq pivotq; do "
        "echo \"  - {method: $method}\"; done) >all.yaml");
    g_autoptr(json_t) report = shell_json(desk, "hairpin check all.yaml teacher=model --json");
    g_assert_cmpuint(json_array_size(at(report, "parts")), ==, 10);
    for (size_t i = 0; i < 9; i++)
        g_assert_cmpfloat(number_at(json_array_get(at(report, "parts"), i), "computed_tokens"), >,
                          0);
}

static void test_data_needs_no_environment(void)
{
    hp_test_write(desk, "logs.yaml",
                  "model: model\nthreads: 1\nstages: [{method: sft, data: d.jsonl}]");
    hp_test_write(desk, "d.jsonl",
                  "{\"messages\":[{\"role\":\"user\",\"content\":\"go\"},"
                  "{\"role\":\"assistant\",\"content\":\"no\"}]}\n");
    g_autoptr(json_t) report = shell_json(desk, "hairpin check logs.yaml --json");
    g_assert_cmpuint(json_array_size(at(report, "parts")), ==, 1);
    g_autoptr(Outcome) bad = shell(desk, "echo '{' >>d.jsonl; hairpin check logs.yaml");
    assert_refused(bad, 1, "d.jsonl, line 2");
}

/* A backward pass over 30,000 tokens takes many seconds even in the tiny model. */
static void test_a_long_log_is_not_trained_past_the_limit(void)
{
    g_autofree char *model = hp_test_copy_folder("tests/fixtures/llama");
    hp_test_edit_json(model, "config.json", "{'max_position_embeddings': 65536}");
    g_autofree char *page = g_strnfill(30000, '7');
    g_autofree char *line = g_strdup_printf("{\"messages\":[{\"role\":\"user\",\"content\":\"%s\"},"
                                            "{\"role\":\"assistant\",\"content\":\"no\"}]}\n",
                                            page);
    hp_test_write(desk, "long.jsonl", line);
    hp_test_write(desk, "long.yaml",
                  "threads: 1\nmax_context: 65536\nstages: [{method: sft, data: long.jsonl}]");
    g_autofree char *command =
        g_strdup_printf("hairpin check long.yaml model=%s --seconds 1 --json", model);
    g_autoptr(GTimer) timer = g_timer_new();
    g_autoptr(json_t) report = shell_json(desk, command);
    assert_contains(json_string_value(at(report, "warnings.0")),
                    "would not be done after 1 seconds, so its time is worked out");
    g_assert_cmpfloat(number_at(report, "parts.0.computed_tokens"), >=, 30000);
    g_assert_cmpfloat(g_timer_elapsed(timer, NULL), <, number_at(report, "parts.0.seconds"));
}

static void test_environment_takes_the_machine_keys(void)
{
    g_autofree char *text =
        shell_text(desk, "hairpin check household:easy --episodes 1 threads=1 seed=2");
    assert_contains(text, "No fault found");
}

static const struct Finding {
    const char *name, *keys;
    int status;
    const char *says;
} findings[] = {
    {"unknown-key", "sed=1", 2, "unknown key \"sed\""},
    {"no-such-source", "from=model", 2, "is not the folder of a run"},
    {"no-such-adapter", "adapter=./absent", 1, "absent"},
    {"same-id", "'env=exec:sh game.sh a,b,c x,b'", 1, "a task may be in one split"},
    {"evaluated-on-train", "eval_split=train", 1,
     "Fault: The splits overlap: 3 of the tasks of train"},
    {"same-start", "'env=exec:sh game.sh a,b,c x,b.copy'", 1,
     "Fault: The splits overlap: 1 of 2 tasks of test begin exactly like a training task, such as "
     "b.copy like b."},
    {"all-start-alike", "'env=exec:sh game.sh a.1,a.2,b a.3,x'", 0, "Note: 1 of 2 tasks of test"},
    {"nothing-in-household", "env=household:easy max_turns=2", 0, "of disk.\nNo fault found."},
    {"no-expert", "'env=exec:sh game.sh a,b x \"\"'", 1, "Fault: The teacher, expert, failed"},
    {"no-demonstrations",
     "'env=exec:sh game.sh a,b x \"\"' teacher=self stages.0.demonstrator=expert", 1,
     "Fault: Stage 0, sft, failed"},
    {"short-context", "max_context=8", 1, "but the context holds 8"},
};

static void check_finding(gconstpointer data)
{
    const struct Finding *finding = data;
    g_autofree char *line = g_strdup_printf("hairpin check r.yaml %s 2>&1", finding->keys);
    g_autoptr(Outcome) outcome = shell(desk, line);
    assert_contains(outcome->out, finding->says);
    assert_status(outcome, finding->status);
}

static void answer(void *data, const MockRequest *request, MockResponse *response)
{
    const int *status = data;
    response->status = *status;
    response->delay_ms = *status ? 0 : 1500;
    mock_reply_tagged_take(request, response,
                           hp_test_json("{'mistakes': [], 'action': 'yes', 'done': true}"));
}

static void test_hosted_models(void)
{
    static const struct {
        int http_status, status;
        const char *keys, *says;
    } cases[] = {
        {200, 0, "teacher=$URL judge=$URL", "No fault found"},
        {200, 0, "teacher=$URL stages.1.steps=1000000", "may stop at hosted.budget_tokens"},
        {401, 1, "teacher=$URL", "Fault: The teacher, http"},
        {503, 1, "judge=$URL hosted.retries=0", "Fault: The judge, http"},
        {401, 1, "stages.1.method=agentq search.critic=$URL", "Fault: The critic, http"},
        {0, 1, "teacher=$URL --seconds 1", "not done after 1 seconds"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(MockChat) chat = mock_chat_new(answer, (int *)&cases[i].http_status);
        g_autofree char *line = g_strdup_printf("URL='%s'; hairpin check r.yaml %s",
                                                mock_chat_get_spec(chat), cases[i].keys);
        g_autoptr(Outcome) outcome = shell(desk, line);
        assert_contains(outcome->out, cases[i].says);
        assert_status(outcome, cases[i].status);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    desk = desk_new(RECIPE);
    hp_test_write(desk, "game.sh", GAME);
    g_test_add_func("/check/a-sound-recipe-passes-and-leaves-nothing",
                    test_a_sound_recipe_passes_and_leaves_nothing);
    g_test_add_func("/check/estimates-are-near-the-run", test_estimates_are_near_the_run);
    g_test_add_func("/check/every-method-can-be-probed", test_every_method_can_be_probed);
    g_test_add_func("/check/data-needs-no-environment", test_data_needs_no_environment);
    g_test_add_func("/check/a-long-log-is-not-trained-past-the-limit",
                    test_a_long_log_is_not_trained_past_the_limit);
    g_test_add_func("/check/hosted-models", test_hosted_models);
    for (size_t i = 0; i < G_N_ELEMENTS(findings); i++) {
        g_autofree char *path = g_strconcat("/finds/", findings[i].name, NULL);
        g_test_add_data_func(path, &findings[i], check_finding);
    }
    g_test_add_func("/check/environment-takes-the-machine-keys",
                    test_environment_takes_the_machine_keys);
    return g_test_run();
}
