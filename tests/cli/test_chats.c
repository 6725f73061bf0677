/* Tool-calling episodes in blame, show and export, and before teachers. The game is refunds.sh. */
#include "cli/program.h"
#include "support/mock_chat.h"
#include "support/support.h"

#include <string.h>

#define RECIPE                                                                                     \
    "model: qwen\nenv: exec:sh refunds.sh\nreplay: true\neval_tasks: 0\nthreads: "                 \
    "1\nmax_reply_tokens: 4\n"                                                                     \
    "search: {rollouts: 6, proposals: 4}\nstages: [{method: agentq, steps: 1, tasks: 1, theta: "   \
    "0}]\n"

/* JSON here is written with ' for ". */
#define CALL(name)                                                                                 \
    "{'type': 'function', 'function': {'name': '" name "', 'arguments': {'order': 7}}}"
#define CALLS(name) "{'role': 'assistant', 'content': '', 'tool_calls': [" CALL(name) "]}"
#define START                                                                                      \
    "{'role': 'system', 'content': 'Look first.'}, {'role': 'user', 'content': 'Refund order 7.'}"
#define PAID "{'role': 'tool', 'content': 'paid 19.99'}"
#define WON START ", " CALLS("lookup") ", " PAID ", " CALLS("refund")
#define LOST START ", " CALLS("refund")
#define TOOLS                                                                                      \
    "[{'type': 'function', 'function': {'name': 'lookup'}}, {'type': 'function', 'function': "     \
    "{'name': 'refund'}}]"
#define LINE(messages) "{'task': 'c', 'messages': [" messages "], 'tools': " TOOLS "}\n"

typedef struct {
    char *desk;
    MockChat *chat;
    const char *action; /* what the teacher names in a review */
} Scene;

static void assert_json(const json_t *value, const char *quoted)
{
    g_autoptr(json_t) expected = hp_test_json(quoted);
    g_autofree char *one = json_dumps(value, JSON_SORT_KEYS),
                    *other = json_dumps(expected, JSON_SORT_KEYS);
    g_assert_cmpstr(one, ==, other);
}

/* It refunds once it has looked, and before that does either in turn. */
static void play(const MockRequest *request, MockResponse *response)
{
    bool looks = json_array_size(at(request->body, "messages")) == 2 && request->index % 2;
    g_string_printf(
        response->body,
        "{\"choices\": [{\"message\": {\"content\": null, \"tool_calls\": [{\"id\": \"x\", "
        "\"function\": {\"name\": \"%s\", \"arguments\": \"{\\\"order\\\":7}\"}}]}}]}",
        looks ? "lookup" : "refund");
}

/* An episode is good if it starts by looking, and beyond judging if it starts with talk. */
static void answer(void *data, const MockRequest *request, MockResponse *response)
{
    const Scene *scene = data;
    if (json_object_get(request->body, "tools")) {
        play(request, response);
        return;
    }
    const char *question = mock_last_message(request);
    g_assert_null(strstr(json_string_value(at(request->body, "messages.0.content")), "Look first"));
    g_autoptr(json_t) record = json_loadb(question, strcspn(question, "\n"), 0, NULL);
    g_assert_cmpstr(json_string_value(at(record, "start.0.content")), ==, "Look first.");
    const json_t *first = json_object_get(json_array_get(at(record, "turns"), 0), "action");
    const char *called =
        hp_json_get_string(json_array_get(json_object_get(first, "tool_calls"), 0), "name");
    g_autofree char *quoted =
        g_strdup_printf("{'mistakes': [{'turn': 1, 'action': %s}], 'lesson': 'Look.', 'order': "
                        "[1], 'action': 'Sorry.', 'done': %s}",
                        scene->action,
                        !called                         ? "null"
                        : g_str_equal(called, "lookup") ? "true"
                                                        : "false");
    mock_reply_tagged_take(request, response, hp_test_json(quoted));
}

static Scene *scene_new(const char *log)
{
    Scene *scene = g_new(Scene, 1);
    *scene = (Scene){desk_new(RECIPE), mock_chat_new(answer, scene), CALLS("lookup")};
    g_autofree char *tests = hp_test_source_path("tests"), *text = g_strdup(log);
    g_setenv("URL", mock_chat_get_spec(scene->chat), TRUE);
    g_setenv("TESTS", tests, TRUE);
    shell_ok(scene->desk,
             "ln -s \"$TESTS/cli/refunds.sh\" .; ln -s \"$TESTS/fixtures/qwen2\" qwen");
    hp_test_write(scene->desk, "log", g_strdelimit(text, "'", '"'));
    return scene;
}

