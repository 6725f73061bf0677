/* hairpin blame, on logs with mistakes at known turns. */
#include "cli/program.h"
#include "env/env.h"
#include "support/mock_chat.h"
#include "support/support.h"

#include <string.h>

enum { N_EPISODES = 200, MAX_TURNS = 60 };

/* ---- Writing logs ---- */

typedef struct {
    HpEnvState *state;
    json_t *messages;
    HpStep step;
    size_t n_turns;
} Game;

static void add_message(Game *game, const char *role, const char *text)
{
    json_array_append_new(game->messages, json_pack("{s:s, s:s}", "role", role, "content", text));
}

static void act(Game *game, const char *action)
{
    g_autofree char *own = g_strdup(action);
    add_message(game, "assistant", own);
    g_assert_true(hp_env_step(game->state, own, &game->step, NULL));
    add_message(game, "user", game->step.observation);
    game->n_turns++;
}

static const char *shortest_action(HpEnvState *state)
{
    for (const char *const *action = hp_env_get_actions(state);; action++) {
        g_autoptr(HpEnvState) copy = hp_env_state_dup(state, NULL);
        HpStep step;
        g_assert_true(hp_env_step(copy, *action, &step, NULL));
        if (hp_env_distance(copy) == hp_env_distance(state) - 1)
            return *action;
    }
}

typedef struct {
    bool by_expert, plants;
    size_t n_kept; /* turns after the mistake; 0 for all */
} Plan;

/* After its first "take X from Y" that doesn't win, a planted episode wastes a turn, and then puts
 * X back. That undoes a turn, so it lengthens the plan if the taking shortened it. Returns the turn
 * of such a mistake, or 0. */
static size_t add_episode(const HpEnv *env, const char *task, Plan plan, GString *log)
{
    Game game = {.messages = json_array()};
    game.state = hp_env_reset(env, task, 0, &game.step, NULL);
    add_message(&game, "user", game.step.observation);
    size_t planted = 0;
    while (!game.step.done && game.n_turns < MAX_TURNS &&
           !(planted && plan.n_kept && game.n_turns == planted + plan.n_kept)) {
        g_autoptr(GString) action = g_string_new(plan.by_expert ? hp_env_get_expert(game.state)[0]
                                                                : shortest_action(game.state));
        int before = hp_env_distance(game.state);
        act(&game, action->str);
        if (!plan.plants || planted || hp_env_distance(game.state) >= before || game.step.done ||
            !g_str_has_prefix(action->str, "take "))
            continue;
        act(&game, "inventory");
        g_string_replace(action, "take ", "move ", 1);
        g_string_replace(action, " from ", " to ", 1);
        if (!g_strv_contains(hp_env_get_actions(game.state), action->str))
            continue;
        act(&game, action->str);
        planted = game.n_turns;
    }
    g_autoptr(json_t) line = json_pack("{s:s, s:o}", "task", task, "messages", game.messages);
    g_autofree char *text = json_dumps(line, 0);
    g_string_append_printf(log, "%s\n", text);
    hp_env_state_free(game.state);
    return planted;
}

static void add_episodes(GString *log, const HpEnv *env, Plan plan, size_t n, size_t *planted)
{
    size_t n_tasks = 0;
    const char *const *tasks = hp_env_get_tasks(env, "train", &n_tasks, NULL);
    for (size_t i = 0; i < n; i++)
        planted[i] = add_episode(env, tasks[i * n_tasks / n], plan, log);
}

static void write_log(const char *desk, const HpEnv *env, Plan plan, size_t n, size_t *planted)
{
    g_autoptr(GString) log = g_string_new(NULL);
    add_episodes(log, env, plan, n, planted);
    hp_test_write(desk, "log.jsonl", log->str);
}

/* ---- Planted mistakes ---- */

static bool lists(const json_t *turns, size_t turn)
{
    for (size_t i = 0; i < json_array_size(turns); i++)
        if (json_integer_value(json_array_get(turns, i)) == (json_int_t)turn)
            return true;
    return false;
}

