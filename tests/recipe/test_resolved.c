/* A run keeps the values that it really used. To stand for a default that has changed since, each
 * test edits the value in the run. */
#include "cli/program.h"

#define RECIPE "model: model\nenv: household:easy\nthreads: 1\neval_tasks: 0\nvalidations: 0\n"

static double turns_of(const char *desk, const char *arguments)
{
    g_autofree char *line = g_strconcat("hairpin eval run --tasks 1 --json ", arguments, NULL);
    g_autoptr(json_t) evaluation = shell_json(desk, line);
    return number_at(evaluation, "turns");
}

static void test_agent_keeps_them_in_its_own_env(void)
{
    g_autofree char *desk = desk_new(RECIPE "stages: [{method: sft, episodes: 1, lr: 0}]");
    g_autoptr(json_t) run = shell_json(desk, "hairpin train r.yaml --out run --json");
    g_assert_cmpstr(json_string_value(at(run, "stages.0.agent.style")), ==, "action");
    g_assert_cmpfloat(number_at(run, "stages.0.agent.max_reply_tokens"), ==, 64);
    g_assert_cmpfloat(number_at(run, "stages.0.agent.max_turns"), >, 1);
    g_assert_cmpstr(hp_json_get_string(at(run, "settings"), "stages.0.lr"), !=, "0");

    change_run(desk, "run", "UPDATE run SET stages = json_set(stages, '$[0].agent.max_turns', 1)");
    g_assert_cmpfloat(turns_of(desk, ""), ==, 1);
    g_assert_cmpfloat(turns_of(desk, "max_turns=0"), >, 1);
    g_assert_cmpfloat(turns_of(desk, "--env household:hard"), >, 1);
}

static void test_resume_keeps_them(void)
{
    g_autofree char *desk =
        desk_new(RECIPE "stages: [{method: grpo, tasks: 1, group: 1, patience: 1}]");
    g_autoptr(Outcome) stopped = shell(desk, "hairpin train r.yaml --out run");
    assert_refused(stopped, 1, "has learnt nothing");
    change_run(
        desk, "run",
        "UPDATE run SET stages = json_set(stages, '$[0].agent.max_turns', 1, '$[0].steps', 2)");
    g_autoptr(json_t) run = shell_json(desk, "hairpin resume run --json");
    g_assert_cmpuint(json_array_size(at(run, "stages.0.history")), ==, 2);
    g_assert_cmpfloat(number_at(run, "stages.0.history.1.metrics.turns"), ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/resolved/agent-keeps-them-in-its-own-env",
                    test_agent_keeps_them_in_its_own_env);
    g_test_add_func("/resolved/resume-keeps-them", test_resume_keeps_them);
    return g_test_run();
}
