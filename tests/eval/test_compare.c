/* hairpin compare, on real runs of a tiny model and on evaluations written by hand. */
#include "cli/program.h"
#include "support/mock_chat.h"
#include "support/support.h"

static const char RECIPE[] =
    "model: model\nenv: household:easy\nmax_turns: 2\neval_tasks: 3\n"
    "threads: 1\nstages:\n"
    "  - {method: sft, episodes: 1, lr: 0.01}\n"
    "  - {method: pivotopd, steps: 1, tasks: 1, group: 1, recovery_turns: 1}\n";

static char *desk; /* holds the runs a1 and a2, which differ in their seeds, and b1 */

/* A word for each task, with a letter for each try: w for won, l for lost and u for unjudged.
 * `more` is JSON in single quotes, to add. */
static void save(const char *name, const char *words, const char *more)
{
    g_auto(GStrv) tasks = g_strsplit(words, " ", -1);
    json_t *outcomes = json_array();
    for (int i = 0; tasks[i]; i++)
        for (const char *letter = tasks[i]; *letter; letter++)
            json_array_append_new(outcomes,
                                  json_pack("{s:o, s:b, s:i, s:b}", "task", json_sprintf("t%d", i),
                                            "success", *letter == 'w', "turns", 2, "unjudged",
                                            *letter == 'u'));
    g_autoptr(json_t) result = json_pack("{s:o, s:s}", "outcomes", outcomes, "env", "booking");
    json_object_update_new(result, hp_test_json(more));
    g_autofree char *path = g_build_filename(desk, name, NULL);
    g_assert_true(hp_json_save(result, path, NULL));
}

static void assert_json(const json_t *value, const char *path, const char *expected)
{
    g_autofree char *text = json_dumps(at(value, path), JSON_ENCODE_ANY | JSON_COMPACT);
    g_assert_cmpstr(g_strdelimit(text, "\"", '\''), ==, expected);
}

static void refuses(const char *line, int status, const char *part)
{
    g_autoptr(Outcome) outcome = shell(desk, line);
    assert_refused(outcome, status, part);
}

static void test_runs_pool_by_their_settings(void)
{
    g_autoptr(json_t) all = shell_json(desk, "hairpin compare a1 b1 a2 --json");
    g_assert_cmpuint(json_array_size(at(all, "groups")), ==, 2);
    assert_json(all, "groups.0.runs.1.name", "'a2'");
    assert_json(all, "groups.0.gain", "null");
    assert_json(all, "groups.1.gain.covers_seeds", "false");
    assert_json(all, "differences", "{'stages.1.w_rec':['3','2']}");

    g_autoptr(json_t) run = shell_json(desk, "hairpin show a1 --json");
    g_assert_cmpfloat(number_at(all, "groups.0.runs.0.training.computed_tokens"), ==,
                      number_at(run, "stages.0.cost.forward_tokens") +
                          number_at(run, "stages.1.cost.forward_tokens"));
    g_assert_cmpfloat(number_at(all, "groups.0.runs.0.training.teacher_calls"), ==,
                      number_at(run, "stages.0.history.0.metrics.teacher_calls") +
                          number_at(run, "stages.1.history.0.metrics.teacher_calls"));
}

static void test_best_weights_pool(void)
{
    g_autoptr(json_t) all =
        shell_json(desk, "go() { hairpin train r.yaml seed=$1 stages.0.episodes=2 stages.0.steps=2 "
                         "stages.0.validations=2 "
                         "stages.1.validations=0 validation_tasks=1 --out v$1 >&2 && hairpin eval "
                         "v$1@best --json >v$1.json; }; go 1 && go 2 && "
                         "hairpin compare v1.json v2.json v1@last --json");
    assert_json(all, "groups.0.seeds", "2");
    assert_json(all, "differences", "{'weights':['best',null]}");
    g_assert_true(
        json_equal(at(all, "groups.0.runs.0.training"), at(all, "groups.1.runs.0.training")));

    change_run(desk, "v2",
               "UPDATE checkpoints SET finished = 0 WHERE stage = 1; DELETE FROM evaluations;"
               "DELETE FROM validations WHERE stage = 1");
    g_autoptr(json_t) early = shell_json(
        desk, "hairpin eval v2@best --json >v2.json && hairpin compare v1.json v2.json --json");
    assert_json(early, "differences", "{'stopped_at_step':[null,'1']}");
}