/* The expert can't see what is hidden, so its own turns may be pivots too. */
static void check_plan(const json_t *rows, size_t first, Plan plan, const size_t *planted)
{
    size_t n_planted = 0;
    for (size_t i = 0; i < N_EPISODES; i++) {
        const json_t *row = json_array_get(rows, first + i);
        const json_t *pivots = at(row, "pivots");
        n_planted += planted[i] > 0;
        if (planted[i])
            g_assert_true(lists(pivots, planted[i]) && !lists(pivots, planted[i] - 1));
        if (plan.by_expert)
            continue;
        g_assert_cmpuint(json_array_size(pivots), ==, planted[i] > 0);
        g_assert_cmpint(json_integer_value(at(row, "pivot")), ==, planted[i]);
    }
    g_test_message("%zu mistakes were planted", n_planted);
    g_assert_cmpuint(n_planted, >=, plan.plants ? N_EPISODES * 3 / 4 : 0);
}

static void test_planted(const void *name)
{
    bool is_real = g_str_equal(name, "alfworld");
    if (is_real && hp_test_skip_if_sanitized("planted/household"))
        return;
    g_autofree char *path = is_real ? hp_test_data_path("alfworld/games.tar.xz") : NULL;
    if (is_real && !path)
        return;
    g_autofree char *spec = g_strconcat(name, is_real ? ":" : NULL, path, NULL);
    g_autoptr(HpEnv) env = hp_env_open(spec, NULL);
    const Plan plans[] = {{.plants = false}, {.plants = true}, {.by_expert = true, .plants = true}};
    size_t planted[G_N_ELEMENTS(plans)][N_EPISODES];
    g_autoptr(GString) log = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(plans); i++)
        add_episodes(log, env, plans[i], N_EPISODES, planted[i]);
    g_autofree char *desk = desk_new("");
    hp_test_write(desk, "log.jsonl", log->str);
    g_autofree char *line = g_strdup_printf("hairpin blame log.jsonl --env '%s' --json", spec);
    g_autoptr(json_t) report = shell_json(desk, line);
    g_assert_cmpuint(json_array_size(at(report, "skipped")), ==, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(plans); i++)
        check_plan(at(report, "episodes"), i * N_EPISODES, plans[i], planted[i]);
}

/* ---- Replays and teachers ---- */

/* Four episodes that stop a turn after their mistake. */
static char *lost_desk_new(size_t planted[4])
{
    char *desk = desk_new("");
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    write_log(desk, env, (Plan){.plants = true, .n_kept = 1}, 4, planted);
    return desk;
}

typedef struct {
    HpEnv *env;
    const char *task;
} Player;

/* Follows a shortest plan, unless the conversation holds an object that was put back. */
static void play_unless_shaken(void *data, const MockRequest *request, MockResponse *response)
{
    const Player *player = data;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_env_reset(player->env, player->task, 0, &step, NULL);
    const json_t *messages = json_object_get(request->body, "messages");
    bool shaken = false;
    for (size_t i = 2; i < json_array_size(messages); i += 2) {
        int before = hp_env_distance(state);
        hp_env_step(state, hp_json_get_string(json_array_get(messages, i), "content"), &step, NULL);
        shaken |= hp_env_distance(state) > before;
    }
    mock_reply(response, shaken ? "inventory" : shortest_action(state));
}

