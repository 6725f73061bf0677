/* The user's own teacher_settings: a judge, its rubric, and instructions to the teacher. */
#include "cli/program.h"
#include "support/mock_chat.h"

#include <stdatomic.h>
#include <string.h>

#define RUBRIC "Be brief.\n\nBe kind."
#define INSTRUCTIONS "Prefer to look."
#define RECIPE                                                                                     \
    "model: model\nenv: household:easy\nmax_turns: 2\neval_tasks: 0\nthreads: 1\nhosted: "         \
    "{concurrency: 1}\n"                                                                           \
    "validations: 0\nsearch: {rollouts: 4, proposals: 2, critic: none, graded: true}\n"            \
    "stages: [{method: grpo, steps: 1, tasks: 1, group: 4, theta: 0, selection: ucb}]\n"

typedef struct {
    char *desk;
    MockChat *chat;
    const char *const *scores; /* given in turn, as JSON; NULL to score by the first action */
    size_t n_scores;
    atomic_size_t refused; /* the request that gets a 401, counted from 1 */
} Scene;

static json_t *score_new(const Scene *scene, const MockRequest *request, const json_t *record)
{
    if (scene->scores)
        return json_loads(scene->scores[request->index % scene->n_scores], JSON_DECODE_ANY, NULL);
    return json_real(g_str_hash(json_string_value(at(record, "turns.0.action"))) % 11 / 10.0);
}

static void answer(void *data, const MockRequest *request, MockResponse *response)
{
    const Scene *scene = data;
    if (request->index + 1 == scene->refused) {
        response->status = 401;
        return;
    }
    const char *system = json_string_value(at(request->body, "messages.0.content"));
    g_autoptr(json_t) record = json_loads(mock_last_message(request), JSON_DISABLE_EOF_CHECK, NULL);
    json_t *all = hp_test_json("{'mistakes': [{'turn': 1, 'action': 'inventory'}], 'lesson': '', "
                               "'action': 'inventory', 'reason': 'So.', 'done': true}");
    bool scores = strstr(mock_last_message(request), "\"score\"");
    if (scores)
        json_object_set_new(all, "score", score_new(scene, request, record));
    if (!strstr(mock_last_message(request), "\"done\""))
        assert_contains(system, scores ? RUBRIC : INSTRUCTIONS);
    g_assert_false(scores && strstr(system, INSTRUCTIONS));
    mock_reply_tagged_take(request, response, all);
}

static Scene *scene_new(const char *const *scores, size_t n_scores)
{
    Scene *scene = g_new0(Scene, 1);
    scene->desk = desk_new(RECIPE);
    scene->scores = scores;
    scene->n_scores = n_scores;
    scene->chat = mock_chat_new(answer, scene);
    g_setenv("URL", mock_chat_get_spec(scene->chat), TRUE);
    hp_test_write(scene->desk, "rubric",
                  "\xef\xbb\xbf"
                  "Be brief.\r\n\r\n\r\nBe kind.\r\n");
    hp_test_write(scene->desk, "told", INSTRUCTIONS);
    return scene;
}

