/* Search beside best-of-n. */
#include "eval/search_evaluation.h"
#include "learn/stage_rig.h"
#include "run/evaluation.h"

#include <string.h>

static json_t *evaluate(const Rig *rig, bool where_unsure, const char *critic, size_t rollouts,
                        size_t tokens)
{
    HpSearchSettings settings = {critic,           .proposals = 3,   .rollouts = rollouts,
                                 .tokens = tokens, .exploration = 1, .live_tasks = 8};
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) tasks = hp_sample_tasks(rig->env, "test", CUES_N_TASKS, NULL);
    g_autoptr(HpTeacher) ranker = open_critic(rig, critic);
    json_t *result = hp_search_evaluation_new(rig->agent, ranker, tasks, 1, &settings, where_unsure,
                                              (HpWatcher){0}, &error);
    g_assert_no_error(error);
    return result;
}

static double number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    g_assert_true(json_is_number(value));
    return json_number_value(value);
}

/* Led by the expert, a search of a two-turn game finds the win in few tokens. */
static void test_expert_is_declared(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.max_turns = 2});
    g_autoptr(json_t) result = evaluate(rig, false, "expert", 1, 150);
    const json_t *baseline = json_object_get(result, "best_of_n");
    g_assert_cmpfloat(number(result, "success"), ==, 1);
    g_assert_cmpfloat(number(baseline, "success"), <, 1);
    g_assert_cmpfloat(number(baseline, "success"), >,
                      number(json_object_get(result, "one_try"), "success"));
    g_assert_cmpfloat_with_epsilon(number(json_object_get(result, "over_best_of_n"), "gain"),
                                   1 - number(baseline, "success"), 1e-9);
    g_assert_cmpfloat(number(result, "computed_tokens") + number(baseline, "computed_tokens"), ==,
                      hp_engine_info(rig->engine).forward_tokens);
    g_autofree char *text = hp_search_table_new(result);
    g_test_message("%s", text);
    g_assert_nonnull(strstr(text, "true reward"));
    g_assert_nonnull(strstr(text, "also asks the environment's expert"));
}

/* Where no try can win, both spend the whole budget, and overshoot by less than an episode. */
static void test_budgets_are_equal(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "long", .max_turns = 4});
    g_autoptr(json_t) result = evaluate(rig, false, "self", 3, 0);
    g_autoptr(GPtrArray) trees = rig_play(rig, CUES_N_TASKS, 1, 2);
    double n_plain = 0, budget = number(result, "budget_tokens");
    for (size_t i = 0; i < trees->len; i++) {
        const HpTurn *last = hp_episode_get_last(((HpTree *)trees->pdata[i])->episodes->pdata[0]);
        n_plain += (last->prompt->len + last->reply->ids->len) / (double)trees->len;
    }
    g_assert_cmpfloat_with_epsilon(budget / n_plain, 3, 0.1);
    const json_t *rows[] = {result, json_object_get(result, "best_of_n")};
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_assert_cmpfloat(number(rows[i], "tokens") / CUES_N_TASKS, >=, budget);
        g_assert_cmpfloat(number(rows[i], "tokens") / CUES_N_TASKS, <, budget + n_plain);
    }

    const json_t *critic = json_object_get(result, "critic");
    g_assert_cmpfloat(number(critic, "compared"), ==, number(critic, "rankings"));
    g_assert_cmpfloat_with_epsilon(number(critic, "chance"), 1 / 3.0, 1e-9);
    g_autofree char *text = hp_search_table_new(result);
    g_assert_nonnull(strstr(text, "by chance, 33.3%"));
    g_assert_null(strstr(text, "also asks"));
}

static void test_every_task_counts(const void *where_unsure)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "flaky"});
    g_autoptr(json_t) result = evaluate(rig, *(const bool *)where_unsure, "none", 1, 1000);
    g_assert_cmpfloat(number(result, "success"), ==, 0.5);
    const json_t *rows[] = {result, json_object_get(result, "best_of_n"),
                            json_object_get(result, "one_try")};
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_assert_cmpfloat(number(rows[i], "tasks"), ==, CUES_N_TASKS);
        g_assert_cmpfloat(number(rows[i], "errors"), ==, CUES_N_TASKS / 2.0);
    }
    g_autofree char *text = hp_search_table_new(result);
    g_assert_nonnull(strstr(text, "was dropped: cues-48 won't start"));
    g_assert_cmpint(strstr(text, "was unsure") != NULL, ==, *(const bool *)where_unsure);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/search-evaluation/expert-is-declared", test_expert_is_declared);
    g_test_add_func("/search-evaluation/budgets-are-equal", test_budgets_are_equal);
    g_test_add_data_func("/search-evaluation/every-task-counts/ucb", &(bool){false},
                         test_every_task_counts);
    g_test_add_data_func("/search-evaluation/every-task-counts/unsure", &(bool){true},
                         test_every_task_counts);
    return g_test_run();
}
