#include "train/stage_defaults.h"

#include "train/validation.h"

enum { STEPS_BETWEEN_VALIDATIONS = 20, MOST_VALIDATIONS = 16, VALIDATIONS_OF_A_BUDGET = 4 };

/* ---- From the recipe ---- */

static bool add_method_default(HpRecipe *recipe, size_t index, GError **error)
{
    const HpStageSettings *stage = &recipe->stages[index];
    if (!stage->method->choose_default)
        return true;
    HpRecipeFacts facts = {.is_hosted = hp_is_hosted(recipe->policy.model)};
    for (size_t later = index + 1; later < recipe->n_stages; later++)
        facts.hints_follow |= hp_stage_needs(&recipe->stages[later]).hint_following;

    HpDefault chosen = stage->method->choose_default(stage, facts);
    if (!chosen.key)
        return true;
    if (hp_method_find_key(stage->method, chosen.key, &(HpKey){0}))
        return hp_recipe_suggest_in_stage(recipe, index, chosen.key, chosen.text, error);
    return hp_recipe_suggest(recipe, chosen.key, chosen.text, error);
}

bool hp_stage_defaults_from_recipe(HpRecipe *recipe, GError **error)
{
    for (size_t i = 0; i < recipe->n_stages; i++) {
        if (recipe->validations &&
            !hp_recipe_suggest_in_stage(recipe, i, "validations", recipe->validations, error))
            return false;
        if (!add_method_default(recipe, i, error))
            return false;
    }
    return true;
}

/* ---- From the driver ---- */

static bool set_count(HpRecipe *recipe, size_t index, const char *key, size_t count, GError **error)
{
    g_autofree char *text = g_strdup_printf("%zu", count);
    return hp_recipe_set_in_stage(recipe, index, key, text, error);
}

/* A stage that names no length goes on until its budget is spent, or until validation stops
 * improving. With neither, it keeps its default length. */
static bool set_length(HpRecipe *recipe, size_t index, GError **error)
{
    const HpStageSettings *stage = &recipe->stages[index];
    const HpLength *length = hp_stage_length(stage);
    /* The key `steps` may have been given as 0, which names no length. */
    bool has_own_key = length != &hp_length_in_steps;
    if (stage->steps || (has_own_key && hp_recipe_gives_in_stage(recipe, index, length->key)))
        return true;
    /* A stage that stopped early would never come to its later passes. */
    if (hp_stage_needs(stage).only_demonstrations && hp_stage_count_passes(stage) > 1)
        return true;
    if (stage->budget_tokens && length->under_budget)
        return set_count(recipe, index, length->key, length->under_budget, error);
    bool is_validated =
        stage->validations || !hp_recipe_gives_in_stage(recipe, index, "validations");
    if (stage->budget_tokens || !is_validated)
        return true;
    /* The warmup is a share of the cap, which few stages reach. */
    return hp_recipe_suggest_in_stage(recipe, index, "stop_early", "true", error) &&
           hp_recipe_suggest_in_stage(recipe, index, "warmup", "0.02", error) &&
           set_count(recipe, index, length->key, length->most, error);
}

/* The key `lr` too may have been given as 0. */
static bool set_rate(HpRecipe *recipe, size_t index, GError **error)
{
    const HpStageSettings *stage = &recipe->stages[index];
    if (stage->optimiser.lr > 0)
        return true;
    char rate[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(rate, sizeof rate, "%g",
                    hp_stage_peak_rate(stage, hp_train_mode(&recipe->policy)));
    return hp_recipe_set_in_stage(recipe, index, "lr", rate, error);
}

static size_t count_validations(const HpStageSettings *stage)
{
    size_t n_steps = hp_stage_n_steps(stage);
    /* Held-out loss is cheap to measure, and rises within a pass once a small log is overfitted. */
    size_t least =
        stage->data.path && stage->stop_early ? MIN(2 * hp_length_in_epochs.most, n_steps) : 1;
    size_t most = stage->budget_tokens ? VALIDATIONS_OF_A_BUDGET : MOST_VALIDATIONS;
    return CLAMP(n_steps / STEPS_BETWEEN_VALIDATIONS, MIN(least, most), most);
}

static bool complete_stage(HpDriver *driver, size_t index, GError **error)
{
    HpRecipe *recipe = driver->recipe;
    if (!hp_driver_open_data(driver, index, error))
        return false;
    if (!hp_validation_is_possible(driver, index) &&
        !hp_recipe_suggest_in_stage(recipe, index, "validations", "0", error))
        return false;
    if (!set_length(recipe, index, error) || !set_rate(recipe, index, error))
        return false;
    if (hp_recipe_gives_in_stage(recipe, index, "validations"))
        return true;
    return set_count(recipe, index, "validations", count_validations(&recipe->stages[index]),
                     error);
}

bool hp_stage_defaults_from_driver(HpDriver *driver, GError **error)
{
    for (size_t i = 0; i < driver->recipe->n_stages; i++)
        if (!complete_stage(driver, i, error))
            return false;
    return true;
}
