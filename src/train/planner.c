#include "train/planner.h"

#include "run/plateau.h"
#include "run/verdict.h"
#include "train/meter.h"

#include <math.h>

/* A model that keeps to the constraint unaided less often than this has yet to learn the form. */
#define KNOWN_FORM 0.9
enum { FEWEST_STEPS = 50 }; /* of a stage that stops early: two validations, and its cooldown */
#define N_DEMONSTRATIONS "200"
#define N_DEMONSTRATION_STEPS "100"

/* ---- Choosing ---- */

static bool play_pilot(HpDriver *driver, HpPilot *pilot, GError **error)
{
    HpMeter meter;
    hp_meter_start(&meter, driver->policy->engine, "planning", 0, 0);
    bool ok = hp_driver_play_pilot(driver, (HpWatcher){hp_meter_report, &meter}, pilot, error);
    hp_progress_clear();
    return ok;
}

static bool has_teacher(const HpRecipe *recipe, const HpPilot *pilot)
{
    return g_str_equal(recipe->teacher, "expert") ? pilot->has_expert
                                                  : !g_str_equal(recipe->teacher, "none");
}

/* The method for an environment that can go back. pivotopd is never chosen, since it trains on
 * advice that no outcome has borne out. */
static const char *repairer_name(const HpRecipe *recipe, const HpPilot *pilot)
{
    return has_teacher(recipe, pilot) ? "pivotq" : "agentq";
}

/* Planned stages get patience=0, so that one with nothing to learn doesn't stop the run. */
static bool add_stage(HpRecipe *recipe, const char *method, GError **error)
{
    size_t index = recipe->n_stages;
    return hp_recipe_set_in_stage(recipe, index, "method", method, error) &&
           hp_recipe_set_in_stage(recipe, index, "patience", "0", error);
}

static bool add_warm_start(HpRecipe *recipe, const HpPilot *pilot, GError **error)
{
    if (recipe->logs) {
        const char *logs = g_steal_pointer(&recipe->logs);
        hp_entries_remove(recipe->entries, "logs");
        return add_stage(recipe, "sft", error) &&
               hp_recipe_set_in_stage(recipe, 0, "data", logs, error);
    }
    bool has_demonstrator = has_teacher(recipe, pilot) && !g_str_equal(recipe->teacher, "self");
    if (!(pilot->success < HP_WEAK_SUCCESS) || !has_demonstrator)
        return true;
    return add_stage(recipe, "sft", error) &&
           hp_recipe_set_in_stage(recipe, 0, "episodes", N_DEMONSTRATIONS, error) &&
           hp_recipe_set_in_stage(recipe, 0, "steps", N_DEMONSTRATION_STEPS, error);
}

/* The other methods imitate their wins, which teaches the form. grpo can only keep it. */
static bool add_grpo(HpRecipe *recipe, const HpPilot *pilot, GError **error)
{
    bool needs_form = recipe->n_stages == 0 && pilot->allowed < KNOWN_FORM;
    if (needs_form && !add_stage(recipe, "form", error))
        return false;
    size_t index = recipe->n_stages;
    return add_stage(recipe, "grpo", error) &&
           hp_recipe_set_in_stage(recipe, index, "w_allowed", "1", error) &&
           hp_recipe_set_in_stage(recipe, index, "normalise_by", "mean", error);
}

static bool add_improver(const HpDriver *driver, const HpPilot *pilot, GError **error)
{
    return hp_env_check_branching(driver->env, NULL)
               ? add_stage(driver->recipe, repairer_name(driver->recipe, pilot), error)
               : add_grpo(driver->recipe, pilot, error);
}

bool hp_planner_choose(HpDriver *driver, HpPilot *pilot, GError **error)
{
    HpRecipe *recipe = driver->recipe;
    if (driver->env && !play_pilot(driver, pilot, error))
        return false;
    if (!add_warm_start(recipe, pilot, error))
        return false;
    if (driver->env && !add_improver(driver, pilot, error))
        return false;
    return hp_recipe_suggest(recipe, "search.graded", "true", error);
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

/* 0 if the stage has no such key. */
static double count_of(const HpStageSettings *stage, const char *key)
{
    const size_t *count = hp_stage_find_count(stage, key);
    return count ? (double)*count : 0;
}

/* The cost of a stage that runs to its cap, if its episodes are like the pilot's. Training on an
 * episode takes about twice as long as playing it, and a branch half as long as a whole one. */
static Cost forecast(const HpRecipe *recipe, const HpStageSettings *stage, const HpPilot *pilot)
{
    HpNeeds needs = hp_stage_needs(stage);
    double n_tasks = (double)hp_stage_n_steps(stage) * (double)stage->tasks;
    if (stage->data.path)
        return (Cost){2 * pilot->seconds * (double)hp_stage_count_drawn(stage), 0};
    if (needs.only_demonstrations)
        return (Cost){2 * pilot->seconds * count_of(stage, "episodes") *
                          hp_stage_count_passes(stage),
                      pilot->turns * count_of(stage, "episodes")};
    double n_reviews = count_of(stage, "repairs") * (1 - pilot->success);
    double n_episodes = needs.search
                            ? 1 + (1 - pilot->success) * (double)recipe->search.rollouts / 4
                            : count_of(stage, "group") + n_reviews / 2;
    return (Cost){3 * pilot->seconds * n_tasks * n_episodes, n_tasks * n_reviews};
}

static const char *purpose_of(const HpStageSettings *stage)
{
    const HpDataMethod *from_data = hp_stage_data_method(stage);
    return from_data ? from_data->purpose : stage->method->purpose;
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

static void note_way_back(const HpDriver *driver, const HpPilot *pilot)
{
    if (driver->env && !hp_env_check_branching(driver->env, NULL))
        hp_progress_note("It never goes back to an earlier turn, since actions may have real "
                         "effects. If they are safe to repeat, replay=true would train by %s, "
                         "which tries other replies at the turns where episodes are lost.",
                         repairer_name(driver->recipe, pilot));
}

void hp_planner_announce(const HpDriver *driver, const HpPilot *pilot)
{
    const HpRecipe *recipe = driver->recipe;
    if (pilot->n_episodes)
        hp_progress_note("The model won %.0f of %zu training tasks%s.",
                         pilot->success * (double)pilot->n_episodes, pilot->n_episodes,
                         has_teacher(recipe, pilot) ? "" : ", and there is no teacher");
    hp_progress_note("The plan:");
    Cost soon = {0}, most = {0};
    for (size_t i = 0; i < recipe->n_stages; i++) {
        const HpStageSettings *stage = &recipe->stages[i];
        hp_progress_note("  stage %zu, %s: %s, %s %zu steps", i, stage->method->name,
                         purpose_of(stage),
                         stage->stop_early ? "until validation stops improving or for" : "for",
                         hp_stage_n_steps(stage));
        double n_steps = (double)hp_stage_n_steps(stage);
        add_cost(&soon, forecast(recipe, stage, pilot),
                 stage->stop_early ? fmin(FEWEST_STEPS / n_steps, 1) : 1);
        add_cost(&most, forecast(recipe, stage, pilot), 1);
    }
    note_way_back(driver, pilot);
    g_autofree char *low = cost_dup(recipe, pilot, soon), *high = cost_dup(recipe, pilot, most);
    if (pilot->n_episodes)
        hp_progress_note("Roughly, that is %s if it stops early, and %s at most. max_minutes and "
                         "max_teacher_calls set lower limits.",
                         low, high);
    else
        hp_progress_note("It makes no teacher calls. `hairpin check` forecasts its time.");
}
