#include "run/plateau.h"

#include "run/step_record.h"

#include <math.h>

typedef struct {
    double n_won, n_played;
} Wins;

static Wins pool_steps(const json_t *steps, size_t first, size_t end)
{
    Wins wins = {0};
    for (size_t i = first; i < end; i++) {
        HpStepRecord step = hp_history_step(steps, i);
        double success = hp_step_record_get(&step, HP_METRIC_SUCCESS);
        if (isnan(success))
            continue;
        double n = hp_step_record_count(&step, HP_METRIC_EPISODES);
        wins.n_won += n * success;
        wins.n_played += n;
    }
    return wins;
}

/* Training plays many more episodes than a validation does, so it shows a slow rise first, and also
 * the climb out of a dip, while validation is still below the start. */
static bool training_rose(Wins before, Wins after)
{
    const double standard_errors = 1.5;
    if (before.n_played == 0 || after.n_played == 0)
        return false;
    double rate = (before.n_won + after.n_won) / (before.n_played + after.n_played);
    double variance = rate * (1 - rate) * (1 / before.n_played + 1 / after.n_played);
    return after.n_won / after.n_played - before.n_won / before.n_played >
           standard_errors * sqrt(fmax(variance, 0));
}

/* Weights that are no better win one task more about every other time, so that doesn't count. */
bool hp_decision_is_gain(const json_t *decision)
{
    const double least_tasks = 2, least_share = 0.02, least_share_of_loss = 0.01;
    double n_more = hp_json_get_number(decision, "won") - hp_json_get_number(decision, "rival_won");
    double rival_loss = hp_json_get_number(decision, "rival_loss");
    return json_is_true(json_object_get(decision, "accepted")) &&
           (n_more >= fmax(least_tasks, least_share * hp_json_get_number(decision, "tasks")) ||
            hp_json_get_number(decision, "loss") < (1 - least_share_of_loss) * rival_loss);
}

static bool rival_won_all(const json_t *decision)
{
    double n_tasks = hp_json_get_number(decision, "tasks");
    return n_tasks > 0 && hp_json_get_number(decision, "rival_won") == n_tasks;
}

/* An agent that seldom wins has few wins to learn from, so it stays flat for longer before it
 * rises. One that never wins has none. */
static size_t count_flat_needed(Wins stretch)
{
    return stretch.n_won > 0 && stretch.n_won < HP_WEAK_SUCCESS * stretch.n_played ? 4 : 2;
}

size_t hp_plateau_find(const json_t *validations, const json_t *steps)
{
    Wins earlier = {0}, before = {0}; /* the last two stretches between validations */
    for (size_t i = 0, first = 0, n_flat = 0; i < json_array_size(validations); i++) {
        const json_t *validation = json_array_get(validations, i);
        const json_t *decision = json_object_get(validation, "decision");
        size_t step = (size_t)hp_json_get_number(validation, "step");
        /* The first stretch has no other to be compared with, so its halves are. */
        if (i == 0) {
            first = step / 2;
            before = pool_steps(steps, 0, first);
        }
        Wins after = pool_steps(steps, first, step);
        /* A rise too slow to show from one stretch to the next may show over both flat ones. */
        bool rose = training_rose(before, after) || (n_flat > 0 && training_rose(earlier, after));
        n_flat = hp_decision_is_gain(decision) || rose ? 0 : n_flat + 1;
        if (n_flat >= count_flat_needed(after) || rival_won_all(decision))
            return step;
        earlier = before;
        before = after;
        first = step;
    }
    return 0;
}

/* Attempts at one task are alike, so the evidence is counted in tasks. */
size_t hp_mastery_find(const json_t *steps, size_t n_tasks)
{
    enum { LEAST_TASKS = 100, EPISODES_PER_LOSS = 100 };
    size_t n_needed = (LEAST_TASKS + n_tasks - 1) / n_tasks;
    for (size_t end = 1, n_playing = 0; end <= json_array_size(steps); end++) {
        Wins last = pool_steps(steps, end - 1, end);
        n_playing = last.n_played > 0 ? n_playing + 1 : 0;
        if (n_playing < n_needed || last.n_won < last.n_played)
            continue;
        Wins recent = pool_steps(steps, end - n_needed, end);
        if (round(recent.n_played - recent.n_won) * EPISODES_PER_LOSS <= recent.n_played)
            return end;
    }
    return 0;
}
