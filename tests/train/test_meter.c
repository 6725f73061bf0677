/* How far along the status line takes a stage or an evaluation to be. */
#include "train/meter.h"

#include "run/verdict.h"

#include <math.h>

static double share_after(HpSpending spent, bool may_stop_early)
{
    const size_t end_step = 0;
    HpMeter meter;
    hp_meter_start(&meter, NULL, "stage", 0, 100);
    hp_meter_follow_limits(&meter, &spent,
                           (HpSpending){.tokens = INFINITY, .calls = 300, .seconds = 60},
                           may_stop_early ? &end_step : NULL);
    return meter.spent_share;
}

/* Only a stage that may stop early says "at most", which the pace of its calls can't promise. */
static void test_calls_give_no_bound(void)
{
    const HpSpending midway = {.calls = 150, .seconds = 15};
    g_assert_cmpfloat(share_after(midway, true), ==, 0.25);
    g_assert_cmpfloat(share_after(midway, false), ==, 0.5);
    g_assert_cmpfloat(share_after((HpSpending){.calls = 300, .seconds = 15}, true), ==, 1);
}

/* Two of ten steps have taken a minute each. */
static void test_validation_brings_the_end_no_nearer(void)
{
    const HpMeter meter = {.n_done = 2, .n_steps = 10, .stepped_us = 2 * G_TIME_SPAN_MINUTE};
    g_assert_cmpfloat_with_epsilon(
        hp_meter_seconds_left(&meter, meter.stepped_us + 20 * G_TIME_SPAN_SECOND), 460, 1e-6);
    g_assert_cmpfloat_with_epsilon(
        hp_meter_seconds_left(&meter, meter.stepped_us + G_TIME_SPAN_HOUR), 420, 1e-6);
}

/* A search has taken an hour over 5 of 9 tasks, and has then waited. Is that hour in the pace of
 * the next count? */
static bool counts_the_hour(const char *phase, size_t n_through)
{
    HpMeter meter;
    hp_meter_start(&meter, NULL, "test", 0, 0);
    meter.pass.reported_us -= G_TIME_SPAN_HOUR;
    g_assert_true(hp_meter_report(&meter, "search", &(HpTally){.episodes = 5}, 9, NULL));
    g_assert_true(hp_meter_report(&meter, "asking a hosted model", &(HpTally){0}, 0, NULL));
    g_assert_true(hp_meter_report(&meter, phase, &(HpTally){.episodes = n_through}, 9, NULL));
    return meter.pass.reported_us - meter.pass.start_us >= G_TIME_SPAN_HOUR;
}

static void test_each_pass_has_its_own_pace(void)
{
    g_assert_true(counts_the_hour("search", 5));
    g_assert_true(counts_the_hour("search", 6));
    g_assert_false(counts_the_hour("best-of-n", 6));
    g_assert_false(counts_the_hour("search", 1));
}

static void test_a_time_names_its_unit(void)
{
    const struct {
        double seconds;
        const char *text;
    } cases[] = {{0, "0 s"},       {119, "119 s"}, {120, "2 min"},
                 {3176, "53 min"}, {7200, "2 h"},  {25863, "7 h"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = hp_duration_dup(cases[i].seconds);
        g_assert_cmpstr(text, ==, cases[i].text);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/meter/calls-give-no-bound", test_calls_give_no_bound);
    g_test_add_func("/meter/validation-brings-the-end-no-nearer",
                    test_validation_brings_the_end_no_nearer);
    g_test_add_func("/meter/each-pass-has-its-own-pace", test_each_pass_has_its_own_pace);
    g_test_add_func("/meter/a-time-names-its-unit", test_a_time_names_its_unit);
    return g_test_run();
}
