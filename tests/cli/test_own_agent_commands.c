/* Whole commands on the user's own agent, which tests/fixtures/own_agent.py plays. Its handoff is
 * won by calling a and then y, unless a task says otherwise. Each agent has two tools. */
#include "cli/program.h"
#include "support/mock_chat.h"
#include "support/support.h"

#include <string.h>

#define RECIPE                                                                                     \
    "model: model\nenv: agent:./agent\ntask_file: tasks.jsonl\nthreads: 1\nlive_episodes: 2\n"     \
    "eval_tasks: 0\nvalidations: 0\nmax_reply_tokens: 64\n"

/* Python's own path, since a launcher may take longer than it does. */
static char *python;

/* `fields` are those of each task, written with ' for ". */
static char *agent_desk_new(const char *fields)
{
    char *desk = desk_new(RECIPE);
    g_autofree char *fixture = hp_test_source_path("tests/fixtures/own_agent.py");
    g_autofree char *script = g_strdup_printf("exec %s -S '%s'\n", python, fixture);
    hp_test_write(desk, "agent", script);
    shell_ok(desk, "chmod +x agent");
    g_autoptr(GString) tasks = g_string_new(NULL);
    for (size_t i = 0; i < 24; i++)
        g_string_append_printf(tasks, "{'id': %zu, 'split': '%s'%s}\n", i,
                               i < 7   ? "train"
                               : i < 8 ? "validation"
                                       : "test",
                               fields);
    hp_test_write(desk, "tasks.jsonl", g_strdelimit(tasks->str, "'", '"'));
    return desk;
}

static json_t *file_new(const char *desk, const char *name)
{
    g_autofree char *line = g_strconcat("cat ", name, NULL);
    return shell_json(desk, line);
}

static void assert_text_at(const json_t *value, const char *path, const char *expected)
{
    g_assert_cmpstr(json_string_value(at(value, path)), ==, expected);
}

/* ---- Without replay ---- */

/* The agent asks for temperature 0 and top_p 0.01, under which nothing would be explored. */
static void test_learns_a_handoff(void)
{
    if (hp_test_skip_if_sanitized("repairs-and-blames"))
        return;
    g_autofree char *desk = agent_desk_new(", 'wins': ['b', 'x']");
    g_autoptr(json_t) run = shell_json(
        desk, "hairpin train r.yaml stages.0.method=grpo stages.0.steps=10 stages.0.tasks=1 "
              "stages.0.group=24 stages.0.lr=0.003 temperature=1.5 train=full eval_tasks=16 "
              "--out run --json");
    g_assert_cmpfloat(number_at(run, "before.success"), <, 0.3);
    g_assert_cmpfloat(number_at(run, "stages.0.evaluation.success"), >, 0.9);

    /* Each agent's reply is exported after its own prompt, and is trained once. */
    shell_ok(desk, "hairpin export run --format sft --out sft.jsonl && sed -n 2p sft.jsonl > two");
    g_autoptr(json_t) second = file_new(desk, "two");
    assert_text_at(second, "messages.0.content", "Serve.");
    g_assert_cmpfloat(number_at(second, "messages.2.weight"), ==, 0);
    assert_text_at(second, "messages.4.tool_calls.0.function.name", "x");
    assert_text_at(second, "tools.1.function.name", "y");
}

static void test_model_works_while_agents_wait(void)
{
    g_autofree char *desk = agent_desk_new(", 'mode': 'meets'");
    g_autoptr(json_t) played = shell_json(
        desk, "hairpin eval model --env agent:./agent task_file=tasks.jsonl --tasks 4 threads=1 "
              "max_reply_tokens=4 --json");
    g_assert_cmpfloat(number_at(played, "success"), ==, 1);
}

static void test_needs_replay(void)
{
    g_autofree char *desk = agent_desk_new("");
    static const char *const lines[] = {
        "hairpin train r.yaml stages.0.method=pivotq teacher=self --out run",
        "hairpin train r.yaml stages.0.method=pivotopd teacher=self --out run",
        "hairpin train r.yaml stages.0.method=agentq --out run",
        "hairpin eval model --env agent:./agent task_file=tasks.jsonl --search",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(Outcome) refused = shell(desk, lines[i]);
        assert_refused(refused, 2, "set replay=true");
    }
    g_autoptr(Outcome) planned = shell(desk, "hairpin train r.yaml max_minutes=0.0001 --out run");
    assert_status(planned, 0);
    assert_contains(planned->err, "stage 1, grpo");
    assert_contains(planned->err, "replay=true would train by agentq");
}

