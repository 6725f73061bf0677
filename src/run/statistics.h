/* Estimates of success rates, with 95% intervals. */
#pragma once

#include <stddef.h>

typedef struct {
    double value, low, high;
} HpEstimate;

/* The share won of n > 0 tasks, with Wilson's score interval. */
HpEstimate hp_estimate_rate(size_t n_won, size_t n);

/* The same for the mean of n > 0 values from 0 to 1. They vary less than wins and losses with that
 * mean would, so the interval errs on the wide side. */
HpEstimate hp_estimate_share(double rate, size_t n);

/* The change in success between two policies that played the same n > 0 tasks, where the second
 * alone won n_gained and the first alone n_lost. The interval is Agresti and Min's. */
HpEstimate hp_estimate_paired_gain(size_t n_gained, size_t n_lost, size_t n);

/* What several seeds of one recipe did on the same tasks. Each count is at least 1. */
typedef struct {
    const double *shares; /* [seed * n_tasks + task]: the share of the tries that were won */
    size_t n_seeds, n_tasks, n_tries;
} HpScores;

/* The mean success, with an interval for other tasks and other seeds. It is never narrower than for
 * the choice of tasks alone, which is all that one seed can show. With one try too, it is Wilson's.
 */
HpEstimate hp_estimate_pooled(HpScores scores);

/* The same for the change in success, paired by task. The two sides' seeds count as independent.
 * With one seed and one try on each side, the interval is Agresti and Min's. */
HpEstimate hp_estimate_pooled_gain(HpScores before, HpScores after);

/* The 97.5th percentile of Student's t, within 1%, for at least 1 degree of freedom. */
double hp_student_95(double freedom);
