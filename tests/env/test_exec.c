/* exec: with a program that keeps to the protocol, and with one that breaks it in each way. */
#include "chat/calls.h"
#include "env/checkup.h"
#include "env/conformance.h"
#include "env/protocol.h"
#include "play.h"
#include "support/climb.h"
#include "support/files.h"
#include "support/support.h"

#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name)                                                                                 \
    HP_CALL_OPEN "\n{\"name\": \"" name "\", \"arguments\": {\"a\": 1}}\n" HP_CALL_CLOSE
#define GOES_ON "'reward': 0, 'done': false"

static HpEnv *try_climb(const char *quirks, HpEnvSettings settings, GError **error)
{
    g_autofree char *spec = hp_test_climb_spec(quirks);
    return hp_env_open_with(spec, &settings, error);
}

static HpEnv *open_climb(const char *quirks)
{
    g_autofree char *spec = hp_test_climb_spec(quirks);
    return hp_test_env_open(spec);
}

static void assert_wins(const HpEnv *env)
{
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "1", &step);
    g_assert_cmpuint(hp_test_follow_expert(state, 3), ==, 2);
}

static void assert_same_json(const char *text, const char *quoted)
{
    g_autoptr(json_t) found = json_loads(text, 0, NULL), expected = hp_test_json(quoted);
    if (!json_equal(found, expected))
        g_test_fail_printf("expected %s, not %s", quoted, text);
}

/* ---- Opening ---- */

static const struct Opening {
    const char *path, *quirks;
    size_t n_train, n_test, n_notes;
    bool can_dup;
} openings[] = {
    {"/exec/opens/plain", "", 20, 20, 0, false},
    {"/exec/opens/with-snapshots", "snapshots", 20, 20, 0, true},
    {"/exec/opens/with-bom-crlf-and-blank-lines", "snapshots windows", 20, 20, 0, true},
    {"/exec/opens/crashing-on-unknown-ops", "crash-on-ops", 20, 20, 0, false},
    {"/exec/opens/with-a-broken-first-task", "crash-on-0", 20, 20, 0, false},
    {"/exec/opens/exiting-after-each-episode", "one-shot", 20, 20, 0, false},
    {"/exec/opens/ignoring-splits", "ignore-splits", 16, 2, 2, false},
    {"/exec/opens/refusing-splits", "refuse-splits", 16, 2, 2, false},
    {"/exec/opens/crashing-on-splits", "crash-on-splits", 16, 2, 2, false},
};

static void check_opening(gconstpointer data)
{
    const struct Opening *row = data;
    HpEnv *env = open_climb(row->quirks);
    size_t n_train = 0, n_test = 0;
    hp_env_get_tasks(env, "train", &n_train, NULL);
    hp_env_get_tasks(env, "test", &n_test, NULL);
    g_assert_cmpuint(n_train, ==, row->n_train);
    g_assert_cmpuint(n_test, ==, row->n_test);
    g_assert_cmpuint(g_strv_length((char **)hp_env_get_notes(env)), ==, row->n_notes);
    g_assert_cmpuint(hp_env_turn_limit(env), ==, 3);
    g_assert_cmpint(hp_env_can_dup(env), ==, row->can_dup);
    g_assert_cmpint(hp_env_check_branching(env, NULL), ==, row->can_dup);
    assert_wins(env);
    assert_wins(env);
    hp_env_free(env);
    g_assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static const struct Refusal {
    const char *path, *spec, *quirks, *message;
} refusals[] = {
    {"/exec/refuses/no-command", "exec: ", NULL, "exec needs a command*"},
    {"/exec/refuses/missing-program", "exec:no-such", NULL, "*status 127*no-such: *not found"},
    {"/exec/refuses/banner", "exec:echo Loading...; cat", NULL, "*standard error: Loading..."},
    {"/exec/refuses/echo", "exec:cat", NULL, "*no list \"tasks\", in the line: {\"op\"*"},
    {"/exec/refuses/no-tasks", "exec:sed -u 's/.*/{\"tasks\":[]}/'", NULL, "*has no tasks"},
    {"/exec/refuses/too-many-tasks", "exec:echo \"{\\\"tasks\\\": [$(seq -s, 0 1000000)]}\"; cat",
     NULL, "*more than 1000000 tasks*"},
    {"/exec/refuses/shared-task", NULL, "overlap", "*validation task \"0\" was listed before*"},
    {"/exec/refuses/snapshot-without-restore", NULL, "snapshots no-restore",
     "*to restore*unknown op"},
};

static void check_refusal(gconstpointer data)
{
    const struct Refusal *row = data;
    g_autofree char *spec = row->spec ? g_strdup(row->spec) : hp_test_climb_spec(row->quirks);
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_env_open(spec, &error));
    if (!g_pattern_match_simple(row->message, error->message))
        g_test_fail_printf("got: %s", error->message);
}

