/* hairpin report: what its file holds, and what Chromium makes of it. Also that outside text stays
 * text, there and in the terminal. */
#include "cli/program.h"
#include "report/viewer.h"
#include "run/store.h"
#include "support/browser.h"
#include "support/support.h"

#include <math.h>

#define ENV "exec:sh tests/report/ladder.sh"
/* ladder.sh's odd text, as people are to see it, and that as a string of JavaScript. */
#define ODD "</script><!--<script><img src=x onerror=alert(1)>\\x1b]0;title\\x07\\x9b2J"
#define ODD_JS "String.raw`" ODD "`"

enum { SFT, GRPO, PIVOTOPD, AGENTQ, N_ROLLOUTS = 8 };

static char *desk;

/* The one number that a query of the run "a" gives, as `n`. */
static double count(const char *sql)
{
    g_autofree char *path = g_build_filename(desk, "a/run.sqlite", NULL);
    HpDatabase *database = hp_database_open(path, false, NULL);
    g_autoptr(json_t) rows = hp_database_query_take(database, sql, NULL, NULL);
    hp_database_free(database);
    return number_at(rows, "0.n");
}

/* Trains "a", in which an observation then gets half a character. "long" is a copy whose first
 * stage has 1,000 steps of four tasks, of which three are won in even steps and one in odd steps.
 */
static void train(void)
{
    if (desk)
        return;
    desk = desk_new("model: model\nenv: \"" ENV "\"\nreplay: true\nteacher: expert\nthreads: 1\n"
                    "kernels: portable\ntemperature: 4\neval_tasks: 2\nlive_episodes: 4\n"
                    "search: {rollouts: 8, proposals: 2}\nstages:\n"
                    "- {method: sft, episodes: 4, steps: 4, lr: 0.02, validations: 2}\n"
                    "- {method: grpo, steps: 1, tasks: 16, group: 2}\n"
                    "- {method: pivotopd, steps: 1, tasks: 4, group: 2}\n"
                    "- {method: agentq, selection: ucb, steps: 1, tasks: 2, alpha: 1, theta: 0.1, "
                    "min_rejected: 0}\n");
    g_autofree char *tests = hp_test_source_path("tests");
    g_setenv("TESTS", tests, TRUE);
    shell_ok(desk, "ln -s \"$TESTS\" tests && hairpin train r.yaml --out a");
    change_run(desk, "a",
               "UPDATE turns SET observation = observation || CAST(x'20e282' AS TEXT) "
               "WHERE parent IS NULL");
    shell_ok(desk, "mkdir long && cp a/run.sqlite long");
    change_run(
        desk, "long",
        "DELETE FROM steps; DELETE FROM episodes; DELETE FROM turns; DELETE FROM checkpoints;"
        "DELETE FROM validations;"
        "CREATE TEMP TABLE trees AS WITH RECURSIVE n(t) AS (VALUES (0) UNION ALL "
        "  SELECT t + 1 FROM n WHERE t < 3999) SELECT t, t / 4 + 1 AS step, "
        "  t % 4 < IIF(t / 4 % 2, 3, 1) AS won FROM n;"
        "INSERT INTO turns (id, observation) SELECT t + 1, hex(zeroblob(500)) FROM trees;"
        "INSERT INTO episodes (stage, step, task, kind, ending, error, success, last_turn, seed,"
        "  task_kind) SELECT 0, step, 'task', 'rollout', 'done', IIF(t = 1234, 'rare', NULL),"
        "  won, t + 1, t, IIF(t % 4, 'later', 'first') FROM trees;"
        "INSERT INTO steps (stage, step, seconds, phases, forward_tokens, metrics) SELECT 0, "
        "  step, 2, '{}', 10, json_object('success', avg(won), 'loss', step) FROM trees "
        "  GROUP BY step");
}

static json_t *data_new(const char *name)
{
    g_autoptr(GBytes) page = hp_test_read(desk, name);
    const char *start = strstr(g_bytes_get_data(page, NULL), "application/json\">");
    start = strchr(start, '>') + 1;
    json_t *data = json_loadb(start, strcspn(start, "<"), 0, NULL);
    g_assert_nonnull(data);
    return data;
}

/* ---- The file ---- */