/* A run of dagger from before the key demonstrate went without, which is not the default. */
static void test_a_key_that_came_later_counts(void)
{
    shell_ok(desk, "cp -r a1 before && cp -r a2 after");
    change_run(desk, "before",
               "UPDATE run SET settings = json_set(settings, '$.\"stages.1.method\"', 'dagger'),"
               " stages = json_set(stages, '$[1].method', 'dagger'); PRAGMA user_version = 2");
    change_run(desk, "after",
               "UPDATE run SET settings = json_set(settings, '$.\"stages.1.method\"', 'dagger',"
               " '$.\"stages.1.demonstrate\"', 'true')");
    g_autoptr(json_t) all = shell_json(desk, "hairpin compare before after --json");
    assert_json(all, "differences", "{'stages.1.demonstrate':['false','true']}");
}

static void test_later_stages_do_not_count(void)
{
    g_autoptr(json_t) early = shell_json(desk, "hairpin compare a2@0 b1@0 a1@0 --json");
    assert_json(early, "groups.0.seeds", "2");
    assert_json(early, "differences", "{}");
    assert_json(early, "notes",
                "['a1@0 has the settings and the seed of b1@0, so the two are not pooled.']");
}

static void test_warm_starts_of_other_seeds_pool(void)
{
    g_autoptr(json_t) all = shell_json(
        desk, "go() { hairpin train r.yaml from=$1 seed=$2 stages.1.method=sft stages.1.episodes=1 "
              "--out $3 >&2; }; go a1 1 c1 && go a2 2 c2 && go b1 3 c3 && "
              "hairpin compare c1 c2 c3 --json");
    assert_json(all, "groups.0.seeds", "2");
    g_assert_true(g_str_has_suffix(json_string_value(at(all, "differences.from.1")), "/b1@1"));

    /* c2's source now has b1's settings, but c2 didn't start from those weights. */
    g_autoptr(json_t) replaced = shell_json(
        desk, "mv a2 aside && cp -r b1 a2 && hairpin compare c2 c3 --json; rm -r a2; mv aside a2");
    g_assert_cmpuint(json_array_size(at(replaced, "groups")), ==, 2);
}

static void test_a_file_stands_for_its_run(void)
{
    g_autoptr(json_t) runs = shell_json(desk, "hairpin compare a1 a2 --json");
    g_autoptr(json_t) mixed = shell_json(
        desk, "cp -r a2 gone && hairpin eval gone threads=1 --json >a2.json && rm -r gone && "
              "hairpin compare a1 a2.json --json");
    g_assert_true(json_equal(at(mixed, "groups.0.interval"), at(runs, "groups.0.interval")));
    g_assert_true(
        json_equal(at(mixed, "groups.0.runs.1.training"), at(runs, "groups.0.runs.1.training")));
    g_assert_cmpfloat(number_at(mixed, "groups.0.runs.1.cost.computed_tokens"), >, 0);

    g_autoptr(json_t) changed =
        shell_json(desk, "hairpin eval a2 threads=1 max_turns=1 --json >short.json && "
                         "hairpin compare a1 short.json --json");
    assert_json(changed, "differences", "{'max_turns':['2','1'],'trained.max_turns':[null,'2']}");
}

