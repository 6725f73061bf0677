#include "train/planner.h"

#include "learn/dataset.h"
#include "run/verdict.h"
#include "train/meter.h"
#include "train/stage_defaults.h"

#include <math.h>

/* An agent that wins less than this finds too few wins of its own to learn from. */
#define WEAK_SUCCESS 0.25
enum { FEWEST_STEPS = 50 }; /* of a stage that stops early: two validations, and its ending */
enum { N_DEMONSTRATIONS = 200, N_DEMONSTRATION_STEPS = 100 };

/* ---- Choosing ---- */

static bool play_pilot(HpDriver *driver, HpPilot *pilot, GError **error)
{
    HpMeter meter;
    hp_meter_start(&meter, hp_driver_get_policy(driver)->engine, "planning", 0, 0);
    bool ok = hp_driver_play_pilot(driver, (HpWatcher){hp_meter_report, &meter}, pilot, error);
    hp_progress_clear();
    return ok;
}

static bool has_teacher(const HpRecipe *recipe, const HpPilot *pilot)
{
    return g_str_equal(recipe->teacher, "expert") ? pilot->has_expert
                                                  : !g_str_equal(recipe->teacher, "none");
}

/* pivotopd is never chosen, since it trains on advice that no outcome has borne out. */
static const char *improver_name(const HpRecipe *recipe, const HpEnv *env, const HpPilot *pilot)
{
    if (!hp_env_check_branching(env, NULL))
        return "grpo";
    return has_teacher(recipe, pilot) ? "pivotq" : "agentq";
}

bool hp_planner_choose(HpRecipe *recipe, GPtrArray *entries, HpDriver *driver, HpPilot *pilot,
                       GError **error)
{
    const HpEnv *env = hp_driver_get_env(driver);
    if (env && !play_pilot(driver, pilot, error))
        return false;
    size_t n = 0;
    if (recipe->logs) {
        hp_stage_suggest(entries, n, "method", "sft");
        hp_stage_suggest(entries, n++, "data", "%s", recipe->logs);
        hp_entries_remove(entries, "logs");
    } else if (pilot->success < WEAK_SUCCESS && has_teacher(recipe, pilot) &&
               !g_str_equal(recipe->teacher, "self")) {
        hp_stage_suggest(entries, n, "method", "sft");
        hp_stage_suggest(entries, n, "episodes", "%d", N_DEMONSTRATIONS);
        hp_stage_suggest(entries, n++, "steps", "%d", N_DEMONSTRATION_STEPS);
    }
    if (env)
        hp_stage_suggest(entries, n++, "method", "%s", improver_name(recipe, env, pilot));
    if (!hp_entries_find(entries, "search.graded"))
        hp_entries_set(entries, "search.graded", "true", "search.graded");
    /* A stage with nothing to learn then hands over to the next, or to the verdict. */
    for (size_t i = 0; i < n; i++)
        hp_stage_suggest(entries, i, "patience", "0");
    return hp_recipe_read(recipe, entries, error) && hp_driver_read_stages(driver, error);
}

/* ---- Announcing ---- */

typedef struct {
    double seconds, calls;
} Cost;

static void add_cost(Cost *sum, Cost part, double share)
{
    sum->seconds += share * part.seconds;
    sum->calls += share * part.calls;
}

/* The cost of a stage that runs to its cap, if its episodes are like the pilot's. Training on an
 * episode takes about twice as long as playing it, and a branch half as long as a whole one. */
static Cost forecast(const HpStageSettings *stage, const HpPilot *pilot)
{
    const HpMethod *method = hp_stage_method(stage);
    double n_tasks = (double)method->n_steps(stage) * (double)stage->tasks;
    if (method->read_example)
        return (Cost){2 * pilot->seconds * (double)hp_dataset_count_drawn(stage), 0};
    if (method->only_demonstrates)
        return (Cost){2 * pilot->seconds * (double)stage->episodes,
                      pilot->turns * (double)stage->episodes};
    double n_reviews = method->uses_teacher ? (double)stage->repairs * (1 - pilot->success) : 0;
    double n_episodes = method->searches
                            ? 1 + (1 - pilot->success) * (double)stage->search.rollouts / 4
                            : (double)stage->group + n_reviews / 2;
    return (Cost){3 * pilot->seconds * n_tasks * n_episodes, n_tasks * n_reviews};
}

static const char *purpose_of(const HpStageSettings *stage)
{
    const HpMethod *method = hp_stage_method(stage);
    if (method->read_example)
        return "imitate the won episodes of the logs";
    if (method->only_demonstrates)
        return "imitate the teacher's demonstrations";
    if (method->uses_teacher)
        return "have the teacher repair lost episodes, and learn from the repairs that win";
    return method->searches ? "search each task, and learn from the better branches"
                            : "play each task several times, and learn from the better tries";
}

static char *cost_dup(const HpRecipe *recipe, const HpPilot *pilot, Cost cost)
{
    if (recipe->max_minutes > 0)
        cost.seconds = fmin(cost.seconds, 60 * recipe->max_minutes);
    if (recipe->max_teacher_calls)
        cost.calls = fmin(cost.calls, (double)recipe->max_teacher_calls);
    g_autofree char *time = hp_duration_dup(cost.seconds);
    g_autofree char *read =
        g_strdup_printf(" that read %.0f tokens", cost.calls * pilot->computed_tokens);
    return g_strdup_printf("%s and %.0f teacher calls%s", time, cost.calls,
                           cost.calls > 0 && hp_is_hosted(recipe->teacher) ? read : "");
}

void hp_planner_announce(const HpRecipe *recipe, const HpDriver *driver, const HpPilot *pilot)
{
    if (pilot->n_episodes)
        hp_progress_note("The model won %.0f of %zu training tasks%s.",
                         pilot->success * (double)pilot->n_episodes, pilot->n_episodes,
                         has_teacher(recipe, pilot) ? "" : ", and there is no teacher");
    hp_progress_note("The plan:");
    Cost soon = {0}, most = {0};
    for (size_t i = 0; i < recipe->n_stages; i++) {
        const HpStageSettings *stage = hp_driver_get_stage(driver, i);
        hp_progress_note("  stage %zu, %s: %s, %s %zu steps", i, stage->method, purpose_of(stage),
                         stage->stop_early ? "until validation stops improving or for" : "for",
                         hp_stage_method(stage)->n_steps(stage));
        double n_steps = (double)hp_stage_method(stage)->n_steps(stage);
        add_cost(&soon, forecast(stage, pilot),
                 stage->stop_early ? fmin(FEWEST_STEPS / n_steps, 1) : 1);
        add_cost(&most, forecast(stage, pilot), 1);
    }
    g_autofree char *low = cost_dup(recipe, pilot, soon), *high = cost_dup(recipe, pilot, most);
    if (pilot->n_episodes)
        hp_progress_note("Roughly, that is %s if it stops early, and %s at most. max_minutes and "
                         "max_teacher_calls set lower limits.",
                         low, high);
    else
        hp_progress_note("It makes no teacher calls. `hairpin check` forecasts its time.");
}
