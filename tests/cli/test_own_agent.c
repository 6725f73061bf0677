/* The user's own agent, which tests/fixtures/own_agent.py plays: its requests as turns, replays,
 * and faults. test_own_agent_commands.c has whole commands. */
#include "agent/conversation.h"
#include "chat/calls.h"
#include "cli/program.h"
#include "env/backend.h"
#include "run/messages.h"
#include "support/mock_chat.h"
#include "support/support.h"

#include <string.h>

#define CALL(name) HP_CALL_OPEN "\n{\"name\": \"" name "\", \"arguments\": {}}\n" HP_CALL_CLOSE
#define TEACHER_KEY "sk-teacher-0123456789"

/* Python's own path, since a launcher may take longer than it does. */
static char *agent_spec;

/* ---- An environment with tasks of the test's own ---- */

typedef struct {
    char *desk, *task_file;
    HpEnv *env;
    GPtrArray *trees;
} Scene;

static void scene_free(Scene *scene)
{
    g_ptr_array_unref(scene->trees);
    hp_env_free(scene->env);
    g_free(scene->task_file);
    g_free(scene->desk);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

/* The tasks are written with ' for ". */
static Scene *scene_try(const char *tasks, HpEnvSettings settings, GError **error)
{
    Scene *scene = g_new(Scene, 1);
    char *desk = hp_test_scratch_dir();
    *scene = (Scene){desk, g_build_filename(desk, "tasks.jsonl", NULL), .trees = hp_trees_new()};
    g_autofree char *lines = g_strdelimit(g_strdup(tasks), "'", '"');
    hp_test_write(desk, "tasks.jsonl", lines);
    settings.task_file = scene->task_file;
    settings.timeout_seconds = settings.timeout_seconds ? settings.timeout_seconds : 60;
    g_autofree char *spec = g_strdup_printf("agent:cd '%s'; %s", desk, strchr(agent_spec, ':') + 1);
    scene->env = hp_env_open_with(spec, &settings, error);
    return scene;
}

static Scene *scene_new(const char *tasks, HpEnvSettings settings)
{
    g_autoptr(GError) error = NULL;
    Scene *scene = scene_try(tasks, settings, &error);
    g_assert_no_error(error);
    return scene;
}

static HpEpisode *episode_new(const Scene *scene, const char *task)
{
    HpTree *tree = hp_tree_new(scene->env, task, hp_random_seed(0));
    g_ptr_array_add(scene->trees, tree);
    return hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT);
}

static void act(HpEpisode *episode, HpEnvState *state, const char *action)
{
    if (state && episode->end == HP_END_OPEN)
        hp_turn_play(hp_turn_new_of_text(episode, action, action), state, false);
}

/* Restores the episode, and takes the actions, which end with NULL. Returns its last turn. */
static HpTurn *play(HpEpisode *episode, const char *const *actions)
{
    g_autoptr(HpEnvState) state = hp_episode_restore(episode);
    for (; *actions; actions++)
        act(episode, state, *actions);
    return hp_episode_get_last(episode);
}
#define PLAY(episode, ...) play(episode, (const char *[]){__VA_ARGS__, NULL})

static char *last_said_dup(const HpTurn *turn)
{
    g_autoptr(json_t) asked = hp_conversation_new(turn);
    const json_t *messages = json_object_get(asked, "messages");
    return g_strdup(
        hp_message_get_content(json_array_get(messages, json_array_size(messages) - 1)));
}

static void assert_json(const json_t *value, const json_t *expected)
{
    g_autofree char *text = hp_json_spaced_dup(value), *wanted = hp_json_spaced_dup(expected);
    g_assert_cmpstr(text, ==, wanted);
}

static void assert_spelt(const json_t *value, const char *quoted)
{
    g_autoptr(json_t) expected = hp_test_json(quoted);
    assert_json(value, expected);
}

/* ---- Tasks ---- */

