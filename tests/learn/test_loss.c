/* The pure losses, advantages and schedule, against values worked out from their formulas. */
#include "learn/loss.h"
#include "learn/optimise.h"

#include <math.h>

static const struct ClipCase {
    const char *path;
    double ratio, advantage, loss, dlogp;
} clip_cases[] = {
    {"/loss/clipped/on-policy", 1, 2, -2, -2},
    {"/loss/clipped/inside-the-clip", 1.1, 2, -2.2, -2.2},
    {"/loss/clipped/good-token-is-capped", 1.5, 1, -1.2, 0},
    {"/loss/clipped/bad-token-is-capped", 0.5, -1, 0.8, 0},
    {"/loss/clipped/bad-token-that-rose", 1.5, -1, 1.5, 1.5},
    {"/loss/clipped/good-token-that-fell", 0.5, 1, -0.5, -0.5},
    {"/loss/clipped/no-advantage", 1.5, 0, 0, 0},
};

static void test_clipped(gconstpointer data)
{
    const struct ClipCase *c = data;
    HpLoss loss = hp_loss_clipped(-3 + log(c->ratio), -3, c->advantage, 0.2);
    g_assert_cmpfloat_with_epsilon(loss.value, c->loss, 1e-12);
    g_assert_cmpfloat_with_epsilon(loss.dlogp, c->dlogp, 1e-12);
}

static void test_kl(void)
{
    g_assert_cmpfloat(hp_loss_kl(-2, -2).value, ==, 0);
    g_assert_cmpfloat(hp_loss_kl(-2, -2).dlogp, ==, 0);
    g_assert_cmpfloat_with_epsilon(hp_loss_kl(-3, -2).value, G_E - 2, 1e-12);
    double slope = (hp_loss_kl(-3 + 1e-6, -2).value - hp_loss_kl(-3 - 1e-6, -2).value) / 2e-6;
    g_assert_cmpfloat_with_epsilon(hp_loss_kl(-3, -2).dlogp, slope, 1e-6);
}

/* The engine squares gradients, as floats. */
static void check_fits_a_float(HpLoss loss)
{
    g_assert_true(isfinite((float)loss.value));
    g_assert_true(isfinite((float)loss.dlogp * (float)loss.dlogp));
}

static void test_huge_gaps(void)
{
    static const double gaps[] = {-1000, -100, 100, 1000};
    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++) {
        for (int advantage = -1; advantage <= 1; advantage++)
            check_fits_a_float(hp_loss_clipped(-1001 + gaps[i], -1001, advantage, 0.2));
        check_fits_a_float(hp_loss_kl(-1001 + gaps[i], -1001));
    }
}

static void test_advantages(void)
{
    static const double rewards[] = {1, 0, 0, 0}; /* mean 1/4, sample deviation 1/2 */
    double advantages[4];
    g_assert_true(hp_group_advantages(rewards, 4, HP_SCALE_NONE, advantages));
    g_assert_cmpfloat(advantages[0], ==, 0.75);
    g_assert_cmpfloat(advantages[3], ==, -0.25);
    g_assert_true(hp_group_advantages(rewards, 4, HP_SCALE_DEVIATION, advantages));
    g_assert_cmpfloat_with_epsilon(advantages[0], 0.75 / 0.500001, 1e-12);
    g_assert_cmpfloat_with_epsilon(advantages[3], -0.25 / 0.500001, 1e-12);

    /* The same with a cost of 5 on every episode, which changes nothing. */
    static const double lowered[] = {-4, -5, -5, -5};
    for (int is_lowered = 0; is_lowered <= 1; is_lowered++) {
        g_assert_true(
            hp_group_advantages(is_lowered ? lowered : rewards, 4, HP_SCALE_MEAN, advantages));
        g_assert_cmpfloat_with_epsilon(advantages[0], 0.75 / 0.250001, 1e-12);
        g_assert_cmpfloat_with_epsilon(advantages[3], -0.25 / 0.250001, 1e-12);
    }
}

static void test_equal_rewards(void)
{
    static const double rewards[] = {0.35, 0.35, 0.35, 0.35, 0.35, 0.35, 0.35, 0.35};
    for (size_t n = 1; n <= G_N_ELEMENTS(rewards); n++) {
        double advantages[] = {9, 9, 9, 9, 9, 9, 9, 9};
        g_assert_false(hp_group_advantages(rewards, n, HP_SCALE_DEVIATION, advantages));
        for (size_t i = 0; i < n; i++)
            g_assert_cmpfloat(advantages[i], ==, 0);
    }
}

static void test_schedule(void)
{
    HpOptimiserSettings settings = {.warmup = 0.2, .decay = 0.9};
    g_assert_cmpfloat_with_epsilon(hp_learning_rate(&settings, 3, 0, 10), 1, 1e-12);
    g_assert_cmpfloat_with_epsilon(hp_learning_rate(&settings, 3, 2, 10), 3, 1e-12);
    g_assert_cmpfloat_with_epsilon(hp_learning_rate(&settings, 3, 6, 10), 3 * 0.55, 1e-12);
    g_assert_cmpfloat_with_epsilon(hp_learning_rate(&settings, 3, 0, 1), 3, 1e-12);
    settings.warmup = 1;
    g_assert_cmpfloat_with_epsilon(hp_learning_rate(&settings, 3, 1, 2), 2, 1e-12);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(clip_cases); i++)
        g_test_add_data_func(clip_cases[i].path, &clip_cases[i], test_clipped);
    g_test_add_func("/loss/kl", test_kl);
    g_test_add_func("/loss/huge-gaps-stay-finite", test_huge_gaps);
    g_test_add_func("/advantages/one-win-in-four", test_advantages);
    g_test_add_func("/advantages/equal-rewards-give-zero", test_equal_rewards);
    g_test_add_func("/schedule/warm-up-and-decay", test_schedule);
    return g_test_run();
}