static void test_replays(void)
{
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    Player player = {env, hp_env_get_tasks(env, "train", NULL, NULL)[0]};
    g_autoptr(MockChat) chat = mock_chat_new(play_unless_shaken, &player);
    g_autofree char *desk = desk_new("");
    size_t planted = 0;
    write_log(desk, env, (Plan){.plants = true, .n_kept = 1}, 1, &planted);
    g_autofree char *line = g_strdup_printf(
        "hairpin blame log.jsonl --env household:easy --replays 2 --json --policy %s",
        mock_chat_get_spec(chat));
    g_autoptr(json_t) report = shell_json(desk, line);
    g_assert_cmpfloat(number_at(report, "episodes.0.pivot"), ==, planted);
    g_assert_cmpfloat(number_at(report, "episodes.0.stalls"), ==, 1);
    g_assert_cmpstr(json_string_value(at(report, "kinds.0.action")), ==, "move");
    g_assert_cmpfloat(number_at(report, "replays.replaced.share"), ==, 1);
    g_assert_cmpfloat(number_at(report, "replays.resampled.share"), ==, 1);
    g_assert_cmpfloat(number_at(report, "replays.later_corrected.share"), ==, 0);
    g_assert_cmpfloat(number_at(report, "recovery.share"), ==, 0);
    /* One mistake is one sample, however often it is replayed. */
    g_assert_cmpfloat_with_epsilon(number_at(report, "recovery.interval.1"), 0.7935, 1e-4);

    g_autofree char *late = g_strdup_printf("%s max_turns=%zu", line, planted - 1);
    g_autoptr(json_t) unplayed = shell_json(desk, late);
    g_assert_cmpfloat(number_at(unplayed, "late_mistakes"), ==, 1);
    g_assert_cmpuint(json_object_size(at(unplayed, "replays")), ==, 0);

    g_autofree char *poor = g_strconcat(line, " hosted.budget_tokens=1", NULL);
    g_autoptr(Outcome) stopped = shell(desk, poor);
    assert_refused(stopped, 1, "the replays stopped");
    assert_contains(stopped->out, "\"with_pivot\"");
}

static void test_local_policy(void)
{
    size_t planted[4];
    g_autofree char *desk = lost_desk_new(planted);
    g_autofree char *text =
        shell_text(desk, "hairpin blame log.jsonl --env household:easy --policy "
                         "model max_turns=9 --replays 1 --mistakes 3");
    assert_contains(text, "4 of 4 episodes were lost");
    assert_contains(text, "did:  move ");
    g_assert_true(g_regex_match_simple("next two turns guided .* of 3\n", text, 0, 0));
}

/* Names the last turn but one, which is the planted one. */
static void name_the_mistake(G_GNUC_UNUSED void *data, const MockRequest *request,
                             MockResponse *response)
{
    g_autoptr(json_t) record = json_loads(mock_last_message(request), JSON_DISABLE_EOF_CHECK, NULL);
    int n_turns = (int)json_array_size(json_object_get(record, "turns"));
    mock_reply_tagged_take(request, response,
                           json_pack("{s:[{s:i, s:s}, {s:i, s:s}], s:s, s:s}", "mistakes", "turn",
                                     1, "action", "inventory", "turn", n_turns - 1, "action",
                                     "inventory", "lesson", "", "action", "inventory"));
}

static void test_teacher_is_checked(void)
{
    size_t planted[4];
    g_autofree char *desk = lost_desk_new(planted);
    g_autoptr(MockChat) chat = mock_chat_new(name_the_mistake, NULL);
    g_autofree char *line =
        g_strconcat("hairpin blame log.jsonl --env household:easy --json --teacher ",
                    mock_chat_get_spec(chat), NULL);
    g_autoptr(json_t) report = shell_json(desk, line);
    double one = 0, two = 0;
    for (size_t i = 0; i < 4; i++) {
        double n = (double)planted[i] + 1;
        one += 3 / n / 4;
        two += (1 - (n - 3) * (n - 4) / (n * (n - 1))) / 4;
    }
    g_assert_cmpfloat(number_at(report, "teacher.first.share"), ==, 0);
    g_assert_cmpfloat(number_at(report, "teacher.any.share"), ==, 1);
    g_assert_cmpfloat_with_epsilon(number_at(report, "teacher.first_by_chance"), one, 1e-9);
    g_assert_cmpfloat_with_epsilon(number_at(report, "teacher.any_by_chance"), two, 1e-9);
}

