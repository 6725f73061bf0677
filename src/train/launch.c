#include "train/launch.h"

#include "base/cluster.h"
#include "base/progress.h"
#include "env/overlap.h"
#include "recipe/pin.h"
#include "recipe/recipe.h"
#include "recipe/resolved.h"
#include "recipe/shipped.h"
#include "run/checkpoint.h"
#include "run/task_lists.h"
#include "run/warnings.h"
#include "train/planner.h"
#include "train/stage_defaults.h"
#include "train/stages.h"

/* ---- Starting from another run ---- */

static bool check_same_weights(const HpPolicySettings *own, const HpPolicySettings *theirs,
                               const char *from, GError **error)
{
    if (hp_train_mode(own) == hp_train_mode(theirs) && own->lora_rank == theirs->lora_rank &&
        own->lora_alpha == theirs->lora_alpha)
        return true;
    return hp_fail(error, HP_ERROR_USAGE,
                   "%s has train=%s, lora_rank=%zu and lora_alpha=%g, which a run from it can't "
                   "change",
                   from, theirs->train, theirs->lora_rank, theirs->lora_alpha);
}

/* Gives the recipe that run's keys for the model, where it has none. */
static bool open_source(HpLaunch *launch, GError **error)
{
    HpRecipe *recipe = &launch->recipe;
    const HpTarget *source = launch->source = hp_target_open_run(recipe->from, error);
    if (!source || !hp_target_check_settled(source, recipe->from, error))
        return false;
    if (source->is_validations_choice && !hp_target_note_weights(source, error))
        return false;
    g_autofree char *exact = hp_target_exact_name_dup(source);
    unsigned groups = HP_KEYS_BASE_MODEL | HP_KEYS_WEIGHTS | HP_KEYS_OWN_MODEL;
    return hp_recipe_set(recipe, "from", exact, "from", error) &&
           hp_recipe_inherit(recipe, source->store, groups, error) &&
           check_same_weights(&recipe->policy, &source->recipe.policy, exact, error);
}

/* ---- The run's plan ---- */

/* A run that stores no precision used bf16. */
static void add_precision(json_t *settings, const char *key, const char *used)
{
    if (used && (!g_str_equal(used, "bf16") || json_object_get(settings, key)))
        json_object_set_new(settings, key, json_string(used));
}

/* What the engine chose for itself is stored where it bears on the results. */
static void add_engine_settings(json_t *settings, const HpPolicy *policy)
{
    HpEngineInfo info = hp_engine_info(policy->engine);
    if (info.max_context < policy->model->config.max_context)
        json_object_set_new(settings, "max_context", json_sprintf("%zu", info.max_context));
    json_object_set_new(settings, "kernels", json_string(info.kernels));
    json_object_set_new(settings, "chunk_tokens", json_sprintf("%zu", info.chunk_tokens));
    add_precision(settings, "precision", hp_precision_name(info.precision));
}

static json_t *plan_new(const HpLaunch *launch, GError **error)
{
    const HpRecipe *recipe = &launch->recipe;
    const HpTarget *source = launch->source;
    const HpPolicy *policy = launch->driver->policy;
    const HpEnv *env = launch->driver->env;
    g_autofree char *identity = policy->ops->identity_dup(policy, error);
    json_t *stages = identity ? hp_driver_plan_stages_new(launch->driver, error) : NULL;
    if (!stages)
        return NULL;
    json_t *settings = hp_recipe_settings_new(recipe);
    if (policy->ops->has_weights)
        add_engine_settings(settings, policy);
    add_precision(settings, "teacher_precision", launch->pool->teacher_precision);
    size_t n_earlier =
        source ? hp_store_count_earlier_stages(source->store) + (size_t)(source->stage + 1) : 0;
    return json_pack("{s:s, s:o, s:o, s:I, s:o*, s:O}", "model_identity", identity, "settings",
                     settings, "stages", stages, "earlier_stages", (json_int_t)n_earlier,
                     "task_lists", env ? hp_task_lists_new(env) : NULL, "warnings",
                     launch->warnings);
}

