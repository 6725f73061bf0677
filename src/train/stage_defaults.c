#include "train/stage_defaults.h"

#include "learn/optimise.h"
#include "train/validation.h"

/* The caps of a stage that names no length. recipe/options.c states them. */
enum { MOST_STEPS = 320, MOST_EPISODES = 1280, MOST_EPOCHS = 3 };
enum { STEPS_BETWEEN_VALIDATIONS = 20, MOST_VALIDATIONS = 16, VALIDATIONS_OF_A_BUDGET = 4 };
enum { STEPS_OF_A_BUDGET = 100000 }; /* so many that the budget ends the stage */

static bool names(const GPtrArray *entries, size_t stage, const char *key)
{
    g_autofree char *name = g_strdup_printf("stages.%zu.%s", stage, key);
    return hp_entries_find(entries, name);
}

void hp_stage_suggest(GPtrArray *entries, size_t stage, const char *key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *name = g_strdup_printf("stages.%zu.%s", stage, key);
    if (!hp_entries_find(entries, name))
        hp_entries_set(entries, name, value, name);
}

/* The key `steps` may have been given as 0, which names no length. */
static void set_steps(GPtrArray *entries, size_t stage, size_t n_steps)
{
    g_autofree char *name = g_strdup_printf("stages.%zu.steps", stage);
    hp_entries_remove(entries, name);
    hp_stage_suggest(entries, stage, "steps", "%zu", n_steps);
}

static void settle_length(const HpStageSettings *stage, size_t index, bool is_validated,
                          GPtrArray *entries)
{
    const HpMethod *method = hp_stage_method(stage);
    const char *own_length = method->read_example        ? "epochs"
                             : method->only_demonstrates ? "episodes"
                                                         : NULL;
    if (stage->steps || (own_length && names(entries, index, own_length)))
        return;
    if (stage->budget_tokens && method->only_demonstrates)
        hp_stage_suggest(entries, index, "episodes", "%d", STEPS_OF_A_BUDGET);
    else if (stage->budget_tokens && !method->read_example)
        set_steps(entries, index, STEPS_OF_A_BUDGET);
    if (stage->budget_tokens || !is_validated)
        return;
    hp_stage_suggest(entries, index, "stop_early", "true");
    hp_stage_suggest(entries, index, "warmup", "0.02"); /* of the cap, which few stages reach */
    if (own_length)
        hp_stage_suggest(entries, index, own_length, "%d",
                         method->read_example ? MOST_EPOCHS : MOST_EPISODES);
    else
        set_steps(entries, index, MOST_STEPS);
}

static size_t count_validations(const HpStageSettings *stage)
{
    size_t n_steps = hp_stage_method(stage)->n_steps(stage);
    /* Held-out loss is cheap to measure, and rises within a pass once a small log is overfitted. */
    size_t least = stage->dataset && stage->stop_early ? MIN(2 * MOST_EPOCHS, n_steps) : 1;
    size_t most = stage->budget_tokens ? VALIDATIONS_OF_A_BUDGET : MOST_VALIDATIONS;
    return CLAMP(n_steps / STEPS_BETWEEN_VALIDATIONS, MIN(least, most), most);
}

static bool hints_follow(const HpRecipe *recipe, size_t index)
{
    for (size_t later = index + 1; later < recipe->n_stages; later++)
        if (hp_stage_method(&recipe->stages[later])->gives_hints)
            return true;
    return false;
}

/* The policy's own probabilities, which the search's outcomes train, already choose its branches.
 */
static bool needs_no_critic(const HpRecipe *recipe, size_t index)
{
    const HpStageSettings *stage = &recipe->stages[index];
    return hp_stage_method(stage)->searches && g_str_equal(stage->selection, "unsure") &&
           !hp_is_hosted(recipe->policy.model);
}

static bool read_again(HpRecipe *recipe, const GPtrArray *entries, HpDriver *driver, GError **error)
{
    return hp_recipe_read(recipe, entries, error) && hp_driver_read_stages(driver, error);
}

bool hp_stage_defaults_add(HpRecipe *recipe, GPtrArray *entries, HpDriver *driver, GError **error)
{
    for (size_t i = 0; i < recipe->n_stages; i++) {
        if (recipe->validations)
            hp_stage_suggest(entries, i, "validations", "%s", recipe->validations);
        if (g_str_equal(recipe->stages[i].method, "sft") && hints_follow(recipe, i))
            hp_stage_suggest(entries, i, "hinted", "0.5");
        if (needs_no_critic(recipe, i) && !hp_entries_find(entries, "search.critic"))
            hp_entries_set(entries, "search.critic", "none", "search.critic");
    }
    if (!read_again(recipe, entries, driver, error) || !hp_driver_open_data(driver, error))
        return false;
    for (size_t i = 0; i < recipe->n_stages; i++) {
        if (!hp_validation_is_possible(driver, i))
            hp_stage_suggest(entries, i, "validations", "0");
        const HpStageSettings *stage = hp_driver_get_stage(driver, i);
        settle_length(stage, i, stage->validations || !names(entries, i, "validations"), entries);
    }
    if (!read_again(recipe, entries, driver, error))
        return false;
    for (size_t i = 0; i < recipe->n_stages; i++) {
        const HpStageSettings *stage = hp_driver_get_stage(driver, i);
        char rate[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(rate, sizeof rate, "%g",
                        hp_stage_peak_rate(stage, hp_train_mode(&recipe->policy)));
        hp_stage_suggest(entries, i, "lr", "%s", rate);
        hp_stage_suggest(entries, i, "validations", "%zu", count_validations(stage));
    }
    return read_again(recipe, entries, driver, error);
}