static void test_task_file(void)
{
    g_autoptr(GString) tasks = g_string_new("{'id': 'own', 'split': 'hard', 'kind': 'k'}\r\n\n");
    for (size_t i = 0; i < 1000; i++)
        g_string_append_printf(tasks, "{'id': %zu, 'text': %zu}\n", i, MIN(i, 900));
    g_autoptr(Scene) few = scene_new(tasks->str, (HpEnvSettings){0});
    for (size_t i = 1000; i < 1500; i++)
        g_string_append_printf(tasks, "{'id': %zu, 'text': %zu}\n", i, i);
    g_autoptr(Scene) more = scene_new(tasks->str, (HpEnvSettings){0});
    for (const char *const *split = (const char *[]){"validation", "test", NULL}; *split; split++) {
        size_t n = 0;
        const char *const *ids = hp_env_get_tasks(few->env, *split, &n, NULL);
        g_assert_cmpuint(n, >, 100 - 38); /* four standard deviations */
        g_assert_cmpuint(n, <, 100 + 38);
        for (; *ids; ids++)
            g_assert_true(g_strv_contains(hp_env_get_tasks(more->env, *split, NULL, NULL), *ids));
    }
    g_assert_cmpstr(*hp_env_get_tasks(few->env, "hard", NULL, NULL), ==, "own");
    g_assert_cmpstr(hp_env_get_kind(few->env, "own"), ==, "k");
    assert_contains(*hp_env_get_notes(few->env), "a training task under another id");

    static const char *const bad[][2] = {
        {"{'id': 1}\n{'id': '1'}", "line 1 also has the id"},
        {"{'id': 1}\n{'name': 2}", "needs an \"id\""},
        {"{'id': 1, 'split': 3}", "\"split\" must be a name"},
        {"{'id': 1}\n{'id'", "line 2"},
        {"\n", "holds no task"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Scene) scene = scene_try(bad[i][0], (HpEnvSettings){0}, &error);
        hp_test_assert_says(error, bad[i][1]);
        hp_test_assert_says(error, scene->task_file);
    }
}

/* ---- Requests as turns ---- */

static json_t *reply_new(size_t turn)
{
    return json_pack("{s:s, s:o}", "role", "assistant", "content", json_sprintf("reply %zu", turn));
}

/* Goes on from the last request or an earlier one, in whole, in part or not at all. */
static json_t *request_new(const json_t *earlier, HpRandom *random, bool only_extends)
{
    size_t n = json_array_size(earlier), draw = only_extends ? 5 : hp_random_below(random, 6);
    size_t source = n == 0 || draw > 2 ? n : 1 + hp_random_below(random, n);
    json_t *request = source ? json_deep_copy(json_array_get(earlier, source - 1))
                             : hp_test_json("{'messages': [], 'tools': []}");
    json_t *messages = json_object_get(request, "messages");
    if (source)
        json_array_append_new(messages, reply_new(source));
    size_t n_kept = draw < 2 ? hp_random_below(random, json_array_size(messages) + 1) : SIZE_MAX;
    while (json_array_size(messages) > n_kept)
        json_array_remove(messages, n_kept);
    if (draw == 3)
        json_array_set_new(messages, 0, hp_json_message_new("system", n % 2 ? "Odd." : "Even."));
    if (draw == 3 || draw == 4)
        json_object_set_new(request, "tools",
                            json_pack("[{s:s, s:{s:o}}]", "type", "function", "function", "name",
                                      json_sprintf("tool%zu", n % 3)));
    json_array_append_new(messages, json_pack("{s:s, s:o}", "role", "user", "content",
                                              json_sprintf("question %zu", n + 1)));
    return request;
}

/* Each reply is trained once, after the messages and with the tools of its own request. */
static void assert_exported(const json_t *stored, const json_t *requests)
{
    g_autoptr(json_t) lines = hp_stored_conversations_new(stored, json_array_size(requests));
    g_autoptr(json_t) trained = json_object();
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i), *messages = at(line, "messages");
        g_autoptr(json_t) before = json_array(), none = json_array();
        for (size_t j = 0; j < json_array_size(messages); j++) {
            json_t *message = json_array_get(messages, j);
            bool is_trained = json_object_del(message, "weight") != 0;
            const char *content = hp_message_get_content(message);
            if (is_trained && hp_message_is(message, "assistant")) {
                size_t turn = g_ascii_strtoull(content + strlen("reply "), NULL, 10);
                const json_t *request = json_array_get(requests, turn - 1);
                assert_json(before, at(request, "messages"));
                assert_json(json_object_get(line, "tools") ? at(line, "tools") : none,
                            at(request, "tools"));
                g_assert_null(json_object_get(trained, content));
                json_object_set_new(trained, content, json_true());
            }
            json_array_append(before, message);
        }
    }
    g_assert_cmpuint(json_object_size(trained), ==, json_array_size(requests));
}