/* ---- Warnings ---- */

static bool trains_on_tasks(const HpRecipe *recipe)
{
    for (size_t i = 0; i < recipe->n_stages; i++)
        if (!recipe->stages[i].data.path)
            return true;
    return recipe->n_stages == 0; /* they are yet to be planned */
}

/* Collective. The comparison is bounded by time, so ranks could disagree, and the leader decides.
 */
static bool check_splits(HpLaunch *launch, GError **error)
{
    enum { SECONDS = 10 };
    const HpRecipe *recipe = &launch->recipe;
    const HpEnv *env = launch->driver->env;
    if (!env || launch->only_checks || !trains_on_tasks(recipe))
        return true;
    char *warning = NULL;
    bool are_apart =
        !hp_is_leader() || hp_overlap_refuse(env, recipe->eval_tasks ? recipe->eval_split : NULL,
                                             SECONDS, &warning, error);
    hp_warnings_add_take(launch->warnings, warning);
    if (!are_apart)
        return false;
    launch->warnings = hp_cluster_merge_take(launch->warnings);
    return hp_cluster_check(error);
}

/* Warnings are printed now, so that the user can stop the run, and again at its end. */
static bool find_warnings(HpLaunch *launch, GError **error)
{
    const HpRecipe *recipe = &launch->recipe;
    launch->warnings = json_array();
    if (!check_splits(launch, error))
        return false;
    hp_warnings_add_take(launch->warnings,
                         hp_policy_context_warning_dup(launch->driver->policy, &recipe->policy));
    if (launch->source) {
        hp_target_note_warnings(launch->source);
        hp_warnings_add_take(
            launch->warnings,
            hp_target_tasks_warning_dup(launch->source, recipe->env, launch->driver->env));
    }
    for (size_t i = 0; !launch->only_checks && i < json_array_size(launch->warnings); i++)
        hp_progress_note("%s", json_string_value(json_array_get(launch->warnings, i)));
    return true;
}

/* ---- A new run ---- */

/* Reads the recipe, and resolves all that needs no model to be opened. */
static bool read_recipe(HpLaunch *launch, const char *path, GStrv overrides, GError **error)
{
    HpRecipe *recipe = &launch->recipe;
    g_autoptr(GPtrArray) entries = hp_entries_new();
    if (path && !hp_recipe_load(entries, path, error))
        return false;
    if (!hp_recipe_override(entries, overrides, HP_KEYS_ALL, error) ||
        !hp_recipe_read(recipe, entries, error) || !hp_recipe_adopt_adapter(recipe, error))
        return false;
    if (recipe->from && !open_source(launch, error))
        return false;
    if (!hp_recipe_check(recipe, path ? path : "the command", error) ||
        !hp_recipe_pin_teachers(recipe, error))
        return false;
    /* A hosted model doesn't change, so its run has nothing to evaluate. */
    if (hp_is_hosted(recipe->policy.model) &&
        !hp_recipe_set(recipe, "eval_tasks", "0", "model", error))
        return false;
    return hp_stage_defaults_from_recipe(recipe, error);
}

static bool plan_stages(HpDriver *driver, GError **error)
{
    HpPilot pilot = {0};
    if (!hp_planner_choose(driver, &pilot, error) ||
        !hp_stage_defaults_from_recipe(driver->recipe, error) ||
        !hp_driver_open_teachers(driver, error) || !hp_stage_defaults_from_driver(driver, error))
        return false;
    hp_planner_announce(driver, &pilot);
    return true;
}

static bool open_driver(HpLaunch *launch, GError **error)
{
    HpOrigin start = launch->source ? hp_target_get_origin(launch->source) : (HpOrigin){0};
    launch->pool = hp_model_pool_new(&launch->recipe);
    launch->driver = hp_driver_new(&launch->recipe, start, &launch->pool->teacher_factory, error);
    return launch->driver;
}

