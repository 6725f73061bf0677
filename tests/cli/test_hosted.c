/* Commands whose teacher or agent is a hosted model, and runs that stop for want of progress. */
#include "cli/program.h"
#include "support/mock_chat.h"

#include <stdatomic.h>
#include <string.h>

#define KEY "sk-very-secret"
#define RECIPE                                                                                     \
    "model: model\nenv: household:easy\nmax_turns: 3\neval_tasks: 0\nthreads: 1\n"                 \
    "search: {rollouts: 4, proposals: 2}\nhosted: {concurrency: 1}\n"                              \
    "stages:\n  - {method: pivotopd, steps: 3, tasks: 2, group: 1, recovery_turns: 1}\n"

typedef struct {
    char *desk;
    MockChat *chat;
    atomic_size_t refused; /* the request that gets a 401, counted from 1 */
} Scene;

/* As an agent it takes the last action on offer, and as a teacher it finds fault with turn 1. */
static void answer(void *data, const MockRequest *request, MockResponse *response)
{
    const Scene *scene = data;
    g_assert_nonnull(strstr(request->head, KEY));
    const char *offer = strstr(mock_last_message(request), "Choose from: ");
    if (request->index + 1 == scene->refused) {
        response->status = 401;
        g_string_assign(response->body, "wrong key: " KEY);
    } else if (offer) {
        const char *mark = strchr(offer, ';') ? strrchr(offer, ';') : strchr(offer, ':');
        g_autofree char *text = g_strdup_printf("Hm.\nAction:%s.", mark + 1);
        mock_reply(response, text);
    } else {
        g_autoptr(json_t) record =
            json_loads(mock_last_message(request), JSON_DISABLE_EOF_CHECK, NULL);
        json_t *all = hp_test_json("{'mistakes': [{'turn': 1, 'action': 'fly'}], 'done': true, "
                                   "'lesson': 'Look.', 'order': [2, 1]}");
        json_object_set(all, "action", json_array_get(json_object_get(record, "allowed_next"), 0));
        mock_reply_tagged_take(request, response, all);
    }
}

static Scene *scene_new(void)
{
    Scene *scene = g_new0(Scene, 1);
    scene->desk = desk_new(RECIPE);
    scene->chat = mock_chat_new(answer, scene);
    return scene;
}

