#include "recipe/target.h"

#include "base/progress.h"
#include "base/secrets.h"
#include "recipe/recipe.h"
#include "recipe/resolved.h"
#include "run/summary.h"
#include "run/task_lists.h"
#include "run/verdict.h"

/* The run's folder, as a new string, and the text after its @, if any. NULL if it names no run. */
static char *split_operand(const char *operand, const char **stage)
{
    const char *at = strrchr(operand, '@');
    if (hp_store_exists(operand))
        return g_strdup(operand);
    g_autofree char *folder = at ? g_strndup(operand, (size_t)(at - operand)) : NULL;
    if (!folder || !hp_store_exists(folder))
        return NULL;
    *stage = at + 1;
    return g_steal_pointer(&folder);
}

static bool choose_numbered(HpTarget *target, const char *name, GError **error)
{
    const char *folder = hp_store_get_folder(target->store);
    size_t n_stages = json_array_size(json_object_get(hp_store_get_plan(target->store), "stages"));
    guint64 stage = 0;
    if (!g_ascii_string_to_unsigned(name, 10, 0, n_stages - 1, &stage, NULL))
        return hp_fail(error, HP_ERROR_USAGE,
                       "%s has no stage \"%s\": name start, last, best, or a number from 0 to %zu",
                       folder, name, n_stages - 1);
    target->position = hp_store_find_checkpoint(target->store, (int)stage);
    return target->position ||
           hp_fail(error, HP_ERROR_INPUT, "%s has not saved any of stage %s yet", folder, name);
}

static bool choose_best(HpTarget *target, GError **error)
{
    target->is_validations_choice = true;
    target->position = hp_store_best_checkpoint(target->store);
    return target->position ||
           hp_fail(
               error, HP_ERROR_INPUT,
               "%s has no best weights, since it has not been validated: see the key validations",
               hp_store_get_folder(target->store));
}

static bool choose_weights(HpTarget *target, const char *name, GError **error)
{
    if (!name) {
        target->is_validations_choice = hp_store_has_accepted(target->store);
        target->position = hp_store_chosen_checkpoint(target->store);
    } else if (g_str_equal(name, "last")) {
        target->position = hp_store_last_checkpoint(target->store);
    } else if (g_str_equal(name, "start")) {
        target->position = hp_store_find_checkpoint(target->store, HP_STAGE_START);
    } else {
        return g_str_equal(name, "best") ? choose_best(target, error)
                                         : choose_numbered(target, name, error);
    }
    return true;
}

static bool open_run(HpTarget *target, const char *folder, const char *name, GError **error)
{
    target->store = hp_store_open(folder, false, error);
    if (!target->store || !choose_weights(target, name, error))
        return false;
    target->names_stage = name;
    target->stage = target->position ? target->position->stage : HP_STAGE_START;
    if (target->position)
        target->checkpoint = hp_store_checkpoint_folder_dup(target->store, target->position);
    return true;
}

HpTarget *hp_target_open(const char *operand, GStrv overrides, unsigned groups, GError **error)
{
    g_autoptr(HpTarget) target = g_new0(HpTarget, 1);
    g_autoptr(GPtrArray) entries = hp_entries_new();
    const char *stage = NULL;
    g_autofree char *folder = split_operand(operand, &stage);
    if (overrides && !hp_recipe_override(entries, overrides, groups, error))
        return NULL;
    if (folder && hp_entries_find(entries, "adapter")) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "%s is a run, which has its own weights: an adapter goes with a model",
                    operand);
        return NULL;
    }
    if (!folder && hp_entries_find(entries, "model")) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "model= says where a run's model has moved to, and %s is no run",
                    hp_is_hosted(operand) ? "a URL" : operand);
        return NULL;
    }
    if (folder) {
        if (!open_run(target, folder, stage, error) ||
            !hp_recipe_check_moved_model(entries, target->store, error))
            return NULL;
        hp_entries_inherit(entries, target->store, HP_KEYS_RUN & ~HP_KEYS_MACHINE);
    } else {
        hp_entries_set(entries, "model", operand, operand);
    }
    bool ok = hp_recipe_read(&target->recipe, entries, error) &&
              (folder || hp_recipe_adopt_adapter(&target->recipe, error));
    return ok ? g_steal_pointer(&target) : NULL;
}

HpTarget *hp_target_open_run(const char *operand, GError **error)
{
    return hp_target_open_run_with(operand, NULL, 0, error);
}

HpTarget *hp_target_open_run_with(const char *operand, GStrv overrides, unsigned groups,
                                  GError **error)
{
    g_autoptr(HpTarget) target = hp_target_open(operand, overrides, groups, error);
    if (target && !target->store) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s is not the folder of a run",
                    hp_is_hosted(operand) ? "a URL" : operand);
        return NULL;
    }
    return g_steal_pointer(&target);
}

void hp_target_free(HpTarget *target)
{
    if (!target)
        return;
    hp_recipe_clear(&target->recipe);
    hp_store_free(target->store);
    g_free(target->checkpoint);
    g_free(target);
}

/* Whether the stage went on past these weights. */
static bool is_superseded(const HpTarget *target)
{
    return target->position != hp_store_find_checkpoint(target->store, target->stage);
}