/* Of two attempts, the better has the advantage 1 / sqrt(2), and equal ones have none. */
static size_t check_advantages(const json_t *tree)
{
    const json_t *first = at(tree, "episodes.0"), *turns = at(tree, "turns");
    double gap =
        hp_json_get_number(first, "reward") - hp_json_get_number(at(tree, "episodes.1"), "reward");
    size_t n_weighted = 0;
    for (size_t i = 1; i < json_array_size(turns); i++) {
        const json_t *turn = json_array_get(turns, i), *weights = at(turn, "marks.weights");
        double sign = number_at(turn, "id") <= number_at(first, "last_turn") ? gap : -gap;
        g_autoptr(GString) text = g_string_new(NULL);
        for (size_t j = 0; j < json_array_size(weights); j++) {
            const json_t *weight = json_array_get(weights, j);
            if (!json_is_null(weight))
                g_assert_cmpfloat(json_number_value(weight), ==, 707 * sign);
            n_weighted += json_number_value(weight) != 0;
            g_string_append(text, json_string_value(json_array_get(at(turn, "marks.tokens"), j)));
        }
        g_assert_true(g_str_has_prefix(text->str, hp_json_get_string(turn, "text")));
    }
    return n_weighted;
}

/* The root has every rollout's visit, and the share that won. Returns the number of pairs. */
static size_t check_search(const json_t *tree)
{
    const json_t *turns = at(tree, "turns"), *episodes = at(tree, "episodes");
    double n_won = 0, n_visits = 0;
    for (size_t i = 0; i < json_array_size(episodes); i++)
        n_won += hp_json_get_number(json_array_get(episodes, i), "success");
    size_t n_pairs = 0;
    for (size_t i = 1; i < json_array_size(turns); i++) {
        const json_t *turn = json_array_get(turns, i), *marks = json_object_get(turn, "marks");
        if (number_at(turn, "parent") == number_at(turns, "0.id"))
            n_visits += hp_json_get_number(marks, "visits");
        n_pairs += json_array_size(json_object_get(marks, "chosen"));
    }
    g_assert_cmpfloat(n_visits, ==, N_ROLLOUTS);
    g_assert_cmpfloat_with_epsilon(number_at(turns, "0.marks.value"), n_won / N_ROLLOUTS, 1e-6);
    return n_pairs;
}

static void test_holds_the_run_without_its_model(void)
{
    train();
    g_autoptr(json_t) result = shell_json(
        desk, "mkdir bare && cp a/run.sqlite bare && mv model gone && hairpin report bare --json; "
              "mv gone model");
    g_assert_cmpstr(hp_json_get_string(result, "out"), ==, "bare/report.html");
    g_assert_cmpfloat(number_at(result, "runs.0.kept"), ==,
                      count("SELECT count(*) AS n FROM episodes"));
    g_assert_cmpuint(json_array_size(at(result, "runs.0.left_out")), ==, 0);

    g_autoptr(json_t) data = data_new("bare/report.html");
    size_t n_turns = 0, n_weighted = 0, n_pairs = 0;
    for (size_t i = 0; i < json_array_size(at(data, "trees")); i++) {
        const json_t *tree = json_array_get(at(data, "trees"), i), *first = at(tree, "episodes.0");
        int stage =
            hp_json_get_number(first, "step") ? (int)hp_json_get_number(first, "stage") : -1;
        n_turns += json_array_size(at(tree, "turns"));
        n_weighted += stage == GRPO ? check_advantages(tree) : 0;
        n_pairs += stage == AGENTQ ? check_search(tree) : 0;
    }
    g_assert_cmpfloat(n_turns, ==, count("SELECT count(*) AS n FROM turns"));
    g_assert_cmpuint(n_weighted, >, 0);
    g_assert_cmpuint(n_pairs, >, 0);
    g_assert_cmpfloat(n_pairs, ==, count("SELECT count(*) AS n FROM pairs"));
    /* The expert's wins are no success of the policy's, and the policy is its own critic. */
    g_assert_true(json_is_null(at(data, "runs.0.stages.0.curve.success.0")));
    g_assert_cmpfloat(number_at(data, "runs.0.stages.2.teaching.review.tokens"), ==, 0);
    g_assert_cmpfloat(number_at(data, "runs.0.stages.3.teaching.rank.tokens"), >, 0);
}

