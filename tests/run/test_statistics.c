/* Intervals against their definitions, against sums by hand, and by how often they hold the truth.
 */
#include "base/random.h"
#include "run/statistics.h"

#include <glib.h>
#include <math.h>

static const double Z = 1.959963984540054;

/* Wilson's ends are the rates from which the result lies exactly Z standard errors away. */
static void test_rate_solves_the_score_equation(void)
{
    for (size_t n = 2; n < 400; n += 13) {
        for (size_t won = 1; won < n; won++) {
            HpEstimate rate = hp_estimate_rate(won, n);
            g_assert_cmpfloat(rate.value, ==, (double)won / n);
            g_assert_cmpfloat_with_epsilon(rate.value - rate.low,
                                           Z * sqrt(rate.low * (1 - rate.low) / n), 1e-12);
            g_assert_cmpfloat_with_epsilon(rate.high - rate.value,
                                           Z * sqrt(rate.high * (1 - rate.high) / n), 1e-12);
        }
    }
}

static void test_rate_at_the_ends(void)
{
    HpEstimate none = hp_estimate_rate(0, 20), all = hp_estimate_rate(20, 20);
    g_assert_cmpfloat(none.low, ==, 0);
    g_assert_cmpfloat_with_epsilon(none.high, Z * Z / (20 + Z * Z), 1e-12);
    g_assert_cmpfloat_with_epsilon(all.low, 20 / (20 + Z * Z), 1e-12);
    g_assert_cmpfloat(all.high, ==, 1);
}

static void test_half_of_134_is_within_8_points(void)
{
    HpEstimate rate = hp_estimate_rate(67, 134);
    g_assert_cmpfloat_with_epsilon(rate.high - 0.5, 0.0835, 1e-4);
}

/* With half a task in each cell, 30 gained and 10 lost of 98 become 30.5 and 10.5 of 100. Their
 * difference has the variance (0.41 - 0.2 * 0.2) / 100. */
static void test_gain_by_hand(void)
{
    HpEstimate gain = hp_estimate_paired_gain(30, 10, 98);
    g_assert_cmpfloat(gain.value, ==, 20.0 / 98);
    g_assert_cmpfloat_with_epsilon(gain.low, 0.2 - Z * sqrt(0.0037), 1e-12);
    g_assert_cmpfloat_with_epsilon(gain.high, 0.2 + Z * sqrt(0.0037), 1e-12);
    g_assert_cmpfloat(hp_estimate_paired_gain(0, 0, 300).high, >, 0);
    g_assert_cmpfloat(hp_estimate_paired_gain(5, 0, 5).high, ==, 1);
}

/* The exact chance that the interval holds the true gain, over every possible result. */
static double coverage(size_t n, double p_gain, double p_loss)
{
    double covered = 0;
    for (size_t gained = 0; gained <= n; gained++) {
        for (size_t lost = 0; gained + lost <= n; lost++) {
            double tied = n - gained - lost;
            double ways =
                lgamma(n + 1.0) - lgamma(gained + 1.0) - lgamma(lost + 1.0) - lgamma(tied + 1);
            HpEstimate gain = hp_estimate_paired_gain(gained, lost, n);
            if (gain.low <= p_gain - p_loss && p_gain - p_loss <= gain.high)
                covered += exp(ways + gained * log(p_gain) + lost * log(p_loss) +
                               tied * log(1 - p_gain - p_loss));
        }
    }
    return covered;
}

static void test_gain_covers_the_truth(void)
{
    g_assert_cmpfloat_with_epsilon(coverage(134, 0.1, 0.1), 0.95, 0.01);
    g_assert_cmpfloat_with_epsilon(coverage(300, 0.15, 0.05), 0.95, 0.01);
    g_assert_cmpfloat_with_epsilon(coverage(64, 0.5, 0.02), 0.95, 0.01);
    const double shares[] = {0.01, 0.02, 0.05, 0.15, 0.4};
    for (size_t n = 134; n <= 300; n += 166) {
        for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
            for (size_t j = 0; j <= i; j++) {
                double covered = coverage(n, shares[i], shares[j]);
                g_assert_cmpfloat(covered, >=, 0.93);
                /* Where the two are expected to differ on under six tasks, it errs on the wide
                 * side. */
                g_assert_cmpfloat(covered, <=, n * (shares[i] + shares[j]) < 6 ? 0.995 : 0.97);
            }
        }
    }
}

/* Likewise exact, at every whole percent. Counts are discrete, so the chance wavers with the rate.
 */
static void test_rate_covers_the_truth(void)
{
    for (size_t n = 134; n <= 300; n += 166) {
        for (int percent = 1; percent < 100; percent++) {
            double rate = percent / 100.0, covered = 0;
            for (size_t won = 0; won <= n; won++) {
                HpEstimate estimate = hp_estimate_rate(won, n);
                if (estimate.low <= rate && rate <= estimate.high)
                    covered += exp(lgamma(n + 1.0) - lgamma(won + 1.0) - lgamma(n - won + 1.0) +
                                   won * log(rate) + (n - won) * log(1 - rate));
            }
            g_assert_cmpfloat_with_epsilon(covered, 0.95, 0.02);
        }
    }
}