/* ---- Broken steps ---- */

static const struct Fault {
    const char *path, *action, *message;
} faults[] = {
    {"/exec/survives/crash", "crash", "*exited with status 3\n*\nTraceback: the rope broke"},
    {"/exec/survives/flood", "flood", "*more than 67108864 bytes*"},
    {"/exec/survives/nan", "say {'observation': '', 'reward': NaN}", "*not JSON*\"reward\": NaN}"},
    {"/exec/survives/overflow", "say {'observation': '', 'reward': 1e999}", "*not JSON*1e999}"},
    {"/exec/survives/print", "say got here|{}", "*no reply*standard error: got here"},
    {"/exec/survives/printed-number", "say 7", "*no reply*: 7"},
    {"/exec/survives/printed-json", "say {'debug': 1}",
     "*no \"reward\", in the line: {\"debug\": 1}"},
    {"/exec/survives/error", "say {'error': 'no rope'}", "*answered with the error: no rope"},
    {"/exec/survives/text-for-done", "say {'observation': '', 'reward': 0, 'done': 'False'}",
     "*\"done\" that is not*"},
    {"/exec/survives/half-a-success",
     "say {'observation': '', 'reward': 0, 'done': true, 'success': 0.5}",
     "*\"success\" that is neither*"},
    {"/exec/survives/no-observation", "say {" GOES_ON "}", "*no \"observation\"*"},
    {"/exec/survives/wild-distance", "say {'observation': '', " GOES_ON ", 'distance': 1e30}",
     "*\"distance\"*"},
};

static void assert_breaks(const HpEnv *env, HpEnvState *state, const char *action,
                          const char *message)
{
    HpStep step;
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_env_step(state, action, &step, &error));
    g_assert_cmpint(error->code, !=, HP_ERROR_SERVICE);
    if (!g_pattern_match_simple(message, error->message))
        g_test_fail_printf("got: %s", error->message);
    assert_wins(env);
}

static void check_fault(gconstpointer data)
{
    const struct Fault *row = data;
    g_autoptr(HpEnv) env = open_climb("");
    g_autoptr(HpEnvState) state = hp_test_reset(env, "0", &(HpStep){0});
    assert_breaks(env, state, row->action, row->message);
}

static void test_hang(void)
{
    g_autoptr(HpEnv) env = try_climb("ignore-ops", (HpEnvSettings){.timeout_seconds = 1}, NULL);
    g_assert_nonnull(strstr(hp_env_get_notes(env)[0], "silent"));
    g_autoptr(HpEnvState) state = hp_test_reset(env, "0", &(HpStep){0});
    assert_breaks(env, state, "hang", "*no answer in 1 s*");
}

static void test_spare_reply(void)
{
    g_autoptr(HpEnv) env = open_climb("");
    g_autoptr(HpEnvState) state = hp_test_reset(env, "0", &(HpStep){0});
    hp_test_step(state, "say {'observation': 'a', " GOES_ON "}|{'observation': 'b', " GOES_ON "}");
    assert_breaks(env, state, "up", "*no reply*\"b\"*");
}

/* ---- What replies mean ---- */

static void test_success(void)
{
    static const struct {
        const char *before, *last;
        bool success;
    } cases[] = {
        {"0", "'reward': 1, 'done': true", true},
        {"0", "'reward': true, 'done': 1", true},
        {"0", "'reward': 0.9, 'done': true", false},
        {"0.5", "'reward': 0.5, 'done': true", true},
        {"-0.1", "'reward': 1, 'done': true", true},
        {"0.3", "'reward': 1, 'done': true", true},
        {"0", "'reward': 1, 'done': false", false},
        {"0", "'reward': 5, 'done': true, 'success': false", false},
        {"0", "'reward': 0, 'done': true, 'success': true", true},
    };
    g_autoptr(HpEnv) env = open_climb("");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(HpEnvState) state = hp_test_reset(env, "0", &(HpStep){0});
        g_autofree char *before = g_strdup_printf(
            "say {'observation': '', 'done': false, 'reward': %s}", cases[i].before);
        g_autofree char *last = g_strdup_printf("say {'observation': '', %s}", cases[i].last);
        hp_test_step(state, before);
        g_assert_cmpint(hp_test_step(state, last).success, ==, cases[i].success);
    }
}