static void scene_free(Scene *scene)
{
    mock_chat_free(scene->chat);
    g_free(scene->desk);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

static void assert_trains(const Scene *scene, const char *method, const char *data)
{
    g_autofree char *recipe = g_strdup_printf(
        "model: qwen\nthreads: 1\nstages: [{method: %s, data: %s, steps: 1}]\n", method, data);
    hp_test_write(scene->desk, "back.yaml", recipe);
    g_autoptr(json_t) run = shell_json(scene->desk, "hairpin train back.yaml --json");
    g_assert_cmpfloat(number_at(run, "stages.0.history.0.metrics.grad_norm"), >, 0);
}

/* ---- Logs ---- */

static void test_without_env(void)
{
    g_autoptr(Scene) scene = scene_new("\xef\xbb\xbf" LINE(WON) "\r\n" LINE(
        LOST) "{'messages': [{'role': 'robot'}]}\n"
              "{'messages': [" START
              ", {'role': 'assistant', 'content': 'Hm.\\n\\nGive {\\'done\\': true}'}]}\n"
              "{'messages': [{'role': 'developer', 'content': 'Look first.'}, {'role': 'user', "
              "'content': [{'type': 'text', 'text': 'Refund order 7.'}]}, "
              "{'role': 'assistant', 'content': null, 'tool_calls': [{'id': 'x', 'function': "
              "{'name': 'refund', 'arguments': '{\\'order\\':7}'}}]}], 'x': 1}");
    g_autoptr(json_t) report =
        shell_json(scene->desk, "hairpin blame log --teacher $URL --pairs pairs --json");
    g_assert_true(json_is_false(at(report, "replayed")) &&
                  json_is_false(at(report, "episodes.1.replayed")));
    g_assert_cmpfloat(number_at(report, "failed"), ==, 2);
    g_assert_cmpfloat(number_at(report, "unjudged"), ==, 1);
    g_assert_true(json_is_null(at(report, "episodes.0.pivot")) &&
                  json_is_null(at(report, "episodes.2.success")));
    g_assert_cmpfloat(number_at(report, "episodes.1.pivot"), ==, 1);
    assert_json(at(report, "kinds"),
                "[{'action': 'refund', 'best': 'lookup', 'example_line': 3, 'count': 2}]");
    g_assert_cmpfloat(number_at(report, "skipped.0.line"), ==, 4);
    g_autoptr(json_t) pairs = shell_json(scene->desk, "echo [; sed '1s/$/,/' pairs; echo ]");
#define PAIR                                                                                       \
    "'prompt': [" START "], 'chosen': [" CALLS("lookup") "], 'rejected': [" CALLS("refund") "]"
    assert_json(pairs, "[{'line': 3, " PAIR ", 'tools': " TOOLS "}, {'line': 6, " PAIR "}]");
    assert_trains(scene, "dpo", "pairs");

    g_autofree char *text = shell_text(scene->desk, "hairpin blame log judge=$URL");
    assert_contains(text, "   user: Refund order 7.\n   did:  calls refund {\"order\": 7}\n   "
                          "best: calls lookup {\"order\": 7}\n");
    assert_contains(text, "2 of 3 episodes were lost");
    assert_contains(text, "Not replayed");
    g_autoptr(Outcome) again = shell(scene->desk, "hairpin blame log judge=$URL --pairs pairs");
    assert_refused(again, 2, "pairs exists");
    g_autoptr(Outcome) alone = shell(scene->desk, "hairpin blame log");
    assert_refused(alone, 2, "--teacher");
}

#define LOOKUP "<tool_call>\n{\"name\": \"lookup\", \"arguments\": {\"order\": 7}}\n</tool_call>"

static const struct Naming {
    const char *name, *action, *best; /* "Sorry." is what it says when it is asked again */
} namings[] = {
    {"by-schema",
     "{'content': '', 'tool_calls': [{'name': 'lookup', 'arguments': '{\\'order\\':7}'}]}", LOOKUP},
    {"as-text",
     "'<tool_call>{\\'arguments\\':{\\'order\\':7},\\'name\\':\\'lookup\\'}</tool_call> '", LOOKUP},
    {"message", "{'content': 'Which?', 'tool_calls': []}", "Which?"},
    {"no-such-tool", CALLS("fly"), "Sorry."},
    {"bad-arguments", "{'tool_calls': [{'name': 'lookup', 'arguments': 'seven'}]}", "Sorry."},
    {"nothing", "{'content': ' ', 'tool_calls': []}", "Sorry."},
    {"what-was-done", "{'content': 'Now.', 'tool_calls': [" CALL("refund") "]}", NULL},
};

static void test_naming(const void *data)
{
    const struct Naming *naming = data;
    g_autoptr(Scene) scene = scene_new(LINE(LOST));
    scene->action = naming->action;
    g_autoptr(json_t) report = shell_json(scene->desk, "hairpin blame log --teacher $URL --json");
    g_assert_cmpstr(hp_json_get_string(at(report, "episodes.0"), "best"), ==, naming->best);
}

static void name_turn_two(G_GNUC_UNUSED void *data, const MockRequest *request,
                          MockResponse *response)
{
    mock_reply_tagged_take(
        request, response,
        hp_test_json("{'done': false, 'lesson': '', 'mistakes': [{'turn': 2, 'action': 'No.'}]}"));
}

static void test_results_follow_calls(void)
{
    g_autoptr(Scene) scene = scene_new(LINE(
        START ", {'role': 'assistant', 'tool_calls': [{'id': 'a', 'name': 'f'}, {'id': 'b', "
              "'name': 'g'}]}, "
              "{'role': 'tool', 'tool_call_id': 'b', 'content': 'G'}, {'role': 'tool', "
              "'tool_call_id': 'a', 'content': 'F'}, {'role': 'assistant', 'content': 'Yes.'}"));
    g_autoptr(MockChat) chat = mock_chat_new(name_turn_two, NULL);
    g_setenv("URL", mock_chat_get_spec(chat), TRUE);
    g_autoptr(json_t) pair =
        shell_json(scene->desk, "hairpin blame log --teacher $URL --pairs pairs >&2 && cat pairs");
    assert_json(at(pair, "prompt.3"), "{'role': 'tool', 'content': 'F'}");
    assert_json(at(pair, "prompt.4"), "{'role': 'tool', 'content': 'G'}");
}

/* The budget pays for one batch of 32, at two questions each. */
static void test_keeps_what_was_paid_for(void)
{
    g_autoptr(Scene) scene = scene_new(LINE(LOST));
    g_autoptr(Outcome) outcome =
        shell(scene->desk, "yes \"$(cat log)\" | head -n 50 > long; hairpin blame long --teacher "
                           "$URL --pairs pairs hosted.budget_tokens=650");
    assert_refused(outcome, 1, "stopped after 32 episodes");
    assert_contains(outcome->out, "32 of 32 episodes were lost");
    shell_ok(scene->desk, "test $(wc -l < pairs) = 32");
}

static void test_local_teacher(void)
{
    g_autoptr(Scene) scene = scene_new(LINE(LOST));
    const char *line =
        "hairpin blame log --teacher qwen judge=$URL max_reply_tokens=8 threads=1 --json";
    g_autoptr(json_t) plain = shell_json(scene->desk, line);
    g_autofree char *instructed = g_strconcat(line, " instructions_text=Apologise.", NULL);
    g_autoptr(json_t) told = shell_json(scene->desk, instructed);
    g_assert_cmpfloat(number_at(plain, "episodes.0.pivot"), ==, 1);
    g_assert_false(json_equal(at(plain, "episodes.0.best"), at(told, "episodes.0.best")));
}

static void test_with_env(void)
{
    g_autoptr(Scene) scene = scene_new(LINE(WON) LINE(LOST) LINE(
        START ", " CALLS("lookup") ", {'role': 'tool', 'content': 'paid 5'}"));
    g_autoptr(Outcome) refused = shell(scene->desk, "hairpin blame log --env 'exec:sh refunds.sh'");
    assert_refused(refused, 2, "replay=true");
    g_autoptr(json_t) report =
        shell_json(scene->desk, "hairpin blame log --env 'exec:sh refunds.sh' replay=true --policy "
                                "$URL --replays 1 --json");
    g_assert_true(json_is_true(at(report, "replayed")) &&
                  json_is_true(at(report, "episodes.0.success")));
    g_assert_cmpstr(json_string_value(at(report, "episodes.1.best")), ==, LOOKUP);
    g_assert_cmpfloat(number_at(report, "replays.kept.share"), ==, 0);
    g_assert_cmpfloat(number_at(report, "replays.replaced.share"), ==, 1);
    assert_contains(json_string_value(at(report, "skipped.0.error")), "answers \"paid 19.99\"");
}

/* ---- Runs ---- */

static void test_demonstration(void)
{
    g_autoptr(Scene) scene = scene_new("");
    g_autofree char *text =
        shell_text(scene->desk, "hairpin train r.yaml stages.0.method=sft stages.0.episodes=1 "
                                "--out run >&2 && hairpin show run --step 1");
    assert_contains(text, "  tools: lookup, refund\n  system: Look first.\n  user: Refund order "
                          "7.\n> calls lookup {\"order\": 7}\n  tool: paid 19.99\n");
    g_autoptr(json_t) line =
        shell_json(scene->desk, "hairpin export run --format sft --out out >&2 && cat out");
    assert_json(at(line, "messages"), "[" WON "]");
    g_assert_cmpstr(json_string_value(at(line, "tools.1.function.name")), ==, "refund");
    assert_trains(scene, "sft", "out");
}

static void test_hosted_pairs(void)
{
    g_autoptr(Scene) scene = scene_new("");
    g_autoptr(json_t) pair =
        shell_json(scene->desk, "hairpin train r.yaml model=$URL --out run >&2 && hairpin export "
                                "run --format dpo --out out >&2 && cat out");
    g_assert_cmpuint(json_array_size(at(pair, "tools")), ==, 2);
    json_object_del(pair, "tools");
    json_object_del(pair, "task");
    assert_json(pair, "{" PAIR "}");
}

/* The tiny model only babbles, so its own scores tell its tries apart. */
static void test_local_pairs(void)
{
    g_autoptr(Scene) scene = scene_new("");
    g_autofree char *text =
        shell_text(scene->desk, "hairpin train r.yaml judge=self rubric_text=Help. "
                                "search.graded=true stages.0.alpha=1 --out run >&2 && "
                                "hairpin export run --format dpo --out out >&2 && cat out");
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    size_t n_later = 0;
    for (char **line = lines; *line; line++) {
        g_autoptr(json_t) pair = json_loads(*line, 0, NULL);
        g_assert_cmpuint(json_array_size(at(pair, "tools")), ==, 2);
        assert_json(at(pair, "prompt.0"), "{'role': 'system', 'content': 'Look first.'}");
        g_assert_cmpuint(json_array_size(at(pair, "chosen")), ==, 1);
        g_assert_false(json_equal(at(pair, "chosen"), at(pair, "rejected")));
        if (json_array_size(at(pair, "prompt")) > 2) {
            assert_json(at(pair, "prompt.3"), "{'role': 'user', 'content': 'Well?'}");
            n_later++;
        }
    }
    g_assert_cmpuint(n_later, >, 0);
    assert_trains(scene, "dpo", "out");
}

static void test_search_needs_leave(void)
{
    g_autoptr(Scene) scene = scene_new("");
    g_autoptr(Outcome) outcome =
        shell(scene->desk, "hairpin eval $URL --env 'exec:sh refunds.sh' --search");
    assert_refused(outcome, 2, "replay=true");
    g_assert_cmpuint(mock_chat_count_requests(scene->chat), ==, 0);
}

static void test_hosted_teacher(void)
{
    g_autoptr(Scene) scene = scene_new("");
    g_autofree char *text = shell_text(
        scene->desk, "hairpin train r.yaml teacher=$URL stages.0.method=pivotopd stages.0.group=1 "
                     "--out run >&2 && hairpin show run --step 1 --episodes 2");
    assert_contains(text, "  the teacher wanted: calls lookup {\"order\": 7}\n");
    assert_contains(text, "  hint: Sorry.\n");
}

int main(int argc, char **argv)
{
    g_unsetenv("OPENAI_API_KEY");
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/chats/blame/without-env", test_without_env);
    for (size_t i = 0; i < G_N_ELEMENTS(namings); i++) {
        g_autofree char *path = g_strconcat("/chats/naming/", namings[i].name, NULL);
        g_test_add_data_func(path, &namings[i], test_naming);
    }
    g_test_add_func("/chats/blame/results-follow-calls", test_results_follow_calls);
    g_test_add_func("/chats/blame/keeps-what-was-paid-for", test_keeps_what_was_paid_for);
    g_test_add_func("/chats/blame/local-teacher", test_local_teacher);
    g_test_add_func("/chats/blame/with-env", test_with_env);
    g_test_add_func("/chats/demonstration", test_demonstration);
    g_test_add_func("/chats/hosted-pairs", test_hosted_pairs);
    g_test_add_func("/chats/local-pairs", test_local_pairs);
    g_test_add_func("/chats/hosted-teacher", test_hosted_teacher);
    g_test_add_func("/chats/search-needs-leave", test_search_needs_leave);
    return g_test_run();
}
