/* How far along the status line takes a stage to be. */
#include "train/meter.h"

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

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/meter/calls-give-no-bound", test_calls_give_no_bound);
    return g_test_run();
}