/* The last message has a thought, which it returns, and no other has. */
static const char *get_only_thought(const json_t *messages)
{
    size_t last = json_array_size(messages) - 1;
    for (size_t i = 0; i < last; i++)
        g_assert_null(json_object_get(json_array_get(messages, i), "reasoning_content"));
    return json_string_value(at(json_array_get(messages, last), "reasoning_content"));
}

/* The agent is sent no reasoning, so none is in the prompts that were trained. */
static void test_exports_have_no_reasoning_in_history(void)
{
    g_autofree char *desk = agent_desk_new(", 'mode': 'talks'");
    shell_ok(desk, "hairpin train r.yaml live_episodes=1 thinking=true thinking_tokens=6 "
                   "max_reply_tokens=3 stages.0.method=dpo stages.0.steps=1 stages.0.tasks=1 "
                   "stages.0.group=2 --out run && hairpin export run --format sft --out sft && "
                   "hairpin export run --format dpo --out dpo");
    g_autoptr(json_t) shown = shell_json(desk, "hairpin show run --step 1 --episodes 2 --json");
    g_autoptr(json_t) lines = shell_json(desk, "echo [; sed '$!s/$/,/' sft; echo ]");
    g_assert_cmpuint(json_array_size(lines), ==, 3);
    for (size_t i = 0; i < 3; i++) {
        const json_t *messages = at(json_array_get(lines, i), "messages");
        const json_t *turn = json_array_get(at(shown, "episodes.0.turns"), i + 1);
        g_assert_cmpuint(json_array_size(messages), ==, 2 * (i + 1));
        assert_text_at(turn, "reasoning", get_only_thought(messages));
        for (size_t j = 0; j <= i; j++)
            g_assert_cmpint(!json_object_get(json_array_get(messages, 2 * j + 1), "weight"), ==,
                            j == i);
    }
    g_autoptr(json_t) pair = file_new(desk, "dpo");
    assert_text_at(shown, "episodes.0.turns.1.reasoning", get_only_thought(at(pair, "chosen")));
    assert_text_at(shown, "episodes.1.turns.1.reasoning", get_only_thought(at(pair, "rejected")));
}

/* ---- With replay ---- */

/* At this temperature the model is sure of one way, so it loses at least one of the two tasks. */
static void test_search_tries_other_calls(void)
{
    static const char *const wins[] = {", 'wins': ['a', 'x']", ", 'wins': ['b', 'y']"};
    double n_first_tries_won = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(wins); i++) {
        g_autofree char *desk = agent_desk_new(wins[i]);
        g_autoptr(json_t) run = shell_json(
            desk, "hairpin train r.yaml replay=true temperature=0.05 eval_temperature=0.05 "
                  "stages.0.method=agentq stages.0.steps=1 stages.0.tasks=1 --out run --json");
        g_assert_cmpfloat(number_at(run, "stages.0.history.0.metrics.solved"), ==, 1);
        n_first_tries_won += number_at(run, "stages.0.history.0.metrics.success");
    }
    g_assert_cmpfloat(n_first_tries_won, <, 2);
}

/* ---- With a teacher ---- */

static json_t *call_new(const char *name)
{
    return json_pack("{s:s, s:[{s:s, s:s}]}", "content", "", "tool_calls", "name", name,
                     "arguments", "{}");
}

