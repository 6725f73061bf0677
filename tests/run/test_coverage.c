/* How often the 95% intervals hold the truth, in simulated experiments.
 *
 * A policy wins a try if the task's ease, its own knack for the task, its seed's luck and chance
 * add up to enough. All four are normal, so the true success rate has a closed form.
 *
 * A quick run judges each design over all levels of success together. `-m thorough` has the trials
 * to judge each level alone, and `--verbose` prints the figures. */
#include "base/random.h"
#include "run/statistics.h"
#include "support/support.h"

#include <glib.h>
#include <math.h>
#include <stdbool.h>

enum { MAX_TASKS = 300, MAX_SEEDS = 5, N_NORMALS = 1 << 16 };

/* The success before and after, as quantiles of the normal: 10% and 15%, 30% and 40%, 50% twice,
 * and 80% and 90%. */
static const double LEVELS[][2] = {{-1.28, -1.04}, {-0.52, -0.25}, {0, 0}, {0.84, 1.28}};
/* At 50%, these make the seeds' success deviate by 0, 2, 5 and 10 points. */
static const double SPREADS[] = {0, 0.08, 0.2, 0.4};
static const double KNACK = 0.5;

typedef struct {
    const char *name;
    size_t n_tasks, n_seeds, n_tries;
    bool over_base; /* the first side is an untrained model, which has no seed */
} Design;

static const Design DESIGNS[] = {
    {"134 tasks, 1 seed", 134, 1, 1, false},
    {"134 tasks, 3 seeds", 134, 3, 1, false},
    {"134 tasks, 5 seeds", 134, 5, 1, false},
    {"300 tasks, 1 seed", 300, 1, 1, false},
    {"300 tasks, 3 seeds", 300, 3, 1, false},
    {"300 tasks, 5 seeds", 300, 5, 1, false},
    {"134 tasks, 3 seeds over a base model", 134, 3, 1, true},
    {"134 tasks, 2 seeds", 134, 2, 1, false},
    {"134 tasks, 4 tries", 134, 1, 4, false},
};

typedef struct {
    double wins[2][MAX_SEEDS][MAX_TASKS], base[MAX_TASKS];
    double truth[2];
} World;

static double phi(double x)
{
    return erfc(-x / G_SQRT2) / 2;
}

/* From a table of the normal's quantiles, which is several times as fast as a transform. */
static double normal(HpRandom *random)
{
    static float table[N_NORMALS];
    for (size_t i = table[0] < 0 ? N_NORMALS : 0; i < N_NORMALS; i++) {
        double x = i ? table[i - 1] : -4.3, wanted = ((double)i + 0.5) / N_NORMALS;
        for (int pass = 0; pass < 4; pass++)
            x -= (phi(x) - wanted) * sqrt(2 * G_PI) * exp(x * x / 2);
        table[i] = (float)x;
    }
    return table[hp_random_next(random) % N_NORMALS];
}

static void draw(World *world, const double *level, double spread, HpRandom *random)
{
    double base_scale = sqrt(2 + KNACK * KNACK), scale = hypot(base_scale, spread);
    double luck[2][MAX_SEEDS];
    for (size_t side = 0; side < 2; side++) {
        world->truth[side] = phi(level[side]);
        for (size_t seed = 0; seed < MAX_SEEDS; seed++)
            luck[side][seed] = level[side] * scale + spread * normal(random);
    }
    for (size_t task = 0; task < MAX_TASKS; task++) {
        double ease = normal(random);
        world->base[task] = ease + KNACK * normal(random) + normal(random) > -level[0] * base_scale;
        for (size_t side = 0; side < 2; side++) {
            double own = ease + KNACK * normal(random);
            for (size_t seed = 0; seed < MAX_SEEDS; seed++)
                world->wins[side][seed][task] = own + luck[side][seed] + normal(random) > 0;
        }
    }
}