/* ---- Logs as they come ---- */

static void test_shapes_read_alike(void)
{
    static const char *const replies[] = {
        "'content': 'inventory'",
        "'content': [{'type': 'text', 'text': ' inventory\\n'}]",
        "'content': '<think>Action: no</think>\\nThought: hm\\naction: inventory'",
        "'content': 'I will check. <action> inventory </action>'",
        "'content': null, 'tool_calls': [{'function':{'arguments':'{\\'a\\':\\'inventory\\'}'}}]",
        "'tool_calls': [{'function': {'arguments': {'a': 'inventory'}}}]",
    };
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    const char *task = hp_env_get_tasks(env, "test", NULL, NULL)[0];
    HpStep step;
    g_autoptr(HpEnvState) state = hp_env_reset(env, task, 0, &step, NULL);
    hp_env_step(state, "inventory", &step, NULL);
    g_autoptr(GString) log = g_string_new("\xef\xbb\xbf");
    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++)
        g_string_append_printf(log,
                               "{'task': '%s', 'x': NaN, 'messages': [{'role': 'system'}, {'role':"
                               "'assistant', %s}, {'role': 'tool', 'content': 'Saw: %s'}]}\r\n",
                               task, replies[i], step.observation);
    g_string_append_printf(
        log,
        "\n{'task': \n[]\n{'task': 'none', 'messages': [{'role': 'assistant'}]}\n"
        "{'task': '%s', 'messages': [{'role': 'assistant', 'content': 'fly'}, "
        "{'role': 'user', 'content': 'You fly.'}]}",
        task);
    g_autofree char *desk = desk_new("");
    hp_test_write(desk, "log.jsonl", g_strdelimit(log->str, "'", '"'));
    g_autoptr(Outcome) outcome = shell(desk, "hairpin blame log.jsonl --env household:easy --json");
    assert_status(outcome, 0);
    assert_contains(outcome->err, "log.jsonl, line 8 is skipped: it is not one JSON object");
    assert_contains(outcome->err, "line 11 is skipped: it doesn't replay: at turn 1");
    g_autoptr(json_t) report = json_loads(outcome->out, 0, NULL);
    g_assert_cmpuint(json_array_size(at(report, "episodes")), ==, G_N_ELEMENTS(replies));
    g_assert_cmpuint(json_array_size(at(report, "skipped")), ==, 4);

    g_autoptr(Outcome) useless =
        shell(desk, "tail -n 2 log.jsonl > bad; hairpin blame bad --env household");
    assert_refused(useless, 1, "no episode that can be used");
}

static void test_run(void)
{
    g_autofree char *desk =
        desk_new("model: model\nenv: household:easy\nmax_turns: 6\neval_tasks: 5\n"
                 "stages: [{method: grpo, steps: 1, tasks: 1, group: 2}]\n");
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --out run --json");
    g_autoptr(json_t) report = shell_json(desk, "hairpin blame run --recovery --replays 1 --json");
    g_assert_cmpuint(json_array_size(at(report, "episodes")), ==, 5);
    g_assert_true(
        json_equal(at(report, "episodes.4.task"), at(run, "stages.0.evaluation.outcomes.4.task")));
    g_assert_cmpuint(json_object_size(at(report, "replays")), ==, 1);
    g_autoptr(json_t) step = shell_json(desk, "hairpin blame run --step 1 --replays 0 --json");
    g_assert_cmpuint(json_array_size(at(step, "episodes")), ==, 2);
    g_assert_null(json_object_get(step, "recovery"));
}