/* By the midpoint rule on its density. */
static void test_student_leaves_a_twentieth_outside(void)
{
    for (int quarters = 4; quarters < 400; quarters += 1 + quarters / 8) {
        double freedom = quarters / 4.0, t = hp_student_95(freedom), inside = 0;
        double scale = exp(lgamma((freedom + 1) / 2) - lgamma(freedom / 2)) / sqrt(freedom * G_PI);
        for (int i = 0; i < 1000; i++)
            inside += pow(1 + pow(t * (i + 0.5) / 1000, 2) / freedom, -(freedom + 1) / 2);
        g_assert_cmpfloat_with_epsilon(2 * scale * inside * t / 1000, 0.95, 0.001);
    }
}

static void assert_same_estimate(HpEstimate a, HpEstimate b)
{
    g_assert_cmpfloat_with_epsilon(a.value, b.value, 1e-12);
    g_assert_cmpfloat_with_epsilon(a.low, b.low, 1e-12);
    g_assert_cmpfloat_with_epsilon(a.high, b.high, 1e-12);
}

static void test_one_seed_is_the_plain_interval(void)
{
    const double first[] = {1, 1, 0, 0, 0, 0, 1}, second[] = {1, 0, 1, 1, 1, 0, 1};
    HpScores before = {first, 1, 7, 1}, after = {second, 1, 7, 1};
    assert_same_estimate(hp_estimate_pooled(after), hp_estimate_rate(5, 7));
    assert_same_estimate(hp_estimate_pooled_gain(before, after), hp_estimate_paired_gain(3, 1, 7));
}

/* Tasks whose outcome is fixed tell no more for being played again. */
static void test_repeats_add_nothing(void)
{
    const double wins[] = {1, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1};
    assert_same_estimate(hp_estimate_pooled((HpScores){wins, 3, 5, 1}), hp_estimate_rate(3, 5));
    assert_same_estimate(hp_estimate_pooled((HpScores){wins, 1, 5, 8}), hp_estimate_rate(3, 5));
}

/* Where all tasks are alike, only the seeds' means count: 0.4, 0.5 and 0.6 have Student's interval,
 * 4.303 * 0.1 / sqrt(3) each way. */
static void test_seeds_alone_give_students_interval(void)
{
    enum { N = 10000 };
    g_autofree double *shares = g_new(double, 4 * (size_t)N);
    for (size_t seed = 0; seed < 4; seed++)
        for (size_t task = 0; task < N; task++)
            shares[seed * N + task] = 0.3 + 0.1 * seed;
    HpEstimate gain =
        hp_estimate_pooled_gain((HpScores){shares, 1, N, 10}, (HpScores){shares + N, 3, N, 10});
    g_assert_cmpfloat_with_epsilon(gain.low, 0.2 - 0.24841, 1e-4);
    g_assert_cmpfloat_with_epsilon(gain.high, 0.2 + 0.24841, 1e-4);
}

static void test_tiny_tables_have_sound_intervals(void)
{
    HpRandom random = hp_random_seed(1);
    for (int trial = 0; trial < 20000; trial++) {
        double shares[2][16];
        HpScores sides[2];
        size_t n = 1 + hp_random_below(&random, 4);
        for (size_t side = 0; side < 2; side++) {
            size_t n_seeds = 1 + hp_random_below(&random, 4), k = 1 + hp_random_below(&random, 3);
            for (size_t i = 0; i < n * n_seeds; i++)
                shares[side][i] = (double)hp_random_below(&random, k + 1) / k;
            sides[side] = (HpScores){shares[side], n_seeds, n, k};
        }
        HpEstimate rate = hp_estimate_pooled(sides[0]);
        g_assert_true(0 <= rate.low && rate.low <= rate.value && rate.value <= rate.high);
        g_assert_true(rate.high <= 1 && rate.low < rate.high);
        HpEstimate gain = hp_estimate_pooled_gain(sides[0], sides[1]);
        HpEstimate loss = hp_estimate_pooled_gain(sides[1], sides[0]);
        g_assert_true(-1 <= gain.low && gain.low < gain.high && gain.high <= 1);
        g_assert_cmpfloat_with_epsilon(gain.low, -loss.high, 1e-6);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rate/solves-the-score-equation", test_rate_solves_the_score_equation);
    g_test_add_func("/rate/at-the-ends", test_rate_at_the_ends);
    g_test_add_func("/rate/half-of-134-is-within-8-points", test_half_of_134_is_within_8_points);
    g_test_add_func("/gain/by-hand", test_gain_by_hand);
    g_test_add_func("/gain/covers-the-truth", test_gain_covers_the_truth);
    g_test_add_func("/rate/covers-the-truth", test_rate_covers_the_truth);
    g_test_add_func("/student/leaves-a-twentieth-outside", test_student_leaves_a_twentieth_outside);
    g_test_add_func("/pooled/one-seed-is-the-plain-interval", test_one_seed_is_the_plain_interval);
    g_test_add_func("/pooled/repeats-add-nothing", test_repeats_add_nothing);
    g_test_add_func("/pooled/seeds-alone-give-students-interval",
                    test_seeds_alone_give_students_interval);
    g_test_add_func("/pooled/tiny-tables-have-sound-intervals",
                    test_tiny_tables_have_sound_intervals);
    return g_test_run();
}
