#include "learn/validation.h"

#include "base/cluster.h"
#include "learn/steps.h"
#include "run/evaluation.h"
#include "run/records.h"

#define SPLIT "validation"

/* The default, which docs/runs.md states. */
enum { STEPS_APART = 16, TOKENS_APART = 64000, MOST_IN_A_STAGE = 10, FEWEST_IN_A_RUN = 2 };

/* ---- Planning ---- */

static size_t count_affordable(const HpStageSettings *stage)
{
    size_t n = MIN(hp_stage_method(stage)->n_steps(stage) / STEPS_APART, MOST_IN_A_STAGE);
    return stage->budget_tokens ? MIN(n, stage->budget_tokens / TOKENS_APART) : n;
}

/* Whether an episode costs more than time, so that none may be played unasked. */
static bool play_is_costly(const HpDriver *driver)
{
    return !hp_env_check_branching(driver->env, NULL) || (driver->judge && driver->judge->client);
}

/* Where any stage is validated, so is the end of each, or the best would pass over its weights. */
void hp_validations_plan(HpDriver *driver)
{
    const HpRecipe *recipe = driver->recipe;
    size_t n_in_run = 0;
    for (size_t i = 0; i < recipe->n_stages; i++)
        n_in_run += count_affordable(&driver->stages[i]);
    bool is_wanted =
        driver->eval_tasks &&
        (driver->validation_tasks || (n_in_run >= FEWEST_IN_A_RUN && !play_is_costly(driver)));
    if (is_wanted && !driver->validation_tasks)
        driver->validation_tasks =
            hp_sample_tasks(driver->env, SPLIT, recipe->validation_tasks, NULL);
    for (HpStageSettings *stage = driver->stages; stage < driver->stages + recipe->n_stages;
         stage++)
        if (stage->validations == HP_VALIDATIONS_AUTO)
            stage->validations =
                is_wanted && driver->validation_tasks ? MAX(count_affordable(stage), 1) : 0;
}

bool hp_validations_open(HpDriver *driver, GError **error)
{
    const HpRecipe *recipe = driver->recipe;
    for (size_t i = 0; i < recipe->n_stages && !driver->validation_tasks; i++) {
        size_t n = recipe->stages[i].validations;
        if (n == 0 || n == HP_VALIDATIONS_AUTO)
            continue;
        if (!driver->env || hp_is_hosted(recipe->policy.model))
            return hp_fail(error, HP_ERROR_USAGE, "stages.%zu.validations needs %s", i,
                           driver->env ? "a model that is trained, not a hosted one" : "an env");
        driver->validation_tasks =
            hp_sample_tasks(driver->env, SPLIT, recipe->validation_tasks, error);
        if (!driver->validation_tasks) {
            g_prefix_error(error, "stages.%zu.validations: ", i);
            return false;
        }
    }
    return true;
}

/* ---- When ---- */

static size_t share_field(const json_t *row, const char *key)
{
    return hp_cluster_count((size_t)json_integer_value(json_object_get(row, key)), NULL);
}

bool hp_validations_recall(HpDriver *driver, int stage, GError **error)
{
    g_autoptr(json_t) row = hp_is_leader() ? hp_read_spending(driver->store, stage, error) : NULL;
    if (hp_is_leader() && !row)
        return false;
    driver->n_spent = share_field(row, "forward_tokens");
    driver->validated_step = share_field(row, "validated_step");
    driver->validated_tokens = share_field(row, "validated_tokens");
    return hp_cluster_check(error);
}

/* How many of the stage's evenly spaced marks lie behind it, by steps or by budget. */
static size_t count_marks(const HpStageSettings *stage, size_t n_steps, size_t n_tokens)
{
    size_t by_steps = stage->validations * n_steps / hp_stage_method(stage)->n_steps(stage);
    size_t by_budget =
        stage->budget_tokens ? stage->validations * n_tokens / stage->budget_tokens : 0;
    return MAX(by_steps, by_budget);
}

bool hp_validation_is_due(const HpDriver *driver, HpPosition position)
{
    const HpStageSettings *stage = &driver->stages[position.stage];
    if (stage->validations == 0 || position.n_steps == driver->validated_step)
        return false;
    return position.finished ||
           count_marks(stage, position.n_steps, driver->n_spent) >
               count_marks(stage, driver->validated_step, driver->validated_tokens);
}

/* ---- Playing ---- */

static bool watch(void *data, G_GNUC_UNUSED const char *phase, const HpTally *through,
                  size_t n_episodes, GError **error)
{
    const HpDriver *driver = data;
    return hp_watcher_report(driver->audience.watcher, "validation", through, n_episodes, error);
}

/* Episodes that break count as losses and stop nothing: training doesn't depend on them. */
bool hp_validate(HpDriver *driver, HpPosition position, GError **error)
{
    gint64 start_us = g_get_monotonic_time();
    const GPtrArray *tasks = driver->validation_tasks;
    g_autoptr(GPtrArray) trees =
        hp_evaluate(driver->agent, (const char *const *)tasks->pdata, tasks->len,
                    driver->recipe->eval_seed, (HpWatcher){watch, driver}, error);
    if (!hp_driver_check_uncut(driver, error) || !trees)
        return false;
    hp_engine_clear_cache(driver->policy->engine); /* or the next step would cost less */
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) evaluation = hp_evaluation_new(driver->agent, episodes);
    g_autoptr(json_t) validation = hp_evaluation_summary_new(evaluation);
    json_object_update_new(validation,
                           json_pack("{s:i, s:I, s:I, s:f}", "stage", position.stage, "step",
                                     (json_int_t)position.n_steps, "forward_tokens",
                                     (json_int_t)driver->n_spent, "seconds",
                                     (double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC));
    if (!hp_record_validation(driver->store, validation, error) ||
        !hp_store_commit(driver->store, error) ||
        !hp_feed_validation(driver->feed, validation, error))
        return false;
    driver->validated_step = position.n_steps;
    driver->validated_tokens = driver->n_spent;
    driver->audience.validated(driver->audience.watcher.data, validation);
    return true;
}
