#include "train/launch.h"

#include "base/cluster.h"
#include "base/progress.h"
#include "env/overlap.h"
#include "model/identity.h"
#include "recipe/adapter.h"
#include "recipe/shipped.h"
#include "recipe/target.h"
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

/* Reads the recipe again, with that run's keys for the model where it has none. */
static HpTarget *open_source(HpRecipe *recipe, GPtrArray *entries, GError **error)
{
    g_autoptr(HpTarget) source = hp_target_open_run(recipe->from, error);
    if (!source)
        return NULL;
    if (!hp_target_check_settled(source, recipe->from, error))
        return NULL;
    g_autofree char *exact = hp_target_exact_name_dup(source);
    hp_entries_set(entries, "from", exact, "from");
    if (source->is_validations_choice && !hp_target_note_weights(source, error))
        return NULL;
    hp_recipe_inherit(entries, source->store,
                      HP_KEYS_BASE_MODEL | HP_KEYS_WEIGHTS | HP_KEYS_OWN_MODEL);
    if (!hp_recipe_read(recipe, entries, error) ||
        !check_same_weights(&recipe->policy, &source->recipe.policy, exact, error))
        return NULL;
    return g_steal_pointer(&source);
}

/* ---- The run's folder ---- */

/* Paths become absolute, so that the run can be used from any folder, and what the engine chose is
 * kept where it bears on the results. */
static void pin_settings(json_t *settings, const HpRecipe *recipe, const HpPolicy *policy)
{
    if (g_file_test(recipe->policy.model, G_FILE_TEST_IS_DIR)) {
        g_autofree char *model = g_canonicalize_filename(recipe->policy.model, NULL);
        json_object_set_new(settings, "model", hp_json_string_new(model));
    }
    if (recipe->env) {
        g_autofree char *env = hp_env_spec_absolute_dup(recipe->env);
        json_object_set_new(settings, "env", hp_json_string_new(env));
    }
    for (size_t i = 0; i < recipe->n_stages; i++) {
        if (!hp_stage_method(&recipe->stages[i])->read_example)
            continue;
        g_autofree char *key = g_strdup_printf("stages.%zu.data", i);
        g_autofree char *path = g_canonicalize_filename(recipe->stages[i].data, NULL);
        json_object_set_new(settings, key, hp_json_string_new(path));
        if (!recipe->stages[i].tools)
            continue;
        g_autofree char *tools_key = g_strdup_printf("stages.%zu.tools", i);
        g_autofree char *tools = g_canonicalize_filename(recipe->stages[i].tools, NULL);
        json_object_set_new(settings, tools_key, hp_json_string_new(tools));
    }
    if (!policy->model)
        return;
    HpEngineInfo info = hp_engine_info(policy->engine);
    if (info.max_context < policy->model->config.max_context)
        json_object_set_new(settings, "max_context", json_sprintf("%zu", info.max_context));
    json_object_set_new(settings, "kernels", json_string(info.kernels));
    json_object_set_new(settings, "chunk_tokens", json_sprintf("%zu", info.chunk_tokens));
}

static json_t *plan_new(const HpLaunch *launch, const GPtrArray *entries, GError **error)
{
    const HpRecipe *recipe = &launch->recipe;
    const HpTarget *source = launch->source;
    const HpPolicy *policy = hp_driver_get_policy(launch->driver);
    const HpEnv *env = hp_driver_get_env(launch->driver);
    g_autofree char *identity =
        policy->model ? hp_model_identity_dup(policy->model, error) : g_strdup("hosted");
    json_t *stages = identity ? hp_driver_plan_stages_new(launch->driver, error) : NULL;
    if (!stages)
        return NULL;
    json_t *settings = hp_recipe_settings_new(recipe, entries);
    pin_settings(settings, recipe, policy);
    size_t n_earlier =
        source ? hp_store_count_earlier_stages(source->store) + (size_t)(source->stage + 1) : 0;
    return json_pack("{s:s, s:o, s:o, s:I, s:o*, s:O}", "model_identity", identity, "settings",
                     settings, "stages", stages, "earlier_stages", (json_int_t)n_earlier,
                     "task_lists", env ? hp_task_lists_new(env) : NULL, "warnings",
                     launch->warnings);
}

/* Checks them all, used or not, since they will be stored. A hosted model doesn't change, so its
 * run has nothing to evaluate. */
