#include "run/statistics.h"

#include <glib.h>
#include <math.h>

static const double z95 = 1.959963984540054;

static HpEstimate wilson(double rate, double total)
{
    double z2 = z95 * z95;
    double centre = (rate + z2 / (2 * total)) / (1 + z2 / total);
    double half =
        z95 * sqrt(rate * (1 - rate) / total + z2 / (4 * total * total)) / (1 + z2 / total);
    /* The ends are exactly 0 and 1 there, which rounding would miss. */
    return (HpEstimate){rate, rate == 0 ? 0 : centre - half, rate == 1 ? 1 : centre + half};
}

HpEstimate hp_estimate_rate(size_t n_won, size_t n)
{
    return hp_estimate_share((double)n_won / (double)n, n);
}

HpEstimate hp_estimate_share(double rate, size_t n)
{
    g_assert(n > 0 && rate >= 0 && rate <= 1);
    return wilson(rate, (double)n);
}

/* `change` and `squares` sum the tasks' differences and their squares. `prior` halves of a task are
 * added to each cell of the 2 x 2 table. Without them, two policies that happen to agree on every
 * task would seem certain to be equal. `margin` is added to the half-width in quadrature. */
static HpEstimate agresti_min(double change, double squares, size_t n, double prior, double margin)
{
    double total = (double)n + 2 * prior;
    double half = hypot(z95 * sqrt(squares + prior - change * change / total) / total, margin);
    return (HpEstimate){change / (double)n, fmax(change / total - half, -1),
                        fmin(change / total + half, 1)};
}

HpEstimate hp_estimate_paired_gain(size_t n_gained, size_t n_lost, size_t n)
{
    g_assert(n > 0 && n_gained + n_lost <= n);
    return agresti_min((double)n_gained - (double)n_lost, (double)(n_gained + n_lost), n, 1, 0);
}

/* ---- Several seeds ----
 *
 * A score is a mean, plus an effect of the task, plus one of the seed, plus a residual. The spread
 * of the tasks' means holds the task's effect and the residual. The spread of the seeds' means
 * holds the seed's effect and the residual again, so only what it has beyond the residual is added.
 * That part rests on few seeds, and so takes Student's t where the rest takes the normal's z. */

double hp_student_95(double freedom)
{
    static const struct {
        double freedom, t;
    } table[] = {{1, 12.7062}, {1.5, 6.0167}, {2, 4.3027},     {3, 3.1824},
                 {5, 2.5706},  {10, 2.2281},  {INFINITY, 1.96}};
    size_t i = 1;
    while (table[i].freedom < freedom)
        i++;
    /* The logarithm of t is nearly straight in 1 / freedom. */
    double from = 1 / table[i - 1].freedom, to = 1 / table[i].freedom;
    return table[i - 1].t * pow(table[i].t / table[i - 1].t, (1 / freedom - from) / (to - from));
}

static double task_mean(HpScores scores, size_t task)
{
    double sum = 0;
    for (size_t seed = 0; seed < scores.n_seeds; seed++)
        sum += scores.shares[seed * scores.n_tasks + task];
    return sum / (double)scores.n_seeds;
}

/* Variances of the mean of all scores. */
typedef struct {
    double mean;
    double by_tasks, by_seeds; /* as the tasks' means show it, and the seeds' */
    double residual;           /* what both hold */
    double satterthwaite_term; /* by_seeds squared, over its degrees of freedom */
} Spread;

static Spread measure_spread(HpScores scores)
{
    g_assert(scores.n_seeds > 0 && scores.n_tasks > 0 && scores.n_tries > 0);
    double n = (double)scores.n_tasks, n_seeds = (double)scores.n_seeds;
    double sum = 0, squares = 0, seed_squares = 0, task_squares = 0;
    for (size_t seed = 0; seed < scores.n_seeds; seed++) {
        const double *row = scores.shares + seed * scores.n_tasks;
        double own = 0;
        for (size_t task = 0; task < scores.n_tasks; task++) {
            own += row[task];
            squares += row[task] * row[task];
        }
        sum += own;
        seed_squares += own * own / (n * n);
    }
    for (size_t task = 0; task < scores.n_tasks; task++) {
        double own = task_mean(scores, task);
        task_squares += own * own;
    }
    double mean = sum / (n * n_seeds);
    double of_tasks = fmax(task_squares / n - mean * mean, 0);
    double of_seeds = fmax(seed_squares / n_seeds - mean * mean, 0);
    double of_rest = fmax(squares / (n * n_seeds) - mean * mean - of_tasks - of_seeds, 0);
    if (scores.n_seeds == 1)
        return (Spread){mean, .by_tasks = of_tasks / n};
    double by_seeds = of_seeds / (n_seeds - 1);
    return (Spread){mean, of_tasks / n, by_seeds, of_rest / (fmax(n - 1, 1) * (n_seeds - 1)),
                    by_seeds * by_seeds / (n_seeds - 1)};
}

/* The half-width for the seeds' effects on two sides, with Welch's degrees of freedom. Taking all
 * of the residual off would leave three seeds that differ much covered 92.9% of the time, so the
 * less of their spread it explains, the less of it is taken off. */
static double seed_margin(Spread first, Spread second)
{
    double by_seeds = first.by_seeds + second.by_seeds, residual = first.residual + second.residual;
    if (by_seeds <= residual)
        return 0;
    double freedom = by_seeds * by_seeds / (first.satterthwaite_term + second.satterthwaite_term);
    return hp_student_95(freedom) * sqrt(by_seeds - residual * residual / by_seeds);
}

static double count_per_task(HpScores scores)
{
    return (double)(scores.n_seeds * scores.n_tries);
}

HpEstimate hp_estimate_pooled(HpScores scores)
{
    Spread spread = measure_spread(scores);
    double rate = spread.mean, n = (double)scores.n_tasks;
    if (rate == 0 || rate == 1 || count_per_task(scores) == 1)
        return wilson(rate, n);
    /* As many independent wins and losses as would vary this much, but no more than there were. */
    double variance = spread.by_tasks + pow(seed_margin(spread, (Spread){0}) / z95, 2);
    double coin = rate * (1 - rate);
    return wilson(rate, coin / fmax(variance, coin / (n * count_per_task(scores))));
}

HpEstimate hp_estimate_pooled_gain(HpScores before, HpScores after)
{
    g_assert(before.n_tasks == after.n_tasks);
    double change = 0, squares = 0;
    for (size_t task = 0; task < before.n_tasks; task++) {
        double difference = task_mean(after, task) - task_mean(before, task);
        change += difference;
        squares += difference * difference;
    }
    /* The prior keeps the weight of one episode, however many a task has. */
    double prior = (1 / count_per_task(before) + 1 / count_per_task(after)) / 2;
    return agresti_min(change, squares, before.n_tasks, prior,
                       seed_margin(measure_spread(before), measure_spread(after)));
}