int hp_target_evaluation_stage(const HpTarget *target)
{
    return is_superseded(target) ? HP_STAGE_ACCEPTED : target->stage;
}

int hp_target_episodes_stage(const HpTarget *target, size_t step)
{
    const HpPosition *last = hp_store_last_checkpoint(target->store);
    if (step == 0)
        return hp_target_evaluation_stage(target);
    return target->names_stage || !last ? target->stage : last->stage;
}

bool hp_target_check_settled(const HpTarget *target, const char *name, GError **error)
{
    if (target->position && target->position->finished && !target->is_validations_choice)
        return true;
    g_autoptr(json_t) summary = hp_run_summary_new(target->store, error);
    return summary &&
           ((target->position && json_is_true(json_object_get(summary, "finished"))) ||
            hp_fail(error, HP_ERROR_INPUT,
                    "%s is not a finished stage: resume that run, or name one as RUN@STAGE", name));
}

char *hp_target_exact_name_dup(const HpTarget *target)
{
    g_autofree char *folder = g_canonicalize_filename(hp_store_get_folder(target->store), NULL);
    if (is_superseded(target))
        return g_strconcat(folder, "@best", NULL);
    return target->stage == HP_STAGE_START ? g_strconcat(folder, "@start", NULL)
                                           : g_strdup_printf("%s@%d", folder, target->stage);
}

HpOrigin hp_target_get_origin(const HpTarget *target)
{
    const json_t *plan = target->store ? hp_store_get_plan(target->store) : NULL;
    return (HpOrigin){target->checkpoint, hp_json_get_string(plan, "model_identity")};
}

bool hp_target_note_weights(const HpTarget *target, GError **error)
{
    const HpPosition *position = target->position;
    const char *folder = hp_store_get_folder(target->store);
    if (target->is_validations_choice && hp_store_has_accepted(target->store)) {
        g_autoptr(json_t) summary = hp_run_summary_new(target->store, error);
        if (!summary)
            return false;
        g_autofree char *choice = hp_weights_choice_dup(summary);
        hp_progress_note("%s", choice);
        if (position != hp_store_last_checkpoint(target->store))
            hp_progress_note("%s@last names its last weights.", folder);
    } else if (!position) {
        hp_progress_note("these are the weights of %s before any training", folder);
    } else if (is_superseded(target)) {
        hp_progress_note("the best weights of %s are those after step %zu of stage %d", folder,
                         position->n_steps, target->stage);
    } else if (!position->finished) {
        hp_progress_note("stage %d of %s is unfinished: these are its weights after step %zu",
                         target->stage, folder, position->n_steps);
    }
    return true;
}

void hp_target_note_warnings(const HpTarget *target)
{
    const json_t *plan = target->store ? hp_store_get_plan(target->store) : NULL;
    const json_t *warnings = json_object_get(plan, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        hp_progress_note("%s: %s", hp_store_get_folder(target->store),
                         json_string_value(json_array_get(warnings, i)));
}

static bool is_own_env(const HpTarget *target, const char *spec)
{
    const json_t *plan = target->store ? hp_store_get_plan(target->store) : NULL;
    const char *stored = hp_json_get_string(json_object_get(plan, "settings"), "env");
    if (!stored || !spec)
        return false;
    g_autofree char *own = hp_secrets_unmask_dup(stored), *given = hp_env_spec_absolute_dup(spec);
    return g_str_equal(own, given);
}

HpAgentSettings hp_target_agent_settings(const HpTarget *target, const char *spec)
{
    if (!is_own_env(target, spec))
        return target->recipe.agent;
    return hp_resolved_agent_settings(&target->recipe, target->store);
}

char *hp_target_tasks_warning_dup(const HpTarget *target, const char *spec, const HpEnv *env)
{
    if (!is_own_env(target, spec))
        return NULL;
    const json_t *lists = json_object_get(hp_store_get_plan(target->store), "task_lists");
    g_autofree char *change = hp_task_lists_change_dup(lists, env);
    if (!change)
        return NULL;
    return g_strdup_printf(
        "The environment's tasks have changed since %s began: %s. Tasks that are "
        "now held out may have been trained on.",
        hp_store_get_folder(target->store), change);
}

HpPolicy *hp_target_open_policy(HpTarget *target, GError **error)
{
    HpPolicySettings settings = target->recipe.policy;
    if (!target->checkpoint)
        settings.train = NULL;
    if (target->store && !hp_target_note_weights(target, error))
        return NULL;
    hp_target_note_warnings(target);
    HpPolicy *policy =
        hp_policy_open(&settings, hp_target_get_origin(target), 0, hp_progress_download(), error);
    g_autofree char *warning = policy ? hp_policy_context_warning_dup(policy, &settings) : NULL;
    if (warning)
        hp_progress_note("%s", warning);
    HpPrecision precision = policy ? hp_policy_info(policy).precision : HP_PRECISION_BF16;
    if (precision != HP_PRECISION_BF16 &&
        !hp_recipe_set(&target->recipe, "precision", hp_precision_name(precision), "precision",
                       NULL))
        g_assert_not_reached();
    return policy;
}
