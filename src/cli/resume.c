/* hairpin resume: goes on from a run's last checkpoint, with the settings that it stored. */
#include "base/cluster.h"
#include "base/progress.h"
#include "cli/command.h"
#include "cli/training.h"
#include "recipe/recipe.h"
#include "recipe/target.h"
#include "run/checkpoint.h"
#include "train/model_pool.h"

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

/* Once the model has passed as the run's own, so that later commands need not be told. */
static bool keep_new_place(HpStore *store, const char *model, GError **error)
{
    g_autofree char *place = g_file_test(model, G_FILE_TEST_IS_DIR)
                                 ? g_canonicalize_filename(model, NULL)
                                 : g_strdup(model);
    return hp_store_move_model(store, place, error);
}

static bool run_resume(const HpArguments *arguments, GError **error)
{
    g_autoptr(GPtrArray) entries = hp_entries_new();
    if (!hp_recipe_override(entries, arguments->overrides, hp_command_resume.keys, error))
        return false;
    g_autoptr(HpStore) store = hp_store_open(arguments->operand, true, error);
    if (!store || !hp_cluster_check_same(hp_store_get_plan(store), "runs", error))
        return false;
    if (!hp_recipe_check_moved_model(entries, store, error))
        return false;
    bool has_moved = hp_entries_find(entries, "model");
    HpRecipe recipe;
    hp_recipe_inherit(entries, store, HP_KEYS_ALL);
    if (!hp_recipe_read(&recipe, entries, error) ||
        !hp_recipe_check(&recipe, arguments->operand, error))
        return false;
    /* The run began with the model's whole context, which a smaller budget must not shorten. */
    if (!recipe.policy.max_context)
        recipe.policy.max_context = SIZE_MAX;
    g_autoptr(HpTarget) start = open_start(store, &recipe, error);
    g_autoptr(HpModelPool) pool = hp_model_pool_new(&recipe);
    g_autoptr(HpDriver) driver =
        start ? hp_driver_new(&recipe, hp_target_get_origin(start), &pool->teacher_factory,
                              hp_progress_download(), error)
              : NULL;
    return driver && (!has_moved || keep_new_place(store, recipe.policy.model, error)) &&
           hp_train_and_print(driver, store, arguments->json, error);
}

const HpCommand hp_command_resume = {
    .name = "resume",
    .operand = "RUN",
    .keys = HP_KEYS_BASE_MODEL | HP_KEYS_MACHINE | HP_KEYS_HOSTED,
    .summary = "Go on with a run that was stopped, to the weights that it would have reached.",
    .shares_out = true,
    .run = run_resume,
};