/* Replies that are well formed, but that no figure or prompt could be right about. */
static const struct Unsound {
    const char *path, *quirks, *before, *last, *says;
} unsound[] = {
    {"/exec/unsound/five-for-a-loss", "", "0", "'reward': 5, 'done': true",
     "return of 5 and no \"success\""},
    {"/exec/unsound/a-point-a-turn", "", "1", "'reward': 1, 'done': true", "return of 2"},
    {"/exec/unsound/sum-above-one", "", "0.7", "'reward': 0.7, 'done': true", "return of 1.4"},
    {"/exec/unsound/costs", "", "-20", "'reward': 0, 'done': true", "return of -20"},
    {"/exec/unsound/huge-reward", "", "0", "'reward': 1e39, 'done': false", "a reward of 1e+39"},
    {"/exec/unsound/new-system", "chat", "0", GOES_ON ", 'system': 'Be bold.'",
     "changed \"system\""},
    {"/exec/unsound/new-tools", "chat", "0", GOES_ON ", 'tools': []", "changed \"tools\""},
    {"/exec/unsound/late-tools", "", "0", GOES_ON ", 'tools': [{'name': 'f'}]",
     "changed \"tools\""},
    {"/exec/unsound/late-messages", "", "0", GOES_ON ", 'messages': [{}]", "no conversation"},
};

static void check_unsound(gconstpointer data)
{
    const struct Unsound *row = data;
    g_autoptr(HpEnv) env = open_climb(row->quirks);
    g_autoptr(HpEnvState) state = hp_test_reset(env, "0", &(HpStep){0});
    const char *repeated =
        *row->quirks ? "'system': 'Be safe.', 'tools': [{'name': 'look'}]" : "'tools': []";
    g_autofree char *before = g_strdup_printf(
        "say {'observation': '', 'done': false, 'reward': %s, %s}", row->before, repeated);
    g_autofree char *last = g_strdup_printf("say {'observation': '', %s}", row->last);
    hp_test_step(state, before);
    g_assert_true(hp_env_check_sound(env, NULL));
    g_assert_false(hp_env_step(state, last, &(HpStep){0}, NULL));
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_env_check_sound(env, &error));
    hp_test_assert_says(error, row->says);
}

static void test_divergence_is_counted(void)
{
    g_autoptr(HpEnv) env = open_climb("");
    static const char *const actions[] = {"up", "up", "say {'observation': 'x', " GOES_ON "}"};
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
        g_autoptr(HpEnvState) state = hp_test_reset(env, "1", &(HpStep){0});
        hp_test_step(state, actions[i]);
    }
    g_assert_null(hp_env_divergence_dup(env));
    g_autoptr(HpEnv) ticking = open_climb("clock");
    for (size_t i = 0; i < 3; i++) {
        g_autoptr(HpEnvState) state = hp_test_reset(ticking, "1", &(HpStep){0});
        hp_test_step(state, "up");
    }
    g_autofree char *sentence = hp_env_divergence_dup(ticking);
    g_assert_nonnull(strstr(sentence, "2 times in 2, first at the reset of task 1."));
}