static void teach(G_GNUC_UNUSED void *data, const MockRequest *request, MockResponse *response)
{
    g_autoptr(json_t) record = json_loads(mock_last_message(request), JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *first = json_array_get(at(record, "turns"), 0);
    json_t *mistakes = json_array();
    if (first) {
        assert_text_at(first, "next_prompt", "a new conversation");
        assert_text_at(first, "result.0.content", "Serve.");
        assert_text_at(first, "tools_from_now_on.1.function.name", "y");
        bool is_right = g_str_equal(json_string_value(at(first, "action.tool_calls.0.name")), "a");
        json_array_append_new(mistakes, json_pack("{s:i, s:o}", "turn", 1 + is_right, "action",
                                                  call_new(is_right ? "y" : "a")));
    }
    mock_reply_tagged_take(request, response,
                           json_pack("{s:o, s:s, s:o}", "mistakes", mistakes, "lesson", "Look.",
                                     "action", call_new(first ? "y" : "a")));
}

static void test_repairs_and_blames(void)
{
    g_autofree char *desk = agent_desk_new("");
    g_autoptr(MockChat) chat = mock_chat_new(teach, NULL);
    g_autofree char *train = g_strdup_printf(
        "hairpin train r.yaml replay=true teacher='%s' stages.0.method=pivotq stages.0.steps=1 "
        "stages.0.tasks=7 --out run --json",
        mock_chat_get_spec(chat));
    g_autoptr(json_t) run = shell_json(desk, train);
    const json_t *metrics = at(run, "stages.0.history.0.metrics");
    g_assert_cmpfloat(number_at(metrics, "pairs"), >, 0);
    g_assert_cmpfloat(number_at(metrics, "errors"), ==, 0);
    g_assert_cmpfloat(number_at(metrics, "solved"), ==, 1);

    shell_ok(desk,
             "hairpin export run --format dpo --out dpo.jsonl && "
             "! grep Triage dpo.jsonl | grep '\"y\"' && ! grep Serve dpo.jsonl | grep -v '\"y\"'");
    shell_ok(desk, "hairpin report run && ! grep './agent' run/report.html");

    g_autoptr(json_t) proven =
        shell_json(desk, "hairpin blame run --step 1 --mistakes 2 --replays 1 --json");
    g_assert_true(json_is_true(at(proven, "replayed")));
    g_assert_cmpuint(json_array_size(at(proven, "skipped")), ==, 0);
    g_assert_cmpfloat(number_at(proven, "broken_replays"), ==, 0);
    /* Without replay it finds the same turns, and never starts the agent. */
    g_autoptr(json_t) read =
        shell_json(desk, "rm agent; hairpin blame run --step 1 replay=false --json");
    g_assert_true(json_is_false(at(read, "replayed")));
    g_assert_cmpfloat(number_at(read, "failed"), >, 0);
    const json_t *rows = at(read, "episodes");
    g_assert_cmpuint(json_array_size(rows), ==, json_array_size(at(proven, "episodes")));
    for (size_t i = 0; i < json_array_size(rows); i++)
        g_assert_true(json_equal(at(json_array_get(rows, i), "pivot"),
                                 at(json_array_get(at(proven, "episodes"), i), "pivot")));
}

static void test_demonstrations(void)
{
    g_autofree char *desk = agent_desk_new("");
    g_autoptr(MockChat) chat = mock_chat_new(teach, NULL);
    g_autofree char *train =
        g_strdup_printf("hairpin train r.yaml teacher='%s' stages.0.method=sft stages.0.steps=1 "
                        "stages.0.episodes=2 eval_tasks=2 --out run --json",
                        mock_chat_get_spec(chat));
    g_autoptr(json_t) run = shell_json(desk, train);
    g_assert_cmpfloat(number_at(run, "stages.0.history.0.metrics.kept"), ==, 2);
    g_assert_cmpfloat(number_at(run, "before.outcomes.0.invalid"), ==, 0);
}

/* ---- What a request asks of its reply ---- */

#define ASK "{'messages': [{'role': 'user', 'content': 'Go.'}], "
#define TOOL(name)                                                                                 \
    "{'type': 'function', 'function': {'name': '" name "', 'parameters': {'type': 'object', "      \
    "'additionalProperties': false}}}"
#define TOOLS "'tools': [" TOOL("a") ", " TOOL("b") "], "
#define SCHEMA                                                                                     \
    "'response_format': {'type': 'json_schema', 'json_schema': {'name': 'n', 'schema': {'type': "  \
    "'object', 'properties': {'ok': {'type': 'boolean'}}, 'required': ['ok'], "                    \
    "'additionalProperties': false}}}}"
#define NAMED ASK TOOLS "'tool_choice': {'type': 'function', 'function': {'name': 'b'}}"

static bool fits_schema(const json_t *reply)
{
    const char *content = hp_json_get_string(reply, "content");
    g_autoptr(json_t) object = content ? json_loads(content, 0, NULL) : NULL;
    return json_is_boolean(json_object_get(object, "ok")) && json_object_size(object) == 1;
}

static void test_limits_on_a_reply(void)
{
    g_autofree char *desk = agent_desk_new(
        ", 'mode': 'script', 'requests': [" NAMED ", 'parallel_tool_calls': false}, " ASK SCHEMA
        ", " ASK "'max_tokens': 3}, " ASK "'stop': ['e', 'a', 't']}, " ASK TOOLS
        "'tool_choice': 'none'}, " ASK TOOLS "'parallel_tool_calls': false, " SCHEMA "]");
    shell_ok(desk, "hairpin train r.yaml live_episodes=1 stages.0.method=rft stages.0.steps=1 "
                   "stages.0.tasks=1 stages.0.group=1 --out run");
    g_autoptr(json_t) replies = file_new(desk, "replies.json");
    assert_text_at(replies, "0.tool_calls.0.function.name", "b");
    g_assert_true(fits_schema(at(replies, "1")));
    g_assert_null(json_object_get(at(replies, "4"), "tool_calls"));
    g_assert_true(fits_schema(at(replies, "5")) || json_object_get(at(replies, "5"), "tool_calls"));

    /* The model itself stopped, so no token is trained that the agent never saw. */
    g_autoptr(json_t) shown = shell_json(desk, "hairpin show run --step 1 --json");
    const json_t *turns = at(shown, "episodes.0.turns");
    g_assert_true(g_str_has_suffix(json_string_value(at(turns, "1.text")), "{}}\n</tool_call>"));
    g_assert_cmpuint(json_array_size(at(turns, "3.reply")), ==, 3);
    const char *text = json_string_value(at(turns, "4.text")), *stop = strpbrk(text, "eat");
    g_assert_nonnull(stop);
    g_assert_cmpuint(json_array_size(at(turns, "4.reply")), <=, (size_t)(stop - text) + 1);
}

static void obey(void *heard, const MockRequest *request, MockResponse *response)
{
    json_array_append_new(heard, json_deep_copy(request->body));
    mock_reply(response, "One. Two.");
}

static void test_hosted_model(void)
{
    g_autofree char *desk = agent_desk_new(", 'mode': 'script', 'requests': [" NAMED
                                           "}, " ASK SCHEMA ", " ASK "'stop': ' Two'}]");
    g_autoptr(json_t) heard = json_array();
    g_autoptr(MockChat) chat = mock_chat_new(obey, heard);
    g_autofree char *line = g_strdup_printf(
        "sed -i '1i test -z \"$MY_KEY\" || exit 9' agent && MY_KEY=sk-0123456789 hairpin eval "
        "'%s,key=MY_KEY' --env agent:./agent task_file=tasks.jsonl --tasks 1",
        mock_chat_get_spec(chat));
    shell_ok(desk, line);
    g_assert_cmpuint(json_array_size(at(heard, "0.tools")), ==, 1);
    assert_contains(json_string_value(at(heard, "0.messages.0.content")), "call a tool");
    assert_contains(json_string_value(at(heard, "1.messages.0.content")), "\"ok\"");
    g_autoptr(json_t) replies = file_new(desk, "replies.json");
    assert_text_at(replies, "2.content", "One.");
}

/* ---- check and play ---- */

static void test_check(void)
{
    g_autofree char *desk = agent_desk_new("");
    g_autoptr(json_t) report = shell_json(
        desk, "hairpin check r.yaml replay=true stages.0.method=grpo --seconds 600 --json");
    g_assert_cmpfloat(number_at(report, "agent.calls"), ==, 3 * 2);
    g_assert_cmpfloat(number_at(report, "agent.rewritten"), ==, 3);
    g_assert_cmpfloat(number_at(report, "agent.matched"), ==, 3);
    g_assert_cmpfloat(number_at(report, "agent.longest_tokens"), >, 0);
    g_autoptr(Outcome) cramped =
        shell(desk, "hairpin check r.yaml max_context=80 stages.0.method=grpo");
    assert_status(cramped, 1);
    assert_contains(cramped->out, "Fault: 3 of 3 episodes outgrew the context");

    g_autofree char *played = shell_text(
        desk, "printf 'a {}\\ny {}\\n' | hairpin play agent:./agent task_file=tasks.jsonl");
    assert_contains(played, "(a new conversation)");
    assert_contains(played, "Won after 2 turns");

    /* A command that never works is given up after three tasks. */
    g_autoptr(Outcome) broken =
        shell(desk, "hairpin eval model --env 'agent:echo >> starts; echo No module >&2; exit 3' "
                    "task_file=tasks.jsonl; wc -l < starts");
    assert_contains(broken->err, "exited with status 3");
    assert_contains(broken->err, "No module");
    g_assert_cmpstr(broken->out, ==, "3\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *path = shell_text(".", "python3 -c 'import sys; print(sys.executable)'");
    python = g_strstrip(path);
    g_test_add_func("/own-agent/learns-a-handoff", test_learns_a_handoff);
    g_test_add_func("/own-agent/model-works-while-agents-wait", test_model_works_while_agents_wait);
    g_test_add_func("/own-agent/needs-replay", test_needs_replay);
    g_test_add_func("/own-agent/exports-have-no-reasoning-in-history",
                    test_exports_have_no_reasoning_in_history);
    g_test_add_func("/own-agent/search-tries-other-calls", test_search_tries_other_calls);
    g_test_add_func("/own-agent/repairs-and-blames", test_repairs_and_blames);
    g_test_add_func("/own-agent/demonstrations", test_demonstrations);
    g_test_add_func("/own-agent/limits-on-a-reply", test_limits_on_a_reply);
    g_test_add_func("/own-agent/hosted-model", test_hosted_model);
    g_test_add_func("/own-agent/check", test_check);
    return g_test_run();
}