static void test_tries_of_a_base_model(void)
{
    g_autoptr(json_t) run = shell_json(desk, "hairpin show a1 --json");
    g_autoptr(json_t) base = shell_json(
        desk, "hairpin eval model --env household:easy --tasks 3 --tries 2 max_turns=2 threads=1 "
              "--json | tee base.json");
    assert_json(base, "tasks", "3");
    assert_json(base, "all_tries.tries", "2");
    assert_json(base, "invalid", "0.0");
    g_assert_true(json_equal(at(base, "outcomes.2"), at(run, "before.outcomes.2")));
    g_autoptr(json_t) hot = shell_json(desk, "hairpin eval a1 --tasks 1 --tries 2 threads=1 "
                                             "max_turns=6 eval_temperature=100 --json");
    g_assert_cmpfloat(number_at(hot, "outcomes.0.tokens"), !=, number_at(hot, "outcomes.1.tokens"));

    g_autoptr(json_t) all = shell_json(desk, "hairpin compare base.json a1 a2 --json");
    assert_json(all, "groups.1.gain.covers_seeds", "true");
    g_assert_null(json_object_get(at(all, "differences"), "model"));
    refuses("hairpin eval a1 --tries 2 --search", 2, "--tries is for");
}

/* On a terminal, which `script` provides, the first status line is shown at once. */
static void test_progress_counts_every_try(void)
{
    g_autofree char *shown = shell_text(
        desk, "script -qec 'hairpin eval a1 --tasks 3 --tries 2 max_turns=2 threads=1' /dev/null");
    assert_contains(shown, "evaluation 0/6");
}

/* The run stores search.critic: self, which only UCB1 asks unbidden. */
static void test_kinds_of_search(void)
{
    g_autoptr(json_t) unsure =
        shell_json(desk, "hairpin eval a1 --search search.rollouts=2 threads=1 --json");
    assert_json(unsure, "selection", "'unsure'");
    assert_json(unsure, "critic.name", "'none'");
    g_autoptr(json_t) ucb = shell_json(
        desk, "hairpin eval a1 --search --selection ucb search.rollouts=2 threads=1 --json");
    assert_json(ucb, "selection", "'ucb'");
    g_assert_cmpfloat(number_at(ucb, "critic.rankings"), >, 0);
    refuses("hairpin eval a1 --selection ucb", 2, "--selection is for");
    refuses("hairpin eval a1 --search --selection UCB1", 2, "unsure or ucb, not \"UCB1\"");

    save("names-none", "w l", "{'settings': {}, 'best_of_n': {}}");
    save("names-unsure", "w l", "{'settings': {}, 'best_of_n': {}, 'selection': 'unsure'}");
    g_autoptr(json_t) all = shell_json(desk, "hairpin compare names-none names-unsure --json");
    assert_json(all, "differences", "{'--search':['ucb','unsure']}");
}

static void answer_in_turns(G_GNUC_UNUSED void *data, const MockRequest *request,
                            MockResponse *response)
{
    const char *offer =
        strstr(mock_last_message(request), "Choose from: ") + strlen("Choose from: ");
    g_autofree char *listed = g_strndup(offer, strcspn(offer, ";\n"));
    mock_reply(response, request->index % 3 ? listed : "xyzzy");
}

static void test_invalid_actions_and_cost_of_a_hosted_model(void)
{
    g_autoptr(MockChat) chat = mock_chat_new(answer_in_turns, NULL);
    g_autofree char *line = g_strdup_printf(
        "hairpin eval '%s' --env household:easy --tasks 3 max_turns=2 --json >hosted.json && "
        "hairpin compare hosted.json a1 --json",
        mock_chat_get_spec(chat));
    g_autoptr(json_t) all = shell_json(desk, line);
    g_assert_cmpuint(mock_chat_count_requests(chat), ==, 6);
    g_assert_cmpfloat_with_epsilon(number_at(all, "groups.0.invalid"), 2.0 / 6, 1e-9);
    g_assert_cmpfloat(number_at(all, "groups.0.episode_tokens"), ==, 2 * MOCK_TOKENS);
    g_assert_cmpfloat(number_at(all, "groups.0.runs.0.cost.hosted_tokens"), ==, 6 * MOCK_TOKENS);
}

