/* How often the rule of acceptance is wrong, in simulated runs with the default 32 first tasks. */
#include "base/random.h"
#include "run/acceptance.h"

#include <glib.h>

enum { FIRST_TASKS = 32, N_RUNS = 20000 };

/* `alike` is the share of tasks on which both sides get the same luck: with 0 their outcomes are
 * independent, which is the hardest case. */
static void play(HpPaired *paired, double accepted, double challenger, double alike,
                 HpRandom *random)
{
    double luck = hp_random_uniform(random), other_luck = hp_random_uniform(random);
    if (hp_random_uniform(random) < alike)
        other_luck = luck;
    bool held = luck < accepted, won = other_luck < challenger;
    paired->n_tasks++;
    paired->n_gained += won && !held;
    paired->n_lost += held && !won;
    paired->n_won_by_both += held && won;
}

/* The share of runs in which the challenger is accepted. */
static double simulate(double accepted, double challenger, double alike, double *mean_tasks)
{
    HpRandom random = hp_random_seed(1);
    double n_accepted = 0, n_tasks = 0;
    for (size_t run = 0; run < N_RUNS; run++) {
        HpPaired paired = {0};
        for (size_t n = FIRST_TASKS; n <= HP_MOST_VALIDATION_GROWTH * FIRST_TASKS; n *= 2) {
            while (paired.n_tasks < n)
                play(&paired, accepted, challenger, alike, &random);
            if (!hp_call_is_close(paired))
                break;
        }
        n_accepted += hp_accepts(paired);
        n_tasks += (double)paired.n_tasks;
    }
    *mean_tasks = n_tasks / N_RUNS;
    return n_accepted / N_RUNS;
}

static void test_ten_points_are_told_apart(void)
{
    static const double lower_rates[] = {0, 0.1, 0.3, 0.45, 0.6, 0.8, 0.9};
    static const double likenesses[] = {0, 0.5, 1};
    for (size_t i = 0; i < G_N_ELEMENTS(lower_rates) * G_N_ELEMENTS(likenesses); i++) {
        double low = lower_rates[i / G_N_ELEMENTS(likenesses)], high = low + 0.1, n_tasks = 0;
        double alike = likenesses[i % G_N_ELEMENTS(likenesses)];
        double worse_accepted = simulate(high, low, alike, &n_tasks);
        double better_refused = 1 - simulate(low, high, alike, &n_tasks);
        g_test_message("%.0f%% and %.0f%%, alike %.1f: worse accepted %.1f%%, better refused "
                       "%.1f%%, on %.0f tasks",
                       100 * low, 100 * high, alike, 100 * worse_accepted, 100 * better_refused,
                       n_tasks);
        g_assert_cmpfloat(worse_accepted, <, 0.05);
        g_assert_cmpfloat(better_refused, <, 0.05);
    }
}

static void test_a_clear_call_is_cheap(void)
{
    double n_tasks = 0;
    g_assert_cmpfloat(simulate(0.1, 0.7, 0, &n_tasks), ==, 1);
    g_assert_cmpfloat(n_tasks, <, FIRST_TASKS + 1);
}

static void test_ties_go_to_the_challenger(void)
{
    g_assert_true(hp_accepts((HpPaired){100, 7, 7, 50}));
    g_assert_false(hp_accepts((HpPaired){100, 7, 8, 50}));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/acceptance/ten-points-are-told-apart", test_ten_points_are_told_apart);
    g_test_add_func("/acceptance/a-clear-call-is-cheap", test_a_clear_call_is_cheap);
    g_test_add_func("/acceptance/ties-go-to-the-challenger", test_ties_go_to_the_challenger);
    return g_test_run();
}