static void test_chat(void)
{
    g_autoptr(HpEnv) env = open_climb("chat");
    g_assert_true(hp_env_has(env, HP_ENV_CHATS));
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "1", &step);
    assert_same_json(step.observation,
                     "{'messages': [{'role': 'system', 'content': 'Be safe.'}, {'role': 'user', "
                     "'content': 'Climb from 0 at 0'}],"
                     "'tools': [{'type': 'function', 'function': {'name': 'look'}}]}");
    g_assert_cmpstr(hp_env_get_goal(state), ==, "Climb from 0 at 0");
    assert_same_json(hp_test_step(state, "wait").observation,
                     "{'messages': [{'role': 'user', 'content': 'Rung 0 at 0'}]}");
    assert_same_json(hp_test_step(state, CALL("look")).observation,
                     "{'messages': [{'role': 'tool', 'content': 'Rung 0 at 0'}]}");

    step =
        hp_test_step(state, "say {" GOES_ON ", 'messages': [{'role': 'user', 'content': 'Well?'}, "
                            "{'role': 'tool', 'tool_call_id': 'call_3_2', 'content': [2]}, "
                            "{'role': 'tool', 'tool_call_id': 'call_3_1', 'content': '1'}], "
                            "'expert': [{'content': null, 'tool_calls': [{'function': {'name': "
                            "'f', 'arguments': {'a': 1}}}]}, ' bye ']}\n" CALL("f") CALL("g"));
    assert_same_json(step.observation,
                     "{'messages': [{'role': 'tool', 'content': '1'}, {'role': 'tool', 'content': "
                     "'[2]'}, {'role': 'user', 'content': 'Well?'}]}");
    g_assert_cmpstrv(hp_env_get_expert(state), ((const char *[]){CALL("f"), "bye", NULL}));
    assert_breaks(env, state, "say {" GOES_ON ", 'messages': [{'role': 'system', 'content': ''}]}",
                  "*neither tool nor user*");
}

static void test_chat_request(void)
{
    g_autoptr(HpEnv) env = open_climb("chat");
    g_autoptr(HpEnvState) state = hp_test_reset(env, "1", &(HpStep){0});
    g_autoptr(json_t) seen =
        json_loads(hp_test_step(state, "echo\n" CALL("f")).observation, 0, NULL);
    g_autoptr(json_t) request = json_loads(
        hp_json_get_string(json_array_get(json_object_get(seen, "messages"), 0), "content"), 0,
        NULL);
    g_autoptr(json_t) expected =
        json_pack("{s:s, s:s, s:s, s:[{s:s, s:s, s:{s:s, s:s}}]}", "op", "step", "action",
                  "echo\n" CALL("f"), "content", "echo", "tool_calls", "id", "call_1_1", "type",
                  "function", "function", "name", "f", "arguments", "{\"a\": 1}");
    g_assert_true(json_equal(request, expected));
}

static void test_chat_is_served(void)
{
    g_autoptr(HpEnv) env = open_climb("chat");
    g_autoptr(HpEnvServer) server = hp_env_server_new(env);
    const char *reset = "{\"op\":\"reset\",\"task\":\"1\"}",
               *step = "{\"op\":\"step\",\"tool_calls\":[{\"name\":\"look\"}]}";
    g_autofree char *first = hp_env_server_answer(server, reset, strlen(reset));
    g_autofree char *second = hp_env_server_answer(server, step, strlen(step));
    g_assert_true(g_pattern_match_simple("{\"messages\":[*Be safe*],\"tools\":[*look*", first));
    g_assert_true(g_pattern_match_simple("{\"messages\":[{\"role\":\"tool\"*", second));
}

/* ---- Clones and threads ---- */

static void *finish(void *state)
{
    g_assert_true(hp_test_step(state, "up").success);
    hp_env_state_free(state);
    return NULL;
}

