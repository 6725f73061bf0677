/* When another of an agent's processes may start. The clock is simulated. */
#include "env/own_agent/pace.h"

#include <glib.h>

enum { N_CORES = 2, START_SECONDS = 3 };
#define TICK_SECONDS 0.125

/* Lets time pass, while the model uses that many cores. */
static void pass(HpMoment *now, double seconds, double cores)
{
    now->seconds += seconds;
    now->processor_seconds += seconds * cores;
}

/* How long the next start must wait after one, if the model uses `cores` until `idle_after`. */
static double wait_after_start(double cores, double idle_after)
{
    HpMoment now = {1000, 50};
    HpPace pace = {.n_cores = N_CORES};
    g_assert_true(hp_pace_allows_start(&pace, now));
    pass(&now, START_SECONDS, cores);
    hp_pace_note_start(&pace, now, START_SECONDS);
    double started = now.seconds;
    for (int tick = 0; tick < 1000 && !hp_pace_allows_start(&pace, now); tick++)
        pass(&now, TICK_SECONDS, now.seconds - started < idle_after ? cores : 0);
    return now.seconds - started;
}

static void test_busy_model_gets_two_thirds_of_the_time(void)
{
    g_assert_cmpfloat(wait_after_start(N_CORES, G_MAXDOUBLE), ==, 2 * START_SECONDS);
    g_assert_cmpfloat(wait_after_start(0.5, G_MAXDOUBLE), ==, 2 * START_SECONDS);
}

/* As when it is hosted, or waits for the agent's tools. */
static void test_idle_model_holds_nothing_up(void)
{
    g_assert_cmpfloat(wait_after_start(0.05, G_MAXDOUBLE), ==, 0);
}

static void test_rest_ends_when_the_model_falls_idle(void)
{
    g_assert_cmpfloat(wait_after_start(N_CORES, 1), ==, 1 + TICK_SECONDS);
}

/* Many episodes ask at nearly the same time, and the model may pause between two of them. */
static void test_short_pause_is_not_idleness(void)
{
    HpMoment now = {0};
    HpPace pace = {.n_cores = N_CORES};
    pass(&now, START_SECONDS, N_CORES);
    hp_pace_note_start(&pace, now, START_SECONDS);
    g_assert_false(hp_pace_allows_start(&pace, now));
    pass(&now, 0.001, 0);
    g_assert_false(hp_pace_allows_start(&pace, now));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pace/busy-model-gets-two-thirds-of-the-time",
                    test_busy_model_gets_two_thirds_of_the_time);
    g_test_add_func("/pace/idle-model-holds-nothing-up", test_idle_model_holds_nothing_up);
    g_test_add_func("/pace/rest-ends-when-the-model-falls-idle",
                    test_rest_ends_when_the_model_falls_idle);
    g_test_add_func("/pace/short-pause-is-not-idleness", test_short_pause_is_not_idleness);
    return g_test_run();
}
