/* When training has nothing left to learn from. */
#include "run/plateau.h"

#include "base/random.h"

static void add_step(json_t *steps, size_t n_won, size_t n_episodes)
{
    json_array_append_new(steps, json_pack("{s:{s:f, s:f}}", "metrics", "success",
                                           (double)n_won / (double)n_episodes, "episodes",
                                           (double)n_episodes));
}

/* Steps of 20 tasks, played once each. A digit is a step's losses, and "-" plays nothing. */
static size_t find_among(const char *losses)
{
    g_autoptr(json_t) steps = json_array();
    for (; *losses; losses++) {
        if (*losses == '-')
            json_array_append_new(steps, json_pack("{s:{}}", "metrics"));
        else
            add_step(steps, 20 - (size_t)(*losses - '0'), 20);
    }
    return hp_mastery_find(steps, 20);
}

static void test_counts_the_last_tasks(void)
{
    g_assert_cmpuint(find_among("0000"), ==, 0);
    g_assert_cmpuint(find_among("000009"), ==, 5);
    g_assert_cmpuint(find_among("9500100"), ==, 7);
    g_assert_cmpuint(find_among("000010"), ==, 6);
    g_assert_cmpuint(find_among("0101000"), ==, 7);
    g_assert_cmpuint(find_among("00-0000"), ==, 0);
}

/* All attempts at a task win or lose together, which is when episodes say the least. */
static void test_an_agent_at_90_percent_goes_on(void)
{
    enum { N_RUNS = 200, N_STEPS = 60, N_TASKS = 8, N_ATTEMPTS = 8 };
    HpRandom random = hp_random_seed(1);
    size_t n_stopped = 0;
    for (size_t run = 0; run < N_RUNS; run++) {
        g_autoptr(json_t) steps = json_array();
        for (size_t step = 0; step < N_STEPS; step++) {
            size_t n_won = 0;
            for (size_t task = 0; task < N_TASKS; task++)
                n_won += hp_random_uniform(&random) < 0.9 ? N_ATTEMPTS : 0;
            add_step(steps, n_won, (size_t)N_TASKS * N_ATTEMPTS);
        }
        n_stopped += hp_mastery_find(steps, N_TASKS) > 0;
    }
    g_assert_cmpuint(n_stopped, <, N_RUNS / 20);
}

/* Each stretch is two steps of 80 episodes, and ends in a validation that shows no gain. */
static size_t find_plateau(const size_t *won_of_80, size_t n_stretches)
{
    g_autoptr(json_t) steps = json_array();
    g_autoptr(json_t) validations = json_array();
    for (size_t i = 0; i < n_stretches; i++) {
        add_step(steps, won_of_80[i], 80);
        add_step(steps, won_of_80[i], 80);
        json_array_append_new(
            validations,
            json_pack("{s:I, s:{}}", "step", (json_int_t)json_array_size(steps), "decision"));
    }
    return hp_plateau_find(validations, steps);
}

/* Near 75%, a rise must be over 7 points to show. Those of the second case are 5 each. */
static void test_a_slow_rise_is_no_plateau(void)
{
    g_assert_cmpuint(find_plateau((const size_t[]){20, 56, 56, 56, 56, 56}, 6), ==, 8);
    g_assert_cmpuint(find_plateau((const size_t[]){20, 56, 60, 64, 68, 72}, 6), ==, 0);
    g_assert_cmpuint(find_plateau((const size_t[]){20, 56, 60, 64, 64, 64}, 6), ==, 12);
}

static void test_few_wins_get_more_time(void)
{
    g_assert_cmpuint(find_plateau((const size_t[]){10, 10, 10, 10, 10, 10}, 6), ==, 8);
    g_assert_cmpuint(find_plateau((const size_t[]){10, 10, 10, 30, 50, 70}, 6), ==, 0);
    g_assert_cmpuint(find_plateau((const size_t[]){20, 20, 20, 20, 20, 20}, 6), ==, 4);
    g_assert_cmpuint(find_plateau((const size_t[]){0, 0, 0, 0, 0, 0}, 6), ==, 4);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/mastery/counts-the-last-tasks", test_counts_the_last_tasks);
    g_test_add_func("/mastery/an-agent-at-90-percent-goes-on", test_an_agent_at_90_percent_goes_on);
    g_test_add_func("/plateau/a-slow-rise-is-none", test_a_slow_rise_is_no_plateau);
    g_test_add_func("/plateau/few-wins-get-more-time", test_few_wins_get_more_time);
    return g_test_run();
}