/* Without the run's teacher, the expert would be asked, and this game has none. */
static void test_run_keeps_its_teacher(void)
{
    g_autoptr(MockChat) chat = mock_chat_new(name_the_mistake, NULL);
    g_autofree char *recipe = g_strdup_printf(
        "model: model\nenv: exec:sh game.sh\nreplay: true\nmax_turns: 2\neval_tasks: 1\nteacher: "
        "%s\n"
        "max_reply_tokens: 2\nstages: [{method: grpo, steps: 1, tasks: 1, group: 2}]\n",
        mock_chat_get_spec(chat));
    g_autofree char *desk = desk_new(recipe);
    hp_test_write(desk, "game.sh",
                  "while read -r line; do case $line in\n"
                  "*tasks*) split=${line##*:}\n"
                  "  echo '{\"distinct_tasks\": true, \"tasks\": ['${split%\\}}']}';;\n"
                  "*snapshot*) echo '{\"error\": \"none\"}';;\n"
                  "*) echo '{\"observation\": \"A wall.\", \"reward\": 0, \"done\": false}';;\n"
                  "esac; done\n");
    shell_ok(desk, "hairpin train r.yaml --out run");
    g_autoptr(json_t) report = shell_json(desk, "hairpin blame run --replays 0 --json");
    g_assert_cmpfloat(number_at(report, "episodes.0.pivot"), ==, 1);
    g_assert_cmpstr(json_string_value(at(report, "episodes.0.best")), ==, "inventory");
}

/* ---- Logs with outcomes. JSON here has ' for ". ---- */

#define ASK(text) "{'role': 'user', 'content': '" text "'}"
#define CALL(name)                                                                                 \
    "{'role': 'assistant', 'tool_calls': [{'name': '" name                                         \
    "', 'args': {'n': 1}}]}, {'role': 'tool', 'content': '" name "'}"
#define TRIAL(task, outcome, messages)                                                             \
    "{'task_id': " #task ", " outcome ", 'traj': [" messages "]}\n"
#define LOOK_TOOL                                                                                  \
    "'tools': [{'name': 'look', 'parameters': {'required': ['n']}}, {'name': 'pay'}, {'name': "    \
    "'wipe'}]"

static char *log_desk_new(const char *log)
{
    char *desk = desk_new("");
    g_autofree char *text = g_strdup(log);
    hp_test_write(desk, "log", g_strdelimit(text, "'", '"'));
    return desk;
}

static void test_outcomes_need_no_judge(void)
{
    g_autofree char *desk =
        log_desk_new(TRIAL(1, "'reward': 0", ASK("Hi") ", " CALL("look") ", " CALL("wipe"))
                         TRIAL(1, "'reward': 1", ASK("Hi") ", " CALL("look") ", " CALL("pay"))
                             TRIAL(1, "'reward': 0", ASK("Hello") ", " CALL("wipe"))
                                 TRIAL(2, "'success': false", ASK("Hi") ", " CALL("wipe"))
                                     TRIAL(2, "'reward': null", ASK("Hi") ", " CALL("pay")));
    g_autoptr(json_t) report = shell_json(desk, "hairpin blame log --pairs pairs --json");
    g_assert_true(json_is_false(at(report, "episodes.0.success")) &&
                  json_is_true(at(report, "episodes.1.success")));
    g_assert_cmpfloat(number_at(report, "episodes.0.pivot"), ==, 2);
    g_assert_cmpfloat(number_at(report, "episodes.0.parting.won_line"), ==, 2);
    g_assert_cmpfloat(number_at(report, "episodes.2.pivot"), ==, 1);
    g_assert_true(json_is_null(at(report, "episodes.3.pivot")) &&
                  json_is_null(at(report, "episodes.4.success")));
    g_assert_cmpfloat(number_at(report, "inexact_partings"), ==, 1);
    g_autoptr(json_t) pair = shell_json(desk, "cat pairs");
    g_assert_cmpstr(json_string_value(at(pair, "chosen.0.tool_calls.0.function.name")), ==, "pay");
}

