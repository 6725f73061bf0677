#include "train/limits.h"

#include "base/cluster.h"
#include "run/plateau.h"
#include "run/records.h"

#include <math.h>

/* ---- The run's limits ---- */

/* Whether the stage uses up max_teacher_calls. A model that is its own critic doesn't. */
static bool makes_calls(const HpDriver *driver, const HpStageSettings *stage)
{
    HpNeeds needs = hp_stage_needs(stage);
    const char *critic = hp_recipe_get_critic(driver->recipe);
    return needs.teacher || (needs.search && critic && !g_str_equal(critic, "self"));
}

/* Collective. It is zeroed on every other rank. */
static void share_from_leader(HpSpending *spending)
{
    hp_cluster_sum(&spending->tokens, 1);
    hp_cluster_sum(&spending->calls, 1);
    hp_cluster_sum(&spending->seconds, 1);
}

/* The run's limits are shared among its stages. Each may take an equal part of what is left, so one
 * that ends early leaves the next more. */
bool hp_budget_load(HpDriver *driver, int stage, GError **error)
{
    HpSpending earlier = {0};
    driver->spent = (HpSpending){0};
    if (hp_is_leader() && !hp_read_spending(driver->store, stage, &driver->spent, &earlier, error))
        return false;
    share_from_leader(&driver->spent);
    share_from_leader(&earlier);
    driver->allowed = (HpSpending){INFINITY, INFINITY, INFINITY};
    if (stage == HP_STAGE_START)
        return hp_cluster_check(error);

    const HpRecipe *recipe = driver->recipe;
    const HpStageSettings *settings = &driver->recipe->stages[stage];
    double n_left = (double)recipe->n_stages - stage, n_calling = 0;
    for (size_t i = (size_t)stage; i < recipe->n_stages; i++)
        n_calling += makes_calls(driver, &driver->recipe->stages[i]);
    double calls_left = (double)recipe->max_teacher_calls - earlier.calls;
    double seconds_left = 60 * recipe->max_minutes - earlier.seconds;
    if (settings->budget_tokens)
        driver->allowed.tokens = (double)settings->budget_tokens;
    if (recipe->max_teacher_calls && makes_calls(driver, settings))
        driver->allowed.calls = ceil(fmax(calls_left, 0) / n_calling);
    if (recipe->max_minutes > 0)
        driver->allowed.seconds = fmax(seconds_left, 0) / n_left;
    return hp_cluster_check(error);
}

static double share_of(double spent, double allowed)
{
    return spent >= allowed ? 1 : spent / allowed;
}

double hp_spending_share(HpSpending spent, HpSpending allowed)
{
    return fmax(
        share_of(spent.tokens, allowed.tokens),
        fmax(share_of(spent.calls, allowed.calls), share_of(spent.seconds, allowed.seconds)));
}

double hp_budget_spent_share(const HpDriver *driver)
{
    return hp_spending_share(driver->spent, driver->allowed);
}

void hp_budget_limit_calls(const HpDriver *driver)
{
    size_t n_calls = SIZE_MAX;
    if (isfinite(driver->allowed.calls)) {
        HpShare own = hp_own_share((size_t)fmax(driver->allowed.calls - driver->spent.calls, 0));
        n_calls = own.end - own.first;
    }
    if (driver->teacher)
        driver->teacher->max_calls = n_calls;
    if (driver->critic)
        driver->critic->max_calls = n_calls;
}

/* ---- Stopping early ---- */

bool hp_may_stop_early(const HpStageSettings *settings)
{
    return settings->stop_early && settings->validations > 0;
}

bool hp_cooldown_find(const HpDriver *driver, int stage, HpCooldown *cooldown, GError **error)
{
    const HpStageSettings *settings = &driver->recipe->stages[stage];
    if (!hp_may_stop_early(settings))
        return true;
    size_t step = 0;
    if (hp_is_leader()) {
        g_autoptr(json_t) validations = hp_read_validations(driver->store, stage, error);
        g_autoptr(json_t) steps = validations ? hp_read_steps(driver->store, stage, error) : NULL;
        if (!steps)
            return false;
        step = hp_plateau_find(validations, steps);
        /* The wins of a stage of demonstrations are the teacher's. */
        size_t mastered = hp_stage_needs(settings).only_demonstrations
                              ? 0
                              : hp_mastery_find(steps, settings->tasks);
        if (mastered > 0 && (step == 0 || mastered < step))
            step = mastered;
    }
    step = hp_cluster_count(step, NULL);
    /* The cooldown takes half as many steps as lie between two validations. */
    size_t n_apart = hp_stage_n_steps(settings) / settings->validations;
    if (step > 0)
        *cooldown = (HpCooldown){step, step + CLAMP(n_apart / 2, 1, step)};
    return hp_cluster_check(error);
}