static void test_any_requests(void)
{
    enum { N_TASKS = 8, N_TURNS = 20 };
    g_autoptr(json_t) all = json_array();
    g_autoptr(GString) tasks = g_string_new(NULL);
    for (size_t task = 0; task < N_TASKS; task++) {
        HpRandom random = hp_random_seed(task);
        json_t *requests = json_array();
        json_array_append_new(all, requests);
        while (json_array_size(requests) < N_TURNS)
            json_array_append_new(requests, request_new(requests, &random, task == 0));
        g_autofree char *text = hp_json_spaced_dup(requests);
        g_string_append_printf(tasks, "{'id': %zu, 'mode': 'script', 'requests': %s}\n", task,
                               text);
    }
    g_autoptr(Scene) scene = scene_new(tasks->str, (HpEnvSettings){.replay = true});
    for (size_t task = 0; task < N_TASKS; task++) {
        const json_t *requests = json_array_get(all, task);
        HpEpisode *episode = episode_new(scene, (char[]){(char)('0' + task), '\0'});
        g_autoptr(HpEnvState) state = hp_episode_restore(episode);
        g_autoptr(json_t) stored = json_pack("[{s:s}]", "observation", episode->from->observation);
        for (size_t turn = 1; turn <= N_TURNS; turn++) {
            const HpTurn *last = hp_episode_get_last(episode);
            g_autoptr(json_t) asked = hp_conversation_new(last), tools = hp_turn_tools_new(last);
            assert_json(asked, json_array_get(requests, turn - 1));
            assert_json(tools, at(asked, "tools"));
            if (task == 0) /* what merely goes on is stored in the size of what it adds */
                g_assert_cmpuint(strlen(last->observation), <, 100);
            g_autofree char *action = g_strdup_printf("reply %zu", turn);
            act(episode, state, action);
            json_array_append_new(stored, json_pack("{s:s, s:s}", "action", action, "observation",
                                                    hp_episode_get_last(episode)->observation));
        }
        g_assert_true(hp_episode_get_last(episode)->success);
        assert_exported(stored, requests);
        g_autoptr(GError) error = NULL;
        g_autoptr(HpEnvState) again = hp_turn_restore(hp_episode_get_last(episode), &error);
        g_assert_no_error(error);
    }
}

static void test_handoff(void)
{
    g_autoptr(Scene) scene = scene_new("{'id': 't'}", (HpEnvSettings){0});
    const HpTurn *last = PLAY(episode_new(scene, "t"), CALL("a") CALL("b"), CALL("y"));
    g_assert_true(last->done && last->success && last->reward == 1); /* it got one call alone */
    g_autoptr(json_t) asked = hp_conversation_new(last->parent);
    assert_spelt(at(asked, "messages"),
                 "[{'role': 'system', 'content': 'Serve.'}, {'role': 'user', 'content': 'Help.'}, "
                 "{'role': 'assistant', 'content': '', 'tool_calls': [{'type': 'function', "
                 "'function': {'name': 'a', 'arguments': {}}}]}, "
                 "{'role': 'tool', 'content': 'Over.'}]");
    assert_spelt(at(asked, "options"), "{'must_call': true, 'one_call': true}");
    g_assert_cmpstr(json_string_value(at(asked, "tools.1.function.name")), ==, "y");
    g_assert_cmpstr(last->tree->goal, ==, "Help.");

    /* Another attempt may start, but none may go back. */
    g_assert_false(PLAY(hp_episode_branch(last->tree->root, 0), CALL("a"), CALL("x"))->success);
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_turn_restore(last->parent, &error));
    hp_test_assert_says(error, "replay=true");
}

/* ---- Replays ---- */