static void test_withholds_commands(void)
{
    train();
    shell_ok(desk, "mkdir keyed served && cp a/run.sqlite keyed && cp a/run.sqlite served");
    change_run(desk, "keyed",
               "UPDATE run SET settings = json_set(settings, '$.env', 'exec:K=sk-123 shop')");
    change_run(desk, "served",
               "UPDATE run SET settings = "
               "json_set(settings, '$.env', 'openenv:http://localhost,reset.key=sk-123')");
    shell_ok(desk, "hairpin report keyed served keyed --out k.html && ! grep -q sk-123 k.html");
    g_autoptr(json_t) data = data_new("k.html");
    assert_contains(json_string_value(at(data, "runs.1.settings.env")),
                    "openenv:http://localhost,<withheld:");
    assert_contains(json_string_value(at(data, "runs.2.settings.env")), "exec:<withheld:");
    g_assert_true(json_equal(at(data, "runs.0.settings.env"), at(data, "runs.2.settings.env")));
}

static void test_pools_long_curves(void)
{
    train();
    shell_ok(desk, "hairpin report long");
    g_autoptr(json_t) data = data_new("long/report.html");
    const json_t *stage = at(data, "runs.0.stages.0");
    g_assert_cmpuint(json_array_size(at(stage, "curve.step")), ==, 200);
    g_assert_cmpfloat(number_at(stage, "curve.tokens.199"), ==, 10000);
    g_assert_cmpfloat(number_at(stage, "curve.metrics.loss.1"), ==, 8);
    /* Steps 1 to 15 won 29 of 60 tasks, whose Wilson interval is 0.3618 to 0.6069. */
    static const double expected[] = {29.0 / 60, 0.3618, 0.6069, 60};
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        g_assert_cmpfloat_with_epsilon(
            json_number_value(json_array_get(at(stage, "curve.success.1"), i)), expected[i], 1e-4);
    g_assert_cmpfloat(number_at(stage, "by_kind.first.success"), ==, 1);
    g_assert_cmpfloat_with_epsilon(number_at(stage, "by_kind.later.success"), 1.0 / 3, 1e-6);
}

static void test_says_what_it_left_out(void)
{
    train();
    g_autoptr(json_t) result = shell_json(desk, "hairpin report long --megabytes 1 --json");
    g_autoptr(GBytes) page = hp_test_read(desk, "long/report.html");
    g_assert_cmpfloat(g_bytes_get_size(page), ==, number_at(result, "bytes"));
    g_assert_cmpfloat_with_epsilon(g_bytes_get_size(page), 995000, 5000);
    g_assert_cmpfloat(number_at(result, "runs.0.left_out.0.episodes"), ==, 4000);

    g_autoptr(json_t) data = data_new("long/report.html");
    const json_t *trees = at(data, "trees");
    g_assert_cmpfloat(json_array_size(trees), ==, number_at(result, "runs.0.left_out.0.kept"));
    size_t n_by_tenth[10][2] = {{0}}, n_rare = 0;
    for (size_t i = 0; i < json_array_size(trees); i++) {
        const json_t *episode = at(json_array_get(trees, i), "episodes.0");
        n_by_tenth[(size_t)(number_at(episode, "step") - 1) / 100]
                  [(size_t)hp_json_get_number(episode, "success")]++;
        n_rare += json_object_get(episode, "error") != NULL;
    }
    g_assert_cmpuint(n_rare, ==, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(n_by_tenth); i++)
        for (size_t won = 0; won < 2; won++)
            g_assert_cmpfloat_with_epsilon(n_by_tenth[i][won], json_array_size(trees) / 20.0, 4);
    g_autofree char *text = shell_text(desk, "hairpin report long --megabytes 1");
    assert_contains(text, "of 4000 from the training of stage 0");
}

static void test_reads_a_run_under_way(void)
{
    train();
    g_autofree char *folder = g_build_filename(desk, "long", NULL);
    g_autoptr(HpStore) writer = hp_store_open(folder, true, NULL);
    g_assert_true(hp_database_script(hp_store_get_database(writer), "DELETE FROM episodes", NULL));
    g_autofree char *text = shell_text(desk, "hairpin report long");
    assert_contains(text, "long, as of its last checkpoint: 4000 of 4000 episodes");
}