static bool pin_models(HpRecipe *recipe, GPtrArray *entries, GError **error)
{
    const char *keys[] = {"teacher", "search.critic", "judge"};
    const char *specs[] = {recipe->teacher, recipe->search.critic, recipe->standards.judge};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (!specs[i])
            continue;
        g_autofree char *pinned = hp_model_pool_pin_dup(specs[i], i > 0, error);
        if (!pinned) {
            g_prefix_error(error, "%s: ", keys[i]);
            return false;
        }
        if (!g_str_equal(pinned, specs[i]))
            hp_entries_set(entries, keys[i], pinned, keys[i]);
    }
    if (hp_is_hosted(recipe->policy.model))
        hp_entries_set(entries, "eval_tasks", "0", "model");
    return hp_recipe_read(recipe, entries, error);
}

static bool trains_on_tasks(const HpRecipe *recipe)
{
    for (size_t i = 0; i < recipe->n_stages; i++)
        if (!recipe->stages[i].data)
            return true;
    return recipe->n_stages == 0; /* they are yet to be planned */
}

/* Collective. The comparison is bounded by time, so ranks could disagree, and the leader decides.
 */
static bool check_splits(HpLaunch *launch, GError **error)
{
    enum { SECONDS = 10 };
    const HpRecipe *recipe = &launch->recipe;
    const HpEnv *env = hp_driver_get_env(launch->driver);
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

/* They are said now, so that the user can stop, and again at the end. */
static bool find_warnings(HpLaunch *launch, GError **error)
{
    const HpRecipe *recipe = &launch->recipe;
    launch->warnings = json_array();
    if (!check_splits(launch, error))
        return false;
    hp_warnings_add_take(
        launch->warnings,
        hp_policy_context_warning_dup(hp_driver_get_policy(launch->driver), &recipe->policy));
    if (launch->source) {
        hp_target_note_warnings(launch->source);
        hp_warnings_add_take(launch->warnings,
                             hp_target_tasks_warning_dup(launch->source, recipe->env,
                                                         hp_driver_get_env(launch->driver)));
    }
    for (size_t i = 0; !launch->only_checks && i < json_array_size(launch->warnings); i++)
        hp_progress_note("%s", json_string_value(json_array_get(launch->warnings, i)));
    return true;
}

static bool settle_stages(HpLaunch *launch, GPtrArray *entries, GError **error)
{
    HpRecipe *recipe = &launch->recipe;
    bool is_planned = recipe->n_stages == 0;
    HpPilot pilot = {0};
    if ((is_planned && !hp_planner_choose(recipe, entries, launch->driver, &pilot, error)) ||
        !hp_stage_defaults_add(recipe, entries, launch->driver, error))
        return false;
    if (is_planned)
        hp_planner_announce(recipe, launch->driver, &pilot);
    return true;
}

bool hp_launch_open(HpLaunch *launch, const char *path, GStrv overrides, const char *out,
                    GError **error)
{
    HpRecipe *recipe = &launch->recipe;
    g_autoptr(GPtrArray) entries = hp_entries_new();
    if ((path && !hp_recipe_load(entries, path, error)) ||
        !hp_recipe_override(entries, overrides, HP_KEYS_ALL, error) ||
        !hp_recipe_read(recipe, entries, error) || !hp_recipe_adopt_adapter(recipe, entries, error))
        return false;
    launch->source = recipe->from ? open_source(recipe, entries, error) : NULL;
    if ((recipe->from && !launch->source) ||
        !hp_recipe_check(recipe, path ? path : "the command", error) ||
        !pin_models(recipe, entries, error) || (out && !hp_store_check_unused(out, error)))
        return false;
    g_auto(GStrv) ignored = hp_recipe_list_ignored(recipe, entries);
    for (char **note = ignored; *note; note++)
        hp_progress_note("%s", *note);

    HpOrigin start = launch->source ? hp_target_get_origin(launch->source) : (HpOrigin){0};
    launch->pool = hp_model_pool_new(recipe);
    launch->driver =
        hp_driver_new(recipe, start, &launch->pool->teacher_factory, hp_progress_download(), error);
    if (launch->driver && find_warnings(launch, error) && settle_stages(launch, entries, error))
        launch->plan = plan_new(launch, entries, error);
    return launch->plan;
}

void hp_launch_clear(HpLaunch *launch)
{
    json_decref(launch->plan);
    json_decref(launch->warnings);
    hp_driver_free(launch->driver);
    hp_model_pool_free(launch->pool);
    hp_target_free(launch->source);
}
