/* Training through exec:, by each way back to an earlier turn, and with a program that breaks. */
#include "cli/program.h"
#include "support/climb.h"

#define PIVOTOPD "{method: pivotopd, steps: 2, tasks: 4, group: 2, lr: 0.01}"
#define AGENTQ "{method: agentq, selection: ucb, steps: 1, tasks: 4, lr: 0.01}"

static char *climb_desk_new(const char *quirks, const char *stage)
{
    g_autofree char *spec = hp_test_climb_spec(quirks);
    g_autofree char *recipe =
        g_strdup_printf("model: model\nenv: \"%s\"\nteacher: expert\nthreads: 1\neval_tasks: 4\n"
                        "live_episodes: 4\nsearch: {rollouts: 6, proposals: 2}\nstages: [%s]\n",
                        spec, stage);
    return desk_new(recipe);
}

static const struct Way {
    const char *path, *quirks, *stage;
    const char *made, *dropped; /* metrics of what going back gave, and of what it lost */
} ways[] = {
    {"/outside/pivotopd/by-replay", "ledger", PIVOTOPD, "recoveries", "dropped_replay"},
    {"/outside/pivotopd/by-snapshots", "snapshots clock", PIVOTOPD, "recoveries", "dropped_replay"},
    {"/outside/agentq/by-replay", "ledger", AGENTQ, "pairs", "dropped_branches"},
    {"/outside/agentq/by-snapshots", "snapshots clock", AGENTQ, "pairs", "dropped_branches"},
};

static void check_way(gconstpointer data)
{
    const struct Way *way = data;
    g_autofree char *desk = climb_desk_new(way->quirks, way->stage);
    bool replays = !strstr(way->quirks, "snapshots");
    if (replays) {
        g_autoptr(Outcome) refused = shell(desk, "hairpin train r.yaml");
        assert_refused(refused, 2, "replay=true");
        g_autofree char *spec = hp_test_climb_spec(way->quirks);
        g_autofree char *line = g_strdup_printf("hairpin eval model --env \"%s\" --search", spec);
        g_autoptr(Outcome) searched = shell(desk, line);
        assert_refused(searched, 2, "replay=true");
        g_assert_false(hp_test_exists(desk, "ledger"));
    }
    g_autoptr(json_t) summary = shell_json(desk, replays ? "hairpin train r.yaml replay=true --json"
                                                         : "hairpin train r.yaml --json");
    const json_t *metrics = at(summary, "stages.0.history.0.metrics");
    g_assert_cmpfloat(number_at(metrics, way->made), >, 0);
    g_assert_cmpfloat(number_at(metrics, way->dropped), ==, 0);
    g_assert_cmpfloat(number_at(metrics, "errors"), ==, 0);
    g_assert_cmpfloat(number_at(metrics, "grad_norm"), >, 0);
}

static void test_unknown_scale_stops_the_run(void)
{
    g_autofree char *desk = climb_desk_new("snapshots percent", PIVOTOPD);
    g_autoptr(Outcome) outcome = shell(desk, "hairpin train r.yaml");
    g_assert_cmpint(outcome->status, ==, 1);
    g_assert_nonnull(strstr(outcome->err, "a return of 100 and no \"success\""));
}

static void test_crashes_are_counted(void)
{
    g_autofree char *desk = desk_new(""), *spec = hp_test_climb_spec("crash-on-odd");
    g_autofree char *line =
        g_strdup_printf("hairpin eval model --env \"%s\" --split test threads=1 --json", spec);
    g_autoptr(json_t) summary = shell_json(desk, line);
    g_assert_cmpfloat(number_at(summary, "tasks"), ==, 20);
    g_assert_cmpfloat(number_at(summary, "errors"), ==, 10);

    g_autofree char *broken = climb_desk_new("snapshots crash-always", PIVOTOPD);
    g_autoptr(Outcome) trained = shell(broken, "hairpin train r.yaml --out run");
    g_autoptr(Outcome) evaluated = shell(broken, "hairpin eval run");
    assert_status(trained, 1);
    assert_contains(trained->err, "4 of the evaluation's 4 episodes failed");
    assert_status(evaluated, 1);
    assert_contains(evaluated->err, "Traceback: the rope broke");
}

/* The program is named by a relative path, and crashes until the file `mended` is there. */
static void test_stop_and_resume_elsewhere(void)
{
    g_autofree char *desk = climb_desk_new("", PIVOTOPD), *spec = hp_test_climb_spec("snapshots");
    g_autofree char *script =
        g_strconcat(strchr(spec, ':') + 1, " $(test -e mended || echo crash-always)", NULL);
    hp_test_write(desk, "climb.sh", script);
    g_autoptr(Outcome) stopped =
        shell(desk, "hairpin train r.yaml 'env=exec:sh climb.sh' eval_tasks=0 --out run");
    assert_status(stopped, 1);
    assert_contains(stopped->err, "Traceback: the rope broke");
    shell_ok(desk, "touch mended && mkdir away && cd away && hairpin resume ../run");
    shell_ok(desk, "hairpin train r.yaml 'env=exec:sh climb.sh' eval_tasks=0 --out whole");
    g_assert_true(same_weights(desk, "run/checkpoints/stage-0", "whole/checkpoints/stage-0"));
}