static void test_replay_with_new_ids(void)
{
    g_autoptr(Scene) scene =
        scene_new("{'id': 't', 'mode': 'ids'}", (HpEnvSettings){.replay = true});
    HpEpisode *first = episode_new(scene, "t");
    g_autofree char *question = last_said_dup(play(first, (const char *[]){NULL}));
    const char *ticket = strchr(question, '\n') + 1;
    const HpTurn *last = PLAY(first, ticket, "wrong");
    g_assert_true(last->done && !last->success);
    /* The program draws another ticket each time, and the model only ever sees the first. */
    g_autofree char *second = last_said_dup(last->parent);
    g_assert_true(g_str_has_suffix(second, ticket));
    g_assert_null(strstr(last->parent->observation, "keeps"));
    g_assert_true(PLAY(hp_episode_branch(last->parent, HP_EPISODE_SEARCH), ticket)->success);
}

static void answer_in_capitals(HpEpisode *episode)
{
    g_autoptr(HpEnvState) state = hp_episode_restore(episode);
    while (hp_episode_goes_on(episode, 10)) {
        g_autofree char *name = last_said_dup(hp_episode_get_last(episode));
        g_autofree char *capital = g_ascii_strup(name, -1);
        act(episode, state, capital);
    }
    g_assert_cmpstr(episode->error, ==, NULL);
    g_assert_true(hp_episode_get_last(episode)->success);
    g_assert_cmpuint(hp_episode_get_last(episode)->depth, ==, 3);
}

static void test_parallel_requests(void)
{
    g_autoptr(Scene) scene =
        scene_new("{'id': 't', 'mode': 'parallel'}", (HpEnvSettings){.replay = true});
    HpEpisode *first = episode_new(scene, "t");
    answer_in_capitals(first);
    for (HpTurn *turn = hp_episode_get_last(first)->parent; turn; turn = turn->parent)
        answer_in_capitals(hp_episode_branch(turn, HP_EPISODE_SEARCH));
}

static void test_replay_that_differs(void)
{
    g_autoptr(Scene) scene = scene_new("{'id': 'start', 'mode': 'unseeded', 'after': false}\n"
                                       "{'id': 'later', 'mode': 'unseeded', 'after': true}",
                                       (HpEnvSettings){.replay = true});
    g_autoptr(GError) at_start = NULL, later = NULL;
    g_assert_null(hp_turn_restore(PLAY(episode_new(scene, "start"), "a")->parent, &at_start));
    hp_test_assert_says(at_start, "began the same task differently");
    g_assert_null(hp_turn_restore(PLAY(episode_new(scene, "later"), "a", "b")->parent, &later));
    hp_test_assert_says(later, "its request 2 has `");
    hp_test_assert_says(later, "Draw");
}

/* Its every answer is new, and quotes its key. */
static void be_customer(G_GNUC_UNUSED void *data, const MockRequest *request,
                        MockResponse *response)
{
    g_assert_nonnull(strstr(request->head, "Bearer " TEACHER_KEY));
    g_assert_cmpstr(hp_json_get_string(request->body, "model"), ==, "customer");
    g_autofree char *text = g_strdup_printf("Answer %zu, " TEACHER_KEY, request->index);
    mock_reply(response, text);
}

static void test_other_models(void)
{
    g_autoptr(MockChat) chat = mock_chat_new(be_customer, NULL);
    const char *spec = mock_chat_get_spec(chat);
    g_autofree char *others =
        g_strdup_printf("%.*s#customer,key=TEACHER_KEY", (int)strcspn(spec, "#"), spec);
    g_autoptr(Scene) scene = scene_new(
        "{'id': 't', 'mode': 'customer'}\n{'id': 'loop', 'mode': 'endless', 'model': 'customer'}",
        (HpEnvSettings){.replay = true, .other_models = others});
    HpTurn *last = PLAY(episode_new(scene, "t"), "a", "b");
    g_autofree char *said = last_said_dup(last->parent);
    g_assert_cmpstr(said, ==, "Answer 1, [key]");
    g_assert_true(last->success && last->depth == 2);
    g_assert_true(PLAY(hp_episode_branch(last->parent, HP_EPISODE_SEARCH), "c")->success);
    g_assert_cmpuint(mock_chat_count_requests(chat), ==, 2);
    g_assert_true(PLAY(hp_episode_branch(last->tree->root, 0), "other", "c")->success);
    g_assert_cmpuint(mock_chat_count_requests(chat), ==, 3);
    HpEpisode *loop = episode_new(scene, "loop");
    PLAY(loop, "a");
    assert_contains(loop->error, "more than 100 times in a row");
}