static void test_clones(void)
{
    g_autoptr(HpEnv) env = open_climb("snapshots");
    g_autoptr(HpEnvState) state = hp_test_reset(env, "1", &(HpStep){0});
    hp_test_step(state, "up");
    g_autoptr(HpEnvState) clone = hp_env_state_dup(state, NULL);
    g_assert_cmpstr(hp_env_get_expert(clone)[0], ==, "up");
    hp_env_state_free(hp_test_reset(env, "0", &(HpStep){0})); /* leaves a process on another task */
    pthread_t threads[6];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_create(&threads[i], NULL, finish, hp_env_state_dup(clone, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_join(threads[i], NULL);
    g_assert_false(hp_test_step(state, "wait").done);
}

static void test_folder_and_farewell(void)
{
    g_autofree char *scratch = hp_test_scratch_dir(),
                    *folder = g_build_filename(scratch, "it's $here", NULL);
    g_autofree char *spec = hp_test_climb_spec("farewell");
    g_assert_true(g_mkdir_with_parents(folder, 0700) == 0 && chdir(folder) == 0);
    g_autofree char *pinned = hp_env_spec_absolute_dup(spec);
    g_assert_cmpint(chdir(scratch), ==, 0);
    g_autofree char *again = hp_env_spec_absolute_dup(pinned);
    g_assert_cmpstr(again, ==, pinned);
    hp_env_free(hp_test_env_open(pinned));
    g_assert_true(hp_test_exists(folder, "farewell"));
}

/* ---- The checkup ---- */

static const struct Checkup {
    const char *path, *quirks;
    bool replay;
    const char *faults, *warnings; /* patterns of their JSON */
} checkups[] = {
    {"/checkup/sound", "snapshots chat", false, "[]", "[]"},
    {"/checkup/clock", "clock", false, "*replay*differs*became*", "*"},
    {"/checkup/slow-clock", "seconds", true, "*replay*differs*", "[]"},
    {"/checkup/differs-by-process", "pid", true, "*replay*differs*", "[]"},
    {"/checkup/unseeded-dice", "dice bare", true, "*ignores its seed*after \\\"roll[6]*", "*"},
    {"/checkup/unknown-scale", "percent", false, "*no \\\"success*", "*"},
    {"/checkup/clock-with-snapshots", "clock snapshots", false, "[]", "*replay*doesn't mind*"},
    {"/checkup/forgetful-snapshot", "clock snapshots forgetful", false,
     "*snapshot leaves something out*", "*"},
    {"/checkup/endless", "endless clock snapshots", false, "[\"It never ends*", "*"},
    {"/checkup/stingy", "stingy clock snapshots", false, "[\"It always gives 0*", "*"},
    {"/checkup/no-expert", "bare clock snapshots", false, "[]", "*never ends*always gives 0*"},
    {"/checkup/fragile", "fragile bare", false, "*after '*the rope broke*", "*"},
};

static void assert_lists(const json_t *report, const char *key, const char *pattern)
{
    g_autofree char *text = json_dumps(json_object_get(report, key), 0);
    if (!g_pattern_match_simple(pattern, text))
        g_test_fail_printf("%s: %s", key, text);
}

static void check_checkup(gconstpointer data)
{
    const struct Checkup *row = data;
    g_autoptr(HpEnv) env =
        try_climb(row->quirks, (HpEnvSettings){row->replay, .timeout_seconds = 60}, NULL);
    g_autoptr(json_t) report = hp_env_checkup_new(env, 3, 3, 1);
    assert_lists(report, "faults", row->faults);
    assert_lists(report, "warnings", row->warnings);
}

static void test_conformance_repeats_nothing(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_assert_cmpint(chdir(folder), ==, 0);
    g_autoptr(HpEnv) env = open_climb("ledger endless");
    g_assert_true(hp_env_check(env, 1, 1, NULL));
    g_autofree char *ledger = NULL;
    g_assert_true(g_file_get_contents("ledger", &ledger, NULL, NULL));
    g_auto(GStrv) steps = g_strsplit(g_strchomp(ledger), "\n", -1);
    g_assert_cmpuint(g_strv_length(steps), ==,
                     HP_ENV_N_STANDARD_SPLITS * (size_t)hp_env_turn_limit(env));
}

int main(int argc, char **argv)
{
    hp_test_climb_if_asked(argc, argv);
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(openings); i++)
        g_test_add_data_func(openings[i].path, &openings[i], check_opening);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++)
        g_test_add_data_func(refusals[i].path, &refusals[i], check_refusal);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        g_test_add_data_func(faults[i].path, &faults[i], check_fault);
    for (size_t i = 0; i < G_N_ELEMENTS(checkups); i++)
        g_test_add_data_func(checkups[i].path, &checkups[i], check_checkup);
    for (size_t i = 0; i < G_N_ELEMENTS(unsound); i++)
        g_test_add_data_func(unsound[i].path, &unsound[i], check_unsound);
    g_test_add_func("/exec/divergence-is-counted", test_divergence_is_counted);
    g_test_add_func("/checkup/repeats-nothing-unasked", test_conformance_repeats_nothing);
    g_test_add_func("/exec/survives/hang", test_hang);
    g_test_add_func("/exec/survives/spare-reply", test_spare_reply);
    g_test_add_func("/exec/success", test_success);
    g_test_add_func("/exec/chat", test_chat);
    g_test_add_func("/exec/chat-request", test_chat_request);
    g_test_add_func("/exec/chat-is-served", test_chat_is_served);
    g_test_add_func("/exec/clones", test_clones);
    g_test_add_func("/exec/folder-and-farewell", test_folder_and_farewell);
    return g_test_run();
}