static void call_in_turns(G_GNUC_UNUSED void *data, const MockRequest *request,
                          MockResponse *response)
{
    static const char *const replies[] = {
        "<tool_call>{\"name\": \"lookup\", \"arguments\": {}}</tool_call>", "Hello.",
        "<tool_call>{\"name\": \"fly\", \"arguments\": {}}</tool_call>", "<tool_call>{"};
    mock_reply(response, replies[request->index]);
}

static void test_invalid_calls(void)
{
    g_autoptr(MockChat) chat = mock_chat_new(call_in_turns, NULL);
    g_autofree char *script = hp_test_source_path("tests/cli/refunds.sh");
    g_autofree char *line =
        g_strdup_printf("hairpin eval '%s' --env 'exec:sh %s' live_episodes=1 --json",
                        mock_chat_get_spec(chat), script);
    g_autoptr(json_t) result = shell_json(desk, line);
    assert_json(result, "outcomes.0.invalid", "0");
    assert_json(result, "outcomes.1.invalid", "2");
}

static void test_figures_by_hand(void)
{
    save("x", "ww wl ll ll wu", "{'settings': {'eval_seed': '0', 'window': '1'}}");
    save("y", "ww ww lw ww ww", "{'settings': {'eval_seed': '0', 'window': '2'}}");
    g_autoptr(json_t) all = shell_json(desk, "hairpin compare x y --json");
    assert_json(all, "tasks", "4");
    assert_json(all, "groups.0.success", "0.375");
    assert_json(all, "groups.1.gain.gain", "0.5");
    assert_json(all, "groups.0.all_tries.success", "0.25");
    assert_json(all, "groups.1.all_tries.gain.gain", "0.5");
    assert_contains(json_string_value(at(all, "notes.0")), "no answer on them: 1");
}

#define LOSSES "l l l l l l l l l l l l"
#define WINS "w w w w w w w w w w w w"