bool hp_launch_open(HpLaunch *launch, const char *path, GStrv overrides, const char *out,
                    GError **error)
{
    if (!read_recipe(launch, path, overrides, error))
        return false;
    if (out && !hp_store_check_unused(out, error))
        return false;
    g_auto(GStrv) ignored = hp_recipe_list_ignored(&launch->recipe);
    for (char **note = ignored; *note; note++)
        hp_progress_note("%s", *note);

    if (!open_driver(launch, error) || !find_warnings(launch, error))
        return false;
    bool has_stages = launch->recipe.n_stages > 0
                          ? hp_stage_defaults_from_driver(launch->driver, error)
                          : plan_stages(launch->driver, error);
    launch->plan = has_stages ? plan_new(launch, error) : NULL;
    return launch->plan;
}

bool hp_launch_create_run(HpLaunch *launch, const char *folder, GError **error)
{
    g_autoptr(json_t) agreed = json_pack("{s:O, s:o}", "plan", launch->plan, "the run's folder",
                                         hp_json_string_new(folder));
    if (!hp_cluster_check_same(agreed, "recipes or models", error))
        return false;
    launch->store = hp_store_create(folder, launch->plan, error);
    return launch->store;
}

/* ---- A run that resumes ---- */

/* The weights before the first stage, as the run holds them; if it has no whole copy of them, as
 * the run or the adapter that it came from does. */
static HpTarget *open_start(const HpStore *store, const HpRecipe *recipe, GError **error)
{
    g_autofree char *own = g_strconcat(hp_store_get_folder(store), "@start", NULL);
    g_autoptr(HpTarget) start = hp_target_open_run(own, error);
    if (start && start->checkpoint && !hp_checkpoint_verify(start->checkpoint, false, NULL))
        g_clear_pointer(&start->checkpoint, g_free);
    if (start && !start->checkpoint && recipe->from)
        return hp_target_open_run(recipe->from, error);
    return g_steal_pointer(&start);
}

bool hp_launch_resume(HpLaunch *launch, const char *folder, GStrv overrides, GError **error)
{
    g_autoptr(GPtrArray) entries = hp_entries_new();
    if (!hp_recipe_override(entries, overrides, HP_KEYS_OF_RESUME, error))
        return false;
    HpStore *store = launch->store = hp_store_open(folder, true, error);
    if (!store || !hp_cluster_check_same(hp_store_get_plan(store), "runs", error) ||
        !hp_recipe_check_moved_model(entries, store, error))
        return false;

    HpRecipe *recipe = &launch->recipe;
    bool model_has_moved = hp_entries_find(entries, "model");
    hp_entries_inherit(entries, store, HP_KEYS_ALL);
    if (!hp_recipe_read(recipe, entries, error) || !hp_recipe_check(recipe, folder, error))
        return false;
    hp_resolved_restore(recipe, store);
    /* The run began with the model's whole context, which a smaller budget must not shorten. */
    if (!recipe->policy.max_context)
        recipe->policy.max_context = SIZE_MAX;
    if (!recipe->teacher_precision)
        recipe->teacher_precision = hp_precision_name(HP_PRECISION_BF16);

    launch->source = open_start(store, recipe, error);
    if (!launch->source || !open_driver(launch, error))
        return false;
    if (!model_has_moved)
        return true;
    /* The model has passed as the run's own, so later commands need not be told where it is. */
    g_autofree char *place = hp_value_absolute_dup(HP_KEY_MODEL, recipe->policy.model);
    return hp_store_move_model(store, place, error);
}

void hp_launch_clear(HpLaunch *launch)
{
    json_decref(launch->plan);
    json_decref(launch->warnings);
    hp_driver_free(launch->driver);
    hp_model_pool_free(launch->pool);
    hp_target_free(launch->source);
    hp_store_free(launch->store);
    hp_recipe_clear(&launch->recipe);
}