/* With snapshots, and without leave to replay. */
static void test_served_equals_built_in(void)
{
    g_autofree char *desk =
        desk_new("model: model\nteacher: expert\nthreads: 1\neval_tasks: 0\nmax_turns: 3\n"
                 "stages: [{method: pivotopd, steps: 1, tasks: 1, group: 2}]\n");
    shell_ok(desk, "hairpin train r.yaml env=household:easy --out inside");
    shell_ok(desk,
             "hairpin train r.yaml 'env=exec:hairpin play household:easy --json' --out outside");
    g_assert_true(same_weights(desk, "inside/checkpoints/stage-0", "outside/checkpoints/stage-0"));
}

static void test_play_a_chat(void)
{
    g_autofree char *desk = desk_new(""), *spec = hp_test_climb_spec("chat");
    g_autofree char *line = g_strdup_printf("printf 'look {}\\nup\\n' | hairpin play \"%s\"", spec);
    g_autofree char *shown = shell_text(desk, line);
    assert_contains(shown,
                    "offered: {\"name\": \"look\"}\nsystem: Be safe.\nuser: Climb from 0 at 0\n"
                    "> tool: Rung 0 at 0\n> user: Rung 1 at 0\nWon after 2 turns");
}

/* Its actions may do something real, so the plan never goes back to an earlier turn unasked. */
static void test_plan_respects_effects(void)
{
    g_autofree char *desk = climb_desk_new("", "{method: sft}");
    shell_ok(desk, "sed -i '/^stages/,$d' r.yaml");
    const char *line = "hairpin train r.yaml teacher=none max_minutes=0.001 --json";
    g_autoptr(json_t) real = shell_json(desk, line);
    g_assert_cmpstr(json_string_value(at(real, "stages.1.method")), ==, "grpo");
    g_autofree char *allowed = g_strconcat(line, " replay=true", NULL);
    g_autoptr(json_t) safe = shell_json(desk, allowed);
    g_assert_cmpstr(json_string_value(at(safe, "stages.0.method")), ==, "agentq");
}

/* grpo alone would leave a model that can act only under the constraint. */
static void test_plan_teaches_the_form(void)
{
    g_autofree char *desk = climb_desk_new("", "{method: sft, steps: 40, lr: 0.01}");
    shell_ok(desk, "hairpin train r.yaml train=full validations=0 --out taught && "
                   "sed -i '/^stages/,$d' r.yaml");
    const struct {
        const char *keys, *first;
    } cases[] = {{"", "form"}, {"constrain=false", "grpo"}, {"from=taught", "grpo"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *line = g_strconcat(
            "hairpin train r.yaml teacher=none max_minutes=0.001 --json ", cases[i].keys, NULL);
        g_autoptr(json_t) summary = shell_json(desk, line);
        g_assert_cmpstr(json_string_value(at(summary, "stages.0.method")), ==, cases[i].first);
        const json_t *weight = json_object_get(
            at(summary, "settings"), i == 0 ? "stages.1.w_allowed" : "stages.0.w_allowed");
        g_assert_cmpstr(json_string_value(weight), ==, "1");
    }
}

/* A server may have no more sessions than that. */
static void test_dagger_keeps_to_live_episodes(void)
{
    g_autofree char *spec = hp_test_climb_spec("");
    g_autofree char *desk = climb_desk_new("", "{method: dagger, steps: 1, tasks: 4, updates: 2}");
    g_autofree char *line = g_strdup_printf(
        "hairpin train r.yaml replay=true --out wide && hairpin train r.yaml replay=true "
        "env=\"exec:echo started >>starts; %s\" live_episodes=1 --out narrow",
        spec + strlen("exec:"));
    shell_ok(desk, line);
    g_autofree char *starts = shell_text(desk, "cat starts");
    g_assert_cmpstr(starts, ==, "started\n");
    g_assert_true(same_weights(desk, "wide/checkpoints/stage-0", "narrow/checkpoints/stage-0"));
}

static void test_check(void)
{
    g_autofree char *desk = desk_new(""), *spec = hp_test_climb_spec("stingy clock");
    g_autoptr(json_t) sound = shell_json(desk, "hairpin check household:easy --episodes 1 --json");
    g_assert_true(json_is_true(at(sound, "ok")));
    g_autofree char *line = g_strdup_printf("hairpin check \"%s\" replay=true", spec);
    g_autoptr(Outcome) faulty = shell(desk, line);
    assert_refused(faulty, 1, "2 faults");
    assert_contains(faulty->out, "The way back to an earlier turn: replay.");
    assert_contains(faulty->out, "Fault: It always gives 0");
}

int main(int argc, char **argv)
{
    hp_test_climb_if_asked(argc, argv);
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++)
        g_test_add_data_func(ways[i].path, &ways[i], check_way);
    g_test_add_func("/outside/unknown-scale", test_unknown_scale_stops_the_run);
    g_test_add_func("/outside/crashes-are-counted", test_crashes_are_counted);
    g_test_add_func("/outside/stop-and-resume-elsewhere", test_stop_and_resume_elsewhere);
    g_test_add_func("/outside/served-equals-built-in", test_served_equals_built_in);
    g_test_add_func("/outside/play-a-chat", test_play_a_chat);
    g_test_add_func("/outside/plan-respects-effects", test_plan_respects_effects);
    g_test_add_func("/outside/plan-teaches-the-form", test_plan_teaches_the_form);
    g_test_add_func("/outside/dagger-keeps-to-live-episodes", test_dagger_keeps_to_live_episodes);
    g_test_add_func("/outside/check", test_check);
    return g_test_run();
}