static void test_verdicts(void)
{
    const char *const files[][3] = {
        {"base", LOSSES, "{'settings': {}}"},
        {"lucky", WINS, "{'settings': {'seed': '1', 'window': '1'}}"},
        {"unlucky", LOSSES, "{'settings': {'seed': '2', 'window': '1'}}"},
        {"steady", WINS, "{'settings': {'seed': '3', 'window': '1'}}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        save(files[i][0], files[i][1], files[i][2]);
    const char *const cases[][2] = {
        {"hairpin compare base lucky", "]  better with this seed\n"},
        {"hairpin compare base lucky unlucky", "]  within noise\n"},
        {"hairpin compare base lucky steady", "]  better\n"},
        {"hairpin compare lucky steady base", "]  worse\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = shell_text(desk, cases[i][0]);
        assert_contains(text, cases[i][1]);
    }
}

/* Before eval recorded settings, and as an editor on Windows saves it, in another order. */
static void test_older_and_edited_files(void)
{
    save("new", "w l", "{}");
    g_autoptr(json_t) all = shell_json(
        desk, "printf '\\357\\273\\277{\"outcomes\":[{\"task\":\"t1\",\"success\":false},\\r\\n"
              "{\"task\":\"t0\",\"success\":true}],\"env\":\"booking\"}\\r\\n\\r\\n' >old && "
              "hairpin compare new old --json");
    assert_json(all, "groups.1.gain.gain", "0.0");
    assert_json(all, "groups.1.gain.covers_seeds", "false");
    assert_json(all, "groups.1.invalid", "null");
    assert_contains(json_string_value(at(all, "notes.1")), "old records no settings");
}

static void test_refusals(void)
{
    save("two", "w l", "{}");
    save("three", "w l l", "{}");
    save("elsewhere", "w l", "{'env': 'household'}");
    save("uneven", "w ll", "{}");
    save("mute", "u u", "{}");
    save("odd", "w l", "{'settings': {'seed': 1}}");
    save("bare", "w l", "{'outcomes': [{'task': 't0'}]}");
    refuses("hairpin compare two three", 1, "(2 and 3, and only the second played \"t2\")");
    refuses("hairpin compare three two", 1, "only the first played \"t2\"");
    refuses("hairpin compare two elsewhere", 1,
            "two played booking and elsewhere played household");
    shell_ok(desk, "hairpin compare two elsewhere --same-env");
    refuses("hairpin compare two uneven", 1, "uneven has more tries at some tasks");
    refuses("hairpin compare two mute", 1, "no task was scored");
    refuses("hairpin compare odd", 1, "odd: \"settings\"");
    refuses("hairpin compare bare", 1, "bare: outcome 1 lacks");
    refuses("hairpin compare r.yaml", 1, "r.yaml:1");
    refuses("truncate -s 1G huge; hairpin compare huge", 1, "512 MiB at most");
    refuses("hairpin compare a1 model", 2, "model is neither a run nor a file");
    refuses("hairpin train r.yaml eval_tasks=0 --out blind; hairpin compare blind", 1,
            "blind has no evaluation");
}

static void test_text_stays_text(void)
{
#define EVIL "\\u001b[2J\\r\\u009b%n"
    const char *more = "{'env': '" EVIL "', 'split': '" EVIL "', 'decoding': '" EVIL "', "
                       "'settings': {'seed': '" EVIL "', '" EVIL "': '" EVIL "\\nforged'}}";
    save("evil\033[2J", "w l", more);
    save("plain", "w l", "{'settings': {}}");
    g_autoptr(Outcome) shown =
        shell(desk, "hairpin compare evil* plain --same-env; hairpin compare evil* plain");
    g_autofree char *both = g_strconcat(shown->out, shown->err, NULL);
    assert_contains(shown->out, "\\x1b[2J\\x0d\\x9b%n forged");
    assert_contains(shown->err, "evil\\x1b[2J played");
    g_assert_null(strpbrk(both, "\033\r\x9b"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    desk = desk_new(RECIPE);
    shell_ok(desk, "hairpin train r.yaml --out a1 && "
                   "hairpin train r.yaml seed=2 live_episodes=2 stages.0.lr=1e-2 --out a2 && "
                   "hairpin train r.yaml stages.1.w_rec=2 --out b1");
    g_test_add_func("/compare/runs-pool-by-their-settings", test_runs_pool_by_their_settings);
    g_test_add_func("/compare/best-weights-pool", test_best_weights_pool);
    g_test_add_func("/compare/a-key-that-came-later-counts", test_a_key_that_came_later_counts);
    g_test_add_func("/compare/later-stages-do-not-count", test_later_stages_do_not_count);
    g_test_add_func("/compare/warm-starts-of-other-seeds-pool",
                    test_warm_starts_of_other_seeds_pool);
    g_test_add_func("/compare/a-file-stands-for-its-run", test_a_file_stands_for_its_run);
    g_test_add_func("/compare/tries-of-a-base-model", test_tries_of_a_base_model);
    g_test_add_func("/compare/progress-counts-every-try", test_progress_counts_every_try);
    g_test_add_func("/compare/kinds-of-search", test_kinds_of_search);
    g_test_add_func("/compare/invalid-actions-and-cost-of-a-hosted-model",
                    test_invalid_actions_and_cost_of_a_hosted_model);
    g_test_add_func("/compare/invalid-calls", test_invalid_calls);
    g_test_add_func("/compare/figures-by-hand", test_figures_by_hand);
    g_test_add_func("/compare/verdicts", test_verdicts);
    g_test_add_func("/compare/older-and-edited-files", test_older_and_edited_files);
    g_test_add_func("/compare/refusals", test_refusals);
    g_test_add_func("/compare/text-stays-text", test_text_stays_text);
    return g_test_run();
}