static void scene_free(Scene *scene)
{
    mock_chat_free(scene->chat);
    g_free(scene->desk);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

/* In the line, $URL is the mock's address. */
static Outcome *try_line(const Scene *scene, const char *line)
{
    g_autofree char *whole =
        g_strdup_printf("URL='%s,key=OPENAI_API_KEY'; %s", mock_chat_get_spec(scene->chat), line);
    Outcome *outcome = shell(scene->desk, whole);
    g_assert_null(strstr(outcome->out, KEY));
    g_assert_null(strstr(outcome->err, KEY));
    return outcome;
}

static json_t *run_line(const Scene *scene, const char *line)
{
    g_autoptr(Outcome) outcome = try_line(scene, line);
    assert_status(outcome, 0);
    return json_loads(outcome->out, JSON_DISABLE_EOF_CHECK, NULL);
}

static void test_resume_pays_once(void)
{
    g_autoptr(Scene) scene = scene_new();
    g_autoptr(json_t) whole =
        run_line(scene, "hairpin train r.yaml teacher=$URL --out whole --json");
    size_t n = mock_chat_count_requests(scene->chat);
    g_assert_cmpfloat(number_at(whole, "stages.0.history.0.metrics.pivots"), >, 0);
    g_assert_cmpfloat(number_at(whole, "stages.0.history.0.metrics.hosted_tokens"), ==,
                      MOCK_TOKENS *
                          number_at(whole, "stages.0.history.0.metrics.hosted_questions"));

    scene->refused = 2 * n; /* the run's last */
    g_autoptr(Outcome) stopped = try_line(scene, "hairpin train r.yaml teacher=$URL --out broken");
    assert_refused(stopped, 1, "status 401");
    g_autoptr(json_t) saved = run_line(scene, "hairpin show broken --json");
    g_assert_cmpuint(json_array_size(at(saved, "stages.0.history")), ==, 2);
    g_autoptr(Outcome) capped = try_line(scene, "hairpin resume broken hosted.budget_tokens=20");
    assert_refused(capped, 1, "raise hosted.budget_tokens");
    g_autoptr(json_t) resumed = run_line(scene, "hairpin resume broken --json");
    g_assert_cmpuint(mock_chat_count_requests(scene->chat), ==, 2 * n + 1);
    g_assert_cmpfloat(number_at(resumed, "stages.0.history.2.metrics.hosted_cached"), >, 0);
    g_assert_true(
        same_weights(scene->desk, "whole/checkpoints/stage-0", "broken/checkpoints/stage-0"));
    shell_ok(scene->desk, "grep -rq Look broken && ! grep -r " KEY " whole broken");
}

static void test_hosted_agent(void)
{
    g_autoptr(Scene) scene = scene_new();
    g_autoptr(json_t) played = run_line(
        scene, "hairpin eval $URL --env household:easy --tasks 2 max_turns=3 --judge self --json");
    g_assert_cmpfloat(number_at(played, "turns"), ==, 3);
    g_assert_cmpfloat(number_at(played, "judge.false_wins"), ==, 2);
    g_assert_cmpfloat(number_at(played, "hosted.tokens"), ==, (2 * 3 + 2) * MOCK_TOKENS);
    g_autoptr(json_t) searched =
        run_line(scene, "hairpin eval $URL --env household:easy --tasks 1 max_turns=2 --search "
                        "search.tokens=100 --json");
    g_assert_cmpfloat(number_at(searched, "best_of_n.tries"), ==, 100.0 / (2 * MOCK_TOKENS));
    g_assert_cmpfloat(number_at(searched, "critic.rankings"), >, 0);
    g_assert_cmpstr(hp_json_get_string(searched, "selection"), ==, "ucb");
    g_autoptr(Outcome) unsure =
        try_line(scene, "hairpin eval $URL --env household:easy --search --selection unsure");
    assert_refused(unsure, 2, "needs a local model");
}

static void test_pairs_of_a_hosted_agent(void)
{
    g_autoptr(Scene) scene = scene_new();
    g_autoptr(json_t) run = run_line(
        scene, "hairpin train r.yaml model=$URL stages.0.method=agentq search.proposals=16 "
               "search.rollouts=16 search.critic=teacher eval_tasks=5 --out run --json");
    g_assert_true(json_is_true(at(run, "finished")));
    g_autoptr(json_t) pair =
        run_line(scene, "hairpin export run --format dpo --out p.jsonl >&2 && cat p.jsonl");
    g_assert_cmpstr(json_string_value(at(pair, "prompt.0.role")), ==, "system");
    assert_contains(json_string_value(at(pair, "chosen.0.content")), "Action: ");
    g_assert_false(json_equal(at(pair, "chosen"), at(pair, "rejected")));
    g_autoptr(json_t) blamed =
        run_line(scene, "hairpin blame run --step 1 --recovery --replays 1 --mistakes 1 --json");
    g_assert_cmpfloat(number_at(blamed, "recovery.of"), ==, 1);
    g_autoptr(json_t) other = run_line(
        scene,
        "hairpin blame run --step 1 --policy $URL --recovery --replays 1 --mistakes 1 --json");
    g_assert_true(json_equal(at(other, "hosted"), at(blamed, "hosted"))); /* as many turns */
    g_autoptr(Outcome) refused = try_line(scene, "hairpin export run --format hf --out hf");
    assert_refused(refused, 2, "hosted model");
}

static void test_local_teacher_is_pinned(void)
{
    g_autoptr(Scene) scene = scene_new();
    g_autoptr(json_t) run = run_line(
        scene, "hairpin train r.yaml stages.0.method=sft stages.0.episodes=2 --out master >&2 && "
               "hairpin train r.yaml teacher=master stages.0.method=opd --out run --json");
    shell_ok(scene->desk, "grep '^teacher: /.*/master@0$' run/recipe.yaml");
    g_assert_cmpfloat(number_at(run, "stages.0.history.0.metrics.grad_norm"), >, 0);
}

static void test_stops_when_nothing_is_learnt(void)
{
    g_autoptr(Scene) scene = scene_new();
    g_autoptr(Outcome) stopped =
        try_line(scene, "hairpin train r.yaml stages.0.method=grpo stages.0.steps=8 --out run");
    assert_refused(stopped, 1, "learnt nothing for 5 steps");
    assert_refused(stopped, 1, "the rewards were equal");
    g_autoptr(json_t) saved = run_line(scene, "hairpin show run --json");
    g_assert_cmpuint(json_array_size(at(saved, "stages.0.history")), ==, 5);
    g_autoptr(json_t) resumed = run_line(scene, "hairpin resume run --json");
    g_assert_true(json_is_true(at(resumed, "finished")));
}

static const struct Refusal {
    const char *name, *keys, *says;
} refusals[] = {
    {"misspelt", "teacher=expret", "expert?"},
    {"no-scheme", "teacher=localhost:1/v1", "starts with http"},
    {"unused-key", "stages.0.method=grpo teacher=$URL,key=" KEY, "environment variable"},
    {"opd-by-text", "stages.0.method=opd teacher=$URL", "second local model"},
    {"opd-by-expert", "stages.0.method=opd", "second local model"},
    {"training-hosted", "model=$URL", "can't train a hosted model"},
};

static void test_refusal(const void *data)
{
    const struct Refusal *refusal = data;
    g_autoptr(Scene) scene = scene_new();
    g_autofree char *line = g_strconcat("hairpin train r.yaml --out run ", refusal->keys, NULL);
    g_autoptr(Outcome) outcome = try_line(scene, line);
    assert_refused(outcome, 2, refusal->says);
    g_assert_false(hp_test_exists(scene->desk, "run"));
}

int main(int argc, char **argv)
{
    g_setenv("OPENAI_API_KEY", KEY, TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/hosted/resume-pays-once", test_resume_pays_once);
    g_test_add_func("/hosted/agent", test_hosted_agent);
    g_test_add_func("/hosted/pairs", test_pairs_of_a_hosted_agent);
    g_test_add_func("/teacher/local-is-pinned", test_local_teacher_is_pinned);
    g_test_add_func("/patience", test_stops_when_nothing_is_learnt);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/teacher/refused/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