static void test_replaces_only_a_report(void)
{
    train();
    hp_test_write(desk, "report.html", "<!doctype html>\n<p>Mine");
    static const char *const refusals[][2] = {
        {"hairpin report a long", "report.html exists, and is not a report"},
        {"hairpin report a --out a/run.sqlite", "is not a report"},
        {"hairpin report a --out long", "not a plain file"},
        {"ln -s r.yaml link && hairpin report a --out link", "not a plain file"},
        {"hairpin report a model --out new.html", "model is not a run"},
        {"hairpin report", "needs RUN"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autoptr(Outcome) outcome = shell(desk, refusals[i][0]);
        assert_refused(outcome, 2, refusals[i][1]);
    }
    shell_ok(desk, "grep -q Mine report.html && rm report.html link && test ! -e new.html");
}

/* ---- In Chromium ---- */

#define TEXT(selector) "one('" selector "').textContent"
#define PAPER "getComputedStyle(document.body).backgroundColor"

static void check_results(Viewer *viewer)
{
    viewer_assert(viewer, "all('.cards .card').length === 3 && all('.band').length === 1");
    viewer_assert(viewer, TEXT("#results") ".includes('low' + " ODD_JS ")");
    viewer_assert(viewer, "/during stage 0, sft4,000.*of \\d+ steps/.test(" TEXT("#results") ")");
    g_autoptr(json_t) n_diamonds = viewer_ask(viewer, "all('.hollow').length");
    g_assert_cmpfloat(json_number_value(n_diamonds), ==,
                      count("SELECT count(*) AS n FROM validations"));
    viewer_assert(viewer, "(one('.chart').focus(), true)");
    viewer_press(viewer, "ArrowRight ArrowRight");
    viewer_assert(viewer, TEXT(".readout") ".endsWith('sft step 2, validation, on 2 tasks')");
    viewer_press(viewer, "ArrowLeft");
    viewer_assert(viewer, "/^a \\d+% \\(\\d+ to \\d+\\) before training, on 2 tasks$/.test(" TEXT(
                              ".readout") ")");
    viewer_assert(viewer, "!" TEXT("svg") ".includes('10K')");
    viewer_assert(viewer, "(one('#results select').value = 'tokens', "
                          "one('#results select').dispatchEvent(new Event('change')))");
    viewer_assert(viewer, TEXT("svg") ".includes('10K')");
    viewer_assert(viewer, "(one('#results details').open = true)");

    viewer_press(viewer, "3");
    viewer_assert(viewer, TEXT("#costs") ".includes('ranking actions') && one('#results').hidden");
    viewer_press(viewer, "4");
    viewer_assert(viewer, TEXT("#settings") ".includes('stages.2.methodpivotopd')");
}

static void check_episodes(Viewer *viewer)
{
    viewer_press(viewer, "2 p");
    viewer_assert(viewer, "document.activeElement === one('.pivotal')");
    viewer_assert(viewer, TEXT(".pivotal .reply") ".startsWith('down')");
    viewer_assert(viewer, TEXT(".aside.gold .reply") " === String.raw`up <b>€\\x1b[1m`");
    viewer_assert(viewer, TEXT(".start") " === 'Rung 0. ' + " ODD_JS " + ' \\ufffd\\ufffd'");

    viewer_follow(viewer, "episodes?run=0&part=2t&role=pivot&text=rung+0");
    viewer_assert(viewer, "all('.row').some((row) => (row.click(), one('.recovery .token.up, "
                          ".recovery .token.down')))");
    viewer_assert(viewer, "one('.recovery').getBoundingClientRect().left >= "
                          "one('.pivotal').getBoundingClientRect().right");

    viewer_follow(viewer, "episodes?run=0&part=1t&outcome=won");
    g_autoptr(json_t) n_rows = viewer_ask(viewer, "all('.row').length");
    g_assert_cmpfloat(json_number_value(n_rows), ==,
                      count("SELECT sum(success) AS n FROM episodes WHERE stage = 1 AND step"));
    viewer_assert(viewer, "all('.row').some((row) => (row.click(), "
                          "one('.reply .up')?.title === 'weight +0.707'))");
    viewer_assert(viewer, "getComputedStyle(one('.reply .up')).backgroundColor !== "
                          "getComputedStyle(one('.reply .forced')).backgroundColor");

    viewer_follow(viewer, "episodes?run=0&part=0t");
    viewer_press(viewer, "j j k");
    viewer_assert(viewer, "all('.row')[1].ariaCurrent === 'true'");
    viewer_press(viewer, "/ a 1 < Enter j");
    viewer_assert(viewer, "all('.row .task').map((task) => task.textContent).join() === "
                          "['a1' + " ODD_JS ", 'a1' + " ODD_JS "].join()");
    viewer_assert(viewer, "all('.row')[1].ariaCurrent === 'true'");
}

static void check_search_tree(Viewer *viewer)
{
    viewer_follow(viewer, "episodes?run=0&part=3t");
    viewer_assert(viewer, "one('.alternatives') !== null");
    viewer_press(viewer, "b Home ArrowLeft");
    viewer_assert(viewer, "document.activeElement.ariaExpanded === 'false' && "
                          "!document.activeElement.nextSibling.matches('[aria-level=\"2\"]')");
    viewer_assert(viewer, "all('[aria-level=\"1\"]:not(.goes-on) > :nth-child(3)')"
                          ".reduce((n, visits) => n + Number(visits.textContent), 0) === 8");
    viewer_press(viewer, "ArrowRight ArrowDown");
    viewer_assert(viewer, "document.activeElement.ariaLevel === '2'");
    viewer_assert(viewer, "all('.row').some((row) => (row.click(), one('.pairs .up')))");
    viewer_assert(viewer, TEXT(".pairs .up") ".startsWith('up')");
    viewer_press(viewer, "b b Enter");
    viewer_assert(viewer, "one('.tree') === null && one('.transcript') !== null");
}

static void check_chat(Viewer *viewer)
{
    viewer_follow(viewer, "episodes?run=2");
    viewer_assert(viewer, TEXT(".start summary") " === 'tools: lookup, refund'");
    viewer_assert(viewer, "all('.message').map((said) => said.textContent).join() === "
                          "'systemLook first.,userRefund order 7.,toolpaid 19.99,toolrefunded'");
}

/* The requests are those of own_agent.py's `rewrites`. */
static void check_changed_prompts(Viewer *viewer)
{
    viewer_open(viewer, desk, "own/report.html");
    viewer_follow(viewer, "episodes?run=0");
    viewer_assert(viewer, "all('.observation').map((seen) => [...seen.querySelectorAll('.note, "
                          "summary, .message')].map((part) => part.textContent).join()).join('|') "
                          "=== 'systemTriage.,userHelp.|"
                          "A new conversation:,tools: pay,userServe.,limits on the reply|"
                          "The next prompt goes on from turn 1:,userMore.|"
                          "The next prompt goes on from message 1 of turn 3:,userAnew.|'");
}

static void check_oldest_format(Viewer *viewer)
{
    viewer_open(viewer, desk, "old/report.html");
    viewer_assert(viewer,
                  TEXT(".verdict") ".includes('The run stands for the weights after step 2')");
    viewer_press(viewer, "3 2");
    viewer_assert(viewer, "one('.pivotal') !== null");
}

static void check_themes(Viewer *viewer)
{
    viewer_assert(viewer, PAPER " === 'rgb(246, 245, 242)'");
    viewer_press(viewer, "t");
    viewer_assert(viewer, PAPER " === 'rgb(20, 22, 26)'");
    viewer_press(viewer, "t ?");
    viewer_assert(viewer, "one('dialog').open");
    viewer_press(viewer, "Enter");
    viewer_assert(viewer, "!one('dialog').open");
    viewer_send(viewer, "Emulation.setEmulatedMedia",
                "{'features': [{'name': 'prefers-color-scheme', 'value': 'dark'}]}");
    viewer_open(viewer, desk, "empty.html");
    viewer_assert(viewer, PAPER " === 'rgb(20, 22, 26)'");
}

static void test_in_chromium(void)
{
    if (!hp_test_has_chromium())
        return;
    train();
    shell_ok(
        desk,
        "mkdir new old && cp a/run.sqlite new && cp tests/fixtures/runs/format-2/*.sqlite old");
    change_run(desk, "new",
               "DELETE FROM steps; DELETE FROM episodes; DELETE FROM evaluations;"
               "DELETE FROM validations; DELETE FROM checkpoints");
    hp_test_write(desk, "chat.yaml",
                  "model: tests/fixtures/qwen2\nenv: exec:sh tests/cli/refunds.sh\nthreads: 1\n"
                  "eval_tasks: 0\nstages: [{method: sft, episodes: 1, hinted: 0}]\n");
    shell_ok(desk, "hairpin train chat.yaml --out chat");
    hp_test_write(desk, "tasks.jsonl",
                  "{\"id\": 1, \"split\": \"train\", \"mode\": \"rewrites\"}\n");
    shell_ok(desk, "hairpin train chat.yaml 'env=agent:python3 -S tests/fixtures/own_agent.py' "
                   "task_file=tasks.jsonl validations=0 max_reply_tokens=2 stages.0.method=rft "
                   "stages.0.steps=1 stages.0.tasks=1 stages.0.group=1 --out own");
    shell_ok(desk,
             "hairpin report a long chat --megabytes 1 --out both.html && hairpin report own && "
             "hairpin report new --out empty.html && hairpin report old");
    g_autoptr(Viewer) viewer = viewer_new();
    viewer_open(viewer, desk, "both.html");
    check_results(viewer);
    check_episodes(viewer);
    check_search_tree(viewer);
    check_chat(viewer);
    viewer_assert(viewer, "all('img').length === 0 && all('script').length === 2");
    check_changed_prompts(viewer);
    check_oldest_format(viewer);
    check_themes(viewer);
    viewer_press(viewer, "3 4 2 j p b");
    viewer_assert(viewer, TEXT(".reader") ".startsWith('No episode')");
    g_assert_cmpstr(viewer_get_complaints(viewer), ==, "");

    /* The policy holds, and the viewer would have heard. */
    viewer_assert(viewer, "fetch('empty.html').then(() => false, () => true)");
    assert_contains(viewer_get_complaints(viewer), "Content Security Policy");
}

/* ---- In the terminal ---- */

static void test_terminal_gets_only_text(void)
{
    static const char *const lines[] = {
        "hairpin show a@2 --step 1 --episodes 20",
        "hairpin eval model --env '" ENV "' threads=1",
        "hairpin blame log.jsonl --env '" ENV "' replay=true",
        "printf '?\\n!\\nbreak\\n' | hairpin play '" ENV "'",
        "hairpin play household --task \"$(cat odd)\"",
        "ln -s a \"$(cat odd)\" && hairpin report \"$(cat odd)\"",
    };
    train();
    hp_test_write(desk, "odd",
                  "\033]0;title\a\xc2\x9b"
                  "2J");
    g_autoptr(json_t) log = hp_test_json(
        "{'task': 'a1</script><!--<script><img src=x onerror=alert(1)>\\u001b]0;title\\u0007"
        "\\u009b2J', 'messages': [{'role': 'assistant', 'content': 'down \\u001b[2J'}]}");
    g_autofree char *line = json_dumps(log, 0);
    hp_test_write(desk, "log.jsonl", line);
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_test_message("%s", lines[i]);
        g_autoptr(Outcome) outcome = shell(desk, lines[i]);
        g_autofree char *text = g_strconcat(outcome->out, outcome->err, NULL);
        assert_contains(text, "\\x1b]0;title\\x07\\x9b2J");
        g_assert_true(g_utf8_validate(text, -1, NULL));
        for (const char *letter = text; *letter; letter = g_utf8_next_char(letter))
            g_assert_true(*letter == '\n' || !g_unichar_iscntrl(g_utf8_get_char(letter)));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/report/holds-the-run-without-its-model",
                    test_holds_the_run_without_its_model);
    g_test_add_func("/report/withholds-commands", test_withholds_commands);
    g_test_add_func("/report/pools-long-curves", test_pools_long_curves);
    g_test_add_func("/report/says-what-it-left-out", test_says_what_it_left_out);
    g_test_add_func("/report/reads-a-run-under-way", test_reads_a_run_under_way);
    g_test_add_func("/report/replaces-only-a-report", test_replaces_only_a_report);
    g_test_add_func("/report/in-chromium", test_in_chromium);
    g_test_add_func("/report/terminal-gets-only-text", test_terminal_gets_only_text);
    int status = g_test_run();
    g_free(desk);
    return status;
}