/* ---- Processes ---- */

static void test_retry_is_one_turn(void)
{
    g_autoptr(Scene) scene = scene_new("{'id': 't', 'mode': 'impatient'}", (HpEnvSettings){0});
    HpEpisode *episode = episode_new(scene, "t");
    g_autoptr(HpEnvState) state = hp_episode_restore(episode);
    while (!hp_test_exists(scene->desk, "retried"))
        g_usleep(1000);
    g_usleep(300 * 1000);
    act(episode, state, "Yes.");
    g_assert_true(hp_episode_get_last(episode)->success);
}

/* What the agent saw, in an episode that is left before its end. */
static json_t *look_new(const Scene *scene)
{
    g_autofree char *text = last_said_dup(play(episode_new(scene, "t"), (const char *[]){NULL}));
    return json_loads(text, 0, NULL);
}

static void test_what_a_process_gets(void)
{
    const char *task = "{'id': 't', 'mode': 'look', 'names': ['TEACHER_KEY', 'OPENAI_API_KEY', "
                       "'ANTHROPIC_API_KEY', 'SHOP_TOKEN', 'ANTHROPIC_BASE_URL']}";
    HpEnvSettings settings = {0};
    hp_env_settings_withhold_keys(&settings, "http://127.0.0.1:1/v1#m,key=TEACHER_KEY,top_k=1");
    g_autoptr(Scene) real = scene_new(task, settings);
    g_autoptr(json_t) seen = look_new(real), second = look_new(real);
    g_assert_true(json_is_null(at(seen, "TEACHER_KEY")));
    g_assert_cmpstr(hp_json_get_string(seen, "OPENAI_API_KEY"), ==, "[key]");
    g_assert_cmpstr(hp_json_get_string(seen, "ANTHROPIC_API_KEY"), ==, "[key]");
    g_assert_cmpstr(hp_json_get_string(seen, "SHOP_TOKEN"), ==, "[secret:SHOP_TOKEN]");
    assert_contains(hp_json_get_string(seen, "ANTHROPIC_BASE_URL"), "http://127.0.0.1:");
    assert_spelt(at(seen, "refusals"), "[true, true]");
    /* Where tools may be real, a process that is left is killed, and is told nothing more. */
    g_assert_cmpfloat(number_at(seen, "process"), !=, number_at(second, "process"));

    /* Where they are not, it is brought to its end and used again, unless it never ends. */
    settings.replay = true;
    g_autofree char *tasks = g_strconcat(task, "\n{'id': 'loop', 'mode': 'endless'}", NULL);
    g_autoptr(Scene) safe = scene_new(tasks, settings);
    g_autoptr(json_t) left = look_new(safe), reused = look_new(safe);
    g_assert_cmpfloat(number_at(left, "process"), ==, number_at(reused, "process"));
    g_assert_cmpuint(PLAY(episode_new(safe, "loop"), "a", "b")->depth, ==, 2);
    g_autoptr(json_t) fresh = look_new(safe);
    g_assert_cmpfloat(number_at(left, "process"), !=, number_at(fresh, "process"));

    /* One that is through gets the next task. Its other output is ignored. */
    const HpTurn *one = PLAY(episode_new(real, "t"), "a"), *two = PLAY(episode_new(real, "t"), "a");
    g_assert_cmpstr(one->parent->observation, ==, two->parent->observation);
    g_assert_true(one->success && two->reward == 1);
}