static void test_graded_rewards_need_a_threshold(void)
{
    g_autofree char *desk = log_desk_new(TRIAL(1, "'reward': 5", ASK("Hi") ", " CALL("wipe"))
                                             TRIAL(1, "'reward': 100", ASK("Hi") ", " CALL("pay")));
    g_autoptr(Outcome) refused = shell(desk, "hairpin blame log");
    assert_refused(refused, 2, "its rewards run from 5 to 100");
    g_autofree char *text = shell_text(desk, "hairpin blame log --min-reward 50");
    assert_contains(text, "1 of 2 episodes were lost");
    assert_contains(text, "parts from the won trial 2 at turn 1 of 1\n");
}

static void correct_wrongly(G_GNUC_UNUSED void *data, const MockRequest *request,
                            MockResponse *response)
{
    mock_reply_tagged_take(
        request, response,
        hp_test_json("{'lesson': '', 'mistakes': [{'turn': 1, 'action': "
                     "{'tool_calls': [{'name': 'look', 'arguments': {'m': 1}}]}}]}"));
}

/* The second line has no tools, and is held to those of the first. */
static void test_bad_corrections_are_not_written(void)
{
    g_autofree char *desk =
        log_desk_new(TRIAL(1, "'reward': 0, " LOOK_TOOL, ASK("Hi") ", " CALL("wipe"))
                         TRIAL(2, "'reward': 0", ASK("Hi") ", " CALL("wipe"))
                             TRIAL(3, "'reward': 1", ASK("Hi") ", " CALL("pay")));
    g_autoptr(MockChat) chat = mock_chat_new(correct_wrongly, NULL);
    g_autofree char *line = g_strconcat("hairpin blame log --pairs pairs --json --teacher ",
                                        mock_chat_get_spec(chat), NULL);
    g_autoptr(json_t) report = shell_json(desk, line);
    g_assert_cmpfloat(number_at(report, "bad_corrections"), ==, 2);
    g_assert_cmpstr(json_string_value(at(report, "episodes.1.bad_correction")), ==,
                    "in its call of look, n is missing");
    g_assert_false(hp_test_exists(desk, "pairs"));
    g_assert_cmpuint(mock_chat_count_requests(chat), ==, 2); /* two reviews, and no verdict */
}

/* The counts are those of the data's own README. */
static void test_tau_bench(void)
{
    g_autofree char *path = hp_test_data_path("tau-bench/gpt-4o-airline.json.xz");
    if (!path)
        return;
    g_autofree char *desk = desk_new(""),
                    *line = g_strdup_printf("hairpin blame '%s' --json", path);
    g_autoptr(json_t) report = shell_json(desk, line), parted = json_object();
    const json_t *rows = at(report, "episodes");
    g_assert_cmpuint(json_array_size(rows), ==, 200);
    g_assert_cmpfloat(number_at(report, "failed"), ==, 200 - 84);
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_is_integer(at(json_array_get(rows, i), "pivot")))
            json_object_set(parted, hp_json_get_string(json_array_get(rows, i), "task"),
                            json_true());
    g_assert_cmpuint(json_object_size(parted), ==, 26);
}

int main(int argc, char **argv)
{
    g_unsetenv("OPENAI_API_KEY");
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/blame/planted/household", "household", test_planted);
    g_test_add_data_func("/blame/planted/alfworld", "alfworld", test_planted);
    g_test_add_func("/blame/replays", test_replays);
    g_test_add_func("/blame/local-policy", test_local_policy);
    g_test_add_func("/blame/teacher-is-checked", test_teacher_is_checked);
    g_test_add_func("/blame/shapes-read-alike", test_shapes_read_alike);
    g_test_add_func("/blame/run", test_run);
    g_test_add_func("/blame/run-keeps-its-teacher", test_run_keeps_its_teacher);
    g_test_add_func("/blame/outcomes-need-no-judge", test_outcomes_need_no_judge);
    g_test_add_func("/blame/graded-rewards-need-a-threshold", test_graded_rewards_need_a_threshold);
    g_test_add_func("/blame/bad-corrections-are-not-written", test_bad_corrections_are_not_written);
    g_test_add_func("/blame/tau-bench", test_tau_bench);
    return g_test_run();
}