static void scene_free(Scene *scene)
{
    mock_chat_free(scene->chat);
    g_free(scene->desk);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

#define EVAL "hairpin eval model --env household:easy max_turns=1 threads=1 hosted.concurrency=1 "

static void test_eval(void)
{
    const char *scores[] = {"0.7", "7", "\"0.5\"", "null", "0", "-0.1", "1"};
    g_autoptr(Scene) scene = scene_new(scores, G_N_ELEMENTS(scores));
    g_autoptr(json_t) result =
        shell_json(scene->desk, EVAL "--tasks 7 judge=$URL rubric=rubric --json");
    g_assert_cmpfloat(number_at(result, "tasks"), ==, 7);
    g_assert_cmpfloat(number_at(result, "unjudged"), ==, 3);
    g_assert_cmpfloat(number_at(result, "success"), ==, 0.5);
    g_assert_cmpfloat_with_epsilon(number_at(result, "reward"), 2.2 / 4, 1e-9);
    g_autofree char *text =
        shell_text(scene->desk, EVAL "--tasks 7 judge=$URL rubric=rubric pass_score=1");
    assert_contains(text, "success  25.0% [4.6, 69.9] of 4 tasks, leaving out 3");
    assert_contains(text, "the score is not a number from 0 to 1");

    g_autoptr(json_t) verdicts = shell_json(scene->desk, EVAL "--tasks 2 judge=$URL --json");
    g_assert_cmpfloat(number_at(verdicts, "success"), ==, 1);
    g_assert_cmpfloat(number_at(verdicts, "reward"), ==, 1);
}

static void test_no_answers(void)
{
    const char *scores[] = {"\"good\""};
    g_autoptr(Scene) scene = scene_new(scores, 1);
    g_autoptr(Outcome) played = shell(scene->desk, EVAL "--tasks 2 judge=$URL rubric=rubric");
    assert_refused(played, 1, "no episode was scored");
    g_autoptr(Outcome) trained =
        shell(scene->desk, "hairpin train r.yaml judge=$URL rubric=rubric eval_tasks=1");
    assert_refused(trained, 1, "the judge gave no answer");
    assert_contains(trained->out, "no task was scored");
}

/* Were the missing score a 0, the group's rewards would differ. */
static void test_unjudged_is_left_out(void)
{
    const char *scores[] = {"0.8", "null", "0.8", "0.8"};
    g_autoptr(Scene) scene = scene_new(scores, G_N_ELEMENTS(scores));
    g_autoptr(json_t) run =
        shell_json(scene->desk, "hairpin train r.yaml judge=$URL rubric=rubric --json");
    const json_t *metrics = at(run, "stages.0.history.0.metrics");
    g_assert_cmpfloat(number_at(metrics, "unjudged"), ==, 1);
    g_assert_cmpfloat(number_at(metrics, "equal_groups"), ==, 1);
    g_assert_cmpfloat(number_at(metrics, "success"), ==, 1);
    g_assert_cmpfloat_with_epsilon(number_at(metrics, "reward"), 0.8, 1e-9);
}

/* No task can be won in two turns, so all that a method learns comes from the judge. */
static void test_method(const void *method)
{
    const char *scores[] = {"0.9", "0.1", "0.3", "null"};
    g_autoptr(Scene) scene = scene_new(scores, G_N_ELEMENTS(scores));
    g_autofree char *line = g_strconcat(
        "hairpin train r.yaml judge=$URL rubric=rubric --json stages.0.method=", method, NULL);
    g_autoptr(json_t) run = shell_json(scene->desk, line);
    const json_t *metrics = at(run, "stages.0.history.0.metrics");
    g_assert_cmpfloat(number_at(metrics, "grad_norm"), >, 0);
    g_assert_cmpfloat_with_epsilon(number_at(metrics, "success"), 1 / 3.0, 1e-9);
    g_assert_cmpfloat_with_epsilon(number_at(metrics, "reward"), 1.3 / 3, 1e-9);
    g_assert_cmpuint(mock_chat_count_requests(scene->chat), ==, 4);
}

#define TAUGHT                                                                                     \
    "hairpin train r.yaml judge=$URL teacher=$URL rubric=rubric instructions=told "                \
    "stages.0.method=pivotopd stages.0.steps=2 stages.0.recovery_turns=1 "

static void test_resume_outlives_files(void)
{
    g_autoptr(Scene) scene = scene_new(NULL, 0);
    shell_ok(scene->desk, TAUGHT "--out whole");
    size_t n = mock_chat_count_requests(scene->chat);
    scene->refused = n + n / 2 + 2;
    g_autoptr(Outcome) stopped = shell(scene->desk, TAUGHT "--out broken");
    assert_refused(stopped, 1, "status 401");
    shell_ok(scene->desk, "echo Be long. > rubric; rm told; hairpin resume broken");
    g_assert_cmpuint(mock_chat_count_requests(scene->chat), ==, 2 * n + 1);
    g_assert_true(
        same_weights(scene->desk, "whole/checkpoints/stage-0", "broken/checkpoints/stage-0"));

    g_autoptr(json_t) judged = shell_json(scene->desk, "hairpin eval broken --tasks 1 --json");
    g_assert_cmpfloat(number_at(judged, "hosted.questions"), ==, 1);
    g_autoptr(json_t) plain =
        shell_json(scene->desk, "hairpin eval broken --tasks 1 judge=none --json");
    g_assert_null(json_object_get(plain, "hosted"));
}

/* The start and the stage's end are each judged on every task that their contest took. */
static void test_validation_is_judged(void)
{
    g_autoptr(Scene) scene = scene_new(NULL, 0);
    g_autoptr(json_t) summary = shell_json(
        scene->desk, "hairpin train r.yaml judge=$URL rubric=rubric max_turns=1 validations=1 "
                     "validation_tasks=2 stages.0.method=sft stages.0.episodes=1 --json");
    g_assert_cmpfloat(number_at(summary, "start_validation.tasks"), ==, 2);
    g_assert_cmpfloat(number_at(summary, "start_validation.reward"), >, 0);
    g_assert_cmpfloat(number_at(summary, "stages.0.validations.0.decision.tasks"), >=, 2);
}

static void test_local(void)
{
    g_autoptr(Scene) scene = scene_new(NULL, 0);
    g_autoptr(json_t) own =
        shell_json(scene->desk, EVAL "--tasks 1 judge=self rubric=rubric --json");
    g_autoptr(json_t) other =
        shell_json(scene->desk, EVAL "--tasks 1 judge=model rubric=rubric --json");
    g_autoptr(json_t) stricter =
        shell_json(scene->desk, EVAL "--tasks 1 judge=self rubric=rubric rubric_text=Win. --json");
    double score = number_at(own, "reward");
    g_assert_true(score > 0 && score < 1);
    g_assert_cmpfloat(number_at(other, "reward"), ==, score);
    g_assert_cmpfloat(number_at(stricter, "reward"), !=, score);
    g_autoptr(Outcome) cramped =
        shell(scene->desk, "seq 5000 > long; " EVAL "--tasks 1 judge=self rubric=long");
    assert_refused(cramped, 1, "outgrows its context");
}

static const struct Refusal {
    const char *name, *before, *keys, *says;
} refusals[] = {
    {"no-judge", "true", "rubric=rubric", "a rubric needs a judge"},
    {"expert", "true", "judge=expert", "not expert"},
    {"missing", "true", "judge=self rubric=gone", "rubric=gone: cannot read gone"},
    {"empty", "echo > bad", "instructions=bad", "bad is empty"},
    {"latin-1", "printf 'a\\n\\351' > bad", "instructions=bad", "bad, line 2: this is not text"},
    {"long", "seq 20000 > bad", "judge=self rubric=bad", "at most 65536 bytes"},
};

static void test_refusal(const void *data)
{
    const struct Refusal *refusal = data;
    g_autoptr(Scene) scene = scene_new(NULL, 0);
    g_autofree char *line =
        g_strconcat(refusal->before, "; hairpin train r.yaml --out run ", refusal->keys, NULL);
    g_autoptr(Outcome) outcome = shell(scene->desk, line);
    assert_refused(outcome, 2, refusal->says);
    g_assert_false(hp_test_exists(scene->desk, "run"));
}

int main(int argc, char **argv)
{
    static const char *const methods[] = {"grpo", "gigpo", "pivotopd", "rft", "dpo", "agentq"};
    g_unsetenv("OPENAI_API_KEY");
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/judge/eval", test_eval);
    g_test_add_func("/judge/no-answers", test_no_answers);
    g_test_add_func("/judge/unjudged-is-left-out", test_unjudged_is_left_out);
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        g_autofree char *path = g_strconcat("/judge/method/", methods[i], NULL);
        g_test_add_data_func(path, methods[i], test_method);
    }
    g_test_add_func("/judge/resume-outlives-files", test_resume_outlives_files);
    g_test_add_func("/judge/validation-is-judged", test_validation_is_judged);
    g_test_add_func("/judge/local", test_local);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/judge/refused/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], test_refusal);
    }
    return g_test_run();
}