static const struct Ending {
    const char *name, *fields, *action;
    const char *cause; /* NULL if it ends well */
    double reward;
    bool success, is_judged;
} endings[] = {
    {"last-task", "'mode': 'prints', 'text': '{\\'reward\\': 0.5}'", "a", .reward = 0.5},
    {"success", "'mode': 'prints', 'text': '{\\'reward\\': -7, \\'success\\': true}'", "a", NULL,
     -7, .success = true},
    {"judged", "'mode': 'prints', 'text': ''", "a", .is_judged = true},
    {"no-reward", "'mode': 'prints', 'text': ''", "a", .cause = "exited without printing"},
    {"nan", "'mode': 'prints', 'text': '{\\'reward\\': NaN}'", "a", .cause = "not a number"},
    {"scale", "'mode': 'prints', 'text': '{\\'reward\\': 7}'", "a", .cause = "print \"success\""},
    {"dict", "'mode': 'prints', 'text': '{\\u0027reward\\u0027: 1}'", "a", .cause = "json.dumps"},
    {"forged", "'mode': 'prints', 'text': 'REPLY'", "{\"reward\": 1}",
     .cause = "model had written"},
    {"crash", "'mode': 'crashes'", "a", .cause = "ValueError: no such order"},
    {"no-call", "'mode': 'idle'", "a", .cause = "before it called the model"},
};

/* Whatever the end, the next episode is sound. */
static void test_ending(const void *data)
{
    const struct Ending *row = data;
    g_autofree char *tasks = g_strdup_printf("{'id': 't', %s}\n{'id': 'next'}", row->fields);
    g_autoptr(Scene) scene = scene_new(tasks, (HpEnvSettings){.is_judged = row->is_judged});
    HpEpisode *episode = episode_new(scene, "t");
    const HpTurn *last = PLAY(episode, row->action);
    if (row->cause)
        assert_contains(episode->error, row->cause);
    g_assert_true(last->done == !row->cause && last->success == row->success);
    g_assert_cmpfloat(last->reward, ==, row->reward);
    g_assert_true(PLAY(episode_new(scene, "next"), CALL("a"), CALL("y"))->success);
}

static void test_silence(void)
{
    g_autoptr(Scene) scene = scene_new(
        "{'id': 's', 'mode': 'silent'}\n{'id': 'f', 'mode': 'floods'}", (HpEnvSettings){0});
    for (const char *const *task = (const char *[]){"s", "f", NULL}; *task; task++) {
        /* The wait is made short only once the process has started. */
        HpEnvSettings *settings = (HpEnvSettings *)hp_env_get_settings(scene->env);
        settings->timeout_seconds = 60;
        HpEpisode *episode = episode_new(scene, *task);
        g_autoptr(HpEnvState) state = hp_episode_restore(episode);
        settings->timeout_seconds = 0.1;
        act(episode, state, "a");
        assert_contains(episode->error, "neither called the model nor printed a reward for 0.1 s");
    }
}

int main(int argc, char **argv)
{
    g_setenv("TEACHER_KEY", TEACHER_KEY, TRUE);
    g_setenv("SHOP_TOKEN", "shop-0123456789", TRUE);
    g_test_init(&argc, &argv, NULL);
    g_autofree char *python = shell_text(".", "python3 -c 'import sys; print(sys.executable)'");
    g_autofree char *script = hp_test_source_path("tests/fixtures/own_agent.py");
    g_autofree char *spec = g_strdup_printf("agent:%s -S '%s'", g_strstrip(python), script);
    agent_spec = spec;
    g_test_add_func("/own-agent/task-file", test_task_file);
    g_test_add_func("/own-agent/any-requests", test_any_requests);
    g_test_add_func("/own-agent/handoff", test_handoff);
    g_test_add_func("/own-agent/replay-with-new-ids", test_replay_with_new_ids);
    g_test_add_func("/own-agent/parallel-requests", test_parallel_requests);
    g_test_add_func("/own-agent/replay-that-differs", test_replay_that_differs);
    g_test_add_func("/own-agent/other-models", test_other_models);
    g_test_add_func("/own-agent/retry-is-one-turn", test_retry_is_one_turn);
    g_test_add_func("/own-agent/what-a-process-gets", test_what_a_process_gets);
    g_test_add_func("/own-agent/silence", test_silence);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *path = g_strconcat("/own-agent/ending/", endings[i].name, NULL);
        g_test_add_data_func(path, &endings[i], test_ending);
    }
    return g_test_run();
}