/* Where there is no spread, seeds serve as tries. */
static HpScores take(const World *world, size_t side, const Design *design, double *shares)
{
    if (design->over_base && side == 0)
        return (HpScores){world->base, 1, design->n_tasks, 1};
    for (size_t seed = 0; seed < design->n_seeds; seed++) {
        for (size_t task = 0; task < design->n_tasks; task++) {
            double n_won = 0;
            for (size_t i = 0; i < design->n_tries; i++)
                n_won += world->wins[side][seed + i][task];
            shares[seed * design->n_tasks + task] = n_won / (double)design->n_tries;
        }
    }
    return (HpScores){shares, design->n_seeds, design->n_tasks, design->n_tries};
}

static bool holds(HpEstimate estimate, double truth)
{
    return estimate.low <= truth && truth <= estimate.high;
}

/* In percent, for each design: of the success after, and of the gain. */
typedef double Coverage[G_N_ELEMENTS(DESIGNS)][2];

static void simulate(const double *level, double spread, size_t n_trials, HpRandom random,
                     Coverage coverage)
{
    static World world;
    static double shares[2][MAX_SEEDS * MAX_TASKS];
    double step = 100.0 / (double)n_trials;
    for (size_t trial = 0; trial < n_trials; trial++) {
        draw(&world, level, spread, &random);
        for (size_t i = 0; i < G_N_ELEMENTS(DESIGNS); i++) {
            HpScores before = take(&world, 0, &DESIGNS[i], shares[0]);
            HpScores after = take(&world, 1, &DESIGNS[i], shares[1]);
            coverage[i][0] += step * holds(hp_estimate_pooled(after), world.truth[1]);
            coverage[i][1] += step * holds(hp_estimate_pooled_gain(before, after),
                                           world.truth[1] - world.truth[0]);
        }
    }
}

/* One seed can't show how seeds differ, and two hardly can. docs/evaluating.md has the figures. */
static bool is_promised(const Design *design, double spread)
{
    return design->n_seeds >= 3 || (design->n_seeds == 1 && spread == 0);
}

static void judge(const Design *design, double spread, const char *what, const double *by_level)
{
    double least = 100, most = 0, mean = 0;
    size_t n_levels = G_N_ELEMENTS(LEVELS);
    for (size_t i = 0; i < n_levels; i++) {
        least = fmin(least, by_level[i]);
        most = fmax(most, by_level[i]);
        mean += by_level[i] / (double)n_levels;
    }
    g_test_message("%s, %s: %.1f to %.1f", design->name, what, least, most);
    if (!g_test_thorough())
        least = most = mean;
    if (is_promised(design, spread) && (least < 93 || most > 97))
        g_test_fail_printf("%s: the %s is covered %.1f%% to %.1f%% of the time", design->name, what,
                           least, most);
}

static void test_spread(gconstpointer data)
{
    if (hp_test_skip_if_sanitized("test_statistics"))
        return;
    const double *spread = data;
    HpRandom random = hp_random_fork(hp_random_seed(1), (uint64_t)(spread - SPREADS));
    Coverage coverage[G_N_ELEMENTS(LEVELS)] = {0};
    for (size_t level = 0; level < G_N_ELEMENTS(LEVELS); level++)
        simulate(LEVELS[level], *spread, g_test_thorough() ? 20000 : 1000,
                 hp_random_fork(random, level), coverage[level]);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(DESIGNS); i++) {
        double by_level[G_N_ELEMENTS(LEVELS)];
        for (size_t level = 0; level < G_N_ELEMENTS(LEVELS); level++)
            by_level[level] = coverage[level][i / 2][i % 2];
        if (DESIGNS[i / 2].n_tries == 1 || *spread == 0)
            judge(&DESIGNS[i / 2], *spread, i % 2 ? "gain" : "success", by_level);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(SPREADS); i++) {
        g_autofree char *path = g_strdup_printf("/coverage/spread-%g", SPREADS[i]);
        g_test_add_data_func(path, &SPREADS[i], test_spread);
    }
    return g_test_run();
}
