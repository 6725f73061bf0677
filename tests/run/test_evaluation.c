/* Which tasks an evaluation plays, and how outcomes add up and pair. */
#include "agent/episode.h"
#include "run/evaluation.h"
#include "support/files.h"

static void test_samples_are_sorted_and_nested(void)
{
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    size_t n_tasks = 0;
    const char *const *tasks = hp_env_get_tasks(env, "test", &n_tasks, NULL);
    g_autoptr(GPtrArray) all = hp_sample_tasks(env, "test", n_tasks + 1, NULL);
    g_assert_cmpuint(all->len, ==, n_tasks);
    for (size_t i = 0; i < n_tasks; i++)
        g_assert_cmpstr(all->pdata[i], ==, tasks[i]);

    g_autoptr(GPtrArray) few = hp_sample_tasks(env, "test", 20, NULL);
    g_autoptr(GPtrArray) more = hp_sample_tasks(env, "test", 60, NULL);
    g_assert_cmpuint(few->len, ==, 20);
    for (size_t i = 0; i < few->len; i++) {
        g_assert_true(g_ptr_array_find(more, few->pdata[i], NULL));
        g_assert_true(i == 0 || strcmp(few->pdata[i - 1], few->pdata[i]) < 0);
    }
    g_assert_cmpstr(few->pdata[19], >, tasks[n_tasks / 2]);
}

static void assert_decoding(const HpAgent *agent, const GPtrArray *episodes, const char *expected)
{
    g_autoptr(json_t) evaluation = hp_evaluation_new(agent, episodes);
    g_assert_cmpstr(hp_json_get_string(evaluation, "decoding"), ==, expected);
}

static void test_decoding_looks_past_the_first_turn(void)
{
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    g_autoptr(HpTree) tree = hp_tree_new(env, "easy-0000", hp_random_seed(0));
    g_autoptr(GPtrArray) episodes = g_ptr_array_new();
    g_ptr_array_add(episodes, hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT));
    g_autoptr(HpEnvState) state = hp_turn_restore(tree->root, NULL);
    g_clear_pointer(&tree->root->actions, g_strfreev);
    static const HpAgentOps ops = {.constrained_decoding = "constrained"};
    HpAgent agent = {&ops, .env = env, .settings.constrain = true};
    assert_decoding(&agent, episodes, "free");
    g_assert_true(hp_turn_play(hp_turn_new(episodes->pdata[0]), state, false));
    assert_decoding(&agent, episodes, "constrained");
    agent.settings.constrain = false;
    assert_decoding(&agent, episodes, "free");
}

/* A task for each letter: w for won, l for lost, t for truncated, e for an error. */
static json_t *evaluation_new(const char *letters, char first_task)
{
    json_t *outcomes = json_array();
    for (int i = 0; letters[i]; i++) {
        const char *ending = letters[i] == 't' ? "truncated" : letters[i] == 'e' ? "error" : "done";
        json_array_append_new(outcomes,
                              json_pack("{s:o, s:s, s:b, s:i, s:i, s:s}", "task",
                                        json_sprintf("%c", first_task + i), "kind",
                                        i % 2 ? "odd" : "even", "success", letters[i] == 'w',
                                        "reward", letters[i] == 'w', "turns", i, "ending", ending));
    }
    return json_pack("{s:o}", "outcomes", outcomes);
}

static void assert_has(const json_t *value, const char *quoted)
{
    g_autoptr(json_t) expected = hp_test_json(quoted);
    for (void *at = json_object_iter(expected); at; at = json_object_iter_next(expected, at))
        g_assert_true(json_equal(json_object_iter_value(at),
                                 json_object_get(value, json_object_iter_key(at))));
}

static void test_every_task_counts(void)
{
    g_autoptr(json_t) evaluation = evaluation_new("wewtweel", 'a');
    g_autoptr(json_t) summary = hp_evaluation_summary_new(evaluation);
    assert_has(summary, "{'tasks': 8, 'success': 0.375, 'reward': 0.375, 'turns': 3.5, "
                        "'errors': 3, 'truncated': 1}");
    assert_has(json_object_get(json_object_get(summary, "by_kind"), "even"),
               "{'tasks': 4, 'success': 0.75, 'errors': 1, 'truncated': 0}");
}

static void test_gain_is_paired(void)
{
    g_autoptr(json_t) before = evaluation_new("wwllllle", 'a');
    g_autoptr(json_t) after = evaluation_new("wtwwlllw", 'a');
    g_autoptr(json_t) gain = hp_evaluation_gain_new(before, after);
    assert_has(gain, "{'gain': 0.25, 'gained': 3, 'lost': 1}");

    g_autoptr(json_t) others = evaluation_new("wtwwlllw", 'b');
    g_autoptr(json_t) longer = evaluation_new("wtwwlllww", 'a');
    g_assert_true(json_is_null(hp_evaluation_gain_new(before, others)));
    g_assert_true(json_is_null(hp_evaluation_gain_new(before, longer)));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/evaluation/samples-are-sorted-and-nested",
                    test_samples_are_sorted_and_nested);
    g_test_add_func("/evaluation/decoding-looks-past-the-first-turn",
                    test_decoding_looks_past_the_first_turn);
    g_test_add_func("/evaluation/every-task-counts", test_every_task_counts);
    g_test_add_func("/evaluation/gain-is-paired", test_gain_is_paired);
    return g_test_run();
}
